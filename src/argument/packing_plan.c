/* Walks a form and the compiler's types together, and makes a leaf wherever the form ends. */
#include "argument/member.h"
#include "argument/packing.h"
#include "base/text.h"

#include <inttypes.h>

typedef struct job {
    kl_arena *arena;
    kl_packing *packing;
    const char *form; /* what is left of it */
    size_t param;
} job;

/* A member, or an element of one. The field's offset counts from the start of the parameter. */
typedef struct place {
    kl_field field;
    const kl_member *member;
    const char *path;
} place;

static kl_error *plan_item(job *j, const place *p);

/* Refusals */

static const char *type_at(const job *j, const place *p) {
    const char *whole = j->packing->whole.signature->params[j->param].type;
    return *p->path ? kl_member_spell(j->arena, &p->field, p->member) : whole ? whole : "unknown";
}

/* rest follows the name of the place. */
static kl_error *refuse(const job *j, const place *p, const char *rest) {
    const kl_callee *callee = &j->packing->whole;
    kl_slot slot = {.leaf = &(kl_leaf){j->param, .path = p->path}};
    return kl_error_new(KL_ERROR_ARGUMENT, "cannot %s %s: %s %s",
                        callee->is_function ? "call" : "launch", callee->title,
                        kl_name_argument(&slot, 0).text, rest);
}

static kl_error *refuse_kind(const job *j, const place *p) {
    const kl_field *field = &p->field;
    bool has_axes = field->ndim > kl_field_is_bytes(field);
    const char *expected = has_axes || field->dtype.lanes > 1                          ? "a list"
                           : p->member->is_pointer || kl_record_is_view(field->record) ? "an array"
                           : field->record            ? "a dict of its fields"
                           : kl_field_is_bytes(field) ? "its bytes"
                                                      : "a number";
    return refuse(j, p,
                  kl_arena_printf(j->arena,
                                  "has the wrong type\n  expected: %s, for the type %s\n"
                                  "  received: a %s\n  fix: pass what the type takes",
                                  expected, type_at(j, p), *j->form == '{' ? "dict" : "list"));
}

static kl_error *refuse_fields(const job *j, const place *p, const char *problem, const char *fix) {
    const kl_record *record = p->field.record;
    kl_buf names = {0};
    for (size_t i = 0; i < record->count; i++)
        if (record->fields[i].name)
            kl_buf_printf(&names, "%s%s", names.size ? ", " : "", record->fields[i].name);
    kl_error *err =
        refuse(j, p,
               kl_arena_printf(j->arena, "%s\n  expected: the fields of %s: %s\n  fix: %s", problem,
                               type_at(j, p), names.size ? names.data : "none", fix));
    kl_buf_free(&names);
    return err;
}

static kl_error *refuse_untyped(const job *j, const place *p) {
    return refuse(j, p,
                  kl_arena_printf(j->arena,
                                  "cannot be put together, since the members of its type, %s, are "
                                  "not known\n  expected: code that is compiled from its source "
                                  "here; built code records no members\n  fix: compile the "
                                  "source, or pass a NumPy record, a ctypes.Structure or bytes",
                                  type_at(j, p)));
}

/* Leaves */

static void add_slot(job *j, kl_leaf leaf, const kl_slot *slot, const kl_param *param) {
    kl_packing *packing = j->packing;
    size_t index = packing->signature.count++;
    packing->signature.params[index] = *param;
    packing->slots[index] = *slot;
    packing->slots[index].leaf = (const void *)kl_arena_copy(j->arena, &leaf, sizeof leaf);
    packing->slots[index].is_written &= *j->form != KL_FORM_CONST;
    j->form++;
}

static kl_error *add_whole(job *j) {
    const kl_callee *whole = &j->packing->whole;
    const kl_param *param = &whole->signature->params[j->param];
    kl_slot slot;
    if (!kl_slot_plan(param, &slot))
        return kl_error_no_memory();
    slot.is_view = false;
    atomic_init(&slot.type, atomic_load(&whole->slots[j->param].type));
    add_slot(j, (kl_leaf){j->param, "", .is_whole = true}, &slot, param);
    return NULL;
}

static void add_member(job *j, const place *p, const kl_field *field, const kl_view *view) {
    kl_param param = {0};
    kl_slot slot = {0};
    kl_member_plan(j->arena, field, view ? view->pointer : p->member, &param, &slot);
    if (view && !slot.row_sizes[0]) { /* so that a language binding reads the shape */
        slot.row_sizes[0] = (uint32_t)slot.element_size;
        slot.takes_wider_rows = true;
    }
    add_slot(j,
             (kl_leaf){j->param, p->path, .is_array = field->ndim > kl_field_is_bytes(field),
                       .offset = p->field.offset, .bit_offset = field->bit_offset,
                       .bit_count = field->bit_count, .view = view},
             &slot, &param);
}

