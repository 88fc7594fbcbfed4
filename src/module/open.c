/* Opens a module: reads its inputs, and makes its first compile. */
#include "module/module.h"

static kl_error *find_each(kl_module *module, const kl_strings *names) {
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < names->count; i++) {
        kl_kernel *kernel = NULL;
        err = kl_module_kernel(module, names->items[i], &kernel);
        if (!err && kernel->dispatch)
            err = kl_error_new(
                KL_ERROR_NOT_FOUND,
                "one of the names, %s, is a template; give all its arguments, as in %s<float>",
                names->items[i], names->items[i]);
    }
    return err;
}

static kl_error *fill(kl_module *module, const kl_input *inputs, size_t count,
                      const kl_compile_opts *opts) {
    kl_strings names = {0}, none = {0};
    kl_error *err = kl_request_fill(opts, &module->request, &names);
    if (!err)
        err = kl_module_take_inputs(module, inputs, count, opts);
    if (!err && module->request.piece_count)
        err = kl_code_unit_add(module, module->has_source ? &names : &none);
    /* An archive's finished members stay usable if its relocatable ones cannot be linked. */
    if (kl_error_code(err) == KL_ERROR_COMPILE && count == 1 && module->kernel_count) {
        module->unlinked = kl_arena_strdup(&module->arena, kl_error_message(err));
        kl_error_free(err);
        err = NULL;
    }
    if (!err)
        err = find_each(module, &names);
    kl_strings_free(&names);
    return err;
}

static kl_error *open_module(const kl_input *inputs, size_t count, const kl_compile_opts *given,
                             kl_code_owner *code_owner, kl_module **out) {
    kl_compile_opts opts;
    kl_error *err = kl_opts_copy(given, "kl_compile_opts", sizeof opts, &opts);
    if (err)
        return err;
    kl_module *module = kl_module_new();
    if (!module)
        return kl_error_no_memory();
    module->code_owner = code_owner;
    size_t failures = kl_alloc_failures();
    err = kl_error_if_alloc_failed(fill(module, inputs, count, &opts), failures);
    if (err)
        kl_module_close(module);
    else
        *out = module;
    return err;
}

kl_error *kl_module_open(const kl_input *inputs, size_t count, const kl_compile_opts *opts,
                         kl_module **out) {
    if (!inputs || !count || !out)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "kl_module_open needs at least one input, and an out");
    return open_module(inputs, count, opts, NULL, out);
}

kl_error *kl_module_open_in_library(const kl_input *input, kl_code_owner *code_owner,
                                    kl_module **out) {
    return open_module(input, 1, NULL, code_owner, out);
}

kl_error *kl_module_open_listed(const char *path, const kl_build *build, kl_code_owner *code_owner,
                                kl_device *device, kl_module **out) {
    kl_module *module = kl_module_new();
    if (!module)
        return kl_error_no_memory();
    module->request.path = path;
    module->code_owner = code_owner;
    module->placement = (kl_placement){.is_cpu = true,
                                       .library_cpu = device,
                                       .ordinal = KL_CURRENT_GPU,
                                       .name = "cpu",
                                       .arch = build->arch};
    kl_code_unit *unit = module->units = kl_calloc(1, sizeof *unit);
    if (unit)
        *unit = (kl_code_unit){.is_built = true, .code_owner = code_owner, .first = *build};
    bool ok = unit != NULL;
    for (size_t i = 0; ok && i < build->program.kernel_count; i++)
        ok = kl_module_adopt(module, unit, &build->program.kernels[i]) != NULL;
    if (!ok) {
        kl_module_close(module);
        return kl_error_no_memory();
    }
    kl_module_sort_kernels(module, 0);
    *out = module;
    return NULL;
}

kl_error *kl_module_compile(const char *source, const kl_compile_opts *opts, kl_module **out) {
    if (!source || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_module_compile needs a source and an out");
    return kl_module_open(&(kl_input){NULL, source, strlen(source)}, 1, opts, out);
}

kl_error *kl_module_load(const char *path, const kl_compile_opts *opts, kl_module **out) {
    if (!path || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_module_load needs a path and an out");
    return kl_module_open(&(kl_input){path, NULL, 0}, 1, opts, out);
}
