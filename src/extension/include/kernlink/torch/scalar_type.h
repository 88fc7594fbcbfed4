// Element types at run time: c10::ScalarType, its C++ types, and caffe2::TypeMeta, which is what
// tensor.dtype() returns. Quantized and bit types have a number and a name, but no C++ type.
//
// Stands for c10/core/ScalarType.h c10/core/ScalarTypeToTypeMeta.h c10/util/typeid.h
// Stands for ATen/ScalarType.h ATen/core/ScalarType.h
#pragma once

#include "complex.h"
#include "error.h"
#include "float8.h"

// clang-format off
// Every dtype and its size in bytes, in the order of torch's numbers.
#define KL_TORCH_DTYPES(_)                                                                         \
    _(Byte, 1) _(Char, 1) _(Short, 2) _(Int, 4) _(Long, 8) _(Half, 2) _(Float, 4) _(Double, 8)     \
    _(ComplexHalf, 4) _(ComplexFloat, 8) _(ComplexDouble, 16) _(Bool, 1)                           \
    _(QInt8, 1) _(QUInt8, 1) _(QInt32, 4) _(BFloat16, 2) _(QUInt4x2, 1) _(QUInt2x4, 1)             \
    _(Bits1x8, 1) _(Bits2x4, 1) _(Bits4x2, 1) _(Bits8, 1) _(Bits16, 2)                             \
    _(Float8_e5m2, 1) _(Float8_e4m3fn, 1) _(Float8_e5m2fnuz, 1) _(Float8_e4m3fnuz, 1)              \
    _(UInt16, 2) _(UInt32, 4) _(UInt64, 8)                                                         \
    _(UInt1, 1) _(UInt2, 1) _(UInt3, 1) _(UInt4, 1) _(UInt5, 1) _(UInt6, 1) _(UInt7, 1)            \
    _(Int1, 1) _(Int2, 1) _(Int3, 1) _(Int4, 1) _(Int5, 1) _(Int6, 1) _(Int7, 1)                   \
    _(Float8_e8m0fnu, 1) _(Float4_e2m1fn_x2, 1)

// Each of these lists calls _(C++ type, dtype).
#define AT_FORALL_INT_TYPES(_)                                                                     \
    _(uint8_t, Byte) _(int8_t, Char) _(int16_t, Short) _(int, Int) _(int64_t, Long)
#define AT_FORALL_SCALAR_TYPES(_) AT_FORALL_INT_TYPES(_) _(float, Float) _(double, Double)
#define AT_FORALL_SCALAR_TYPES_AND(A, _)                                                           \
    AT_FORALL_SCALAR_TYPES(_) _(c10::impl::ScalarTypeToCPPTypeT<c10::ScalarType::A>, A)
#define AT_FORALL_SCALAR_TYPES_AND2(A, B, _)                                                       \
    AT_FORALL_SCALAR_TYPES_AND(A, _) _(c10::impl::ScalarTypeToCPPTypeT<c10::ScalarType::B>, B)
#define AT_FORALL_SCALAR_TYPES_AND3(A, B, C, _)                                                    \
    AT_FORALL_SCALAR_TYPES_AND2(A, B, _) _(c10::impl::ScalarTypeToCPPTypeT<c10::ScalarType::C>, C)
#define AT_FORALL_COMPLEX_TYPES(_)                                                                 \
    _(c10::complex<float>, ComplexFloat) _(c10::complex<double>, ComplexDouble)
#define AT_FORALL_FLOAT8_TYPES(_)                                                                  \
    _(c10::Float8_e5m2, Float8_e5m2) _(c10::Float8_e4m3fn, Float8_e4m3fn)                          \
    _(c10::Float8_e5m2fnuz, Float8_e5m2fnuz) _(c10::Float8_e4m3fnuz, Float8_e4m3fnuz)              \
    _(c10::Float8_e8m0fnu, Float8_e8m0fnu)
