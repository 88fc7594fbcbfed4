/* CUB's small types. */
#pragma once
#pragma GCC system_header

#include "version.cuh"
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cuda/std/limits>

namespace cub {

struct NullType {};

template <class _Key, class _Value> struct KeyValuePair {
    typedef _Key Key;
    typedef _Value Value;

    Key key;
    Value value;

    KeyValuePair() = default;
    KeyValuePair(const Key &key, const Value &value) : key(key), value(value) {}

    bool operator!=(const KeyValuePair &other) const {
        return key != other.key || value != other.value;
    }
};

} // namespace cub
