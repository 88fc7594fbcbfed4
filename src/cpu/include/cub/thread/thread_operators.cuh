/* The operators that CUB offers for reductions and scans. */
#pragma once
#pragma GCC system_header

#include <cub/util_type.cuh>

#include <cuda/functional>

namespace cub {

typedef ::std::plus<> Sum;
typedef ::std::minus<> Difference;
typedef ::std::divides<> Division;
typedef ::std::equal_to<> Equality;
typedef ::std::not_equal_to<> Inequality;
typedef ::cuda::maximum<> Max;
typedef ::cuda::minimum<> Min;

/* In both of these, the smaller key wins a tie. */

struct ArgMax {
    template <class Key, class Value>
    KeyValuePair<Key, Value> operator()(const KeyValuePair<Key, Value> &a,
                                        const KeyValuePair<Key, Value> &b) const {
        return b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a;
    }
};

struct ArgMin {
    template <class Key, class Value>
    KeyValuePair<Key, Value> operator()(const KeyValuePair<Key, Value> &a,
                                        const KeyValuePair<Key, Value> &b) const {
        return b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a;
    }
};

} // namespace cub
