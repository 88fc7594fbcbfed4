/* The builder's table registers the device code before any other initialiser runs. Its module is
 * loaded when something first needs it, and stays loaded. */
#include "cpu/runtime/code.h"

#include "base/text.h"
#include "cpu/run/device.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

/* The state of one of the table's symbols. */
typedef struct device_item {
    kl_runtime_kernel kernel;
    void *address; /* of a variable */
} device_item;

typedef struct kl_loaded_code {
    void *module;
    device_item items[];
} kl_loaded_code;

static _Atomic(kl_device_code *) codes; /* the latest first */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

void kl_runtime_add_code(kl_device_code *code, kl_device_code *earlier) {
    code->earlier = earlier;
    code->next = atomic_load(&codes);
    while (!atomic_compare_exchange_weak(&codes, &code->next, code)) {
    }
}

bool kl_runtime_is_program(void) {
    const kl_device_code *code = atomic_load(&codes);
    return code && code->is_program;
}

bool kl_runtime_is_per_thread(void) {
    const kl_device_code *code = atomic_load(&codes);
    return code && code->is_per_thread;
}

bool kl_runtime_is_unchecked(void) {
    const kl_device_code *code = atomic_load(&codes);
    return code && code->is_unchecked;
}

bool kl_runtime_ends_at_finding(void) {
    const kl_device_code *code = atomic_load(&codes);
    return code && code->is_program && code->has_every_check;
}

/* Loading */

static kl_loaded_code *loaded_of(const kl_device_code *code) {
    return __atomic_load_n(&code->loaded, __ATOMIC_ACQUIRE);
}

/* Returns the memory that a variable must use in place of its own, or NULL. */
static void *find_owner(const kl_device_code *code, const kl_device_symbol *variable) {
    for (const kl_device_code *c = code->earlier; c; c = c->earlier)
        for (size_t i = 0; i < c->symbol_count; i++)
            if (c->symbols[i].kind != KL_DEVICE_KERNEL &&
                c->symbols[i].occurrence == variable->occurrence &&
                kl_equal(c->symbols[i].symbol, variable->symbol))
                return loaded_of(c)->items[i].address;
    return variable->kind == KL_DEVICE_MANAGED ? (void *)variable->host : NULL;
}

static kl_error *import_variables(const kl_device_code *code, void *module) {
    kl_variable_import *imports = kl_calloc(code->symbol_count + 1, sizeof *imports);
    if (!imports)
        return kl_error_no_memory();
    size_t count = 0;
    for (const kl_device_symbol *s = code->symbols; s < code->symbols + code->symbol_count; s++) {
        void *owner = s->kind == KL_DEVICE_KERNEL ? NULL : find_owner(code, s);
        if (owner)
            imports[count++] =
                (kl_variable_import){s->symbol, s->occurrence, s->size, .address = owner};
    }
    kl_error *err = count ? kl_cpu_import(module, imports, count) : NULL;
    kl_free(imports);
    return err;
}

static kl_error *find_item(void *module, const kl_device_symbol *s, device_item *out) {
    kl_device *cpu = kl_cpu_device();
    if (s->kind != KL_DEVICE_KERNEL)
        return cpu->ops->variable(cpu, module, s->symbol, s->occurrence, &out->address);
    out->kernel.function = (kl_function){.device = cpu, .name = s->title};
    out->kernel.param_count = s->size;
    return kl_cpu_find_function(module, s->symbol, s->occurrence, &out->kernel.function);
}

/* Needs the lock. */
static kl_error *load(kl_device_code *code) {
    kl_error *err = code->earlier ? load(code->earlier) : NULL;
    if (err || code->loaded)
        return err;
    kl_loaded_code *loaded =
        kl_calloc(1, sizeof *loaded + code->symbol_count * sizeof(device_item));
    if (!loaded)
        return kl_error_no_memory();
    kl_device *cpu = kl_cpu_device();
    if (code->symbol_count)
        err = cpu->ops->load(cpu, code->start, (size_t)(code->end - code->start), &loaded->module);
    if (!err)
        err = import_variables(code, loaded->module);
    for (size_t i = 0; !err && i < code->symbol_count; i++)
        err = find_item(loaded->module, &code->symbols[i], &loaded->items[i]);
    if (err) {
        cpu->ops->unload(cpu, loaded->module);
        kl_free(loaded);
        return err;
    }
    __atomic_store_n(&code->loaded, loaded, __ATOMIC_RELEASE);
    return NULL;
}

