// The grid-stride loop, and the number of blocks to launch it with.
//
// Stands for ATen/cuda/detail/KernelUtils.h
#pragma once

#include "error.h"

// The count is kept in 64 bits, so that the last step cannot overflow a narrower index.
#define CUDA_KERNEL_LOOP_TYPE(i, count, Index)                                                     \
    int64_t _i_n_d_e_x = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;                           \
    for (Index i = _i_n_d_e_x; _i_n_d_e_x < (count); i = _i_n_d_e_x += blockDim.x * gridDim.x)
#define CUDA_KERNEL_LOOP(i, count) CUDA_KERNEL_LOOP_TYPE(i, count, int)

namespace at::cuda::detail {

constexpr int CUDA_NUM_THREADS = 1024;

inline int GET_BLOCKS(int64_t count, int64_t threads = CUDA_NUM_THREADS) {
    TORCH_CHECK(count > 0, "CUDA kernel launch blocks must be positive, but got N=", count);
    int64_t blocks = (count - 1) / threads + 1;
    TORCH_CHECK(blocks <= INT_MAX, "cannot launch ", blocks, " blocks: the limit is ", INT_MAX);
    return static_cast<int>(blocks);
}

} // namespace at::cuda::detail
