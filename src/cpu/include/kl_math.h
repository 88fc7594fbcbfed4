/* The math library. What the C library has is declared as it declares it. The overloads for float
 * are templates, which give way to those of <cmath> if the source includes it. */
#pragma once
#pragma GCC system_header

#define __KL_FOR_FLOAT                                                                             \
    template <class Real, typename __kl::only_if<__kl::is_same<Real, float>, int>::type = 0> inline

/* result(type) and params(type) spell the signature for one floating type. */
#define __KL_LIBM(name, result, params, args)                                                      \
    extern "C" result(double) name params(double) noexcept;                                        \
    extern "C" result(float) name##f params(float) noexcept;                                       \
    __KL_FOR_FLOAT result(float) name params(Real) {                                               \
        return name##f args;                                                                       \
    }

/* A function that only CUDA has. The float version is the double one, rounded. */
#define __KL_DEFINE(name, params, args, expression)                                                \
    extern "C" inline double name params(double) noexcept {                                        \
        return expression;                                                                         \
    }                                                                                              \
    extern "C" inline float name##f params(float) noexcept {                                       \
        return float(name args);                                                                   \
    }

#define __KL_REAL(type) type
#define __KL_INT(type) int
#define __KL_LONG(type) long
#define __KL_LONG_LONG(type) long long
#define __KL_VOID(type) void
#define __KL_X(type) (type x)
#define __KL_XY(type) (type x, type y)
#define __KL_XYZ(type) (type x, type y, type z)
#define __KL_XYZW(type) (type x, type y, type z, type w)
#define __KL_X_INT(type) (type x, int n)
#define __KL_X_LONG(type) (type x, long n)
#define __KL_X_OUT_INT(type) (type x, int *n)
#define __KL_X_OUT(type) (type x, type * y)
#define __KL_X_OUT_OUT(type) (type x, type * y, type * z)
#define __KL_XY_OUT_INT(type) (type x, type y, int *n)

#define __KL_UNARY(name) __KL_LIBM(name, __KL_REAL, __KL_X, (x))
#define __KL_BINARY(name) __KL_LIBM(name, __KL_REAL, __KL_XY, (x, y))

// clang-format off
__KL_UNARY(acos)  __KL_UNARY(acosh) __KL_UNARY(asin)  __KL_UNARY(asinh)  __KL_UNARY(atan)
__KL_UNARY(atanh) __KL_UNARY(cbrt)  __KL_UNARY(ceil)  __KL_UNARY(cos)    __KL_UNARY(cosh)
__KL_UNARY(erf)   __KL_UNARY(erfc)  __KL_UNARY(exp)   __KL_UNARY(exp2)   __KL_UNARY(exp10)
__KL_UNARY(expm1) __KL_UNARY(fabs)  __KL_UNARY(floor) __KL_UNARY(lgamma) __KL_UNARY(log)
__KL_UNARY(log10) __KL_UNARY(log1p) __KL_UNARY(log2)  __KL_UNARY(logb)   __KL_UNARY(nearbyint)
__KL_UNARY(rint)  __KL_UNARY(round) __KL_UNARY(sin)   __KL_UNARY(sinh)   __KL_UNARY(sqrt)
__KL_UNARY(tan)   __KL_UNARY(tanh)  __KL_UNARY(trunc) __KL_UNARY(tgamma)
__KL_UNARY(j0)    __KL_UNARY(j1)    __KL_UNARY(y0)    __KL_UNARY(y1)
__KL_BINARY(atan2) __KL_BINARY(copysign) __KL_BINARY(fdim)      __KL_BINARY(fmax) __KL_BINARY(fmin)
__KL_BINARY(fmod)  __KL_BINARY(hypot)    __KL_BINARY(nextafter) __KL_BINARY(pow)
__KL_BINARY(remainder);
// clang-format on

