// The floating types of 8 bits and fewer. The four with a sign come from one template, which costs
// a source nothing until it uses one. A value that is too large becomes infinity in e5m2, and NaN
// in the others, which have no infinity.
//
// Stands for c10/util/Float8_e4m3fn.h c10/util/Float8_e4m3fnuz.h c10/util/Float8_e5m2.h
// Stands for c10/util/Float8_e5m2fnuz.h c10/util/Float8_e8m0fnu.h c10/util/Float4_e2m1fn_x2.h
#pragma once

#include "small_float.h"

namespace c10 {
namespace kernlink {

// `Max` is the largest finite magnitude. Where that is 0x7f, the one NaN takes the place of -0.
template <int Fraction, int Bias, int Max> struct Float8 {
    KL_TORCH_BITS(Float8, uint8_t)
    KL_TORCH_ARITHMETIC(friend, Float8)

    C10_HOST_DEVICE Float8(float value) {
        uint32_t bits = c10::bit_cast<uint32_t>(value), magnitude = bits & 0x7fffffff;
        uint32_t sign = bits >> 31 << 7, rounded = narrow<Fraction, Bias>(magnitude);
        if (rounded > Max)
            rounded = Max == 0x7b && magnitude > 0x7f800000 ? 0x7f : Max + 1;
        x = static_cast<uint8_t>(Max == 0x7f && !rounded ? 0 : sign | rounded);
    }

    C10_HOST_DEVICE operator float() const {
        uint32_t magnitude = x & 0x7fu, sign = (x & 0x80u) << 24;
        if (isnan())
            return c10::bit_cast<float>(
                Max == 0x7f ? 0x7f800001 : sign | 0x7fc00000 | magnitude << (23 - Fraction));
        return c10::bit_cast<float>(sign |
                                    (isinf() ? 0x7f800000 : widen<Fraction, Bias>(magnitude)));
    }

    C10_HOST_DEVICE bool isnan() const {
        return Max == 0x7f ? x == 0x80 : (x & 0x7f) > Max && !isinf();
    }
    C10_HOST_DEVICE bool isinf() const {
        return Max == 0x7b && (x & 0x7f) == 0x7c;
    }
};

} // namespace kernlink

using Float8_e4m3fn = kernlink::Float8<3, 7, 0x7e>;
using Float8_e4m3fnuz = kernlink::Float8<3, 8, 0x7f>;
using Float8_e5m2 = kernlink::Float8<2, 15, 0x7b>;
using Float8_e5m2fnuz = kernlink::Float8<2, 16, 0x7f>;

// A power of two: a float's exponent alone. 0 stands for 2^-127, and 255 for NaN.
struct Float8_e8m0fnu {
    KL_TORCH_BITS(Float8_e8m0fnu, uint8_t)

    C10_HOST_DEVICE Float8_e8m0fnu(float value) {
        uint32_t magnitude = c10::bit_cast<uint32_t>(value) & 0x7fffffff;
        uint32_t half = magnitude < 0x800000 ? 0x3fffff : 0x400000; // a subnormal tie rounds down
        x = static_cast<uint8_t>(magnitude >= 0x7f800000 ? 0xff : (magnitude + half) >> 23);
    }
    C10_HOST_DEVICE operator float() const {
        return c10::bit_cast<float>(isnan() ? 0x7f800001 : x ? uint32_t{x} << 23 : 0x400000);
    }
    C10_HOST_DEVICE bool isnan() const {
        return x == 0xff;
    }
};

// Two 4-bit values. As in torch, this is storage with no arithmetic.
struct Float4_e2m1fn_x2 {
    uint8_t val_;
    Float4_e2m1fn_x2() = default;
    C10_HOST_DEVICE explicit Float4_e2m1fn_x2(uint8_t bits) : val_(bits) {}
};

} // namespace c10

// Where torch's numbers differ from what the format implies, these are torch's.
namespace std {
template <int Fraction, int Bias, int Max>
class numeric_limits<c10::kernlink::Float8<Fraction, Bias, Max>>
    : public c10::kernlink::small_float_limits<c10::kernlink::Float8<Fraction, Bias, Max>, Fraction,
                                               Bias, Max> {
    using T = c10::kernlink::Float8<Fraction, Bias, Max>;

  public:
    static constexpr bool has_infinity = Max == 0x7b, has_signaling_NaN = false, is_iec559 = false;
    static constexpr int max_digits10 = Fraction, min_exponent10 = Fraction == 3 ? -1 : -4;
    static constexpr int max_exponent = 1 << (6 - Fraction), max_exponent10 = max_exponent / 4;

    static constexpr T epsilon() {
        return numeric_limits::of(Fraction == 2 ? 0x34 : (Bias - 3) << 3);
    }
    static constexpr T round_error() {
        return numeric_limits::of(Bias == 7 ? 0x30 : 0x38);
    }
    static constexpr T infinity() {
        return numeric_limits::of(Max + 1);
    }
    static constexpr T quiet_NaN() {
        return numeric_limits::of(Max == 0x7f ? 0x80 : 0x7f);
    }
};

// Declared only, because the primary template would answer 0 to every question.
template <> class numeric_limits<c10::Float8_e8m0fnu>;
} // namespace std
