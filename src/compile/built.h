/* Describes code that is already built, from the code alone. */
#ifndef KL_COMPILE_BUILT_H
#define KL_COMPILE_BUILT_H

#include "compile/compile.h"
#include "image/code.h"

/* Lists the kernels and variables of program->code. Parameters have their sizes, and the types that
 * a mangled name tells. */
kl_error *kl_program_describe(kl_program *program);

/* The same for code that has been read. The lists live in arena and need the code no longer. The
 * kernels keep their order. */
bool kl_program_list(kl_arena *arena, const kl_code *code, kl_program *program);

/* One kernel's parameters, likewise. */
void kl_signature_of_code(kl_arena *arena, const kl_code_kernel *kernel, kl_signature *out);

/* For a parameter read from text: fills in the size and alignment of one of CUDA's own structs,
 * such as float4. False for any other struct. */
bool kl_param_complete(kl_param *param);

#endif
