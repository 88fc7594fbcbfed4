// at::native::fastAtomicAdd. A GPU adds to a pair of 16-bit numbers much faster than to one, so
// this adds zero to the element's neighbour wherever the tensor has one.
//
// Stands for ATen/native/cuda/KernelUtils.cuh
#pragma once

#include "atomics.h"

namespace at::native {

template <class T, class Index>
__device__ void fastSpecializedAtomicAdd(T *tensor, Index index, [[maybe_unused]] const Index numel,
                                         T value) {
#if KL_TORCH_PTX >= 700
    if constexpr (std::is_same_v<T, Half> || (std::is_same_v<T, BFloat16> && KL_TORCH_PTX >= 900)) {
        bool is_second = reinterpret_cast<uintptr_t>(tensor + index) % 4;
        if (is_second ? index > 0 : index < numel - 1) {
            T *pair = tensor + index - is_second;
            uint32_t values = uint32_t{value.x} << 16 * is_second;
            if constexpr (std::is_same_v<T, Half>)
                asm volatile("red.add.noftz.f16x2 [%0], %1;" ::"l"(pair), "r"(values) : "memory");
            else
                asm volatile("red.add.noftz.bf16x2 [%0], %1;" ::"l"(pair), "r"(values) : "memory");
            return;
        }
    }
#endif
    gpuAtomicAddNoReturn(tensor + index, value);
}

template <class T, class Index>
__device__ void fastAtomicAdd(T *tensor, Index index, const Index numel, T value, bool fast) {
    if (fast)
        fastSpecializedAtomicAdd(tensor, index, numel, value);
    else
        gpuAtomicAddNoReturn(tensor + index, value);
}

} // namespace at::native
