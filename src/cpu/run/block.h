/* Runs one block at a time on the calling thread of the operating system. */
#ifndef KL_CPU_RUN_BLOCK_H
#define KL_CPU_RUN_BLOCK_H

#include "base/buf.h"
#include "cpu/check/order.h"
#include "cpu/host/fiber.h"
#include "cpu/host/image.h"

/* Consecutive lanes of a warp that wait for the same thing. The request is the first lane's. */
typedef struct kl_cpu_wait {
    kl_cpu_request request;
    uint32_t lanes;
} kl_cpu_wait;

/* Each mask is a set of lanes. */
typedef struct kl_cpu_warp {
    uint32_t live;
    uint32_t ready, exchanging, converging, at_barrier; /* a lane is in at most one of these */
    uint32_t yielded; /* these lanes become ready at the end of the warp's turn */
    uint32_t leaders; /* the first lane of each wait; out of date for lanes that do not wait */
    unsigned converge_wait; /* how long the converging lanes have waited for those that yield */
    kl_cpu_wait waits[KL_CPU_WARP]; /* by leader */
} kl_cpu_warp;

typedef struct kl_cpu_block {
    kl_cpu_context context;
    /* Waits for the other blocks. False if they will never come. */
    bool (*sync_grid)(struct kl_cpu_block *block);
    /* Returns whether this block should stop, because another has failed. */
    bool (*cancelled)(struct kl_cpu_block *block);
    /* The scheduler calls this repeatedly while the block's threads only spin, perhaps for another
     * block. */
    void (*stalled)(struct kl_cpu_block *block);
    unsigned meetings; /* counts the barriers and exchanges that complete, for print_order.c */
    kl_buf fault;      /* what went wrong */
    const kl_cpu_image *image;
    kl_order *order; /* NULL but under check=True */

    bool has_fibers;     /* for this launch; they are made when a thread first waits */
    bool is_interleaved; /* a thread of this block has waited */
    bool has_yielded;    /* a thread has, in this round */
    unsigned size, live;
    unsigned batch_first, batch_end; /* ranks */
    kl_cpu_request batch_request;
    kl_cpu_warp warps[KL_CPU_MAX_THREADS / KL_CPU_WARP];
    kl_fibers fibers;
} kl_cpu_block;

/* The block must be zeroed. stack is the lowest of KL_STACK_SIZE bytes, which the block borrows. */
void kl_cpu_block_init(kl_cpu_block *block, char *stack);

/* Names the code of the blocks that follow. Call it once in each launch, when the context has the
 * launch's sizes. */
void kl_cpu_block_set_kernel(kl_cpu_block *block, kl_cpu_threads *function, const void *closure);

/* Runs the block that the context names. On false, `fault` says why, unless it was cancelled
 * or `allows` refused. */
bool kl_cpu_block_run(kl_cpu_block *block);
void kl_cpu_block_free(kl_cpu_block *block);

#endif
