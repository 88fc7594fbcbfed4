// The functions of c10::complex. As in torch, they are thrust's in a CUDA source and the standard
// library's elsewhere. Only KL_TORCH_FULL=2 has them, because those headers are slow to compile.
#pragma once

#include "complex.h"

#include <complex>
#ifdef __CUDACC__
#include <thrust/complex.h>
#endif

namespace c10 {
namespace kernlink {

template <class T> inline constexpr bool is_foreign_complex<std::complex<T>> = true;
#ifdef __CUDACC__
template <class T> inline constexpr bool is_foreign_complex<thrust::complex<T>> = true;
namespace math = ::thrust;
#else
namespace math = ::std;
#endif

template <class T> C10_HOST_DEVICE math::complex<T> to_math(const complex<T> &z) {
    return {z.real_, z.imag_};
}

} // namespace kernlink

template <class T> struct is_complex : std::false_type {};
template <class T> struct is_complex<complex<T>> : std::true_type {};
template <class T> struct is_complex<std::complex<T>> : std::true_type {};

template <class T> struct scalar_value_type { using type = T; };
template <class T> struct scalar_value_type<complex<T>> : scalar_value_type<T> {};
template <class T> struct scalar_value_type<std::complex<T>> : scalar_value_type<T> {};

template <class T> C10_HOST_DEVICE complex<T> polar(const T &length, const T &angle = T()) {
    return {length * std::cos(angle), length * std::sin(angle)};
}

} // namespace c10

#define KL_TORCH_COMPLEX_FUNCTIONS(each)                                                           \
    each(exp) each(log) each(log10) each(sqrt) each(sin) each(cos) each(tan) each(asin) each(acos) \
        each(atan) each(sinh) each(cosh) each(tanh) each(asinh) each(acosh) each(atanh)

namespace c10_complex_math {

#define KL_TORCH_DEFINE(name)                                                                      \
    template <class T> C10_HOST_DEVICE c10::complex<T> name(const c10::complex<T> &z) {            \
        return c10::complex<T>(c10::kernlink::math::name(c10::kernlink::to_math(z)));              \
    }
KL_TORCH_COMPLEX_FUNCTIONS(KL_TORCH_DEFINE)
#undef KL_TORCH_DEFINE

template <class T> C10_HOST_DEVICE c10::complex<T> log2(const c10::complex<T> &z) {
    return c10_complex_math::log(z) / c10::complex<T>(T(0.6931471805599453));
}

// As in torch, the result is rounded to the precision of z.
template <class T, class U>
C10_HOST_DEVICE c10::complex<decltype(T() * U())> pow(const c10::complex<T> &z,
                                                      const c10::complex<U> &w) {
    using namespace c10::kernlink;
    return c10::complex<T>(math::pow(to_math(z), to_math(c10::complex<T>(w))));
}

template <class T, class U>
C10_HOST_DEVICE c10::complex<decltype(T() * U())> pow(const c10::complex<T> &z, const U &x) {
    return c10::complex<T>(c10::kernlink::math::pow(c10::kernlink::to_math(z), x));
}

template <class T> C10_HOST_DEVICE c10::complex<T> pow(const T &x, const c10::complex<T> &z) {
    return c10::complex<T>(c10::kernlink::math::pow(x, c10::kernlink::to_math(z)));
}

} // namespace c10_complex_math

#define KL_TORCH_USE(name) using c10_complex_math::name;
KL_TORCH_COMPLEX_FUNCTIONS(KL_TORCH_USE)
using c10_complex_math::log2, c10_complex_math::pow;

namespace std {

KL_TORCH_COMPLEX_FUNCTIONS(KL_TORCH_USE)
using c10_complex_math::log2, c10_complex_math::pow;

template <class T> C10_HOST_DEVICE constexpr T real(const c10::complex<T> &z) {
    return z.real_;
}
template <class T> C10_HOST_DEVICE constexpr T imag(const c10::complex<T> &z) {
    return z.imag_;
}
template <class T> C10_HOST_DEVICE constexpr T norm(const c10::complex<T> &z) {
    return z.real_ * z.real_ + z.imag_ * z.imag_;
}
template <class T> C10_HOST_DEVICE constexpr c10::complex<T> conj(const c10::complex<T> &z) {
    return c10::complex<T>(z.real_, -z.imag_);
}
template <class T> C10_HOST_DEVICE T abs(const c10::complex<T> &z) {
    return c10::kernlink::math::abs(c10::kernlink::to_math(z));
}
template <class T> C10_HOST_DEVICE T arg(const c10::complex<T> &z) {
    return std::atan2(z.imag_, z.real_);
}
template <class T> C10_HOST_DEVICE bool isnan(const c10::complex<T> &z) {
    return std::isnan(z.real_) || std::isnan(z.imag_);
}

} // namespace std

#undef KL_TORCH_USE
#undef KL_TORCH_COMPLEX_FUNCTIONS
