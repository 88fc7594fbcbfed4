/* GCC's dump has a line for each check that the optimiser could not remove:
 *
 *   [k.cu:4:10] __builtin___ubsan_handle_float_cast_overflow (&*.Lubsan_data4, _5);
 *
 * The column is that of the shift's operator, or of the last operator in the float's expression. No
 * edit needs to know where an operand ends, since each uses an operator of the same precedence:
 *
 *   x << n          x + 0 << shift{} << n
 *   x <<= n         x <<= shift{} = n
 *   (int)x          (int)*(to<int>)x
 *   f(a * b)        f(convert{} = a * b)        likewise after =, += and return
 *   static_cast     gpu_static_cast
 *
 * A wrong guess about the text either changes nothing or does not compile. The place then keeps its
 * check, which stops a kernel whose result would not be a GPU's. */
#include "cpu/compile/saturate.h"

#include "base/text.h"
#include "cxx/tokens.h"

#include <stdlib.h>

typedef struct place {
    const char *file; /* borrowed from the dump, and ends with a colon */
    size_t file_length;
    unsigned long line, column;
    bool is_shift;
} place;

bool kl_saturate_checks_only_constants(const char *dump, const char *own_dir) {
    bool has_constant = false;
    for (const char *call = dump; (call = strstr(call, "__builtin___ubsan_handle_float")); call++) {
        const char *comma = memrchr(call, ',', strcspn(call, "\n"));
        const char *line = memrchr(dump, '\n', (size_t)(call - dump));
        line = line ? line : dump;
        if (comma && kl_is_digit(comma[1 + strspn(comma + 1, " ")]))
            has_constant = true;
        else if (!memmem(line, (size_t)(call - line), own_dir, strlen(own_dir)))
            return false;
    }
    return has_constant;
}

static const char *skip_digits_back(const char *start, const char *end) {
    while (end > start && kl_is_digit(end[-1]))
        end--;
    return end;
}

/* Reads [file:line:column] from the text between start and end. Newer versions put "discrim 1"
 * before the bracket. */
static bool read_place(const char *start, const char *end, place *out) {
    const char *open = memchr(start, '[', (size_t)(end - start));
    const char *colon = open ? memrchr(open, ':', (size_t)(end - open)) : NULL;
    const char *line = colon ? skip_digits_back(open, colon) : NULL;
    if (!line || line < open + 2)
        return false;
    out->file = open + 1;
    out->file_length = (size_t)(line - open - 2);
    out->line = strtoul(line, NULL, 10);
    out->column = strtoul(colon + 1, NULL, 10);
    return true;
}

static size_t read_places(const char *dump, kl_arena *arena, place **out) {
    static const char handler[] = "] __builtin___ubsan_handle_";
    size_t count = 0;
    for (const char *end = dump; (end = strstr(end, handler)); end++) {
        const char *start = memrchr(dump, '\n', (size_t)(end - dump)),
                   *name = end + strlen(handler);
        place p = {.is_shift = kl_starts_with(name, "shift")};
        if ((p.is_shift || kl_starts_with(name, "float")) &&
            read_place(start ? start : dump, end, &p))
            KL_PUSH_VALUE(*arena, *out, count, p);
    }
    return count;
}

/* Whether the text from this token on starts with an operator, whose characters are tokens. */
static bool spells(const kl_tokens *t, size_t index, const char *text) {
    kl_token token = kl_tokens_at(t, index);
    return token.kind == KL_TOKEN_PUNCT && kl_starts_with(token.text, text);
}

/* Here a token's replacement is text to go right before it. kl_tokens_write would put spaces around
 * the token, which may be only the start of ++ or 1e-3. */
static void insert(kl_tokens *t, size_t index, const char *text) {
    if (index >= t->count)
        return;
    const char **before = &t->items[index].replacement;
    *before = kl_arena_printf(&t->arena, " %s %s", text, *before ? *before : "");
}