static kl_error *load_once(kl_device_code *code) {
    if (loaded_of(code))
        return NULL;
    pthread_mutex_lock(&loading);
    kl_error *err = load(code);
    pthread_mutex_unlock(&loading);
    return err;
}

void kl_runtime_unload_program(void) {
    kl_device_code *code = atomic_load(&codes);
    if (!code || !code->is_program)
        return;
    pthread_mutex_lock(&loading);
    kl_loaded_code *loaded = __atomic_exchange_n(&code->loaded, NULL, __ATOMIC_ACQ_REL);
    pthread_mutex_unlock(&loading);
    if (loaded)
        kl_cpu_device()->ops->unload(kl_cpu_device(), loaded->module);
    kl_free(loaded);
}

kl_error *kl_runtime_kernel_at(kl_device_code *code, size_t index, kl_runtime_kernel **out) {
    kl_error *err = load_once(code);
    if (!err)
        *out = &loaded_of(code)->items[index].kernel;
    return err;
}

/* Returns NULL if the module cannot be loaded. The runtime's error code cannot say why, so a
 * program is told on its standard error. */
static device_item *item_at(kl_device_code *code, size_t index) {
    kl_error *err = load_once(code);
    if (err && code->is_program)
        fprintf(stderr, "kernlink: %s\n", kl_error_message(err));
    kl_error_free(err);
    return err ? NULL : &loaded_of(code)->items[index];
}

/* Lookups */

kl_runtime_kernel *kl_runtime_find_kernel(const void *stub) {
    for (kl_device_code *code = atomic_load(&codes); stub && code; code = code->next) {
        for (size_t i = 0; i < code->symbol_count; i++) {
            if (code->symbols[i].host != stub || code->symbols[i].kind != KL_DEVICE_KERNEL)
                continue;
            device_item *item = item_at(code, i);
            return item ? &item->kernel : NULL;
        }
    }
    return NULL;
}

const void *kl_runtime_stub_around(const void *address) {
    uintptr_t nearest = 0;
    for (const kl_device_code *code = atomic_load(&codes); code; code = code->next) {
        for (const kl_device_symbol *s = code->symbols; s < code->symbols + code->symbol_count;
             s++) {
            uintptr_t start = (uintptr_t)s->host;
            if (s->kind == KL_DEVICE_KERNEL && start <= (uintptr_t)address && start > nearest)
                nearest = start;
        }
    }
    return (const void *)nearest;
}

kl_extent kl_runtime_find_variable(const void *symbol) {
    for (kl_device_code *code = atomic_load(&codes); symbol && code; code = code->next) {
        for (size_t i = 0; i < code->symbol_count; i++) {
            const kl_device_symbol *s = &code->symbols[i];
            const device_item *item =
                s->host == symbol && s->kind != KL_DEVICE_KERNEL ? item_at(code, i) : NULL;
            if (item)
                return (kl_extent){(uintptr_t)item->address, s->size};
        }
    }
    return (kl_extent){0};
}

/* Before its module is loaded, only a managed variable has an address that host code can know. */
kl_extent kl_runtime_variable_around(const void *address) {
    for (const kl_device_code *code = atomic_load(&codes); code; code = code->next) {
        const kl_loaded_code *loaded = loaded_of(code);
        for (size_t i = 0; i < code->symbol_count; i++) {
            const kl_device_symbol *s = &code->symbols[i];
            const void *start = loaded                         ? loaded->items[i].address
                                : s->kind == KL_DEVICE_MANAGED ? s->host
                                                               : NULL;
            if (start && (uintptr_t)address - (uintptr_t)start < s->size)
                return (kl_extent){(uintptr_t)start, s->size};
        }
    }
    return (kl_extent){0};
}
