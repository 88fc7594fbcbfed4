/* Compares a given layout with the one that C++ wants. Nesting need not agree, so both are seen as
 * runs of numbers, with positions in bits. Four things must hold:
 *
 *   - each given number lies on a wanted one of its type, or on padding;
 *   - each wanted number is given, unless it is padding or one way to read a union;
 *   - no given name is one that C++ has for another place;
 *   - the rows of a given array do not cut across the wanted ones. */
#include "base/text.h"
#include "tensor/record.h"

#include <inttypes.h>

/* All the numbers of a field, or one element of a field of records. */
typedef struct place {
    const kl_field *field;
    uint64_t start, end;
    bool is_first; /* of the field's elements */
    const struct place *parent;
} place;

typedef struct job {
    const kl_field *wanted, *given;
    uint64_t end;
    bool is_sign_free;
    kl_buf *why;
} job;

/* Returns false to stop the walk. */
typedef bool visitor(void *context, const place *p);

static uint64_t start_of(const kl_field *field, const place *parent) {
    return (parent ? parent->start : 0) + field->offset * 8 + field->bit_offset;
}

/* Visits each place that has a bit from low up to high, a record before what is in it. */
static bool walk(const kl_field *field, const place *parent, uint64_t low, uint64_t high,
                 visitor *visit, void *context) {
    uint64_t start = start_of(field, parent);
    uint64_t end = start + (field->bit_count ? field->bit_count : kl_field_size(field) * 8);
    if (start >= high || end <= low || start == end)
        return true;
    if (!field->record)
        return visit(context, &(place){field, start, end, true, parent});
    uint64_t step = field->record->size * 8;
    bool goes_on = true;
    for (uint64_t at = low > start ? low - (low - start) % step : start;
         goes_on && at < end && at < high; at += step) {
        place element = {field, at, at + step, at == start, parent};
        goes_on = visit(context, &element);
        for (size_t i = 0; goes_on && i < field->record->count; i++)
            goes_on = walk(&field->record->fields[i], &element, low, high, visit, context);
    }
    return goes_on;
}

/* Appends the names that lead from scope, or from the top if that is NULL, down to p. */
static void add_name(kl_buf *out, const place *scope, const place *p) {
    size_t before = out->size;
    if (p->parent != scope)
        add_name(out, scope, p->parent);
    if (p->field->name)
        kl_buf_printf(out, "%s%s", out->size > before ? "." : "", p->field->name);
}

static bool note_end(void *context, const place *p) {
    uint64_t *end = context;
    if (!p->field->record && p->end > *end)
        *end = p->end;
    return true;
}

/* Where the numbers that hold this bit end; 0 if it lies in a gap. */
static uint64_t end_of_numbers_at(const kl_field *type, uint64_t bit) {
    uint64_t end = 0;
    walk(type, NULL, bit, bit + 1, note_end, &end);
    return end;
}

/* Appends "float32[3] position.v". */
static void add_place(kl_buf *out, const place *p) {
    kl_type_add_layout(out, p->field);
    kl_buf_puts(out, p->parent && p->field->name ? " " : "");
    add_name(out, NULL, p);
}

/* Names */

/* Returns what follows `word` at the start of name, with case, underscores, dots and an m_ before
 * either set aside. NULL if it does not start so. */
static const char *after_word(const char *name, const char *word) {
    name += kl_starts_with(name, "m_") ? 2 : 0;
    word += kl_starts_with(word, "m_") ? 2 : 0;
    for (;; name++, word++) {
        name += strspn(name, "_.");
        word += strspn(word, "_");
        if (!*word)
            return name;
        if (!*name || (*name | 32) != (*word | 32))
            return NULL;
    }
}

/* Accepts NULL. */
static bool is_padding_name(const char *name) {
    static const char *const words[] = {"pad", "padding", "reserved", "unused", "dummy", "spare"};
    for (size_t i = 0; name && i < KL_COUNT(words); i++) {
        const char *rest = after_word(name, words[i]);
        if (rest && !rest[strspn(rest, "0123456789_")])
            return true;
    }
    return false;
}