static void write_insertions(const kl_tokens *t, kl_buf *out) {
    const char *written = t->text;
    for (size_t i = 1; i < t->count; i++) {
        if (!t->items[i].replacement)
            continue;
        kl_buf_add(out, written, (size_t)(t->items[i].token.text - written));
        kl_buf_puts(out, t->items[i].replacement);
        written = t->items[i].token.text;
    }
    kl_buf_puts(out, written);
}

/* Returns false, as edit_conversion does, if it does not recognise the text. */
static bool edit_shift(kl_tokens *t, size_t at) {
    if (spells(t, at, "<<=") || spells(t, at, ">>="))
        insert(t, at + 3, "::__kl::gcc::shift{} =");
    else if (spells(t, at, "<<"))
        insert(t, at, "+ 0 << ::__kl::gcc::shift{}");
    else if (spells(t, at, ">>"))
        insert(t, at, "+ 0 >> ::__kl::gcc::shift{}");
    else
        return false;
    return true;
}

/* Whether the word is declared as a type, or is followed by a name, somewhere in the text. */
static bool is_type_name(const kl_tokens *t, size_t word) {
    size_t typedef_end = 0;
    for (size_t i = 1; i < t->count; i++) {
        if (kl_tokens_is(t, i, "typedef"))
            typedef_end = kl_tokens_find(t, (kl_span){i, t->count}, " ; ");
        if (kl_tokens_are_equal(t, i, word, 1) &&
            (i + 1 == typedef_end || kl_tokens_is_word(t, i + 1) ||
             kl_tokens_is_any(t, i - 1, " class typename using ")))
            return true;
    }
    return false;
}

/* Whether a cast ends here whose type may be an integer. */
static bool ends_cast(const kl_tokens *t, size_t close) {
    if (!kl_tokens_is(t, close, ")") || !kl_tokens_is_word(t, close - 1) ||
        kl_tokens_is_any(t, close - 1, " float double "))
        return false;
    size_t before = t->items[close].partner - 1;
    if (kl_tokens_is_word(t, before) && !kl_tokens_is(t, before, "return"))
        return false; /* as in sizeof(int) */
    return kl_tokens_is_any(t, close - 1, " char short int long signed unsigned ") ||
           is_type_name(t, close - 1);
}

/* Returns the < that this > closes, if template arguments seem to end there, or else the >. */
static size_t skip_arguments_back(const kl_tokens *t, size_t close) {
    if (!kl_tokens_is(t, close, ">") || !kl_tokens_is_any(t, close + 1, " ( :: "))
        return close;
    int depth = 0;
    for (size_t i = close; i && !kl_tokens_is_any(t, i, " ; ( [ { } ? = & | "); i--) {
        depth += kl_tokens_is(t, i, ">") - kl_tokens_is(t, i, "<");
        if (!depth)
            return i;
        i = t->items[i].partner < i ? t->items[i].partner : i;
    }
    return close;
}

static bool ends_assignment_operator(const kl_tokens *t, size_t index) {
    return kl_tokens_is(t, index, "=") && !spells(t, index, "==") && !spells(t, index - 1, "==") &&
           !spells(t, index - 1, "!=") && !spells(t, index - 1, "<=") &&
           !spells(t, index - 1, ">=");
}

/* Whether the token can be part of a[i].b->c<T>(x), outside its brackets. */
static bool is_postfix(const kl_tokens *t, size_t index) {
    return kl_tokens_is_word(t, index) || kl_tokens_is_any(t, index, " ( ) [ ] . :: < > ") ||
           spells(t, index, "->");
}

static void edit_cast(kl_tokens *t, size_t close) {
    const char *type =
        kl_tokens_text(t, (kl_span){t->items[close].partner + 1, close - 1}, &t->arena);
    insert(t, close + 1, kl_arena_printf(&t->arena, "*(::__kl::gcc::to<%s>)", type));
}

