#include "image/ptx_lexer.h"

#include "base/text.h"

#include <stdlib.h>

bool kl_ptx_is_name_part(char c) {
    return kl_is_word(c) || c == '%';
}

static const char *skip_comment(kl_ptx_lexer *p, const char *c) {
    size_t left = (size_t)(p->end - c);
    if (left < 2 || c[0] != '/' || (c[1] != '/' && c[1] != '*'))
        return c;
    const char *close = c[1] == '/' ? memchr(c, '\n', left) : memmem(c + 2, left - 2, "*/", 2);
    if (!close && c[1] == '*')
        p->problem = "a comment does not end";
    return !close ? p->end : close + (c[1] == '/' ? 1 : 2);
}

static const char *skip_string(const kl_ptx_lexer *p, const char *c) {
    for (c++; c < p->end && *c != '"' && *c != '\n'; c++)
        c += *c == '\\' && c + 1 < p->end;
    return c < p->end ? c + 1 : c;
}

bool kl_ptx_next(kl_ptx_lexer *p) {
    const char *c = p->at;
    for (const char *after;
         c < p->end && (after = kl_is_space(*c) ? c + 1 : skip_comment(p, c)) != c;)
        c = after;
    p->token = c;
    if (c < p->end && *c == '"') {
        c = skip_string(p, c);
    } else if (c < p->end) {
        bool is_word = kl_ptx_is_name_part(*c) || *c == '.';
        for (c++; is_word && c < p->end && kl_ptx_is_name_part(*c);)
            c++;
    }
    p->length = (size_t)(c - p->token);
    p->at = c;
    return p->length && !p->problem;
}

bool kl_ptx_is(const kl_ptx_lexer *p, const char *text) {
    return strlen(text) == p->length && memcmp(p->token, text, p->length) == 0;
}

size_t kl_ptx_number(const kl_ptx_lexer *p, size_t skip) {
    char digits[24] = "";
    if (skip < p->length && p->length - skip < sizeof digits)
        memcpy(digits, p->token + skip, p->length - skip);
    return strtoull(digits, NULL, kl_starts_with(digits, "0x") ? 16 : 10);
}

bool kl_ptx_more(kl_ptx_lexer *p) {
    if (!kl_ptx_next(p) && !p->problem)
        p->problem = "it ends inside a declaration";
    return !p->problem;
}

void kl_ptx_skip_group(kl_ptx_lexer *p, char open, char close) {
    const char *c = p->at;
    for (size_t depth = 1; depth && !p->problem;) {
        while (c < p->end && *c != open && *c != close && *c != '/' && *c != '"')
            c++;
        const char *after = c == p->end ? c : *c == '"' ? skip_string(p, c) : skip_comment(p, c);
        if (c == p->end)
            p->problem = "it ends inside a function or a list";
        else if (after == c)
            depth += (size_t)((*c == open) - (*c == close)), after++;
        c = after;
    }
    p->at = c;
}

void kl_ptx_skip_line(kl_ptx_lexer *p) {
    const char *end = memchr(p->at, '\n', (size_t)(p->end - p->at));
    p->at = end ? end : p->end;
}

void kl_ptx_skip_statement(kl_ptx_lexer *p) {
    while (!kl_ptx_is(p, ";") && kl_ptx_more(p))
        if (kl_ptx_is(p, "{"))
            kl_ptx_skip_group(p, '{', '}');
}

size_t kl_ptx_type_size(const kl_ptx_lexer *p) {
    if (kl_ptx_is(p, ".texref") || kl_ptx_is(p, ".surfref") || kl_ptx_is(p, ".samplerref"))
        return 8;
    size_t letters = p->length > 2 && memcmp(p->token, ".bf", 3) == 0 ? 3 : 2;
    if (p->length < 3 || !strchr("busf", p->token[1]))
        return 0;
    return kl_ptx_number(p, letters) / 8 * (memcmp(p->token + p->length - 2, "x2", 2) == 0 ? 2 : 1);
}

kl_code_variable kl_ptx_read_declaration(kl_ptx_lexer *p) {
    size_t size = 0, count = 1;
    while (kl_ptx_more(p) && *p->token == '.') {
        size = size ? size : kl_ptx_type_size(p);
        if (kl_ptx_is(p, ".v2") || kl_ptx_is(p, ".v4") || kl_ptx_is(p, ".v8"))
            count = kl_ptx_number(p, 2);
        else if (kl_ptx_is(p, ".align"))
            kl_ptx_more(p);
        else if (kl_ptx_is(p, ".attribute") && kl_ptx_more(p))
            kl_ptx_skip_group(p, '(', ')');
    }
    const char *name = kl_arena_copy(p->arena, p->token, p->length);
    while (kl_ptx_more(p) && kl_ptx_is(p, "[") && kl_ptx_more(p)) {
        count *= kl_ptx_number(p, 0);
        if (!kl_ptx_is(p, "]"))
            kl_ptx_skip_group(p, '[', ']');
    }
    if (!size && !p->problem)
        p->problem = "a declaration has no type";
    return (kl_code_variable){name ? name : "", size * count};
}

size_t kl_ptx_line(const kl_ptx_lexer *p) {
    size_t line = 1;
    for (const char *c = p->start; c < p->token; c++)
        line += *c == '\n';
    return line;
}
