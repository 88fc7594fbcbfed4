/* c10::Scalar, a number of any kind. */
// Stands for c10/core/Scalar.h ATen/Scalar.h ATen/core/Scalar.h
#ifndef KL_TORCH_SCALAR_H
#define KL_TORCH_SCALAR_H

#include "bridge.h"
#include "scalar_type.h"

namespace c10 {
namespace kernlink {

template <class T> constexpr bool is_complex_number = false;
template <class T> constexpr bool is_complex_number<complex<T>> = true;

template <class T>
constexpr bool is_small_float =
    std::is_same_v<T, Half> || std::is_same_v<T, BFloat16> || std::is_same_v<T, Float8_e4m3fn> ||
    std::is_same_v<T, Float8_e5m2> || std::is_same_v<T, Float8_e4m3fnuz> ||
    std::is_same_v<T, Float8_e5m2fnuz>;

} // namespace kernlink

class Scalar {
    kl_torch_value value_ = {KL_TORCH_INT, nullptr, {}};

    bool is(kl_torch_kind kind) const {
        return value_.kind == kind;
    }

    /* An unsigned type takes a negative number of its own range, which wraps. */
    template <class T> bool fits_integer() const {
        using Limits = std::numeric_limits<T>;
        if (!isIntegral(true))
            return value_.real[0] >= (double)Limits::lowest() &&
                   value_.real[0] <= (double)Limits::max();
        if (is(KL_TORCH_UINT) || value_.integer >= 0)
            return (uint64_t)value_.integer <= (uint64_t)Limits::max();
        return -(uint64_t)value_.integer - Limits::is_signed <= (uint64_t)Limits::max();
    }
    template <class T> static T narrow(double number) {
        using Limits = std::numeric_limits<T>;
        TORCH_CHECK(!(std::fabs(number) > (double)Limits::max()) ||
                        (Limits::has_infinity && std::isinf(number)),
                    "value cannot be converted to a narrower floating type without overflow");
        if constexpr (std::is_floating_point_v<T>)
            return (T)number;
        else
            return T((float)number);
    }
    template <class T> T cast() const {
        return is(KL_TORCH_UINT)  ? (T)(uint64_t)value_.integer
               : isIntegral(true) ? (T)value_.integer
                                  : (T)value_.real[0];
    }

  public:
    Scalar() = default;
    template <class T, kernlink::only_if<std::is_arithmetic_v<T> || kernlink::is_small_float<T> ||
                                         kernlink::is_complex_number<T> ||
                                         (std::is_enum_v<T> && std::is_convertible_v<T, int>)> = 0>
    Scalar(T number) {
        if constexpr (kernlink::is_complex_number<T>) {
            value_.kind = KL_TORCH_COMPLEX;
            value_.real[0] = (double)number.real();
            value_.real[1] = (double)number.imag();
        } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            value_.integer = (int64_t)number;
            value_.kind = std::is_same_v<T, bool>                       ? KL_TORCH_BOOL
                          : std::is_unsigned_v<T> && value_.integer < 0 ? KL_TORCH_UINT
                                                                        : KL_TORCH_INT;
        } else {
            value_.kind = KL_TORCH_FLOAT;
            value_.real[0] = (double)number;
        }
    }
    kl_torch_value &kernlink_value() {
        return value_;
    }

    bool isBoolean() const {
        return is(KL_TORCH_BOOL);
    }
    bool isComplex() const {
        return is(KL_TORCH_COMPLEX);
    }
    bool isFloatingPoint() const {
        return is(KL_TORCH_FLOAT);
    }
    bool isIntegral(bool includeBool = false) const {
        return is(KL_TORCH_INT) || is(KL_TORCH_UINT) || (includeBool && isBoolean());
    }
    ScalarType type() const {
        return isComplex()         ? ScalarType::ComplexDouble
               : isFloatingPoint() ? ScalarType::Double
               : isBoolean()       ? ScalarType::Bool
               : is(KL_TORCH_UINT) ? ScalarType::UInt64
                                   : ScalarType::Long;
    }

    /* Throws if the number is outside the range of T. */
    template <class T> T to() const {
        double imaginary = isComplex() ? value_.real[1] : 0;
        if constexpr (kernlink::is_complex_number<T>) {
            using Part = typename T::value_type;
            return T(narrow<Part>(cast<double>()), narrow<Part>(imaginary));
        } else if constexpr (std::is_same_v<T, bool>) {
            return cast<bool>() || imaginary != 0;
        } else {
            TORCH_CHECK(imaginary == 0,
                        "value cannot be converted to a real type without overflow");
            if constexpr (std::is_integral_v<T>) {
                TORCH_CHECK(fits_integer<T>(), "value cannot be converted to an integer of ",
                            8 * sizeof(T), " bits without overflow");
                return cast<T>();
            } else {
                return isIntegral(true) && std::is_same_v<T, float> ? T(cast<float>())
                                                                    : narrow<T>(cast<double>());
            }
        }
    }
#define KL_TORCH_SCALAR_TO(name, ...)                                                              \
    template <class T = __VA_ARGS__> T to##name() const {                                          \
        return to<T>();                                                                            \
    }
    KL_TORCH_SCALAR_TO(Bool, bool)
    KL_TORCH_SCALAR_TO(Byte, uint8_t)
    KL_TORCH_SCALAR_TO(Char, int8_t)
    KL_TORCH_SCALAR_TO(Short, int16_t)
    KL_TORCH_SCALAR_TO(Int, int)
    KL_TORCH_SCALAR_TO(Long, int64_t)
    KL_TORCH_SCALAR_TO(Half, Half)
    KL_TORCH_SCALAR_TO(BFloat16, BFloat16)
    KL_TORCH_SCALAR_TO(Float, float)
    KL_TORCH_SCALAR_TO(Double, double)
    KL_TORCH_SCALAR_TO(ComplexFloat, complex<float>)
    KL_TORCH_SCALAR_TO(ComplexDouble, complex<double>)

    template <class Integer = int64_t> Scalar operator-() const {
        TORCH_CHECK(!isBoolean(), "torch boolean negative, the `-` operator, is not supported.");
        Scalar negated = *this;
        if (isIntegral()) {
            negated = -to<Integer>();
        } else {
            negated.value_.real[0] = -value_.real[0];
            negated.value_.real[1] = isComplex() ? -value_.real[1] : 0;
        }
        return negated;
    }
};

template <class S, class T, class = typename S::char_type,
          kernlink::only_if<std::is_same_v<T, Scalar>> = 0>
S &operator<<(S &out, const T &number) {
    if (number.isComplex())
        out << number.toComplexDouble();
    else if (number.isFloatingPoint())
        out << number.toDouble();
    else if (number.isBoolean())
        out << (number.toBool() ? "true" : "false");
    else
        out << number.toLong();
    return out;
}

namespace kernlink {
template <class T, only_if<std::is_same_v<T, Scalar>> = 0> void push(Arguments &to, T number) {
    kl_torch_value &value = to.add(KL_TORCH_NONE);
    value = number.kernlink_value();
    value.keyword = to.keyword;
}
inline void push(Arguments &to, ScalarType type) {
    to.add(KL_TORCH_DTYPE).integer = (int64_t)type;
}
} // namespace kernlink

} // namespace c10

#endif