/* Returns false unless the parenthesis opens the operand of a static_cast. */
static bool edit_static_cast(kl_tokens *t, size_t open) {
    size_t keyword = skip_arguments_back(t, open - 1) - 1;
    if (!kl_tokens_is(t, open, "(") || !kl_tokens_is(t, keyword, "static_cast"))
        return false;
    const char **before = &t->items[keyword].replacement;
    if (!*before || !kl_ends_with(*before, "gpu_"))
        *before = kl_arena_printf(&t->arena, "%s ::__kl::gcc::gpu_", *before ? *before : "");
    return true;
}

/* The expression that starts at `first` is a whole argument, initializer or right side. A cast is
 * the better thing to edit, since in a template its type may be a class with several constructors.
 */
static void edit_operand(kl_tokens *t, size_t first) {
    if (kl_tokens_is(t, first - 1, "(") && ends_cast(t, first - 2))
        edit_cast(t, first - 2);
    else if (!edit_static_cast(t, first - 1))
        insert(t, first, "::__kl::gcc::convert{} =");
}

static bool edit_conversion(kl_tokens *t, size_t at) {
    if (kl_tokens_is_any(t, at, " + - * / ") && ends_assignment_operator(t, at + 1)) {
        edit_operand(t, at + 2);
        return true;
    }
    if (ends_assignment_operator(t, at)) { /* a constant has no place of its own */
        if (ends_cast(t, kl_tokens_skip(t, at + 1) - 1))
            edit_cast(t, kl_tokens_skip(t, at + 1) - 1);
        else
            edit_operand(t, at + 1);
        return true;
    }
    /* An operand with no place of its own gets that of the cast's last parenthesis. */
    if (kl_tokens_is(t, at, ")") && edit_static_cast(t, t->items[at].partner))
        return true;
    /* A cast takes the expression only if no binary operator is between the two. */
    bool may_be_cast = true;
    size_t first = t->items[at].partner < at ? t->items[at].partner : at;
    for (; first > 1 && !kl_tokens_is_any(t, first - 1, " ; } "); first--) {
        size_t before = first - 1;
        if (may_be_cast && ends_cast(t, before)) {
            edit_cast(t, before);
            return true;
        }
        if (kl_tokens_is_any(t, before, " ( [ { , return ") ||
            ends_assignment_operator(t, before)) {
            edit_operand(t, first);
            return true;
        }
        may_be_cast &= is_postfix(t, first);
        first = 1 + (t->items[before].partner < before ? t->items[before].partner
                                                       : skip_arguments_back(t, before));
    }
    return false;
}

static bool is_named_in(const char *errors, const kl_listed_token *token, kl_arena *arena) {
    return *errors && strstr(errors, kl_arena_printf(arena, "%s:%u:", token->file, token->line));
}

static bool is_at(const place *p, const kl_listed_token *token, size_t column) {
    return p->line == token->line && p->column == column && strlen(token->file) == p->file_length &&
           memcmp(token->file, p->file, p->file_length) == 0;
}

size_t kl_saturate_source(const char *source, const char *own_dir, const char *dump,
                          const char *errors, kl_buf *out) {
    kl_arena arena = {0};
    kl_tokens t = {0};
    place *places = NULL;
    size_t count = read_places(dump, &arena, &places), edits = 0;
    if (count)
        kl_tokens_read(source, strlen(source), own_dir, &t);
    const char *line = source, *searched = source;
    for (size_t i = 1; i < t.count; i++) {
        const kl_listed_token *token = &t.items[i];
        const char *newline = memrchr(searched, '\n', (size_t)(token->token.text - searched));
        line = newline ? newline + 1 : line;
        searched = token->token.text;
        for (size_t p = 0; token->is_users && p < count; p++) {
            if (!is_at(&places[p], token, (size_t)(searched - line) + 1))
                continue;
            if (!is_named_in(errors, token, &arena))
                edits += places[p].is_shift ? edit_shift(&t, i) : edit_conversion(&t, i);
            break;
        }
    }
    if (t.count)
        write_insertions(&t, out);
    out->failed |= arena.failed || t.arena.failed;
    kl_tokens_free(&t);
    kl_free(places);
    kl_arena_free(&arena);
    return edits;
}
