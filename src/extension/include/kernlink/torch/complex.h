// c10::complex and its arithmetic, which has no special cases for infinity. What needs <complex> or
// thrust is in complex_math.h, which the widest tier adds.
//
// Stands for c10/util/complex.h
#pragma once

#include "half.h"

namespace c10 {
namespace kernlink {

// complex_math.h makes this true for std::complex and thrust::complex.
template <class T> inline constexpr bool is_foreign_complex = false;
template <class T> using if_foreign_complex = std::enable_if_t<is_foreign_complex<T>, int>;

} // namespace kernlink

template <class T> struct alignas(2 * sizeof(T)) complex {
    using value_type = T;
    T real_ = T(0), imag_ = T(0);

    constexpr complex() = default;
    C10_HOST_DEVICE constexpr complex(const T &re, const T &im = T()) : real_(re), imag_(im) {}

    // Widening is implicit and narrowing is not.
    template <class U = T, std::enable_if_t<std::is_same_v<U, double>, int> = 0>
    C10_HOST_DEVICE constexpr complex(const std::conditional_t<true, complex<float>, U> &z)
        : real_(z.real_), imag_(z.imag_) {}
    template <class U = T, std::enable_if_t<std::is_same_v<U, float>, long> = 0>
    C10_HOST_DEVICE explicit constexpr complex(
        const std::conditional_t<true, complex<double>, U> &z)
        : real_(static_cast<T>(z.real_)), imag_(static_cast<T>(z.imag_)) {}

    template <class Z, kernlink::if_foreign_complex<Z> = 0>
    C10_HOST_DEVICE explicit constexpr complex(const Z &z)
        : real_(static_cast<T>(z.real())), imag_(static_cast<T>(z.imag())) {}
    template <class Z, kernlink::if_foreign_complex<Z> = 0>
    C10_HOST_DEVICE constexpr complex &operator=(const Z &z) {
        return *this = complex(z);
    }
    template <class Z, kernlink::if_foreign_complex<Z> = 0>
    C10_HOST_DEVICE explicit constexpr operator Z() const {
        return Z(real_, imag_);
    }
    C10_HOST_DEVICE explicit constexpr operator bool() const {
        return real_ || imag_;
    }

    C10_HOST_DEVICE constexpr T real() const {
        return real_;
    }
    C10_HOST_DEVICE constexpr T imag() const {
        return imag_;
    }
    C10_HOST_DEVICE constexpr void real(T value) {
        real_ = value;
    }
    C10_HOST_DEVICE constexpr void imag(T value) {
        imag_ = value;
    }

    C10_HOST_DEVICE constexpr complex &operator=(T x) {
        return set(x, 0);
    }
    C10_HOST_DEVICE constexpr complex &operator+=(T x) {
        return set(real_ + x, imag_);
    }
    C10_HOST_DEVICE constexpr complex &operator-=(T x) {
        return set(real_ - x, imag_);
    }
    C10_HOST_DEVICE constexpr complex &operator*=(T x) {
        return set(real_ * x, imag_ * x);
    }
    C10_HOST_DEVICE constexpr complex &operator/=(T x) {
        return set(real_ / x, imag_ / x);
    }

    template <class U> C10_HOST_DEVICE constexpr complex &operator=(const complex<U> &z) {
        return set(z.real_, z.imag_);
    }
    template <class U> C10_HOST_DEVICE constexpr complex &operator+=(const complex<U> &z) {
        return set(real_ + z.real_, imag_ + z.imag_);
    }
    template <class U> C10_HOST_DEVICE constexpr complex &operator-=(const complex<U> &z) {
        return set(real_ - z.real_, imag_ - z.imag_);
    }
    template <class U> C10_HOST_DEVICE constexpr complex &operator*=(const complex<U> &z) {
        return set(real_ * z.real_ - imag_ * z.imag_, real_ * z.imag_ + imag_ * z.real_);
    }

    // Smith's method, which divides by the larger part so that no square overflows.
    template <class U> C10_HOST_DEVICE constexpr complex &operator/=(const complex<U> &z) {
        if (z.real_ == 0 && z.imag_ == 0) // adding 0 turns -0 into +0
            return set(real_ / (z.real_ + 0), imag_ / (z.imag_ + 0));
        if ((z.real_ < 0 ? -z.real_ : z.real_) >= (z.imag_ < 0 ? -z.imag_ : z.imag_)) {
            U ratio = z.imag_ / z.real_, scale = U(1) / (z.real_ + z.imag_ * ratio);
            return set((real_ + imag_ * ratio) * scale, (imag_ - real_ * ratio) * scale);
        }
        U ratio = z.real_ / z.imag_, scale = U(1) / (z.imag_ + z.real_ * ratio);
        return set((real_ * ratio + imag_) * scale, (imag_ * ratio - real_) * scale);
    }

  private:
    template <class A, class B> C10_HOST_DEVICE constexpr complex &set(A re, B im) {
        real_ = static_cast<T>(re);
        imag_ = static_cast<T>(im);
        return *this;
    }
};

template <> struct alignas(4) complex<Half> {
    Half real_, imag_;

    complex() = default;
    C10_HOST_DEVICE explicit complex(const Half &re, const Half &im) : real_(re), imag_(im) {}
    C10_HOST_DEVICE complex(const complex<float> &z) : real_(z.real_), imag_(z.imag_) {}
    C10_HOST_DEVICE operator complex<float>() const {
        return {real_, imag_};
    }

    C10_HOST_DEVICE constexpr Half real() const {
        return real_;
    }
    C10_HOST_DEVICE constexpr Half imag() const {
        return imag_;
    }

#define KL_TORCH_THROUGH_FLOAT(assign)                                                             \
    C10_HOST_DEVICE complex &operator assign(const complex &z) {                                   \
        return *this = complex<float>(real_, imag_) assign complex<float>(z.real_, z.imag_);       \
    }
    KL_TORCH_THROUGH_FLOAT(+=)
    KL_TORCH_THROUGH_FLOAT(-=)
    KL_TORCH_THROUGH_FLOAT(*=)
#undef KL_TORCH_THROUGH_FLOAT
};

template <class T> C10_HOST_DEVICE constexpr complex<T> operator+(const complex<T> &z) {
    return z;
}

template <class T> C10_HOST_DEVICE constexpr complex<T> operator-(const complex<T> &z) {
    return complex<T>(-z.real_, -z.imag_);
}

namespace kernlink {

template <class T, class Integer>
using complex_with_integer =
    std::enable_if_t<std::is_floating_point_v<T> && std::is_integral_v<Integer>, complex<T>>;

} // namespace kernlink

// `real_first` is the result for a real x on the left of z. It keeps the sign of a zero in z.
#define KL_TORCH_COMPLEX_OPERATOR(op, real_first)                                                  \
    template <class T>                                                                             \
    C10_HOST_DEVICE constexpr complex<T> operator op(const complex<T> &z, const complex<T> &w) {   \
        return complex<T>(z) op## = w;                                                             \
    }                                                                                              \
    template <class T>                                                                             \
    C10_HOST_DEVICE constexpr complex<T> operator op(const complex<T> &z, const T &x) {            \
        return complex<T>(z) op## = x;                                                             \
    }                                                                                              \
    template <class T>                                                                             \
    C10_HOST_DEVICE constexpr complex<T> operator op(const T &x, const complex<T> &z) {            \
        return real_first;                                                                         \
    }                                                                                              \
    template <class T, class I>                                                                    \
    C10_HOST_DEVICE constexpr kernlink::complex_with_integer<T, I> operator op(                    \
        const complex<T> &z, const I &n) {                                                         \
        return z op static_cast<T>(n);                                                             \
    }                                                                                              \
    template <class T, class I>                                                                    \
    C10_HOST_DEVICE constexpr kernlink::complex_with_integer<T, I> operator op(                    \
        const I &n, const complex<T> &z) {                                                         \
        return static_cast<T>(n) op z;                                                             \
    }
KL_TORCH_COMPLEX_OPERATOR(+, complex<T>(x + z.real_, z.imag_))
KL_TORCH_COMPLEX_OPERATOR(-, -z + x)
KL_TORCH_COMPLEX_OPERATOR(*, z *x)
KL_TORCH_COMPLEX_OPERATOR(/, complex<T>(x) / z)
#undef KL_TORCH_COMPLEX_OPERATOR

#define KL_TORCH_COMPLEX_EQUALITY(Left, Right, equal)                                              \
    template <class T> C10_HOST_DEVICE constexpr bool operator==(const Left &a, const Right &b) {  \
        return equal;                                                                              \
    }                                                                                              \
    template <class T> C10_HOST_DEVICE constexpr bool operator!=(const Left &a, const Right &b) {  \
        return !(equal);                                                                           \
    }
KL_TORCH_COMPLEX_EQUALITY(complex<T>, complex<T>, a.real_ == b.real_ && a.imag_ == b.imag_)
KL_TORCH_COMPLEX_EQUALITY(complex<T>, T, a.real_ == b && a.imag_ == T())
KL_TORCH_COMPLEX_EQUALITY(T, complex<T>, a == b.real_ && b.imag_ == T())
#undef KL_TORCH_COMPLEX_EQUALITY

template <class S, class T, class = typename S::char_type>
S &operator<<(S &out, const complex<T> &z) {
    out << "(" << z.real_ << "," << z.imag_ << ")";
    return out;
}

} // namespace c10

namespace std {
template <class T> class numeric_limits<c10::complex<T>> : public numeric_limits<T> {};
} // namespace std

#if defined(KL_TORCH_FULL) && KL_TORCH_FULL > 1
#include "complex_math.h"
#endif
