/* Reads a module as saved.h lays it out. It touches no device. */
#include "base/hash.h"
#include "base/text.h"
#include "compile/stored.h"
#include "cpu/compile/options.h"
#include "cpu/include/cpu_abi.h"
#include "module/dispatch.h"
#include "module/saved.h"
#include "symbol/spelling.h"

#include <inttypes.h>

typedef struct job {
    kl_reader in;
    kl_module *module;
    kl_arena *arena; /* the module's; any failed allocation sets its `failed` */
    uint64_t format;
    bool has_our_deps;
    kl_code_unit *with_variables; /* in format 1, the unit whose variables are in use */
    kl_code_unit **units;
    size_t unit_count;
} job;

static bool is_fine(const job *j) {
    return !j->in.failed && !j->arena->failed;
}

static uint64_t number(job *j) {
    return kl_read_uint(&j->in, 8);
}

static uint64_t number_up_to(job *j, uint64_t most) {
    uint64_t value = number(j);
    j->in.failed |= value > most;
    return j->in.failed ? 0 : value;
}

static const char *text(job *j) {
    return kl_read_string(&j->in, j->arena);
}

static void read_list(job *j, kl_strings *out) {
    for (uint64_t count = number(j); count && is_fine(j); count--)
        kl_strings_add(out, kl_read_blob(&j->in, NULL));
    j->arena->failed |= out->failed;
}

static kl_code_unit *unit_or_null(job *j) {
    uint64_t index = number_up_to(j, j->unit_count);
    return index ? j->units[index - 1] : NULL;
}

/* NULL on failure. */
static kl_kernel *known_kernel(job *j) {
    uint64_t index = number_up_to(j, j->module->kernel_count);
    j->in.failed |= !index;
    return index ? j->module->kernels[index - 1] : NULL;
}

static void read_request(job *j) {
    kl_module *module = j->module;
    kl_request *request = &module->request;
    request->path = text(j);
    uint64_t flags = number(j);
    module->has_source = flags & KL_SAVED_HAS_SOURCE;
    request->relocatable = flags & KL_SAVED_RELOCATABLE;
    request->lto = flags & KL_SAVED_LTO;
    request->check = flags & KL_SAVED_CHECK       ? KL_CHECK_ALL
                     : flags & KL_SAVED_UNCHECKED ? KL_CHECK_NOTHING
                                                  : KL_CHECK_BOUNDS;
    request->any_driver = flags & KL_SAVED_ANY_DRIVER;
    request->compiler = (kl_compiler)number_up_to(j, KL_COMPILER_NVCC);
    read_list(j, &request->options);
    read_list(j, &request->include_dirs);
    read_list(j, &request->defines);
    for (uint64_t count = number(j); count && is_fine(j); count--) {
        kl_piece piece = {.path = text(j)};
        piece.data = kl_read_blob(&j->in, &piece.size);
        piece.is_source = number(j);
        piece.needs_lto = number(j);
        j->arena->failed |= !kl_module_add_piece(module, piece);
    }
    if (request->piece_count == 1 && module->has_source)
        request->source = request->pieces->data;
}

static void read_placement(job *j, kl_placement *out) {
    out->name = text(j);
    out->arch = kl_read_string_or_null(&j->in, j->arena);
    out->arch_is_fixed = number(j);
    out->is_cpu = number(j);
    out->ordinal = (int)number_up_to(j, INT32_MAX) - 1;
}

