/* The account of commands, cache decisions and searches that KERNLINK_VERBOSE=1 asks for. */
#ifndef KL_BASE_TRACE_H
#define KL_BASE_TRACE_H

#include "base/alloc.h"

/* Writes one line to standard error. */
void kl_trace(const char *format, ...) KL_PRINTF(1, 2);
/* Writes a label and an argv, quoted so that it can be pasted into a shell. */
void kl_trace_command(const char *label, const char *const *argv);

#endif
