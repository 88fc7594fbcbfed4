/* Starts and resumes fibers, with the switch of kl_switch.h or else with ucontext. */
#include "cpu/host/fiber.h"

#include "base/alloc.h"
#include "cpu/include/kl_switch.h"

#include <string.h>

/* A sanitizer's marks on a frame would stay behind when the frame is copied away or abandoned. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define ON_THE_STACK                                                                               \
    __attribute__((no_sanitize_address, disable_sanitizer_instrumentation, noinline))
#else
#define ON_THE_STACK __attribute__((no_sanitize_address, no_sanitize_thread, noinline))
#endif

enum { COPIES_BEFORE_STACK = 64 }; /* for each thread; it doubles with each refusal */

static char *shared_top(const kl_fibers *fibers) {
    return fibers->shared_stack + KL_STACK_SIZE;
}

#if (defined(__x86_64__) || defined(__aarch64__)) && !defined(KL_PORTABLE_FIBERS)

/* A function that waits also makes calls, so it keeps nothing below its stack pointer. */
enum { CAN_SWITCH_DIRECTLY = true, USED_BELOW_POINTER = 0 };

#ifdef __x86_64__
enum { RETURN_ADDRESS_SIZE = 8 };
#else
enum { RETURN_ADDRESS_SIZE = 0 };
#endif

/* Makes a switch to thread call function(thread), with the fibers in the thread's frame[1]. */
static void aim(kl_fibers *fibers, kl_cpu_thread *thread, char *top,
                void (*function)(kl_cpu_thread *)) {
    thread->stack = top - RETURN_ADDRESS_SIZE;
    thread->address = (void (*)(void))function;
    thread->frame[0] = NULL;
    thread->frame[1] = fibers;
}

ON_THE_STACK static void run_loop(kl_cpu_thread *self) {
    kl_fibers *fibers = self->frame[1];
    fibers->function(fibers->closure, NULL);
    fibers->has_finished = true;
    __kl_switch(self, &fibers->scheduler);
}

ON_THE_STACK static void run_thread(kl_cpu_thread *self) {
    const kl_fibers *fibers = self->frame[1];
    fibers->function(fibers->closure, self);
}

static void enter_loop(kl_fibers *fibers) {
    kl_cpu_thread loop;
    aim(fibers, &loop, shared_top(fibers), run_loop);
    __kl_switch(&fibers->scheduler, &loop);
}

static void rewind_thread(kl_fibers *fibers, kl_cpu_thread *thread, char *top) {
    aim(fibers, thread, top, run_thread);
}

static inline void enter_thread(kl_fibers *fibers, kl_cpu_thread *thread) {
    __kl_switch(&fibers->scheduler, thread);
}

static kl_cpu_thread *leave(kl_fibers *fibers) {
    return &fibers->scheduler;
}

#else /* Any other processor uses ucontext, which makes a system call for each switch. */

#include <ucontext.h>

/* A stopped thread's `stack` points to its ucontext, which is the only local of its frame. The
 * margin covers the rest of that frame. */
enum { CAN_SWITCH_DIRECTLY = false, USED_BELOW_POINTER = 1024 };

/* makecontext passes only ints. */
static _Thread_local struct start {
    kl_fibers *fibers;
    kl_cpu_thread *thread;
} pending;

ON_THE_STACK static void run_pending(void) {
    struct start start = pending;
    start.fibers->function(start.fibers->closure, start.thread);
    start.fibers->has_finished = true;
    setcontext(start.fibers->scheduler.stack);
}

static void enter(kl_fibers *fibers, const ucontext_t *inside) {
    ucontext_t outside;
    fibers->scheduler.stack = &outside;
    swapcontext(&outside, inside);
    fibers->scheduler.stack = NULL;
}

static void enter_new(kl_fibers *fibers, kl_cpu_thread *thread) {
    ucontext_t inside;
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = fibers->shared_stack, .ss_size = KL_STACK_SIZE};
    inside.uc_link = NULL;
    makecontext(&inside, run_pending, 0);
    pending = (struct start){fibers, thread};
    enter(fibers, &inside);
}

static void enter_loop(kl_fibers *fibers) {
    enter_new(fibers, NULL);
}

