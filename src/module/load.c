/* Loads a unit on a device, with its imports and saved values, and finds a kernel's function. */
#include "base/text.h"
#include "base/trace.h"
#include "check/rewrite.h"
#include "cpu/run/device.h"
#include "image/binary.h"
#include "image/unpack.h"
#include "module/module.h"
#include "toolkit/driver.h"

static kl_error *list_imports(kl_module *module, const kl_code_unit *unit, kl_device *device,
                              kl_load *load) {
    const kl_program *program = load->program;
    load->imports = kl_arena_alloc(&module->arena, program->variable_count, sizeof *load->imports);
    kl_error *err = load->imports ? NULL : kl_error_no_memory();
    for (size_t i = 0; !err && i < program->variable_count; i++) {
        const kl_variable_info *info = &program->variables[i];
        kl_variable_import import = {info->symbol, kl_program_count_equal_before(program, info),
                                     .size = info->size};
        kl_code_unit *owner = NULL;
        const kl_load *first = NULL;
        if ((err = kl_code_unit_find_owner(unit, program, i, &owner)) || !owner ||
            (err = kl_code_unit_load(module, owner, device, &first)))
            continue;
        if (owner->code_owner && !first->is_borrowed)
            err = kl_refuse_variable(info->symbol,
                                     "it is in device code that kernlink did not compile");
        else if (import.occurrence && device->ordinal >= 0) /* the driver knows only names */
            err = kl_refuse_variable(info->symbol, "several files have one of that name");
        else
            err = kl_load_address(first, program, i, &import.address);
        load->imports[load->import_count++] = import;
    }
    return err;
}

/* Only kernlink writes a module's __constant__ variables, and it writes each copy too. A library's
 * host code writes its own, so there the copies are filled at each launch. */
static kl_error *finish_imports(kl_load *load, kl_device *device, bool is_library) {
    if (device->ordinal < 0)
        return kl_cpu_import(load->code, load->imports, load->import_count);
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < load->import_count; i++) {
        kl_variable_import *import = &load->imports[i];
        if (import->needs_copy)
            err = device->ops->variable(device, load->code, import->symbol, 0, &import->copy);
        if (!err && import->needs_copy && !is_library)
            err = device->ops->copy_now(device, import->copy, import->address, import->size);
    }
    return err;
}

enum { LARGEST_REMEMBERED = 64 * 1024 };

kl_error *kl_load_read_value(const kl_code_unit *unit, const kl_load *load, size_t index,
                             bool waits, char *to) {
    const kl_device_ops *ops = load->device->ops;
    void *address = NULL;
    kl_error *err = kl_load_address(load, &unit->first.program, index, &address);
    return err ? err
               : (waits ? ops->copy : ops->copy_now)(load->device, to, address,
                                                     unit->first.program.variables[index].size);
}

static kl_error *write_preset(const kl_code_unit *unit, const kl_load *load, size_t index) {
    size_t size = unit->first.program.variables[index].size;
    char *value = kl_malloc(size + 1);
    void *address = NULL;
    kl_error *err =
        value ? kl_load_read_value(unit, load, index, false, value) : kl_error_no_memory();
    /* A variable that has that value already may be const, in memory that cannot be written. */
    if (!err && memcmp(value, unit->presets[index], size) != 0 &&
        !(err = kl_load_address(load, &unit->first.program, index, &address)))
        err = load->device->ops->copy_now(load->device, address, unit->presets[index], size);
    kl_free(value);
    return err;
}

/* A variable may start as an address, which each load works out for itself. So the first value of
 * whatever could be a table of pointers is remembered, and is not saved while it lasts. */
