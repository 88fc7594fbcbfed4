#include "symbol/spelling.h"

#include "base/text.h"
#include "symbol/demangle.h"
#include "symbol/signature.h"

/* The second is how NVIDIA's compilers mark what is static. */
static void drop_private_namespaces(char *text) {
    static const char *const openings[] = {"(anonymous namespace)", "_INTERNAL_"};
    for (size_t i = 0; i < KL_COUNT(openings); i++) {
        for (char *at = text; (at = strstr(at, openings[i]));) {
            char *end = at + strlen(openings[i]);
            while (kl_is_word(*end))
                end++;
            if (kl_starts_with(end, "::") && (at == text || !kl_is_word(at[-1])))
                memmove(at, end + 2, strlen(end + 2) + 1);
            else
                at = end;
        }
    }
}

bool kl_symbol_add_name(kl_buf *out, const char *symbol, kl_buf *params) {
    char *text = kl_demangle(symbol);
    if (!text) {
        kl_buf_puts(out, symbol);
        return false;
    }
    drop_private_namespaces(text);
    kl_split_function(text, out, params);
    kl_free(text);
    return true;
}

bool kl_symbol_same(const char *a, const char *b) {
    if (kl_equal(a, b))
        return true;
    if (!strstr(a, "_GLOBAL__N") && !strstr(a, "_INTERNAL_"))
        return false;
    char *left = kl_demangle(a), *right = kl_demangle(b);
    if (left && right) {
        drop_private_namespaces(left);
        drop_private_namespaces(right);
    }
    bool same = left && right && kl_equal(left, right);
    kl_free(left);
    kl_free(right);
    return same;
}

static const char *skip_spaces(const char *text) {
    while (kl_is_space(*text))
        text++;
    return text;
}

/* Spaces count only between two words, so "unsigned int" is not "unsignedint". */
static bool equal_but_for_spaces(const char *a, const char *b) {
    for (char previous = ' ';; previous = *a++, b++) {
        const char *next_a = skip_spaces(a), *next_b = skip_spaces(b);
        bool splits = kl_is_word(previous) && kl_is_word(*next_a);
        if (*next_a != *next_b || (splits && (next_a == a) != (next_b == b)))
            return false;
        if (!*next_a)
            return true;
        a = next_a;
        b = next_b;
    }
}

static const char *skip_global_scope(const char *name) {
    name = skip_spaces(name);
    return kl_starts_with(name, "::") ? name + 2 : name;
}

bool kl_name_equal(const char *a, const char *b) {
    return equal_but_for_spaces(skip_global_scope(a), skip_global_scope(b));
}

bool kl_name_is_tail(const char *name, const char *full) {
    for (const char *c = full; *c && *c != '<'; c++)
        if (kl_starts_with(c, "::") && equal_but_for_spaces(name, c + 2))
            return true;
    return false;
}
