/* What kernels print. */
#ifndef KL_CPU_RUN_PRINT_H
#define KL_CPU_RUN_PRINT_H

#include "base/buf.h"

#include <stdarg.h>

/* Implements printf for a kernel. */
int kl_cpu_print(const char *format, va_list args, kl_buf *out);

/* Writes what kernels have printed to standard output, and frees the buffer. */
void kl_cpu_print_flush(kl_buf *printed);

#endif
