/* The 8-bit floating types e4m3 and e5m2, alone and in twos and fours. The first element of a
 * packed value is in its lowest byte.
 *
 * A double holds every source exactly, or else is too large to matter, so each conversion rounds
 * once. */
#pragma once
#pragma GCC system_header

#ifdef __cplusplus
#include "cuda_bf16.h"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;

typedef enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE } __nv_saturation_t;
typedef enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 } __nv_fp8_interpretation_t;

namespace __kl {

/* After its greatest number e4m3 has NaN, and e5m2 has infinity. A NaN keeps its sign and what fits
 * of its fraction only if it is a double. */
template <class Source>
inline __nv_fp8_storage_t to_fp8(Source source, __nv_saturation_t saturation,
                                 __nv_fp8_interpretation_t kind) {
    double x = value_of(source);
    bool is_e4m3 = kind == __NV_E4M3;
    unsigned sign = __builtin_signbit(x) ? 0x80 : 0;
    if (x != x)
        return sizeof source < 8 ? 0x7f : sign | 0x7e | is_e4m3 | (recast<long long>(x) >> 50 & 1);
    unsigned size = round_magnitude(x, is_e4m3 ? 3 : 2, is_e4m3 ? 7 : 15, KL_CPU_TO_NEAREST);
    unsigned limit = (is_e4m3 ? 0x7e : 0x7b) + (saturation == __NV_NOSAT);
    return sign | (size < limit ? size : limit);
}

} // namespace __kl

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x, __nv_fp8_interpretation_t kind) {
    if ((x & 0x7f) > (kind == __NV_E4M3 ? 0x7e : 0x7c))
        return {0x7fff};
    if (kind == __NV_E5M2)
        return {(unsigned short)(x << 8)};
    /* A half with the same exponent and fraction has a bias that is greater by 8. */
    return __float2half(256 * __half::__format::widen((x & 0x80) << 8 | (x & 0x7f) << 7));
}

inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x,
                                              __nv_fp8_interpretation_t kind) {
    return {__nv_cvt_fp8_to_halfraw(x, kind).x, __nv_cvt_fp8_to_halfraw(x >> 8, kind).x};
}

#define __KL_FP8_FROM(word, Source, value)                                                         \
    inline __nv_fp8_storage_t __nv_cvt_##word##_to_fp8(Source x, __nv_saturation_t saturation,     \
                                                       __nv_fp8_interpretation_t kind) {           \
        return __kl::to_fp8(value, saturation, kind);                                              \
    }

#define __KL_FP8X2_FROM(word, Source, Pair)                                                        \
    inline __nv_fp8x2_storage_t __nv_cvt_##word##_to_fp8x2(Source x, __nv_saturation_t saturation, \
                                                           __nv_fp8_interpretation_t kind) {       \
        return __kl::to_fp8(Pair(x).x, saturation, kind) |                                         \
               __kl::to_fp8(Pair(x).y, saturation, kind) << 8;                                     \
    }

__KL_FP8_FROM(double, double, x);
__KL_FP8_FROM(float, float, x);
__KL_FP8_FROM(halfraw, __half_raw, __half(x));
__KL_FP8_FROM(bfloat16raw, __nv_bfloat16_raw, __nv_bfloat16(x));
__KL_FP8X2_FROM(double2, double2, double2);
__KL_FP8X2_FROM(float2, float2, float2);
__KL_FP8X2_FROM(halfraw2, __half2_raw, __half2);
__KL_FP8X2_FROM(bfloat16raw2, __nv_bfloat162_raw, __nv_bfloat162);

namespace __kl {

template <__nv_fp8_interpretation_t Kind, class... Source>
inline unsigned pack_fp8(Source... values) {
    unsigned bits = 0, shift = 0;
    ((bits |= unsigned(to_fp8(values, __NV_SATFINITE, Kind)) << shift, shift += 8), ...);
    return bits;
}

template <__nv_fp8_interpretation_t Kind> inline float unpack_fp8(unsigned bits, int index = 0) {
    return __half2float(__nv_cvt_fp8_to_halfraw(bits >> 8 * index, Kind));
}

} // namespace __kl

#define __KL_FP8_CONSTRUCTOR(Type, kind, params, ...)                                              \
    explicit Type params : __x(__kl::pack_fp8<kind>(__VA_ARGS__)) {}

#define __KL_FP8_CAST(To, ...)                                                                     \
    explicit operator To() const {                                                                 \
        return __VA_ARGS__;                                                                        \
    }

