/* The 16-bit floating types, in software. cuda_fp16.h and cuda_bf16.h each define one with
 * __KL_FLOAT16, __KL_FLOAT16_PAIR and __KL_FLOAT16_DEVICE. A plain C++ file may include them too.
 * CUDA's macros, such as __CUDA_NO_HALF_OPERATORS__, leave out the operators and the conversions.
 *
 * An operation is done in double and rounded once more, which for these widths gives the correctly
 * rounded result. Only a fused multiply-add and a wide integer need more care. */
#pragma once
#pragma GCC system_header

#include "cpu_abi.h"
#include "vector_types.h"

namespace __kl {

template <class To, class From> inline To recast(From from) {
    To to;
    __builtin_memcpy((void *)&to, &from, sizeof to);
    return to;
}

/* The exponent and fraction of x, which is no NaN, in a narrower format with no upper limit. */
inline unsigned round_magnitude(double x, int fraction, int bias, kl_cpu_rounding mode) {
    typedef unsigned long long word;
    word size = recast<word>(x) << 1 >> 1;
    int exponent = int(size >> 52) - 1023 + bias;
    word digits = size ? (size << 12 >> 12) | 1ull << 52 : 0;
    int dropped = 52 - fraction + (exponent < 1 ? 1 - exponent : 0);
    dropped = dropped < 60 ? dropped : 60;
    word kept = digits >> dropped, rest = digits - (kept << dropped);
    bool outward = mode == (x < 0 ? KL_CPU_DOWNWARD : KL_CPU_UPWARD);
    kept += mode == KL_CPU_TO_NEAREST ? rest + (kept & 1) > 1ull << (dropped - 1) : outward && rest;
    return unsigned(kept) + (unsigned(exponent < 1 ? 0 : exponent - 1) << fraction);
}

/* Rounds, then clamps. A NaN gives 0, or the top bit alone in a 64-bit type. */
template <class Integer> inline Integer narrow_to_integer(float x, kl_cpu_rounding mode) {
    const Integer top = Integer(1ull << (8 * sizeof(Integer) - 1));
    const Integer least = Integer(-1) < 0 ? top : 0, most = ~least;
    if (x != x)
        return sizeof(Integer) == 8 ? top : 0;
    x = mode == KL_CPU_TO_NEAREST ? __builtin_rintf(x)
        : mode == KL_CPU_UPWARD   ? __builtin_ceilf(x)
        : mode == KL_CPU_DOWNWARD ? __builtin_floorf(x)
                                  : x;
    return x >= float(most) ? most : x <= float(least) ? least : Integer(x);
}

/* A NaN loses, and -0 is less than +0. */
inline double lesser(double a, double b) {
    return b < a || a != a || (a == b && __builtin_signbit(b)) ? b : a;
}

inline double greater(double a, double b) {
    return -lesser(-a, -b);
}

inline double saturate(double x) {
    return x > 1 ? 1 : x > 0 ? x : 0;
}

/* Fraction is the number of bits after the point: 10 for half, 7 for bfloat16. */
template <int Fraction> struct format {
    static constexpr int bias = (1 << (14 - Fraction)) - 1;
    static constexpr unsigned infinity = 0x7fff >> Fraction << Fraction;

    static float widen(unsigned short bits) {
        if (Fraction == 7)
            return recast<float>(unsigned(bits) << 16);
        unsigned size = bits & 0x7fff, sign = unsigned(bits >> 15) << 31;
        if (size >= infinity)
            return recast<float>(size > infinity ? 0x7fffffff : sign | 0x7f800000);
        if (size < 1 << Fraction)
            return recast<float>(sign | recast<unsigned>(size * 0x1p-24f));
        return recast<float>(sign | ((size << 13) + ((127 - bias) << 23)));
    }

    static unsigned short narrow(double x, kl_cpu_rounding mode = KL_CPU_TO_NEAREST) {
        unsigned sign = __builtin_signbit(x) ? 0x8000 : 0;
        if (!__builtin_isfinite(x))
            return x != x ? 0x7fff : sign | infinity;
        bool outward = mode == (sign ? KL_CPU_DOWNWARD : KL_CPU_UPWARD);
        unsigned size = round_magnitude(x, Fraction, bias, mode);
        if (size >= infinity)
            size = mode == KL_CPU_TO_NEAREST || outward ? infinity : infinity - 1;
        return sign | size;
    }
};

/* These two give a double whose last bit is set if it is inexact, so that rounding it again is the
 * same as rounding the exact value. */
inline double fused(double a, double b, double c) {
    double product = a * b, sum = product + c, part = sum - product;
    double error = (product - (sum - part)) + (c - part);
    long long bits = recast<long long>(sum);
    if ((error > 0 || error < 0) && !(bits & 1))
        bits += (error > 0) == (sum > 0) ? 1 : -1;
    return recast<double>(bits);
}

template <class Integer> inline double sticky(Integer x) {
    if (sizeof x < 8 || (double(x) < 0x1p53 && double(x) > -0x1p53))
        return double(x);
    return double((x & ~Integer(2047)) | (x & 2047 ? 2048 : 0));
}

template <class Half> inline Half to_half(double x, kl_cpu_rounding mode = KL_CPU_TO_NEAREST) {
    Half result;
    result.__x = Half::__format::narrow(x, mode);
    return result;
}

/* These convert any number, whether or not the 16-bit types have their conversions. */
template <class Half, class = typename Half::__format> inline float value_of(Half x) {
    return x.__value();
}

inline double value_of(double x) {
    return x;
}

template <class Half> inline Half from_double(double x) {
    return to_half<Half>(x);
}

template <> inline float from_double<float>(double x) {
    return float(x);
}

template <> inline double from_double<double>(double x) {
    return x;
}

} // namespace __kl

