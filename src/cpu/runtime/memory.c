/* The calls that allocate, free and describe memory. All of it is the host's, so the hints about
 * where managed memory should live are checked and have nothing to do. */
#include "cpu/runtime/capture.h"
#include "cpu/runtime/heap.h"

static cudaError_t allocate(kl_heap_kind kind, size_t size, unsigned flags, void **pointer) {
    KL_TRY(kl_runtime_enter());
    KL_TRY(kl_capture_check_unsafe());
    KL_REQUIRE(pointer, cudaErrorInvalidValue);
    *pointer = size ? kl_heap_alloc(kind, size, flags) : NULL;
    KL_REQUIRE(*pointer || !size, cudaErrorMemoryAllocation);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t size) {
    return allocate(KL_HEAP_DEVICE, size, 0, pointer);
}

cudaError_t cudaMallocAsync(void **pointer, size_t size, cudaStream_t stream) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(!kl_capture_is_active(stream), cudaErrorNotSupported);
    return allocate(KL_HEAP_DEVICE, size, 0, pointer);
}

cudaError_t cudaMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height) {
    KL_REQUIRE(pitch, cudaErrorInvalidValue);
    size_t rounded = (width + KL_RUNTIME_PITCH - 1) / KL_RUNTIME_PITCH * KL_RUNTIME_PITCH, size;
    KL_REQUIRE(rounded >= width, cudaErrorMemoryAllocation);
    KL_REQUIRE(!__builtin_mul_overflow(rounded, height, &size), cudaErrorMemoryAllocation);
    KL_TRY(allocate(KL_HEAP_DEVICE, size, 0, pointer));
    *pitch = size ? rounded : 0;
    return cudaSuccess;
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *pitched, struct cudaExtent extent) {
    KL_REQUIRE(pitched, cudaErrorInvalidValue);
    size_t rows;
    KL_REQUIRE(!__builtin_mul_overflow(extent.height, extent.depth, &rows),
               cudaErrorMemoryAllocation);
    KL_TRY(cudaMallocPitch(&pitched->ptr, &pitched->pitch, extent.width, rows));
    pitched->xsize = extent.width;
    pitched->ysize = extent.height;
    return cudaSuccess;
}

cudaError_t cudaMallocManaged(void **pointer, size_t size, unsigned flags) {
    KL_REQUIRE(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost, cudaErrorInvalidValue);
    return allocate(KL_HEAP_MANAGED, size, flags, pointer);
}

static cudaError_t free_on_device(void *pointer) {
    bool is_freed = kl_heap_free(KL_HEAP_DEVICE, pointer) || kl_heap_free(KL_HEAP_MANAGED, pointer);
    KL_REQUIRE(is_freed || !pointer, cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaFree(void *pointer) {
    KL_TRY(kl_capture_check_unsafe());
    KL_TRY(pointer ? kl_runtime_synchronize() : kl_runtime_enter());
    return free_on_device(pointer);
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(!kl_capture_is_active(stream), cudaErrorNotSupported);
    return free_on_device(pointer);
}

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags) {
    unsigned known = cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
    KL_REQUIRE(!(flags & ~known), cudaErrorInvalidValue);
    return allocate(KL_HEAP_PINNED, size, flags | cudaHostAllocMapped, pointer);
}

cudaError_t cudaMallocHost(void **pointer, size_t size) {
    return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void *pointer) {
    KL_TRY(pointer ? kl_runtime_synchronize() : kl_runtime_enter());
    KL_REQUIRE(!pointer || kl_heap_free(KL_HEAP_PINNED, pointer), cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *pointer, size_t size, unsigned flags) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(pointer && size && size <= PTRDIFF_MAX, cudaErrorInvalidValue);
    KL_REQUIRE(flags < 2 * cudaHostRegisterReadOnly, cudaErrorInvalidValue);
    kl_heap_kind kind = kl_heap_find(pointer).kind;
    KL_REQUIRE(kind == KL_HEAP_UNKNOWN || kind == KL_HEAP_REGISTERED, cudaErrorInvalidValue);
    bool overlaps;
    bool is_registered = kl_heap_register(pointer, size, flags | cudaHostRegisterMapped, &overlaps);
    KL_REQUIRE(!overlaps, cudaErrorHostMemoryAlreadyRegistered);
    KL_REQUIRE(is_registered, cudaErrorMemoryAllocation);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *pointer) {
    KL_TRY(kl_runtime_synchronize());
    KL_REQUIRE(pointer, cudaErrorInvalidValue);
    KL_REQUIRE(kl_heap_find(pointer).kind != KL_HEAP_UNKNOWN, cudaErrorHostMemoryNotRegistered);
    KL_REQUIRE(kl_heap_free(KL_HEAP_REGISTERED, pointer), cudaErrorInvalidValue);
    return cudaSuccess;
}

static bool is_page_locked(kl_heap_block block) {
    return block.kind == KL_HEAP_PINNED || block.kind == KL_HEAP_REGISTERED;
}

cudaError_t cudaHostGetDevicePointer(void **device_pointer, void *pointer, unsigned flags) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(device_pointer && !flags, cudaErrorInvalidValue);
    KL_REQUIRE(is_page_locked(kl_heap_find(pointer)), cudaErrorInvalidValue);
    *device_pointer = pointer;
    return cudaSuccess;
}