static kl_error *start_values(kl_module *module, const kl_code_unit *unit, kl_load *load) {
    const kl_program *program = &unit->first.program;
    load->first_values = kl_arena_alloc(&module->arena, program->variable_count, sizeof(char *));
    kl_error *err = load->first_values ? NULL : kl_error_no_memory();
    for (size_t i = 0; !err && !load->is_borrowed && i < program->variable_count; i++) {
        size_t size = program->variables[i].size;
        if (size % sizeof(void *) == 0 && size <= LARGEST_REMEMBERED &&
            kl_code_unit_owns(unit, i)) {
            char *value = kl_arena_alloc(&module->arena, size, 1);
            kl_error *unread = value ? kl_load_read_value(unit, load, i, false, value) : NULL;
            load->first_values[i] = unread ? NULL : value;
            kl_error_free(unread);
        }
        if (unit->presets && unit->presets[i])
            err = write_preset(unit, load, i);
    }
    return err;
}

static kl_error *find_build(kl_module *module, kl_code_unit *unit, const char *arch,
                            kl_build **out) {
    kl_build *found = &unit->first;
    while (found && !module->placement.arch_is_fixed && !kl_equal(found->arch, arch))
        found = found->next;
    /* A module that was saved on another machine has the images that suited that one. */
    for (kl_build *other = &unit->first; !found && unit->is_built && other; other = other->next)
        found = kl_fatbin_entry_fits(&other->image, kl_arch_number(arch), kl_driver_version())
                    ? other
                    : NULL;
    if (!found && unit->is_built)
        return kl_error_new(
            KL_ERROR_DEVICE,
            "%s has no code of this kernel for %s\n  fix: build it for that GPU too",
            module->request.path, arch);
    if (!found) {
        found = kl_calloc(1, sizeof *found);
        kl_error *err =
            found ? kl_code_unit_build(module, unit, arch, found) : kl_error_no_memory();
        if (err) {
            kl_free(found);
            return err;
        }
        found->next = unit->first.next;
        unit->first.next = found;
    }
    *out = found;
    return NULL;
}

/* Gives the build's code, with the load's imports in it if it is for a GPU. */
static kl_error *read_code(const kl_code_unit *unit, const kl_build *build, const kl_device *device,
                           kl_load *load, kl_buf *storage, kl_reader *out) {
    *out = kl_reader_over(build->program.code, build->program.code_size);
    kl_error *err = unit->is_built ? kl_fatbin_unpack(&build->image, storage, out) : NULL;
    if (err || !load->import_count || device->ordinal < 0)
        return err;
    if (out->data != storage->data)
        kl_buf_add(storage, out->data, out->size);
    *out = kl_reader_over(storage->data, storage->size);
    if (storage->failed)
        return kl_error_no_memory();
    return kl_is_cubin(out->data, out->size)
               ? kl_cubin_import(storage, load->imports, load->import_count)
               : kl_error_new(KL_ERROR_COMPILE,
                              "it is PTX, as for a GPU that is newer than the compiler, and PTX "
                              "cannot share the variables of earlier code");
}

/* A library's own load is borrowed if it has variables, since the library's host code uses them. */
static kl_error *load_build(kl_module *module, const kl_code_unit *unit, const kl_build *build,
                            kl_device *device, kl_load *load) {
    kl_buf storage = {0};
    kl_reader bytes = {0};
    kl_error *err = list_imports(module, unit, device, load);
    bool is_listed = module->placement.library_cpu != NULL; /* the module has no code */
    if (!err && !is_listed)
        err = read_code(unit, build, device, load, &storage, &bytes);
    if (!err && unit->code_owner && (build->program.variable_count || is_listed))
        err = unit->code_owner->share_code(unit->code_owner, device, &storage, load);
    load->is_borrowed = load->code != NULL;
    load->is_checked = !err && device->ordinal >= 0 && kl_code_is_checked(bytes);
    if (!err && !load->is_borrowed) {
        kl_trace("load: %zu bytes on %s", bytes.size, device->name);
        err = device->ops->load(device, bytes.data, bytes.size, &load->code);
    }
    kl_buf_free(&storage);
    if (err)
        return err;
    load->device = device;
    if (load->import_count)
        err = finish_imports(load, device, unit->code_owner != NULL);
    if (!err)
        err = start_values(module, unit, load);
    if (err && !load->is_borrowed)
        device->ops->unload(device, load->code);
    return err;
}

