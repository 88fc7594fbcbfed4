/* A host function: what it is called, and what it takes and returns. */
#include "library/library.h"

#include "base/text.h"
#include "symbol/spelling.h"

#include <stdlib.h>

bool kl_param_is_stream(const kl_param *param) {
    return param->type &&
           (kl_equal(param->type, "CUstream_st*") || kl_equal(param->type, "CUstream_st* const&"));
}

static bool is_unusable(const kl_param *param) {
    return !param->is_pointer && param->element == KL_CLASS_UNKNOWN;
}

/* A function cannot pass out an address through a number, or an array of small numbers. */
static bool may_store_address(const kl_param *param) {
    bool is_integer = param->element == KL_CLASS_INT || param->element == KL_CLASS_UINT;
    if (param->element < KL_CLASS_BOOL || param->element > KL_CLASS_FLOAT)
        return true;
    return param->is_pointer && !param->is_const && is_integer && param->element_size >= 8;
}

static void find_streams(kl_host_function *f) {
    size_t count = f->signature.count;
    f->stream_index = 0;
    while (f->stream_index < count && !kl_param_is_stream(&f->signature.params[f->stream_index]))
        f->stream_index++;
    f->ends_in_stream = count && kl_param_is_stream(&f->signature.params[count - 1]);
}

static bool plan(kl_arena *arena, kl_host_function *f) {
    size_t count = f->signature.count;
    f->slots = kl_arena_alloc(arena, count, sizeof *f->slots);
    bool ok = f->slots && kl_slot_plan(&f->result, &f->result_slot);
    f->unusable = is_unusable(&f->result) ? &f->result : NULL;
    for (size_t i = count; ok && i-- > 0;) {
        const kl_param *param = &f->signature.params[i];
        ok = kl_slot_plan(param, &f->slots[i]);
        f->takes_trees |= kl_slot_takes_tree(&f->slots[i]);
        f->may_store_address |= may_store_address(param);
        f->unusable = is_unusable(param) ? param : f->unusable;
    }
    find_streams(f);
    return ok;
}

kl_host_function *kl_host_function_new_flat(kl_arena *arena, kl_host_function *whole,
                                            const kl_packing *packing) {
    kl_host_function *f = kl_arena_alloc(arena, 1, sizeof *f);
    if (!f)
        return NULL;
    *f = (kl_host_function){whole->library,
                            whole->name,
                            whole->symbol,
                            whole->title,
                            .signature = packing->signature,
                            .result = whole->result,
                            .slots = packing->slots,
                            .result_slot = whole->result_slot,
                            .unusable = whole->unusable,
                            .binding = atomic_load(&whole->binding),
                            .packing = packing,
                            .whole = whole};
    find_streams(f);
    return f;
}

static bool bind(kl_library *library, kl_host_function *function, kl_binding binding) {
    kl_binding *kept = kl_arena_alloc(&library->arena, 1, sizeof *kept);
    if (kept) {
        *kept = binding;
        atomic_store(&function->binding, kept);
    }
    return kept != NULL;
}

kl_host_function *kl_library_add_function(kl_library *library, const char *symbol, kl_param result,
                                          kl_signature signature, kl_binding binding) {
    kl_arena *arena = &library->arena;
    kl_host_function *f = kl_arena_alloc(arena, 1, sizeof *f);
    if (!f)
        return NULL;
    *f = (kl_host_function){library, .symbol = symbol, .original = f, .signature = signature,
                            .result = result};
    kl_buf text = {0};
    kl_symbol_add_name(&text, symbol, NULL);
    for (char *tag; text.data && (tag = strstr(text.data, "[abi:")) && strchr(tag, ']');) {
        memmove(tag, strchr(tag, ']') + 1, strlen(strchr(tag, ']')));
        kl_buf_truncate(&text, strlen(text.data));
    }
    f->name = kl_arena_strdup(arena, kl_buf_text(&text));
    kl_buf_putc(&text, '(');
    kl_signature_add_text(&text, &signature);
    kl_buf_putc(&text, ')');
    f->title = text.failed ? NULL : kl_arena_strdup(arena, text.data);
    kl_buf_free(&text);
    f->candidate = (kl_candidate){
        f, f->name, symbol, f->title, &f->signature, &f->result, .is_original = true};
    bool ok = f->name && f->title && plan(arena, f) && bind(library, f, binding);
    return ok && KL_APPEND(library->functions, library->function_count, f) ? f : NULL;
}

