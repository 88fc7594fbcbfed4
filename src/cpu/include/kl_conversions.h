/* What a GPU gives where C++ defines nothing: a float that does not fit its integer type, and a
 * shift by the width or more. cpu/compile/saturate.h says how the user's code comes to use these.
 */
#pragma once
#pragma GCC system_header

#define __KL_ALWAYS_INLINE __attribute__((always_inline)) constexpr

namespace __kl {

template <class Type> struct unqualified { typedef Type type; };
template <class Type> struct unqualified<Type &> : unqualified<Type> {};
template <class Type> struct unqualified<const Type> : unqualified<Type> {};
template <class Type> struct unqualified<volatile Type> : unqualified<Type> {};
template <class Type> struct unqualified<const volatile Type> : unqualified<Type> {};

template <class Type, class... Choice>
constexpr bool is_among = (is_same<typename unqualified<Type>::type, Choice> || ...);
template <class Type> constexpr bool is_real = is_among<Type, float, double>;
template <class Type>
constexpr bool is_integer =
    is_among<Type, char, signed char, unsigned char, short, unsigned short, int, unsigned, long,
             unsigned long, long long, unsigned long long>;

/* A GPU clamps to 32 or 64 bits, and a narrower type takes the low bits of the 32. A NaN gives zero
 * from float to 32 bits, and otherwise the top bit alone. */
template <class Integer, class Real>
__attribute__((no_sanitize("float-cast-overflow"))) __KL_ALWAYS_INLINE Integer
cast_to_integer(Real x) {
    constexpr bool is_signed = Integer(-1) < 0;
    constexpr unsigned long long top_bit = sizeof(Integer) == 8 ? 1ull << 63 : 1ull << 31;
    constexpr Real low = is_signed ? -Real(top_bit) : 0, high = Real(top_bit) * (is_signed ? 1 : 2);
    typedef typename choose<sizeof(Integer) < 4, long long, Integer>::type Wide;
    if (__builtin_expect(x >= low && x < high, true))
        return Integer(Wide(x));
    if (x != x)
        return Integer(sizeof(Integer) == 8 || sizeof(Real) == 8 ? top_bit : 0);
    return Integer(x < low ? (is_signed ? top_bit : 0) : top_bit * (is_signed ? 1 : 2) - 1);
}

} // namespace __kl

#if !defined(__clang__) && !defined(__KL_HOST)
namespace __kl::gcc {

template <class To, class From> __KL_ALWAYS_INLINE To gpu_static_cast(From &&x) {
    if constexpr (is_real<From> && is_integer<To>)
        return cast_to_integer<typename unqualified<To>::type, typename unqualified<From>::type>(x);
    else
        return static_cast<To>(static_cast<From &&>(x));
}

/* (To)x becomes (To)*(to<To>)x, which takes the same operand. */
template <class To> struct to {
    To value;
    template <class From>
    __KL_ALWAYS_INLINE explicit to(From &&x)
        : value(gpu_static_cast<To>(static_cast<From &&>(x))) {}
    __KL_ALWAYS_INLINE To operator*() const {
        return value;
    }
};

/* A float that is about to be converted. It cannot be copied, so that code which would keep it
 * unconverted does not compile. */
template <class Real> struct real {
    Real value = 0;
    real() = default;
    real(const real &) = delete;
    template <class To> __KL_ALWAYS_INLINE operator To() const {
        return gpu_static_cast<To>(value);
    }
};

/* `convert() = x` takes the whole of an initializer or argument as x. In a template, x may also be
 * of a type that needs no help. */
struct convert {
    real<float> narrow;
    real<double> wide;
    template <class From> __KL_ALWAYS_INLINE decltype(auto) operator=(From &&x) {
        if constexpr (is_among<From, float>)
            return narrow.value = x, (narrow);
        else if constexpr (is_among<From, double>)
            return wide.value = x, (wide);
        else
            return static_cast<From>(static_cast<From &&>(x));
    }
};

#define __KL_COMPOUND(op)                                                                          \
    template <class Left, class Real>                                                              \
    __KL_ALWAYS_INLINE decltype(auto) operator op##=(Left &&left, const real<Real> &right) {       \
        if constexpr (is_integer<Left>)                                                            \
            return left = gpu_static_cast<typename unqualified<Left>::type>(left op right.value);  \
        else                                                                                       \
            return left op## = right.value;                                                        \
    }

__KL_COMPOUND(+)
__KL_COMPOUND(-)
__KL_COMPOUND(*)
__KL_COMPOUND(/)

/* A GPU reads a count as 32 bits with no sign. From the width on, every bit is shifted out. */
template <class Value> struct shifted {
    Value value;
    __KL_ALWAYS_INLINE Value operator<<(unsigned count) const {
        return count < 8 * sizeof value ? value << count : 0;
    }
    __KL_ALWAYS_INLINE Value operator>>(unsigned count) const {
        return count < 8 * sizeof value ? value >> count : value < 0 ? -1 : 0;
    }
};

/* x << n becomes x + 0 << shift() << n, and x <<= n becomes x <<= shift() = n. */
struct shift {
    unsigned count = 0;
    __KL_ALWAYS_INLINE shift operator=(unsigned n) const {
        return {n};
    }
};

#define __KL_SHIFT(op)                                                                             \
    template <class Value, typename only_if<is_integer<Value>, int>::type = 0>                     \
    __KL_ALWAYS_INLINE shifted<Value> operator op(Value value, shift) {                            \
        return {value};                                                                            \
    }                                                                                              \
    template <class Value, typename only_if<is_integer<Value>, int>::type = 0>                     \
    __KL_ALWAYS_INLINE Value &operator op##=(Value &value, shift by) {                             \
        return value = +value op by op by.count;                                                   \
    }

__KL_SHIFT(<<)
__KL_SHIFT(>>)

/* What the sanitizer's handlers are told of a place and of its two types. */
struct checked_type {
    unsigned short kind, size; /* a float's bits; or twice the log of an integer's, plus its sign */
};
struct checked_place {
    site at;
    const checked_type *one, *other;
};

} // namespace __kl::gcc

/* GCC calls these at a place that could not be rewritten, when the result is undefined. They return
 * only if the processor's result is a GPU's too. */
extern "C" {
__KL_ONCE __KL_UNCHECKED __attribute__((used, cold)) void
__ubsan_handle_float_cast_overflow(void *data, void *bits) {
    const __kl::gcc::checked_place &place = *static_cast<__kl::gcc::checked_place *>(data);
    double x = place.one->size == 32   ? __kl::bits_as<float>(bits)
               : place.one->size == 64 ? __kl::bits_as<double>(bits)
                                       : __builtin_nan("");
    bool is_signed = place.other->size & 1, is_narrow = place.other->size < 2 * 5;
    if (x < 0 ? !is_signed : !(is_narrow && x < 0x1p31))
        __kl::fail("a float is out of range for its integer type", place.at,
                   "g++ cannot clamp this conversion as a GPU does\n"
                   "  fix: convert with __float2int_rz or its kind, or install clang++");
}

__KL_ONCE __KL_UNCHECKED __attribute__((used, cold)) void
__ubsan_handle_shift_out_of_bounds(void *data, void *value, void *) {
    if (value)
        __kl::fail("a shift is by the width of its type or more",
                   static_cast<__kl::gcc::checked_place *>(data)->at,
                   "g++ cannot give this shift a GPU's result\n"
                   "  fix: test the count first, or install clang++");
}
}
#endif
