/* A module's __device__ and __constant__ variables. */
#include "base/text.h"
#include "launch/module.h"
#include "symbol/spelling.h"
#include "tensor/tensor.h"

struct kl_variable {
    kl_module *module;
    const char *name, *symbol;
    size_t size;
    bool is_probed;
    kl_slot element; /* once probed: as a pointer to the variable's element would have it */
    kl_variable *next;
};

static const kl_variable_info *find_symbol(const kl_program *program, const char *symbol) {
    for (size_t i = 0; i < program->variable_count; i++)
        if (kl_symbol_same(symbol, program->variables[i].symbol))
            return &program->variables[i];
    return NULL;
}

static kl_error *find_name(const kl_module *module, const char *name,
                           const kl_variable_info **out) {
    const kl_program *program = module->stateful ? &module->stateful->first.program : NULL;
    const kl_variable_info *exact = NULL, *tail = NULL;
    size_t tail_count = 0;
    kl_buf all = {0};
    for (size_t i = 0; program && i < program->variable_count; i++) {
        const kl_variable_info *info = &program->variables[i];
        kl_buf_puts(&all, i ? ", " : "");
        size_t start = all.size;
        kl_symbol_add_name(&all, info->symbol, NULL);
        const char *full = kl_buf_text(&all) + (all.failed ? 0 : start);
        if (kl_equal(info->symbol, name) || kl_name_equal(name, full))
            exact = info;
        else if (kl_name_is_tail(name, full) && ++tail_count)
            tail = info;
    }
    *out = exact ? exact : tail_count == 1 ? tail : NULL;
    kl_error *err = NULL;
    if (!*out)
        err = kl_error_new(KL_ERROR_NOT_FOUND,
                           "there is %s variable %s in %s\n  its __device__ and __constant__ "
                           "variables: %s%s",
                           tail_count ? "more than one" : "no", name, module->request.path,
                           all.size ? all.data : "none",
                           tail_count ? ""
                                      : "\n  A static or const one exists only if a kernel that is "
                                        "instantiated needs it in memory.");
    kl_buf_free(&all);
    return err;
}

static kl_error *find_variable(kl_module *module, const char *name, kl_variable **out) {
    const kl_variable_info *info = NULL;
    kl_error *err = find_name(module, name, &info);
    if (!info)
        return err;
    kl_variable *variable = module->variables;
    while (variable && !kl_symbol_same(variable->symbol, info->symbol))
        variable = variable->next;
    if (!variable) {
        kl_buf full = {0};
        kl_symbol_add_name(&full, info->symbol, NULL);
        const char *kept = full.failed ? NULL : kl_arena_strdup(&module->arena, full.data);
        kl_buf_free(&full);
        variable = kept ? kl_arena_alloc(&module->arena, 1, sizeof *variable) : NULL;
        if (!variable)
            return kl_error_no_memory();
        *variable =
            (kl_variable){module, kept, info->symbol, info->size, .next = module->variables};
        module->variables = variable;
    }
    *out = variable;
    return NULL;
}

kl_error *kl_module_variable(kl_module *module, const char *name, kl_variable **out) {
    if (!module || !name || !out)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "kl_module_variable needs a module, a name and an out");
    kl_module_lock(module);
    kl_error *err = find_variable(module, name, out);
    kl_module_unlock(module);
    return err;
}

size_t kl_variable_size(const kl_variable *variable) {
    return variable ? variable->size : 0;
}

/* Built code does not record a variable's type. The compiler tells it as the parameter of a kernel
 * that takes a pointer to it. If that fails, the element stays unknown and any dtype passes. */
static void probe_type(kl_variable *variable) {
    kl_module *module = variable->module;
    variable->is_probed = true;
    char *source = module->request.source
                       ? kl_format("%s\n\ntemplate <class _T> __global__ void __kl_type(_T *) {}\n",
                                   module->request.source)
                       : NULL;
    kl_strings names = {0};
    kl_strings_addf(&names, "__kl_type<decltype(%s)>", variable->name);
    kl_program program = {0};
    if (source)
        kl_error_free(
            kl_module_run_compiler(module, source, &names, module->placement.arch, &program));
    for (size_t i = 0; i < program.kernel_count; i++)
        if (kl_equal(program.kernels[i].symbol, program.resolved[0]))
            kl_slot_plan(program.kernels[i].signature.params, &variable->element);
    kl_program_free(&program);
    kl_strings_free(&names);
    kl_free(source);
}

