/* Arrays, texture objects and surface objects. An object is the address of a __kl_texture, which
 * the fetches in cpu/include/kl_textures.h read. */
#include "cpu/runtime/array.h"
#include "cpu/runtime/heap.h"
#include "cpu/runtime/runtime.h"

#include <string.h>

typedef struct cudaChannelFormatDesc channel_format;
typedef struct __kl_texture texture_object;

static const struct cudaDeviceProp *const device = &kl_runtime_properties;

channel_format cudaCreateChannelDesc(int x, int y, int z, int w, enum cudaChannelFormatKind kind) {
    return (channel_format){x, y, z, w, kind};
}

/* Returns the bytes of an element, or 0 unless it has one, two or four channels of one size. */
static size_t element_size_of(channel_format f) {
    bool is_integer = f.f == cudaChannelFormatKindSigned || f.f == cudaChannelFormatKindUnsigned;
    bool is_number = is_integer || f.f == cudaChannelFormatKindFloat;
    bool has_size = f.x == 16 || f.x == 32 || (f.x == 8 && is_integer);
    bool is_even = (!f.y || f.y == f.x) && (!f.z || f.z == f.y) && f.w == f.z;
    return is_number && has_size && is_even ? (size_t)(f.x + f.y + f.z + f.w) / 8 : 0;
}

static bool is_within(struct cudaExtent extent, int width, int height, int depth) {
    return extent.width <= (size_t)width && extent.height <= (size_t)height &&
           extent.depth <= (size_t)depth;
}

static bool is_array_shape(struct cudaExtent e, unsigned flags) {
    const int *flat = device->maxTexture2D, *layered = device->maxTexture2DLayered;
    const int *deep = device->maxTexture3D, *deeper = device->maxTexture3DAlt;
    const int *gathered = device->maxTexture2DGather;
    if (flags & cudaArrayCubemap &&
        (e.width != e.height || (flags & cudaArrayLayered ? e.depth % 6 : e.depth != 6)))
        return false;
    if (flags & cudaArrayTextureGather)
        return e.height && !(flags & cudaArrayLayered) && is_within(e, gathered[0], gathered[1], 0);
    if (flags & (cudaArrayLayered | cudaArrayCubemap))
        return e.depth && is_within(e, layered[0], layered[1], layered[2]);
    if (!e.depth)
        return is_within(e, flat[0], flat[1], 0);
    return e.height && (is_within(e, deep[0], deep[1], deep[2]) ||
                        is_within(e, deeper[0], deeper[1], deeper[2]));
}

cudaError_t cudaMalloc3DArray(cudaArray_t *array, const channel_format *format,
                              struct cudaExtent extent, unsigned flags) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(array && format && flags < 2 * cudaArrayTextureGather, cudaErrorInvalidValue);
    struct cudaArray header = {.format = *format,
                               .extent = extent,
                               .flags = flags,
                               .element_size = element_size_of(*format),
                               .rows = extent.height ? extent.height : 1,
                               .slices = extent.depth ? extent.depth : 1};
    KL_REQUIRE(header.element_size, cudaErrorInvalidChannelDescriptor);
    KL_REQUIRE(extent.width && is_array_shape(extent, flags), cudaErrorInvalidValue);
    header.pitch = extent.width * header.element_size;
    size_t size = sizeof header + header.pitch * header.rows * header.slices;
    *array = kl_heap_alloc(KL_HEAP_ARRAY, size, 0);
    KL_REQUIRE(*array, cudaErrorMemoryAllocation);
    **array = header;
    return cudaSuccess;
}

cudaError_t cudaMallocArray(cudaArray_t *array, const channel_format *format, size_t width,
                            size_t height, unsigned flags) {
    return cudaMalloc3DArray(array, format, (struct cudaExtent){width, height, 0}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
    KL_TRY(kl_runtime_synchronize());
    KL_REQUIRE(!array || kl_heap_free(KL_HEAP_ARRAY, array), cudaErrorInvalidResourceHandle);
    return cudaSuccess;
}

cudaError_t cudaArrayGetInfo(channel_format *format, struct cudaExtent *extent, unsigned *flags,
                             cudaArray_t array) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(kl_heap_has(KL_HEAP_ARRAY, array), cudaErrorInvalidResourceHandle);
    if (format)
        *format = array->format;
    if (extent)
        *extent = array->extent;
    if (flags)
        *flags = array->flags;
    return cudaSuccess;
}

