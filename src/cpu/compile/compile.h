/* Compiles CUDA C++ for the cpu device, with the host's C++ compiler. It needs no CUDA
 * installation.
 *
 *   compile.c        runs the steps: preprocess, rewrite, compile, link
 *   options.c        finds the compiler, and translates nvcc's options
 *   headers.c        writes out the headers of cpu/include, and stand-ins for CUDA's others
 *   rewrite.c        turns CUDA's keywords into C++; variables.c does so for variables
 *   host_pass.c      makes the stubs and launches of host code, for the library builder
 *   prune.c          removes host code that does not compile
 *   object.c         gives the compiler its flags, and runs it
 *   saturate.h       makes conversions and shifts give a GPU's results
 *   log.c            tidies diagnostics
 *   features.c       lists what the device lacks, and decides whether that explains an error
 *   program.c        lists what the linked module holds */
#ifndef KL_CPU_COMPILE_COMPILE_H
#define KL_CPU_COMPILE_COMPILE_H

#include "compile/compile.h"

/* As kl_gpu_compile, for KL_ARCH_CPU. The code is a shared object, and every piece is source. The
 * result may be the refusal of a name. */
kl_error *kl_cpu_compile(const kl_request *request, kl_program *out);

/* Appends what changes when kl_cpu_compile would use other compilers or headers. */
kl_error *kl_cpu_add_identity(kl_buf *identity);

#endif
