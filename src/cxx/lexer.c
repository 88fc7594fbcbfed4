#include "cxx/lexer.h"

#include "base/text.h"

kl_lexer kl_lexer_over(const char *text, size_t length) {
    return (kl_lexer){.position = text, .end = text + length};
}

kl_lexer kl_lexer_in_directive(kl_token directive) {
    return (kl_lexer){directive.text + 1, directive.text + directive.length, true};
}

bool kl_token_is(kl_token token, const char *text) {
    return strlen(text) == token.length && memcmp(token.text, text, token.length) == 0;
}

bool kl_token_is_any(kl_token token, const char *words) {
    if (!token.length || !*token.text || token.kind == KL_TOKEN_LITERAL)
        return false;
    for (const char *c = words; (c = strchr(c, *token.text)); c++)
        if (c[-1] == ' ' && strncmp(c, token.text, token.length) == 0 && c[token.length] == ' ')
            return true;
    return false;
}

static bool at(const char *c, const char *end, const char *text) {
    size_t length = strlen(text);
    return (size_t)(end - c) >= length && memcmp(c, text, length) == 0;
}

/* The length of a backslash that continues the line, with its line end, or 0. */
static size_t splice_length(const char *c, const char *end) {
    if (*c != '\\')
        return 0;
    return at(c, end, "\\\n") ? 2 : at(c, end, "\\\r\n") ? 3 : 0;
}

/* Steps over one comment or line splice, if there is one at c. */
static const char *skip_comment(const char *c, const char *end) {
    if (*c != '/')
        return c + splice_length(c, end);
    if (at(c, end, "/*")) {
        const char *close = memmem(c + 2, (size_t)(end - c - 2), "*/", 2);
        return close ? close + 2 : end;
    }
    if (at(c, end, "//"))
        while (c < end && *c != '\n')
            c += splice_length(c, end) ? splice_length(c, end) : 1;
    return c;
}

/* A literal that is never closed, as in "#error don't", ends with its line. */
static const char *skip_literal(const char *c, const char *end) {
    char quote = *c++;
    while (c < end && *c != quote && *c != '\n')
        c += splice_length(c, end) ? splice_length(c, end) : *c == '\\' && c + 1 < end ? 2 : 1;
    return c < end && *c == quote ? c + 1 : c;
}

/* c is at the quote of R"tag( ... )tag". */
static const char *skip_raw_literal(const char *c, const char *end) {
    const char *tag = c + 1;
    const char *open = memchr(tag, '(', end - tag < 17 ? (size_t)(end - tag) : 17);
    if (!open)
        return skip_literal(c, end);
    size_t length = (size_t)(open - tag);
    for (c = open; (size_t)(end - c) >= length + 2; c++)
        if (*c == ')' && memcmp(c + 1, tag, length) == 0 && c[length + 1] == '"')
            return c + length + 2;
    return end;
}

static const char *skip_directive(const char *c, const char *end) {
    while (c < end && *c != '\n') {
        const char *after = skip_comment(c, end);
        c = after != c ? after : *c == '"' || *c == '\'' ? skip_literal(c, end) : c + 1;
    }
    return c;
}

/* GCC's preprocessor spells a letter such as ß as \U000000df. */
static bool is_in_word(const char *c, const char *end) {
    return kl_is_word(*c) || at(c, end, "\\U0") || at(c, end, "\\u");
}

static const char *skip_word(const char *c, const char *end) {
    bool number = kl_is_digit(*c);
    while (c < end && (is_in_word(c, end) ||
                       (number && (*c == '.' || (*c == '\'' && c + 1 < end && kl_is_word(c[1]))))))
        c++;
    return c;
}

kl_token kl_lexer_next(kl_lexer *lexer) {
    const char *c = lexer->position, *end = lexer->end;
    while (c < end) {
        const char *after = kl_is_space(*c) ? c + 1 : skip_comment(c, end);
        if (after == c)
            break;
        lexer->inside_line = lexer->inside_line && *c != '\n';
        c = after;
    }
    kl_token token = {KL_TOKEN_PUNCT, c, 0};
    if (c == end) {
        token.kind = KL_TOKEN_END;
    } else if (*c == '#' && !lexer->inside_line) {
        token.kind = KL_TOKEN_DIRECTIVE;
        c = skip_directive(c, end);
    } else if (*c == '"' || *c == '\'') {
        token.kind = KL_TOKEN_LITERAL;
        c = skip_literal(c, end);
    } else if (is_in_word(c, end)) {
        c = skip_word(c, end);
        token = (kl_token){KL_TOKEN_WORD, token.text, (size_t)(c - token.text)};
        if (c < end && *c == '"' && kl_token_is_any(token, " R LR uR UR u8R ")) {
            token.kind = KL_TOKEN_LITERAL;
            c = skip_raw_literal(c, end);
        }
    } else {
        c += at(c, end, "::") ? 2 : 1;
    }
    token.length = (size_t)(c - token.text);
    lexer->position = c;
    lexer->inside_line = true;
    return token;
}

bool kl_lexer_finds(kl_lexer lexer, const char *word) {
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;) {
        if (kl_token_is(token, word))
            return true;
        if (token.kind == KL_TOKEN_DIRECTIVE)
            lexer.position = token.text + 1;
    }
    return false;
}

kl_token kl_token_included(kl_token token) {
    kl_token none = {KL_TOKEN_END, "", 0};
    if (token.kind != KL_TOKEN_DIRECTIVE)
        return none;
    kl_lexer lexer = kl_lexer_in_directive(token);
    kl_token word = kl_lexer_next(&lexer), name = kl_lexer_next(&lexer);
    if (!kl_token_is(word, "include") || !name.length || !strchr("\"<", *name.text))
        return none;
    const char *start = name.text + 1;
    const char *end = memchr(start, *name.text == '<' ? '>' : '"', (size_t)(lexer.end - start));
    return end ? (kl_token){KL_TOKEN_LITERAL, start, (size_t)(end - start)} : none;
}

void kl_add_line_directive(kl_buf *out, const char *file) {
    kl_buf_puts(out, "#line 1 \"");
    for (const unsigned char *c = (const unsigned char *)file; *c; c++)
        kl_buf_printf(out, *c < ' ' || strchr("\"\\?", *c) ? "\\%03o" : "%c", *c);
    kl_buf_puts(out, "\"\n");
}

void kl_add_define_directive(kl_buf *out, const char *define) {
    int name = (int)strcspn(define, "=\r\n");
    const char *value = define[name] == '=' ? define + name + 1 : "1";
    kl_buf_printf(out, "#undef %.*s\n#define %.*s %.*s\n\n", (int)strcspn(define, "(=\r\n"), define,
                  name, define, (int)strcspn(value, "\r\n"), value);
}