#define AT_FORALL_SCALAR_TYPES_WITH_COMPLEX(_)                                                     \
    AT_FORALL_INT_TYPES(_) _(c10::Half, Half) _(float, Float) _(double, Double)                    \
    _(c10::complex<c10::Half>, ComplexHalf) AT_FORALL_COMPLEX_TYPES(_) _(bool, Bool)               \
    _(c10::BFloat16, BFloat16) AT_FORALL_FLOAT8_TYPES(_)
#define KL_TORCH_CPP_TYPES(_)                                                                      \
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX(_) _(uint16_t, UInt16) _(uint32_t, UInt32)                 \
    _(uint64_t, UInt64) _(c10::Float4_e2m1fn_x2, Float4_e2m1fn_x2)
// clang-format on

namespace c10 {

#define KL_TORCH_EACH(name, size) name,
enum class ScalarType : int8_t { KL_TORCH_DTYPES(KL_TORCH_EACH) Undefined, NumOptions };
#undef KL_TORCH_EACH

#define KL_TORCH_EACH(name, size) constexpr ScalarType k##name = ScalarType::name;
KL_TORCH_DTYPES(KL_TORCH_EACH)
#undef KL_TORCH_EACH

constexpr uint16_t NumScalarTypes = static_cast<uint16_t>(ScalarType::NumOptions);

template <class T> struct CppTypeToScalarType;

namespace impl {

template <ScalarType Type> struct ScalarTypeToCPPType {
    static_assert(Type != Type, "kernlink lacks c10::qint8 and the other quantized and bit types");
};
template <ScalarType Type> using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<Type>::type;

} // namespace impl

#define KL_TORCH_EACH(T, name)                                                                     \
    template <> struct CppTypeToScalarType<T> : std::integral_constant<ScalarType, k##name> {};    \
    template <> struct impl::ScalarTypeToCPPType<k##name> {                                        \
        using type = T;                                                                            \
        static type t;                                                                             \
    };
KL_TORCH_CPP_TYPES(KL_TORCH_EACH)
#undef KL_TORCH_EACH

namespace kernlink {

// The dtype of T, or Undefined. CUDA's 16-bit types and three integer types share the dtype of
// another.
template <class T, class = void> inline constexpr ScalarType dtype_of = ScalarType::Undefined;
template <class T>
inline constexpr ScalarType dtype_of<T, decltype(void(CppTypeToScalarType<T>::value))> =
    CppTypeToScalarType<T>::value;
template <> inline constexpr ScalarType dtype_of<__half> = kHalf;
template <> inline constexpr ScalarType dtype_of<__nv_bfloat16> = kBFloat16;
template <> inline constexpr ScalarType dtype_of<char> = kChar;
template <> inline constexpr ScalarType dtype_of<long long> = kLong;
template <> inline constexpr ScalarType dtype_of<unsigned long long> = kUInt64;

// Whether the elements of a tensor with this dtype may be read as T.
template <class T> constexpr bool holds(ScalarType type) {
    constexpr ScalarType own = dtype_of<std::remove_cv_t<T>>;
    static_assert(own != ScalarType::Undefined,
                  "no torch dtype has this C++ type: ask for at::Half, float or another element "
                  "type, or cast the result of data_ptr()");
    return type == own;
}

constexpr bool is_among(ScalarType type, ScalarType first, ScalarType last) {
    return first <= type && type <= last;
}

} // namespace kernlink

inline const char *toString(ScalarType type) {
#define KL_TORCH_EACH(name, size) #name,
    static const char *const names[] = {KL_TORCH_DTYPES(KL_TORCH_EACH)};
#undef KL_TORCH_EACH
    return kByte <= type && type < ScalarType::Undefined ? names[int(type)] : "UNKNOWN_SCALAR";
}

template <class S, class = typename S::char_type> S &operator<<(S &out, const ScalarType &type) {
    out << toString(type);
    return out;
}

