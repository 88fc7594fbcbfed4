/* What every header of libcu++ and Thrust brings in. The host's library stands in for cuda::std,
 * except for the names that the headers under cuda/ define. */
#pragma once
#pragma GCC system_header

#include "cuda_fp8.h"

#include <cfloat>
#include <climits>
#include <cstddef>
#include <limits>
#include <type_traits>
#include <utility>

/* A source for NVRTC may have its own int64_t. */
#if defined(__KL_LIKE_NVCC) || !defined(__CUDA_ARCH__)
#include <cstdint>
#endif

namespace cuda::std {

using namespace ::std;

template <class Type> struct numeric_limits : ::std::numeric_limits<Type> {};
template <class Type> struct numeric_limits<const Type> : numeric_limits<Type> {};

#define __KL_LIMIT(name, bits)                                                                     \
    static constexpr Half name() noexcept {                                                        \
        return Raw{bits};                                                                          \
    }

/* Fraction is the number of bits after the point. */
template <class Half, class Raw, int Fraction> struct __float16_limits {
    typedef __kl::format<Fraction> __format;
    static constexpr bool is_specialized = true, is_signed = true, is_bounded = true;
    static constexpr bool is_integer = false, is_exact = false;
    static constexpr bool has_infinity = true, has_quiet_NaN = true;
    static constexpr int radix = 2, digits = Fraction + 1;
    static constexpr int min_exponent = 2 - __format::bias, max_exponent = __format::bias + 1;

    __KL_LIMIT(denorm_min, 1)
    __KL_LIMIT(min, 1 << Fraction)
    __KL_LIMIT(epsilon, (__format::bias - Fraction) << Fraction)
    __KL_LIMIT(max, __format::infinity - 1)
    __KL_LIMIT(lowest, 0x8000 | (__format::infinity - 1))
    __KL_LIMIT(infinity, __format::infinity)
    __KL_LIMIT(quiet_NaN, __format::infinity | 1 << (Fraction - 1))
};

template <> struct numeric_limits<__half> : __float16_limits<__half, __half_raw, 10> {};
template <>
struct numeric_limits<__nv_bfloat16> : __float16_limits<__nv_bfloat16, __nv_bfloat16_raw, 7> {};

/* These are left incomplete, because the general template would answer zero for them. */
template <> struct numeric_limits<__nv_fp8_e4m3>;
template <> struct numeric_limits<__nv_fp8_e5m2>;

} // namespace cuda::std
