/* Scans over a group. */
#pragma once
#pragma GCC system_header

#include "kl_operators.h"

namespace cooperative_groups {

template <class Value, class Operator = plus<Value>>
inline Value inclusive_scan(const __partition &group, Value value, Operator combine = Operator(),
                            __kl::site at = __kl::here()) {
    return __scan(group, value, combine, at);
}

template <class Value, class Operator = plus<Value>>
inline Value exclusive_scan(const __partition &group, Value value, Operator combine = Operator(),
                            __kl::site at = __kl::here()) {
    Value earlier = group.shfl_up(__scan(group, value, combine, at), 1, at);
    return group.thread_rank() ? earlier : Value();
}

/* Combines the last member's value into total, and gives every member what total held. */
template <class Atomic, class Value, class Operator>
inline Value __update_by_last(const __partition &group, Atomic &total, Value value,
                              Operator combine, __kl::site at) {
    if (group.thread_rank() == group.size() - 1)
        value = __update(total, value, combine);
    return group.shfl(value, int(group.size()) - 1, at);
}

template <class Atomic, class Value, class Operator = plus<Value>>
inline Value inclusive_scan_update(const __partition &group, Atomic &&total, Value value,
                                   Operator combine = Operator(), __kl::site at = __kl::here()) {
    value = __scan(group, value, combine, at);
    return combine(__update_by_last(group, total, value, combine, at), value);
}

template <class Atomic, class Value, class Operator = plus<Value>>
inline Value exclusive_scan_update(const __partition &group, Atomic &&total, Value value,
                                   Operator combine = Operator(), __kl::site at = __kl::here()) {
    value = __scan(group, value, combine, at);
    Value before = __update_by_last(group, total, value, combine, at);
    Value earlier = group.shfl_up(value, 1, at);
    return combine(before, group.thread_rank() ? earlier : Value());
}

} // namespace cooperative_groups
