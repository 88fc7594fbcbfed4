// The AT_DISPATCH macros. Each is a switch on a dtype, whose cases name the C++ type `scalar_t` and
// return what the lambda returns. The lambda is pasted into each case and is not generic, so it may
// launch kernels and define __device__ lambdas.
//
// Stands for ATen/Dispatch.h ATen/Dispatch_v2.h
#pragma once

#include "scalar_type.h"

#if defined(__CUDACC__) && KL_TORCH_MAY_USE(CUDA_VERSION)
#include <cuda.h>
#endif

namespace detail {

inline c10::ScalarType scalar_type(c10::ScalarType type) {
    return type;
}

// Takes the result of tensor.type().
template <class Type> auto scalar_type(const Type &type) -> decltype(type.scalarType()) {
    return type.scalarType();
}

} // namespace detail

namespace c10::kernlink {

template <class Name> [[noreturn]] void refuse_dtype(const Name &name, ScalarType type) {
    throw NotImplementedError(
        c10::str("\"", name, "\" not implemented for '", toString(type), "'"));
}

} // namespace c10::kernlink

// clang-format off
#define AT_DISPATCH_SWITCH(type, name, ...)                                                        \
    [&] {                                                                                          \
        const ::c10::ScalarType _st = ::detail::scalar_type(type);                                 \
        switch (_st) {                                                                             \
            __VA_ARGS__                                                                            \
        default:                                                                                   \
            ::c10::kernlink::refuse_dtype(name, _st);                                              \
        }                                                                                          \
    }()

#define AT_PRIVATE_CASE_TYPE(name, dtype, T, ...) KL_TORCH_CASE(dtype, scalar_t, T, __VA_ARGS__)
#define AT_PRIVATE_CASE_TYPE_USING_HINT(dtype, alias, ...)                                         \
    KL_TORCH_CASE(dtype, alias, ::c10::impl::ScalarTypeToCPPTypeT<dtype>, __VA_ARGS__)
#define AT_DISPATCH_CASE(dtype, ...) AT_PRIVATE_CASE_TYPE_USING_HINT(dtype, scalar_t, __VA_ARGS__)
#define KL_TORCH_CASE(dtype, alias, T, ...)                                                        \
    case dtype: {                                                                                  \
        using alias [[maybe_unused]] = T;                                                          \
        return __VA_ARGS__();                                                                      \
    }

// Sets of dtypes. AT_DISPATCH_V2 takes any of them, and its lambda goes in AT_WRAP.
#define AT_WRAP(...) __VA_ARGS__
#define AT_EXPAND(...) __VA_ARGS__
#define AT_FLOATING_TYPES c10::kDouble, c10::kFloat
#define AT_COMPLEX_TYPES c10::kComplexDouble, c10::kComplexFloat
#define AT_INTEGRAL_TYPES c10::kByte, c10::kChar, c10::kInt, c10::kLong, c10::kShort
#define AT_BAREBONES_UNSIGNED_TYPES c10::kUInt16, c10::kUInt32, c10::kUInt64
#define AT_FLOAT8_TYPES                                                                            \
    c10::kFloat8_e5m2, c10::kFloat8_e5m2fnuz, c10::kFloat8_e4m3fn, c10::kFloat8_e4m3fnuz,          \
    c10::kFloat8_e8m0fnu
#define AT_INTEGRAL_TYPES_V2 AT_INTEGRAL_TYPES, AT_BAREBONES_UNSIGNED_TYPES
#define AT_ALL_TYPES AT_INTEGRAL_TYPES, AT_FLOATING_TYPES
#define AT_ALL_TYPES_AND_COMPLEX AT_ALL_TYPES, AT_COMPLEX_TYPES
#define AT_DISPATCH_V2(type, name, body, ...)                                                      \
    AT_DISPATCH_SWITCH(type, name, KL_TORCH_CASES((body), __VA_ARGS__))

// KL_TORCH_CASES((lambda), dtypes...) writes a case for each dtype.
#define KL_TORCH_CASES(f, ...)                                                                     \
    C10_CONCATENATE(KL_TORCH_CASES_, KL_TORCH_COUNT(__VA_ARGS__))(f, __VA_ARGS__)
#define KL_TORCH_COUNT(...)                                                                        \
    KL_TORCH_23RD(__VA_ARGS__, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5,  \
    4, 3, 2, 1, 0)
