/* Runs the threads of a block as fibers, which can stop halfway and go on later.
 *
 * A block starts as a plain loop on the shared stack, and the first thread that waits stays there.
 * The later threads run in one of two ways:
 *
 * - They take turns on the shared stack. When a thread stops, the few bytes that it has in use are
 *   copied aside, and they are copied back before it resumes. That needs no preparation.
 * - Each has a stack of its own. One switches straight to the next, and one that has returned is
 *   used again in the next block. That is several times as fast, but a stack costs as much as some
 *   hundreds of copies. So the stacks are made only after many copies, and are then kept. */
#ifndef KL_CPU_HOST_FIBER_H
#define KL_CPU_HOST_FIBER_H

#include "cpu/host/stacks.h"

#include <stddef.h>

enum { KL_SCHEDULER = KL_CPU_MAX_THREADS }; /* in place of a thread's rank */

/* What a stopped thread had on the shared stack. */
typedef struct kl_fiber_copy {
    char *bytes;
    size_t size, capacity;
} kl_fiber_copy;

typedef struct kl_fibers {
    kl_cpu_threads *function;
    const void *closure;
    kl_cpu_context *context; /* its request names the thread that is stopping */
    char *shared_stack;      /* its lowest address */
    kl_stacks stacks;
    bool has_own_stacks;
    uint64_t copy_count;     /* since stacks were last asked for */
    unsigned refusals;       /* of stacks */
    bool has_finished;       /* the plain loop has reached the end of its block */
    unsigned next;           /* the thread that gets the shared stack next */
    kl_cpu_thread scheduler; /* where the caller of start or run stopped */
    kl_fiber_copy copies[KL_CPU_MAX_THREADS];
} kl_fibers;

/* Runs a block as a plain loop. Returns false if it ended because a thread stopped. */
bool kl_fibers_start(kl_fibers *fibers);

/* Decides where a block of `size` threads runs. No thread may be on a stack of its own. Returns
 * whether the way has changed, in which case each thread must be reset. */
bool kl_fibers_choose_stacks(kl_fibers *fibers, unsigned size);

/* Makes a thread start from the beginning when it is next resumed. */
void kl_fibers_reset(kl_fibers *fibers, unsigned rank);

/* Runs a thread, and those that it passes on to, until one passes to KL_SCHEDULER. False without
 * memory. */
bool kl_fibers_run(kl_fibers *fibers, unsigned rank);

/* The running thread calls this to stop and let `next` run, and must then switch to the result. */
kl_cpu_thread *kl_fibers_pass(kl_fibers *fibers, unsigned next);

/* Copies aside the thread that has just stopped, if others need its stack. False without memory. */
bool kl_fibers_set_aside(kl_fibers *fibers);

/* Returns the lowest address of the stack that holds a running thread's frame. */
char *kl_fibers_stack_around(const kl_fibers *fibers, const void *frame);

void kl_fibers_free(kl_fibers *fibers);

#endif
