// Conversions to and from the 8-bit floating types. Each thread writes one row of out.
#include <cuda_fp8.h>

template <class One, class Two, class Four, __nv_fp8_interpretation_t Kind>
__device__ void narrow(double x, unsigned char *out) {
    const float f = x;
    const __half h = f;
    const __nv_bfloat16 b = f;
    for (__nv_saturation_t mode = __NV_NOSAT;; mode = __NV_SATFINITE) {
        *out++ = __nv_cvt_double_to_fp8(x, mode, Kind);
        *out++ = __nv_cvt_float_to_fp8(f, mode, Kind);
        *out++ = __nv_cvt_halfraw_to_fp8(h, mode, Kind);
        *out++ = __nv_cvt_bfloat16raw_to_fp8(b, mode, Kind);
        *out++ = __nv_cvt_double2_to_fp8x2(make_double2(1, x), mode, Kind) >> 8;
        *out++ = __nv_cvt_float2_to_fp8x2(make_float2(f, 1), mode, Kind);
        *out++ = __nv_cvt_halfraw2_to_fp8x2(__half2(1, h), mode, Kind) >> 8;
        *out++ = __nv_cvt_bfloat16raw2_to_fp8x2(__nv_bfloat162(b, 1), mode, Kind);
        if (mode == __NV_SATFINITE)
            break;
    }
    *out++ = One(x).__x, *out++ = One(f).__x, *out++ = One(h).__x, *out++ = One(b).__x;
    *out++ = Two(make_double2(x, 1)).__x;
    *out++ = Two(make_float2(1, f)).__x >> 8;
    *out++ = Two(__half2(h, 1)).__x;
    *out++ = Two(__nv_bfloat162(1, b)).__x >> 8;
    *out++ = Four(double4_16a{1, 1, 1, x}).__x >> 24;
    *out++ = Four(make_float4(1, 1, f, 1)).__x >> 16;
    *out++ = Four(__half2(1, 1), __half2(h, 1)).__x >> 16;
    *out++ = Four(__nv_bfloat162(1, b), __nv_bfloat162(1, 1)).__x >> 8;
    *out++ = One(__double2ll_rz(x)).__x;
}

template <class One, class Two, class Four, __nv_fp8_interpretation_t Kind>
__device__ void widen(One x, double *reals, long long *integers) {
    Two two;
    Four four;
    two.__x = x.__x << 8, four.__x = x.__x << 16;
    *reals++ = double(x), *reals++ = float(x);
    *reals++ = float(__half(x)), *reals++ = float(__nv_bfloat16(x));
    *reals++ = float2(two).y, *reals++ = float(__half2(two).y), *reals++ = float4(four).z;
    *integers++ = __nv_cvt_fp8_to_halfraw(x.__x, Kind).x;
    *integers++ = __nv_cvt_fp8x2_to_halfraw2(two.__x, Kind).y;
    *integers++ = __float_as_uint(float(x));
    *integers++ = bool(x);
    *integers++ = (signed char)x, *integers++ = (unsigned char)x;
    *integers++ = short(x), *integers++ = (unsigned short)x;
    *integers++ = int(x), *integers++ = unsigned(x);
    *integers++ = (long long)x, *integers++ = (unsigned long long)x;
}

#define FORMAT(name, kind)                                                                         \
    __global__ void to_##name(const double *x, unsigned char *out) {                               \
        const int i = blockIdx.x;                                                                  \
        narrow<__nv_fp8_##name, __nv_fp8x2_##name, __nv_fp8x4_##name, kind>(x[i], out + 29 * i);   \
    }                                                                                              \
    __global__ void from_##name(const __nv_fp8_##name *x, double *reals, long long *integers) {    \
        const int i = blockIdx.x;                                                                  \
        widen<__nv_fp8_##name, __nv_fp8x2_##name, __nv_fp8x4_##name, kind>(x[i], reals + 7 * i,    \
                                                                           integers + 12 * i);     \
    }                                                                                              \
    static_assert(alignof(__nv_fp8x2_##name) == 2 && alignof(__nv_fp8x4_##name) == 4)

FORMAT(e4m3, __NV_E4M3);
FORMAT(e5m2, __NV_E5M2);
