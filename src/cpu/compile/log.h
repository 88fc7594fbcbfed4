/* Turns what the host compiler and linker print into errors about the user's source. */
#ifndef KL_CPU_COMPILE_LOG_H
#define KL_CPU_COMPILE_LOG_H

#include "compile/compile.h"
#include "cxx/tokens.h"

/* What diagnostics call the expressions of a request's names. */
#define KL_NAMES_FILE "<names>"

/* Appends the diagnostics as clean text, without what is only about the files in own_dir, and with
 * the line of the source that each is about. */
void kl_host_log_add(const kl_request *request, const char *own_dir, const char *printed,
                     kl_buf *log);

/* The error for a compile that failed with this log. t is NULL if preprocessing failed, or if
 * the source is plain C or C++. */
kl_error *kl_host_explain(const kl_request *request, const kl_tokens *t, const char *log);
kl_error *kl_host_explain_link(const kl_request *request, const kl_tokens *t, const char *log);
/* The error for the asm statement or the launch that starts at this token. */
kl_error *kl_host_explain_refusal(const kl_request *request, const kl_tokens *t, size_t index);
/* The error for what kl_host_find_bad_shared found. */
kl_error *kl_host_explain_bad_shared(const kl_request *request, kl_tokens *t, size_t index);

#endif