/* A second load would start the variables afresh, and hide what was written to the first. */
static kl_error *check_variables_stay(const kl_module *module, const kl_code_unit *unit,
                                      const kl_device *device) {
    for (size_t i = 0; unit->first.program.variable_count && i < KL_MAX_DEVICES; i++) {
        kl_device *holder = unit->loads[i].device;
        if (!holder || (holder->ordinal != device->ordinal && i != device->index))
            continue;
        kl_error *ended = kl_cuda_check_alive(holder);
        kl_error *err = kl_error_new(
            KL_ERROR_DEVICE, "the variables of %s %s on %s\n  fix: %s", module->request.path,
            ended ? "were lost in the reset or destruction of their CUDA context"
                  : "are in another CUDA context",
            holder->name,
            ended ? "compile or load it again, and set them again"
                  : "compile or load it once for each context, or " KL_ONE_CONTEXT_FIX);
        kl_error_free(ended);
        return err;
    }
    return NULL;
}

kl_error *kl_code_unit_load(kl_module *module, kl_code_unit *unit, kl_device *device,
                            const kl_load **out) {
    kl_load *load = &unit->loads[device->index];
    if (load->device != device) {
        kl_build *found = NULL;
        kl_error *err = kl_cuda_check_alive(device);
        if (!err)
            err = check_variables_stay(module, unit, device);
        if (!err)
            err = find_build(module, unit, device->arch, &found);
        if (err || !found)
            return err ? err : kl_error_no_memory();
        kl_load fresh = {.program = &found->program};
        if ((err = load_build(module, unit, found, device, &fresh)))
            return kl_error_wrap(unit->is_addition ? kl_refuse_sharing(err) : err,
                                 "cannot load %s, built for %s", module->request.path, found->arch);
        *load = fresh;
    }
    *out = load;
    return NULL;
}

static bool same_layout(const kl_signature *a, const kl_signature *b) {
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++) {
        const kl_param *p = &a->params[i], *q = &b->params[i];
        same = p->size == q->size && p->is_pointer == q->is_pointer && p->element == q->element &&
               p->element_size == q->element_size && p->is_const == q->is_const;
    }
    return same;
}

/* The code may come from another compile than the one in which the kernel was found. */
static kl_error *find_function(kl_kernel *kernel, kl_device *device, kl_function **out) {
    kl_module *module = kernel->module;
    const kl_load *load = NULL;
    kl_error *err = kl_code_unit_load(module, kernel->unit, device, &load);
    if (err || !load)
        return err ? err : kl_error_no_memory();
    const kl_kernel_info *info = kl_program_kernel(load->program, kernel->symbol);
    if (!info && kernel->unit->is_built)
        return kl_error_new(KL_ERROR_DEVICE, "its code for %s does not have this kernel",
                            device->arch);
    if (!info || !same_layout(&info->signature, &kernel->signature))
        return kl_error_new(
            KL_ERROR_COMPILE,
            "%s is not the same kernel now that it is compiled for %s; a header has "
            "changed, or its parameters depend on the architecture\n  fix: compile "
            "the module again, with device=\"%s\"",
            kernel->title, device->arch, device->name);
    kl_function *function = kl_arena_alloc(&module->arena, 1, sizeof *function);
    if (!function)
        return kl_error_no_memory();
    err = device->ops->function(device, load->code, info->symbol, function);
    if (!err && load->is_checked)
        err = kl_cuda_find_checks(device, load->code, info->symbol, function);
    function->device = device;
    function->name = kernel->title;
    function->imports = load->imports;
    function->import_count = kernel->unit->code_owner ? load->import_count : 0;
    if (!err)
        *out = function;
    return err;
}

kl_error *kl_kernel_prepare(kl_kernel *kernel, kl_device *device, kl_function **out) {
    _Atomic(kl_function *) *ready = &kernel->functions[device->index];
    kl_error *err = NULL;
    kl_module_lock(kernel->module);
    *out = atomic_load(ready);
    if ((!*out || (*out)->device != device) && !(err = find_function(kernel, device, out)))
        atomic_store(ready, *out);
    kl_module_unlock(kernel->module);
    return err;
}
