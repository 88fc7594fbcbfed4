/* Loading code on a GPU, and reaching its functions and variables. */
#include "device/cuda_check.h"

/* Unloading waits for the GPU, so closed modules are collected and unloaded together. */
enum { MAX_CLOSED = 32 };

enum { JIT_LOG_SIZE = 2048 };

/* The driver compiles PTX, and may then have something to say. */
static CUresult load_module(const kl_gpu *gpu, const void *code, char *log, CUmodule *out) {
    CUjit_option options[] = {KL_CU_JIT_ERROR_LOG_BUFFER, KL_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)(JIT_LOG_SIZE - 1)};
    return gpu->cu->cuModuleLoadDataEx(out, code, KL_COUNT(options), options, values);
}

static kl_error *load(kl_device *device, const void *code, size_t size, void **loaded) {
    (void)size; /* a cubin holds its own, and PTX ends with a NUL */
    char log[JIT_LOG_SIZE] = "";
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    pthread_mutex_lock(&gpu->lock);
    size_t closed_count = gpu->closed_count;
    pthread_mutex_unlock(&gpu->lock);
    CUmodule module = NULL;
    if (closed_count >= MAX_CLOSED)
        gpu->has_many_closed = true;
    CUresult result = load_module(gpu, code, log, &module);
    if (result == KL_CUDA_ERROR_OUT_OF_MEMORY && closed_count && !kl_gpu_wait(gpu))
        result = load_module(gpu, code, log, &module);
    kl_gpu_leave(gpu, previous);
    if (result == KL_CUDA_ERROR_NO_BINARY_FOR_GPU)
        return kl_error_new(KL_ERROR_DEVICE,
                            "the code does not run on %s, which is %s\n  fix: compile it for %s",
                            device->name, device->arch, device->arch);
    if (result == KL_CUDA_ERROR_INVALID_PTX)
        return kl_error_new(KL_ERROR_FORMAT, "the driver cannot compile the PTX\n%s", log);
    if (result == KL_CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return kl_error_new(KL_ERROR_DEVICE,
                            "the PTX is newer than the driver, which serves CUDA %d.%d\n  fix: "
                            "build a cubin for %s, or upgrade the driver",
                            gpu->cu->version / 1000, gpu->cu->version % 1000 / 10, device->arch);
    *loaded = module;
    return kl_gpu_check(gpu, result, "the driver refused the code");
}

/* Without memory the module simply stays loaded. */
static void unload(kl_device *device, void *loaded) {
    kl_gpu *gpu = (kl_gpu *)device;
    if (kl_driver_is_forked())
        return;
    pthread_mutex_lock(&gpu->lock);
    CUmodule *slot = KL_PUSH(gpu->closed, gpu->closed_count);
    if (slot)
        *slot = loaded;
    pthread_mutex_unlock(&gpu->lock);
}

static kl_error *find_function(kl_device *device, void *loaded, const char *symbol,
                               kl_function *out) {
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    CUfunction function = NULL;
    int threads = 0, shared = 0;
    CUresult result = gpu->cu->cuModuleGetFunction(&function, loaded, symbol);
    if (!result)
        result = gpu->cu->cuFuncGetAttribute(&threads, KL_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                             function);
    if (!result)
        result =
            gpu->cu->cuFuncGetAttribute(&shared, KL_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    kl_gpu_leave(gpu, previous);
    out->handle = function;
    out->max_threads = (uint32_t)threads;
    out->static_shared = (uint32_t)shared;
    return kl_gpu_check(gpu, result, "cannot load %s", symbol);
}

kl_error *kl_cuda_find_checks(kl_device *device, void *loaded, const char *symbol,
                              kl_function *out) {
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    err = kl_gpu_find_checks(gpu, loaded, symbol, &out->checks);
    kl_gpu_leave(gpu, previous);
    return err;
}

static kl_error *find_variable(kl_device *device, void *loaded, const char *symbol,
                               size_t occurrence, void **address) {
    (void)occurrence; /* a device link gives each static variable a symbol of its own */
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    CUdeviceptr pointer = 0;
    size_t size;
    CUresult result = gpu->cu->cuModuleGetGlobal_v2(&pointer, &size, loaded, symbol);
    kl_gpu_leave(gpu, previous);
    *address = (void *)(uintptr_t)pointer;
    return kl_gpu_check(gpu, result, "cannot find the variable %s", symbol);
}

static kl_error *copy(kl_device *device, void *to, const void *from, size_t size) {
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    CUresult result = kl_gpu_wait(gpu);
    if (!result && size)
        result = gpu->cu->cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, NULL);
    if (!result)
        result = gpu->cu->cuStreamSynchronize(NULL);
    kl_gpu_leave(gpu, previous);
    return kl_gpu_check(gpu, result, "cannot copy %zu bytes", size);
}

static CUresult copy_in_own_stream(const kl_driver *cu, void *to, const void *from, size_t size) {
    CUstream stream = NULL;
    CUresult result = cu->cuStreamCreate(&stream, KL_CU_STREAM_NON_BLOCKING);
    if (result)
        return result;
    result = cu->cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, stream);
    if (!result)
        result = cu->cuStreamSynchronize(stream);
    cu->cuStreamDestroy_v2(stream);
    return result;
}

static kl_error *copy_now(kl_device *device, void *to, const void *from, size_t size) {
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    CUresult result;
    KL_DESPITE_CAPTURE(gpu->cu, result = copy_in_own_stream(gpu->cu, to, from, size));
    kl_gpu_leave(gpu, previous);
    return kl_gpu_check(gpu, result, "cannot copy %zu bytes", size);
}

const kl_device_ops kl_gpu_ops = {load, unload,   find_function, find_variable,
                                  copy, copy_now, kl_gpu_launch};