#define KL_TORCH_23RD(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, ...) w
#define KL_TORCH_CASES_1(f, dtype) AT_DISPATCH_CASE(dtype, f)
#define KL_TORCH_CASES_2(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_1(f, __VA_ARGS__)
#define KL_TORCH_CASES_3(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_2(f, __VA_ARGS__)
#define KL_TORCH_CASES_4(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_3(f, __VA_ARGS__)
#define KL_TORCH_CASES_5(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_4(f, __VA_ARGS__)
#define KL_TORCH_CASES_6(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_5(f, __VA_ARGS__)
#define KL_TORCH_CASES_7(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_6(f, __VA_ARGS__)
#define KL_TORCH_CASES_8(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_7(f, __VA_ARGS__)
#define KL_TORCH_CASES_9(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_8(f, __VA_ARGS__)
#define KL_TORCH_CASES_10(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_9(f, __VA_ARGS__)
#define KL_TORCH_CASES_11(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_10(f, __VA_ARGS__)
#define KL_TORCH_CASES_12(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_11(f, __VA_ARGS__)
#define KL_TORCH_CASES_13(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_12(f, __VA_ARGS__)
#define KL_TORCH_CASES_14(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_13(f, __VA_ARGS__)
#define KL_TORCH_CASES_15(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_14(f, __VA_ARGS__)
#define KL_TORCH_CASES_16(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_15(f, __VA_ARGS__)
#define KL_TORCH_CASES_17(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_16(f, __VA_ARGS__)
#define KL_TORCH_CASES_18(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_17(f, __VA_ARGS__)
#define KL_TORCH_CASES_19(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_18(f, __VA_ARGS__)
#define KL_TORCH_CASES_20(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_19(f, __VA_ARGS__)
#define KL_TORCH_CASES_21(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_20(f, __VA_ARGS__)
#define KL_TORCH_CASES_22(f, t, ...) AT_DISPATCH_CASE(t, f) KL_TORCH_CASES_21(f, __VA_ARGS__)

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) KL_TORCH_CASES((__VA_ARGS__), AT_FLOATING_TYPES)
#define AT_DISPATCH_FLOATING_TYPES(type, name, ...)                                                \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), AT_FLOATING_TYPES)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND(a, ...)                                                \
    KL_TORCH_CASES((__VA_ARGS__), a, AT_FLOATING_TYPES)
#define AT_DISPATCH_FLOATING_TYPES_AND(a, type, name, ...)                                         \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, AT_FLOATING_TYPES)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND2(a, b, ...)                                            \
    KL_TORCH_CASES((__VA_ARGS__), a, b, AT_FLOATING_TYPES)
#define AT_DISPATCH_FLOATING_TYPES_AND2(a, b, type, name, ...)                                     \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, AT_FLOATING_TYPES)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND3(a, b, c, ...)                                         \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, AT_FLOATING_TYPES)
#define AT_DISPATCH_FLOATING_TYPES_AND3(a, b, c, type, name, ...)                                  \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, AT_FLOATING_TYPES)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND4(a, b, c, d, ...)                                      \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, AT_FLOATING_TYPES)
#define AT_DISPATCH_FLOATING_TYPES_AND4(a, b, c, d, type, name, ...)                               \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, AT_FLOATING_TYPES)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND5(a, b, c, d, e, ...)                                   \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, e, AT_FLOATING_TYPES)
#define AT_DISPATCH_FLOATING_TYPES_AND5(a, b, c, d, e, type, name, ...)                            \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, e, AT_FLOATING_TYPES)

#define AT_DISPATCH_CASE_FLOATING_TYPES_AND_HALF(...)                                              \
    KL_TORCH_CASES((__VA_ARGS__), AT_FLOATING_TYPES, c10::kHalf)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(type, name, ...)                                       \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), AT_FLOATING_TYPES, c10::kHalf)

#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...)                                               \
    KL_TORCH_CASES((__VA_ARGS__), c10::kHalf, c10::kBFloat16)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(type, name, ...)                                        \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), c10::kHalf, c10::kBFloat16)

#define AT_DISPATCH_CASE_COMPLEX_TYPES(...) KL_TORCH_CASES((__VA_ARGS__), AT_COMPLEX_TYPES)
#define AT_DISPATCH_COMPLEX_TYPES(type, name, ...)                                                 \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), AT_COMPLEX_TYPES)
#define AT_DISPATCH_CASE_COMPLEX_TYPES_AND(a, ...)                                                 \
    KL_TORCH_CASES((__VA_ARGS__), a, AT_COMPLEX_TYPES)
#define AT_DISPATCH_COMPLEX_TYPES_AND(a, type, name, ...)                                          \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, AT_COMPLEX_TYPES)

