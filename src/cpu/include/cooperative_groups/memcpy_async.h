/* Copies that the threads of a group share. */
#pragma once
#pragma GCC system_header

#include <cooperative_groups.h>

namespace cooperative_groups {

/* Each thread copies its share at once, so waiting is only a barrier. */
template <class Group, class Element>
inline void memcpy_async(const Group &group, Element *to, const Element *from, size_t bytes) {
    size_t share = (bytes + group.size() - 1) / group.size(), start = share * group.thread_rank();
    if (start < bytes)
        ::memcpy((char *)to + start, (const char *)from + start,
                 share < bytes - start ? share : bytes - start);
}

template <class Group, class Element>
inline void memcpy_async(const Group &group, Element *to, size_t to_count, const Element *from,
                         size_t from_count) {
    memcpy_async(group, to, from, (to_count < from_count ? to_count : from_count) * sizeof *to);
}

template <class Group> inline void wait(const Group &group, __kl::site at = __kl::here()) {
    group.sync(at);
}

template <unsigned Stage, class Group>
inline void wait_prior(const Group &group, __kl::site at = __kl::here()) {
    group.sync(at);
}

} // namespace cooperative_groups
