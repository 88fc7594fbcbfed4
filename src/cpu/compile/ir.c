#include "cpu/compile/ir.h"

#include "base/text.h"

#include <stdlib.h>

static bool is_end(char c) {
    return !c || c == '\n';
}

/* A string has no quote or newline inside, since LLVM writes those as numbers. */
static const char *skip_character(const char *at) {
    if (*at++ != '"')
        return at;
    at += strcspn(at, "\"\n");
    return at + (*at == '"');
}

static const char *skip_token(const char *at) {
    if (is_end(*at))
        return at;
    if (strchr(",*)]}>", *at))
        return at + 1;
    if (!strchr("([{<", *at)) {
        while (!is_end(*at) && !strchr(" ,*()[]{}<>", *at))
            at = skip_character(at);
        return at;
    }
    for (int depth = 0; !is_end(*at);) {
        depth += !!strchr("([{<", *at) - !!strchr(")]}>", *at);
        at = skip_character(at);
        if (!depth)
            break;
    }
    return at;
}

static kl_ir_text take(const char **at, const char *start, const char *end) {
    *at = end + strspn(end, " ");
    return (kl_ir_text){start, (int)(end - start)};
}

kl_ir_text kl_ir_token(const char **at) {
    const char *start = *at + strspn(*at, " ");
    return take(at, start, skip_token(start));
}

bool kl_ir_is(kl_ir_text text, const char *words) {
    return text.length && kl_is_one_of(text.start, (size_t)text.length, words);
}

bool kl_ir_accept(const char **at, const char *words) {
    const char *after = *at;
    bool is_there = kl_ir_is(kl_ir_token(&after), words);
    *at = is_there ? after : *at;
    return is_there;
}

kl_ir_text kl_ir_type(const char **at) {
    const char *start = *at + strspn(*at, " "), *end = skip_token(start);
    for (;;) {
        if (*end == '*')
            end++;
        else if (kl_starts_with(end, " (")) /* a function's parameters */
            end = skip_token(end + 1);
        else if (kl_starts_with(end, " addrspace("))
            end = skip_token(end + strlen(" addrspace"));
        else
            return take(at, start, end);
    }
}

static bool is_attribute(kl_ir_text word) {
    return kl_ir_is(word,
                    "noundef nonnull noalias nocapture readonly readnone writeonly writable "
                    "align dereferenceable dereferenceable_or_null byval sret signext zeroext "
                    "inreg returned immarg nofree dead_on_unwind dead_on_return captures "
                    "initializes range nofpclass");
}

bool kl_ir_read_operand(const char **at, kl_ir_operand *out) {
    *out = (kl_ir_operand){.type = kl_ir_type(at)};
    for (const char *after = *at; is_attribute(kl_ir_token(&after)); *at = after) {
        if (kl_starts_with(*at, "align "))
            out->alignment = (unsigned)strtoul(kl_ir_token(&after).start, NULL, 10);
        else if (*after == '(' && kl_starts_with(*at, "byval"))
            out->copied_type = kl_ir_type(&(const char *){kl_ir_token(&after).start + 1});
        else if (*after == '(')
            kl_ir_token(&after);
    }
    if (is_end(**at) || **at == ',' || **at == ')')
        return false;
    const char *start = *at;
    kl_ir_text last = kl_ir_token(at);
    /* A constant expression is some words, and then its operands in brackets. */
    if (*start >= 'a' && *start <= 'z' &&
        !kl_ir_is(last, "null undef poison zeroinitializer true false"))
        while (!is_end(**at) && **at != ',' && **at != ')' && (*last.start != '(' || **at == '('))
            last = kl_ir_token(at);
    out->value = (kl_ir_text){start, (int)(last.start + last.length - start)};
    kl_ir_accept(at, ",");
    return true;
}

const char *kl_ir_find(const char *at, const char *part) {
    const char *found = memmem(at, strcspn(at, "\n"), part, strlen(part));
    return found ? found + strlen(part) : NULL;
}

static size_t bits_of(kl_ir_text type) {
    if (!type.length)
        return 0;
    if (type.start[type.length - 1] == '*' || kl_ir_is(type, "ptr double"))
        return 64;
    if (*type.start == 'i')
        return strtoul(type.start + 1, NULL, 10);
    return kl_ir_is(type, "float")         ? 32
           : kl_ir_is(type, "half bfloat") ? 16
           : kl_ir_is(type, "x86_fp80")    ? 80
           : kl_ir_is(type, "fp128")       ? 128
                                           : 0;
}

size_t kl_ir_stored_size(kl_ir_text type) {
    if (type.length < 2 || *type.start != '<' || !kl_is_digit(type.start[1]) ||
        type.start[type.length - 1] != '>')
        return (bits_of(type) + 7) / 8;
    const char *at = type.start + 1;
    size_t count = strtoul(kl_ir_token(&at).start, NULL, 10);
    kl_ir_accept(&at, "x");
    return (count * bits_of(kl_ir_type(&at)) + 7) / 8;
}