cudaError_t cudaHostGetFlags(unsigned *flags, void *pointer) {
    KL_TRY(kl_runtime_enter());
    kl_heap_block block = kl_heap_find(pointer);
    KL_REQUIRE(flags && is_page_locked(block), cudaErrorInvalidValue);
    *flags = block.flags;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    KL_TRY(kl_runtime_enter());
    if (available)
        *available = kl_heap_available();
    if (total)
        *total = kl_heap_capacity();
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes,
                                     const void *pointer) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(attributes, cudaErrorInvalidValue);
    kl_heap_block block = kl_heap_find(pointer);
    void *address = (void *)pointer;
    if (is_page_locked(block))
        *attributes = (struct cudaPointerAttributes){cudaMemoryTypeHost, 0, address, address};
    else if (block.kind == KL_HEAP_MANAGED)
        *attributes = (struct cudaPointerAttributes){cudaMemoryTypeManaged, 0, address, address};
    else if (kl_heap_is_on_device(pointer, 1))
        *attributes = (struct cudaPointerAttributes){cudaMemoryTypeDevice, 0, address, NULL};
    else
        *attributes = (struct cudaPointerAttributes){cudaMemoryTypeUnregistered,
                                                     cudaInvalidDeviceId, NULL, address};
    return cudaSuccess;
}

/* A library's unknown pointers count as managed. */
static bool is_managed(const void *pointer, size_t size) {
    kl_heap_kind kind = kl_heap_find(pointer).kind;
    return (kind == KL_HEAP_MANAGED || kind == KL_HEAP_UNKNOWN) &&
           kl_heap_is_on_device(pointer, size);
}

static struct cudaMemLocation location_of(int device) {
    bool is_host = device == cudaCpuDeviceId;
    return (struct cudaMemLocation){is_host ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice,
                                    device};
}

static cudaError_t check_location(struct cudaMemLocation location) {
    if (location.type < cudaMemLocationTypeDevice ||
        location.type > cudaMemLocationTypeHostNumaCurrent)
        return cudaErrorInvalidValue;
    return location.type == cudaMemLocationTypeDevice && location.id ? cudaErrorInvalidDevice
                                                                     : cudaSuccess;
}

cudaError_t cudaMemPrefetchAsync_v2(const void *pointer, size_t size,
                                    struct cudaMemLocation location, unsigned flags,
                                    cudaStream_t stream) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_TRY(check_location(location));
    KL_REQUIRE(size && !flags && is_managed(pointer, size), cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaMemPrefetchAsync(const void *pointer, size_t size, int device,
                                 cudaStream_t stream) {
    return cudaMemPrefetchAsync_v2(pointer, size, location_of(device), 0, stream);
}

cudaError_t cudaMemAdvise_v2(const void *pointer, size_t size, enum cudaMemoryAdvise advice,
                             struct cudaMemLocation location) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(advice >= cudaMemAdviseSetReadMostly && advice <= cudaMemAdviseUnsetAccessedBy,
               cudaErrorInvalidValue);
    KL_REQUIRE(size && is_managed(pointer, size), cudaErrorInvalidValue);
    if (advice == cudaMemAdviseSetPreferredLocation || advice >= cudaMemAdviseSetAccessedBy)
        KL_REQUIRE(check_location(location) == cudaSuccess, cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaMemAdvise(const void *pointer, size_t size, enum cudaMemoryAdvise advice,
                          int device) {
    return cudaMemAdvise_v2(pointer, size, advice, location_of(device));
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void *pointer, size_t size,
                                     unsigned flags) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost ||
                   (flags == cudaMemAttachSingle && !kl_stream_is_legacy(stream)),
               cudaErrorInvalidValue);
    KL_REQUIRE(is_managed(pointer, size), cudaErrorInvalidValue);
    return cudaSuccess;
}