/* Bytes are a view's own representation, unless they could be its elements. */
static kl_error *add_leaf(job *j, const place *p) {
    bool is_view = kl_record_is_view(p->field.record) && !p->field.ndim;
    kl_view view = {0};
    const char *problem =
        is_view ? kl_view_plan(p->field.record, *p->path ? NULL : type_at(j, p), &view) : NULL;
    if (is_view && *j->form == KL_FORM_BYTES)
        is_view = !problem && kl_field_size(&view.pointer->target) == 1;
    if (is_view && (problem || !view.pointer->type))
        return refuse(j, p,
                      kl_arena_printf(j->arena,
                                      "cannot be an array, since %s\n  type: %s\n  fix: change the "
                                      "type, or pass a pointer and sizes and make the view of them",
                                      problem ? problem : "its elements are too complex",
                                      type_at(j, p)));
    const kl_view *kept = is_view ? (void *)kl_arena_copy(j->arena, &view, sizeof view) : NULL;
    if (j->arena->failed)
        return kl_error_no_memory();
    if (kept)
        add_member(j, p, &(kl_field){0}, kept);
    else if (*p->path)
        add_member(j, p, &p->field, NULL);
    else
        return add_whole(j);
    return NULL;
}

/* Lists */

static kl_error *plan_list(job *j, const place *p) {
    place item = *p;
    item.field.ndim--;
    item.field.shape++;
    size_t length = (size_t)p->field.shape[0], given = 0;
    for (const char *at = ++j->form; *at != ']'; given++)
        at = kl_form_skip(at, &(size_t){0});
    if (given != length)
        return refuse(j, p,
                      kl_arena_printf(j->arena,
                                      "has the wrong length\n  expected: a list of %zu, for the "
                                      "type %s\n  received: a list of %zu\n  fix: give every "
                                      "element, with 0 or None for those that are not used",
                                      length, type_at(j, p), given));
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < length; i++) {
        item.path = kl_arena_printf(j->arena, "%s[%zu]", p->path, i);
        err = plan_item(j, &item);
        item.field.offset += kl_field_size(&item.field);
    }
    j->form++;
    return err;
}

/* Fields */

/* A member whose size the compiler does not give, as of a pointer to a member, is not empty. */
static bool is_empty(const kl_field *field) {
    if (field->ndim > kl_field_is_bytes(field) && !field->shape[0])
        return true;
    bool is = field->record && !field->record->is_polymorphic;
    for (size_t i = 0; is && i < field->record->count; i++)
        is = is_empty(&field->record->fields[i]);
    return is;
}

static bool overlap(const kl_field *a, const kl_field *b) {
    uint64_t a_start = a->offset * 8 + a->bit_offset, b_start = b->offset * 8 + b->bit_offset;
    return a_start < b_start + (b->bit_count ? b->bit_count : kl_field_size(b) * 8) &&
           b_start < a_start + (a->bit_count ? a->bit_count : kl_field_size(a) * 8) &&
           !is_empty(a) && !is_empty(b);
}

/* Returns a field that has been given and shares bits with this one, or NULL. */
static const kl_field *find_rival(const kl_record *record, const bool *is_given,
                                  const kl_field *field) {
    for (size_t i = 0; i < record->count; i++)
        if (is_given[i] && overlap(&record->fields[i], field))
            return &record->fields[i];
    return NULL;
}

static kl_error *plan_field(job *j, const place *p, bool *is_given) {
    const kl_record *record = p->field.record;
    const char *name = j->form + 1;
    j->form = name + strlen(name) + 1;
    size_t index = 0, matches = 0;
    for (size_t i = 0; i < record->count; i++) {
        if (record->fields[i].name && kl_equal(record->fields[i].name, name)) {
            index = i;
            matches++;
        }
    }
    if (!matches)
        return refuse_fields(j, p, kl_arena_printf(j->arena, "has the unknown field %s", name),
                             "check the spelling, or leave it out");
    if (matches > 1)
        return refuse_fields(
            j, p,
            kl_arena_printf(j->arena, "has the field %s, and two members have that name", name),
            "rename the member that hides the other, or pass a record");
    const kl_field *rival = find_rival(record, is_given, &record->fields[index]);
    if (rival)
        return refuse_fields(j, p,
                             kl_arena_printf(j->arena,
                                             "has both %s and %s, which share their bytes",
                                             rival->name, name),
                             "give each field once, and one member of a union");
    is_given[index] = true;
    place inner = {record->fields[index], &record->members[index],
                   kl_arena_printf(j->arena, "%s%s%s", p->path, *p->path ? "." : "", name)};
    inner.field.offset += p->field.offset;
    return inner.member->type ? plan_item(j, &inner) : refuse_untyped(j, p);
}

