// Division that rounds up, for counting blocks.
//
// Stands for ATen/ceil_div.h
#pragma once

#include "base.h"

namespace at {

template <class T, c10::kernlink::only_if<std::is_integral_v<T>> = 0>
C10_HOST_DEVICE T ceil_div(T count, T size) {
    return (count + size - 1) / size;
}

template <class T> C10_HOST_DEVICE T round_up(T count, T size) {
    return at::ceil_div(count, size) * size;
}

} // namespace at
