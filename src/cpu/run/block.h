/* Runs one block at a time on the calling thread of the operating system. */
#ifndef KL_CPU_RUN_BLOCK_H
#define KL_CPU_RUN_BLOCK_H

#include "base/buf.h"
#include "cpu/run/fiber.h"

typedef struct kl_cpu_thread {
    kl_cpu_request request; /* what it waits for */
    kl_cpu_reply reply;
    kl_fiber fiber;
} kl_cpu_thread;

/* Each mask is a set of lanes. A live lane is in exactly one of the masks from `ready` on. */
typedef struct kl_cpu_warp {
    uint32_t live, fresh;
    uint32_t ready, yielded, exchanging, converging, at_barrier;
    unsigned converge_wait; /* how long the converging lanes have waited for those that yield */
} kl_cpu_warp;

typedef struct kl_cpu_block {
    kl_cpu_context context;
    kl_fiber_stack stack;
    kl_cpu_threads *function;
    const void *closure;
    /* Waits for the other blocks. False if they will never come. */
    bool (*sync_grid)(struct kl_cpu_block *block);
    /* Returns whether this block should stop, because another has failed. */
    bool (*cancelled)(struct kl_cpu_block *block);
    /* The scheduler calls this repeatedly while the block's threads only spin, perhaps for another
     * block. */
    void (*stalled)(struct kl_cpu_block *block);
    unsigned meetings; /* counts the barriers and exchanges that complete, for print_order.c */
    kl_buf fault;      /* what went wrong */
    kl_buf access;     /* why `allows` refused */

    unsigned size, live;
    kl_cpu_warp warps[KL_CPU_MAX_THREADS / KL_CPU_WARP];
    kl_cpu_thread threads[KL_CPU_MAX_THREADS];
} kl_cpu_block;

/* Runs the block that the context names. On false, `fault` says why, unless it was cancelled. */
bool kl_cpu_block_run(kl_cpu_block *block);
void kl_cpu_block_free(kl_cpu_block *block);

#endif