#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES(...)                                           \
    KL_TORCH_CASES((__VA_ARGS__), AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(type, name, ...)                                    \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES_AND1(a, ...)                                   \
    KL_TORCH_CASES((__VA_ARGS__), a, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND1(a, type, name, ...)                            \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES_AND2(a, b, ...)                                \
    KL_TORCH_CASES((__VA_ARGS__), a, b, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND2(a, b, type, name, ...)                         \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES_AND3(a, b, c, ...)                             \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND3(a, b, c, type, name, ...)                      \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES_AND4(a, b, c, d, ...)                          \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND4(a, b, c, d, type, name, ...)                   \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES_AND5(a, b, c, d, e, ...)                       \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, e, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND5(a, b, c, d, e, type, name, ...)                \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, e, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES_AND6(a, b, c, d, e, f, ...)                    \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, e, f, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND6(a, b, c, d, e, f, type, name, ...)             \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, e, f, AT_FLOATING_TYPES, AT_COMPLEX_TYPES)

#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...) KL_TORCH_CASES((__VA_ARGS__), AT_INTEGRAL_TYPES)
#define AT_DISPATCH_INTEGRAL_TYPES(type, name, ...)                                                \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), AT_INTEGRAL_TYPES)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES_AND(a, ...)                                                \
    KL_TORCH_CASES((__VA_ARGS__), a, AT_INTEGRAL_TYPES)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(a, type, name, ...)                                         \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, AT_INTEGRAL_TYPES)

#define AT_DISPATCH_CASE_ALL_TYPES(...) KL_TORCH_CASES((__VA_ARGS__), AT_ALL_TYPES)
#define AT_DISPATCH_ALL_TYPES(type, name, ...)                                                     \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), AT_ALL_TYPES)
#define AT_DISPATCH_CASE_ALL_TYPES_AND(a, ...) KL_TORCH_CASES((__VA_ARGS__), a, AT_ALL_TYPES)
#define AT_DISPATCH_ALL_TYPES_AND(a, type, name, ...)                                              \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, AT_ALL_TYPES)
#define AT_DISPATCH_CASE_ALL_TYPES_AND2(a, b, ...) KL_TORCH_CASES((__VA_ARGS__), a, b, AT_ALL_TYPES)
#define AT_DISPATCH_ALL_TYPES_AND2(a, b, type, name, ...)                                          \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, AT_ALL_TYPES)
#define AT_DISPATCH_CASE_ALL_TYPES_AND3(a, b, c, ...)                                              \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, AT_ALL_TYPES)
#define AT_DISPATCH_ALL_TYPES_AND3(a, b, c, type, name, ...)                                       \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, AT_ALL_TYPES)

#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX(...)                                                \
    KL_TORCH_CASES((__VA_ARGS__), AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX(type, name, ...)                                         \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND(a, ...)                                         \
    KL_TORCH_CASES((__VA_ARGS__), a, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND(a, type, name, ...)                                  \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND2(a, b, ...)                                     \
    KL_TORCH_CASES((__VA_ARGS__), a, b, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND2(a, b, type, name, ...)                              \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND3(a, b, c, ...)                                  \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND3(a, b, c, type, name, ...)                           \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND4(a, b, c, d, ...)                               \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND4(a, b, c, d, type, name, ...)                        \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND5(a, b, c, d, e, ...)                            \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, e, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND5(a, b, c, d, e, type, name, ...)                     \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, e, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND6(a, b, c, d, e, f, ...)                         \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, e, f, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND6(a, b, c, d, e, f, type, name, ...)                  \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, e, f, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND7(a, b, c, d, e, f, g, ...)                      \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, e, f, g, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND7(a, b, c, d, e, f, g, type, name, ...)               \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, e, f, g, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX_AND8(a, b, c, d, e, f, g, h, ...)                   \
    KL_TORCH_CASES((__VA_ARGS__), a, b, c, d, e, f, g, h, AT_ALL_TYPES_AND_COMPLEX)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND8(a, b, c, d, e, f, g, h, type, name, ...)            \
    AT_DISPATCH_V2(type, name, (__VA_ARGS__), a, b, c, d, e, f, g, h, AT_ALL_TYPES_AND_COMPLEX)

#define AT_DISPATCH_INDEX_TYPES(type, name, ...)                                                   \
    AT_DISPATCH_SWITCH(type, name,                                                                 \
                       AT_PRIVATE_CASE_TYPE_USING_HINT(c10::kInt, index_t, __VA_ARGS__)            \
                       AT_PRIVATE_CASE_TYPE_USING_HINT(c10::kLong, index_t, __VA_ARGS__))
// clang-format on
