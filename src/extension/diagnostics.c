#include "extension/diagnostics.h"

#include "base/text.h"

#include <limits.h>
#include <stdlib.h>

/* The first row that matches any part of a message applies. N stands for the name and S for the
 * scope, and each ends where the text after it begins. A ' stands for any quote. */
static const struct {
    kl_diagnostic_kind kind;
    const char *pattern;
} wordings[] = {
    {KL_DIAGNOSTIC_HEADER, "%N: No such file"},
    {KL_DIAGNOSTIC_HEADER, "'%N' file not found"},
    {KL_DIAGNOSTIC_HEADER, "open source file '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "{aka '%S'} has no member named '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%S' has no member named '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%S' has no member class '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%S' has no member '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' is not a member of '%S' {aka '%S'}"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' is not a member of '%S'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' in namespace '%S'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' in '%S' does not"},
    {KL_DIAGNOSTIC_UNKNOWN, "named '%N' in '%S'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' has not been declared in '%S'"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' has not been declared"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' was not declared"},
    {KL_DIAGNOSTIC_UNKNOWN, "'%N' does not name a"},
    {KL_DIAGNOSTIC_UNKNOWN, "no arguments to '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "undeclared identifier '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "unknown type name '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "unknown template name '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "no template named '%N'"},
    {KL_DIAGNOSTIC_UNKNOWN, "identifier '%N' is undefined"},
    {KL_DIAGNOSTIC_UNKNOWN, "global scope has no '%N'"},
};

static kl_excerpt between(const char *start, const char *end) {
    return (kl_excerpt){start, (int)(end - start)};
}

static const char *end_of(kl_excerpt excerpt) {
    return excerpt.text + excerpt.length;
}

const char *kl_excerpt_find(kl_excerpt excerpt, const char *words) {
    return excerpt.length ? memmem(excerpt.text, (size_t)excerpt.length, words, strlen(words))
                          : NULL;
}

/* Returns what follows the words in the excerpt, or NULL. */
static const char *after(kl_excerpt excerpt, const char *words) {
    const char *found = kl_excerpt_find(excerpt, words);
    return found ? found + strlen(words) : NULL;
}

static bool fits(char wanted, char c) {
    return c == wanted || (wanted == '\'' && c == '"');
}

static bool match_at(const char *pattern, const char *at, const char *end, kl_diagnostic *out) {
    while (*pattern) {
        const char *start = at;
        if (*pattern == '%') {
            while (at < end && !fits(pattern[2], *at))
                at++;
            *(pattern[1] == 'N' ? &out->name : &out->scope) = between(start, at);
            pattern += 2;
        } else if (at == end || !fits(*pattern++, *at++)) {
            return false;
        }
    }
    return true;
}

static bool match(const char *pattern, kl_diagnostic *d) {
    const char *end = end_of(d->message), *last = *pattern == '%' ? d->message.text : end;
    for (const char *at = d->message.text; at <= last; at++) {
        kl_diagnostic tried = *d;
        if (match_at(pattern, at, end, &tried)) {
            *d = tried;
            return true;
        }
    }
    return false;
}

/* Returns the name alone from a type such as "const class at::List<int>", or from a function such
 * as "float* at::Tensor::data<float>() const". */
static kl_excerpt find_name(kl_excerpt spelling) {
    const char *start = spelling.text, *end = NULL, *at = start;
    for (int depth = 0; at < end_of(spelling) && (depth || *at != '('); at++) {
        if (!depth && at - start >= 8 && memcmp(at - 8, "operator", 8) == 0 && !kl_is_word(*at))
            break;
        if (!depth && *at == ' ') {
            start = at + 1;
            end = NULL;
        }
        if (!depth && !end && (*at == '<' || *at == '['))
            end = at;
        depth += (*at == '<') - (depth && *at == '>');
    }
    return between(start, end ? end : at);
}

/* Moves the qualifiers of a name such as torch::nn into the scope. */
static void split_name(kl_diagnostic *d) {
    d->scope = find_name(d->scope);
    d->name = find_name(d->name);
    for (const char *at = end_of(d->name); !d->scope.length && at - d->name.text > 2; at--) {
        if (at[-1] == ':' && at[-2] == ':') {
            d->scope = between(d->name.text, at - 2);
            d->name = between(at, end_of(d->name));
        }
    }
}

/* A compiler may put the text of a static_assert in quotes. */
static kl_excerpt take_rest(const char *start, kl_excerpt message) {
    const char *end = end_of(message);
    return between(start, end > start && (end[-1] == '"' || end[-1] == '\'') ? end - 1 : end);
}

static void read_message(kl_diagnostic *d) {
    const char *lacked = after(d->message, "kernlink lacks ");
    if (lacked) {
        d->kind = KL_DIAGNOSTIC_LACKED;
        d->name = take_rest(lacked, d->message);
    }
    for (size_t i = 0; d->kind == KL_DIAGNOSTIC_ERROR && i < KL_COUNT(wordings); i++)
        if (match(wordings[i].pattern, d))
            d->kind = wordings[i].kind;
    if (d->kind == KL_DIAGNOSTIC_UNKNOWN)
        split_name(d);
}

/* GNU ld:  undefined reference to `f(int)'      LLD:  undefined symbol: f(int) */
static bool read_linkers(kl_excerpt line, kl_diagnostic *out) {
    const char *name = after(line, "undefined reference to ");
    name = name ? name + (name < end_of(line)) : after(line, "undefined symbol: ");
    name = name ? name : after(line, "undefined hidden symbol: ");
    if (!name)
        return false;
    out->kind = KL_DIAGNOSTIC_UNDEFINED;
    out->message = line;
    out->name = take_rest(name, line);
    split_name(out);
    return true;
}

/* Reads FILE:LINE:COLUMN, FILE:LINE, FILE(LINE) or FILE. */
static void read_place(kl_excerpt place, kl_diagnostic *out) {
    const char *end = end_of(place);
    bool is_nvccs = place.length && end[-1] == ')';
    for (int fields = is_nvccs ? 1 : 2; fields; fields--) {
        const char *last = end - is_nvccs, *digits = last;
        while (digits > place.text && kl_is_digit(digits[-1]))
            digits--;
        if (digits == last || digits == place.text || digits[-1] != (is_nvccs ? '(' : ':'))
            break;
        out->line = strtoul(digits, NULL, 10);
        end = digits - 1;
    }
    out->file = between(place.text, end);
}

static bool read_compilers(kl_excerpt line, kl_diagnostic *out) {
    static const char *const labels[] = {"error", "fatal error", "catastrophic error", "note",
                                         "warning"};
    for (const char *at = line.text; (at = after(between(at, end_of(line)), ": "));) {
        for (size_t i = 0; i < KL_COUNT(labels); i++) {
            if (!kl_starts_with(at, labels[i]))
                continue;
            const char *rest = at + strlen(labels[i]);
            if (kl_starts_with(rest, " #"))
                rest += 2 + strspn(rest + 2, "0123456789-D");
            if (!kl_starts_with(rest, ": ") || rest + 2 > end_of(line))
                continue;
            read_place(between(line.text, at - 2), out);
            out->message = between(rest + 2, end_of(line));
            out->kind = strstr(labels[i], "error") ? KL_DIAGNOSTIC_ERROR
                        : *labels[i] == 'n'        ? KL_DIAGNOSTIC_NOTE
                                                   : KL_DIAGNOSTIC_WARNING;
            return true;
        }
    }
    return false;
}

/* A line that starts with a space quotes the source, or continues a message. */
bool kl_diagnostic_next(const char **log, kl_diagnostic *out) {
    while (**log) {
        size_t length = strcspn(*log, "\n");
        kl_excerpt line = {*log, length > INT_MAX ? INT_MAX : (int)length}, none = {*log, 0};
        *log += length + ((*log)[length] == '\n');
        *out = (kl_diagnostic){.file = none, .message = none, .scope = none, .name = none};
        if (*line.text == ' ')
            continue;
        if (read_linkers(line, out))
            return true;
        if (!read_compilers(line, out))
            continue;
        if (out->kind == KL_DIAGNOSTIC_ERROR)
            read_message(out);
        return true;
    }
    return false;
}
