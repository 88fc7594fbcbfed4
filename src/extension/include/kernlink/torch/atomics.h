// Atomic updates for every element type. As in torch, ATen/ATen.h does not bring these in, because
// many sources define overloads of atomicAdd of their own.
//
// Stands for ATen/cuda/Atomic.cuh THC/THCAtomics.cuh
#pragma once

#include "numeric_utils.h"

#include <cuda.h>

namespace c10::kernlink {

// Keeps a parameter out of deduction, so that its argument is converted.
template <class T> using undeduced = typename std::enable_if<true, T>::type;

// Comparing two Halves directly is ambiguous where __half has operators.
template <class T> __device__ bool is_less(T a, T b) {
    using Number = std::conditional_t<std::is_class_v<T>, float, T>;
    return static_cast<Number>(a) < static_cast<Number>(b);
}

// Replaces *address by change(*address), and returns what it was.
template <class T, class Change> __device__ T update_atomically(T *address, Change change) {
#ifdef __KERNLINK_CPU__
    // The cpu device checks bounds, so it must not touch the bytes beside the element.
    T old = *address, next;
    do
        next = change(old);
    while (
        !__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
#else
    // A GPU swaps whole words, of which a small element is a part.
    using Word = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
    using Bits = std::conditional_t<sizeof(T) == 1, uint8_t,
                                    std::conditional_t<sizeof(T) == 2, uint16_t, Word>>;
    unsigned offset = sizeof(T) < 4 ? reinterpret_cast<uintptr_t>(address) % 4 : 0;
    Word *word = reinterpret_cast<Word *>(reinterpret_cast<char *>(address) - offset);
    for (Word seen = *word;;) {
        Bits old = static_cast<Bits>(seen >> 8 * offset);
        Bits next = c10::bit_cast<Bits>(static_cast<T>(change(c10::bit_cast<T>(old))));
        Word expected = seen;
        seen = atomicCAS(word, expected, expected ^ static_cast<Word>(old ^ next) << 8 * offset);
        if (seen == expected)
            return c10::bit_cast<T>(old);
    }
#endif
}

} // namespace c10::kernlink

#if KL_TORCH_PTX && KL_TORCH_PTX < 600
inline __device__ double atomicAdd(double *address, double value) {
    return c10::kernlink::update_atomically(address, [=](double old) { return old + value; });
}
#endif

template <class T> __device__ T gpuAtomicAdd(T *address, c10::kernlink::undeduced<T> value) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
        return static_cast<T>(atomicAdd(reinterpret_cast<unsigned long long *>(address),
                                        static_cast<unsigned long long>(value)));
    } else if constexpr (std::is_arithmetic_v<T> && sizeof(T) >= 4) {
        return atomicAdd(address, value);
#if KL_TORCH_PTX >= 700
    } else if constexpr (std::is_same_v<T, c10::Half>) {
        asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(value.x) : "l"(address) : "memory");
        return value;
#endif
#if KL_TORCH_PTX >= 900
    } else if constexpr (std::is_same_v<T, c10::BFloat16>) {
        asm volatile("atom.add.noftz.bf16 %0, [%1], %0;" : "+h"(value.x) : "l"(address) : "memory");
        return value;
#endif
    } else {
        return c10::kernlink::update_atomically(address, [=](T old) -> T { return old + value; });
    }
}

// Each part is updated atomically by itself.
template <class T>
__device__ void gpuAtomicAdd(c10::complex<T> *address,
                             c10::kernlink::undeduced<c10::complex<T>> value) {
    gpuAtomicAdd(&address->real_, value.real_);
    gpuAtomicAdd(&address->imag_, value.imag_);
}

template <class T>
__device__ void gpuAtomicAddNoReturn(T *address, c10::kernlink::undeduced<T> value) {
    gpuAtomicAdd(address, value);
}

template <class T> __device__ T gpuAtomicMul(T *address, c10::kernlink::undeduced<T> value) {
    return c10::kernlink::update_atomically(address, [=](T old) -> T { return old * value; });
}

// In a maximum or a minimum, a NaN wins.
template <class T> __device__ T gpuAtomicMax(T *address, c10::kernlink::undeduced<T> value) {
    return c10::kernlink::update_atomically(address, [=](T old) {
        return c10::kernlink::is_less(old, value) || at::_isnan(value) ? value : old;
    });
}

template <class T> __device__ T gpuAtomicMin(T *address, c10::kernlink::undeduced<T> value) {
    return c10::kernlink::update_atomically(address, [=](T old) {
        return c10::kernlink::is_less(value, old) || at::_isnan(value) ? value : old;
    });
}

#define KL_TORCH_ATOMIC_ADD(T)                                                                     \
    inline __device__ T atomicAdd(T *address, T value) {                                           \
        return gpuAtomicAdd(address, value);                                                       \
    }
KL_TORCH_ATOMIC_ADD(bool)
KL_TORCH_ATOMIC_ADD(uint8_t)
KL_TORCH_ATOMIC_ADD(int8_t)
KL_TORCH_ATOMIC_ADD(int16_t)
KL_TORCH_ATOMIC_ADD(int64_t)
KL_TORCH_ATOMIC_ADD(c10::Half)
KL_TORCH_ATOMIC_ADD(c10::BFloat16)
#undef KL_TORCH_ATOMIC_ADD