/* Two sources can each have a static function of one name. The start of an id tells the source. */
static bool is_same_code(const kl_table_entry *a, const kl_table_entry *b) {
    if (!kl_equal(a->symbol, b->symbol))
        return false;
    const char *mangled = a->symbol + strspn(a->symbol, "_ZNK");
    bool is_private = strstr(a->symbol, "_GLOBAL__N") || strstr(a->symbol, "_INTERNAL_");
    for (char *end; !is_private && kl_starts_with(a->symbol, "_Z") && *mangled; mangled = end) {
        is_private = *mangled == 'L';
        size_t length = strtoul(mangled, &end, 10);
        if (!length || length > strlen(end))
            break;
        end += length;
    }
    return !is_private || strncmp(a->id, b->id, strcspn(a->id, "_")) == 0;
}

/* A function that was not asked for has the same id in each build of the whole library. */
static bool is_same_entry(const kl_table_entry *a, const kl_table_entry *b) {
    return kl_equal(a->asked, b->asked) &&
           (*a->asked || (kl_equal(a->id, b->id) && kl_symbol_same(a->symbol, b->symbol)));
}

static bool list_entry(kl_library *library, size_t index, size_t known) {
    kl_dso *dso = library->latest;
    const kl_table_entry *entry = &dso->table.entries[index];
    kl_binding binding = {dso, index, NULL};
    for (size_t i = 0; i < known; i++)
        if (library->functions[i]->entry && is_same_entry(library->functions[i]->entry, entry))
            return dso->earlier || bind(library, library->functions[i], binding);
    kl_host_function *added =
        kl_library_add_function(library, entry->symbol, entry->result, entry->signature, binding);
    if (!added)
        return false;
    for (size_t i = 0; added->original == added && i + 1 < library->function_count; i++)
        if (library->functions[i]->entry && is_same_code(library->functions[i]->entry, entry))
            added->original = library->functions[i];
    added->entry = entry;
    kl_candidate *candidate = &added->original->candidate;
    if (!*entry->asked)
        candidate->is_asked = candidate->needs_types = false;
    else if (added->original == added || candidate->is_asked || kl_ends_with(added->name, ">"))
        kl_candidate_note_asked(&library->arena, candidate, entry->asked);
    return true;
}

kl_error *kl_library_list_entries(kl_library *library) {
    size_t known = library->function_count;
    for (size_t i = 0; i < library->latest->table.entry_count; i++)
        if (!list_entry(library, i, known))
            return kl_error_no_memory();
    return NULL;
}

const char *kl_host_function_name(const kl_host_function *function) {
    return function ? function->name : NULL;
}

const char *kl_host_function_symbol(const kl_host_function *function) {
    return function ? function->symbol : NULL;
}

size_t kl_host_function_param_count(const kl_host_function *function) {
    return function ? function->signature.count : 0;
}

const char *kl_host_function_param_type(const kl_host_function *function, size_t index) {
    return index < kl_host_function_param_count(function) ? function->signature.params[index].type
                                                          : NULL;
}

size_t kl_host_function_param_size(const kl_host_function *function, size_t index) {
    return index < kl_host_function_param_count(function) ? function->signature.params[index].size
                                                          : 0;
}

const char *kl_host_function_result_type(const kl_host_function *function) {
    return function ? function->result.type : NULL;
}

size_t kl_host_function_result_size(const kl_host_function *function) {
    return function ? function->result.size : 0;
}
