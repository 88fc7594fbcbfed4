/* A graph may change the arrays that it takes as writable, its modules' variables, and whatever an
 * address leads to that is stored in an argument, in an array or in a variable.
 *
 * An address inside one of the graph's own arrays adds that array. Any other is refused, since
 * nothing tells how far the memory behind it goes. A word counts as an address if the device can
 * write there, unless the compiler says that its type holds no such thing. */
#include "tune/footprint.h"

#include "base/file.h"
#include "base/text.h"
#include "symbol/spelling.h"
#include "tune/holds.h"

#include <inttypes.h>
#include <stdlib.h>

enum { WORD = sizeof(uintptr_t), UNASKED = KL_HOLDS_ANY + 1 };
/* An array of integers is a table of addresses only if it has one near its start. Before it reads
 * more than one chunk of anything else, the scan asks what the type holds. */
enum { TABLE_START = 64 * WORD, CHUNK = 1 << 20 };

static const uintptr_t lowest_address = 1 << 16, highest_address = (uintptr_t)1 << 57;

typedef struct variable {
    kl_extent extent;
    kl_module *module;
    const char *symbol;
} variable;

typedef struct scan {
    kl_device *device;
    kl_extents *written;
    kl_extents unwritten; /* arrays that are only read, unless an address leads into them */
    kl_extents mappings;  /* on the cpu device: the writable memory of the process, in order */
    variable *variables;
    size_t variable_count;
    kl_arena arena;
    char *chunk;
    bool has_heap; /* a GPU's kernels may call malloc */
} scan;

/* Memory that may hold addresses. */
typedef struct holder {
    const char *name; /* for the refusal */
    kl_module *module;
    const char *pointer_type; /* that of a pointer to it, or NULL */
    unsigned holds;           /* KL_HOLDS_*, or UNASKED */
    bool has_address;
    bool is_packed; /* an address may lie at any byte */
} holder;

void kl_extents_add(kl_extents *list, kl_extent extent) {
    list->failed |= !KL_APPEND(list->items, list->count, extent);
}

/* Each line starts as "7f00a000-7f00b000 rw-p". */
static kl_error *read_mappings(scan *s) {
    kl_buf text = {0};
    kl_error *err = kl_file_read("/proc/self/maps", &text);
    for (char *line = text.data; !err && line && *line; line += *line == '\n') {
        uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        if (kl_starts_with(line, " rw"))
            kl_extents_add(&s->mappings, (kl_extent){start, end - start});
        line += strcspn(line, "\n");
    }
    kl_buf_free(&text);
    return err;
}

static int compare_with_extent(const void *key, const void *item) {
    uintptr_t address = *(const uintptr_t *)key;
    const kl_extent *extent = item;
    return address < extent->start ? -1 : address - extent->start >= extent->size;
}

static kl_error *ask_if_writable(scan *s, uintptr_t address, bool *out) {
    kl_error *err = NULL;
    if (s->device->ordinal >= 0) {
        kl_place place = {.type = KL_MEMORY_HOST};
        err = kl_cuda_locate(address, &place);
        *out = place.type != KL_MEMORY_HOST;
    } else if (s->mappings.count || !(err = read_mappings(s))) {
        *out = s->mappings.count && bsearch(&address, s->mappings.items, s->mappings.count,
                                            sizeof(kl_extent), compare_with_extent);
    }
    return err;
}

/* The driver cannot tell an address in the heap of a kernel's malloc from any other number. */
static bool uses_heap(const kl_program *program) {
    static const char symbol[] = "\0malloc";
    return program->code && memmem(program->code, program->code_size, symbol, sizeof symbol);
}

/* Whether the address is in memory of known size, which then counts as written. */
static bool follow(scan *s, uintptr_t address) {
    for (size_t i = 0; i < s->unwritten.count;) {
        kl_extent *array = &s->unwritten.items[i];
        if (compare_with_extent(&address, array) != 0) {
            i++;
            continue;
        }
        kl_extents_add(s->written, *array);
        *array = s->unwritten.items[--s->unwritten.count];
    }
    for (size_t i = 0; i < s->written->count; i++)
        if (compare_with_extent(&address, &s->written->items[i]) == 0)
            return true;
    return false;
}

static unsigned holds_of(holder *h) {
    if (h->holds == UNASKED)
        h->holds = kl_element_holds(h->module, h->pointer_type);
    return h->holds;
}

static kl_error *refuse(const holder *h, uintptr_t address) {
    return kl_error_new(
        KL_ERROR_ARGUMENT,
        "%s leads to memory at %#" PRIxPTR ", which repeated runs may change and "
        "which cannot be put back, since its size is unknown\n  fix: pass the "
        "array that lies there as an argument; or, if the kernel only reads it, "
        "declare the pointer as one to const. Zero an output that has no values yet",
        h->name, address);
}

