#include "library/build/header_tiers.h"

#include "base/file.h"
#include "compile/deps.h"
#include "cxx/lexer.h"

#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

static void list_words(kl_lexer lexer, bool is_directive, kl_strings *words) {
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind;) {
        if (token.kind == KL_TOKEN_WORD && strspn(token.text, PLAIN) == token.length)
            kl_strings_adopt(words, kl_strndup(token.text, token.length));
        if (token.kind == KL_TOKEN_DIRECTIVE && !is_directive)
            list_words(kl_lexer_in_directive(token), true, words);
    }
}

void kl_header_tiers_add_words(const kl_request *request, kl_buf *macros) {
    kl_deps own = {.unlisted = true};
    kl_strings_add_all(&own.user_dirs, kl_strings_argv(&request->include_dirs));
    kl_deps_scan_source(&own, request->source, request->path);
    kl_deps_scan_headers(&own);
    kl_strings words = {0};
    list_words(kl_lexer_over(request->source, strlen(request->source)), false, &words);
    for (size_t i = 0; i < own.read.count; i++) {
        kl_buf text = {0};
        kl_error_free(kl_file_read(own.read.items[i], &text));
        list_words(kl_lexer_over(kl_buf_text(&text), text.size), false, &words);
        kl_buf_free(&text);
    }
    kl_strings_sort_unique(&words);
    kl_buf_puts(macros, "#define KL_TORCH_HAS_WORDS\n");
    for (size_t i = 0; i < words.count; i++)
        kl_buf_printf(macros, "#define KL_TORCH_WORD_%s ,\n", words.items[i]);
    kl_strings_free(&words);
    kl_deps_free(&own);
}

/* The mathematics of complex numbers needs Thrust, which takes as long as all the rest. */
const char *kl_header_tiers_next(const char *last, const char *log) {
    static const char full[] = "KL_TORCH_FULL=1", with_thrust[] = "KL_TORCH_FULL=2";
    if (last != with_thrust && (strstr(log, "thrust") || strstr(log, "complex")))
        return with_thrust;
    return last ? NULL : full;
}
