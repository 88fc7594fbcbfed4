/* Part of every library that has kernels. It stands between the library's code and the CUDA
 * runtime, to note a <<< >>> that fails, and to ready the __constant__ variables of an addition. */
#ifndef KL_BUILDER_RUNTIME_LAUNCHES_H // a build puts the header's text first
#include "launches.h"
#define KL_IS_CHECKED 0
#endif

#define WEAK extern "C" __attribute__((weak))
#define HIDDEN extern "C" __attribute__((visibility("hidden")))

struct launch_config {
    kl_dim3 grid, block;
    size_t shared;
    void *stream;
};

extern "C" const char *cudaGetErrorString(int);
extern "C" unsigned long pthread_self() throw();
WEAK int cudaGetDevice(int *);
WEAK int cudaMemcpyAsync(void *, const void *, size_t, int kind, void *stream);
WEAK int __real_cudaGetLastError();
WEAK int __real_cudaPeekAtLastError();
WEAK unsigned __real___cudaPushCallConfiguration(kl_dim3, kl_dim3, size_t, void *);
WEAK int __real___cudaPopCallConfiguration(kl_dim3 *, kl_dim3 *, size_t *, void *);
WEAK void **__cudaRegisterFatBinary(void *);
WEAK void __cudaRegisterFatBinaryEnd(void **);
HIDDEN __attribute__((weak)) void __kl_register_code();

extern "C" {
__attribute__((visibility("hidden")))
kl_launches __kl_launches = {__kl_register_code, nullptr, nullptr, nullptr, {}, 0, KL_IS_CHECKED};
}