/* A smaller integer may well be a count. A GPU's memory pools lie just above 2^32. */
static uintptr_t lowest_integer_address(const scan *s) {
    return (uintptr_t)1 << (s->device->ordinal >= 0 ? 32 : 40);
}

static kl_error *scan_word(scan *s, holder *h, uintptr_t word) {
    if (word < (h->holds == KL_HOLDS_INTEGER ? lowest_integer_address(s) : lowest_address) ||
        word >= highest_address)
        return NULL;
    if (follow(s, word)) {
        h->has_address = true;
        return NULL;
    }
    bool is_writable = false;
    kl_error *err = ask_if_writable(s, word, &is_writable);
    if (!err && !is_writable && s->has_heap && word >> 32 && holds_of(h) & KL_HOLDS_WRITABLE)
        return refuse(h, word);
    if (err || !is_writable)
        return err;
    bool is_address = holds_of(h) & KL_HOLDS_WRITABLE ||
                      (h->holds == KL_HOLDS_INTEGER && word >= lowest_integer_address(s));
    return is_address ? refuse(h, word) : NULL;
}

static kl_error *scan_bytes(scan *s, holder *h, const char *bytes, size_t size) {
    kl_error *err = NULL;
    for (size_t at = 0; !err && at + WORD <= size; at += h->is_packed ? 1 : WORD) {
        uintptr_t word;
        memcpy(&word, bytes + at, WORD);
        err = scan_word(s, h, word);
    }
    return err;
}

static kl_error *scan_memory(scan *s, holder *h, kl_extent extent) {
    if ((extent.start % WORD && !h->is_packed) || extent.size < WORD)
        return NULL;
    if (!s->chunk && !(s->chunk = kl_malloc(CHUNK)))
        return kl_error_no_memory();
    kl_error *err = NULL;
    size_t size = h->holds == KL_HOLDS_INTEGER ? TABLE_START : CHUNK;
    for (size_t at = 0; !err && at < extent.size; at += size, size = CHUNK) {
        if (at && !h->has_address && !(holds_of(h) & KL_HOLDS_WRITABLE))
            break;
        size = size < extent.size - at ? size : extent.size - at;
        err = s->device->ops->copy(s->device, s->chunk, (const void *)(extent.start + at), size);
        if (!err)
            err = scan_bytes(s, h, s->chunk, size);
    }
    return err;
}

/* Whether it is a table such as const float**, which shows with no compiler. */
static bool is_table_of_constants(scan *s, const char *type) {
    const char *star = type ? strchr(type, '*') : NULL;
    const char *entry = star ? kl_arena_copy(&s->arena, type, (size_t)(star + 1 - type)) : NULL;
    kl_signature parsed;
    return entry && strchr(star + 1, '*') == strrchr(type, '*') &&
           kl_signature_parse(&s->arena, entry, &parsed) && parsed.count == 1 &&
           parsed.params->is_const && !kl_param_is_opaque(parsed.params);
}

/* What an argument's value, or each element behind it, holds. */
static unsigned judge(scan *s, const kl_recorded_argument *argument) {
    const kl_param *param = argument->param;
    kl_dtype dtype = argument->dtype.bits ? argument->dtype : argument->slot->dtype;
    if (param->element == KL_CLASS_POINTER)
        return is_table_of_constants(s, param->type) ? 0 : UNASKED;
    /* Such are the outputs of operations, which may hold anything that was left in their memory. */
    if (argument->is_strided && argument->slot->is_written && kl_dtype_is_integer(dtype))
        return 0;
    if (dtype.bits && dtype.code != KL_DTYPE_RECORD)
        return kl_dtype_is_integer(dtype) && dtype.bits == 64 ? KL_HOLDS_INTEGER : 0;
    if (param->element == KL_CLASS_VOID)
        return dtype.bits ? KL_HOLDS_ANY : 0;
    return param->element_size && param->element_size < WORD ? 0 : UNASKED;
}

