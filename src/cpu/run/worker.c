#include "cpu/run/worker.h"

#include <fenv.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

/* A worker's mapping. The gaps are inaccessible, and only the pages in use take memory.
 *
 *   gap | stack | gap | dynamic shared memory | gap | signal stack */
enum {
    GAP = 1 << 20,
    STACK_SIZE = KL_STACK_SIZE,
    SHARED_SIZE = 256 << 10,
    SIGNAL_STACK_SIZE = 256 << 10,
    STACK_AT = GAP,
    SHARED_AT = STACK_AT + STACK_SIZE + GAP,
    SIGNAL_STACK_AT = SHARED_AT + SHARED_SIZE + GAP,
    MAPPING_SIZE = SIGNAL_STACK_AT + SIGNAL_STACK_SIZE,
};

static pthread_key_t key;
static bool has_key;

static void set_rounding(kl_cpu_rounding rounding) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
    fesetround(modes[rounding]);
}

static int allows(kl_cpu_context *context, const volatile void *address, unsigned long size,
                  unsigned flags) {
    kl_cpu_worker *worker = (kl_cpu_worker *)context;
    worker->check.is_active = true;
    /* A thread may use only the stack that it is on. */
    const void *frame = __builtin_frame_address(0);
    kl_extent *stack = &worker->check.own[KL_OWN_STACK];
    if ((uintptr_t)frame - stack->start >= stack->size)
        *stack = (kl_extent){(uintptr_t)kl_fibers_stack_around(&worker->block.fibers, frame),
                             STACK_SIZE};
    return kl_cpu_check_access(&worker->check, (uintptr_t)address, size, flags,
                               &worker->block.access);
}

static void allocated(kl_cpu_context *context, const void *address) {
    kl_cpu_check_note_pointer(&((kl_cpu_worker *)context)->check, (uintptr_t)address);
}

/* Fills memory with bits that are a NaN in every floating type, and a large number in every integer
 * type but char. */
static void poison(const volatile void *start, size_t size) {
    const uint64_t garbage = 0x7ffa7ffa7ffa7ffa;
    char *bytes = (char *)start;
    for (; size >= sizeof garbage; size -= sizeof garbage, bytes += sizeof garbage)
        memcpy(bytes, &garbage, sizeof garbage);
    memcpy(bytes, &garbage, size);
}

static void spoil_shared(kl_cpu_context *context, const kl_cpu_shared *variable) {
    if (variable) {
        poison(variable->start, variable->size);
        return;
    }
    for (const kl_cpu_shared *v = context->shared_variables; v; v = v->next)
        poison(v->start, v->size);
    poison(context->dynamic_shared, ((kl_cpu_worker *)context)->check.launch->shared);
}

static void destroy(void *argument) {
    kl_cpu_worker *worker = argument;
    if (worker->mapping != MAP_FAILED) {
        stack_t current;
        if (sigaltstack(NULL, &current) == 0 && current.ss_sp == worker->mapping + SIGNAL_STACK_AT)
            sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
        munmap(worker->mapping, MAPPING_SIZE);
    }
    kl_cpu_block_free(&worker->block);
    kl_free(worker);
}

static kl_cpu_worker *create(void) {
    kl_cpu_worker *worker = kl_calloc(1, sizeof *worker);
    if (!worker)
        return NULL;
    char *base = worker->mapping =
        mmap(NULL, MAPPING_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (base == MAP_FAILED || mprotect(base + STACK_AT, STACK_SIZE, PROT_READ | PROT_WRITE) ||
        mprotect(base + SHARED_AT, SHARED_SIZE, PROT_READ | PROT_WRITE) ||
        mprotect(base + SIGNAL_STACK_AT, SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE) ||
        pthread_setspecific(key, worker)) {
        destroy(worker);
        return NULL;
    }
    madvise(base + STACK_AT, STACK_SIZE, MADV_NOHUGEPAGE);
    /* A handler needs a stack of its own when the kernel has used up the other. */
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && (current.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = base + SIGNAL_STACK_AT, .ss_size = SIGNAL_STACK_SIZE},
                    NULL);
    kl_cpu_block_init(&worker->block, base + STACK_AT);
    kl_cpu_context *context = &worker->block.context;
    context->dynamic_shared = base + SHARED_AT;
    context->set_rounding = set_rounding;
    context->allows = allows;
    context->allocated = allocated;
    context->spoil_shared = spoil_shared;
    worker->check.context = context;
    worker->check.own[KL_OWN_CONTEXT] = (kl_extent){(uintptr_t)context, sizeof *context};
    return worker;
}

static void make_key(void) {
    has_key = pthread_key_create(&key, destroy) == 0;
}

kl_cpu_worker *kl_cpu_worker_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    if (!has_key)
        return NULL;
    kl_cpu_worker *worker = pthread_getspecific(key);
    return worker ? worker : create();
}

void kl_cpu_worker_report_signal(kl_cpu_worker *worker, int number, uintptr_t address) {
    kl_buf *fault = &worker->block.fault;
    const unsigned *index = worker->block.context.block_index;
    bool memory = number == SIGSEGV || number == SIGBUS;
    bool overflow = memory && (address - (uintptr_t)worker->mapping < GAP ||
                               kl_stacks_is_overflow(&worker->block.fibers.stacks, address));
    kl_buf_truncate(fault, 0); /* the signal may have cut another report short */
    kl_buf_printf(fault, "%s in block (%u, %u, %u)",
                  overflow           ? "stack overflow"
                  : memory           ? "invalid memory access"
                  : number == SIGFPE ? "integer division by zero, or of the lowest integer by -1,"
                                     : "trap or undefined behaviour",
                  index[0], index[1], index[2]);
    if (overflow)
        kl_buf_printf(fault, ": a thread may use %d MiB", STACK_SIZE >> 20);
    else if (memory && !worker->check.is_active)
        kl_buf_printf(fault,
                      ", at address %#" PRIxPTR "\n  fix: compile with check=True to learn the "
                      "argument and the thread",
                      address);
}