/* How well a name stands for a member of `owner`: 2 as it is, 1 respelled or as pos_x for pos.x. */
static int rate_name(const char *name, const char *owner, const char *member) {
    if (kl_equal(name, member))
        return 2;
    const char *rest = after_word(name, member);
    if (rest && !*rest)
        return 1;
    rest = owner ? after_word(name, owner) : NULL;
    rest = rest ? after_word(rest, member) : NULL;
    return rest && !*rest;
}

/* Whether name is that of an element of the array, as pos_x or pos_0 is of pos. */
static bool names_element(const char *name, const char *array) {
    const char *rest = after_word(name, array);
    return rest && rest > name && rest[-1] == '_' && *rest && !rest[1] &&
           (kl_is_digit(*rest) || strchr("xyzw", *rest));
}

typedef struct name_search {
    const place *given, *scope;
    const char *name;    /* of the given place within the scope, such as x or pos.x */
    int here, elsewhere; /* the best ratings */
    uint64_t other_start;
} name_search;

static void consider(name_search *s, int rating, uint64_t start) {
    if (start == s->given->start && rating > s->here) {
        s->here = rating;
    } else if (start >= s->scope->start && start < s->scope->end && rating > s->elsewhere) {
        s->elsewhere = rating;
        s->other_start = start;
    }
}

static bool has_field(const kl_record *record, const char *name) {
    for (size_t i = 0; record && i < record->count; i++)
        if (record->fields[i].name && kl_equal(record->fields[i].name, name))
            return true;
    return false;
}

/* Rates name against the members of a struct, vector or complex number that lies at start. Where
 * name begins with a member's, its rest is looked for inside that member. */
static void look_inside(name_search *s, const char *name, const kl_field *type, uint64_t start) {
    static const char *const lanes[] = {"x", "y", "z", "w"};
    static const char *const halves[] = {"re", "im", "real", "imag"};
    const place *given = s->given;
    for (size_t i = 0; type->record && i < type->record->count; i++) {
        const kl_field *member = &type->record->fields[i];
        if (!member->name)
            continue;
        uint64_t at = start + start_of(member, NULL);
        consider(s, rate_name(name, type->name, member->name), at);
        const char *rest = after_word(name, member->name);
        if (rest && *rest)
            look_inside(s, rest, member, at);
        if (member->ndim && names_element(name, member->name))
            consider(s, 1, given->start - at < kl_field_size(member) * 8 ? given->start : at);
        if (given->field->ndim && names_element(member->name, name))
            consider(s, 1, at >= given->start && at < given->end ? given->start : at);
    }
    if (type->record || kl_field_is_bytes(type))
        return;
    uint64_t bits = type->dtype.bits;
    bool is_box = has_field(given->parent->field->record, "h"); /* its w is a width */
    for (size_t i = 0; type->dtype.lanes > 1 && i < type->dtype.lanes && i < 4U - is_box; i++)
        consider(s, rate_name(name, type->name, lanes[i]), start + i * bits);
    for (size_t i = 0; type->dtype.code == KL_DTYPE_COMPLEX && i < KL_COUNT(halves); i++)
        consider(s, rate_name(name, type->name, halves[i]), start + i % 2 * bits / 2);
}

static bool look_for_name(void *context, const place *wanted) {
    name_search *s = context;
    uint64_t at = s->given->start, step = kl_field_item_size(wanted->field) * 8;
    look_inside(s, s->name, wanted->field, at - (at - wanted->start) % step);
    return true;
}

static void add_position(kl_buf *out, uint64_t bit) {
    kl_buf_printf(out, "byte %" PRIu64, bit / 8);
    if (bit % 8)
        kl_buf_printf(out, " bit %u", (unsigned)(bit % 8));
}

/* The place has a name in each struct around it, up to an array of them: x, pos.x, body.pos.x. */
static bool check_paths(const job *j, const place *given) {
    for (const place *top = given; top->parent && top->field->name; top = top->parent) {
        if (top != given && top->field->ndim)
            break;
        kl_buf name = {0};
        add_name(&name, top->parent, given);
        name_search s = {given, top->parent, kl_buf_text(&name), .here = 0};
        walk(j->wanted, NULL, given->start, given->start + 1, look_for_name, &s);
        bool failed = name.failed;
        kl_buf_free(&name);
        j->why->failed |= failed;
        if (failed || s.elsewhere > s.here) {
            add_name(j->why, NULL, given);
            kl_buf_puts(j->why, " is at ");
            add_position(j->why, given->start);
            kl_buf_puts(j->why, ", and C++ has it at ");
            add_position(j->why, s.other_start);
            return false;
        }
    }
    return true;
}

