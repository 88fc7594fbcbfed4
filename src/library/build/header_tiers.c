#include "library/build/header_tiers.h"

#include "base/text.h"
#include "cxx/lexer.h"

#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/* Returns whether the text includes a file in quotes that is not one of torch's. */
static bool list_words(kl_lexer lexer, bool is_directive, kl_strings *words) {
    bool has_own_header = false;
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind;) {
        if (token.kind == KL_TOKEN_WORD && strspn(token.text, PLAIN) == token.length)
            kl_strings_adopt(words, kl_strndup(token.text, token.length));
        if (token.kind != KL_TOKEN_DIRECTIVE || is_directive)
            continue;
        kl_token name = kl_token_included(token);
        has_own_header |= name.length && name.text[-1] == '"' &&
                          !kl_starts_with_any(name.text, "torch/ ATen/ c10/");
        list_words(kl_lexer_in_directive(token), true, words);
    }
    return has_own_header;
}

void kl_header_tiers_add_words(const char *source, kl_buf *macros) {
    kl_strings words = {0};
    if (!list_words(kl_lexer_over(source, strlen(source)), false, &words))
        kl_buf_puts(macros, "#define KL_TORCH_LEAN\n");
    kl_strings_sort_unique(&words);
    for (size_t i = 0; i < words.count; i++)
        kl_buf_printf(macros, "#define KL_TORCH_WORD_%s ,\n", words.items[i]);
    kl_strings_free(&words);
}

/* The mathematics of complex numbers needs Thrust, which takes as long as all the rest. */
const char *kl_header_tiers_next(const char *last, const char *log) {
    static const char full[] = "KL_TORCH_FULL=1", with_thrust[] = "KL_TORCH_FULL=2";
    if (last != with_thrust && (strstr(log, "thrust") || strstr(log, "complex")))
        return with_thrust;
    return last ? NULL : full;
}
