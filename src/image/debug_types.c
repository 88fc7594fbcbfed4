#include "image/debug_types.h"

#include "base/text.h"
#include "image/code.h"
#include "image/dwarf.h"
#include "symbol/demangle.h"
#include "symbol/spelling.h"

typedef struct job {
    kl_arena *arena;
    kl_dwarf_unit unit;
    size_t steps_left;        /* types may refer to themselves, or double at each level */
    size_t target_steps_left; /* the same, for all that members point to */
    bool is_in_target;        /* whose own pointers are not followed */
    bool lacks_a_struct;
} job;

/* A growing list, on the heap. */
typedef struct field_list {
    kl_field *items;
    size_t count;
    kl_member *members;
    size_t member_count;
    bool is_polymorphic;
} field_list;

static const kl_field unknown = {.dtype = {KL_DTYPE_RECORD, 8, 1}};

static void add_field(job *j, field_list *list, kl_field field) {
    j->arena->failed |= !KL_APPEND(list->items, list->count, field);
}

static void add_described_field(job *j, field_list *list, kl_field field, const kl_member *member) {
    add_field(j, list, field);
    j->arena->failed |= !KL_APPEND(list->members, list->member_count, *member);
}

/* Moves the list to the arena. Its count is 0 if that fails. */
static const kl_field *keep_fields(job *j, field_list *list) {
    kl_field *kept = kl_arena_alloc(j->arena, list->count, sizeof *kept);
    if (kept && list->count)
        memcpy(kept, list->items, list->count * sizeof *kept);
    kl_free(list->items);
    kl_free(list->members);
    *list = (field_list){.count = kept ? list->count : 0};
    return kept;
}

static bool take_step(job *j) {
    j->steps_left -= j->steps_left != 0;
    return j->steps_left != 0;
}

static bool is_alias(const kl_dwarf_entry *type) {
    return type->tag == KL_TAG_TYPEDEF || type->tag == KL_TAG_CONST ||
           type->tag == KL_TAG_VOLATILE || type->tag == KL_TAG_RESTRICT ||
           type->tag == KL_TAG_ATOMIC;
}

/* The type at a position, past typedefs and qualifiers. Its tag is 0 if there is none. */
static kl_dwarf_entry bare_type(job *j, uint64_t position) {
    kl_dwarf_entry type = {.type = position};
    while (take_step(j) && kl_dwarf_entry_at(&j->unit, type.type, &type))
        if (!is_alias(&type))
            return type;
    return (kl_dwarf_entry){0};
}

/* Returns a type's name with no namespace, or NULL. CUDA 12's compilers give some as mangled. */
static const char *name_of(job *j, const kl_dwarf_entry *type) {
    kl_buf text = {0};
    const char *name = type->name;
    if (name && kl_starts_with(name, "_Z") && kl_demangle_short(name + strlen("_Z"), &text)) {
        name = kl_buf_text(&text);
        int depth = 0;
        for (const char *c = name; *c; c++) {
            depth += (*c == '<') - (*c == '>');
            name = !depth && kl_starts_with(c, "::") ? c + strlen("::") : name;
        }
    }
    name = kl_arena_strdup(j->arena, name);
    kl_buf_free(&text);
    return name;
}

/* Gives a field one more axis, after those that it has. */
static void add_axis(job *j, kl_field *field, uint64_t length) {
    enum { MOST_AXES = 32 };
    int64_t *shape = field->ndim < MOST_AXES
                         ? kl_arena_alloc(j->arena, (size_t)field->ndim + 1, sizeof *shape)
                         : NULL;
    if (!shape)
        return;
    for (int32_t i = 0; i < field->ndim; i++)
        shape[i] = field->shape[i];
    shape[field->ndim++] = length <= KL_MAX_RECORD_SIZE ? (int64_t)length : 0;
    field->shape = shape;
}

