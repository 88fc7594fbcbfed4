/* torch's CUDA context: the GPU's properties, and the cuBLAS handle. */
// Stands for ATen/cuda/CUDAContext.h ATen/cuda/CUDAContextLight.h ATen/cuda/Exceptions.h THC/THC.h
// Stands for ATen/cuda/CUDAUtils.h
#ifndef KL_TORCH_CUDA_H
#define KL_TORCH_CUDA_H

#include "aten.h"
#include "cuda_stream.h"

#if KL_TORCH_MAY_USE(CUDACachingAllocator) || KL_TORCH_MAY_USE(getCUDADeviceAllocator)
#include "cuda_allocator.h"
#endif

#if (KL_TORCH_SHOWS(cublasHandle_t) || KL_TORCH_SHOWS(CUBLAS_VERSION) ||                           \
     KL_TORCH_SHOWS(CUBLAS_VER_MAJOR)) &&                                                          \
    __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#endif
#if (KL_TORCH_SHOWS(CUSPARSE_VERSION) || KL_TORCH_SHOWS(CUSPARSE_VER_MAJOR)) &&                    \
    __has_include(<cusparse.h>)
#include <cusparse.h>
#endif
#if defined(KL_TORCH_FULL) && __has_include(<cublasLt.h>)
#include <cublasLt.h>
#endif

struct cublasContext;

namespace at::cuda {

inline int64_t getNumGPUs() {
    return device_count();
}

inline cudaDeviceProp *getDeviceProperties(DeviceIndex gpu) {
    static cudaDeviceProp *known[INT8_MAX + 1];
    gpu = gpu < 0 ? current_device() : gpu;
    cudaDeviceProp *found = __atomic_load_n(&known[gpu], __ATOMIC_ACQUIRE);
    if (found)
        return found;
    cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, gpu));
    __atomic_store_n(&known[gpu], found = new cudaDeviceProp(properties), __ATOMIC_RELEASE);
    return found;
}
inline cudaDeviceProp *getCurrentDeviceProperties() {
    return getDeviceProperties(-1);
}
inline int warp_size() {
    return getCurrentDeviceProperties()->warpSize;
}

/* It is torch's own, for this thread and the current stream. */
template <class = void> cublasContext *getCurrentCUDABlasHandle() {
    TORCH_CHECK(!kernlink::is_cpu_device(), "the cpu device has no cuBLAS handle\n  fix: call "
                                            "at::cuda::blas::gemm or at::mm, or use a GPU");
    return (cublasContext *)kernlink::call<uintptr_t>("@blas_handle");
}

/* Whether all are on the current GPU. */
template <class = void> bool check_device(TensorList tensors) {
    for (const Tensor &tensor : tensors)
        if (tensor.device() != Device(kCUDA, current_device()))
            return false;
    return true;
}

} // namespace at::cuda

#endif
