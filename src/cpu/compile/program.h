/* Lists the kernels and variables of a linked module. */
#ifndef KL_CPU_COMPILE_PROGRAM_H
#define KL_CPU_COMPILE_PROGRAM_H

#include "compile/compile.h"
#include "cpu/host/image.h"
#include "cxx/tokens.h"

/* Names the variable that points to the kernel for the request's name of this index. */
#define KL_NAME_VARIABLE "__kl_name_%zu"

/* Fills in all of *out but its code, which is there already, and its log. had_initializers says
 * that the source has variables that a host program would set up as it starts. */
kl_error *kl_host_read_program(const kl_request *request, const kl_cpu_image *image,
                               bool had_initializers, kl_program *out);

/* Refuses a module whose kernels can reach code of this source that the device cannot run.
 * first_number is the one that the source was rewritten with. */
kl_error *kl_host_find_refusal(const kl_request *request, const kl_tokens *t, size_t first_number,
                               const kl_cpu_image *image);

#endif