static bool check_name(void *context, const place *given) {
    static const kl_field real_parts[] = {{.name = "re"}, {.name = "real"}};
    const job *j = context;
    const kl_field *field = given->field;
    bool fills_gap = is_padding_name(field->name) && !end_of_numbers_at(j->wanted, given->start);
    bool fits = !given->is_first || fills_gap || check_paths(j, given);
    bool is_complex = !field->record && field->dtype.code == KL_DTYPE_COMPLEX;
    place number = {field, given->start, given->start + field->dtype.bits, true, given->parent};
    for (size_t i = 0; fits && is_complex && i < KL_COUNT(real_parts); i++)
        fits = check_paths(j, &(place){&real_parts[i], number.start, number.end, true, &number});
    return fits;
}

/* Rows. A span is the bytes that an array's element, or some of its last axes, take up. */

/* Axis ndim gives the element, and axis 0 the whole field. */
static uint64_t span_of(const kl_field *field, int32_t axis) {
    uint64_t span = kl_field_item_size(field);
    for (int32_t i = axis; i < field->ndim; i++)
        span *= (uint64_t)field->shape[i];
    return span;
}

static bool has_span(const kl_field *field, uint64_t span) {
    for (int32_t axis = 0; axis <= field->ndim; axis++)
        if (span_of(field, axis) == span)
            return true;
    return false;
}

/* Whether each row of the given array is a span of the wanted place, or of one around it. */
static bool joins_axes(const kl_field *given, const place *wanted) {
    bool found = true;
    for (int32_t axis = 1; found && axis <= given->ndim; axis++) {
        uint64_t span = span_of(given, axis);
        found = span == kl_field_item_size(given) && (given->record || given->dtype.lanes == 1);
        for (const place *p = wanted; p; p = p->parent)
            found |= has_span(p->field, span);
    }
    return found;
}

/* Whether the given array has each of the wanted rows, which it may divide further. */
static bool splits_axes(const kl_field *given, const place *wanted) {
    uint64_t whole = kl_field_size(given), own = kl_field_size(wanted->field);
    for (const place *p = wanted; p; p = p->parent) {
        for (int32_t axis = 0; axis <= p->field->ndim; axis++) {
            uint64_t span = span_of(p->field, axis);
            if (span > kl_field_item_size(given) && (span < whole || span < own) &&
                !has_span(given, span))
                return false;
        }
    }
    return true;
}

typedef struct row_search {
    const kl_field *given;
    bool has_conflict;
} row_search;

/* It stops at the first that fits, since a union has several. */
static bool look_for_rows(void *context, const place *wanted) {
    row_search *s = context;
    if (wanted->field->record)
        return true;
    s->has_conflict = !kl_field_is_bytes(wanted->field) && !joins_axes(s->given, wanted) &&
                      !splits_axes(s->given, wanted);
    return s->has_conflict;
}

static bool check_rows(void *context, const place *given) {
    const job *j = context;
    row_search s = {given->field, false};
    if (given->is_first && !kl_field_is_bytes(given->field))
        walk(j->wanted, NULL, given->start, given->start + 1, look_for_rows, &s);
    if (s.has_conflict) {
        add_place(j->why, given);
        kl_buf_puts(j->why, " has other rows than C++ has at ");
        add_position(j->why, given->start);
    }
    return !s.has_conflict;
}

/* Numbers */

static kl_dtype component_of(const kl_field *field) {
    kl_dtype dtype = field->dtype;
    return dtype.code == KL_DTYPE_COMPLEX ? (kl_dtype){KL_DTYPE_FLOAT, (dtype.bits + 1) / 2, 1}
                                          : (kl_dtype){dtype.code, dtype.bits, 1};
}

