/* The NVRTC back end. */
#ifndef KL_COMPILE_NVRTC_H
#define KL_COMPILE_NVRTC_H

#include "compile/compile.h"
#include "toolkit/toolkit.h"

/* Compiles one source with one toolkit. The result may be a refusal. KL_ERROR_SYSTEM means that its
 * NVRTC cannot be loaded. */
kl_error *kl_compile_nvrtc(const kl_request *request, const kl_toolkit *toolkit, kl_program *out);

/* nvrtc_choice.c. The same with the first toolkit that suits, or an error that says why none does.
 * Sets *compiler_ran unless the cache had every answer. */
kl_error *kl_compile_any_nvrtc(const kl_request *request, bool *compiler_ran, kl_program *out);

/* The header that a log says is missing, or NULL. The caller owns it. */
char *kl_nvrtc_missing_header(const char *log);

#endif