static void rewind_thread(kl_fibers *fibers, kl_cpu_thread *thread, char *top) {
    (void)fibers;
    (void)top;
    thread->stack = NULL;
}

static void enter_thread(kl_fibers *fibers, kl_cpu_thread *thread) {
    if (thread->stack)
        enter(fibers, thread->stack);
    else
        enter_new(fibers, thread);
}

/* It returns once the thread has been resumed, so the thread then switches to itself. */
ON_THE_STACK static kl_cpu_thread *leave(kl_fibers *fibers) {
    kl_cpu_thread *self = &fibers->context->threads[fibers->context->request.thread];
    ucontext_t inside;
    self->stack = &inside;
    swapcontext(&inside, fibers->scheduler.stack);
    return self;
}

#endif

bool kl_fibers_start(kl_fibers *fibers) {
    fibers->has_finished = false;
    enter_loop(fibers);
    return fibers->has_finished;
}

bool kl_fibers_choose_stacks(kl_fibers *fibers, unsigned size) {
    uint64_t enough = (uint64_t)COPIES_BEFORE_STACK * size << fibers->refusals;
    if (fibers->copy_count >= enough && size > fibers->stacks.count && CAN_SWITCH_DIRECTLY) {
        fibers->copy_count = 0;
        fibers->refusals += !kl_stacks_grow(&fibers->stacks, size);
    }
    bool had_own_stacks = fibers->has_own_stacks;
    fibers->has_own_stacks = size <= fibers->stacks.count;
    return fibers->has_own_stacks != had_own_stacks;
}

void kl_fibers_reset(kl_fibers *fibers, unsigned rank) {
    char *bottom =
        fibers->has_own_stacks ? kl_stacks_bottom(&fibers->stacks, rank) : fibers->shared_stack;
    rewind_thread(fibers, &fibers->context->threads[rank], bottom + KL_STACK_SIZE);
    fibers->copies[rank].size = 0;
}

bool kl_fibers_run(kl_fibers *fibers, unsigned rank) {
    for (; rank != KL_SCHEDULER; rank = fibers->next) {
        const kl_fiber_copy *copy = &fibers->copies[rank];
        if (!fibers->has_own_stacks && copy->size)
            memcpy(shared_top(fibers) - copy->size, copy->bytes, copy->size);
        enter_thread(fibers, &fibers->context->threads[rank]);
        if (!kl_fibers_set_aside(fibers))
            return false;
    }
    return true;
}

kl_cpu_thread *kl_fibers_pass(kl_fibers *fibers, unsigned next) {
    if (fibers->has_own_stacks && next != KL_SCHEDULER)
        return &fibers->context->threads[next];
    fibers->next = next;
    return leave(fibers);
}

bool kl_fibers_set_aside(kl_fibers *fibers) {
    if (fibers->has_own_stacks)
        return true;
    unsigned rank = fibers->context->request.thread;
    if (fibers->context->request.kind == KL_CPU_RETURN) {
        kl_fibers_reset(fibers, rank);
        return true;
    }
    kl_fiber_copy *copy = &fibers->copies[rank];
    const char *lowest = (const char *)fibers->context->threads[rank].stack - USED_BELOW_POINTER;
    size_t size = (size_t)(shared_top(fibers) - lowest);
    if (size > copy->capacity) {
        char *bytes = kl_realloc(copy->bytes, size + size / 4);
        if (!bytes)
            return false;
        copy->bytes = bytes;
        copy->capacity = size + size / 4;
    }
    memcpy(copy->bytes, lowest, size);
    copy->size = size;
    fibers->copy_count++;
    return true;
}

char *kl_fibers_stack_around(const kl_fibers *fibers, const void *frame) {
    uintptr_t index = kl_stacks_find(&fibers->stacks, (uintptr_t)frame);
    return index < fibers->stacks.count ? kl_stacks_bottom(&fibers->stacks, index)
                                        : fibers->shared_stack;
}

void kl_fibers_free(kl_fibers *fibers) {
    for (size_t i = 0; i < KL_CPU_MAX_THREADS; i++)
        kl_free(fibers->copies[i].bytes);
    kl_stacks_free(&fibers->stacks);
}
