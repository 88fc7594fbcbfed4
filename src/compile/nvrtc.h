/* The NVRTC back end, for one toolkit. */
#ifndef KL_COMPILE_NVRTC_H
#define KL_COMPILE_NVRTC_H

#include "compile/compile.h"
#include "toolkit/toolkit.h"

/* As kl_compile, except that the result is `unsuitable` if the toolkit does not support the
 * architecture or a header is missing. KL_ERROR_SYSTEM means that its NVRTC cannot be loaded. */
kl_error *kl_compile_nvrtc(const kl_request *request, const kl_toolkit *toolkit, kl_program *out);

/* The header that a log says is missing, or NULL. The caller owns it. */
char *kl_nvrtc_missing_header(const char *log);

#endif
