#include "cpu/run/print.h"

#include <stdio.h>
#include <string.h>

/* The text is made first, so that a bad pointer faults while standard output is not locked.
 * As on a GPU, the result is the number of arguments. */
int kl_cpu_print(const char *format, va_list args, kl_buf *out) {
    if (!format)
        return -1;
    char *text = kl_vformat(format, args);
    if (!text)
        return -2;
    kl_buf_puts(out, text);
    kl_free(text);
    int count = 0;
    for (const char *c = format; (c = strchr(c, '%')) && c[1]; c += 2)
        count += c[1] != '%';
    return count;
}

void kl_cpu_print_flush(kl_buf *printed) {
    if (printed->size) {
        fwrite(printed->data, 1, printed->size, stdout);
        fflush(stdout);
    }
    kl_buf_free(printed);
}
