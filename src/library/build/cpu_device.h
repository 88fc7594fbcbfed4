/* The device pass of a build for the cpu device: one module, made of all the CUDA sources. */
#ifndef KL_LIBRARY_BUILD_CPU_DEVICE_H
#define KL_LIBRARY_BUILD_CPU_DEVICE_H

#include "library/build/source.h"

/* Starts zeroed. */
typedef struct kl_device_pass {
    kl_arena arena;
    kl_request request; /* it borrows the recipe's folders and macros */
    bool has_tiers;     /* it is an extension's */
    kl_program program;
    kl_error *error;
} kl_device_pass;

/* Makes the request. The tasks must have been read, and given their
 * names. */
kl_error *kl_device_pass_plan(kl_task *tasks, size_t count, kl_device_pass *pass);
/* Compiles, and sets the program or the error. Any thread may call it. */
void kl_device_pass_run(kl_device_pass *pass);
/* Takes over the host pass's error, which may be NULL, and returns the one that explains more. */
kl_error *kl_device_pass_choose_error(kl_device_pass *pass, kl_error *hosts);
void kl_device_pass_free(kl_device_pass *pass);

#endif
