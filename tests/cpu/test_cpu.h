/* Compiles and launches on the cpu device directly, below the layer that checks arguments. */
#ifndef KL_TESTS_CPU_H
#define KL_TESTS_CPU_H

#include "base/text.h"
#include "check.h"
#include "cpu/run/device.h"
#include "module/module.h"

#define SOURCE(...) #__VA_ARGS__

typedef struct module {
    kl_program program;
    void *loaded;
} module;

/* An array, or if size is 0 the value at data. */
typedef struct argument {
    void *data;
    size_t size;
} argument;

#define ARRAY(array) ((argument){array, sizeof(array)})
#define VALUE(type, ...) ((argument){&(type){__VA_ARGS__}, 0})
#define ARGUMENTS(...)                                                                             \
    (argument[]) {                                                                                 \
        __VA_ARGS__, {                                                                             \
            0                                                                                      \
        }                                                                                          \
    }
#define SHAPE(blocks, threads) ((kl_launch){.grid = {blocks, 1, 1}, .block = {threads, 1, 1}})

static inline kl_request request_for(const char *source) {
    return (kl_request){.source = source, .path = KL_SOURCE_NAME, .arch = KL_ARCH_CPU};
}

static inline module module_from(const kl_request *request) {
    module m = {0};
    kl_device *cpu = kl_cpu_device();
    CHECK_OK(kl_compile(request, &m.program));
    CHECK_OK(cpu->ops->load(cpu, m.program.code, m.program.code_size, &m.loaded));
    return m;
}

static inline module module_of(const char *source, bool check) {
    kl_request request = request_for(source);
    request.check = check ? KL_CHECK_ALL : KL_CHECK_BOUNDS;
    return module_from(&request);
}

static inline void module_close(module *m) {
    kl_cpu_device()->ops->unload(kl_cpu_device(), m->loaded);
    kl_program_free(&m->program);
}

static inline kl_error *launch(const module *m, const char *symbol, kl_launch shape,
                               argument *arguments) {
    kl_device *cpu = kl_cpu_device();
    kl_function function = {.name = symbol};
    CHECK_OK(cpu->ops->function(cpu, m->loaded, symbol, &function));
    void *params[8];
    kl_extent extents[8] = {0};
    for (argument *a = arguments; a && a->data; a++, shape.param_count++) {
        params[shape.param_count] = a->size ? (void *)&a->data : a->data;
        if (a->size)
            extents[shape.param_count] = (kl_extent){(uintptr_t)a->data, a->size};
    }
    shape.params = params;
    shape.extents = extents;
    return cpu->ops->launch(cpu, &function, &shape);
}

#endif
