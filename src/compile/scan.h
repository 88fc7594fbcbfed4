/* Finds the kernels that a source defines, without compiling it. Macros are not expanded, so on
 * text that was not preprocessed the list may be incomplete. */
#ifndef KL_COMPILE_SCAN_H
#define KL_COMPILE_SCAN_H

#include "base/buf.h"

/* Names are qualified, as in "ns::k", but for anonymous namespaces. An overloaded name repeats. */
typedef struct kl_scan {
    kl_strings plain;       /* not templates, and outside any #if */
    kl_strings conditional; /* not templates, inside an #if */
    kl_strings templates;
} kl_scan;

/* *out starts zeroed. Returns false without memory. */
bool kl_scan_kernels(const char *source, size_t length, kl_scan *out);
void kl_scan_free(kl_scan *scan);

#endif
