/* Reads a view's type. Each library keeps the pointer and the integers in members of its own, so
 * they are found by their types, in the order of their offsets. The name tells what they mean:
 *
 *     span<T, N>
 *     mdspan<T, extents<Index, N...>, layout, accessor>
 *
 * NVIDIA's compilers may write a typedef's name for an argument. But libcu++'s mdspan has a base,
 * whose mangled name is exact: base<T*, layout::mapping<extents<Index, N...>>, accessor>. */
#include "argument/view.h"

#include "base/text.h"
#include "symbol/demangle.h"

#include <stdlib.h>

/* Steps over the namespaces of the standard library and of libcu++. */
static const char *skip_namespaces(const char *name) {
    for (bool is_inside = false;; is_inside = true) {
        size_t length = kl_word_length(name);
        bool is_theirs =
            kl_is_one_of(name, length, "cuda std") || (is_inside && kl_starts_with(name, "__"));
        if (!is_theirs || !kl_starts_with(name + length, "::"))
            return name;
        name += length + strlen("::");
    }
}

bool kl_is_view_type(const char *name) {
    const char *own = skip_namespaces(name);
    return own != name && kl_starts_with_any(own, "span< mdspan<") && kl_ends_with(own, ">");
}

/* The libraries give their members reserved names, which a user's own span does not. */
bool kl_record_is_view(const kl_record *record) {
    return record && record->name && kl_starts_with_any(record->name, "span< mdspan<") &&
           record->count && record->fields[0].name &&
           kl_starts_with_any(record->fields[0].name, "__ _M_");
}

static bool add_integers(kl_view *view, const kl_field *field, size_t offset) {
    if (!kl_dtype_is_integer(field->dtype) || field->dtype.lanes != 1 || field->bit_count ||
        !view->pointer || (view->count && !kl_dtype_equal(view->index, field->dtype)))
        return false;
    view->index = field->dtype;
    for (size_t at = 0; at < kl_field_size(field); at += kl_field_item_size(field)) {
        if (view->count == KL_COUNT(view->offsets) ||
            (view->count && view->offsets[view->count - 1] >= offset + at))
            return false;
        view->offsets[view->count++] = offset + at;
    }
    return true;
}

static bool find_members(kl_view *view, const kl_record *record, size_t offset) {
    bool ok = true;
    for (size_t i = 0; ok && i < record->count; i++) {
        const kl_field *field = &record->fields[i];
        if (record->members[i].is_pointer) {
            ok = !view->pointer && !field->ndim;
            view->pointer = &record->members[i];
            view->pointer_offset = offset + field->offset;
        } else if (field->record) {
            ok = !field->ndim && find_members(view, field->record, offset + field->offset);
        } else if (kl_field_size(field)) {
            ok = add_integers(view, field, offset + field->offset);
        }
    }
    return ok;
}

/* Appends the arguments of the first template in the text. */
static void split_arguments(const char *text, kl_strings *out) {
    const char *open = strchr(text, '<'), *close = open;
    for (int depth = 0; close && *close; close++)
        if (!(depth += (*close == '<') - (*close == '>')))
            break;
    if (close && *close)
        kl_split_list(open + 1, (size_t)(close - open - 1), out);
}

/* dynamic_extent is the largest size_t. */
static bool add_extent(kl_view *view, const char *text) {
    if (!kl_is_digit(*text) || view->rank == KL_MAX_VIEW_RANK)
        return false;
    uint64_t extent = strtoull(text, NULL, 10);
    view->extents[view->rank++] = extent > INT64_MAX ? -1 : (int64_t)extent;
    return true;
}

static bool read_extents(kl_view *view, const char *text) {
    const char *extents = strstr(text, "extents<");
    kl_strings items = {0};
    if (extents && (extents == text || !kl_is_word(extents[-1])))
        split_arguments(extents, &items);
    bool ok = items.count > 0;
    for (size_t i = 1; ok && i < items.count; i++)
        ok = add_extent(view, items.items[i]);
    kl_strings_free(&items);
    return ok;
}

static bool read_layout(kl_view *view, const char *text) {
    static const char *const names[] = {[KL_VIEW_RIGHT] = "layout_right",
                                        [KL_VIEW_LEFT] = "layout_left",
                                        [KL_VIEW_STRIDE] = "layout_stride"};
    text = skip_namespaces(text);
    for (view->layout = KL_VIEW_RIGHT; view->layout <= KL_VIEW_STRIDE; view->layout++)
        if (kl_is_one_of(text, kl_word_length(text), names[view->layout]))
            return true;
    return false;
}

static bool is_plain_accessor(const char *text) {
    text = skip_namespaces(text);
    if (kl_starts_with_any(text, "restrict_accessor< __restrict_accessor<"))
        text = skip_namespaces(strchr(text, '<') + 1);
    return kl_starts_with(text, "default_accessor<");
}

static const char unknown_members[] = "its members are not those of a span or mdspan that kernlink "
                                      "knows";

static const char *read_name(kl_view *view, bool is_span, const char *name) {
    kl_strings items = {0};
    split_arguments(name, &items);
    size_t count = items.count;
    const char *problem = NULL;
    view->rank = 0;
    if (is_span)
        problem = count == 2 && add_extent(view, items.items[1]) ? NULL : unknown_members;
    else if (count < 3 || !read_extents(view, items.items[1]))
        problem = unknown_members;
    else if (!read_layout(view, items.items[count - 2]))
        problem = "its layout is not layout_right, layout_left or layout_stride";
    else if (!is_plain_accessor(items.items[count - 1]))
        problem = "its accessor is not default_accessor or restrict_accessor";
    kl_strings_free(&items);
    return problem;
}

const char *kl_view_plan(const kl_record *record, const char *type, kl_view *out) {
    *out = (kl_view){.type = type ? type : record->name};
    bool is_span = kl_starts_with(record->name, "span<");
    kl_buf base = {0};
    const char *problem = unknown_members;
    if (!is_span && record->mangled_base && kl_demangle_short(record->mangled_base, &base))
        problem = read_name(out, false, kl_buf_text(&base));
    kl_buf_free(&base);
    if (problem == unknown_members)
        problem = read_name(out, is_span, record->name);
    if (problem == unknown_members && type)
        problem = read_name(out, is_span, type);
    if (problem)
        return problem;
    size_t count = out->layout == KL_VIEW_STRIDE ? (size_t)out->rank : 0;
    for (int32_t i = 0; i < out->rank; i++)
        count += out->extents[i] < 0;
    bool is_known = find_members(out, record, 0) && out->pointer && out->count == count &&
                    kl_field_size(&out->pointer->target);
    return is_known ? NULL : unknown_members;
}