/* Leaves the dtype alone for a number that has none, such as a long double. */
static void read_number(const kl_dwarf_entry *type, kl_field *field) {
    enum { BOOLEAN = 2, COMPLEX, FLOAT, SIGNED, SIGNED_CHAR, UNSIGNED, UNSIGNED_CHAR, UTF = 16 };
    uint64_t encoding = type->encoding, size = type->size;
    uint8_t code = KL_DTYPE_RECORD;
    if (encoding == BOOLEAN)
        code = KL_DTYPE_BOOL;
    else if (encoding == COMPLEX)
        code = KL_DTYPE_COMPLEX;
    else if (encoding == FLOAT)
        code = type->name && kl_equal(type->name, "__bf16") ? KL_DTYPE_BFLOAT : KL_DTYPE_FLOAT;
    else if (encoding == SIGNED || encoding == SIGNED_CHAR || type->tag == KL_TAG_ENUM)
        code = KL_DTYPE_INT;
    else if (encoding == UNSIGNED || encoding == UNSIGNED_CHAR || encoding == UTF)
        code = KL_DTYPE_UINT;
    if (code == KL_DTYPE_RECORD || !size || size > (code == KL_DTYPE_COMPLEX ? 16U : 8U))
        return;
    field->dtype = (kl_dtype){code, (uint8_t)(size * 8), 1};
    /* NVIDIA's compilers do not give the sign of an enum. */
    if (type->tag == KL_TAG_ENUM || (type->name && kl_equal(type->name, "char")))
        field->flags |= KL_FIELD_ANY_SIGN;
}

static kl_field read_type(job *j, uint64_t position, unsigned depth);

static bool is_pointer(const kl_dwarf_entry *type) {
    return type->tag == KL_TAG_POINTER || type->tag == KL_TAG_REFERENCE;
}

/* As bare_type, but past array bounds too. It notes the qualifiers in *member. */
static kl_dwarf_entry bare_element(job *j, uint64_t position, kl_member *member) {
    kl_dwarf_entry type = {.type = position};
    while (take_step(j) && kl_dwarf_entry_at(&j->unit, type.type, &type)) {
        member->is_const |= type.tag == KL_TAG_CONST;
        member->is_volatile |= type.tag == KL_TAG_VOLATILE;
        if (!is_alias(&type) && type.tag != KL_TAG_ARRAY)
            return type;
    }
    return (kl_dwarf_entry){0};
}

static const char *spell(job *j, const kl_dwarf_entry *type, unsigned depth) {
    if (is_pointer(type) && depth < KL_MAX_RECORD_DEPTH) {
        kl_member inner = {0};
        kl_dwarf_entry target = bare_element(j, type->type, &inner);
        const char *name = spell(j, &target, depth + 1);
        return kl_arena_printf(j->arena, "%s%s*", name ? name : "", inner.is_const ? " const" : "");
    }
    return type->name                          ? name_of(j, type)
           : type->tag == KL_TAG_FUNCTION_TYPE ? "function"
           : type->tag                         ? "unnamed"
                                               : "void";
}

/* This has a budget of its own, so that a large type behind a pointer cannot cost the layout. */
static kl_member describe(job *j, uint64_t position) {
    size_t steps_left = j->steps_left;
    j->steps_left = j->target_steps_left;
    j->is_in_target = true;
    kl_dwarf_entry type = bare_element(j, position, &(kl_member){0});
    kl_member member = {.is_pointer = is_pointer(&type)};
    if (member.is_pointer) {
        member.target = read_type(j, type.type, 0);
        type = bare_element(j, type.type, &member);
    }
    member.type = spell(j, &type, 0);
    member.type = j->steps_left ? member.type : NULL;
    j->is_in_target = false;
    j->target_steps_left = j->steps_left;
    j->steps_left = steps_left;
    return member;
}

/* NVIDIA's compilers write a base class as a member whose name starts with __b_, and a virtual base
 * and the table of virtual functions as members that start with __v. */