namespace kernlink {

// TORCH_CHECK would cost every source an instantiation for each message.
inline void require(bool is_supported, const char *function, ScalarType type) {
    if (!is_supported)
        throw Error(std::string(function) + " is not supported for " + toString(type));
}

} // namespace kernlink

inline size_t elementSize(ScalarType type) {
#define KL_TORCH_EACH(name, size) size,
    static constexpr uint8_t sizes[] = {KL_TORCH_DTYPES(KL_TORCH_EACH)};
#undef KL_TORCH_EACH
    kernlink::require(kByte <= type && type < ScalarType::Undefined, "elementSize", type);
    return sizes[int(type)];
}

constexpr bool isIntegralType(ScalarType type, bool includeBool = false) {
    return kernlink::is_among(type, kByte, kLong) || kernlink::is_among(type, kUInt16, kUInt64) ||
           (includeBool && type == kBool);
}

constexpr bool isFloat8Type(ScalarType type) {
    return kernlink::is_among(type, kFloat8_e5m2, kFloat8_e4m3fnuz) || type == kFloat8_e8m0fnu;
}

constexpr bool isReducedFloatingType(ScalarType type) {
    return type == kHalf || type == kBFloat16 || isFloat8Type(type) || type == kFloat4_e2m1fn_x2;
}

constexpr bool isFloatingType(ScalarType type) {
    return type == kFloat || type == kDouble || isReducedFloatingType(type);
}

constexpr bool isComplexType(ScalarType type) {
    return kernlink::is_among(type, kComplexHalf, kComplexDouble);
}

constexpr bool isQIntType(ScalarType type) {
    return kernlink::is_among(type, kQInt8, kQUInt2x4) && type != kBFloat16;
}

constexpr bool isBitsType(ScalarType type) {
    return kernlink::is_among(type, kBits1x8, kBits16);
}

constexpr bool isBarebonesUnsignedType(ScalarType type) {
    return kernlink::is_among(type, kUInt16, kUInt7);
}

inline bool isSignedType(ScalarType type) {
    kernlink::require(!isQIntType(type) && !isBitsType(type) && type < ScalarType::Undefined,
                      "isSignedType", type);
    return type != kByte && type != kBool && type != kFloat8_e8m0fnu &&
           !isBarebonesUnsignedType(type);
}

inline ScalarType toRealValueType(ScalarType type) {
    return isComplexType(type) ? ScalarType(int(type) - int(kComplexHalf) + int(kHalf)) : type;
}

inline ScalarType toComplexType(ScalarType type) {
    ScalarType real = type == kBFloat16 ? kFloat : toRealValueType(type);
    kernlink::require(kernlink::is_among(real, kHalf, kDouble), "toComplexType", type);
    return ScalarType(int(real) - int(kHalf) + int(kComplexHalf));
}

inline bool canCast(ScalarType from, ScalarType to) {
    return !(isComplexType(from) && !isComplexType(to)) &&
           !(isFloatingType(from) && isIntegralType(to)) && !(from != kBool && to == kBool);
}

inline ScalarType promoteTypes(ScalarType a, ScalarType b) {
    if (a == ScalarType::Undefined || b == ScalarType::Undefined)
        return ScalarType::Undefined;
    if (a == b)
        return a;
    if (b < a) // from here on, the later dtype is the wider or the more unusual
        std::swap(a, b);
    bool is_supported = !isQIntType(a) && !isQIntType(b);
    if (is_supported && (isBitsType(a) || isBitsType(b)))
        return ScalarType::Undefined;
    if (b > kBFloat16) // of these, only an unsigned integer promotes, and only to a real type
        is_supported &= isBarebonesUnsignedType(b) && isFloatingType(a) && !isFloat8Type(a);
    if (!is_supported)
        throw Error(std::string("Promotion is not supported between ") + toString(a) + " and " +
                    toString(b));
    if (b > kBFloat16 || b == kBool)
        return a;
    if (a == kBool || isIntegralType(a))
        return b == kChar ? kShort : b;
    ScalarType x = toRealValueType(a), y = toRealValueType(b);
    ScalarType real = y == kBFloat16 ? (x == kDouble ? x : kFloat) : x < y ? y : x;
    return isComplexType(a) || isComplexType(b) ? toComplexType(real) : real;
}

} // namespace c10

