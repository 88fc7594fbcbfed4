/* Chooses how much of the headers that stand in for PyTorch's a source of an extension gets.
 * extension/include/kernlink/torch/wanted.h reads these macros. */
#ifndef KL_LIBRARY_BUILD_HEADER_TIERS_H
#define KL_LIBRARY_BUILD_HEADER_TIERS_H

#include "compile/compile.h"

/* Appends the definitions for the first try, which tell what words the source and its own headers
 * have. */
void kl_header_tiers_add_words(const kl_request *request, kl_buf *macros);

/* Takes the macro of a try that failed, or NULL for the first, and its log. Returns the macro for
 * the next try, or NULL if none would help. */
const char *kl_header_tiers_next(const char *last, const char *log);

#endif
