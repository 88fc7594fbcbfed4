#include "compile/built.h"

#include "base/text.h"
#include "compile/probe.h"
#include "image/cubin.h"
#include "symbol/demangle.h"
#include "tensor/dtype.h"

bool kl_param_complete(kl_param *param) {
    if (param->element != KL_CLASS_RECORD || param->element_size)
        return true;
    kl_buf name = {0};
    kl_type_add_element(&name, param->type);
    kl_dtype dtype;
    bool known = kl_dtype_of_cuda_type(kl_buf_text(&name), &dtype);
    if (known) {
        size_t size = param->element_size = kl_dtype_size(dtype);
        bool is_32a = strstr(name.data, "_32a") != NULL;
        param->element_align = dtype.lanes == 3 ? size / 3 : size > 16 && !is_32a ? 16 : size;
        param->size = param->is_pointer ? sizeof(void *) : size;
    }
    kl_buf_free(&name);
    return known;
}

/* A mangled name does not say what a struct's or an enum's name stands for, nor what a type that
 * depends on a template argument came to. Only CUDA's own structs are known by name. */
static bool is_known(kl_param *param, size_t size) {
    return kl_param_complete(param) && param->size == size;
}

static void read_signature(kl_arena *arena, const kl_cubin_kernel *kernel, kl_signature *out) {
    char *text = kl_demangle(kernel->symbol);
    kl_buf name = {0}, params = {0};
    kl_split_function(text ? text : "", &name, &params);
    kl_signature named = {0};
    kl_signature_parse(arena, kl_buf_text(&params), &named);
    out->params = kl_arena_alloc(arena, kernel->param_count, sizeof *out->params);
    out->count = out->params ? kernel->param_count : 0;
    for (size_t i = 0; i < out->count; i++) {
        if (named.count == out->count && is_known(&named.params[i], kernel->param_sizes[i]))
            out->params[i] = named.params[i];
        out->params[i].size = kernel->param_sizes[i];
    }
    kl_buf_free(&name);
    kl_buf_free(&params);
    kl_free(text);
}

kl_error *kl_program_from_cubin(const void *data, size_t size, kl_program *program, unsigned *sm) {
    kl_arena *arena = &program->arena;
    kl_cubin cubin;
    program->log = "";
    program->code = kl_arena_copy(arena, data, size);
    program->code_size = size;
    if (!program->code)
        return kl_error_no_memory();
    kl_error *err = kl_cubin_read(arena, program->code, size, &cubin);
    if (err)
        return err;
    program->kernels = kl_arena_alloc(arena, cubin.kernel_count, sizeof *program->kernels);
    program->variables = kl_arena_alloc(arena, cubin.variable_count, sizeof *program->variables);
    for (size_t i = 0; !arena->failed && i < cubin.kernel_count; i++) {
        kl_kernel_info *kernel = &program->kernels[program->kernel_count++];
        kernel->symbol = cubin.kernels[i].symbol;
        read_signature(arena, &cubin.kernels[i], &kernel->signature);
    }
    for (size_t i = 0; !arena->failed && i < cubin.variable_count; i++)
        if (!kl_probe_identify(cubin.variables[i].symbol, NULL, NULL))
            program->variables[program->variable_count++] =
                (kl_variable_info){cubin.variables[i].symbol, cubin.variables[i].size};
    if (sm)
        *sm = cubin.sm;
    return arena->failed ? kl_error_no_memory() : NULL;
}
