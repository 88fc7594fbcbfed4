// c10::cuda::compat, which gives CUDA's math functions one name for float and double.
//
// Stands for c10/cuda/CUDAMathCompat.h
#pragma once

#include "error.h"

#ifdef __CUDACC__
namespace c10::cuda::compat {

#define KL_TORCH_UNARY(name, function)                                                             \
    inline C10_HOST_DEVICE float name(float x) {                                                   \
        return ::function##f(x);                                                                   \
    }                                                                                              \
    inline C10_HOST_DEVICE double name(double x) {                                                 \
        return ::function(x);                                                                      \
    }
#define KL_TORCH_BINARY(name, function)                                                            \
    inline C10_HOST_DEVICE float name(float x, float y) {                                          \
        return ::function##f(x, y);                                                                \
    }                                                                                              \
    inline C10_HOST_DEVICE double name(double x, double y) {                                       \
        return ::function(x, y);                                                                   \
    }
KL_TORCH_UNARY(abs, fabs)
KL_TORCH_UNARY(ceil, ceil)
KL_TORCH_UNARY(exp, exp)
KL_TORCH_UNARY(floor, floor)
KL_TORCH_UNARY(log, log)
KL_TORCH_UNARY(log1p, log1p)
KL_TORCH_UNARY(normcdf, normcdf)
KL_TORCH_UNARY(rsqrt, rsqrt)
KL_TORCH_UNARY(sqrt, sqrt)
KL_TORCH_UNARY(tan, tan)
KL_TORCH_UNARY(tanh, tanh)
KL_TORCH_BINARY(copysign, copysign)
KL_TORCH_BINARY(max, fmax)
KL_TORCH_BINARY(min, fmin)
KL_TORCH_BINARY(pow, pow)
#undef KL_TORCH_UNARY
#undef KL_TORCH_BINARY

inline C10_HOST_DEVICE void sincos(float x, float *sine, float *cosine) {
    ::sincosf(x, sine, cosine);
}

inline C10_HOST_DEVICE void sincos(double x, double *sine, double *cosine) {
    ::sincos(x, sine, cosine);
}

} // namespace c10::cuda::compat
#endif
