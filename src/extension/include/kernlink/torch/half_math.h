// Functions in namespace std that take and return Half or BFloat16. As in torch, no other header
// brings them in: without them std::exp of a Half is a float, so they change where a source rounds.
//
// Stands for c10/util/BFloat16-math.h
#pragma once

#include "half.h"

namespace c10 {

template <class T>
constexpr bool is_reduced_floating_point_v = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;
template <class T>
struct is_reduced_floating_point : std::bool_constant<is_reduced_floating_point_v<T>> {};

} // namespace c10

#define KL_TORCH_OF_HALF                                                                           \
    template <class T, c10::kernlink::only_if<c10::is_reduced_floating_point_v<T>> = 0>            \
    C10_HOST_DEVICE
#define KL_TORCH_UNARY(name)                                                                       \
    KL_TORCH_OF_HALF T name(T a) {                                                                 \
        return std::name(static_cast<float>(a));                                                   \
    }

namespace std {

using c10::is_reduced_floating_point, c10::is_reduced_floating_point_v;

// clang-format off
KL_TORCH_UNARY(abs) KL_TORCH_UNARY(sqrt) KL_TORCH_UNARY(exp) KL_TORCH_UNARY(expm1)
KL_TORCH_UNARY(log) KL_TORCH_UNARY(log2) KL_TORCH_UNARY(log10) KL_TORCH_UNARY(log1p)
KL_TORCH_UNARY(sin) KL_TORCH_UNARY(cos) KL_TORCH_UNARY(tan)
KL_TORCH_UNARY(asin) KL_TORCH_UNARY(acos) KL_TORCH_UNARY(atan)
KL_TORCH_UNARY(sinh) KL_TORCH_UNARY(cosh) KL_TORCH_UNARY(tanh) KL_TORCH_UNARY(atanh)
KL_TORCH_UNARY(erf) KL_TORCH_UNARY(erfc) KL_TORCH_UNARY(lgamma)
KL_TORCH_UNARY(ceil) KL_TORCH_UNARY(floor) KL_TORCH_UNARY(trunc) KL_TORCH_UNARY(nearbyint)

KL_TORCH_OF_HALF T rsqrt(T a) {
    return static_cast<float>(1.0 / std::sqrt(static_cast<float>(a)));
}
// clang-format on

KL_TORCH_OF_HALF T pow(T a, double b) {
    return static_cast<float>(std::pow(static_cast<double>(a), b));
}

KL_TORCH_OF_HALF T pow(T a, T b) {
    return std::pow(static_cast<float>(a), static_cast<float>(b));
}

KL_TORCH_OF_HALF T fmod(T a, T b) {
    return std::fmod(static_cast<float>(a), static_cast<float>(b));
}

KL_TORCH_OF_HALF bool isfinite(T a) {
    return std::isfinite(static_cast<float>(a));
}

KL_TORCH_OF_HALF T nextafter(T from, T to) {
    float a = from, b = to;
    if (a != a || b != b)
        return a + b;
    if (a == b)
        return to;
    int bits = a == 0 ? (to.x & 0x8000) | 1 : from.x + ((a < b) == (a > 0) ? 1 : -1);
    return T(static_cast<uint16_t>(bits), T::from_bits());
}

} // namespace std

#undef KL_TORCH_UNARY
#undef KL_TORCH_OF_HALF
