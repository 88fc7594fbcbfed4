/* thrust::complex. It differs from std::complex in three ways: it is aligned to its size, its
 * operators mix element types, and its products and quotients have no special cases for infinity.
 * The transcendental functions are those of std::complex. */
#pragma once
#pragma GCC system_header

#include <kl_cuda_std.h>

#include <cmath>
#include <complex>
#include <sstream>

namespace thrust {

#define __KL_COMPLEX_ASSIGN(assign, op)                                                            \
    template <class Other> constexpr complex &operator assign(const Other &other) {                \
        return *this = *this op other;                                                             \
    }

template <class Component> struct alignas(2 * sizeof(Component)) complex {
    typedef Component value_type;

    complex() = default;
    constexpr complex(const Component &real) : __re(real), __im() {}
    constexpr complex(const Component &real, const Component &imag) : __re(real), __im(imag) {}
    template <class Other>
    constexpr complex(const complex<Other> &z) : __re(z.real()), __im(z.imag()) {}
    template <class Other>
    constexpr complex(const std::complex<Other> &z) : __re(z.real()), __im(z.imag()) {}

    constexpr complex &operator=(const Component &real) {
        return *this = complex(real);
    }
    __KL_COMPLEX_ASSIGN(+=, +)
    __KL_COMPLEX_ASSIGN(-=, -)
    __KL_COMPLEX_ASSIGN(*=, *)
    __KL_COMPLEX_ASSIGN(/=, /)

#define __KL_COMPLEX_PART(name, member)                                                            \
    constexpr Component name() const {                                                             \
        return member;                                                                             \
    }                                                                                              \
    Component name() const volatile {                                                              \
        return member;                                                                             \
    }                                                                                              \
    constexpr void name(Component value) {                                                         \
        member = value;                                                                            \
    }                                                                                              \
    void name(Component value) volatile {                                                          \
        member = value;                                                                            \
    }
    __KL_COMPLEX_PART(real, __re)
    __KL_COMPLEX_PART(imag, __im)

    operator std::complex<Component>() const {
        return {__re, __im};
    }

  private:
    Component __re, __im;
};

template <class One, class Other> using __common = complex<std::common_type_t<One, Other>>;

/* Arithmetic */

/* Defines a function of two operands, of which one may be real. Each of the three expressions is of
 * x and y, which are the operands as complex numbers of the common type. */
#define __KL_COMPLEX_FORM(specifier, name, Left, Right, ...)                                       \
    template <class One, class Other>                                                              \
    specifier __common<One, Other> name(const Left &left, const Right &right) {                    \
        const __common<One, Other> x(left), y(right);                                              \
        return __VA_ARGS__;                                                                        \
    }
#define __KL_COMPLEX_BINARY(specifier, name, both, real_right, real_left)                          \
    __KL_COMPLEX_FORM(specifier, name, complex<One>, complex<Other>, both)                         \
    __KL_COMPLEX_FORM(specifier, name, complex<One>, Other, real_right)                            \
    __KL_COMPLEX_FORM(specifier, name, One, complex<Other>, real_left)

template <class Component> constexpr complex<Component> __make(Component real, Component imag) {
    return {real, imag};
}

/* Both operands are scaled first, so that the divisor's norm neither overflows nor vanishes. */
template <class Component>
constexpr complex<Component> __divide(complex<Component> x, complex<Component> y) {
    const Component size = (y.real() < Component() ? -y.real() : y.real()) +
                           (y.imag() < Component() ? -y.imag() : y.imag());
    x = x / size;
    y = y / size;
    return x * conj(y) / norm(y);
}

__KL_COMPLEX_BINARY(constexpr, operator+, __make(x.real() + y.real(), x.imag() + y.imag()),
                    __make(x.real() + y.real(), +x.imag()), __make(x.real() + y.real(), +y.imag()));
__KL_COMPLEX_BINARY(constexpr, operator-, __make(x.real() - y.real(), x.imag() - y.imag()),
                    __make(x.real() - y.real(), +x.imag()), __make(x.real() - y.real(), -y.imag()));
__KL_COMPLEX_BINARY(constexpr, operator*,
                    __make(x.real() * y.real() - x.imag() * y.imag(),
                           x.real() * y.imag() + x.imag() * y.real()),
                    __make(x.real() * y.real(), x.imag() * y.real()),
                    __make(x.real() * y.real(), x.real() * y.imag()));
__KL_COMPLEX_BINARY(constexpr, operator/, __divide(x, y),
                    __make(x.real() / y.real(), x.imag() / y.real()), __divide(x, y));

template <class Component> constexpr complex<Component> operator+(const complex<Component> &z) {
    return z;
}

template <class Component> constexpr complex<Component> operator-(const complex<Component> &z) {
    return {Component(-z.real()), Component(-z.imag())};
}

#define __KL_COMPLEX_EQUALITY(Left, Right, ...)                                                    \
    template <class One, class Other> constexpr bool operator==(const Left &x, const Right &y) {   \
        return __VA_ARGS__;                                                                        \
    }                                                                                              \
    template <class One, class Other> constexpr bool operator!=(const Left &x, const Right &y) {   \
        return !(__VA_ARGS__);                                                                     \
    }

__KL_COMPLEX_EQUALITY(complex<One>, complex<Other>, x.real() == y.real() && x.imag() == y.imag());
__KL_COMPLEX_EQUALITY(complex<One>, std::complex<Other>, x == complex<Other>(y));
__KL_COMPLEX_EQUALITY(std::complex<One>, complex<Other>, complex<One>(x) == y);
__KL_COMPLEX_EQUALITY(complex<One>, Other, x.real() == y && x.imag() == One());
__KL_COMPLEX_EQUALITY(One, complex<Other>, x == y.real() && y.imag() == Other());

/* Functions */

template <class Component> constexpr complex<Component> conj(const complex<Component> &z) {
    return {z.real(), Component(-z.imag())};
}

template <class Component> constexpr Component norm(const complex<Component> &z) {
    return z.real() * z.real() + z.imag() * z.imag();
}

template <class Component> inline Component abs(const complex<Component> &z) {
    return std::hypot(z.real(), z.imag());
}

template <class Component> inline Component arg(const complex<Component> &z) {
    return std::atan2(z.imag(), z.real());
}

template <class One, class Other>
inline __common<One, Other> polar(const One &size, const Other &angle = Other()) {
    return __common<One, Other>(size * std::cos(angle), size * std::sin(angle));
}

#define __KL_COMPLEX_UNARY(name)                                                                   \
    template <class Component> inline complex<Component> name(const complex<Component> &z) {       \
        return std::name(std::complex<Component>(z.real(), z.imag()));                             \
    }

// clang-format off
__KL_COMPLEX_UNARY(proj)  __KL_COMPLEX_UNARY(sqrt)
__KL_COMPLEX_UNARY(exp)   __KL_COMPLEX_UNARY(log)   __KL_COMPLEX_UNARY(log10)
__KL_COMPLEX_UNARY(sin)   __KL_COMPLEX_UNARY(cos)   __KL_COMPLEX_UNARY(tan)
__KL_COMPLEX_UNARY(sinh)  __KL_COMPLEX_UNARY(cosh)  __KL_COMPLEX_UNARY(tanh)
__KL_COMPLEX_UNARY(asin)  __KL_COMPLEX_UNARY(acos)  __KL_COMPLEX_UNARY(atan)
__KL_COMPLEX_UNARY(asinh) __KL_COMPLEX_UNARY(acosh) __KL_COMPLEX_UNARY(atanh);
// clang-format on

__KL_COMPLEX_BINARY(inline, pow, exp(log(x) * y), exp(log(x) * y.real()),
                    exp(std::log(x.real()) * y));

/* Streams */

template <class Component, class Char, class Traits>
std::basic_ostream<Char, Traits> &operator<<(std::basic_ostream<Char, Traits> &out,
                                             const complex<Component> &z) {
    return out << '(' << z.real() << ',' << z.imag() << ')';
}

template <class Component, class Char, class Traits>
std::basic_istream<Char, Traits> &operator>>(std::basic_istream<Char, Traits> &in,
                                             complex<Component> &z) {
    std::complex<Component> value;
    if (in >> value)
        z = value;
    return in;
}

} // namespace thrust
