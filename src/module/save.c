/* Writes a module as saved.h lays it out. Saving a restored module gives the same bytes. */
#include "base/hash.h"
#include "base/text.h"
#include "compile/deps.h"
#include "compile/stored.h"
#include "cpu/compile/options.h"
#include "cpu/include/cpu_abi.h"
#include "image/unpack.h"
#include "module/dispatch.h"
#include "module/saved.h"
#include "resolve/instance.h"

static size_t unit_index(const kl_module *module, const kl_code_unit *wanted) {
    size_t index = 1;
    const kl_code_unit *unit = module->units;
    for (; unit && unit != wanted; unit = unit->next)
        index++;
    return unit ? index : 0;
}

size_t kl_kernel_index(const kl_kernel *kernel) {
    size_t index = kernel->module->kernel_count;
    while (index && kernel->module->kernels[index - 1] != kernel)
        index--;
    return index;
}

static void add_request(kl_buf *out, const kl_module *module) {
    const kl_request *request = &module->request;
    kl_buf_add_string(out, request->path);
    kl_buf_add_u64(out, (module->has_source ? KL_SAVED_HAS_SOURCE : 0) |
                            (request->relocatable ? KL_SAVED_RELOCATABLE : 0) |
                            (request->lto ? KL_SAVED_LTO : 0) |
                            (request->check == KL_CHECK_ALL ? KL_SAVED_CHECK : 0) |
                            (request->check == KL_CHECK_NOTHING ? KL_SAVED_UNCHECKED : 0) |
                            (request->any_driver ? KL_SAVED_ANY_DRIVER : 0));
    kl_buf_add_u64(out, request->compiler);
    kl_buf_add_list(out, &request->options);
    kl_buf_add_list(out, &request->include_dirs);
    kl_buf_add_list(out, &request->defines);
    kl_buf_add_u64(out, request->piece_count);
    for (size_t i = 0; i < request->piece_count; i++) {
        const kl_piece *piece = &request->pieces[i];
        kl_buf_add_string(out, piece->path);
        kl_buf_add_blob(out, piece->data, piece->size);
        kl_buf_add_u64(out, piece->is_source);
        kl_buf_add_u64(out, piece->needs_lto);
    }
}

static void add_placement(kl_buf *out, const kl_placement *placement) {
    kl_buf_add_string(out, placement->name);
    kl_buf_add_string(out, placement->arch);
    kl_buf_add_u64(out, placement->arch_is_fixed);
    kl_buf_add_u64(out, placement->is_cpu);
    kl_buf_add_u64(out, (uint64_t)placement->ordinal + 1);
}

/* Another machine has its own system and toolkit, so only the project's headers must be the same.
 */
static void add_deps(kl_buf *out, const kl_request *request, const kl_program *program) {
    kl_buf deps = {0};
    kl_deps_select(program->deps, kl_request_owns_header, request, &deps);
    kl_buf_add_blob(out, deps.data, deps.size);
    out->failed |= deps.failed;
    kl_buf_free(&deps);
}

/* An image that was packed together with others is saved alone. */
static void add_build(kl_buf *out, const kl_code_unit *unit, const kl_build *build) {
    kl_fatbin_entry own = build->image, *image = &own;
    kl_buf storage = {0};
    if (own.shared_size) {
        kl_error *err = kl_fatbin_unpack(&build->image, &storage, &own.payload);
        own.packing = KL_FATBIN_PLAIN;
        out->failed |= err != NULL;
        kl_error_free(err);
    }
    const uint64_t numbers[] = {
        image->kind,  image->sm,      (unsigned char)image->variant, image->major,
        image->minor, image->packing, image->unpacked_size,          build->program.compiler};
    kl_buf_add_string(out, build->arch);
    kl_buf_add(out, numbers, sizeof numbers);
    kl_buf_add_blob(out, image->payload.data, image->payload.size);
    kl_buf_free(&storage);
    kl_program_write(out, &build->program, unit->names.count);
}

static void add_units(kl_buf *out, const kl_module *module) {
    size_t count = 0;
    for (const kl_code_unit *unit = module->units; unit; unit = unit->next)
        count++;
    kl_buf_add_u64(out, count);
    for (const kl_code_unit *unit = module->units; unit; unit = unit->next) {
        kl_buf_add_u64(out, (unit->is_built ? KL_SAVED_BUILT : 0) |
                                (unit->is_addition ? KL_SAVED_ADDITION : 0));
        kl_buf_add_list(out, &unit->names);
        count = 0;
        for (const kl_build *build = &unit->first; build; build = build->next)
            count++;
        kl_buf_add_u64(out, count);
        for (const kl_build *build = &unit->first; build; build = build->next) {
            add_build(out, unit, build);
            add_deps(out, &module->request, &build->program);
        }
    }
    kl_buf_add_u64(out, unit_index(module, module->compiled));
}

static void add_kernel(kl_buf *out, const kl_kernel *kernel) {
    kl_kernel_info_write(out, &(kl_kernel_info){kernel->symbol, kernel->signature});
    kl_buf_add_u64(out, unit_index(kernel->module, kernel->unit));
    kl_buf_add_u64(out, kernel->candidate.is_original);
    size_t count = 0;
    for (const kl_other_name *name = kernel->candidate.other_names; name; name = name->next)
        count++;
    kl_buf_add_u64(out, count);
    for (const kl_other_name *name = kernel->candidate.other_names; name; name = name->next)
        kl_buf_add_string(out, name->text);
}