__KL_LIBM(fma, __KL_REAL, __KL_XYZ, (x, y, z));
__KL_LIBM(ldexp, __KL_REAL, __KL_X_INT, (x, n));
__KL_LIBM(scalbn, __KL_REAL, __KL_X_INT, (x, n));
__KL_LIBM(scalbln, __KL_REAL, __KL_X_LONG, (x, n));
__KL_LIBM(frexp, __KL_REAL, __KL_X_OUT_INT, (x, n));
__KL_LIBM(modf, __KL_REAL, __KL_X_OUT, (x, y));
__KL_LIBM(remquo, __KL_REAL, __KL_XY_OUT_INT, (x, y, n));
__KL_LIBM(sincos, __KL_VOID, __KL_X_OUT_OUT, (x, y, z));
__KL_LIBM(ilogb, __KL_INT, __KL_X, (x));
__KL_LIBM(lrint, __KL_LONG, __KL_X, (x));
__KL_LIBM(lround, __KL_LONG, __KL_X, (x));
__KL_LIBM(llrint, __KL_LONG_LONG, __KL_X, (x));
__KL_LIBM(llround, __KL_LONG_LONG, __KL_X, (x));

extern "C" {
double jn(int, double) noexcept;
double yn(int, double) noexcept;
float jnf(int, float) noexcept;
float ynf(int, float) noexcept;
double nan(const char *) noexcept;
float nanf(const char *) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}

__KL_FOR_FLOAT float jn(int n, Real x) {
    return jnf(n, x);
}

__KL_FOR_FLOAT float yn(int n, Real x) {
    return ynf(n, x);
}

namespace __kl {

constexpr double pi = 3.141592653589793, root_two = 1.4142135623730951;
constexpr double erf_slope = 1.1283791670955126; /* at zero */

template <class Type>
constexpr bool is_wide_integer = is_same<Type, long> || is_same<Type, long long>;

/* x is first reduced exactly, so that whole and half turns give exact results. */
inline double sine_of_turns(double x, int quarters_ahead) {
    double rest = fmod(x, 2), nearest = rint(2 * rest), angle = pi * (rest - nearest / 2);
    if (rest != rest)
        return rest;
    int quadrant = (int(nearest) + quarters_ahead) & 3;
    double size = quadrant & 1 ? cos(angle) : sin(angle);
    return size == 0 ? (quarters_ahead ? 0.0 : copysign(0.0, x)) : quadrant & 2 ? -size : size;
}

inline double scaled_erfc(double x) {
    if (x < -27)
        return __builtin_inf();
    if (!(x > 25))
        return exp(x * x) * erfc(x) * (1 + fma(x, x, -(x * x)));
    double sum = 1, term = 1; /* the asymptotic series */
    for (int k = 1; k < 9; k++)
        sum += term *= -(2 * k - 1) / (2 * x * x);
    return sum * erf_slope / 2 / x;
}

/* Both by Newton's method: on erf for |y| up to a half, and on log(erfc) for y up to a half. */
inline double invert_erf(double y) {
    double x = y / erf_slope;
    for (int i = 0; i < 5 && y != 0; i++)
        x -= (erf(x) - y) * exp(x * x) / erf_slope;
    return x;
}

inline double invert_erfc(double y) {
    double x = sqrt(-log(y));
    for (int i = 0; i < 7 && y > 0; i++)
        x += (log(scaled_erfc(x)) - x * x - log(y)) * scaled_erfc(x) / erf_slope;
    return x;
}

/* The power series, whose terms are all positive. */
inline double bessel_i(double x, int order) {
    double term = order ? x / 2 : 1, sum = term;
    for (int k = 1; k < 1000 && fabs(term) > fabs(sum) * 1e-18; k++)
        sum += term *= x * x / (4.0 * k * (k + order));
    return x != x ? x : sum;
}

template <class Real> inline double length(int count, const Real *values) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total = hypot(total, double(values[i]));
    return total;
}

} // namespace __kl

/* Only the functions of one argument have an overload for float. */
#define __KL_DEFINE_UNARY(name, expression)                                                        \
    __KL_DEFINE(name, __KL_X, (double(x)), expression)                                             \
    __KL_FOR_FLOAT float name(Real x) {                                                            \
        return name##f(x);                                                                         \
    }

__KL_DEFINE_UNARY(rsqrt, 1 / sqrt(x));
__KL_DEFINE_UNARY(rcbrt, 1 / cbrt(x));
__KL_DEFINE_UNARY(sinpi, __kl::sine_of_turns(x, 0));
__KL_DEFINE_UNARY(cospi, __kl::sine_of_turns(x, 1));
__KL_DEFINE_UNARY(erfcx, __kl::scaled_erfc(x));
__KL_DEFINE_UNARY(erfinv, fabs(x) <= 0.5 ? __kl::invert_erf(x)
                                         : copysign(__kl::invert_erfc(1 - fabs(x)), x));
