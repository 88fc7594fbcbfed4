/* The macros that check CUDA's calls, and the CUDA headers that torch's bring in. */
// Stands for c10/cuda/CUDAException.h c10/cuda/CUDAMacros.h
#ifndef KL_TORCH_CUDA_ERROR_H
#define KL_TORCH_CUDA_ERROR_H

#include "error.h"

#include <cuda_runtime.h>

#if KL_TORCH_MAY_USE(CUDA_VERSION)
#include <cuda.h>
#endif
#if KL_TORCH_SHOWS_HALF
#include <cuda_fp16.h>
#endif
#if KL_TORCH_SHOWS_BFLOAT16
#include <cuda_bf16.h>
#endif

namespace c10::kernlink {

/* The error is cleared, so that it is raised only once. */
inline void check_cuda(cudaError_t status) {
    if (status == cudaSuccess)
        return;
    cudaGetLastError();
    AT_ERROR("CUDA error: ", cudaGetErrorString(status));
}

} // namespace c10::kernlink

#define C10_CUDA_CHECK(...) ::c10::kernlink::check_cuda((cudaError_t)(__VA_ARGS__))
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define THCudaCheck C10_CUDA_CHECK
#define TORCH_CUDABLAS_CHECK(...)                                                                  \
    do {                                                                                           \
        cublasStatus_t kl_status = (__VA_ARGS__);                                                  \
        TORCH_CHECK(kl_status == CUBLAS_STATUS_SUCCESS,                                            \
                    "CUDA error: ", cublasGetStatusName(kl_status),                                \
                    " when calling `" #__VA_ARGS__ "`");                                           \
    } while (false)

#endif
