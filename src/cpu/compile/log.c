#include "cpu/compile/log.h"

#include "base/text.h"
#include "compile/advice.h"
#include "cpu/compile/features.h"

#include <stdlib.h>

/* *shown is the line that was added last, which is not repeated. */
static void add_source_line(const kl_request *request, const char *diagnostic, unsigned long *shown,
                            kl_buf *log) {
    size_t length = strlen(request->path);
    if (!kl_starts_with(diagnostic, request->path) || diagnostic[length] != ':' ||
        !(strstr(diagnostic, "error: ") || strstr(diagnostic, "warning: ")))
        return;
    unsigned long number = strtoul(diagnostic + length + 1, NULL, 10);
    const char *line = number && number != *shown ? request->source : NULL;
    *shown = number;
    for (unsigned long i = 1; line && i < number; i++)
        line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL;
    if (!line || strcspn(line, "\r\n") > 400)
        return;
    kl_buf_printf(log, "%5lu | ", number);
    kl_text_add_clean(log, line, strcspn(line, "\r\n"));
    kl_buf_putc(log, '\n');
}

static bool is_noise(const char *line, const char *own_dir) {
    bool is_ours = strstr(line, own_dir) || strstr(line, "<command-line>") ||
                   strstr(line, "<built-in>") || strstr(line, "__kl::");
    return !*line || strstr(line, ": In lambda function") || strstr(line, "returned 1 exit") ||
           kl_starts_with(line, "compilation terminated") || kl_ends_with(line, " generated.") ||
           (is_ours && !strstr(line, "error") && !strstr(line, "undefined") &&
            !strstr(line, "multiple definition"));
}

/* The rewriter shows the compiler a ? for each quote in a file's name. */
static const char *restore_path(char *line, const char *path) {
    size_t same = 0;
    while (path[same] && (line[same] == path[same] || (line[same] == '?' && path[same] == '"')))
        same++;
    return path[same] ? line : memcpy(line, path, same);
}

void kl_host_log_add(const kl_request *request, const char *own_dir, const char *printed,
                     kl_buf *log) {
    kl_strings lines = {0};
    kl_arena arena = {0};
    unsigned long shown = 0;
    size_t settled = log->size;
    kl_strings_split(&lines, printed, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = restore_path(lines.items[i], request->path);
        bool is_chain = kl_starts_with(line, "In file included from ") ||
                        kl_starts_with(line + strspn(line, " "), "from ");
        /* The preprocessor quotes the source by itself, after a number and a bar. */
        if (is_noise(line, own_dir) || line[strspn(line, " 0123456789")] == '|') {
            if (!is_chain) /* the includes that led to it go too */
                kl_buf_truncate(log, settled);
            continue;
        }
        line = kl_arena_replace(&arena, line, own_dir, "<kernlink>");
        line = kl_arena_replace(&arena, line, ": format specifies", ": format string specifies");
        kl_text_add_clean(log, line, strlen(line));
        kl_buf_putc(log, '\n');
        add_source_line(request, lines.items[i], &shown, log);
        settled = is_chain ? settled : log->size;
    }
    kl_strings_free(&lines);
    kl_arena_free(&arena);
}

/* Makes an error that the compiler does not find, with a log in the compiler's form. Frees reason.
 */
static kl_error *error_at(const kl_request *request, const kl_listed_token *at, const char *problem,
                          const char *subject, char *reason) {
    kl_buf line = {0}, log = {0};
    kl_buf_printf(&line, "%s:%u: error: %s %s", at->file, at->line, problem, subject);
    kl_buf_printf(&log, "%s\n", kl_buf_text(&line));
    add_source_line(request, kl_buf_text(&line), &(unsigned long){0}, &log);
    kl_error *err =
        reason ? kl_error_compile(kl_buf_text(&log), "cannot compile %s for the cpu device: %s",
                                  request->path, reason)
               : kl_error_no_memory();
    kl_buf_free(&line);
    kl_buf_free(&log);
    kl_free(reason);
    return err;
}

static kl_error *refuse(const kl_request *request, const kl_feature_use *use) {
    kl_buf reason = {0};
    kl_feature_add_reason(use, &reason);
    return error_at(request, &use->at, "the cpu device cannot run", use->feature->name,
                    kl_buf_take(&reason));
}

