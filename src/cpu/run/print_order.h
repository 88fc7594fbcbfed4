/* Puts one block's calls of printf in the order that they have on a GPU. */
#ifndef KL_CPU_RUN_PRINT_ORDER_H
#define KL_CPU_RUN_PRINT_ORDER_H

#include "base/buf.h"
#include "cpu/include/cpu_abi.h"

/* A round is the calls that a warp's lanes make together. */
typedef struct kl_cpu_round {
    uint32_t lanes;    /* those that have called in this round */
    uint32_t absent;   /* those that had no call in the round before */
    unsigned meetings; /* the block's count, at the latest call */
} kl_cpu_round;

/* Starts zeroed. */
typedef struct kl_cpu_prints {
    kl_buf text;
    struct kl_cpu_print *calls; /* in the order that they ran */
    size_t count;
    kl_cpu_round rounds[KL_CPU_MAX_THREADS / KL_CPU_WARP];
} kl_cpu_prints;

/* Records a call whose text runs from `start` to the end of `text`. meetings counts the barriers
 * and warp operations that the block has completed. */
void kl_cpu_prints_add(kl_cpu_prints *prints, unsigned thread, unsigned meetings,
                       const char *format, size_t start);

/* Whether the calls should be taken now, to limit the memory that they use. */
bool kl_cpu_prints_are_many(const kl_cpu_prints *prints);

/* Appends the calls' text to out, in order, and frees them. */
void kl_cpu_prints_take(kl_cpu_prints *prints, kl_buf *out);

#endif
