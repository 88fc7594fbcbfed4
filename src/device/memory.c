#include "device/memory.h"

#include "base/text.h"
#include "device/cuda_check.h"

enum { ALIGNMENT = 256 };

/* Shared memory is safe to reuse only after a wait for the whole GPU, so it is freed in batches. */
enum { MAX_RETIRED = 1024, MAX_RETIRED_BYTES = 256 << 20 };

/* CUDA's default pool gives everything back at each wait, and changing that would change it for
 * other libraries too. Ours keeps up to this share of the GPU's memory. */
enum { KEPT_SHARE = 8 };

/* A pool outlives its context, so another library's, which may be short-lived, gets none. */
static CUresult make_pool(kl_gpu *gpu) {
    const kl_driver *cu = gpu->cu;
    int has_pools = 0;
    size_t total = 0;
    CUresult result = cu->cuDeviceGetAttribute(
        &has_pools, KL_CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, gpu->handle);
    if (result || !has_pools || (result = cu->cuDeviceTotalMem_v2(&total, gpu->handle)))
        return result;
    kl_pool_properties properties = {.allocation_type = KL_CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location_type = KL_CU_MEM_LOCATION_TYPE_DEVICE,
                                     .ordinal = gpu->device.ordinal};
    uint64_t kept = total / KEPT_SHARE;
    result = cu->cuMemPoolCreate(&gpu->pool, &properties);
    return result
               ? result
               : cu->cuMemPoolSetAttribute(gpu->pool, KL_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
}

/* Letting go of memory never waits, since that may happen anywhere, as in another library's
 * capture. So a full list is emptied here. */
static CUresult take(kl_gpu *gpu, size_t size, CUstream stream, CUdeviceptr *out) {
    const kl_driver *cu = gpu->cu;
    pthread_mutex_lock(&gpu->lock);
    CUresult result = 0;
    if (!gpu->has_looked_for_pool && !gpu->witness)
        KL_DESPITE_CAPTURE(cu, result = make_pool(gpu));
    gpu->has_looked_for_pool = !result;
    bool is_full = gpu->retired_count >= MAX_RETIRED || gpu->retired_bytes >= MAX_RETIRED_BYTES;
    pthread_mutex_unlock(&gpu->lock);
    if (is_full && !kl_gpu_is_capturing(gpu, stream))
        kl_gpu_wait(gpu);
    /* Only a pool can leave the memory to a graph. */
    if (!result && !gpu->pool && (uintptr_t)stream > 1 && kl_gpu_is_capturing(gpu, stream))
        result = KL_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (!result)
        KL_DESPITE_CAPTURE(
            cu, result = gpu->pool ? cu->cuMemAllocFromPoolAsync(out, size, gpu->pool, stream)
                                   : cu->cuMemAlloc_v2(out, size));
    return result;
}

static kl_error *refuse_size(const kl_device *device, size_t size) {
    kl_buf text = {0};
    kl_buf_puts(&text, "cannot allocate ");
    kl_text_add_size(&text, size);
    kl_buf_printf(&text, " on %s: out of memory", device->name);
    if (device->ordinal >= 0)
        kl_buf_puts(&text, "\n  fix: free other arrays, and what their libraries have cached");
    return kl_error_from_buf(KL_ERROR_NO_MEMORY, &text);
}

static kl_error *allocate_on_gpu(kl_memory *memory, bool is_zeroed) {
    kl_gpu *gpu = (kl_gpu *)memory->device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    CUdeviceptr address = 0;
    CUresult result = take(gpu, memory->size, memory->stream, &address);
    if (result == KL_CUDA_ERROR_OUT_OF_MEMORY && !kl_gpu_is_capturing(gpu, memory->stream) &&
        !(result = kl_gpu_wait(gpu)))
        result = take(gpu, memory->size, memory->stream, &address);
    if (!result && is_zeroed &&
        (result = gpu->cu->cuMemsetD8Async(address, 0, memory->size, memory->stream)))
        kl_gpu_free(gpu, address, memory->stream);
    kl_gpu_leave(gpu, previous);
    memory->data = memory->allocation = (void *)(uintptr_t)address;
    if (result == KL_CUDA_ERROR_OUT_OF_MEMORY)
        return refuse_size(memory->device, memory->size);
    return result ? kl_gpu_check(gpu, result, "cannot allocate %zu bytes", memory->size) : NULL;
}

static kl_error *allocate_on_host(kl_memory *memory, bool is_zeroed) {
    size_t size = memory->size + ALIGNMENT - 1;
    memory->allocation = kl_alloc_for_user(size, is_zeroed);
    memory->data = (char *)memory->allocation + -(uintptr_t)memory->allocation % ALIGNMENT;
    return memory->allocation ? NULL : refuse_size(memory->device, memory->size);
}

kl_error *kl_memory_new(kl_device *device, void *stream, size_t size, bool is_zeroed,
                        kl_memory *out) {
    kl_memory memory = {.device = device, .stream = stream, .size = size};
    kl_error *err = !size                 ? NULL
                    : device->ordinal < 0 ? allocate_on_host(&memory, is_zeroed)
                                          : allocate_on_gpu(&memory, is_zeroed);
    if (!err)
        *out = memory;
    return err;
}

/* Without memory for the list, the allocation simply stays. */
static void retire(kl_gpu *gpu, const kl_memory *memory) {
    pthread_mutex_lock(&gpu->lock);
    CUdeviceptr *slot = KL_PUSH(gpu->retired, gpu->retired_count);
    if (slot)
        *slot = (uintptr_t)memory->allocation;
    gpu->retired_bytes += memory->size;
    pthread_mutex_unlock(&gpu->lock);
}

/* A failure here has nobody to report to, and a kernel's fault shows again at the next call. */
void kl_memory_free(const kl_memory *memory, bool is_shared) {
    if (!memory->allocation || memory->device->ordinal < 0) {
        kl_free(memory->allocation);
        return;
    }
    kl_gpu *gpu = (kl_gpu *)memory->device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err) {
        kl_error_free(err);
        return;
    }
    if (is_shared || ((uintptr_t)memory->stream <= 1 && kl_gpu_is_capturing(gpu, memory->stream)))
        retire(gpu, memory);
    else
        kl_gpu_free(gpu, (uintptr_t)memory->allocation, memory->stream);
    kl_gpu_leave(gpu, previous);
}

