#include "compile/scan.h"

#include "base/text.h"
#include "compile/lexer.h"

typedef struct scanner {
    kl_lexer lexer;
    int conditions; /* how many #if are open */
    kl_buf scope;   /* "a::b::" */
    size_t *outer;  /* the scope's length outside each open namespace or linkage block */
    size_t depth;
} scanner;

static kl_token next(scanner *s) {
    kl_token token;
    while ((token = kl_lexer_next(&s->lexer)).kind == KL_TOKEN_DIRECTIVE) {
        kl_lexer inside = kl_lexer_in_directive(token);
        kl_token word = kl_lexer_next(&inside);
        s->conditions +=
            kl_token_is(word, "if") || kl_token_is(word, "ifdef") || kl_token_is(word, "ifndef");
        s->conditions -= kl_token_is(word, "endif");
    }
    return token;
}

/* Reads on to the bracket that closes the one just read. */
static void skip_group(scanner *s, const char *open, const char *close) {
    for (size_t depth = 1; depth;) {
        kl_token token = next(s);
        if (token.kind == KL_TOKEN_END)
            return;
        depth += kl_token_is(token, open);
        depth -= kl_token_is(token, close);
    }
}

static void enter(scanner *s, size_t outer_length) {
    size_t *slot = KL_PUSH(s->outer, s->depth);
    if (slot)
        *slot = outer_length;
    else
        s->scope.failed = true;
}

/* namespace [name [:: name]...] [attributes] {      or an alias or directive, up to its ; */
static void read_namespace(scanner *s) {
    size_t outer_length = s->scope.size;
    for (kl_token token = next(s); token.kind != KL_TOKEN_END; token = next(s)) {
        if (kl_token_is(token, "{")) {
            enter(s, outer_length);
            return;
        }
        if (kl_token_is(token, ";"))
            break;
        if (kl_token_is(token, "(")) {
            skip_group(s, "(", ")");
        } else if (kl_token_is(token, "[")) {
            skip_group(s, "[", "]");
        } else if (token.kind == KL_TOKEN_WORD && !kl_token_is(token, "inline") &&
                   !kl_token_is(token, "__attribute__")) {
            kl_buf_add(&s->scope, token.text, token.length);
            kl_buf_puts(&s->scope, "::");
        }
    }
    kl_buf_truncate(&s->scope, outer_length);
}

/* What follows __global__:  [void | attribute(...)]... name(parameters) [specifiers] { or ;
 * The name is the last one before a parenthesis, since attributes may come on either side of void.
 * Returns the token that ends the declaration. */
static kl_token read_kernel(scanner *s, kl_buf *name) {
    kl_buf word = {0};
    kl_token token, previous = {0};
    while ((token = next(s)).kind != KL_TOKEN_END && !kl_token_is(token, "{") &&
           !kl_token_is(token, ";")) {
        if (kl_token_is(token, "(")) {
            skip_group(s, "(", ")");
            const char *text = kl_buf_text(&word);
            bool attribute = (kl_starts_with(text, "__") && kl_ends_with(text, "__")) ||
                             kl_equal(text, "noexcept") || kl_equal(text, "throw");
            if (word.size && !attribute) {
                kl_buf_truncate(name, 0);
                kl_buf_puts(name, text);
            }
        }
        bool qualifies = kl_token_is(token, "::") || kl_token_is(previous, "::");
        if (!qualifies)
            kl_buf_truncate(&word, 0);
        if (qualifies || token.kind == KL_TOKEN_WORD)
            kl_buf_add(&word, token.text, token.length);
        previous = token;
    }
    name->failed |= word.failed;
    kl_buf_free(&word);
    return token;
}

bool kl_scan_kernels(const char *source, size_t length, kl_scan *out) {
    scanner s = {.lexer = kl_lexer_over(source, length)};
    bool is_template = false;
    kl_token previous = {0};
    for (kl_token token; (token = next(&s)).kind != KL_TOKEN_END; previous = token) {
        if (kl_token_is(token, "__global__")) {
            kl_strings *list = is_template    ? &out->templates
                               : s.conditions ? &out->conditional
                                              : &out->plain;
            kl_buf name = {0};
            token = read_kernel(&s, &name);
            if (name.size && kl_token_is(token, "{"))
                kl_strings_addf(list, "%s%s", kl_buf_text(&s.scope), name.data);
            list->failed |= name.failed;
            kl_buf_free(&name);
        }
        if (kl_token_is(token, "namespace"))
            read_namespace(&s);
        else if (kl_token_is(token, "{") && previous.kind == KL_TOKEN_LITERAL)
            enter(&s, s.scope.size); /* extern "C" { */
        else if (kl_token_is(token, "{"))
            skip_group(&s, "{", "}");
        else if (kl_token_is(token, "}") && s.depth)
            kl_buf_truncate(&s.scope, s.outer[--s.depth]);
        if (kl_token_is(token, "{") || kl_token_is(token, ";"))
            is_template = false;
        is_template = is_template || kl_token_is(token, "template");
    }
    bool failed = s.scope.failed;
    kl_buf_free(&s.scope);
    kl_free(s.outer);
    return !(failed || out->plain.failed || out->conditional.failed || out->templates.failed);
}

void kl_scan_free(kl_scan *scan) {
    kl_strings_free(&scan->plain);
    kl_strings_free(&scan->conditional);
    kl_strings_free(&scan->templates);
}
