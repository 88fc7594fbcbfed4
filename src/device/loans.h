/* The arrays of one call of host code, whose bounds its kernels are held to. A built library reads
 * the struct, so it is part of that stored format. */
#ifndef KL_DEVICE_LOANS_H
#define KL_DEVICE_LOANS_H

#include "device/device.h"

typedef struct kl_loans {
    kl_extent *items;
    size_t count;
    struct kl_loans *outer;
} kl_loans;

/* These go around a call of host code on this thread. */
void kl_loans_begin(kl_loans *loans);
void kl_loans_end(void);
/* Does nothing outside a call. The size is SIZE_MAX if only the address is known. */
void kl_loans_add(kl_extent array);
/* Returns NULL outside a call. */
const kl_loans *kl_loans_get(void);

#endif