namespace __kl {
namespace {

/* A kernel's stub takes the configuration of its <<< >>>, and then calls a launch function. */
thread_local bool is_in_stub;

struct {
    int magic, version;
    const void *fatbin, *prelinked;
} wrapper = {0x466243b1, 1, nullptr, nullptr};

kl_failed_launch *record() {
    kl_failed_launch *current = __kl_launches.current ? __kl_launches.current() : nullptr;
    return current ? current : &__kl_launches.stray;
}

void note_failure(int code, const launch_config &config) {
    kl_failed_launch *failed = record();
    failed->latest = code;
    failed->thread = pthread_self();
    if (failed->code)
        return;
    failed->text = cudaGetErrorString(code);
    failed->grid = config.grid;
    failed->block = config.block;
    failed->shared = config.shared;
    failed->clear = __real_cudaGetLastError;
    __atomic_store_n(&failed->code, code, __ATOMIC_RELEASE);
}

int note_fetch(int code) {
    kl_failed_launch *failed = code ? record() : nullptr;
    if (failed && failed->code != KL_FOUND_BY_CHECKS && failed->latest == code &&
        failed->thread == pthread_self())
        failed->code = 0;
    return code;
}

const kl_bound_code *code_of(const void *kernel) {
    const kl_bound_code *code =
        __kl_launches.bound ? __atomic_load_n(__kl_launches.bound, __ATOMIC_ACQUIRE) : nullptr;
    while (code && (kernel < code->start || kernel >= code->end))
        code = code->next;
    return code;
}

/* From CUDA 13 on, a stub launches by a handle, which then stands for its function in the list. */
int note_handle(int status, const char *const *handle, const void *function) {
    enum { OUT_OF_MEMORY = 2 };
    const kl_bound_code *code = status || code_of(*handle) ? nullptr : code_of(function);
    if (!code)
        return status;
    auto *added = (kl_bound_code *)__builtin_malloc(sizeof *code);
    if (!added)
        return OUT_OF_MEMORY;
    *added = {nullptr, *handle, *handle + 1, code->gpu, code->copy_count, code->copies};
    while (!__atomic_compare_exchange_n(__kl_launches.bound, &added->next, added, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
    return 0;
}

int copy_constants(const void *kernel, void *stream) {
    enum { DEVICE_TO_DEVICE = 3 };
    const kl_bound_code *code = code_of(kernel);
    int gpu = 0, status = code ? cudaGetDevice(&gpu) : 0;
    if (code && !status && gpu != code->gpu)
        return KL_ON_ANOTHER_GPU;
    for (size_t i = 0; code && !status && i < code->copy_count; i++)
        status = cudaMemcpyAsync(code->copies[i].to, code->copies[i].from, code->copies[i].size,
                                 DEVICE_TO_DEVICE, stream);
    return status;
}

/* checks.cpp defines it, in code that has checks. */
template <class Launch>
int launch_checked(const void *kernel, bool is_handle, void **args, void *stream, Launch real);

/* A stub drops the status of its launch. Any other caller gets it. */
template <class Launch>
int launch(const char *name, const void *kernel, void **args, launch_config config,
           bool is_per_thread, Launch real) {
    enum { PER_THREAD_STREAM = 2, INVALID_DEVICE = 101 };
    bool is_stub = is_in_stub;
    is_in_stub = false;
    __kl_launches.has_launched = 1;
    void *stream = config.stream || !is_per_thread ? config.stream : (void *)PER_THREAD_STREAM;
    int status = copy_constants(kernel, stream);
#if KL_IS_CHECKED
    status = status ? status : launch_checked(kernel, *name == '_', args, stream, real);
#else
    (void)name, (void)args;
    status = status ? status : real();
#endif
    if (status && (is_stub || status == KL_ON_ANOTHER_GPU))
        note_failure(status, config);
    return status == KL_ON_ANOTHER_GPU ? INVALID_DEVICE : status;
}

} // namespace
} // namespace __kl

using namespace __kl;

#define WRAP_LAUNCH(name, is_per_thread)                                                           \
    WEAK int __real_##name(const void *, kl_dim3, kl_dim3, void **, size_t, void *);               \
    HIDDEN int __wrap_##name(const void *kernel, kl_dim3 grid, kl_dim3 block, void **args,         \
                             size_t shared, void *stream) {                                        \
        return launch(#name, kernel, args, {grid, block, shared, stream}, is_per_thread,           \
                      [=] { return __real_##name(kernel, grid, block, args, shared, stream); });   \
    }

#define WRAP_CONFIGURED_LAUNCH(name, is_per_thread)                                                \
    WEAK int __real_##name(const launch_config *, const void *, void **);                          \
    HIDDEN int __wrap_##name(const launch_config *config, const void *kernel, void **args) {       \
        return launch(#name, kernel, args, config ? *config : launch_config(), is_per_thread,      \
                      [=] { return __real_##name(config, kernel, args); });                        \
    }

#define WRAP_HANDLE(name)                                                                          \
    WEAK int __real_##name(const char **, const void *);                                           \
    HIDDEN int __wrap_##name(const char **handle, const void *function) {                          \
        return note_handle(__real_##name(handle, function), handle, function);                     \
    }

WRAP_HANDLE(__cudaGetKernel)
WRAP_HANDLE(cudaGetKernel)
WRAP_LAUNCH(__cudaLaunchKernel, false)
WRAP_LAUNCH(__cudaLaunchKernel_ptsz, true)
WRAP_LAUNCH(cudaLaunchKernel, false)
WRAP_LAUNCH(cudaLaunchKernel_ptsz, true)
WRAP_LAUNCH(cudaLaunchCooperativeKernel, false)
WRAP_LAUNCH(cudaLaunchCooperativeKernel_ptsz, true)
WRAP_CONFIGURED_LAUNCH(cudaLaunchKernelExC, false)
WRAP_CONFIGURED_LAUNCH(cudaLaunchKernelExC_ptsz, true)

HIDDEN unsigned __wrap___cudaPushCallConfiguration(kl_dim3 grid, kl_dim3 block, size_t shared,
                                                   void *stream) {
    unsigned status = __real___cudaPushCallConfiguration(grid, block, shared, stream);
    if (status)
        note_failure((int)status, {grid, block, shared, stream});
    return status;
}

HIDDEN int __wrap___cudaPopCallConfiguration(kl_dim3 *grid, kl_dim3 *block, size_t *shared,
                                             void *stream) {
    int status = __real___cudaPopCallConfiguration(grid, block, shared, stream);
    if (status)
        note_failure(status, launch_config());
    is_in_stub = !status;
    return status;
}

HIDDEN int __wrap_cudaGetLastError() {
    return note_fetch(__real_cudaGetLastError());
}

HIDDEN int __wrap_cudaPeekAtLastError() {
    return note_fetch(__real_cudaPeekAtLastError());
}

/* An addition's start-up code calls one of these two in place of the runtime's function. */

HIDDEN void **__kl_register_binary(void *) {
    wrapper.fatbin = __kl_launches.fatbin;
    return __cudaRegisterFatBinary(&wrapper);
}

HIDDEN void __kl_register_linked(void (*register_entities)(void **)) {
    void **handle = __kl_register_binary(nullptr);
    register_entities(handle);
    __cudaRegisterFatBinaryEnd(handle);
}
