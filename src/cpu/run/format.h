/* Makes the text of a kernel's printf, as a GPU and its driver do. */
#ifndef KL_CPU_RUN_FORMAT_H
#define KL_CPU_RUN_FORMAT_H

#include "base/buf.h"

#include <stdarg.h>

/* Appends the text to out. Returns the number of arguments that the format takes, or -1 if it is
 * NULL. A bad pointer faults here, and never inside the C library's own printf.
 *
 * types has a letter for each argument: i for 32 bits, l for 64, d for a double, and ? for anything
 * else. If it is NULL, the format is trusted to match the arguments. */
int kl_cpu_format_list(const char *format, const char *types, va_list list, kl_buf *out);

#endif