static void add_member(job *j, const kl_dwarf_entry *owner, const kl_dwarf_entry *member,
                       unsigned depth, field_list *list) {
    const char *name = member->name ? member->name : "";
    list->is_polymorphic |= kl_starts_with_any(name, "__vptr _vptr. _vptr$");
    if ((member->tag != KL_TAG_MEMBER && member->tag != KL_TAG_BASE_CLASS) ||
        member->has_no_place || kl_starts_with_any(name, "__vptr __v_") || member->bit_count > 64 ||
        ((member->bit_count || member->size) && !*name))
        return;
    kl_field field = read_type(j, member->type, depth + 1);
    field.offset = member->first_bit / 8;
    if (member->bit_count && !field.record && !field.ndim) {
        field.bit_offset = (uint16_t)(member->first_bit % 8);
        field.bit_count = (uint16_t)member->bit_count;
    }
    field.flags |= owner->tag == KL_TAG_UNION ? KL_FIELD_IN_UNION : 0;
    bool is_named = *name && !kl_starts_with(name, "__b_");
    if (is_named || !field.record || field.ndim) {
        field.name = is_named ? kl_arena_strdup(j->arena, name) : NULL;
        kl_member more = j->is_in_target ? (kl_member){0} : describe(j, member->type);
        if (field.offset <= owner->size && kl_field_size(&field) <= owner->size - field.offset)
            add_described_field(j, list, field, &more);
        return;
    }
    list->is_polymorphic |= field.record->is_polymorphic;
    for (size_t i = 0; i < field.record->count; i++) {
        kl_field inner = field.record->fields[i];
        inner.offset += field.offset;
        inner.flags |= field.flags;
        if (inner.offset <= owner->size && kl_field_size(&inner) <= owner->size - inner.offset)
            add_described_field(j, list, inner, &field.record->members[i]);
    }
}

/* LLVM describes a bit-field that is as wide as its type as a plain member, in the byte where it
 * starts. `end` is where the bit-field before it ends, or 0. Returns that for the next member. */
static uint64_t restore_bit_field(job *j, kl_dwarf_entry *member, uint64_t end) {
    if (member->tag != KL_TAG_MEMBER || member->has_no_place)
        return end;
    if (!member->bit_count && end % 8 && member->first_bit == end - end % 8) {
        kl_dwarf_entry type = bare_type(j, member->type);
        if (type.tag == KL_TAG_NUMBER || type.tag == KL_TAG_ENUM)
            member->first_bit = end, member->bit_count = type.size * 8;
    }
    return member->bit_count ? member->first_bit + member->bit_count : 0;
}

static const kl_record *read_record(job *j, const kl_dwarf_entry *type, unsigned depth) {
    field_list list = {0};
    kl_record record = {.size = type->size, .name = name_of(j, type)};
    uint64_t bits_end = 0;
    for (kl_dwarf_entry member = {0};
         kl_dwarf_next_child(&j->unit, type, &member) && take_step(j);) {
        if (!record.mangled_base && member.name && kl_starts_with(member.name, "__b_"))
            record.mangled_base = kl_arena_strdup(j->arena, member.name + strlen("__b_"));
        if (type->tag != KL_TAG_UNION)
            bits_end = restore_bit_field(j, &member, bits_end);
        add_member(j, type, &member, depth, &list);
    }
    if (list.members)
        record.members = (const void *)kl_arena_copy(j->arena, list.members,
                                                     list.member_count * sizeof *list.members);
    record.is_polymorphic = list.is_polymorphic;
    record.fields = keep_fields(j, &list);
    record.count = list.count;
    return j->arena->failed ? NULL : (const void *)kl_arena_copy(j->arena, &record, sizeof record);
}

/* Libraries keep a complex number in one member, or in two of which the first is the real part. */
static bool is_complex(const kl_record *record, kl_dtype dtype) {
    const char *first = record->count == 2 ? record->fields[0].name : NULL;
    kl_buf why = {0};
    bool fits = (record->count == 1 || (first && strstr(first, "re"))) &&
                kl_type_fits(&(kl_field){.dtype = dtype}, &(kl_field){.record = record},
                             record->size, false, &why);
    kl_buf_free(&why);
    return fits;
}

static bool is_vector(const kl_record *record, kl_dtype dtype) {
    bool same = record->count == dtype.lanes && dtype.lanes <= 4;
    for (size_t i = 0; same && i < record->count; i++) {
        const kl_field *lane = &record->fields[i];
        same = lane->name && kl_equal(lane->name, (char[]){"xyzw"[i], '\0'}) && !lane->ndim &&
               kl_dtype_equal(lane->dtype, (kl_dtype){dtype.code, dtype.bits, 1});
    }
    return same;
}

/* NVIDIA's compilers give no namespaces here. So a struct is taken for the number type of its name
 * only if the name is reserved, as __half is, or if it has that type's members. */
