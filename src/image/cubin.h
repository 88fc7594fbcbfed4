/* The kernels and variables of a cubin, which is an ELF file of code for one GPU architecture. */
#ifndef KL_IMAGE_CUBIN_H
#define KL_IMAGE_CUBIN_H

#include "base/error.h"

typedef struct kl_cubin_kernel {
    const char *symbol;
    size_t *param_sizes;
    size_t param_count;
} kl_cubin_kernel;

typedef struct kl_cubin_variable {
    const char *symbol;
    size_t size;
} kl_cubin_variable;

typedef struct kl_cubin {
    unsigned sm; /* 90 for sm_90 */
    kl_cubin_kernel *kernels;
    size_t kernel_count;
    kl_cubin_variable *variables; /* without the compiler's own, such as string literals */
    size_t variable_count;
} kl_cubin;

/* Whether data starts as a cubin does. */
bool kl_is_cubin(const void *data, size_t size);

/* The lists live in arena, and the symbols point into data. */
kl_error *kl_cubin_read(kl_arena *arena, const void *data, size_t size, kl_cubin *out);

#endif
