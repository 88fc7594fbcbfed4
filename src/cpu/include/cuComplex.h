/* CUDA's complex numbers, for C and C++. */
#pragma once
#pragma GCC system_header

#include "vector_types.h"

#ifndef __CUDACC__
#include <math.h>
#endif

typedef float2 cuFloatComplex;
typedef double2 cuDoubleComplex;
typedef cuFloatComplex cuComplex;

#ifdef __cplusplus
#define __KL_COMPLEX_INLINE inline
#else
#define __KL_COMPLEX_INLINE static inline
#endif

#define __KL_COMPLEX_FUNCTION(name, Complex, params, real, imag)                                   \
    __KL_COMPLEX_INLINE Complex name params {                                                      \
        Complex result = {real, imag};                                                             \
        return result;                                                                             \
    }

#define __KL_COMPLEX(Complex, Real, f)                                                             \
    __KL_COMPLEX_FUNCTION(make_##Complex, Complex, (Real real, Real imag), real, imag)             \
    __KL_COMPLEX_FUNCTION(cuConj##f, Complex, (Complex a), a.x, -a.y)                              \
    __KL_COMPLEX_FUNCTION(cuCadd##f, Complex, (Complex a, Complex b), a.x + b.x, a.y + b.y)        \
    __KL_COMPLEX_FUNCTION(cuCsub##f, Complex, (Complex a, Complex b), a.x - b.x, a.y - b.y)        \
    __KL_COMPLEX_FUNCTION(cuCmul##f, Complex, (Complex a, Complex b), (a.x * b.x) - (a.y * b.y),   \
                          (a.x * b.y) + (a.y * b.x))                                               \
    __KL_COMPLEX_INLINE Real cuCreal##f(Complex a) {                                               \
        return a.x;                                                                                \
    }                                                                                              \
    __KL_COMPLEX_INLINE Real cuCimag##f(Complex a) {                                               \
        return a.y;                                                                                \
    }                                                                                              \
    __KL_COMPLEX_INLINE Real cuCabs##f(Complex a) {                                                \
        return __builtin_hypot##f(a.x, a.y);                                                       \
    }                                                                                              \
    __KL_COMPLEX_INLINE Complex cuCfma##f(Complex a, Complex b, Complex c) {                       \
        return cuCadd##f(cuCmul##f(a, b), c);                                                      \
    }                                                                                              \
    __KL_COMPLEX_INLINE Complex cuCdiv##f(Complex a, Complex b) {                                  \
        Real size = cuCabs##f(b);                                                                  \
        return cuCmul##f(make_##Complex(a.x / size, a.y / size),                                   \
                         make_##Complex(b.x / size, -b.y / size));                                 \
    }

__KL_COMPLEX(cuFloatComplex, float, f);
__KL_COMPLEX(cuDoubleComplex, double, );

__KL_COMPLEX_FUNCTION(make_cuComplex, cuComplex, (float real, float imag), real, imag);
__KL_COMPLEX_FUNCTION(cuComplexFloatToDouble, cuDoubleComplex, (cuFloatComplex a), a.x, a.y);
__KL_COMPLEX_FUNCTION(cuComplexDoubleToFloat, cuFloatComplex, (cuDoubleComplex a), (float)a.x,
                      (float)a.y);
