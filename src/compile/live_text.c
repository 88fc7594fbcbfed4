#include "compile/live_text.h"

#include "base/text.h"
#include "compile/stand_ins.h"
#include "cxx/lexer.h"

/* A preprocessor shows no trace of an #include whose header it has read before. So this word and
 * the header's name are put before each #include, and remain if its branch is taken. */
#define INCLUDE_MARK "__kl_include"

void kl_live_text_prepare(const char *source, kl_buf *out) {
    kl_lexer lexer = kl_lexer_over(source, strlen(source));
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;) {
        kl_token name = kl_token_included(token);
        if (!name.length || memchr(name.text, '"', name.length))
            continue;
        kl_buf_add(out, source, (size_t)(token.text - source));
        kl_buf_printf(out, INCLUDE_MARK " \"%.*s\"\n", (int)name.length, name.text);
        source = token.text;
    }
    kl_buf_puts(out, source);
}

bool kl_is_library_header(const char *path) {
    return strstr(path, "/cuda/std/") || strstr(path, "/cub/") || strstr(path, "/thrust/") ||
           strstr(path, "/c++/");
}

/* Reads  # 12 "file"  or  #line 12 "file"  into *file, and returns whether the token is that. */
static bool read_line_marker(kl_token token, kl_buf *file) {
    if (token.kind != KL_TOKEN_DIRECTIVE)
        return false;
    kl_lexer lexer = kl_lexer_in_directive(token);
    kl_token number = kl_lexer_next(&lexer);
    number = kl_token_is(number, "line") ? kl_lexer_next(&lexer) : number;
    kl_token name = kl_lexer_next(&lexer);
    if (!number.length || !kl_is_digit(*number.text) || name.kind != KL_TOKEN_LITERAL ||
        name.length < 2)
        return false;
    kl_buf_truncate(file, 0);
    kl_buf_add(file, name.text + 1, name.length - 2);
    return true;
}

/* Reads the next token. NVIDIA's headers turn CUDA's keywords into attributes, and this turns back
 * the two that a scan needs. */
static kl_token next(kl_lexer *lexer) {
    static const char *const keywords[][2] = {
        {"__attribute__((global))", "__global__"},
        {"__attribute__((grid_constant))", "__grid_constant__"}};
    kl_token token = kl_lexer_next(lexer);
    for (size_t i = 0; token.kind == KL_TOKEN_WORD && i < KL_COUNT(keywords); i++) {
        if (kl_starts_with(token.text, keywords[i][0])) {
            lexer->position = token.text + strlen(keywords[i][0]);
            return (kl_token){KL_TOKEN_WORD, keywords[i][1], strlen(keywords[i][1])};
        }
    }
    return token;
}

static void list_files_with_kernels(kl_lexer lexer, kl_strings *out) {
    kl_buf file = {0};
    for (kl_token token; (token = next(&lexer)).kind != KL_TOKEN_END;)
        if (!read_line_marker(token, &file) && kl_token_is(token, "__global__"))
            kl_strings_add_once(out, kl_buf_text(&file));
    kl_buf_free(&file);
}

/* A project's headers may be installed among the system's, where only their kernels show them. */
static bool is_projects(const char *file, const kl_deps *deps, const char *own_dir,
                        const kl_strings *with_kernels) {
    for (size_t i = 0; kl_stand_in(i); i++)
        if (kl_equal(file, kl_stand_in(i)->name))
            return false;
    if (kl_starts_with(file, "__nv_") || (own_dir && kl_starts_with(file, own_dir)))
        return false;
    if (kl_is_library_header(file) && kl_strings_has(&deps->read, file))
        return false;
    return !kl_deps_is_system_header(deps, file) || kl_strings_has(with_kernels, file) ||
           !kl_strings_has(&deps->read, file);
}

kl_error *kl_live_text_keep(const char *preprocessed, const kl_deps *deps, const char *own_dir,
                            kl_program *out) {
    kl_lexer lexer = kl_lexer_over(preprocessed, strlen(preprocessed));
    kl_strings with_kernels = {0};
    kl_buf file = {0}, text = {0};
    list_files_with_kernels(lexer, &with_kernels);
    bool is_kept = false;
    const char *end = NULL; /* of the previous token */
    for (kl_token token; (token = next(&lexer)).kind != KL_TOKEN_END; end = lexer.position) {
        if (read_line_marker(token, &file)) {
            is_kept = is_projects(kl_buf_text(&file), deps, own_dir, &with_kernels);
        } else if (kl_token_is(token, INCLUDE_MARK)) {
            kl_token name = next(&lexer);
            kl_buf_printf(&text, "\n#include %.*s\n", (int)name.length, name.text);
        } else if (is_kept && token.kind != KL_TOKEN_DIRECTIVE) {
            kl_buf_puts(&text, token.text == end ? "" : " ");
            kl_buf_add(&text, token.text, token.length);
        }
    }
    out->log = "";
    out->code = kl_arena_copy(&out->arena, kl_buf_text(&text), text.size);
    out->code_size = text.size;
    bool failed = !out->code || text.failed || file.failed || with_kernels.failed;
    kl_strings_free(&with_kernels);
    kl_buf_free(&file);
    kl_buf_free(&text);
    return failed ? kl_error_no_memory() : NULL;
}