static kl_error *plan_fields(job *j, const place *p) {
    const kl_record *record = p->field.record;
    if (record->is_polymorphic)
        return refuse(j, p,
                      "cannot be a dict, since its type has virtual functions or bases\n  fix: "
                      "make the object in C++, and pass a pointer to it");
    bool *is_given = kl_arena_alloc(j->arena, record->count, sizeof *is_given);
    kl_error *err = is_given ? NULL : kl_error_no_memory();
    for (j->form++; !err && *j->form != '}';)
        err = plan_field(j, p, is_given);
    j->form++;
    kl_buf missing = {0};
    size_t count = 0;
    for (size_t i = 0; !err && i < record->count; i++) {
        const kl_field *field = &record->fields[i];
        if (!is_given[i] && !is_empty(field) &&
            !(field->flags & KL_FIELD_IN_UNION && find_rival(record, is_given, field)))
            kl_buf_printf(&missing, "%s%s", count++ ? ", " : "", field->name ? field->name : "?");
    }
    if (count)
        err = refuse_fields(j, p,
                            kl_arena_printf(j->arena, "lacks the field%s %s", count > 1 ? "s" : "",
                                            kl_buf_text(&missing)),
                            "give every field, with 0 or None for those that are not used, and "
                            "one member of each union");
    kl_buf_free(&missing);
    return err;
}

/* A vector is a list of its components, or a struct of x, y, z and w. */
static kl_error *plan_vector(job *j, const place *p) {
    static const char *const names[] = {"x", "y", "z", "w"};
    kl_dtype dtype = p->field.dtype, component = {dtype.code, dtype.bits, 1};
    const char *type = kl_dtype_cuda_name(component);
    kl_field fields[KL_COUNT(names)];
    kl_member members[KL_COUNT(names)];
    for (size_t i = 0; i < KL_COUNT(names); i++) {
        fields[i] = (kl_field){names[i], i * kl_dtype_size(component), .dtype = component};
        members[i] = (kl_member){.type = type ? type : "number"};
    }
    place whole = *p;
    if (*j->form == '{') {
        whole.field.record =
            &(kl_record){kl_dtype_size(dtype), fields, dtype.lanes, .members = members};
        return plan_fields(j, &whole);
    }
    whole.member = members;
    whole.field = (kl_field){
        .offset = p->field.offset, .dtype = component, .shape = &(int64_t){dtype.lanes}, .ndim = 1};
    return plan_list(j, &whole);
}

static kl_error *plan_item(job *j, const place *p) {
    const kl_field *field = &p->field;
    if (kl_form_is_leaf(j->form))
        return add_leaf(j, p);
    if (field->ndim > kl_field_is_bytes(field))
        return *j->form == '[' ? plan_list(j, p) : refuse_kind(j, p);
    if (field->record && *j->form == '[' && field->record->count == 1 &&
        field->record->fields[0].ndim && field->record->members[0].type) { /* as std::array is */
        place only = {field->record->fields[0], field->record->members, p->path};
        only.field.offset += field->offset;
        return plan_item(j, &only);
    }
    if (field->record)
        return *j->form == '{' && !kl_record_is_view(field->record) ? plan_fields(j, p)
                                                                    : refuse_kind(j, p);
    bool is_vector = field->dtype.lanes > 1 && field->dtype.lanes <= 4 && field->dtype.bits >= 8;
    return is_vector ? plan_vector(j, p) : refuse_kind(j, p);
}

static kl_error *plan_param(job *j) {
    const kl_slot *slot = &j->packing->whole.slots[j->param];
    bool is_leaf = kl_form_is_leaf(j->form);
    if (is_leaf && !slot->is_view)
        return add_whole(j);
    place p = {.member = &(kl_member){.is_pointer = slot->kind == KL_SLOT_POINTER}, .path = ""};
    if (!kl_slot_takes_tree(slot))
        return refuse_kind(j, &p);
    if (slot->target == KL_TARGET_GROUP) {
        p.field.dtype = (kl_dtype){slot->dtype.code, slot->dtype.bits, slot->lanes};
        return plan_item(j, &p);
    }
    const kl_field *type = slot->target == KL_TARGET_RECORD ? atomic_load(&slot->type) : NULL;
    if (!type || !type->record ||
        type->record->size != (slot->is_reference ? slot->element_size : slot->size))
        return *j->form == KL_FORM_BYTES ? add_whole(j) : refuse_untyped(j, &p);
    p.field = *type;
    return plan_item(j, &p);
}

kl_error *kl_packing_plan(kl_arena *arena, const kl_callee *whole, const kl_buf *form,
                          kl_packing **out) {
    const char *start = kl_buf_text(form);
    size_t count = 0, leaves = 0, failures = kl_alloc_failures();
    for (const char *at = start; at < start + form->size; count++)
        at = kl_form_skip(at, &leaves);
    if (count != whole->signature->count)
        return kl_callee_refuse_count(whole, "", count);
    kl_packing plan = {kl_arena_copy(arena, start, form->size), form->size, *whole,
                       .signature.params = kl_arena_alloc(arena, leaves, sizeof(kl_param)),
                       .slots = kl_arena_alloc(arena, leaves, sizeof(kl_slot))};
    job j = {arena, &plan, .form = start};
    kl_error *err = arena->failed ? kl_error_no_memory() : NULL;
    for (; !err && j.param < count; j.param++)
        err = plan_param(&j);
    kl_packing *kept = err ? NULL : (void *)kl_arena_copy(arena, &plan, sizeof plan);
    if (!(err = kl_error_if_alloc_failed(err, failures)))
        *out = kept;
    return err;
}
