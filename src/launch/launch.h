/* Launching, for a language binding that is linked with the library. */
#ifndef KL_LAUNCH_LAUNCH_H
#define KL_LAUNCH_LAUNCH_H

#include "launch/bind.h"

#include <alloca.h>

/* A launch with no more arguments than this does not touch the heap. */
enum { KL_STACK_ARGS = 64 };

/* Room for each of a launch's arguments, until the calling function returns. It takes no more stack
 * than it needs, because a launch's cost is mostly the cache lines and pages that it touches. */
#define KL_SCRATCH(count, size)                                                                    \
    ((count) <= KL_STACK_ARGS ? alloca((count) * (size) + 1) : kl_calloc(count, size))

static inline void kl_scratch_free(size_t count, void *scratch) {
    if (count > KL_STACK_ARGS)
        kl_free(scratch);
}

/* As kl_kernel_launch, for a kernel that is no family, with opts of this version's size. *running
 * is the GPU on which the kernel may still be running, or NULL. A tensor whose device is CUDA with
 * id -1 is located by address. */
kl_error *kl_launch_run(kl_kernel *kernel, const kl_launch_opts *opts, const kl_arg *args,
                        size_t count, kl_device **running);

/* Launches on a GPU with arguments that the caller has checked and bound. ordinal may be
 * KL_CURRENT_GPU. The streams in opts are not used. */
kl_error *kl_launch_bound(kl_kernel *kernel, const kl_launch_opts *opts, int ordinal, void *stream,
                          void **params);

#endif