cudaError_t cudaGetChannelDesc(channel_format *format, cudaArray_const_t array) {
    KL_REQUIRE(format, cudaErrorInvalidValue);
    return cudaArrayGetInfo(format, NULL, NULL, (cudaArray_t)array);
}

static cudaError_t set_format(texture_object *t, channel_format format) {
    t->strides[0] = element_size_of(format);
    KL_REQUIRE(t->strides[0], cudaErrorInvalidChannelDescriptor);
    t->bits = format.x;
    t->channels = (int)t->strides[0] * 8 / format.x;
    t->kind = format.f;
    return cudaSuccess;
}

static cudaError_t set_array(texture_object *t, cudaArray_t array) {
    KL_REQUIRE(kl_heap_has(KL_HEAP_ARRAY, array), cudaErrorInvalidResourceHandle);
    t->data = array->data;
    t->strides[1] = array->pitch;
    t->strides[2] = array->pitch * array->rows;
    t->sizes[0] = (int)array->extent.width;
    t->sizes[1] = (int)array->rows;
    t->sizes[2] = (int)array->slices;
    t->is_volume = array->extent.depth && !(array->flags & (cudaArrayLayered | cudaArrayCubemap));
    t->is_normalized = !!(array->flags & cudaArrayCubemap);
    return set_format(t, array->format);
}

/* A library's caller cannot choose the alignment of its arrays, and the fetches need none. As on a
 * GPU, nothing checks that the memory is there. */
static cudaError_t set_memory(texture_object *t, void *memory) {
    KL_REQUIRE((uintptr_t)memory % device->textureAlignment == 0 || !kl_runtime_is_program(),
               cudaErrorInvalidValue);
    KL_REQUIRE(memory, cudaErrorInvalidValue);
    t->data = memory;
    return cudaSuccess;
}

static cudaError_t set_linear(texture_object *t, const struct cudaResourceDesc *resource) {
    size_t size = resource->res.linear.sizeInBytes;
    KL_TRY(set_format(t, resource->res.linear.desc));
    KL_REQUIRE(size / t->strides[0] <= (size_t)device->maxTexture1DLinear, cudaErrorInvalidValue);
    t->sizes[0] = (int)(size / t->strides[0]);
    return set_memory(t, resource->res.linear.devPtr);
}

static cudaError_t set_pitched(texture_object *t, const struct cudaResourceDesc *resource) {
    struct cudaExtent e = {resource->res.pitch2D.width, resource->res.pitch2D.height, 0};
    size_t pitch = resource->res.pitch2D.pitchInBytes;
    const int *most = device->maxTexture2DLinear;
    KL_TRY(set_format(t, resource->res.pitch2D.desc));
    KL_REQUIRE(is_within(e, most[0], most[1], 0), cudaErrorInvalidValue);
    KL_REQUIRE(pitch <= (size_t)most[2], cudaErrorInvalidValue);
    KL_REQUIRE(pitch % device->texturePitchAlignment == 0, cudaErrorInvalidValue);
    t->strides[1] = pitch;
    t->sizes[0] = (int)e.width;
    t->sizes[1] = (int)e.height;
    return set_memory(t, resource->res.pitch2D.devPtr);
}

static cudaError_t describe(const struct cudaResourceDesc *resource, texture_object *out) {
    *out = (texture_object){.sizes = {1, 1, 1}, .resource = *resource};
    switch (resource->resType) {
    case cudaResourceTypeArray:
        return set_array(out, resource->res.array.array);
    case cudaResourceTypeLinear:
        return set_linear(out, resource);
    case cudaResourceTypePitch2D:
        return set_pitched(out, resource);
    default:
        return kl_runtime_fail(cudaErrorInvalidValue);
    }
}

/* A fraction becomes the nearest one that the format has. An integer takes the float's low bits. */
static unsigned border_channel(const texture_object *t, float color) {
    bool is_signed = t->kind == cudaChannelFormatKindSigned;
    if (t->one) {
        float least = is_signed ? -1 : 0;
        float scaled = (color > 1 ? 1 : color > least ? color : least) * t->one;
        color = (float)(int)(scaled < 0 ? scaled - 0.499 : scaled + 0.499);
    }
    unsigned bits;
    memcpy(&bits, &color, sizeof bits);
    if (t->one || t->kind == cudaChannelFormatKindFloat)
        return bits;
    int unused = 32 - t->bits;
    return is_signed ? (unsigned)((int)(bits << unused) >> unused) : bits << unused >> unused;
}

