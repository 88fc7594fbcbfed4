#include "extension/header_text.h"

#include "base/file.h"
#include "base/text.h"

/* The two folders that are left out are most of torch's text. One has a header for each operation,
 * and the other has those that only a source which names them includes. */
static void read_all(const char *dir, const char *name, int depth, kl_buf *out) {
    enum { DEEPEST = 12 };
    char *path = kl_path_join(dir, name);
    kl_strings names = {0};
    if (path && (kl_ends_with(name, ".h") || kl_ends_with(name, ".cuh"))) {
        kl_buf_putc(out, '\n');
        kl_error_free(kl_file_read(path, out));
    } else if (path && depth < DEEPEST && !kl_equal(name, "ops") && !kl_equal(name, "native")) {
        kl_error_free(kl_dir_list(path, &names));
    }
    for (size_t i = 0; i < names.count; i++)
        read_all(path, names.items[i], depth + 1, out);
    kl_strings_free(&names);
    kl_free(path);
}

static bool is_in_comment(const char *line, const char *at) {
    line += strspn(line, " \t");
    return *line == '*' || kl_starts_with(line, "/*") || memmem(line, (size_t)(at - line), "//", 2);
}

/* A macro such as TORCH_API may stand between the keyword and the name. */
static bool follows(const char *line, const char *at, const char *keywords) {
    for (int words = 0; words < 2; words++) {
        while (at > line && at[-1] == ' ')
            at--;
        const char *end = at;
        while (at > line && kl_is_word(at[-1]))
            at--;
        if (end > at && kl_is_one_of(at, (size_t)(end - at), keywords))
            return true;
        if (end - at < 4 || memcmp(end - 4, "_API", 4) != 0)
            break;
    }
    return false;
}

static bool is_used_so(const char *line, const char *at, const char *end, kl_name_use use) {
    switch (use) {
    case KL_USED_AS_MACRO:
        return follows(line, at, "define");
    case KL_USED_AS_TYPE:
        return follows(line, at, "class struct using");
    case KL_USED_AS_SCOPE:
        return follows(line, at, "class struct using enum") || kl_starts_with(line, "namespace ");
    case KL_USED_AS_FUNCTION:
        return *end == '(';
    default:
        return true;
    }
}

bool kl_header_text_has(kl_header_text *headers, const char *name, kl_name_use use) {
    kl_strings paths = {0};
    if (!headers->is_read)
        kl_strings_split(&paths, headers->paths, ' ');
    for (size_t i = 0; i < paths.count; i++)
        read_all(headers->dir, paths.items[i], 0, &headers->text);
    kl_strings_free(&paths);
    headers->is_read = true;
    const char *text = kl_buf_text(&headers->text);
    for (const char *at = text; *name && (at = strstr(at, name)); at++) {
        const char *end = at + strlen(name), *line = at;
        if (kl_is_word(*end) || (at > text && kl_is_word(at[-1])))
            continue;
        while (line > text && line[-1] != '\n')
            line--;
        if (!is_in_comment(line, at) && is_used_so(line, at, end, use))
            return true;
    }
    return false;
}

void kl_header_text_free(kl_header_text *headers) {
    kl_buf_free(&headers->text);
}
