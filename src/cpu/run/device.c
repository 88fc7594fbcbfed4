#include "cpu/run/device.h"

#include "base/dl.h"
#include "base/text.h"
#include "cpu/host/image.h"
#include "cpu/run/grid.h"
#include "cpu/run/print.h"
#include "cpu/run/signal.h"
#include "cpu/run/worker.h"

#include <dlfcn.h>
#include <link.h>

typedef struct module {
    char *code; /* what the image points into */
    kl_cpu_image image;
    void *library;
    uintptr_t base;
    kl_cpu_entry *entries; /* one for each of the image's symbols; filled in for kernels */
} module;

static void unload(kl_device *device, void *loaded) {
    (void)device;
    module *m = loaded;
    if (!m)
        return;
    if (m->library)
        dlclose(m->library);
    kl_cpu_image_close(&m->image);
    kl_free(m->entries);
    kl_free(m->code);
    kl_free(m);
}

static kl_error *open_module(module *m, const void *code, size_t size) {
    if (!(m->code = kl_malloc(size + 1)))
        return kl_error_no_memory();
    memcpy(m->code, code, size);
    kl_error *err = kl_cpu_image_open(m->code, size, &m->image);
    if (!err)
        err = kl_dl_open_copy(code, size, NULL, &m->library);
    if (err)
        return err;
    struct link_map *map;
    if (dlinfo(m->library, RTLD_DI_LINKMAP, &map) != 0)
        return kl_error_new(KL_ERROR_DEVICE, "%s", dlerror());
    m->base = map->l_addr;
    if (!(m->entries = kl_calloc(m->image.count, sizeof *m->entries)))
        return kl_error_no_memory();
    for (size_t i = 0; i < m->image.count; i++) {
        const kl_cpu_symbol *symbol = &m->image.symbols[i];
        if (symbol->descriptor)
            m->entries[i] = (kl_cpu_entry){(void (*)(void))(m->base + symbol->address),
                                           (const kl_cpu_kernel *)(m->base + symbol->descriptor),
                                           m->library, m->base, &m->image};
    }
    return NULL;
}

static kl_error *load(kl_device *device, const void *code, size_t size, void **loaded) {
    module *m = kl_calloc(1, sizeof *m);
    kl_error *err = m ? open_module(m, code, size) : kl_error_no_memory();
    if (err) {
        unload(device, m);
        return kl_error_wrap(err, "cannot load the module on the cpu device");
    }
    *loaded = m;
    return NULL;
}

kl_error *kl_cpu_find_function(void *loaded, const char *name, size_t occurrence,
                               kl_function *out) {
    module *m = loaded;
    const kl_cpu_symbol *symbol = kl_cpu_image_find_nth(&m->image, name, occurrence);
    if (!symbol || !symbol->descriptor)
        return kl_error_new(KL_ERROR_NOT_FOUND, "the module has no kernel %s", name);
    kl_cpu_entry *entry = &m->entries[symbol - m->image.symbols];
    unsigned long bound = entry->descriptor->max_threads;
    out->handle = entry;
    out->max_threads = bound && bound < KL_CPU_MAX_THREADS ? (uint32_t)bound : KL_CPU_MAX_THREADS;
    out->static_shared = (uint32_t)symbol->static_shared;
    return NULL;
}

static kl_error *find_function(kl_device *device, void *loaded, const char *name,
                               kl_function *out) {
    (void)device;
    if (kl_cpu_image_find_nth(&((module *)loaded)->image, name, 1))
        return kl_error_new(KL_ERROR_NOT_FOUND,
                            "two sources each define a static kernel of that name, and the cpu "
                            "device cannot tell them apart\n  fix: rename one");
    return kl_cpu_find_function(loaded, name, 0, out);
}

/* Returns the variable of this name, or NULL. occurrence counts among variables that share the
 * name. */
static kl_cpu_symbol *variable_named(module *m, const char *name, size_t occurrence) {
    kl_cpu_symbol *symbol = kl_cpu_image_find_nth(&m->image, name, occurrence);
    return symbol && symbol->type == STT_OBJECT ? symbol : NULL;
}

static kl_error *find_variable(kl_device *device, void *loaded, const char *name, size_t occurrence,
                               void **address) {
    (void)device;
    module *m = loaded;
    const kl_cpu_symbol *symbol = variable_named(m, name, occurrence);
    if (!symbol)
        return kl_error_new(KL_ERROR_NOT_FOUND, "the module has no variable %s", name);
    *address = (void *)(m->base + symbol->address);
    return NULL;
}

/* Each symbol gets its new address too, for the checks of memory accesses. */
kl_error *kl_cpu_import(void *loaded, const kl_variable_import *imports, size_t count) {
    module *m = loaded;
    void **targets =
        kl_calloc(kl_elf_symbol_table(&m->image.elf, SHT_SYMTAB).count, sizeof *targets);
    if (!targets)
        return kl_error_no_memory();
    for (size_t i = 0; i < count; i++) {
        kl_cpu_symbol *symbol = variable_named(m, imports[i].symbol, imports[i].occurrence);
        if (symbol) {
            targets[symbol->index] = imports[i].address;
            symbol->address = (uintptr_t)imports[i].address - m->base;
        }
    }
    m->image.has_imports = true;
    kl_error *err = kl_host_import(&m->image.elf, m->base, targets);
    kl_free(targets);
    return err;
}

typedef struct transfer {
    void *to;
    const void *from;
    size_t size;
} transfer;

static void move_bytes(void *argument) {
    const transfer *t = argument;
    memmove(t->to, t->from, t->size);
}

/* A const variable lies in read-only pages. */
static kl_error *copy(kl_device *device, void *to, const void *from, size_t size) {
    (void)device;
    if (!size)
        return NULL;
    uintptr_t address;
    kl_signals_begin();
    int number = kl_signals_guard(move_bytes, &(transfer){to, from, size}, &address);
    kl_signals_end();
    if (number)
        return kl_error_new(KL_ERROR_DEVICE,
                            "cannot copy %zu bytes: the memory is read-only or not there\n"
                            "  fix: if this is a variable, declare it without const",
                            size);
    return NULL;
}

kl_error *kl_cpu_check_launch(const kl_function *function, const kl_launch *launch) {
    if (launch->cluster[0] > 1 || launch->cluster[1] > 1 || launch->cluster[2] > 1)
        return kl_error_new(KL_ERROR_DEVICE,
                            "cannot launch %s: the cpu device has no thread block clusters\n"
                            "  fix: launch it without a cluster, or on a GPU",
                            function->name);
    return NULL;
}

static kl_error *run(kl_device *device, kl_function *function, const kl_launch *launch) {
    (void)device;
    kl_buf printed = {0};
    kl_error *err = kl_cpu_check_launch(function, launch);
    if (!err)
        err = kl_cpu_grid_run(function->handle, function->name, launch, NULL, &printed);
    kl_cpu_print_flush(&printed);
    return err;
}

kl_device *kl_cpu_device(void) {
    static const kl_device_ops ops = {.load = load,
                                      .unload = unload,
                                      .function = find_function,
                                      .variable = find_variable,
                                      .copy = copy,
                                      .copy_now = copy,
                                      .launch = run};
    static kl_device device = {
        .ops = &ops, .ordinal = -1, .name = "cpu", .arch = "cpu", .max_shared = KL_CPU_MAX_SHARED};
    return &device;
}