__KL_DEFINE_UNARY(erfcinv, x <= 0.5 ? __kl::invert_erfc(x) : erfinv(1 - x));
__KL_DEFINE_UNARY(normcdf, erfc(-x / __kl::root_two) / 2);
__KL_DEFINE_UNARY(normcdfinv, 0 - __kl::root_two * erfcinv(2 * x));
__KL_DEFINE_UNARY(cyl_bessel_i0, __kl::bessel_i(x, 0));
__KL_DEFINE_UNARY(cyl_bessel_i1, __kl::bessel_i(x, 1));
__KL_DEFINE(rhypot, __KL_XY, (double(x), double(y)), 1 / hypot(x, y));
__KL_DEFINE(norm3d, __KL_XYZ, (double(x), y, z), hypot(hypot(x, y), z));
__KL_DEFINE(rnorm3d, __KL_XYZ, (double(x), y, z), 1 / norm3d(x, y, z));
__KL_DEFINE(norm4d, __KL_XYZW, (double(x), y, z, w), hypot(hypot(x, y), hypot(z, w)));
__KL_DEFINE(rnorm4d, __KL_XYZW, (double(x), y, z, w), 1 / norm4d(x, y, z, w));

#define __KL_ARRAY_FUNCTIONS(type, suffix)                                                         \
    inline type norm##suffix(int count, const type *values) {                                      \
        return type(__kl::length(count, values));                                                  \
    }                                                                                              \
    inline type rnorm##suffix(int count, const type *values) {                                     \
        return type(1 / __kl::length(count, values));                                              \
    }                                                                                              \
    inline void sincospi##suffix(type x, type *sine, type *cosine) {                               \
        *sine = sinpi(x);                                                                          \
        *cosine = cospi(x);                                                                        \
    }

__KL_ARRAY_FUNCTIONS(double, );
__KL_ARRAY_FUNCTIONS(float, f);

inline void sincospi(float x, float *sine, float *cosine) {
    sincospif(x, sine, cosine);
}

inline float fdividef(float x, float y) {
    return x / y;
}

template <class Type>
inline typename __kl::only_if<__kl::is_real<Type> || __kl::is_wide_integer<Type>, Type>::type
abs(Type x) {
    return x <= 0 ? 0 - x : x;
}

#define __KL_CLASSIFY(name, inner)                                                                 \
    template <class Real>                                                                          \
    inline typename __kl::only_if<__kl::is_real<Real>, bool>::type name(Real x) {                  \
        return __builtin_##name(x);                                                                \
    }                                                                                              \
    template <class Real> inline int inner(Real x) {                                               \
        return __builtin_##name(double(x)) != 0;                                                   \
    }                                                                                              \
    template <class Real> inline int inner##f(Real x) {                                            \
        return __builtin_##name(float(x)) != 0;                                                    \
    }

__KL_CLASSIFY(isnan, __isnan);
__KL_CLASSIFY(isinf, __isinf);
__KL_CLASSIFY(isfinite, __finite);
__KL_CLASSIFY(signbit, __signbit);

#define __KL_MIN_MAX_AS(min, max, Result, One, Other)                                              \
    inline Result min(One a, Other b) {                                                            \
        return (Result)b < (Result)a ? b : a;                                                      \
    }                                                                                              \
    inline Result max(One a, Other b) {                                                            \
        return (Result)b > (Result)a ? b : a;                                                      \
    }

#define __KL_INTEGER_MIN_MAX(type)                                                                 \
    __KL_MIN_MAX_AS(min, max, type, type, type)                                                    \
    __KL_MIN_MAX_AS(min, max, unsigned type, unsigned type, unsigned type)                         \
    __KL_MIN_MAX_AS(min, max, unsigned type, type, unsigned type)                                  \
    __KL_MIN_MAX_AS(min, max, unsigned type, unsigned type, type)