static bool is_number_type(const char *name, const kl_record *record, kl_dtype *out) {
    kl_dtype dtype = {KL_DTYPE_COMPLEX, (uint8_t)(record->size * 8), 1};
    bool is_named_complex =
        kl_starts_with_any(name, "complex<float> complex<double> complex<__half>");
    if ((!is_named_complex && !kl_dtype_of_cuda_type(name, &dtype)) || dtype.bits < 8 ||
        kl_dtype_size(dtype) != record->size)
        return false;
    bool is_it = is_named_complex ? is_complex(record, dtype)
                                  : kl_starts_with(name, "__") || is_vector(record, dtype);
    *out = is_it ? dtype : *out;
    return is_it;
}

static kl_field read_type(job *j, uint64_t position, unsigned depth) {
    kl_field field = unknown;
    kl_dwarf_entry type = bare_type(j, position);
    for (; type.tag == KL_TAG_ARRAY; type = bare_type(j, type.type))
        for (kl_dwarf_entry range = {0};
             kl_dwarf_next_child(&j->unit, &type, &range) && take_step(j);)
            add_axis(j, &field, range.count);
    bool is_record =
        type.tag == KL_TAG_STRUCT || type.tag == KL_TAG_CLASS || type.tag == KL_TAG_UNION;
    j->lacks_a_struct |= is_record && !type.size;
    if (is_pointer(&type)) {
        field.dtype = (kl_dtype){KL_DTYPE_UINT, 64, 1};
        field.flags = KL_FIELD_ANY_SIGN;
    } else if (type.tag == KL_TAG_NUMBER || type.tag == KL_TAG_ENUM) {
        read_number(&type, &field);
    } else if (is_record && type.size && type.size <= KL_MAX_RECORD_SIZE &&
               depth < KL_MAX_RECORD_DEPTH) {
        field.record = read_record(j, &type, depth);
        if (field.record && field.record->name &&
            is_number_type(field.record->name, field.record, &field.dtype))
            field.record = NULL;
    }
    if (kl_field_is_bytes(&field))
        add_axis(j, &field, type.size);
    return kl_field_size(&field) <= KL_MAX_RECORD_SIZE ? field : unknown;
}

static kl_field read_element(job *j, uint64_t position) {
    kl_dwarf_entry type = bare_type(j, position);
    if (type.tag == KL_TAG_REFERENCE || type.tag == KL_TAG_RVALUE_REFERENCE)
        type = bare_type(j, position = type.type);
    kl_field field = read_type(j, type.tag == KL_TAG_POINTER ? type.type : position, 0);
    field.ndim = 0;
    return field;
}

static void add_parameters(job *j, const kl_dwarf_entry *owner, field_list *list) {
    for (kl_dwarf_entry child = {0};
         kl_dwarf_next_child(&j->unit, owner, &child) && take_step(j);) {
        if (child.tag == KL_TAG_PARAMETER)
            add_field(j, list, read_element(j, child.type));
        else if (child.tag == KL_TAG_PARAMETER_PACK && owner->tag == KL_TAG_FUNCTION)
            add_parameters(j, &child, list);
    }
}

static bool is_const(job *j, uint64_t position) {
    kl_dwarf_entry type = {.type = position};
    while (take_step(j) && kl_dwarf_entry_at(&j->unit, type.type, &type) &&
           (type.tag == KL_TAG_TYPEDEF || type.tag == KL_TAG_ARRAY)) {
    }
    return type.tag == KL_TAG_CONST;
}

/* A definition may leave its types to the entry that it completes. */
static kl_debug_types read_types(job *j, kl_dwarf_entry entry) {
    enum { MOST_ORIGINS = 4 };
    for (int i = 0; i < MOST_ORIGINS && entry.origin; i++)
        if (entry.tag == KL_TAG_FUNCTION || !entry.type)
            kl_dwarf_entry_at(&j->unit, entry.origin, &entry);
    field_list list = {0};
    if (entry.tag == KL_TAG_FUNCTION)
        add_parameters(j, &entry, &list);
    else
        add_field(j, &list, read_type(j, entry.type, 0));
    const kl_field *items = keep_fields(j, &list);
    bool is_whole = j->steps_left && !j->arena->failed;
    return is_whole ? (kl_debug_types){items, list.count, .is_found = true,
                                       .is_const =
                                           entry.tag != KL_TAG_FUNCTION && is_const(j, entry.type)}
                    : (kl_debug_types){0};
}

/* The host compiler marks what is static with an L, which NVIDIA's leave out. */
static bool is_static_on_host(const char *on_host, const char *symbol) {
    for (; *symbol && *on_host == *symbol; symbol++)
        on_host++;
    return *on_host == 'L' && kl_is_digit(*symbol) && kl_equal(on_host + 1, symbol);
}

