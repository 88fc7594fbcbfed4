/* The CUDA runtime, with the overloads that it has in C++. Sources test for this guard by name. */
#ifndef __CUDA_RUNTIME_H__
#define __CUDA_RUNTIME_H__
#pragma GCC system_header

#include "cuda_runtime_api.h"

#ifdef __cplusplus
extern "C++" {

inline cudaError_t cudaEventCreate(cudaEvent_t *event, unsigned flags) {
    return ::cudaEventCreateWithFlags(event, flags);
}

/* Memory */

template <class T> cudaError_t cudaMalloc(T **pointer, size_t size) {
    return ::cudaMalloc((void **)pointer, size);
}

template <class T> cudaError_t cudaMallocAsync(T **pointer, size_t size, cudaStream_t stream) {
    return ::cudaMallocAsync((void **)pointer, size, stream);
}

template <class T>
cudaError_t cudaMallocPitch(T **pointer, size_t *pitch, size_t width, size_t height) {
    return ::cudaMallocPitch((void **)pointer, pitch, width, height);
}

template <class T>
cudaError_t cudaMallocManaged(T **pointer, size_t size, unsigned flags = cudaMemAttachGlobal) {
    return ::cudaMallocManaged((void **)pointer, size, flags);
}

template <class T> cudaError_t cudaHostAlloc(T **pointer, size_t size, unsigned flags) {
    return ::cudaHostAlloc((void **)pointer, size, flags);
}

template <class T> cudaError_t cudaMallocHost(T **pointer, size_t size, unsigned flags = 0) {
    return ::cudaHostAlloc((void **)pointer, size, flags);
}

template <class T>
cudaError_t cudaHostGetDevicePointer(T **device_pointer, void *pointer, unsigned flags) {
    return ::cudaHostGetDevicePointer((void **)device_pointer, pointer, flags);
}

template <class T>
cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, T *pointer, size_t size = 0,
                                     unsigned flags = cudaMemAttachSingle) {
    return ::cudaStreamAttachMemAsync(stream, (void *)pointer, size, flags);
}

inline cudaError_t cudaMemPrefetchAsync(const void *pointer, size_t size, cudaMemLocation location,
                                        unsigned flags, cudaStream_t stream = 0) {
    return ::cudaMemPrefetchAsync_v2(pointer, size, location, flags, stream);
}

inline cudaError_t cudaMemAdvise(const void *pointer, size_t size, cudaMemoryAdvise advice,
                                 cudaMemLocation location) {
    return ::cudaMemAdvise_v2(pointer, size, advice, location);
}

/* Device variables */

template <class T> cudaError_t cudaGetSymbolAddress(void **pointer, const T &symbol) {
    return ::cudaGetSymbolAddress(pointer, (const void *)&symbol);
}

template <class T> cudaError_t cudaGetSymbolSize(size_t *size, const T &symbol) {
    return ::cudaGetSymbolSize(size, (const void *)&symbol);
}

template <class T>
cudaError_t cudaMemcpyToSymbol(const T &symbol, const void *from, size_t size, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    return ::cudaMemcpyToSymbol((const void *)&symbol, from, size, offset, kind);
}

template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T &symbol, const void *from, size_t size,
                                    size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                    cudaStream_t stream = 0) {
    return ::cudaMemcpyToSymbolAsync((const void *)&symbol, from, size, offset, kind, stream);
}

template <class T>
cudaError_t cudaMemcpyFromSymbol(void *to, const T &symbol, size_t size, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    return ::cudaMemcpyFromSymbol(to, (const void *)&symbol, size, offset, kind);
}

template <class T>
cudaError_t cudaMemcpyFromSymbolAsync(void *to, const T &symbol, size_t size, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                      cudaStream_t stream = 0) {
    return ::cudaMemcpyFromSymbolAsync(to, (const void *)&symbol, size, offset, kind, stream);
}

/* Channel formats */

