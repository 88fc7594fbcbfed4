/* How a report speaks of the source: its lines, parameters and variables. */
#include "check/report.h"

#include "base/text.h"
#include "symbol/demangle.h"

#include <stdlib.h>

enum { LONGEST_QUOTE = 200 };

const char *kl_source_line(const char *text, const char *path, const char *file, size_t line) {
    bool is_in_file = kl_equal(path, file);
    for (unsigned long number = 1; *text; text += *text == '\n') {
        if (kl_starts_with(text, "#line ")) {
            char *name;
            number = strtoul(text + strlen("#line "), &name, 10);
            if (kl_starts_with(name, " \""))
                is_in_file = kl_starts_with(name + 2, file) && name[2 + strlen(file)] == '"';
        } else if (number++ == line && is_in_file) {
            return text;
        }
        text += strcspn(text, "\n");
    }
    return NULL;
}

void kl_report_add_quote(const char *text, kl_buf *out) {
    text += strspn(text, " \t");
    size_t length = kl_trimmed_length(text, strcspn(text, "\n"));
    kl_buf_puts(out, "\n    ");
    kl_text_add_clean(out, text, length < LONGEST_QUOTE ? length : LONGEST_QUOTE);
    kl_buf_puts(out, length > LONGEST_QUOTE ? "..." : "");
}

void kl_report_add_line(const char *file, size_t line, const char *text, kl_buf *out) {
    kl_buf_puts(out, " at ");
    kl_text_add_clean(out, file, strlen(file));
    kl_buf_printf(out, ":%zu", line);
    if (text)
        kl_report_add_quote(text, out);
}

/* An operation's kernel calls the user's array w  kl_2_w, and its place among the parameters would
 * mean nothing to them. */
void kl_report_add_argument(size_t number, const char *name, bool is_in_struct, kl_buf *out) {
    const char *own = kl_starts_with(name, "kl_") ? name + 3 + strspn(name + 3, "0123456789") : "";
    if (*own == '_')
        kl_buf_printf(out, "the array %s", own + 1);
    else
        kl_buf_printf(out, "%sargument %zu%s%s", is_in_struct ? "an array in " : "", number,
                      *name ? ", " : "", name);
}

/* A function's variable is named without the function. */
void kl_report_add_variable(const char *symbol, bool is_shared, kl_buf *out) {
    /* Compilers add such suffixes. Clang's name for a lambda has "$_" in it. */
    size_t length = strcspn(symbol, ".$");
    while (kl_starts_with(symbol + length, "$_"))
        length += 1 + strcspn(symbol + length + 1, ".$");
    char *plain = kl_strndup(symbol, length), *full = plain ? kl_demangle(plain) : NULL;
    const char *name = full ? full : plain ? plain : symbol;
    for (const char *colons; kl_starts_with(symbol, "_ZZ") && (colons = strstr(name, "::"));)
        name = colons + 2;
    kl_buf_printf(out, "the %svariable %s", is_shared ? "shared memory " : "", name);
    kl_free(full);
    kl_free(plain);
}