/* 2 for the symbol itself, 1 for what it may be called in another compile, else 0. */
static int rate_symbol(const char *found, const char *symbol) {
    if (!found || kl_equal(found, symbol))
        return found ? 2 : 0;
    return kl_symbol_same(found, symbol) || is_static_on_host(found, kl_symbol_unprefixed(symbol));
}

/* Finds the entry by its address or, where that is 0, by its symbol. A local variable has none. */
static kl_debug_types search(kl_arena *arena, const kl_dwarf *dwarf, const char *symbol,
                             uint64_t address) {
    enum { MOST_STEPS = 200000 };
    job j = {.arena = arena, .steps_left = MOST_STEPS, .target_steps_left = MOST_STEPS};
    kl_debug_types types = {0};
    int best = 0;
    while (best < 2 && kl_dwarf_next_unit(dwarf, &j.unit)) {
        kl_dwarf_entry entry = {.end = KL_DWARF_FIRST_ENTRY};
        for (size_t depth = 0; best < 2 && kl_dwarf_entry_at(&j.unit, entry.end, &entry);
             depth = entry.tag ? depth + entry.has_children : depth - 1) {
            if (entry.tag != KL_TAG_FUNCTION && entry.tag != KL_TAG_VARIABLE)
                continue;
            const char *own = entry.symbol || depth != 1 ? entry.symbol : entry.name;
            int rating = address ? 2 * (entry.address == address) : rate_symbol(own, symbol);
            if (rating > best) {
                types = read_types(&j, entry);
                best = rating;
            }
        }
    }
    kl_dwarf_unit_free(&j.unit);
    types.is_exact = best == 2;
    types.lacks_a_struct = j.lacks_a_struct;
    return types;
}

/* GCC's entries for what is private to a file have no symbol, so the symbol table leads to them.
 * A library's private symbols end in .kl and the number of their source. */
static uint64_t find_address(const kl_elf *elf, const char *symbol) {
    kl_elf_symbols symbols = kl_elf_symbol_table(elf, SHT_SYMTAB);
    uint64_t address = 0;
    int best = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym entry;
        const char *name = kl_elf_symbol_at(&symbols, i, &entry);
        const char *mark = strstr(name, ".kl");
        char *unmarked = mark ? kl_strndup(name, (size_t)(mark - name)) : NULL;
        int rating = entry.st_shndx ? rate_symbol(mark ? unmarked : name, symbol) : 0;
        kl_free(unmarked);
        if (rating && rating >= best)
            address = rating > best || address == entry.st_value ? entry.st_value : 0;
        best = rating > best ? rating : best;
    }
    return address;
}

static kl_reader section_of(const kl_elf *elf, const char *name) {
    kl_elf_section section;
    bool is_plain =
        kl_elf_section_named(elf, name, &section) && !(section.header.sh_flags & SHF_COMPRESSED);
    return is_plain ? section.data : (kl_reader){.failed = true};
}

kl_debug_types kl_debug_types_read(kl_arena *arena, const void *code, size_t size,
                                   const char *symbol) {
    if (kl_is_elf(code, size)) {
        kl_elf elf = {0};
        kl_error_free(kl_elf_open(code, size, &elf));
        kl_dwarf dwarf = {section_of(&elf, ".debug_info"), section_of(&elf, ".debug_abbrev"),
                          section_of(&elf, ".debug_str")};
        uint64_t address = find_address(&elf, symbol);
        return address ? search(arena, &dwarf, symbol, address) : (kl_debug_types){0};
    }
    kl_buf info = {0}, abbreviations = {0};
    kl_ptx_add_section(&info, kl_reader_over(code, size), ".debug_info");
    kl_ptx_add_section(&abbreviations, kl_reader_over(code, size), ".debug_abbrev");
    arena->failed |= info.failed || abbreviations.failed;
    kl_dwarf dwarf = {.info = kl_reader_over(info.data, info.size),
                      .abbreviations = kl_reader_over(abbreviations.data, abbreviations.size)};
    kl_debug_types types = search(arena, &dwarf, symbol, 0);
    kl_buf_free(&info);
    kl_buf_free(&abbreviations);
    return types;
}