static void read_build(job *j, const kl_code_unit *unit, kl_build *out) {
    uint64_t n[8];
    size_t size;
    out->arch = text(j);
    kl_read_into(&j->in, n, sizeof n);
    const char *bytes = kl_read_blob(&j->in, &size);
    out->image = (kl_fatbin_entry){(unsigned)n[0],
                                   (unsigned)n[1],
                                   (char)n[2],
                                   (unsigned)n[3],
                                   (unsigned)n[4],
                                   (kl_fatbin_packing)n[5],
                                   kl_reader_over(kl_arena_copy(j->arena, bytes, size), size),
                                   n[6],
                                   0,
                                   0};
    kl_program_read(&j->in, unit->names.count, &out->program);
    out->program.compiler = (kl_compiler)n[7];
    j->in.failed |= out->program.refusal != KL_REFUSAL_NONE;
    bytes = kl_read_blob(&j->in, &size);
    if (j->has_our_deps && size)
        kl_program_keep_deps(&out->program, bytes, size);
    j->arena->failed |= out->program.arena.failed;
}

static void read_unit(job *j, kl_code_unit *unit) {
    uint64_t flags = number(j);
    unit->is_built = flags & KL_SAVED_BUILT;
    unit->is_addition = flags & KL_SAVED_ADDITION;
    read_list(j, &unit->names);
    uint64_t count = number(j);
    j->in.failed |= !count;
    for (kl_build *build = &unit->first; build && is_fine(j); build = build->next) {
        read_build(j, unit, build);
        if (--count && !(build->next = kl_calloc(1, sizeof *build)))
            j->arena->failed = true;
    }
}

static void read_units(job *j) {
    size_t count;
    j->units = kl_read_array(&j->in, j->arena, sizeof(kl_code_unit *), &count);
    for (kl_code_unit **link = &j->module->units; j->unit_count < count && is_fine(j);) {
        kl_code_unit *unit = *link = kl_calloc(1, sizeof *unit);
        if (!unit) {
            j->arena->failed = true;
            return;
        }
        j->units[j->unit_count++] = unit;
        link = &unit->next;
        read_unit(j, unit);
    }
    j->module->compiled = unit_or_null(j);
    j->with_variables = j->format == 1 ? unit_or_null(j) : NULL;
    /* Format 1 also holds the units that this one replaced, whose kernels are not in use. */
    for (kl_code_unit *unit = j->module->units; j->with_variables && unit; unit = unit->next)
        if (!unit->is_built && unit != j->with_variables)
            unit->first.program.variable_count = 0;
}

static void read_kernel(job *j) {
    kl_kernel_info info;
    kl_kernel_info_read(&j->in, j->arena, &info);
    kl_code_unit *unit = unit_or_null(j);
    j->in.failed |= !unit;
    kl_kernel *kernel = is_fine(j) ? kl_module_adopt(j->module, unit, &info) : NULL;
    if (!kernel) {
        j->arena->failed |= !j->in.failed;
        return;
    }
    if (j->format == 1)
        number(j);
    kernel->candidate.is_original = number(j);
    size_t count;
    kl_other_name *names = kl_read_array(&j->in, j->arena, sizeof *names, &count);
    for (size_t i = 0; i < count; i++)
        names[i] = (kl_other_name){text(j), i + 1 < count ? &names[i + 1] : NULL};
    kernel->candidate.other_names = count ? names : NULL;
}

static const kl_choice *read_choices(job *j) {
    const kl_choice *first = NULL, **link = &first;
    for (uint64_t count = number(j); count && is_fine(j); count--) {
        size_t size;
        kl_kernel *kernel = known_kernel(j);
        const char *dtypes = kl_read_blob(&j->in, &size);
        kl_choice *choice = kl_arena_alloc(j->arena, 1, sizeof *choice + size);
        if (!choice)
            break;
        *choice = (kl_choice){NULL, kernel, size / sizeof(kl_dtype)};
        memcpy(choice->dtypes, dtypes, size);
        *link = choice;
        link = &choice->next;
    }
    return first;
}

