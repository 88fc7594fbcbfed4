/* What kernels print. */
#ifndef KL_CPU_RUN_PRINT_H
#define KL_CPU_RUN_PRINT_H

#include <stdarg.h>

/* Implements printf for a kernel. */
int kl_cpu_print(const char *format, va_list args);

/* Flushes what kernels have printed. */
void kl_cpu_flush_output(void);

#endif
