// at::_isnan and at::_isinf for every element type, and four functions that are approximate on a
// GPU for every type but double.
//
// Stands for ATen/NumericUtils.h
#pragma once

#include "complex.h"
#include "float8.h"

namespace at {

template <class T> C10_HOST_DEVICE bool _isnan(T x) {
    if constexpr (std::is_integral_v<T>)
        return false;
    else
        return std::isnan(static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(x));
}

template <class T> C10_HOST_DEVICE bool _isnan(c10::complex<T> z) {
    return at::_isnan(z.real()) || at::_isnan(z.imag());
}

template <class T> C10_HOST_DEVICE bool _isinf(T x) {
    if constexpr (std::is_integral_v<T>)
        return false;
    else
        return std::isinf(static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(x));
}

#ifdef __CUDA_ARCH__
#define KL_TORCH_EITHER(on_device, on_host) on_device
#else
#define KL_TORCH_EITHER(on_device, on_host) on_host
#endif
#define KL_TORCH_APPROXIMATE(name, on_device)                                                      \
    template <class T, c10::kernlink::only_if<std::is_convertible_v<T, float>> = 0>                \
    C10_HOST_DEVICE T name(T x) {                                                                  \
        if constexpr (std::is_same_v<T, double>)                                                   \
            return ::name(x);                                                                      \
        else                                                                                       \
            return KL_TORCH_EITHER(on_device, ::name(x));                                          \
    }
KL_TORCH_APPROXIMATE(exp, __expf(x))
KL_TORCH_APPROXIMATE(log, __logf(x))
KL_TORCH_APPROXIMATE(log1p, __logf(1.0f + x))
KL_TORCH_APPROXIMATE(tan, __tanf(x))
#undef KL_TORCH_APPROXIMATE
#undef KL_TORCH_EITHER

} // namespace at
