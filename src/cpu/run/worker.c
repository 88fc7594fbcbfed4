#include "cpu/run/worker.h"

#include <fenv.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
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

static int allows(kl_cpu_context *context, const kl_cpu_access *access, kl_cpu_window *window) {
    return kl_cpu_check_access(&((kl_cpu_worker *)context)->check, access, window);
}

static void tell(kl_cpu_context *context, unsigned thread, kl_cpu_event event, unsigned long first,
                 unsigned long second, unsigned long third) {
    kl_cpu_check_tell(&((kl_cpu_worker *)context)->check, thread, event,
                      (const unsigned long[]){first, second, third});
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
    context->tell = tell;
    worker->check.context = context;
    worker->check.fibers = &worker->block.fibers;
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
    else if (memory && !worker->check.thorough)
        kl_buf_printf(fault,
                      ", at address %#" PRIxPTR "\n  fix: compile with check=True to learn the "
                      "line and the thread",
                      address);
}
