// c10::convert, which casts one element as tensor.to() does.
//
// Stands for c10/util/TypeCast.h
#pragma once

#include "complex.h"
#include "float8.h"

namespace c10 {
namespace kernlink {

template <class T> inline constexpr bool has_two_parts = is_foreign_complex<T>;
template <class T> inline constexpr bool has_two_parts<complex<T>> = true;

} // namespace kernlink

template <class To, class From> C10_HOST_DEVICE To convert(From value) {
    if constexpr (kernlink::has_two_parts<From> && std::is_same_v<To, bool>)
        return value.real() || value.imag();
    else if constexpr (kernlink::has_two_parts<From> && !kernlink::has_two_parts<To>)
        return c10::convert<To>(value.real());
    else if constexpr (std::is_same_v<To, complex<Half>>)
        return static_cast<complex<float>>(value);
    else if constexpr (std::is_same_v<To, uint8_t>) // so that a negative float wraps around
        return static_cast<uint8_t>(static_cast<int64_t>(value));
    else
        return static_cast<To>(value);
}

} // namespace c10
