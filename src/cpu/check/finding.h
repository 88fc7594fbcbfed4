/* A bug that the checks have found in a kernel, before it is put into words. */
#ifndef KL_CPU_CHECK_FINDING_H
#define KL_CPU_CHECK_FINDING_H

#include "cpu/check/lines.h"
#include "cpu/check/order.h"
#include "cpu/check/regions.h"

typedef enum kl_bug {
    KL_BUG_NONE,
    KL_BUG_STRAY,
    KL_BUG_MISALIGNED,
    KL_BUG_OVERFLOW, /* of a 32-bit index */
    KL_BUG_UNSET,    /* a read of shared memory that nothing wrote */
    KL_BUG_RACE,
    KL_BUG_NO_MEMORY, /* the checks themselves ran out */
} kl_bug;

/* Who made an access, and where. */
typedef struct kl_party {
    uint64_t block;
    unsigned thread, flags;
    kl_calls calls;
} kl_party;

typedef struct kl_kernel_finding {
    kl_bug bug;
    kl_region region;
    bool is_from_region; /* the pointer is known to have come from it */
    uintptr_t address;
    size_t size; /* 0 if it is not known */
    kl_party party;
    uintptr_t meant_address; /* of an overflow */
    kl_party earlier;        /* of a race */
    kl_distance distance;    /* of a race */
} kl_kernel_finding;

/* report.c. Appends what follows "kernel k failed: ". */
void kl_kernel_finding_describe(const kl_kernel_finding *finding, const kl_launch_memory *memory,
                                kl_buf *out);

#endif