#define __KL_FP8_REAL(Type, kind, Real)                                                            \
    __KL_FP8_CONSTRUCTOR(Type, kind, (Real x), x)                                                  \
    __KL_FP8_CAST(Real, __kl::from_double<Real>(__kl::unpack_fp8<kind>(__x)))

#define __KL_FP8_TO_INTEGER(kind, Integer)                                                         \
    __KL_FP8_CAST(Integer,                                                                         \
                  __kl::narrow_to_integer<Integer>(__kl::unpack_fp8<kind>(__x), KL_CPU_TO_ZERO))

#define __KL_FP8_INTEGERS(Type, kind, Integer)                                                     \
    __KL_FP8_CONSTRUCTOR(Type, kind, (Integer x), x)                                               \
    __KL_FP8_CONSTRUCTOR(Type, kind, (unsigned Integer x), x)                                      \
    __KL_FP8_TO_INTEGER(kind, Integer)                                                             \
    __KL_FP8_TO_INTEGER(kind, unsigned Integer)

#define __KL_FP8(One, Two, Four, kind)                                                             \
    struct One {                                                                                   \
        __nv_fp8_storage_t __x;                                                                    \
        One() = default;                                                                           \
        __KL_FP8_REAL(One, kind, __half)                                                           \
        __KL_FP8_REAL(One, kind, __nv_bfloat16)                                                    \
        __KL_FP8_REAL(One, kind, float)                                                            \
        __KL_FP8_REAL(One, kind, double)                                                           \
        __KL_FP8_INTEGERS(One, kind, short)                                                        \
        __KL_FP8_INTEGERS(One, kind, int)                                                          \
        __KL_FP8_INTEGERS(One, kind, long)                                                         \
        __KL_FP8_INTEGERS(One, kind, long long)                                                    \
        __KL_FP8_TO_INTEGER(kind, char)                                                            \
        __KL_FP8_TO_INTEGER(kind, signed char)                                                     \
        __KL_FP8_TO_INTEGER(kind, unsigned char)                                                   \
        __KL_FP8_CAST(bool, __x & 0x7f)                                                            \
    };                                                                                             \
    struct Two {                                                                                   \
        __nv_fp8x2_storage_t __x;                                                                  \
        Two() = default;                                                                           \
        __KL_FP8_CONSTRUCTOR(Two, kind, (__half2 a), a.x, a.y)                                     \
        __KL_FP8_CONSTRUCTOR(Two, kind, (__nv_bfloat162 a), a.x, a.y)                              \
        __KL_FP8_CONSTRUCTOR(Two, kind, (float2 a), a.x, a.y)                                      \
        __KL_FP8_CONSTRUCTOR(Two, kind, (double2 a), a.x, a.y)                                     \
        __KL_FP8_CAST(__half2, __nv_cvt_fp8x2_to_halfraw2(__x, kind))                              \
        __KL_FP8_CAST(float2, __half22float2(__nv_cvt_fp8x2_to_halfraw2(__x, kind)))               \
    };                                                                                             \
    struct Four {                                                                                  \
        __nv_fp8x4_storage_t __x;                                                                  \
        Four() = default;                                                                          \
        __KL_FP8_CONSTRUCTOR(Four, kind, (__half2 a, __half2 b), a.x, a.y, b.x, b.y)               \
        __KL_FP8_CONSTRUCTOR(Four, kind, (__nv_bfloat162 a, __nv_bfloat162 b), a.x, a.y, b.x, b.y) \
        __KL_FP8_CONSTRUCTOR(Four, kind, (float4 a), a.x, a.y, a.z, a.w)                           \
        __KL_FP8_CONSTRUCTOR(Four, kind, (double4 a), a.x, a.y, a.z, a.w)                          \
        __KL_FP8_CONSTRUCTOR(Four, kind, (double4_16a a), a.x, a.y, a.z, a.w)                      \
        __KL_FP8_CONSTRUCTOR(Four, kind, (double4_32a a), a.x, a.y, a.z, a.w)                      \
        __KL_FP8_CAST(float4, {__kl::unpack_fp8<kind>(__x, 0), __kl::unpack_fp8<kind>(__x, 1),     \
                               __kl::unpack_fp8<kind>(__x, 2), __kl::unpack_fp8<kind>(__x, 3)})    \
    }

__KL_FP8(__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3, __NV_E4M3);
__KL_FP8(__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2, __NV_E5M2);
#endif