/* Looser than for an argument: the sign is free, and bytes and records fit anything. */
static bool holds(kl_variable *variable, kl_dtype dtype) {
    bool is_integer = kl_dtype_is_integer(dtype);
    if (dtype.code == KL_DTYPE_RECORD || (is_integer && dtype.bits == 8))
        return true;
    if (!variable->is_probed)
        probe_type(variable);
    kl_dtype own = variable->element.dtype;
    if (dtype.code == KL_DTYPE_COMPLEX)
        dtype = (kl_dtype){KL_DTYPE_FLOAT, dtype.bits / 2, 1};
    bool both_integer = is_integer && kl_dtype_is_integer(own);
    return !own.bits || (own.bits == dtype.bits && (own.code == dtype.code || both_integer));
}

static kl_error *check(kl_variable *variable, const kl_tensor *tensor, bool is_write,
                       kl_layout *layout) {
    bool is_valid = kl_tensor_layout(tensor, layout);
    int type = is_valid ? tensor->device.type : 0;
    kl_buf expected = {0};
    if (!is_valid || !layout->is_contiguous) {
        kl_buf_puts(&expected, "a C-contiguous array");
    } else if (type != KL_MEMORY_HOST && type != KL_MEMORY_PINNED &&
               (variable->module->placement.is_cpu ||
                (type != KL_MEMORY_CUDA && type != KL_MEMORY_MANAGED))) {
        kl_buf_printf(&expected, "an array in host memory or on %s",
                      variable->module->placement.name);
    } else if (!holds(variable, tensor->dtype)) {
        kl_dtype_add_name(&expected, variable->element.dtype);
        kl_buf_puts(&expected, ", which is what it holds, or uint8 for its bytes");
    } else if (layout->size > variable->size) {
        kl_buf_printf(&expected, "at most %zu bytes, which is its size", variable->size);
    } else {
        return NULL;
    }
    kl_buf text = {0};
    kl_buf_printf(&text, "cannot %s the variable %s\n  expected: %s\n  received: ",
                  is_write ? "write" : "read", variable->name, kl_buf_text(&expected));
    kl_tensor_add_text(&text, tensor);
    kl_buf_free(&expected);
    return kl_error_from_buf(KL_ERROR_ARGUMENT, &text);
}

static kl_error *find_device(const kl_module *module, const kl_tensor *tensor,
                             const kl_layout *layout, kl_device **out) {
    kl_place place = {tensor->device.type, tensor->device.id, 0};
    if (place.type == KL_MEMORY_CUDA && place.ordinal < 0) {
        kl_error *err = kl_cuda_locate(layout->first, &place);
        if (err)
            return err;
    }
    return kl_placement_device(&module->placement,
                               place.type == KL_MEMORY_CUDA ? place.ordinal : KL_CURRENT_GPU, out);
}

static kl_error *transfer(kl_variable *variable, const kl_tensor *tensor, bool is_write) {
    kl_module *module = variable->module;
    kl_layout layout;
    kl_device *device = NULL;
    const kl_load *load = NULL;
    kl_error *err;
    if ((err = check(variable, tensor, is_write, &layout)) ||
        (err = find_device(module, tensor, &layout, &device)) ||
        (err = kl_part_load(module, module->stateful, device, &load)))
        return err;
    const kl_variable_info *info = find_symbol(load->program, variable->symbol);
    if (!info || info->size != variable->size)
        return kl_error_new(KL_ERROR_NOT_FOUND,
                            "the variable %s is not the same in the code for %s", variable->name,
                            device->arch);
    void *address = NULL, *array = (void *)layout.first;
    if ((err = device->ops->variable(device, load->code, info->symbol, &address)) || !layout.size)
        return err;
    return device->ops->copy(device, is_write ? address : array, is_write ? array : address,
                             layout.size);
}

static kl_error *transfer_locked(kl_variable *variable, const kl_tensor *tensor, bool is_write) {
    if (!variable)
        return kl_error_new(KL_ERROR_ARGUMENT, "the variable is NULL");
    kl_module_lock(variable->module);
    kl_error *err = transfer(variable, tensor, is_write);
    kl_module_unlock(variable->module);
    return err;
}

kl_error *kl_variable_write(kl_variable *variable, const kl_tensor *from) {
    return transfer_locked(variable, from, true);
}

kl_error *kl_variable_read(kl_variable *variable, const kl_tensor *into) {
    return transfer_locked(variable, into, false);
}
