// torch's spellings of the warp functions, which take the mask last.
//
// Stands for ATen/cuda/DeviceUtils.cuh THC/THCDeviceUtils.cuh
#pragma once

#include "complex.h"

#include <cuda.h>

inline __device__ unsigned ACTIVE_MASK() {
    return __activemask();
}

inline __device__ void WARP_SYNC(unsigned mask = ~0u) {
    __syncwarp(mask);
}

inline __device__ unsigned WARP_BALLOT(int predicate, unsigned mask = ~0u) {
    return __ballot_sync(mask, predicate);
}

#define KL_TORCH_SHUFFLE(name, intrinsic, Lane)                                                    \
    template <class T>                                                                             \
    __device__ T name(T value, Lane lane, int width = 32, unsigned mask = ~0u) {                   \
        if constexpr (std::is_same_v<T, c10::Half>)                                                \
            return T(name(value.x, lane, width, mask), T::from_bits());                            \
        else                                                                                       \
            return intrinsic(mask, value, lane, width);                                            \
    }                                                                                              \
    template <class T>                                                                             \
    __device__ c10::complex<T> name(c10::complex<T> z, Lane lane, int width = 32,                  \
                                    unsigned mask = ~0u) {                                         \
        T real = name(z.real_, lane, width, mask);                                                 \
        return c10::complex<T>(real, name(z.imag_, lane, width, mask));                            \
    }
KL_TORCH_SHUFFLE(WARP_SHFL, __shfl_sync, int)
KL_TORCH_SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync, int)
KL_TORCH_SHUFFLE(WARP_SHFL_UP, __shfl_up_sync, unsigned)
KL_TORCH_SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync, unsigned)
#undef KL_TORCH_SHUFFLE

template <class T> __device__ T doLdg(const T *address) {
    return __ldg(address);
}