kl_error *kl_host_explain_refusal(const kl_request *request, const kl_tokens *t, size_t index) {
    kl_feature f = {.name = "a launch from device code (dynamic parallelism)"};
    if (!kl_tokens_is(t, index, "<")) {
        f.name = "inline PTX";
        for (size_t i = index; i < t->count && !kl_tokens_is(t, i, ";"); i++) {
            kl_token token = kl_tokens_at(t, i);
            if (token.kind == KL_TOKEN_LITERAL && memmem(token.text, token.length, "mma.", 4))
                f.name = "tensor cores (inline PTX)";
        }
    }
    return refuse(request, &(kl_feature_use){.feature = &f, .at = t->items[index]});
}

/* NVIDIA's compilers warn of an anonymous union, and put it in local or global memory. */
kl_error *kl_host_explain_bad_shared(const kl_request *request, kl_tokens *t, size_t index) {
    const kl_listed_token *at = &t->items[index];
    if (kl_tokens_is(t, index, "union"))
        return error_at(
            request, at, "__shared__ does not apply to", "an anonymous union",
            kl_format("the anonymous union at %s:%u would not be in shared memory on a GPU\n"
                      "  fix: name the variable, as in __shared__ union { ... } u;",
                      at->file, at->line));
    const char *name = kl_tokens_text(t, (kl_span){index, index}, &t->arena);
    return error_at(
        request, at, "initializer not allowed for __shared__ variable", name,
        kl_format(
            "the __shared__ variable %s has an initializer at %s:%u, and CUDA allows none\n"
            "  fix: declare it without one, assign it in one thread, then call __syncthreads()",
            name, at->file, at->line));
}

/* The line of the log that has the first error, or NULL. If the type of a function's first
 * parameter is unknown, GCC first takes the function for a variable, and that error is skipped. */
static const char *first_error(const char *log) {
    const char *line = strstr(log, "error: ");
    if (line && kl_starts_with(line, "error: variable or field ") && strstr(line + 1, "error: "))
        line = strstr(line + 1, "error: ");
    while (line && line > log && line[-1] != '\n')
        line--;
    return line;
}

kl_error *kl_host_explain(const kl_request *request, const kl_tokens *t, const char *log) {
    const char *error = first_error(log);
    if (error && kl_starts_with(error, KL_NAMES_FILE)) {
        const char *reason = strstr(error, "error: ") + strlen("error: ");
        return kl_error_new(KL_ERROR_NOT_FOUND, "%.*s", (int)strcspn(reason, "\n"), reason);
    }
    kl_arena arena = {0};
    kl_feature_use use;
    kl_error *err = error && kl_feature_find(t, error, &arena, &use) ? refuse(request, &use) : NULL;
    if (!err && arena.failed)
        err = kl_error_no_memory();
    kl_arena_free(&arena);
    if (err)
        return err;
    char *missing = kl_host_missing_header(log);
    if (!missing)
        return kl_error_compile(log, "cannot compile %s for the cpu device", request->path);
    err = kl_error_compile(log,
                           "cannot compile %s for the cpu device: header %s is missing\n  fix: %s",
                           request->path, missing, kl_missing_header_fix(missing));
    kl_free(missing);
    return err;
}

/* GNU ld:  undefined reference to `ns::f(int)'      LLD:  undefined symbol: ns::f(int) */
kl_error *kl_host_explain_link(const kl_request *request, const kl_tokens *t, const char *log) {
    const char *name = strstr(log, "undefined ");
    name = name ? name + strcspn(name, "`':\n") : NULL;
    if (!name || !*name || *name == '\n')
        return kl_error_compile(log, "cannot link %s for the cpu device", request->path);
    name += 1 + strspn(name + 1, " ");
    int length = (int)strcspn(name, "'\n");
    const char *end = name + strcspn(name, "(<'\n"), *word = end;
    while (word > name && kl_is_word(word[-1]))
        word--;
    const kl_listed_token *last = NULL;
    for (size_t i = 1; i < t->count; i++) {
        kl_token token = t->items[i].token;
        if (t->items[i].is_users && token.length == (size_t)(end - word) &&
            memcmp(token.text, word, token.length) == 0 && (!last || !kl_starts_with(word, "cuda")))
            last = &t->items[i];
    }
    kl_buf place = {0};
    if (last)
        kl_buf_printf(&place, " (%s:%u)", last->file, last->line);
    kl_error *err = kl_error_compile(
        log, "cannot compile %s for the cpu device: device code uses %.*s%s, which %s",
        request->path, length, name, kl_buf_text(&place),
        kl_starts_with(name, "cuda") ? "the cpu device cannot run" : "the source does not define");
    kl_buf_free(&place);
    return err;
}
