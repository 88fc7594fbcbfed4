/* Learns the types of a kernel's parameters from a compile with debug information. For a GPU that
 * compile stops at PTX, so it needs no link, and the assembler's limits on registers and shared
 * memory cannot fail code that is not optimised. */
#include "module/debug_types.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/link.h"
#include "compile/nearest.h"
#include "compile/options.h"

typedef struct job {
    const char *symbol;
    bool *compiler_ran;
    kl_arena *arena;
    kl_debug_types types;
    size_t inexact_count; /* of the sources that have the symbol under a private name */
} job;

/* An optimising debug compile leaves the parameters out, and -G has warnings of its own. */
static void add_options(const kl_strings *given, kl_strings *out) {
    kl_option option;
    for (const char *const *at = kl_strings_argv(given); kl_option_next(&at, &option);)
        if (!(option.entry->traits & KL_DEBUG_SKIPS))
            kl_option_add_items(&option, out);
    kl_strings_add(out, "-G");
}

static void read_program(job *j, const kl_program *program) {
    kl_debug_types types =
        kl_debug_types_read(j->arena, program->code, program->code_size, j->symbol);
    j->inexact_count += types.is_found && !types.is_exact;
    if (types.is_found)
        j->types = types.is_exact || j->inexact_count == 1 ? types : (kl_debug_types){0};
}

static kl_error *compile_for_cpu(job *j, const kl_request *request) {
    kl_program program = {0};
    kl_error *err = kl_compile(request, &program);
    *j->compiler_ran |= !program.from_cache;
    if (!err)
        read_program(j, &program);
    kl_program_free(&program);
    return err;
}

/* nvcc describes no __grid_constant__ parameter that the kernel never uses, so the word is defined
 * away. It changes neither a layout nor a symbol. */
static kl_error *compile_source(job *j, kl_request request) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    kl_buf source = {0};
    kl_buf_puts(&source, "#undef __grid_constant__\n#define __grid_constant__\n#line 1\n");
    kl_buf_puts(&source, request.source + (kl_starts_with(request.source, byte_order_mark)
                                               ? strlen(byte_order_mark)
                                               : 0));
    request.source = kl_buf_text(&source);
    kl_program program = {0};
    kl_error *err = source.failed ? kl_error_no_memory()
                                  : kl_compile_source(&request, j->compiler_ran, &program);
    if (!err && program.refusal == KL_REFUSAL_UNLINKED) {
        kl_program_free(&program);
        request.relocatable = true;
        err = kl_compile_source(&request, j->compiler_ran, &program);
    }
    if (!err && program.refusal)
        err = kl_error_new(KL_ERROR_COMPILE, "%s", program.reason);
    if (!err)
        read_program(j, &program);
    kl_program_free(&program);
    kl_buf_free(&source);
    return err;
}

static kl_error *try_name(void *context, const kl_request *request, bool *has) {
    kl_program program = {0};
    kl_error *err = kl_compile_source(request, ((job *)context)->compiler_ran, &program);
    *has = !program.refusal;
    kl_program_free(&program);
    return err;
}

static kl_error *compile_pieces(job *j, const kl_request *request) {
    kl_strings *names = kl_calloc(request->piece_count, sizeof *names);
    if (!names)
        return kl_error_no_memory();
    kl_error *err = kl_share_names(request, try_name, j, names);
    for (size_t i = 0; i < request->piece_count; i++) {
        if (!err && request->pieces[i].is_source && !j->types.is_exact)
            err = compile_source(j, kl_request_for_piece(request, &request->pieces[i], names[i]));
        kl_strings_free(&names[i]);
    }
    kl_free(names);
    return err;
}

static kl_error *compile(job *j, const kl_request *request) {
    if (kl_equal(request->arch, KL_ARCH_CPU))
        return compile_for_cpu(j, request);
    return request->source ? compile_source(j, *request) : compile_pieces(j, request);
}