/* A library's sources are not saved, so a copy of its dispatch chooses among the instantiations
 * that are there. It gets only those that the sources would choose too. */
static bool is_built_instance(const kl_dispatch *dispatch, const kl_kernel *kernel) {
    if (dispatch->module->has_source || !dispatch->template_count ||
        !kl_ends_with(kernel->name, ">") ||
        kl_canonical_compare_start(dispatch->name, kernel->name) != KL_SAME)
        return false;
    kl_candidates one = {&(const kl_candidate *){&kernel->candidate}, 1};
    kl_clues clues = {.name = dispatch->given_count ? dispatch->name : "<>", .all = one};
    kl_error *unsettled = kl_instances_keep_settled(&one, clues);
    bool is_settled = !unsettled;
    kl_error_free(unsettled);
    return is_settled;
}

/* The choices are saved too, since another process may lack the templates' headers. */
static void add_dispatch(kl_buf *out, const kl_dispatch *dispatch) {
    kl_buf_add_string(out, dispatch->name);
    kl_buf indices = {0};
    for (size_t i = 0; i < dispatch->instances.count; i++)
        kl_buf_add_u64(&indices, kl_kernel_index(dispatch->instances.items[i]));
    for (size_t i = 0; i < dispatch->module->kernel_count; i++)
        if (is_built_instance(dispatch, dispatch->module->kernels[i]))
            kl_buf_add_u64(&indices, i + 1);
    kl_buf_add_u64(out, indices.size / sizeof(uint64_t));
    kl_buf_add(out, indices.data, indices.size);
    out->failed |= indices.failed;
    kl_buf_free(&indices);
    size_t count = 0;
    for (const kl_choice *choice = dispatch->choices; choice; choice = choice->next)
        count++;
    kl_buf_add_u64(out, count);
    for (const kl_choice *choice = dispatch->choices; choice; choice = choice->next) {
        kl_buf_add_u64(out, kl_kernel_index(choice->kernel->base));
        kl_buf_add_blob(out, choice->dtypes, choice->count * sizeof *choice->dtypes);
    }
}

static void add_alias(kl_buf *out, const kl_alias *alias) {
    const kl_kernel *kernel = alias->kernel;
    kl_buf_add_string(out, alias->name);
    kl_buf_add_u64(out, alias->signature != NULL);
    kl_buf_add_string(out, alias->signature);
    kl_buf_add_u64(out, kernel->dispatch         ? KL_SAVED_DISPATCH
                        : kernel->base != kernel ? KL_SAVED_TYPED
                                                 : KL_SAVED_KERNEL);
    if (kernel->dispatch)
        add_dispatch(out, kernel->dispatch);
    else
        kl_buf_add_u64(out, kl_kernel_index(kernel->base));
    if (kernel->base != kernel)
        kl_kernel_info_write(out, &(kl_kernel_info){kernel->symbol, kernel->signature});
}

static kl_error *add_values(kl_buf *out, kl_module *module) {
    kl_error *err = NULL;
    for (kl_code_unit *unit = module->units; unit; unit = unit->next) {
        for (size_t i = 0; !err && i < unit->first.program.variable_count; i++) {
            kl_buf value = {0};
            err = kl_code_unit_add_value(module, unit, i, &value);
            kl_buf_add_blob(out, value.data, value.size);
            out->failed |= value.failed;
            kl_buf_free(&value);
        }
    }
    return err;
}

static kl_error *add_module(kl_buf *out, kl_module *module) {
    kl_buf_add(out, KL_SAVED_MAGIC, sizeof KL_SAVED_MAGIC);
    kl_buf_add_u64(out, KL_MODULE_FORMAT);
    kl_buf_add_string(out, kl_cpu_has_fma() ? KL_SAVED_MACHINE_WITH_FMA : KL_SAVED_MACHINE);
    kl_buf_add_u64(out, KL_CPU_ABI);
    kl_buf_add_u64(out, KL_PROGRAM_FORMAT);
    add_request(out, module);
    add_placement(out, &module->placement);
    kl_buf_add_string(out, module->log);
    kl_buf_add_string(out, module->passed_over);
    kl_buf_add_string(out, module->unlinked);
    add_units(out, module);
    kl_buf_add_u64(out, module->kernel_count);
    for (size_t i = 0; i < module->kernel_count; i++)
        add_kernel(out, module->kernels[i]);
    kl_buf_add_u64(out, module->alias_count);
    for (size_t i = 0; i < module->alias_count; i++)
        add_alias(out, &module->aliases[i]);
    return add_values(out, module);
}

kl_error *kl_module_save(kl_module *module,
                         void (*write)(void *context, const void *data, size_t size),
                         void *context) {
    if (!module || !write)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_module_save needs a module and a function");
    if (module->placement.library_cpu)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot save a kernel of a library that was built for the cpu device\n"
                            "  fix: build or open the library where the kernel is needed");
    kl_buf out = {0};
    kl_module_lock(module);
    kl_error *err = add_module(&out, module);
    kl_module_unlock(module);
    kl_digest sum = kl_sha256(kl_buf_text(&out), out.size);
    kl_buf_add(&out, &sum, sizeof sum);
    if (!err && out.failed)
        err = kl_error_no_memory();
    if (!err)
        write(context, out.data, out.size);
    kl_buf_free(&out);
    return err ? kl_error_wrap(err, "cannot save the module") : NULL;
}
