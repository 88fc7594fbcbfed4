// c10::Half and c10::BFloat16. They convert to float, and all arithmetic goes through it.
//
// Conversions with CUDA's own 16-bit types are templates, so that they work once a source includes
// cuda_fp16.h or cuda_bf16.h and cost nothing if it does not.
//
// Stands for c10/util/Half.h c10/util/Half-inl.h c10/util/BFloat16.h c10/util/BFloat16-inl.h
// Stands for c10/util/bit_cast.h ATen/core/Half.h
#pragma once

#include "small_float.h"

struct __half;
struct __nv_bfloat16;

#ifdef __CUDACC__
#if KL_TORCH_SHOWS_HALF
#include <cuda_fp16.h>
#endif
#if KL_TORCH_SHOWS_BFLOAT16
#include <cuda_bf16.h>
#endif

#define KL_TORCH_CUDA_CONVERSIONS(T, Cuda, specifier)                                              \
    template <class U, std::enable_if_t<std::is_same_v<U, Cuda>, int> = 0>                         \
    C10_HOST_DEVICE T(const U &value) : x(c10::bit_cast<uint16_t>(value)) {}                       \
    template <class U, std::enable_if_t<std::is_same_v<U, Cuda>, int> = 0>                         \
    specifier C10_HOST_DEVICE operator U() const {                                                 \
        return c10::bit_cast<U>(x);                                                                \
    }
#else
#define KL_TORCH_CUDA_CONVERSIONS(T, Cuda, specifier)
#endif

namespace c10 {
namespace kernlink {

// A GPU turns every NaN into the same one. The cpu device does too, and the host does not.
#ifdef __CUDA_ARCH__
constexpr bool has_one_nan = true;
#else
constexpr bool has_one_nan = false;
#endif

} // namespace kernlink

struct alignas(2) Half {
    KL_TORCH_BITS(Half, unsigned short)
    KL_TORCH_CUDA_CONVERSIONS(Half, __half, )

    C10_HOST_DEVICE Half(float value) {
#if KL_TORCH_PTX
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(x) : "f"(value));
#else
        uint32_t bits = c10::bit_cast<uint32_t>(value), magnitude = bits & 0x7fffffff;
        uint32_t sign = bits >> 31 << 15, rounded = kernlink::narrow<10, 15>(magnitude);
        if (magnitude > 0x7f800000)
            x = static_cast<uint16_t>(kernlink::has_one_nan ? 0x7fff : sign | 0x7e00);
        else
            x = static_cast<uint16_t>(sign | (rounded < 0x7c00 ? rounded : 0x7c00));
#endif
    }

    C10_HOST_DEVICE operator float() const {
#if KL_TORCH_PTX
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x));
        return value;
#else
        uint32_t magnitude = x & 0x7fffu, sign = (x & 0x8000u) << 16;
        if (magnitude < 0x7c00)
            return c10::bit_cast<float>(sign | kernlink::widen<10, 15>(magnitude));
        if (magnitude == 0x7c00)
            return c10::bit_cast<float>(sign | 0x7f800000);
        return c10::bit_cast<float>(kernlink::has_one_nan ? 0x7fffffff
                                                          : sign | 0x7fc00000 | magnitude << 13);
#endif
    }
};

struct alignas(2) BFloat16 {
    KL_TORCH_BITS(BFloat16, uint16_t)
    KL_TORCH_CUDA_CONVERSIONS(BFloat16, __nv_bfloat16, explicit)

    C10_HOST_DEVICE BFloat16(float value) {
#if KL_TORCH_PTX >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(x) : "f"(value));
#else
        uint32_t bits = c10::bit_cast<uint32_t>(value);
        if ((bits & 0x7fffffff) > 0x7f800000)
            x = kernlink::has_one_nan && !KL_TORCH_PTX ? 0x7fff : 0x7fc0;
        else
            x = static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
    }

    C10_HOST_DEVICE operator float() const {
        return c10::bit_cast<float>(uint32_t{x} << 16);
    }
};

KL_TORCH_ARITHMETIC(inline, Half)
KL_TORCH_ARITHMETIC(inline, BFloat16)

#ifdef __CUDACC__
inline __device__ Half __ldg(const Half *address) {
    return {::__ldg(&address->x), Half::from_bits()};
}

inline __device__ BFloat16 __ldg(const BFloat16 *address) {
    return {::__ldg(&address->x), BFloat16::from_bits()};
}
#endif

namespace kernlink {

template <class T, int Fraction, int Bias, int Infinity = (2 * Bias + 1) << Fraction>
struct half_limits : small_float_limits<T, Fraction, Bias, Infinity - 1> {
    static constexpr bool is_half = Fraction == 10;
    static constexpr bool has_infinity = true, has_signaling_NaN = true, is_iec559 = is_half;
    static constexpr int max_digits10 = is_half ? 5 : 4;
    static constexpr int max_exponent = Bias + 1, max_exponent10 = max_exponent * 3 / 10;

    static constexpr T infinity() {
        return half_limits::of(Infinity);
    }
    static constexpr T quiet_NaN() {
        return half_limits::of(Infinity | 1 << (Fraction - 1));
    }
    static constexpr T signaling_NaN() { // for BFloat16, torch gives infinity
        return half_limits::of(is_half ? 0x7d00 : Infinity);
    }
};

} // namespace kernlink
} // namespace c10

namespace std {
template <>
class numeric_limits<c10::Half> : public c10::kernlink::half_limits<c10::Half, 10, 15> {};
template <>
class numeric_limits<c10::BFloat16> : public c10::kernlink::half_limits<c10::BFloat16, 7, 127> {};
} // namespace std