static kl_error *compile_debug_types(const kl_request *request, const char *symbol,
                                     bool *compiler_ran, kl_arena *arena, kl_debug_types *out) {
    size_t failures = kl_alloc_failures();
    job j = {.symbol = symbol, .compiler_ran = compiler_ran, .arena = arena};
    bool is_cpu = kl_equal(request->arch, KL_ARCH_CPU);
    kl_request debug = *request;
    debug.options = (kl_strings){0};
    debug.output = is_cpu ? request->output : KL_OUTPUT_PTX;
    debug.relocatable |= request->lto;
    debug.lto = false;
    add_options(&request->options, &debug.options);
    kl_error *err = compile(&j, &debug);
    kl_nearest nearest;
    if (!is_cpu && kl_nearest_may_help(&debug, err, &nearest)) {
        kl_error_free(err);
        debug.arch = nearest.arch;
        err = compile(&j, &debug);
    }
    /* NVIDIA's compilers drop the body of a struct whose members no code names, as when a kernel
     * casts the pointer. The flag that keeps it is undocumented, so it is used only then. */
    if (!err && !is_cpu && j.types.lacks_a_struct) {
        job again = {.symbol = symbol, .compiler_ran = compiler_ran, .arena = arena};
        kl_strings_add(&debug.options, "-Xcudafe=--no_remove_unneeded_entities");
        err = compile(&again, &debug);
        j.types = again.types.is_found ? again.types : j.types;
        if (kl_error_code(err) == KL_ERROR_COMPILE) {
            kl_error_free(err);
            err = NULL;
        }
    }
    kl_strings_free(&debug.options);
    if (!(err = kl_error_if_alloc_failed(err, failures)))
        *out = j.types;
    return err;
}

kl_error *kl_code_unit_debug_types(kl_module *module, const kl_code_unit *unit, const char *symbol,
                                   kl_debug_types *out) {
    *out = (kl_debug_types){0};
    if (unit->is_built || !module->has_source)
        return NULL;
    const char *changed = kl_program_changed_header(&unit->first.program);
    if (changed && !kl_is_file(changed)) /* the source is no longer at hand */
        return NULL;
    kl_request request = module->request;
    request.names = unit->names;
    request.arch = unit->first.arch;
    kl_arena arena = {0};
    kl_error *err = kl_module_check_headers(module);
    if (!err)
        err = compile_debug_types(&request, symbol, &module->compiler_ran, &arena, out);
    if (!err)
        kl_arena_adopt(&module->arena, &arena);
    kl_arena_free(&arena);
    /* A saved module must run where there is no compiler, or its headers are not. */
    if (!module->is_restored || kl_error_code(err) == KL_ERROR_NO_MEMORY)
        return err;
    kl_error_free(err);
    return NULL;
}

kl_error *kl_kernel_learn_types(kl_kernel *kernel) {
    kl_module *module = kernel->module;
    kl_debug_types types = {0};
    kl_module_lock(module);
    kl_error *err = kl_code_unit_debug_types(module, kernel->base->unit, kernel->symbol, &types);
    kl_library_link library = module->library;
    kl_module_unlock(module);
    if (library.read_types) /* a library's lock comes before its module's */
        err = library.read_types(library.context, kernel->symbol, &types);
    if (!err && types.is_found && types.count != kernel->signature.count)
        err = kl_error_new(KL_ERROR_COMPILE, "the compiler describes %zu of its %zu parameters",
                           types.count, kernel->signature.count);
    kl_callee callee = kl_kernel_callee(kernel);
    if (!err)
        kl_callee_take_types(&callee, types);
    return err;
}

kl_error *kl_kernel_judge(kl_kernel *kernel, size_t index, const kl_arg *arg, kl_fault fault) {
    kl_callee callee = kl_kernel_callee(kernel);
    bool needs_type = kl_slot_needs_type(&kernel->slots[index], arg, fault);
    return kl_callee_judge(&callee, index, arg, fault,
                           needs_type ? kl_kernel_learn_types(kernel) : NULL);
}
