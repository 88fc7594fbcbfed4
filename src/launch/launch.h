/* Declares the launch functions for a language binding that is linked with the library. */
#ifndef KL_LAUNCH_LAUNCH_H
#define KL_LAUNCH_LAUNCH_H

#include "argument/bind.h"
#include "module/module.h"

#include <string.h>

/* Returns whether a handle is too small to be a stream's address, which would crash the driver. 0,
 * 1 and 2 are its names for the default streams. */
static inline bool kl_is_no_stream(const void *stream) {
    return (uintptr_t)stream - 3 < (uintptr_t)1 << 20;
}

/* 0 and 1 are two names of the default stream. */
static inline bool kl_same_stream(const void *a, const void *b) {
    return a == b || ((uintptr_t)a | (uintptr_t)b) == 1;
}

/* Returns whether a parameter may get a result that its caller reads after the call. A pointer to
 * volatile is for talking to a kernel while it runs, so waiting for that kernel could hang. */
static inline bool kl_takes_result(const kl_param *param, const kl_slot *slot) {
    return slot->is_written && !(param->type && strstr(param->type, "volatile"));
}

/* Refuses a kind or flag that is not public: "cannot <verb> <name>: ...". */
kl_error *kl_args_check(const char *verb, const char *name, const kl_arg *args, size_t count);
/* Copies size-tagged options as kl_opts_copy does, and refuses unknown flags. given is not NULL. */
kl_error *kl_launch_opts_read(const kl_launch_opts *given, kl_launch_opts *out);

/* Launches as kl_kernel_launch does. The kernel is no template dispatch, and opts has this
 * version's size. *running is the GPU on which the kernel may still be running, or NULL. A tensor
 * whose device is CUDA with id -1 is located by address. */
kl_error *kl_launch_run(kl_kernel *kernel, const kl_launch_opts *opts, const kl_arg *args,
                        size_t count, kl_device **running);

/* Launches on a GPU with arguments that the caller has checked and bound. ordinal may be
 * KL_CURRENT_GPU. The streams in opts are not used, and no graph may be recording. It
 * declines, and does nothing, for a checked kernel, and where the arrays must be located to tell
 * their context. */
kl_error *kl_launch_bound(kl_kernel *kernel, const kl_launch_opts *opts, int ordinal, void *stream,
                          void **params, bool *is_declined);

#endif