static cudaError_t set_sampling(texture_object *t, const struct cudaTextureDesc *how) {
    for (int axis = 0; axis < 3; axis++)
        KL_REQUIRE((unsigned)how->addressMode[axis] <= cudaAddressModeBorder,
                   cudaErrorInvalidValue);
    KL_REQUIRE((unsigned)how->filterMode <= cudaFilterModeLinear, cudaErrorInvalidValue);
    KL_REQUIRE((unsigned)how->readMode <= cudaReadModeNormalizedFloat, cudaErrorInvalidValue);
    bool is_float = t->kind == cudaChannelFormatKindFloat;
    if (how->readMode == cudaReadModeNormalizedFloat)
        KL_REQUIRE(!is_float && t->bits <= 16, cudaErrorInvalidNormSetting);
    else
        KL_REQUIRE(is_float || how->filterMode == cudaFilterModePoint,
                   cudaErrorInvalidFilterSetting);
    KL_REQUIRE(!how->sRGB || how->readMode == cudaReadModeElementType, cudaErrorNotSupported);
    t->sampling = *how;
    if (how->readMode == cudaReadModeNormalizedFloat)
        t->one = (float)((1 << (t->bits - (t->kind == cudaChannelFormatKindSigned))) - 1);
    for (int i = 0; i < 4; i++)
        t->border[i] = border_channel(t, how->borderColor[i]);
    t->is_normalized |= !!how->normalizedCoords;
    return cudaSuccess;
}

static cudaError_t store(kl_heap_kind kind, const texture_object *t, unsigned long long *handle) {
    texture_object *stored = kl_heap_alloc(kind, sizeof *stored, 0);
    KL_REQUIRE(stored, cudaErrorMemoryAllocation);
    *stored = *t;
    *handle = (uintptr_t)stored;
    return cudaSuccess;
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t *texture,
                                    const struct cudaResourceDesc *resource,
                                    const struct cudaTextureDesc *sampling,
                                    const struct cudaResourceViewDesc *view) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(texture && resource && sampling, cudaErrorInvalidValue);
    KL_REQUIRE(!view, cudaErrorNotSupported);
    texture_object t;
    KL_TRY(describe(resource, &t));
    KL_TRY(set_sampling(&t, sampling));
    return store(KL_HEAP_TEXTURE, &t, texture);
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t *surface,
                                    const struct cudaResourceDesc *resource) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(surface && resource && resource->resType == cudaResourceTypeArray,
               cudaErrorInvalidValue);
    texture_object t;
    KL_TRY(describe(resource, &t));
    return store(KL_HEAP_SURFACE, &t, surface);
}

static cudaError_t find_object(kl_heap_kind kind, unsigned long long handle, texture_object **out) {
    KL_TRY(kl_runtime_enter());
    *out = (texture_object *)(uintptr_t)handle;
    KL_REQUIRE(kl_heap_has(kind, *out), cudaErrorInvalidValue);
    return cudaSuccess;
}

/* A GPU does not mind a handle of 0, or one that is destroyed twice. */
static cudaError_t destroy(kl_heap_kind kind, unsigned long long handle) {
    KL_TRY(kl_runtime_enter());
    texture_object *t = (texture_object *)(uintptr_t)handle;
    if (kl_heap_has(kind, t)) {
        t->data = NULL;
        kl_heap_free(kind, t);
    }
    return cudaSuccess;
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) {
    return destroy(KL_HEAP_TEXTURE, texture);
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
    return destroy(KL_HEAP_SURFACE, surface);
}

static cudaError_t get_resource(kl_heap_kind kind, unsigned long long handle,
                                struct cudaResourceDesc *resource) {
    texture_object *t;
    KL_TRY(find_object(kind, handle, &t));
    KL_REQUIRE(resource, cudaErrorInvalidValue);
    *resource = t->resource;
    return cudaSuccess;
}

cudaError_t cudaGetTextureObjectResourceDesc(struct cudaResourceDesc *resource,
                                             cudaTextureObject_t texture) {
    return get_resource(KL_HEAP_TEXTURE, texture, resource);
}

cudaError_t cudaGetSurfaceObjectResourceDesc(struct cudaResourceDesc *resource,
                                             cudaSurfaceObject_t surface) {
    return get_resource(KL_HEAP_SURFACE, surface, resource);
}

cudaError_t cudaGetTextureObjectTextureDesc(struct cudaTextureDesc *sampling,
                                            cudaTextureObject_t texture) {
    texture_object *t;
    KL_TRY(find_object(KL_HEAP_TEXTURE, texture, &t));
    KL_REQUIRE(sampling, cudaErrorInvalidValue);
    *sampling = t->sampling;
    return cudaSuccess;
}
