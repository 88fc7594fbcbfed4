/* Finds an index that has overflowed 32 bits. Only an array of over 2^31 bytes can have one. */
#ifndef KL_CPU_CHECK_OVERFLOW_H
#define KL_CPU_CHECK_OVERFLOW_H

#include "cpu/check/finding.h"

/* The true values of a thread's latest 32-bit results that did not fit. Starts zeroed. */
typedef struct kl_overflows {
    int64_t values[4];
    unsigned count;
} kl_overflows;

void kl_overflows_note(kl_overflows *overflows, kl_cpu_event operation, uint64_t first,
                       uint64_t second);

/* Returns the address in the array that the access would have had without one of those, or 0. */
uintptr_t kl_overflows_correct(const kl_overflows *overflows, const kl_cpu_access *access,
                               kl_extent array);

/* Makes a stray access an overflow if it lies 2^32 elements before a place in such an array. */
void kl_overflow_explain(const kl_regions *regions, kl_kernel_finding *stray);

#endif
