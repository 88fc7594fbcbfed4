/* The text of load_inline is in no file. Each of its strings follows a directive such as
 * #line 1 "cuda_sources", and diagnostics give that name. */
#include "extension/lacking.h"

#include "base/file.h"
#include "base/text.h"
#include "extension/build.h"

static const char *find_string(const kl_recipe *recipe, kl_excerpt file, kl_arena *arena) {
    const char *directive = kl_arena_printf(arena, "#line 1 \"%.*s\"\n", file.length, file.text);
    for (size_t i = 0; i < recipe->source_count; i++) {
        const char *found = strstr(recipe->sources[i].text, directive);
        if (found)
            return found + strlen(directive);
    }
    return NULL;
}

static const char *copy_line(const char *text, unsigned long number, kl_arena *arena) {
    for (unsigned long i = 1; text && i < number; i++)
        text = strchr(text, '\n') ? strchr(text, '\n') + 1 : NULL;
    return text && number ? kl_arena_printf(arena, "%.*s", (int)strcspn(text, "\r\n"), text) : "";
}

const char *kl_extension_quote(const kl_recipe *recipe, const kl_diagnostic *d, kl_arena *arena) {
    const char *string = find_string(recipe, d->file, arena);
    kl_buf file = {0};
    if (!string && d->line)
        kl_error_free(
            kl_file_read(kl_arena_printf(arena, "%.*s", d->file.length, d->file.text), &file));
    const char *line = copy_line(string ? string : file.data, d->line, arena);
    kl_buf_free(&file);
    return line;
}

/* gcc quotes no such line. clang does, and nvcc quotes it after the preprocessor. */
static void add_quoted_log(const kl_recipe *recipe, const char *log, kl_arena *arena, kl_buf *out) {
    const char *copied = log, *shown = "";
    for (kl_diagnostic d; kl_diagnostic_next(&log, &d);) {
        bool is_inline = d.kind >= KL_DIAGNOSTIC_ERROR && find_string(recipe, d.file, arena);
        const char *line = is_inline ? kl_extension_quote(recipe, &d, arena) : "";
        const char *trimmed = line + strspn(line, " \t");
        if (!*trimmed || kl_equal(line, shown) ||
            kl_excerpt_find((kl_excerpt){log, (int)strcspn(log, "\n")}, trimmed))
            continue;
        kl_buf_add(out, copied, (size_t)(log - copied));
        kl_buf_printf(out, "%s%5lu | %s\n", log[-1] == '\n' ? "" : "\n", d.line, line);
        copied = log;
        shown = line;
    }
    kl_buf_puts(out, copied);
}

/* The usual advice is for kl.build, and that on a header of torch's is to do without it. */
static const char *adapt_advice(const char *advice, const char *log, bool is_lacking,
                                kl_arena *arena) {
    for (kl_diagnostic d; kl_diagnostic_next(&log, &d);)
        if (d.kind == KL_DIAGNOSTIC_HEADER &&
            kl_starts_with_any(d.name.text, "torch/ ATen/ c10/ THC/ pybind11/"))
            advice = "\n  fix: check its spelling; neither kernlink nor this torch has that header";
    return is_lacking ? ""
                      : kl_arena_replace(arena, advice, "include_dirs",
                                         "extra_include_paths, or in a setup.py to include_dirs");
}

kl_error *kl_extension_reword(const kl_recipe *recipe, kl_error *err, bool is_lacking) {
    kl_arena arena = {0};
    const char *log = kl_error_log(err), *message = kl_error_message(err);
    size_t length = kl_trimmed_length(log, strlen(log));
    const char *in_message = length ? memmem(message, strlen(message), log, length) : NULL;
    if (!in_message || in_message == message)
        return err;
    kl_buf quoted = {0};
    add_quoted_log(recipe, log, &arena, &quoted);
    const char *head = kl_arena_printf(&arena, "%.*s", (int)strcspn(message, "\n"), message);
    const char *before = message + strlen(head); /* some advice comes before the log */
    int before_length = in_message > before ? (int)(in_message - before) - 1 : 0;
    const char *advice =
        kl_arena_printf(&arena, "%.*s%s", before_length, before, in_message + length);
    head = kl_arena_replace(&arena, head, KL_INLINE_DIR "/main.cpp", "cpp_sources");
    head = kl_arena_replace(&arena, head, KL_INLINE_DIR "/cuda.cu", "cuda_sources");
    kl_error *better = kl_error_compile(kl_buf_text(&quoted), "%s", head);
    better = kl_error_append(better, "%s", adapt_advice(advice, log, is_lacking, &arena));
    kl_error_free(err);
    kl_buf_free(&quoted);
    kl_arena_free(&arena);
    return better;
}
