#include "doctor/traceback.h"

#include "base/text.h"

/* A log puts a time or a worker's name before each line. Python's own first words show how wide
 * that is, and *width keeps it for the lines that follow. pytest's "E" and any bars go too. */
static const char *without_prefix(const char *line, size_t *width) {
    const char *start = strstr(line, "Traceback (most recent call last):");
    start = start ? start : strstr(line, "  File \"");
    if (start)
        *width = (size_t)(start - line);
    line += strnlen(line, *width);
    line += kl_starts_with(line, "E  ");
    line += kl_starts_with(line, "│") ? strlen("│") : 0;
    return line + strspn(line, " \t|>");
}

/*  File "PATH", line 3, in f       Python
 *  File PATH:3, in f()             IPython
 *  PATH in f()                     older IPython
 *  PATH:3: in f                    pytest */
static char *frame_path(const char *line) {
    if (kl_starts_with(line, "File \""))
        return kl_strndup(line + strlen("File \""), strcspn(line + strlen("File \""), "\""));
    bool is_marked = kl_starts_with(line, "File ");
    line += is_marked ? strlen("File ") : 0;
    const char *end = strstr(line, ".py");
    if (!end || (!is_marked && memchr(line, ' ', (size_t)(end - line))))
        return NULL;
    end += strlen(".py");
    const char *after = *end == ':' ? end + 1 + strspn(end + 1, "0123456789") : end;
    if (!is_marked && !kl_starts_with(after + (*after == ':'), " in "))
        return NULL;
    const char *home = kl_starts_with(line, "~/") ? kl_env("HOME") : NULL;
    return kl_format("%s%.*s", home ? home : "", (int)(end - line - !!home), line + !!home);
}

/* After a frame, any dotted name with a colon is an exception. Elsewhere its name must say so. */
static bool is_exception(const char *line, bool after_frame) {
    size_t length = 0;
    while (kl_is_word(line[length]) || (length && line[length] == '.'))
        length++;
    if (!length ||
        (line[length] && !kl_starts_with(line + length, ": ") && !kl_equal(line + length, ":")))
        return kl_starts_with(line, "Fatal Python error: ");
    return (length >= 5 && strncmp(line + length - 5, "Error", 5) == 0) ||
           (length >= 9 && strncmp(line + length - 9, "Exception", 9) == 0) || after_frame;
}

typedef struct block {
    kl_strings frames;
    kl_buf error;
    bool is_innermost_first;
} block;

static void add_block(block *b, kl_traceback *out) {
    for (size_t i = 0; i < b->frames.count; i++)
        kl_strings_add(&out->frames,
                       b->frames.items[b->is_innermost_first ? i : b->frames.count - 1 - i]);
    if (b->error.size)
        kl_strings_add(&out->errors, b->error.data);
    kl_strings_free(&b->frames);
    kl_buf_free(&b->error);
}

void kl_traceback_read(const kl_strings *lines, kl_traceback *out) {
    enum { LONGEST_ERROR = 1 << 14 };
    *out = (kl_traceback){0};
    block *blocks = NULL, *b = NULL;
    size_t count = 0, frame_indent = 0, width = 0;
    bool has_cause = false, is_cut = false;
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = without_prefix(lines->items[i], &width);
        size_t indent = (size_t)(line - lines->items[i]);
        char *path = frame_path(line);
        bool is_header = strstr(line, "Traceback (most recent call last)");
        bool is_link = strstr(line, "he above exception");
        bool is_error = !is_header && !(b && b->error.size) &&
                        is_exception(line, b && b->frames.count && indent < frame_indent);
        bool is_dump = kl_ends_with(line, "(most recent call first):");
        bool is_next =
            b && b->error.size && !b->is_innermost_first && (path || is_header || is_link);
        is_cut |= is_link && !b;
        has_cause |= strstr(line, "was the direct cause of") != NULL;
        if (is_next || (!b && (path || is_header || is_error || is_dump))) {
            out->first_line = count || is_cut ? out->first_line : i;
            b = KL_PUSH(blocks, count);
        }
        if (b && path) {
            frame_indent = indent;
            if (strstr(line, " in <module>") || !strstr(line, " in "))
                kl_strings_add(&out->modules, path);
            kl_strings_add(&b->frames, path);
        } else if (b && is_dump) {
            b->is_innermost_first = true;
        } else if (b && (is_error || (b->error.size && !b->is_innermost_first)) &&
                   b->error.size < LONGEST_ERROR) {
            kl_buf_printf(&b->error, "%s\n", line);
        }
        kl_free(path);
    }
    for (size_t i = 0; i < count; i++)
        add_block(&blocks[has_cause ? i : count - 1 - i], out);
    out->is_present = count;
    kl_free(blocks);
}

void kl_traceback_free(kl_traceback *traceback) {
    kl_strings_free(&traceback->errors);
    kl_strings_free(&traceback->frames);
    kl_strings_free(&traceback->modules);
}
