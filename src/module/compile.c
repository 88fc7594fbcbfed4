/* Runs the compiler for a module. */
#include "cpu/compile/compile.h"
#include "base/text.h"
#include "cpu/compile/options.h"
#include "module/module.h"
#include "symbol/spelling.h"

kl_error *kl_compile(const kl_request *request, kl_program *out) {
    size_t failures = kl_alloc_failures();
    kl_program program = {0};
    kl_error *err = kl_equal(request->arch, KL_ARCH_CPU) ? kl_cpu_compile(request, &program)
                                                         : kl_gpu_compile(request, &program);
    if (!err && program.refusal)
        err = kl_error_new(KL_ERROR_NOT_FOUND, "%s", program.reason);
    err = kl_error_if_alloc_failed(err, failures);
    if (err)
        kl_program_free(&program);
    else
        *out = program;
    return err;
}

kl_error *kl_module_check_headers(const kl_module *module) {
    const char *changed =
        module->compiled ? kl_program_changed_header(&module->compiled->first.program) : NULL;
    return changed
               ? kl_error_new(KL_ERROR_COMPILE,
                              "%s is not as it was when the module was compiled\n  fix: compile "
                              "or load the source again",
                              changed)
               : NULL;
}

kl_error *kl_module_run_compiler(kl_module *module, const kl_request *request, kl_program *out) {
    kl_error *err = request->names.failed ? kl_error_no_memory() : kl_module_check_headers(module);
    if (!err && !(err = kl_compile(request, out)))
        module->compiler_ran |= !out->from_cache;
    if (module->is_restored && kl_error_code(err) == KL_ERROR_COMPILE)
        return kl_error_append(
            err,
            "\n  The module was saved or pickled without this code for %s. To "
            "have it there, list the kernel in names=, and give the GPU as arch=",
            request->arch);
    return err;
}

void kl_code_owner_give_types(kl_code_owner *code_owner, kl_program *program) {
    for (size_t i = 0; code_owner && i < program->kernel_count; i++) {
        kl_kernel_info *kernel = &program->kernels[i];
        const kl_signature *known = code_owner->signature(code_owner, kernel->symbol);
        if (known && kl_signature_has_sizes(known, &kernel->signature))
            kernel->signature = *known;
    }
}

/* Variables are shared by symbol. Two compilers agree on those of a named namespace, but may not on
 * those of a function, a template or an anonymous namespace. */
static bool is_spelled_one_way(const char *symbol) {
    return !kl_starts_with_any(symbol, "_ZZ _ZG") && !strstr(symbol, "_GLOBAL__N") &&
           !kl_symbol_is_instance(symbol);
}

kl_error *kl_code_unit_build(kl_module *module, const kl_code_unit *unit, const char *arch,
                             kl_build *out) {
    out->arch = arch;
    kl_request request = module->request;
    request.names = unit->names;
    request.arch = arch;
    bool any_compiler_suits = true;
    for (const kl_code_unit *older = unit->next; older; older = older->next) {
        const kl_program *program = &older->first.program;
        if (!module->placement.is_cpu || !program->variable_count)
            continue;
        request.imports = true;
        request.cpu_compiler = kl_cpu_compiler_of(program->code, program->code_size);
        for (size_t i = 0; i < program->variable_count; i++)
            any_compiler_suits &= is_spelled_one_way(program->variables[i].symbol);
    }
    kl_error *err = kl_module_run_compiler(module, &request, &out->program);
    bool is_refused =
        kl_error_code(err) == KL_ERROR_COMPILE || kl_error_code(err) == KL_ERROR_NOT_FOUND;
    if (is_refused && request.cpu_compiler && any_compiler_suits) {
        kl_error_free(err);
        request.cpu_compiler = NULL;
        err = kl_module_run_compiler(module, &request, &out->program);
    }
    if (err)
        return err;
    kl_module_add_to_log(module, out->program.log);
    kl_code_owner_give_types(unit->code_owner, &out->program);
    if (out->program.compiler == KL_COMPILER_NVCC) /* NVRTC would only refuse again */
        module->request.compiler = KL_COMPILER_NVCC;
    return NULL;
}
