/* Describes code that is already built, from the code alone. */
#ifndef KL_COMPILE_BUILT_H
#define KL_COMPILE_BUILT_H

#include "compile/compile.h"

/* Copies a cubin into *program, which the caller frees even on failure, and lists its kernels and
 * variables. Parameters have their sizes, and the types that a mangled name tells. sm may be NULL.
 */
kl_error *kl_program_from_cubin(const void *data, size_t size, kl_program *program, unsigned *sm);

/* For a parameter read from text: fills in the size and alignment of one of CUDA's own structs,
 * such as float4. False for any other struct. */
bool kl_param_complete(kl_param *param);

#endif