static bool same_kind(const job *j, const kl_field *wanted, const kl_field *given) {
    kl_dtype w = component_of(wanted), g = component_of(given);
    if (w.code == g.code)
        return true;
    if (kl_dtype_is_integer_or_bool(w))
        return kl_dtype_is_integer_or_bool(g) &&
               (j->is_sign_free || (wanted->flags | given->flags) & KL_FIELD_ANY_SIGN);
    /* An unsigned integer holds the bits of a narrow float for which there is no dtype. */
    return g.code == KL_DTYPE_UINT && w.bits <= 16 &&
           (w.code != KL_DTYPE_FLOAT || given->flags & KL_FIELD_MAY_BE_FLOAT);
}

typedef struct number_search {
    const job *job;
    const place *given;
    uint64_t start; /* of one of its numbers */
    uint64_t fits_until;
    bool has_conflict;
    kl_buf conflict;
} number_search;

static bool is_same_number(const number_search *s, const place *wanted) {
    const kl_field *w = wanted->field, *g = s->given->field;
    if (!same_kind(s->job, w, g) || w->bit_count != g->bit_count || s->start < wanted->start)
        return false;
    if (w->bit_count)
        return s->start == wanted->start;
    unsigned bits = component_of(w).bits;
    return bits == component_of(g).bits && (s->start - wanted->start) % bits == 0;
}

static bool look_for_number(void *context, const place *wanted) {
    number_search *s = context;
    const kl_field *w = wanted->field, *g = s->given->field;
    if (w->record)
        return true;
    if (kl_field_is_bytes(w) || is_same_number(s, wanted)) {
        s->fits_until = wanted->end > s->fits_until ? wanted->end : s->fits_until;
        return true;
    }
    bool is_packed_by_hand = w->bit_count && !g->bit_count && kl_dtype_is_integer(g->dtype);
    if (!is_packed_by_hand && !s->has_conflict) {
        s->has_conflict = true;
        add_place(&s->conflict, wanted);
    }
    return true;
}

static bool check_numbers(void *context, const place *given) {
    const job *j = context;
    const kl_field *field = given->field;
    if (field->record || kl_field_is_bytes(field))
        return true;
    uint64_t bits = field->bit_count ? field->bit_count : component_of(field).bits;
    bool fits = true;
    for (uint64_t at = given->start; fits && at < given->end && at < j->end;) {
        number_search s = {j, given, at, .fits_until = 0};
        walk(j->wanted, NULL, at, at + bits, look_for_number, &s);
        uint64_t count = s.fits_until > at ? (s.fits_until - at) / bits : 0;
        fits = count || !s.has_conflict;
        if (!fits) {
            add_position(j->why, at);
            kl_buf_puts(j->why, " has ");
            add_place(j->why, given);
            kl_buf_printf(j->why, ", and in C++ %s", kl_buf_text(&s.conflict));
        }
        kl_buf_free(&s.conflict);
        at += (count ? count : 1) * bits;
    }
    return fits;
}

static bool check_given(void *context, const place *wanted) {
    const job *j = context;
    bool is_needed = !wanted->field->record && !kl_field_is_bytes(wanted->field);
    for (const place *p = wanted; p; p = p->parent)
        is_needed &= !(p->field->flags & KL_FIELD_IN_UNION) && !is_padding_name(p->field->name);
    for (uint64_t at = wanted->start; is_needed && at < wanted->end && at < j->end;) {
        uint64_t end = end_of_numbers_at(j->given, at);
        if (!end) {
            add_position(j->why, at);
            kl_buf_puts(j->why, " has no field, and in C++ ");
            add_place(j->why, wanted);
            return false;
        }
        at = end;
    }
    return true;
}

bool kl_type_fits(const kl_field *wanted, const kl_field *given, uint64_t size, bool is_sign_free,
                  kl_buf *why) {
    if (given->record && given->record->has_big_endian) {
        kl_buf_puts(why, "a field is big-endian");
        return false;
    }
    job j = {wanted, given, size * 8, is_sign_free, why};
    return kl_field_is_bytes(wanted) || (walk(given, NULL, 0, j.end, check_name, &j) &&
                                         walk(given, NULL, 0, j.end, check_numbers, &j) &&
                                         walk(given, NULL, 0, j.end, check_rows, &j) &&
                                         walk(wanted, NULL, 0, j.end, check_given, &j));
}
