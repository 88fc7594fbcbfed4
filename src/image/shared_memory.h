/* NVIDIA's linker starts dynamic shared memory at the next multiple of 16 after a kernel's own,
 * whatever alignment it was declared with. Swizzled copies count on that alignment, and give wrong
 * values without it. So a kernel's own memory is made a multiple of the alignment before a link. */
#ifndef KL_IMAGE_SHARED_MEMORY_H
#define KL_IMAGE_SHARED_MEMORY_H

#include "base/error.h"

/* Returns the largest alignment of dynamic shared memory, or 0 if the linker's will do. Only PTX
 * records it. */
size_t kl_ptx_shared_align(const char *ptx);

/* These take relocatable code that kl_cubin_read has accepted. */

/* Whether it has both dynamic shared memory and shared variables. */
bool kl_cubin_mixes_shared(const void *data, size_t size);
/* Enlarges its shared variables, in place. */
void kl_cubin_pad_shared(void *data, size_t size, size_t align);

#endif