kl_error *kl_memory_size_from(uintptr_t address, size_t *out) {
    const kl_driver *cu;
    int count;
    kl_error *err = kl_driver_start(&cu, &count);
    if (err)
        return err;
    kl_extent whole = kl_gpu_allocation_at(cu, address);
    *out = whole.size ? whole.size - (address - whole.start) : 0;
    return NULL;
}

static kl_error *refuse_heap(const kl_device *device, size_t size, size_t current, bool is_late) {
    kl_buf text = {0};
    kl_buf_puts(&text, "cannot reserve a heap of ");
    kl_text_add_size(&text, size);
    kl_buf_printf(&text, " on %s: %s, so it has ", device->name,
                  is_late ? "CUDA fixes its size once a kernel that calls malloc has been launched"
                          : "CUDA cannot give that much");
    kl_text_add_size(&text, current);
    kl_buf_printf(&text, "\n  fix: %s",
                  is_late ? "reserve it at the start of the program, before any such launch"
                          : "ask for less, or free other arrays");
    return kl_error_from_buf(is_late ? KL_ERROR_DEVICE : KL_ERROR_NO_MEMORY, &text);
}

/* The driver may set less than it was asked for, and calls both a late change and an absurd size an
 * invalid value. */
kl_error *kl_memory_reserve_heap(kl_device *device, size_t size) {
    if (device->ordinal < 0)
        return NULL;
    kl_gpu *gpu = (kl_gpu *)device;
    const kl_driver *cu = gpu->cu;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    size_t current = 0, total = 0;
    CUresult result = cu->cuDeviceTotalMem_v2(&total, gpu->handle);
    if (!result)
        result = cu->cuCtxGetLimit(&current, KL_CU_LIMIT_MALLOC_HEAP_SIZE);
    if (!result && current < size && size <= total)
        KL_DESPITE_CAPTURE(cu, result = cu->cuCtxSetLimit(KL_CU_LIMIT_MALLOC_HEAP_SIZE, size));
    if (!result)
        result = cu->cuCtxGetLimit(&current, KL_CU_LIMIT_MALLOC_HEAP_SIZE);
    kl_gpu_leave(gpu, previous);
    bool is_late = result == KL_CUDA_ERROR_INVALID_VALUE;
    if (is_late || result == KL_CUDA_ERROR_OUT_OF_MEMORY || (!result && current < size))
        return refuse_heap(device, size, current, is_late);
    return kl_gpu_check(gpu, result, "cannot reserve a heap of %zu bytes", size);
}

/* With from at 0 it writes the byte. */
static kl_error *write_on_gpu(kl_gpu *gpu, CUstream stream, CUdeviceptr to, CUdeviceptr from,
                              unsigned char byte, size_t size) {
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    CUresult result = from ? gpu->cu->cuMemcpyAsync(to, from, size, stream)
                           : gpu->cu->cuMemsetD8Async(to, byte, size, stream);
    kl_gpu_leave(gpu, previous);
    return kl_gpu_check(gpu, result, "cannot write %zu bytes", size);
}

kl_error *kl_memory_copy(kl_device *device, void *stream, void *to, const void *from, size_t size) {
    if (!size)
        return NULL;
    return device->ordinal < 0
               ? device->ops->copy(device, to, from, size)
               : write_on_gpu((kl_gpu *)device, stream, (uintptr_t)to, (uintptr_t)from, 0, size);
}

kl_error *kl_memory_fill(kl_device *device, void *stream, void *to, unsigned char byte,
                         size_t size) {
    if (size && device->ordinal >= 0)
        return write_on_gpu((kl_gpu *)device, stream, (uintptr_t)to, 0, byte, size);
    if (size)
        memset(to, byte, size);
    return NULL;
}

kl_error *kl_stream_wait(kl_device *device, void *stream) {
    if (device->ordinal < 0)
        return NULL;
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    bool is_capturing = kl_gpu_is_capturing(gpu, stream);
    CUresult result = 0;
    if (!is_capturing)
        KL_DESPITE_CAPTURE(gpu->cu, result = gpu->cu->cuStreamSynchronize(stream));
    kl_gpu_leave(gpu, previous);
    if (is_capturing)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "it has to wait for a stream that is being captured "
                            "in a graph\n  fix: do this once before the capture");
    return kl_gpu_check(gpu, result, "cannot wait for the stream");
}

kl_error *kl_stream_finish(kl_device *device, void *stream) {
    return device->ordinal < 0 || kl_cuda_is_capturing(device, stream)
               ? NULL
               : kl_stream_wait(device, stream);
}