/* Pieces of the scalar type */

#define __KL_HALF_ROUNDINGS(define, name, ...)                                                     \
    define(name##_rn, KL_CPU_TO_NEAREST, __VA_ARGS__);                                             \
    define(name##_rz, KL_CPU_TO_ZERO, __VA_ARGS__);                                                \
    define(name##_ru, KL_CPU_UPWARD, __VA_ARGS__);                                                 \
    define(name##_rd, KL_CPU_DOWNWARD, __VA_ARGS__);

#define __KL_HALF_FROM(Half, type, value)                                                          \
    Half(type x) : __x(__format::narrow(value)) {}

#define __KL_HALF_FROM_REAL(name, mode, Half, type, value)                                         \
    inline Half name(type x) {                                                                     \
        return __kl::to_half<Half>(value, mode);                                                   \
    }

#define __KL_HALF_TO_INTEGER(name, mode, Half, Integer)                                            \
    inline Integer name(Half x) {                                                                  \
        return __kl::narrow_to_integer<Integer>(x.__value(), mode);                                \
    }

#define __KL_HALF_CAST(Integer)                                                                    \
    explicit operator Integer() const {                                                            \
        return __kl::narrow_to_integer<Integer>(__value(), KL_CPU_TO_ZERO);                        \
    }

#define __KL_HALF_INTEGER(Half, word, integer_word, Integer)                                       \
    __KL_HALF_ROUNDINGS(__KL_HALF_FROM_REAL, __##integer_word##2##word, Half, Integer,             \
                        __kl::sticky(x))                                                           \
    __KL_HALF_ROUNDINGS(__KL_HALF_TO_INTEGER, __##word##2##integer_word, Half, Integer)

/* Each of these defines a function of the scalar, and its counterpart for the pair. */

#define __KL_HALF_UNARY(Half, name, pair_name, expression)                                         \
    inline Half name(Half x) {                                                                     \
        double a = x.__value();                                                                    \
        return __kl::to_half<Half>(expression);                                                    \
    }                                                                                              \
    inline Half##2 pair_name(Half##2 a) {                                                          \
        return {name(a.x), name(a.y)};                                                             \
    }

#define __KL_HALF_BINARY(Half, name, suffix, expression)                                           \
    inline Half name##suffix(Half x, Half y) {                                                     \
        double a = x.__value(), b = y.__value();                                                   \
        return __kl::to_half<Half>(expression);                                                    \
    }                                                                                              \
    inline Half##2 name##2##suffix(Half##2 a, Half##2 b) {                                         \
        return {name##suffix(a.x, b.x), name##suffix(a.y, b.y)};                                   \
    }

#define __KL_HALF_FMA(Half, suffix, expression)                                                    \
    inline Half __hfma##suffix(Half x, Half y, Half z) {                                           \
        double a = __kl::fused(x.__value(), y.__value(), z.__value());                             \
        return __kl::to_half<Half>(expression);                                                    \
    }                                                                                              \
    inline Half##2 __hfma2##suffix(Half##2 a, Half##2 b, Half##2 c) {                              \
        return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)};                     \
    }

