#include "cpu/run/print.h"

#include "base/buf.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static atomic_bool printed;

/* The text is made first, so that a bad pointer faults while standard output is not locked.
 * As on a GPU, the result is the number of arguments. */
int kl_cpu_print(const char *format, va_list args) {
    if (!format)
        return -1;
    char *text = kl_vformat(format, args);
    if (!text)
        return -2;
    fputs(text, stdout);
    kl_free(text);
    printed = true;
    int count = 0;
    for (const char *c = format; (c = strchr(c, '%')) && c[1]; c += 2)
        count += c[1] != '%';
    return count;
}

void kl_cpu_flush_output(void) {
    if (printed && atomic_exchange(&printed, false))
        fflush(stdout);
}
