/* Stands in for CuPy's header of this name. */
#ifndef __KL_CUPY_COMPLEX
#define __KL_CUPY_COMPLEX

extern "C++" {
#include <cuda/std/complex>

#ifdef KERNLINK_COMPLEX
/* An array operation's preamble must use the type that the operation's body has. */
namespace thrust {
using namespace ::cuda::std;
}
#else
namespace thrust {
#define __KL_COMPLEX_ALIGNMENT (2 * sizeof(Real))
#define __KL_COMPLEX_DEFAULT complex() = default;
#include <kl_peer_complex.h>
} // namespace thrust

// clang-format off
using thrust::complex;
using thrust::real;  using thrust::imag;  using thrust::conj;  using thrust::arg;
using thrust::exp;   using thrust::log;   using thrust::log10;
using thrust::sin;   using thrust::cos;   using thrust::tan;
using thrust::sinh;  using thrust::cosh;  using thrust::tanh;
using thrust::asin;  using thrust::acos;  using thrust::atan;
using thrust::asinh; using thrust::acosh; using thrust::atanh;
// clang-format on
#endif

/* The rest is what NumPy has for complex numbers, and C++ lacks. */

#define __KL_GENERIC template <class Real> __host__ __device__ inline

__KL_GENERIC bool isnan(complex<Real> __z) {
    return isnan(__z.real()) || isnan(__z.imag());
}
__KL_GENERIC bool isinf(complex<Real> __z) {
    return isinf(__z.real()) || isinf(__z.imag());
}
__KL_GENERIC bool isfinite(complex<Real> __z) {
    return !isnan(__z) && !isinf(__z);
}
__KL_GENERIC complex<Real> rint(complex<Real> __z) {
    return {rint(__z.real()), rint(__z.imag())};
}
__KL_GENERIC complex<Real> log2(complex<Real> __z) {
    return log(__z) * Real(1.44269504088896340736);
}
__KL_GENERIC complex<Real> log1p(complex<Real> __z) {
    return log(__z + Real(1));
}
__KL_GENERIC complex<Real> expm1(complex<Real> __z) {
    return exp(__z) - Real(1);
}

/* The real parts decide an order, and then the imaginary ones. */
#define __KL_ORDER(op)                                                                             \
    __KL_GENERIC bool operator op(const complex<Real> &__x, const complex<Real> &__y) {            \
        return __x.real() == __y.real() ? __x.imag() op __y.imag() : __x.real() op __y.real();     \
    }                                                                                              \
    __KL_GENERIC bool operator op(const complex<Real> &__x, const Real &__y) {                     \
        return __x op complex<Real>(__y);                                                          \
    }                                                                                              \
    __KL_GENERIC bool operator op(const Real &__x, const complex<Real> &__y) {                     \
        return complex<Real>(__x) op __y;                                                          \
    }
// clang-format off
__KL_ORDER(<) __KL_ORDER(<=) __KL_ORDER(>) __KL_ORDER(>=)
#undef __KL_ORDER

/* As fmin and fmax do, these pass over a NaN. */
__KL_GENERIC complex<Real> min(complex<Real> __x, complex<Real> __y) {
    return isnan(__x) || (!isnan(__y) && __y < __x) ? __y : __x;
}
// clang-format on
__KL_GENERIC complex<Real> max(complex<Real> __x, complex<Real> __y) {
    return isnan(__x) || (!isnan(__y) && __y > __x) ? __y : __x;
}

#undef __KL_GENERIC
}

#endif