/* A NaN loses, and -0 is less than +0. */
#define __KL_REAL_MIN_MAX(Result, One, Other)                                                      \
    inline Result min(One a, Other b) {                                                            \
        return b < a || a != a || (a == b && __builtin_signbit(b)) ? b : a;                        \
    }                                                                                              \
    inline Result max(One a, Other b) {                                                            \
        return b > a || a != a || (a == b && __builtin_signbit(a)) ? b : a;                        \
    }

__KL_INTEGER_MIN_MAX(int);
__KL_INTEGER_MIN_MAX(long);
__KL_INTEGER_MIN_MAX(long long);
__KL_MIN_MAX_AS(umin, umax, unsigned, unsigned, unsigned);
__KL_MIN_MAX_AS(llmin, llmax, long long, long long, long long);
__KL_MIN_MAX_AS(ullmin, ullmax, unsigned long long, unsigned long long, unsigned long long);
__KL_REAL_MIN_MAX(float, float, float);
__KL_REAL_MIN_MAX(double, double, double);
__KL_REAL_MIN_MAX(double, float, double);
__KL_REAL_MIN_MAX(double, double, float);

/* Host code keeps the C library's own functions. */
#ifndef __KL_HOST

/* The C library's may give either zero, and cost a call. */
#define __KL_EXTREMUM(name, type, function)                                                        \
    extern "C" inline type name(type x, type y) noexcept {                                         \
        return function(x, y);                                                                     \
    }

__KL_EXTREMUM(fmin, double, min);
__KL_EXTREMUM(fmax, double, max);
__KL_EXTREMUM(fminf, float, min);
__KL_EXTREMUM(fmaxf, float, max);

/* The C library's do not clamp. <cmath> reaches those for float through the builtins. */
#define __KL_TO_LONG(name, Integer, rounded)                                                       \
    extern "C" inline Integer name(double x) noexcept {                                            \
        return __kl::cast_to_integer<Integer>(__builtin_##rounded(x));                             \
    }                                                                                              \
    extern "C" inline Integer name##f(float x) noexcept {                                          \
        return __kl::cast_to_integer<Integer>(__builtin_##rounded##f(x));                          \
    }

__KL_TO_LONG(lrint, long, rint);
__KL_TO_LONG(llrint, long long, rint);
__KL_TO_LONG(lround, long, round);
__KL_TO_LONG(llround, long long, round);
#define __builtin_lrintf(x) ::__kl::cast_to_integer<long>(__builtin_rintf(x))
#define __builtin_llrintf(x) ::__kl::cast_to_integer<long long>(__builtin_rintf(x))
#define __builtin_lroundf(x) ::__kl::cast_to_integer<long>(__builtin_roundf(x))
#define __builtin_llroundf(x) ::__kl::cast_to_integer<long long>(__builtin_roundf(x))

#endif

/* The fast approximations are the accurate functions, but for special cases. glibc declares these
 * names too. */
#define __KL_FAST(name, params, args)                                                              \
    extern "C" inline auto __##name params(float) noexcept->decltype(name args) {                  \
        return name args;                                                                          \
    }

__KL_FAST(sinf, __KL_X, (x));
__KL_FAST(cosf, __KL_X, (x));
__KL_FAST(tanf, __KL_X, (x));
__KL_FAST(tanhf, __KL_X, (x));
__KL_FAST(expf, __KL_X, (x));
__KL_FAST(exp10f, __KL_X, (x));
__KL_FAST(logf, __KL_X, (x));
__KL_FAST(log2f, __KL_X, (x));
__KL_FAST(log10f, __KL_X, (x));
__KL_FAST(sincosf, __KL_X_OUT_OUT, (x, y, z));

/* A GPU computes exp2(y * log2(x)), which is NaN for a negative x and for zero times infinity. */
extern "C" inline float __powf(float x, float y) noexcept {
    bool has_no_log = !(x >= 0) || (y == 0 && (x == 0 || __builtin_isinf(x)));
    return has_no_log || (x == 1 && !__builtin_isfinite(y)) ? __builtin_nanf("")
                                                            : powf(fabsf(x), y);
}

/* A GPU multiplies by the reciprocal, which is zero where it would be subnormal. */
extern "C" inline float __fdividef(float x, float y) noexcept {
    return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y;
}
