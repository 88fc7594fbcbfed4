// What the 16-bit and 8-bit floating types share: rounding in software, operators and limits.
//
// A format has `Fraction` bits after the point and an exponent biased by `Bias`. A magnitude is a
// value's bits without the sign.
#pragma once

#include "base.h"

namespace c10 {

template <class To, class From> C10_HOST_DEVICE inline To bit_cast(const From &from) noexcept {
    static_assert(sizeof(To) == sizeof(From), "bit_cast needs types of one size");
    To to;
    __builtin_memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

namespace kernlink {

// Rounds a float's magnitude to nearest, ties to even, as if the exponent had no upper limit.
template <int Fraction, int Bias> C10_HOST_DEVICE inline uint32_t narrow(uint32_t magnitude) {
    constexpr int dropped = 23 - Fraction;
    if (magnitude < (128 - Bias) << 23) {
        // The last place of `anchor` is the format's least subnormal, so the sum does the rounding.
        constexpr uint32_t anchor = (128 + dropped - Bias) << 23;
        float sum = c10::bit_cast<float>(magnitude) + c10::bit_cast<float>(uint32_t{anchor});
        return c10::bit_cast<uint32_t>(sum) - anchor;
    }
    magnitude -= (127 - Bias) << 23;
    return (magnitude + (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
}

// Returns the float's magnitude for a finite magnitude of the format.
template <int Fraction, int Bias> C10_HOST_DEVICE inline uint32_t widen(uint32_t magnitude) {
    constexpr float least = 1.0f / (1 << (Bias + Fraction - 1));
    if (magnitude < 1 << Fraction)
        return c10::bit_cast<uint32_t>(static_cast<float>(magnitude) * least);
    return (magnitude << (23 - Fraction)) + ((127 - Bias) << 23);
}

// The part of std::numeric_limits that needs only these numbers. `Max` is the largest magnitude.
template <class T, int Fraction, int Bias, int Max> struct small_float_limits {
    static constexpr bool is_specialized = true, is_signed = true, is_bounded = true;
    static constexpr bool is_integer = false, is_exact = false, is_modulo = false;
    static constexpr bool has_quiet_NaN = true, has_denorm_loss = sizeof(T) == 1;
    static constexpr bool traps = false, tinyness_before = false;
    static constexpr auto has_denorm = std::denorm_present;
    static constexpr auto round_style = std::round_to_nearest;
    static constexpr int radix = 2, digits = Fraction + 1, digits10 = Fraction * 3 / 10;
    static constexpr int min_exponent = 2 - Bias, min_exponent10 = (1 - Bias) * 3 / 10;

    static constexpr T min() {
        return of(1 << Fraction);
    }
    static constexpr T max() {
        return of(Max);
    }
    static constexpr T lowest() {
        return of(Max | 1 << (8 * sizeof(T) - 1));
    }
    static constexpr T epsilon() {
        return of((Bias - Fraction) << Fraction);
    }
    static constexpr T round_error() {
        return of((Bias - 1) << Fraction);
    }
    static constexpr T denorm_min() {
        return of(1);
    }

  protected:
    static constexpr T of(int bits) {
        return T(static_cast<decltype(T::x)>(bits), T::from_bits());
    }
};

} // namespace kernlink
} // namespace c10

// The members that hold the bits and build a value from them.
#define KL_TORCH_BITS(T, Bits)                                                                     \
    Bits x;                                                                                        \
    struct from_bits_t {};                                                                         \
    C10_HOST_DEVICE static constexpr from_bits_t from_bits() {                                     \
        return {};                                                                                 \
    }                                                                                              \
    T() = default;                                                                                 \
    C10_HOST_DEVICE constexpr T(Bits bits, from_bits_t) : x(bits) {}                               \
    template <class S, class = typename S::char_type> friend S &operator<<(S &out, const T &a) {   \
        out << static_cast<float>(a);                                                              \
        return out;                                                                                \
    }

// The overloads below are exactly torch's, since they decide where a kernel rounds. With a float or
// a double the result has that type. An integer is first rounded to T, and the result is a T.
#define KL_TORCH_MIXED_OPERATOR(specifier, T, op, Other, Result)                                   \
    specifier C10_HOST_DEVICE Result operator op(T a, Other b) {                                   \
        return static_cast<Result>(a) op static_cast<Result>(b);                                   \
    }                                                                                              \
    specifier C10_HOST_DEVICE Result operator op(Other a, T b) {                                   \
        return static_cast<Result>(a) op static_cast<Result>(b);                                   \
    }

#define KL_TORCH_OPERATOR(specifier, T, op)                                                        \
    specifier C10_HOST_DEVICE T operator op(const T &a, const T &b) {                              \
        return static_cast<float>(a) op static_cast<float>(b);                                     \
    }                                                                                              \
    specifier C10_HOST_DEVICE T &operator op##=(T &a, const T &b) {                                \
        return a = a op b;                                                                         \
    }                                                                                              \
    specifier C10_HOST_DEVICE float &operator op##=(float &a, const T &b) {                        \
        return a op## = static_cast<float>(b);                                                     \
    }                                                                                              \
    KL_TORCH_MIXED_OPERATOR(specifier, T, op, float, float)                                        \
    KL_TORCH_MIXED_OPERATOR(specifier, T, op, double, double)                                      \
    KL_TORCH_MIXED_OPERATOR(specifier, T, op, int, T)                                              \
    KL_TORCH_MIXED_OPERATOR(specifier, T, op, int64_t, T)

#define KL_TORCH_ARITHMETIC(specifier, T)                                                          \
    KL_TORCH_OPERATOR(specifier, T, +)                                                             \
    KL_TORCH_OPERATOR(specifier, T, -)                                                             \
    KL_TORCH_OPERATOR(specifier, T, *)                                                             \
    KL_TORCH_OPERATOR(specifier, T, /)                                                             \
    specifier C10_HOST_DEVICE T operator-(const T &a) {                                            \
        return -static_cast<float>(a);                                                             \
    }
