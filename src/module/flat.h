/* The flat variants of a kernel, which argument/packing.h explains. */
#ifndef KL_MODULE_FLAT_H
#define KL_MODULE_FLAT_H

#include "argument/packing.h"
#include "module/module.h"

/* Returns the kernel to launch with the leaves of this form, or NULL if that is not known yet.
 * Never locks or compiles. The kernel is no template dispatch. */
kl_kernel *kl_kernel_recall_flat(kl_kernel *kernel, const kl_buf *form);
/* The same, but for a new form it takes the module's lock, and may compile. *out is the kernel
 * itself if nothing needs packing. */
kl_error *kl_kernel_flatten(kl_kernel *kernel, const kl_buf *form, kl_kernel **out);
/* Chooses a template dispatch's kernel, by the arguments that are leaves themselves. Any other
 * kernel is its own choice. */
kl_error *kl_kernel_choose(kl_kernel *kernel, const kl_buf *form, const kl_arg *leaves,
                           kl_kernel **out);

#endif