/* A dispatch whose templates cannot be found chooses among its saved instantiations. */
static kl_kernel *read_dispatch(job *j, const char *spelling) {
    const char *name = text(j);
    kl_kernels instances;
    instances.items = kl_read_array(&j->in, j->arena, sizeof(kl_kernel *), &instances.count);
    for (size_t i = 0; i < instances.count; i++)
        instances.items[i] = known_kernel(j);
    const kl_choice *choices = read_choices(j);
    if (!is_fine(j))
        return NULL;
    kl_kernel *kernel = kl_module_find_dispatch(j->module, spelling);
    if (!kernel || !kernel->dispatch->template_count)
        kernel = kl_dispatch_new(j->module, name, (kl_dispatch){.choices = NULL});
    if (kernel) {
        kernel->dispatch->instances = instances;
        kernel->dispatch->choices = choices;
    }
    return kernel;
}

static void read_alias(job *j) {
    const char *name = kl_read_blob(&j->in, NULL);
    bool has_signature = number(j);
    const char *signature = kl_read_blob(&j->in, NULL);
    uint64_t kind = number_up_to(j, KL_SAVED_DISPATCH);
    kl_kernel *base = kind == KL_SAVED_DISPATCH ? read_dispatch(j, name) : known_kernel(j);
    kl_kernel *kernel = base;
    if (base && kind == KL_SAVED_TYPED) {
        kl_kernel_info info;
        kl_kernel_info_read(&j->in, j->arena, &info);
        j->in.failed |= info.signature.count != base->signature.count;
        if (is_fine(j) && (kernel = kl_kernel_new(j->module, base->symbol, &info.signature)))
            kernel->base = base;
    }
    if (is_fine(j))
        j->arena->failed =
            !kl_module_add_alias(j->module, name, has_signature ? signature : NULL, kernel);
}

static void read_value(job *j, kl_code_unit *unit, size_t index) {
    const kl_program *program = &unit->first.program;
    size_t size;
    const char *value = kl_read_blob(&j->in, &size);
    j->in.failed |=
        index >= program->variable_count || (size && size != program->variables[index].size);
    if (size && !unit->presets)
        unit->presets = kl_arena_alloc(j->arena, program->variable_count, sizeof *unit->presets);
    if (size && is_fine(j))
        unit->presets[index] = kl_arena_copy(j->arena, value, size);
}

static void read_named_value(job *j) {
    kl_code_unit *unit = unit_or_null(j);
    unit = unit ? unit : j->with_variables;
    kl_read_blob(&j->in, NULL);
    const char *symbol = kl_read_blob(&j->in, NULL);
    j->in.failed |= !unit;
    if (!unit)
        return;
    const kl_program *program = &unit->first.program;
    size_t index = program->variable_count;
    for (size_t i = 0; i < program->variable_count; i++)
        if ((index < i ? kl_equal : kl_symbol_same)(program->variables[i].symbol, symbol))
            index = i;
    read_value(j, unit, index);
}

static void read_values(job *j) {
    for (uint64_t count = j->format == 1 ? number(j) : 0; count && is_fine(j); count--)
        read_named_value(j);
    for (kl_code_unit *unit = j->module->units; j->format > 1 && unit; unit = unit->next)
        for (size_t i = 0; i < unit->first.program.variable_count && is_fine(j); i++)
            read_value(j, unit, i);
}

static bool has_kernels(const job *j, const kl_code_unit *unit) {
    bool any = false;
    for (size_t i = 0; i < j->module->kernel_count; i++)
        any |= j->module->kernels[i]->unit == unit;
    return any;
}

/* Code for the cpu device suits one kind of machine, and one contract with the device. */
static kl_error *compile_again(kl_module *module, kl_code_unit *unit) {
    kl_build fresh = {.next = unit->first.next};
    kl_error *err = kl_code_unit_build(module, unit, KL_ARCH_CPU, &fresh);
    if (err)
        return err;
    const kl_program *old = &unit->first.program;
    const char **presets =
        kl_arena_alloc(&module->arena, fresh.program.variable_count, sizeof *presets);
    for (size_t i = 0; !err && presets && unit->presets && i < old->variable_count; i++) {
        const kl_variable_info *info = NULL;
        err = kl_program_find_variable(&fresh.program, old, i, &info);
        if (info)
            presets[info - fresh.program.variables] = unit->presets[i];
    }
    kl_arena_adopt(&module->arena, &unit->first.program.arena);
    unit->first = fresh;
    unit->presets = presets;
    return err;
}

