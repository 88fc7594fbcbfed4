/* Compiles CUDA C++ for the cpu device, with the host's C++ compiler. It needs no CUDA
 * installation.
 *
 *   host.c           runs the steps: preprocess, rewrite, compile, link
 *   host_options.c   finds the compiler, and translates nvcc's options
 *   host_headers.c   writes out the headers of runtime/, and stand-ins for CUDA's others
 *   host_unit.c      splits preprocessed text into tokens and declarations, and takes edits
 *   host_rewrite.c   turns CUDA's keywords into C++
 *   host_prune.c     removes host code that does not compile
 *   host_log.c       tidies diagnostics, and names the features that the device lacks
 *   host_program.c   lists what the linked module holds */
#ifndef KL_COMPILE_HOST_H
#define KL_COMPILE_HOST_H

#include "compile/compile.h"

/* As kl_compile, for KL_ARCH_CPU. The code is a shared object, and every piece is source. The
 * result may be the refusal of a name. */
kl_error *kl_compile_host(const kl_request *request, kl_program *out);

#endif
