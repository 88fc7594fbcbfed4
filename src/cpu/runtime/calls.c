/* What kernlink and its generated code call in the runtime, beyond CUDA's own functions. */
#include "cpu/host/host.h"
#include "cpu/include/cuda_runtime_api.h"
#include "cpu/run/print.h"
#include "cpu/runtime/code.h"
#include "cpu/runtime/heap.h"
#include "cpu/runtime/runtime.h"

#include <stdio.h>
#include <string.h>

static _Thread_local bool has_called_stub;

void kl_runtime_launch_stub(void **params) {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
    if (__cudaPopCallConfiguration(&grid, &block, &shared, &stream) == cudaSuccess)
        cudaLaunchKernel(kl_runtime_stub_around(__builtin_return_address(0)), grid, block, params,
                         shared, stream);
    has_called_stub = true;
}

void kl_runtime_end_launch(void) {
    dim3 size;
    size_t shared;
    cudaStream_t stream;
    if (!has_called_stub) {
        __cudaPopCallConfiguration(&size, &size, &shared, &stream);
        kl_runtime_note_fault(kl_error_new(
            KL_ERROR_DEVICE, "<<< >>> called a function that is not a kernel, which nvcc refuses\n"
                             "  fix: declare it __global__"));
    }
    has_called_stub = false;
}

static void report_error(kl_error *err, kl_device_reporter *report, void *context) {
    if (err)
        report(context, true, kl_error_message(err), strlen(kl_error_message(err)));
    kl_error_free(err);
}

static void *find_kernel(kl_device_code *code, unsigned long index, unsigned limits[2],
                         kl_device_reporter *report, void *context) {
    kl_runtime_kernel *kernel = NULL;
    report_error(kl_runtime_kernel_at(code, index, &kernel), report, context);
    if (kernel) {
        limits[0] = kernel->function.max_threads;
        limits[1] = kernel->function.static_shared;
    }
    return kernel;
}

static void launch(void *kernel, const unsigned grid[3], const unsigned block[3], unsigned shared,
                   int is_cooperative, void **params, kl_device_reporter *report, void *context) {
    const kl_runtime_kernel *k = kernel;
    kl_launch checked = {.grid = {grid[0], grid[1], grid[2]},
                         .block = {block[0], block[1], block[2]},
                         .shared = shared,
                         .cooperative = is_cooperative,
                         .params = params,
                         .param_count = k->param_count};
    kl_buf printed = {0};
    kl_error *err =
        kl_cpu_grid_run(k->function.handle, k->function.name, &checked, kl_heap_locate, &printed);
    if (printed.size)
        report(context, false, printed.data, printed.size);
    kl_buf_free(&printed);
    report_error(err, report, context);
}

/* Once a fault has been reported, the library is usable again, as a module is. */
static void finish(kl_device_reporter *report, void *context) {
    const char *fault = kl_runtime_last_fault();
    fflush(stdout);
    if (fault) {
        report(context, true, fault, strlen(fault));
        kl_runtime_clear_fault();
    }
}

const kl_device_calls kl_runtime_calls = {kl_runtime_add_code, find_kernel, launch, finish,
                                          kl_cpu_host_set};
