#include "base/trace.h"

#include "base/text.h"

#include <stdio.h>

static bool is_verbose(void) {
    const char *value = kl_env("KERNLINK_VERBOSE");
    return value && !kl_equal(value, "0");
}

void kl_trace(const char *format, ...) {
    if (!is_verbose())
        return;
    va_list args;
    va_start(args, format);
    char *text = kl_vformat(format, args);
    va_end(args);
    kl_buf line = {0};
    if (text)
        kl_text_add_clean(&line, text, strlen(text));
    fprintf(stderr, "kernlink: %s\n", kl_buf_text(&line));
    kl_buf_free(&line);
    kl_free(text);
}

void kl_trace_command(const char *label, const char *const *argv) {
    if (!is_verbose())
        return;
    kl_buf line = {0};
    for (; *argv; argv++) {
        kl_buf_putc(&line, ' ');
        kl_text_add_quoted(&line, *argv);
    }
    kl_trace("%s:%s", label, kl_buf_text(&line));
    kl_buf_free(&line);
}
