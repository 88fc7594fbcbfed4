// at::numeric_limits, whose bounds are infinite where the type has an infinity.
//
// Stands for ATen/cuda/NumericLimits.cuh
#pragma once

#include "half.h"

namespace at {

template <class T> struct numeric_limits {
    using Limits = std::numeric_limits<T>;

    C10_HOST_DEVICE static T lowest() {
        return Limits::lowest();
    }
    C10_HOST_DEVICE static T max() {
        return Limits::max();
    }
    C10_HOST_DEVICE static T lower_bound() {
        if constexpr (Limits::has_infinity)
            return -upper_bound();
        else
            return lowest();
    }
    C10_HOST_DEVICE static T upper_bound() {
        return Limits::has_infinity ? Limits::infinity() : max();
    }
};

} // namespace at
