/* A library that was built for the cpu device. It has a runtime of its own, which holds its device
 * variables, so its kernels are launched through that, by the calls in device_code_abi.h. */
#include "library/library.h"

#include "base/text.h"
#include "cpu/host/host.h"
#include "cpu/run/device.h"
#include "cpu/run/print.h"

static kl_device_code *code_of(const kl_dso *dso) {
    return dso->exports->device_code;
}

static const kl_device_calls *calls_of(const kl_dso *dso) {
    while (dso->earlier)
        dso = dso->earlier;
    return code_of(dso)->calls;
}

/* context is where the error goes. */
static void report(void *context, int is_error, const char *text, unsigned long size) {
    if (is_error) {
        *(kl_error **)context = kl_error_new(KL_ERROR_DEVICE, "%.*s", (int)size, text);
        return;
    }
    kl_buf printed = {0};
    kl_buf_add(&printed, text, size);
    kl_cpu_print_flush(&printed);
}

/* What a function's handle points to. */
typedef struct library_kernel {
    const kl_device_calls *calls;
    void *kernel;
} library_kernel;

static kl_error *find_function(kl_device *device, void *loaded, const char *symbol,
                               kl_function *out) {
    (void)device;
    kl_dso *dso = loaded;
    size_t index = 0;
    while (!kl_equal(dso->table.cpu_kernels[index].symbol, symbol))
        index++;
    library_kernel *found = &dso->cpu_kernels[index];
    unsigned limits[2] = {0};
    kl_error *err = NULL;
    found->calls = calls_of(dso);
    found->kernel = found->calls->find_kernel(code_of(dso), index, limits, report, &err);
    out->handle = found;
    out->max_threads = limits[0];
    out->static_shared = limits[1];
    return err;
}

static kl_error *run(kl_device *device, kl_function *function, const kl_launch *launch) {
    (void)device;
    const library_kernel *k = function->handle;
    kl_error *err = kl_cpu_check_launch(function, launch);
    if (err)
        return err;
    kl_loans_begin(&(kl_loans){0});
    for (size_t i = 0; launch->extents && i < launch->param_count; i++)
        kl_loans_add(launch->extents[i]);
    for (size_t i = 0; i < launch->inner_count; i++)
        kl_loans_add(kl_inner_extent(launch->params, &launch->inner_arrays[i]));
    k->calls->launch(k->kernel, launch->grid, launch->block, launch->shared, launch->cooperative,
                     launch->params, report, &err);
    kl_loans_end();
    return err;
}

static kl_device_ops library_ops;
static kl_device library_device;

static void make_device(void) {
    library_device = *kl_cpu_device();
    library_ops = *library_device.ops;
    library_ops.function = find_function;
    library_ops.launch = run;
    library_device.ops = &library_ops;
}

kl_error *kl_dso_open_cpu_module(kl_dso *dso, kl_module **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_device);
    size_t count = dso->table.cpu_kernel_count;
    if (!(dso->cpu_kernels = kl_arena_alloc(&dso->arena, count + 1, sizeof *dso->cpu_kernels)))
        return kl_error_no_memory();
    kl_build build = {.program = {.kernels = dso->table.cpu_kernels, .kernel_count = count},
                      .image.payload = dso->elf.file,
                      .arch = KL_ARCH_CPU};
    return kl_module_open_listed(dso->path, &build, &dso->code_owner, &library_device, out);
}

void kl_dso_connect_cpu_code(const kl_dso *dso) {
    if (dso->earlier)
        calls_of(dso)->add(code_of(dso), code_of(dso->earlier));
    else
        calls_of(dso)->set_host(kl_cpu_host_get());
}

kl_error *kl_device_calls_finish(const kl_device_calls *calls) {
    kl_error *err = NULL;
    calls->finish(report, &err);
    return err;
}

kl_error *kl_dso_finish_cpu_call(const kl_dso *dso) {
    return kl_device_calls_finish(calls_of(dso));
}
