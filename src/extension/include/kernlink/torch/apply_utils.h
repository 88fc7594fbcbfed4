// The launch shapes of torch's pointwise kernels. Sources include this mostly for the atomics and
// the CUDA context that come with it. The kernels themselves, CUDA_tensor_apply2, are left out.
//
// Stands for ATen/cuda/CUDAApplyUtils.cuh ATen/cuda/ApplyGridUtils.cuh
#pragma once

#include "atomics.h"
#include "ceil_div.h"
#include "cuda.h"
#include "tensor_info.h"

#include <math.h>

namespace at::cuda {

constexpr uint32_t AT_APPLY_THREADS_PER_BLOCK = 512, AT_APPLY_BLOCKS_PER_SM = 4;

template <class T> C10_HOST_DEVICE T ATenCeilDiv(T count, T size) {
    return (count + size - 1) / size;
}

inline dim3 getApplyBlock(int threads = AT_APPLY_THREADS_PER_BLOCK) {
    return dim3(threads);
}

template <int Step = 1>
bool getApplyGrid(uint64_t count, dim3 &grid, DeviceIndex device,
                  int threads = AT_APPLY_THREADS_PER_BLOCK) {
    if (device == -1)
        return false;
    uint64_t blocks = ATenCeilDiv(count, uint64_t(threads) * Step);
    uint64_t limit = getDeviceProperties(device)->maxGridSize[0];
    grid = dim3(static_cast<unsigned>(blocks < limit ? blocks : limit));
    return true;
}

} // namespace at::cuda
