/* torch joins an extension's flags with spaces, and writes them into a command of ninja's, which a
 * shell runs. So one flag may be several words, and quotes are taken off. */
#include "extension/build.h"

#include "base/text.h"

static kl_error *refuse(const char *line, const char *problem, const char *fix) {
    return kl_error_new(KL_ERROR_ARGUMENT, "the flags %shave %s\n  fix: %s", line, problem, fix);
}

static kl_error *split(const char *line, kl_strings *out) {
    kl_buf word = {0};
    bool has_word = false, expands = false;
    char quote = 0;
    for (const char *c = line; *c; c++) {
        if (!quote && kl_is_space(*c)) {
            if (has_word)
                kl_strings_adopt(out, kl_buf_take(&word));
            has_word = false;
            continue;
        }
        has_word = true;
        if (quote ? *c == quote : *c == '\'' || *c == '"') {
            quote = (char)(quote ? 0 : *c);
            continue;
        }
        if (*c == '\\' && c[1] && (!quote || (quote == '"' && strchr("\"\\$`", c[1]))))
            c++;
        else if (quote != '\'')
            expands |= *c == '`' || kl_starts_with(c, "$(") || kl_starts_with(c, "$$(");
        c += kl_starts_with(c, "$$"); /* ninja's way to write one */
        kl_buf_putc(&word, *c);
    }
    kl_buf_free(&word);
    if (quote)
        return refuse(line, "a quote that is not closed", "close it, or put a backslash before it");
    return expands ? refuse(line, "a command for a shell, and kernlink runs none",
                            "run it in Python, and give its output as flags")
                   : NULL;
}

kl_error *kl_extension_split_flags(const char *const *flags, kl_strings *out) {
    kl_buf line = {0};
    for (; flags && *flags; flags++)
        kl_buf_printf(&line, "%s ", *flags);
    kl_error *err = split(kl_buf_text(&line), out);
    out->failed |= line.failed;
    kl_buf_free(&line);
    return err;
}