/* Each unit is compiled after those before it, since it may use their variables. */
static kl_error *compile_all_again(job *j) {
    kl_error *err = NULL;
    for (size_t i = j->unit_count; !err && i-- > 0;)
        if (!j->with_variables || j->units[i] == j->with_variables || has_kernels(j, j->units[i]))
            err = compile_again(j->module, j->units[i]);
    return err;
}

static kl_error *read_module(job *j) {
    kl_module *module = j->module;
    const char *machine = kl_read_blob(&j->in, NULL);
    bool suits_our_cpu = kl_equal(machine, KL_SAVED_MACHINE) ||
                         (kl_equal(machine, KL_SAVED_MACHINE_WITH_FMA) && kl_cpu_has_fma());
    suits_our_cpu &= number(j) == KL_CPU_ABI;
    j->has_our_deps = number(j) == KL_PROGRAM_FORMAT;
    read_request(j);
    read_placement(j, &module->placement);
    module->log = text(j);
    module->passed_over = kl_read_string_or_null(&j->in, j->arena);
    module->unlinked = kl_read_string_or_null(&j->in, j->arena);
    module->is_restored = true;
    read_units(j);
    for (uint64_t count = number(j); count && is_fine(j); count--)
        read_kernel(j);
    for (uint64_t count = number(j); count && is_fine(j); count--)
        read_alias(j);
    read_values(j);
    if (j->arena->failed)
        return kl_error_no_memory();
    if (j->in.failed || kl_reader_left(&j->in))
        return kl_error_new(KL_ERROR_FORMAT, "its fields do not fit together");
    return module->placement.is_cpu && !suits_our_cpu ? compile_all_again(j) : NULL;
}

/* Leaves the job's reader after the format's number, and without the checksum. */
static kl_error *open_envelope(const char *data, size_t size, job *j) {
    kl_reader *out = &j->in;
    *out = kl_reader_over(data, size > sizeof(kl_digest) ? size - sizeof(kl_digest) : 0);
    const char *magic = kl_read_bytes(out, sizeof KL_SAVED_MAGIC);
    uint64_t format = j->format = kl_read_uint(out, 8);
    if (out->failed || memcmp(magic, KL_SAVED_MAGIC, sizeof KL_SAVED_MAGIC) != 0)
        return kl_error_new(KL_ERROR_FORMAT, "the bytes are not those of a saved module");
    kl_digest sum = kl_sha256(data, out->size);
    if (memcmp(&sum, data + out->size, sizeof sum) != 0)
        return kl_error_new(KL_ERROR_FORMAT, "it is damaged or cut short\n  fix: save it again");
    if (!format || format > KL_MODULE_FORMAT)
        return kl_error_new(KL_ERROR_FORMAT,
                            "it has format %" PRIu64 ", and kernlink " KL_VERSION
                            " reads up to %d\n  fix: upgrade kernlink here",
                            format, KL_MODULE_FORMAT);
    return NULL;
}

kl_error *kl_module_restore(const void *data, size_t size, kl_module **out) {
    if (!data || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_module_restore needs data and an out");
    job j = {0};
    kl_error *err = open_envelope(data, size, &j);
    if (!err && !(j.module = kl_module_new()))
        err = kl_error_no_memory();
    if (!err) {
        j.arena = &j.module->arena;
        size_t failures = kl_alloc_failures();
        err = kl_error_if_alloc_failed(read_module(&j), failures);
    }
    if (err) {
        kl_module_close(j.module);
        return kl_error_wrap(err, "cannot restore the module");
    }
    *out = j.module;
    return NULL;
}
