/* The fixes that errors suggest when a header, an instruction or a part of CUDA is missing. */
#ifndef KL_COMPILE_ADVICE_H
#define KL_COMPILE_ADVICE_H

#include "compile/diagnose.h"
#include "toolkit/wheels.h"

/* Returns the fix for a header that kernlink will never supply, or NULL for any other header. */
const char *kl_header_advice(const char *name);
/* Returns the fix for any missing header. Never NULL. */
const char *kl_missing_header_fix(const char *name);
/* What to do about a texture or surface reference, and about a host library's call in a kernel. */
extern const char kl_texture_reference_fix[], kl_host_library_fix[];
/* Appends a fix to the error if its log shows one of those, or code for a GPU other than arch.
 * Takes over err. */
kl_error *kl_add_target_advice(kl_error *err, const char *arch);
/* Whether a CUDA toolkit should have a header of this name. */
bool kl_is_cuda_header(const char *name);
/* Returns the major version of CUDA that suits the driver and arch, which may be NULL. */
int kl_major_to_install(const char *arch);
/* Appends the fix for a part of CUDA that is missing: the wheels that would supply it, if any
 * would, and then the other way. arch may be NULL. */
void kl_add_install_fix(kl_buf *out, kl_cuda_part part, const char *arch, const char *other_way);

#endif