namespace __kl {

/* Describes an element type. A type that no texture can hold has no channels. */
template <class T> struct texel {
    typedef char channel;
    enum { channels = 0, kind = cudaChannelFormatKindNone };
};

#define __KL_TEXEL(name, type, count, format)                                                      \
    template <> struct texel<name> {                                                               \
        typedef type channel;                                                                      \
        enum { channels = count, kind = format };                                                  \
    };

#define __KL_TEXELS(name, type, format)                                                            \
    __KL_TEXEL(type, type, 1, cudaChannelFormatKind##format)                                       \
    __KL_TEXEL(name##1, type, 1, cudaChannelFormatKind##format)                                    \
    __KL_TEXEL(name##2, type, 2, cudaChannelFormatKind##format)                                    \
    __KL_TEXEL(name##4, type, 4, cudaChannelFormatKind##format)

__KL_TEXEL(char, char, 1,
           (char)-1 < 0 ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned)
__KL_TEXELS(char, signed char, Signed)
__KL_TEXELS(uchar, unsigned char, Unsigned)
__KL_TEXELS(short, short, Signed)
__KL_TEXELS(ushort, unsigned short, Unsigned)
__KL_TEXELS(int, int, Signed)
__KL_TEXELS(uint, unsigned, Unsigned)
__KL_TEXELS(float, float, Float)

constexpr cudaChannelFormatDesc channel_format(int channels, int bits, int kind) {
    return {channels > 0 ? bits : 0, channels > 1 ? bits : 0, channels > 2 ? bits : 0,
            channels > 3 ? bits : 0, (cudaChannelFormatKind)kind};
}

} // namespace __kl

template <class T> cudaChannelFormatDesc cudaCreateChannelDesc() {
    typedef __kl::texel<T> texel;
    return __kl::channel_format(texel::channels, 8 * sizeof(typename texel::channel), texel::kind);
}

#define __KL_HALF_FORMAT(name, channels)                                                           \
    inline cudaChannelFormatDesc name() {                                                          \
        return __kl::channel_format(channels, 16, cudaChannelFormatKindFloat);                     \
    }

__KL_HALF_FORMAT(cudaCreateChannelDescHalf, 1)
__KL_HALF_FORMAT(cudaCreateChannelDescHalf1, 1)
__KL_HALF_FORMAT(cudaCreateChannelDescHalf2, 2)
__KL_HALF_FORMAT(cudaCreateChannelDescHalf4, 4)

/* Kernels */

template <class T>
cudaError_t cudaLaunchKernel(T *kernel, dim3 grid, dim3 block, void **args, size_t shared = 0,
                             cudaStream_t stream = 0) {
    return ::cudaLaunchKernel((const void *)kernel, grid, block, args, shared, stream);
}

template <class T>
cudaError_t cudaLaunchCooperativeKernel(T *kernel, dim3 grid, dim3 block, void **args,
                                        size_t shared = 0, cudaStream_t stream = 0) {
    return ::cudaLaunchCooperativeKernel((const void *)kernel, grid, block, args, shared, stream);
}

namespace __kl {

/* Converts the arguments of a launch to the types of the kernel's parameters. */
template <class... Param> struct launcher {
    static cudaError_t launch(const cudaLaunchConfig_t *config, const void *kernel,
                              Param... params) {
        void *args[] = {(void *)__builtin_addressof(params)..., nullptr};
        return ::cudaLaunchKernelExC(config, kernel, args);
    }
};

} // namespace __kl

template <class... Param, class... Arg>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Param...),
                               Arg &&...args) {
    return __kl::launcher<Param...>::launch(config, (const void *)kernel, (Arg &&) args...);
}

template <class T> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, T *kernel) {
    return ::cudaFuncGetAttributes(attributes, (const void *)kernel);
}

template <class T>
cudaError_t cudaFuncSetAttribute(T *kernel, cudaFuncAttribute attribute, int value) {
    return ::cudaFuncSetAttribute((const void *)kernel, attribute, value);
}

template <class T> cudaError_t cudaFuncSetCacheConfig(T *kernel, cudaFuncCache config) {
    return ::cudaFuncSetCacheConfig((const void *)kernel, config);
}

template <class T> cudaError_t cudaFuncSetSharedMemConfig(T *kernel, cudaSharedMemConfig config) {
    return ::cudaFuncSetSharedMemConfig((const void *)kernel, config);
}

/* Occupancy */

template <class T>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, T kernel, int threads,
                                                          size_t shared) {
    return ::cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void *)kernel, threads,
                                                           shared);
}

template <class T>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, T kernel,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
    return ::cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, (const void *)kernel,
                                                                    threads, shared, flags);
}

template <class T>
cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t *shared, T *kernel, int blocks,
                                                      int threads) {
    return ::cudaOccupancyAvailableDynamicSMemPerBlock(shared, (const void *)kernel, blocks,
                                                       threads);
}

template <class Shared, class T>
cudaError_t cudaOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(int *grid, int *block, T kernel,
                                                                    Shared shared_for,
                                                                    int limit = 0,
                                                                    unsigned flags = 0) {
    auto call = [](void *closure, int threads) -> size_t { return (*(Shared *)closure)(threads); };
    return __kl_best_block_size(grid, block, (const void *)kernel, call, &shared_for, limit, flags);
}

template <class Shared, class T>
cudaError_t cudaOccupancyMaxPotentialBlockSizeVariableSMem(int *grid, int *block, T kernel,
                                                           Shared shared_for, int limit = 0) {
    return ::cudaOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(grid, block, kernel,
                                                                     shared_for, limit);
}

template <class T>
cudaError_t cudaOccupancyMaxPotentialBlockSizeWithFlags(int *grid, int *block, T kernel,
                                                        size_t shared = 0, int limit = 0,
                                                        unsigned flags = 0) {
    return ::cudaOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(
        grid, block, kernel, [=](int) { return shared; }, limit, flags);
}

template <class T>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int *grid, int *block, T kernel, size_t shared = 0,
                                               int limit = 0) {
    return ::cudaOccupancyMaxPotentialBlockSizeWithFlags(grid, block, kernel, shared, limit);
}
}
#endif

#ifdef __KERNLINK_CPU__
#include "kl_textures.h"
#endif

#endif
