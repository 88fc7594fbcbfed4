/* The complex type of CuPy's or PyCUDA's header, which includes this inside its namespace.
 *
 * Neither type can be an alias of cuda::std::complex. CuPy's has a trivial constructor, so that it
 * can be __shared__, and PyCUDA's has the alignment of a component, which decides the layout of a
 * struct. Both can be volatile. The includer defines:
 *
 *     __KL_COMPLEX_ALIGNMENT     of complex<Real>
 *     __KL_COMPLEX_DEFAULT       what follows the default constructor's name
 *
 * The transcendental functions are those of cuda::std::complex. */

#define __KL_BOTH __host__ __device__ inline

template <class Real> struct alignas(__KL_COMPLEX_ALIGNMENT) complex {
    typedef Real value_type;
    typedef ::cuda::std::complex<Real> __standard;

    Real _M_re, _M_im; /* PyCUDA's users read these */

    __KL_COMPLEX_DEFAULT
    __KL_BOTH constexpr complex(Real __re, Real __im = Real()) : _M_re(__re), _M_im(__im) {}
    __KL_BOTH complex(const __standard &__z) : _M_re(__z.real()), _M_im(__z.imag()) {}
    template <class Other>
    __KL_BOTH complex(const complex<Other> &__z) : _M_re(__z._M_re), _M_im(__z._M_im) {}
    template <class Other>
    __KL_BOTH complex(const volatile complex<Other> &__z) : _M_re(__z._M_re), _M_im(__z._M_im) {}

    __KL_BOTH operator __standard() const {
        return __standard(_M_re, _M_im);
    }

    /* Templates leave the type trivially copyable, and lose to the plain assignment. */
    template <class = void> __KL_BOTH void operator=(const complex &__z) volatile {
        _M_re = __z._M_re;
        _M_im = __z._M_im;
    }

#define __KL_PART(name, member)                                                                    \
    __KL_BOTH constexpr Real name() const {                                                        \
        return member;                                                                             \
    }                                                                                              \
    __KL_BOTH Real name() const volatile {                                                         \
        return member;                                                                             \
    }                                                                                              \
    __KL_BOTH void name(Real __value) {                                                            \
        member = __value;                                                                          \
    }                                                                                              \
    __KL_BOTH void name(Real __value) volatile {                                                   \
        member = __value;                                                                          \
    }
    __KL_PART(real, _M_re)
    __KL_PART(imag, _M_im)
#undef __KL_PART

    /* Friends are no templates, so a real operand may be of any type that converts to Real. */
#define __KL_ARITHMETIC(op, assign, both, real_right, real_left)                                   \
    friend __KL_BOTH complex operator op(complex __x, complex __y) {                               \
        return both;                                                                               \
    }                                                                                              \
    friend __KL_BOTH complex operator op(complex __x, Real __y) {                                  \
        return real_right;                                                                         \
    }                                                                                              \
    friend __KL_BOTH complex operator op(Real __x, complex __y) {                                  \
        return real_left;                                                                          \
    }                                                                                              \
    __KL_BOTH complex &operator assign(complex __y) {                                              \
        return *this = *this op __y;                                                               \
    }                                                                                              \
    __KL_BOTH complex &operator assign(Real __y) {                                                 \
        return *this = *this op __y;                                                               \
    }
    // clang-format off
    __KL_ARITHMETIC(+, +=, complex(__x._M_re + __y._M_re, __x._M_im + __y._M_im),
                    complex(__x._M_re + __y, __x._M_im), __y + __x)
    __KL_ARITHMETIC(-, -=, complex(__x._M_re - __y._M_re, __x._M_im - __y._M_im),
                    complex(__x._M_re - __y, __x._M_im), complex(__x - __y._M_re, -__y._M_im))
    __KL_ARITHMETIC(*, *=, complex(__x._M_re * __y._M_re - __x._M_im * __y._M_im,
                                   __x._M_re * __y._M_im + __x._M_im * __y._M_re),
                    complex(__x._M_re * __y, __x._M_im * __y), __y * __x)
    __KL_ARITHMETIC(/, /=, __standard(__x._M_re, __x._M_im) / __standard(__y._M_re, __y._M_im),
                    complex(__x._M_re / __y, __x._M_im / __y), complex(__x) / __y)
    // clang-format on
#undef __KL_ARITHMETIC

    friend __KL_BOTH complex operator+(complex __z) {
        return __z;
    }
    friend __KL_BOTH complex operator-(complex __z) {
        return complex(-__z._M_re, -__z._M_im);
    }
    friend __KL_BOTH bool operator==(complex __x, complex __y) {
        return __x._M_re == __y._M_re && __x._M_im == __y._M_im;
    }
    friend __KL_BOTH bool operator!=(complex __x, complex __y) {
        return !(__x == __y);
    }
};

#define __KL_FUNCTION(Result, name)                                                                \
    template <class Real> __KL_BOTH Result name(const complex<Real> &__z) {                        \
        return ::cuda::std::name(::cuda::std::complex<Real>(__z._M_re, __z._M_im));                \
    }
#define __KL_TO_REAL(name) __KL_FUNCTION(Real, name)
#define __KL_TO_COMPLEX(name) __KL_FUNCTION(complex<Real>, name)
// clang-format off
__KL_TO_REAL(real)     __KL_TO_REAL(imag)     __KL_TO_REAL(abs)      __KL_TO_REAL(arg)
__KL_TO_COMPLEX(conj)  __KL_TO_COMPLEX(proj)  __KL_TO_COMPLEX(sqrt)
__KL_TO_COMPLEX(exp)   __KL_TO_COMPLEX(log)   __KL_TO_COMPLEX(log10)
__KL_TO_COMPLEX(sin)   __KL_TO_COMPLEX(cos)   __KL_TO_COMPLEX(tan)
__KL_TO_COMPLEX(sinh)  __KL_TO_COMPLEX(cosh)  __KL_TO_COMPLEX(tanh)
__KL_TO_COMPLEX(asin)  __KL_TO_COMPLEX(acos)  __KL_TO_COMPLEX(atan)
__KL_TO_COMPLEX(asinh) __KL_TO_COMPLEX(acosh) __KL_TO_COMPLEX(atanh)
#undef __KL_TO_COMPLEX
#undef __KL_TO_REAL
#undef __KL_FUNCTION

template <class Real> __KL_BOTH Real norm(const complex<Real> &__z) {
    return __z._M_re * __z._M_re + __z._M_im * __z._M_im;
}
// clang-format on

/* Unlike the standard's, this takes a negative size. */
template <class Real>
__KL_BOTH complex<Real> polar(const Real &__size, const Real &__angle = Real()) {
    return __size * exp(complex<Real>(0, __angle));
}

/* The result has the wider of the two component types. Zero to a positive power is zero. */
template <class One, class Other, class Real = decltype(One() + Other())>
__KL_BOTH complex<Real> pow(const complex<One> &__x, const complex<Other> &__y) {
    if (__x == One())
        return complex<Real>(__y == Other() ? 1 : 0);
    return exp(log(complex<Real>(__x)) * complex<Real>(__y));
}

template <class Real>
__KL_BOTH complex<Real> pow(const complex<Real> &__x, typename complex<Real>::value_type __y) {
    return pow(__x, complex<Real>(__y));
}

template <class Real>
__KL_BOTH complex<Real> pow(typename complex<Real>::value_type __x, const complex<Real> &__y) {
    return pow(complex<Real>(__x), __y);
}

#undef __KL_BOTH
#undef __KL_COMPLEX_ALIGNMENT
#undef __KL_COMPLEX_DEFAULT