static kl_error *scan_argument(scan *s, const kl_step *step, size_t index) {
    const kl_recorded_argument *argument = &step->arguments[index];
    const kl_param *param = argument->param;
    kl_extent extent = argument->extent;
    holder h = {kl_arena_printf(&s->arena, "%s of %s", kl_name_argument(argument->slot, index).text,
                                step->kernel->title),
                step->kernel->module, param->type, .holds = judge(s, argument)};
    if (param->type && !param->is_pointer)
        h.pointer_type = kl_arena_printf(&s->arena, "%s*", param->type);
    if (s->arena.failed)
        return kl_error_no_memory();
    h.is_packed = h.holds == UNASKED && param->element_size && param->element_align < WORD;
    if (h.is_packed && extent.start) /* a scan of each byte is slow, so the compiler goes first */
        h.holds = h.module->has_source ? holds_of(&h) & ~(unsigned)KL_HOLDS_INTEGER : 0;
    if (extent.size == SIZE_MAX) { /* a bare address, of which only the first word can be read */
        if ((argument->slot->is_written && !follow(s, extent.start)) ||
            holds_of(&h) & KL_HOLDS_WRITABLE)
            return refuse(&h, extent.start);
        bool is_memory = false;
        kl_error *err = h.holds ? ask_if_writable(s, extent.start, &is_memory) : NULL;
        return is_memory ? scan_memory(s, &h, (kl_extent){extent.start, WORD}) : err;
    }
    if (!h.holds || (extent.size && argument->slot->size != WORD)) /* the latter is a tensor map */
        return NULL;
    return extent.start ? scan_memory(s, &h, extent)
                        : scan_bytes(s, &h, argument->bytes, argument->slot->size);
}

static kl_error *scan_variable(scan *s, const variable *v) {
    kl_buf text = {0};
    kl_symbol_add_name(&text, v->symbol, NULL);
    const char *name = kl_arena_take(&s->arena, kl_buf_take(&text));
    holder h = {kl_arena_printf(&s->arena, "the variable %s", name), v->module,
                kl_arena_printf(&s->arena, "decltype(%s)*", name), .holds = UNASKED};
    return s->arena.failed ? kl_error_no_memory() : scan_memory(s, &h, v->extent);
}

static bool is_imported(const kl_load *load, const char *symbol) {
    for (size_t i = 0; i < load->import_count; i++)
        if (kl_equal(load->imports[i].symbol, symbol))
            return true;
    return false;
}

/* Lists the variables that the load owns. No kernel can change a __constant__ one, so putting that
 * back leaves it equal to its copies in later units. */
static kl_error *list_load(scan *s, kl_module *module, const kl_load *load) {
    for (size_t i = 0; load->device && i < load->program->variable_count; i++) {
        const kl_variable_info *info = &load->program->variables[i];
        if (is_imported(load, info->symbol))
            continue;
        void *address = NULL;
        kl_error *err = kl_load_address(load, load->program, i, &address);
        variable *added = err ? NULL : KL_PUSH(s->variables, s->variable_count);
        if (!added)
            return err ? err : kl_error_no_memory();
        *added = (variable){{(uintptr_t)address, info->size}, module, info->symbol};
        kl_extents_add(s->written, added->extent);
    }
    return NULL;
}

/* A recorded launch has loaded its kernel's unit, and with it the owner of each variable. */
static kl_error *list_module(scan *s, kl_module *module) {
    for (size_t i = 0; i < s->variable_count; i++)
        if (s->variables[i].module == module)
            return NULL;
    kl_error *err = NULL;
    kl_module_lock(module);
    for (const kl_code_unit *unit = module->units; !err && unit; unit = unit->next) {
        err = list_load(s, module, &unit->loads[s->device->index]);
        s->has_heap |= s->device->ordinal >= 0 && uses_heap(&unit->first.program);
    }
    kl_module_unlock(module);
    return err;
}

static kl_error *list_memory(scan *s, const kl_graph *graph) {
    for (size_t i = 0; i < graph->written_count; i++)
        kl_extents_add(s->written, graph->written[i]);
    kl_error *err = NULL;
    for (const kl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        for (size_t i = 0; i < step->argument_count; i++)
            if (step->arguments[i].dtype.bits && !step->arguments[i].slot->is_written)
                kl_extents_add(&s->unwritten, step->arguments[i].extent);
        if (!err && step->kernel)
            err = list_module(s, step->kernel->module);
    }
    return err;
}

kl_error *kl_graph_footprint(const kl_graph *graph, kl_extents *out) {
    size_t failures = kl_alloc_failures();
    scan s = {.device = graph->device, .written = out};
    kl_error *err = list_memory(&s, graph);
    for (const kl_step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        for (size_t i = 0; !err && i < step->argument_count; i++)
            err = scan_argument(&s, step, i);
    for (size_t i = 0; !err && i < s.variable_count; i++)
        err = scan_variable(&s, &s.variables[i]);
    kl_free(s.variables);
    kl_free(s.unwritten.items);
    kl_free(s.mappings.items);
    kl_free(s.chunk);
    kl_arena_free(&s.arena);
    return kl_error_if_alloc_failed(err, failures);
}
