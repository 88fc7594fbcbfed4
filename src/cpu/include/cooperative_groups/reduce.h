/* Reductions over a group. */
#pragma once
#pragma GCC system_header

#include "kl_operators.h"

namespace cooperative_groups {

template <class Value, class Operator>
inline Value reduce(const __partition &group, Value value, Operator combine,
                    __kl::site at = __kl::here()) {
    return group.shfl(__scan(group, value, combine, at), int(group.size()) - 1, at);
}

template <class Atomic, class Value, class Operator>
inline void reduce_update_async(const __partition &group, Atomic &&total, Value value,
                                Operator combine, __kl::site at = __kl::here()) {
    value = __scan(group, value, combine, at);
    if (group.thread_rank() == group.size() - 1)
        __update(total, value, combine);
}

template <class Atomic, class Value, class Operator>
inline auto reduce_store_async(const __partition &group, Atomic &&total, Value value,
                               Operator combine, __kl::site at = __kl::here())
    -> decltype(total.store(value)) {
    value = __scan(group, value, combine, at);
    if (group.thread_rank() == group.size() - 1)
        total.store(value);
}

template <class Total, class Value, class Operator>
inline void reduce_store_async(const __partition &group, Total *total, Value value,
                               Operator combine, __kl::site at = __kl::here()) {
    value = __scan(group, value, combine, at);
    if (group.thread_rank() == group.size() - 1)
        *total = value;
}

} // namespace cooperative_groups