namespace caffe2 {

using namespace c10;

class TypeMeta {
  public:
    static TypeMeta fromScalarType(ScalarType type) {
        return TypeMeta() = type;
    }
    template <class T> static TypeMeta Make() {
        return fromScalarType(CppTypeToScalarType<T>::value);
    }
    TypeMeta &operator=(ScalarType type) {
        type_ = type;
        return *this;
    }

    ScalarType toScalarType() const {
        return type_;
    }
    bool isScalarType(ScalarType type) const {
        return type_ == type;
    }
    template <class T> bool Match() const {
        return type_ == CppTypeToScalarType<T>::value;
    }
    size_t itemsize() const {
        return type_ == ScalarType::Undefined ? 0 : elementSize(type_);
    }

    // The C++ type, as gcc spells it. A dtype that has none here gives its own name.
    std::string_view name() const {
        static const char *const integers[] = {"unsigned char", "signed char", "short int", "int",
                                               "long int"};
        static const char *const unsigned_integers[] = {"short unsigned int", "unsigned int",
                                                        "long unsigned int"};
        if (c10::kernlink::is_among(type_, kByte, kLong))
            return integers[int(type_)];
        if (c10::kernlink::is_among(type_, kUInt16, kUInt64))
            return unsigned_integers[int(type_) - int(kUInt16)];
        switch (type_) {
#define KL_TORCH_EACH(T, name)                                                                     \
    case k##name:                                                                                  \
        return #T;
            KL_TORCH_CPP_TYPES(KL_TORCH_EACH)
#undef KL_TORCH_EACH
        default:
            return type_ == ScalarType::Undefined ? "nullptr (uninitialized)" : toString(type_);
        }
    }

#define KL_TORCH_EQUALITY(Left, Right, equal)                                                      \
    friend bool operator==(Left a, Right b) {                                                      \
        return equal;                                                                              \
    }                                                                                              \
    friend bool operator!=(Left a, Right b) {                                                      \
        return !(equal);                                                                           \
    }
    KL_TORCH_EQUALITY(TypeMeta, TypeMeta, a.type_ == b.type_)
    KL_TORCH_EQUALITY(TypeMeta, ScalarType, a.type_ == b)
    KL_TORCH_EQUALITY(ScalarType, TypeMeta, a == b.type_)
#undef KL_TORCH_EQUALITY

    template <class S, class = typename S::char_type>
    friend S &operator<<(S &out, const TypeMeta &type) {
        out << type.name().data();
        return out;
    }

  private:
    ScalarType type_ = ScalarType::Undefined;
};

} // namespace caffe2

namespace c10 {

inline caffe2::TypeMeta scalarTypeToTypeMeta(ScalarType type) {
    return caffe2::TypeMeta::fromScalarType(type);
}

inline ScalarType typeMetaToScalarType(caffe2::TypeMeta type) {
    return type.toScalarType();
}

} // namespace c10

namespace torch {

using Dtype = c10::ScalarType;
using c10::kUInt16, c10::kUInt32, c10::kUInt64;
constexpr Dtype kUInt8 = c10::kByte, kInt8 = c10::kChar, kInt16 = c10::kShort, kInt32 = c10::kInt,
                kInt64 = c10::kLong;
constexpr Dtype kFloat16 = c10::kHalf, kFloat32 = c10::kFloat, kFloat64 = c10::kDouble;
constexpr Dtype kU8 = kUInt8, kU16 = kUInt16, kU32 = kUInt32, kU64 = kUInt64;
constexpr Dtype kI8 = kInt8, kI16 = kInt16, kI32 = kInt32, kI64 = kInt64;
constexpr Dtype kF16 = kFloat16, kF32 = kFloat32, kF64 = kFloat64;

} // namespace torch