#define __KL_HALF_TEST(Half, name, expression)                                                     \
    inline bool __h##name(Half x, Half y) {                                                        \
        float a = x.__value(), b = y.__value();                                                    \
        return expression;                                                                         \
    }                                                                                              \
    inline Half##2 __h##name##2(Half##2 a, Half##2 b) {                                            \
        return {__kl::to_half<Half>(__h##name(a.x, b.x)),                                          \
                __kl::to_half<Half>(__h##name(a.y, b.y))};                                         \
    }                                                                                              \
    inline bool __hb##name##2(Half##2 a, Half##2 b) {                                              \
        return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                         \
    }                                                                                              \
    inline unsigned __h##name##2_mask(Half##2 a, Half##2 b) {                                      \
        return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                  \
    }

/* The form that ends in u is true of a NaN. */
#define __KL_HALF_COMPARISON(Half, name, op)                                                       \
    __KL_HALF_TEST(Half, name, a == a && b == b && a op b)                                         \
    __KL_HALF_TEST(Half, name##u, a != a || b != b || a op b)

#define __KL_HALF_OPERATOR(type, op, assign, function)                                             \
    inline type operator op(const type &a, const type &b) {                                        \
        return function(a, b);                                                                     \
    }                                                                                              \
    inline type &operator assign(type &a, const type &b) {                                         \
        return a = function(a, b);                                                                 \
    }

#define __KL_HALF_ARITHMETIC(Half, name, op)                                                       \
    __KL_HALF_BINARY(Half, name, , a op b)                                                         \
    __KL_HALF_BINARY(Half, name, _rn, a op b)                                                      \
    __KL_HALF_BINARY(Half, name, _sat, __kl::saturate(a op b))

#define __KL_HALF_STEP(type, op, assign, one)                                                      \
    inline type &operator op(type &a) {                                                            \
        return a assign one;                                                                       \
    }                                                                                              \
    inline type operator op(type &a, int) {                                                        \
        type before = a;                                                                           \
        a assign one;                                                                              \
        return before;                                                                             \
    }

#define __KL_HALF_FUNCTION(type, name, params, ...)                                                \
    inline type name params {                                                                      \
        return __VA_ARGS__;                                                                        \
    }

/* For a pair, `two` is 2 and `test` is __hb. For a scalar they are nothing and __h. */
#define __KL_HALF_OPERATORS(type, two, test, one)                                                  \
    __KL_HALF_OPERATOR(type, +, +=, __hadd##two)                                                   \
    __KL_HALF_OPERATOR(type, -, -=, __hsub##two)                                                   \
    __KL_HALF_OPERATOR(type, *, *=, __hmul##two)                                                   \
    __KL_HALF_OPERATOR(type, /, /=, __h##two##div)                                                 \
    __KL_HALF_FUNCTION(type, operator+, (const type &a), a)                                        \
    __KL_HALF_FUNCTION(type, operator-, (const type &a), __hneg##two(a))                           \
    __KL_HALF_STEP(type, ++, +=, one)                                                              \
    __KL_HALF_STEP(type, --, -=, one)                                                              \
    __KL_HALF_FUNCTION(bool, operator==, (const type &a, const type &b), test##eq##two(a, b))      \
    __KL_HALF_FUNCTION(bool, operator!=, (const type &a, const type &b), test##neu##two(a, b))     \
    __KL_HALF_FUNCTION(bool, operator<, (const type &a, const type &b), test##lt##two(a, b))       \
    __KL_HALF_FUNCTION(bool, operator<=, (const type &a, const type &b), test##le##two(a, b))      \
    __KL_HALF_FUNCTION(bool, operator>, (const type &a, const type &b), test##gt##two(a, b))       \
    __KL_HALF_FUNCTION(bool, operator>=, (const type &a, const type &b), test##ge##two(a, b))

#define __KL_HALF_CONVERSIONS(Half)                                                                \
    __KL_HALF_FROM(Half, float, x)                                                                 \
    __KL_HALF_FROM(Half, double, x)                                                                \
    __KL_HALF_FROM(Half, int, x)                                                                   \
    __KL_HALF_FROM(Half, unsigned, x)                                                              \
    __KL_HALF_FROM(Half, long, __kl::sticky(x))                                                    \
    __KL_HALF_FROM(Half, unsigned long, __kl::sticky(x))                                           \
    __KL_HALF_FROM(Half, long long, __kl::sticky(x))                                               \
    __KL_HALF_FROM(Half, unsigned long long, __kl::sticky(x))                                      \
    operator float() const {                                                                       \
        return __value();                                                                          \
    }                                                                                              \
    __KL_HALF_CAST(char)                                                                           \
    __KL_HALF_CAST(signed char)                                                                    \
    __KL_HALF_CAST(unsigned char)                                                                  \
    __KL_HALF_CAST(short)                                                                          \
    __KL_HALF_CAST(unsigned short)                                                                 \
    __KL_HALF_CAST(int)                                                                            \
    __KL_HALF_CAST(unsigned)                                                                       \
    __KL_HALF_CAST(long)                                                                           \
    __KL_HALF_CAST(unsigned long)                                                                  \
    __KL_HALF_CAST(long long)                                                                      \
    __KL_HALF_CAST(unsigned long long)

/* Half is the type's name, and word is what function names call it. */

#define __KL_FLOAT16(Half, word, fraction_bits, conversions)                                       \
    struct alignas(2) Half##_raw {                                                                 \
        unsigned short x;                                                                          \
    };                                                                                             \
    struct alignas(2) Half {                                                                       \
        typedef __kl::format<fraction_bits> __format;                                              \
        unsigned short __x;                                                                        \
        Half() = default;                                                                          \
        constexpr Half(const Half##_raw &raw) : __x(raw.x) {}                                      \
        float __value() const {                                                                    \
            return __format::widen(__x);                                                           \
        }                                                                                          \
        operator Half##_raw() const {                                                              \
            return {__x};                                                                          \
        }                                                                                          \
        operator Half##_raw() const volatile {                                                     \
            return {__x};                                                                          \
        }                                                                                          \
        Half &operator=(const Half##_raw &raw) {                                                   \
            __x = raw.x;                                                                           \
            return *this;                                                                          \
        }                                                                                          \
        void operator=(const Half##_raw &raw) volatile {                                           \
            __x = raw.x;                                                                           \
        }                                                                                          \
        conversions                                                                                \
    };                                                                                             \
    __KL_HALF_FUNCTION(Half, __float2##word, (float x), __kl::to_half<Half>(x))                    \
    __KL_HALF_FUNCTION(Half, __double2##word, (double x), __kl::to_half<Half>(x))                  \
    __KL_HALF_FUNCTION(float, __##word##2float, (Half x), x.__value())                             \
    __KL_HALF_ROUNDINGS(__KL_HALF_FROM_REAL, __float2##word, Half, float, x)                       \
    __KL_HALF_INTEGER(Half, word, short, short)                                                    \
    __KL_HALF_INTEGER(Half, word, ushort, unsigned short)                                          \
    __KL_HALF_INTEGER(Half, word, int, int)                                                        \
    __KL_HALF_INTEGER(Half, word, uint, unsigned)                                                  \
    __KL_HALF_INTEGER(Half, word, ll, long long)                                                   \
    __KL_HALF_INTEGER(Half, word, ull, unsigned long long)                                         \
    __KL_HALF_TO_INTEGER(__##word##2char_rz, KL_CPU_TO_ZERO, Half, signed char)                    \
    __KL_HALF_TO_INTEGER(__##word##2uchar_rz, KL_CPU_TO_ZERO, Half, unsigned char)                 \
    __KL_HALF_FUNCTION(short, __##word##_as_short, (Half x), __kl::recast<short>(x))               \
    __KL_HALF_FUNCTION(unsigned short, __##word##_as_ushort, (Half x),                             \
                       __kl::recast<unsigned short>(x))                                            \
    __KL_HALF_FUNCTION(Half, __short_as_##word, (short x), __kl::recast<Half>(x))                  \
    __KL_HALF_FUNCTION(Half, __ushort_as_##word, (unsigned short x), __kl::recast<Half>(x))        \
    __KL_HALF_FUNCTION(bool, __hisnan, (Half x), x.__value() != x.__value())                       \
    __KL_HALF_FUNCTION(int, __hisinf, (Half x),                                                    \
                       (x.__value() == __builtin_inff()) - (x.__value() == -__builtin_inff()))

#define __KL_FLOAT16_PAIR(Half, word)                                                              \
    struct alignas(4) Half##2_raw {                                                                \
        unsigned short x, y;                                                                       \
    };                                                                                             \
    struct alignas(4) Half##2 {                                                                    \
        Half x, y;                                                                                 \
        Half##2() = default;                                                                       \
        constexpr Half##2(const Half &x, const Half &y) : x(x), y(y) {}                            \
        Half##2(const Half##2_raw & raw) : x(Half##_raw{raw.x}), y(Half##_raw{raw.y}) {}           \
        operator Half##2_raw() const {                                                             \
            return {x.__x, y.__x};                                                                 \
        }                                                                                          \
    };                                                                                             \
    __KL_HALF_FUNCTION(Half##2, make_##word##2, (Half x, Half y), {x, y})                          \
    __KL_HALF_FUNCTION(Half##2, __halves2##word##2, (Half x, Half y), {x, y})                      \
    __KL_HALF_FUNCTION(Half##2, __##word##2##word##2, (Half x), {x, x})                            \
    __KL_HALF_FUNCTION(Half##2, __float2##word##2_rn, (float x),                                   \
                       {__float2##word(x), __float2##word(x)})                                     \
    __KL_HALF_FUNCTION(Half##2, __floats2##word##2_rn, (float x, float y),                         \
                       {__float2##word(x), __float2##word(y)})                                     \
    __KL_HALF_FUNCTION(Half##2, __float22##word##2_rn, (float2 a),                                 \
                       __floats2##word##2_rn(a.x, a.y))                                            \
    __KL_HALF_FUNCTION(float2, __##word##22float2, (Half##2 a), {a.x.__value(), a.y.__value()})    \
    __KL_HALF_FUNCTION(float, __low2float, (Half##2 a), a.x.__value())                             \
    __KL_HALF_FUNCTION(float, __high2float, (Half##2 a), a.y.__value())                            \
    __KL_HALF_FUNCTION(Half, __low2##word, (Half##2 a), a.x)                                       \
    __KL_HALF_FUNCTION(Half, __high2##word, (Half##2 a), a.y)                                      \
    __KL_HALF_FUNCTION(Half##2, __low2##word##2, (Half##2 a), {a.x, a.x})                          \
    __KL_HALF_FUNCTION(Half##2, __high2##word##2, (Half##2 a), {a.y, a.y})                         \
    __KL_HALF_FUNCTION(Half##2, __lows2##word##2, (Half##2 a, Half##2 b), {a.x, b.x})              \
    __KL_HALF_FUNCTION(Half##2, __highs2##word##2, (Half##2 a, Half##2 b), {a.y, b.y})             \
    __KL_HALF_FUNCTION(Half##2, __lowhigh2highlow, (Half##2 a), {a.y, a.x})                        \
    __KL_HALF_FUNCTION(Half##2, __hisnan2, (Half##2 a),                                            \
                       __floats2##word##2_rn(__hisnan(a.x), __hisnan(a.y)))                        \
    __KL_HALF_ARITHMETIC(Half, __hadd, +)                                                          \
    __KL_HALF_ARITHMETIC(Half, __hsub, -)                                                          \
    __KL_HALF_ARITHMETIC(Half, __hmul, *)                                                          \
    __KL_HALF_FUNCTION(Half, __hdiv, (Half a, Half b),                                             \
                       __double2##word(double(a.__value()) / b.__value()))                         \
    __KL_HALF_FUNCTION(Half##2, __h2div, (Half##2 a, Half##2 b),                                   \
                       {__hdiv(a.x, b.x), __hdiv(a.y, b.y)})                                       \
    __KL_HALF_FMA(Half, , a)                                                                       \
    __KL_HALF_FMA(Half, _sat, __kl::saturate(a))                                                   \
    __KL_HALF_FMA(Half, _relu, a <= 0 ? 0 : a)                                                     \
    __KL_HALF_BINARY(Half, __hmin, , __kl::lesser(a, b))                                           \
    __KL_HALF_BINARY(Half, __hmax, , __kl::greater(a, b))                                          \
    __KL_HALF_BINARY(Half, __hmin, _nan,                                                           \
                     a != a || b != b ? __builtin_nan("") : __kl::lesser(a, b))                    \
    __KL_HALF_BINARY(Half, __hmax, _nan,                                                           \
                     a != a || b != b ? __builtin_nan("") : __kl::greater(a, b))                   \
    __KL_HALF_UNARY(Half, __hneg, __hneg2, -a)                                                     \
    __KL_HALF_UNARY(Half, __habs, __habs2, __builtin_fabs(a))                                      \
    __KL_HALF_UNARY(Half, hrcp, h2rcp, 1 / a)                                                      \
    __KL_HALF_FUNCTION(Half##2, __hcmadd, (Half##2 a, Half##2 b, Half##2 c),                       \
                       {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)),                           \
                        __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))})                                  \
    __KL_HALF_COMPARISON(Half, eq, ==)                                                             \
    __KL_HALF_COMPARISON(Half, ne, !=)                                                             \
    __KL_HALF_COMPARISON(Half, lt, <)                                                              \
    __KL_HALF_COMPARISON(Half, le, <=)                                                             \
    __KL_HALF_COMPARISON(Half, gt, >)                                                              \
    __KL_HALF_COMPARISON(Half, ge, >=)

/* What only device code may call. A plain C++ file lacks the runtime that these need. */

#define __KL_HALF_MATH(Half, name) __KL_HALF_UNARY(Half, h##name, h2##name, ::name(a))

#ifndef __CUDACC__
#define __KL_FLOAT16_DEVICE(Half)
#else
namespace __kl {
__KL_UPDATE(add_halves, KL_CPU_SUM, __hadd(old, value));
__KL_UPDATE(add_pairs, KL_CPU_SUM, __hadd2(old, value));
} // namespace __kl

#define __KL_FLOAT16_DEVICE(Half)                                                                  \
    __KL_SHUFFLES(Half)                                                                            \
    __KL_SHUFFLES(Half##2)                                                                         \
    __KL_ATOMIC_FUNCTION(atomicAdd, Half, __kl::add_halves(address, value))                        \
    __KL_ATOMIC_FUNCTION(atomicAdd, Half##2, __kl::add_pairs(address, value))                      \
    __KL_HALF_MATH(Half, sqrt)                                                                     \
    __KL_HALF_MATH(Half, rsqrt)                                                                    \
    __KL_HALF_MATH(Half, exp)                                                                      \
    __KL_HALF_MATH(Half, exp2)                                                                     \
    __KL_HALF_MATH(Half, exp10)                                                                    \
    __KL_HALF_MATH(Half, log)                                                                      \
    __KL_HALF_MATH(Half, log2)                                                                     \
    __KL_HALF_MATH(Half, log10)                                                                    \
    __KL_HALF_MATH(Half, sin)                                                                      \
    __KL_HALF_MATH(Half, cos)                                                                      \
    __KL_HALF_MATH(Half, tanh)                                                                     \
    __KL_HALF_MATH(Half, ceil)                                                                     \
    __KL_HALF_MATH(Half, floor)                                                                    \
    __KL_HALF_MATH(Half, trunc)                                                                    \
    __KL_HALF_MATH(Half, rint)
#endif
