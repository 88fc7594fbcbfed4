/* What a group's reductions and scans have in common. */
#pragma once
#pragma GCC system_header

#include <cooperative_groups.h>

namespace cooperative_groups {

#define __KL_GROUP_OPERATOR(name, expression)                                                      \
    template <class Value> struct name {                                                           \
        Value operator()(Value a, Value b) const {                                                 \
            return expression;                                                                     \
        }                                                                                          \
    };

__KL_GROUP_OPERATOR(plus, a + b);
__KL_GROUP_OPERATOR(less, b < a ? b : a);
__KL_GROUP_OPERATOR(greater, a < b ? b : a);
__KL_GROUP_OPERATOR(bit_and, (a & b));
__KL_GROUP_OPERATOR(bit_or, a | b);
__KL_GROUP_OPERATOR(bit_xor, a ^ b);

template <class Value, class Operator>
inline Value __scan(const __partition &group, Value value, Operator combine, __kl::site at) {
    for (unsigned delta = 1; delta < group.size(); delta *= 2) {
        Value earlier = group.shfl_up(value, delta, at);
        if (delta <= group.thread_rank())
            value = combine(value, earlier);
    }
    return value;
}

/* Combines a value into a cuda::atomic or a cuda::atomic_ref, and returns what that held. */
template <class Atomic, class Value, class Operator>
inline auto __update(Atomic &total, Value value, Operator combine) {
    return total.__update([&](auto old) { return combine(old, value); });
}

} // namespace cooperative_groups
