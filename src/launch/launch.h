/* Launching, for a language binding that is linked with the library. */
#ifndef KL_LAUNCH_LAUNCH_H
#define KL_LAUNCH_LAUNCH_H

#include "launch/bind.h"

/* A launch with no more arguments than this does not touch the heap. */
enum { KL_STACK_ARGS = 64 };

/* As kl_kernel_launch, with opts of this version's size. *running is the GPU on which the kernel
 * may still be running, or NULL. A tensor whose device is CUDA with id -1 is located by address. */
kl_error *kl_launch_run(kl_kernel *kernel, const kl_launch_opts *opts, const kl_arg *args,
                        size_t count, kl_device **running);

#endif
