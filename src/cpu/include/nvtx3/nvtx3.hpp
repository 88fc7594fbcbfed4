/* The ranges and marks of NVTX's C++ interface, which do nothing without a profiler. */
#pragma once
#pragma GCC system_header

#include "nvToolsExt.h"

#include <string>

namespace nvtx3 {

struct domain {
    struct global {};
};

/* An attribute only ever reaches a profiler, so it keeps nothing of its arguments. */
struct __ignored {
    template <class... Argument> constexpr __ignored(const Argument &...) noexcept {}
};

#define __KL_NVTX_CLASS(name)                                                                      \
    struct name : __ignored {                                                                      \
        using __ignored::__ignored;                                                                \
    }

__KL_NVTX_CLASS(rgb);
__KL_NVTX_CLASS(argb);
__KL_NVTX_CLASS(color);
__KL_NVTX_CLASS(category);
__KL_NVTX_CLASS(message);
__KL_NVTX_CLASS(payload);
__KL_NVTX_CLASS(event_attributes);
__KL_NVTX_CLASS(range_handle);
template <class Domain = domain::global> __KL_NVTX_CLASS(scoped_range_in);
template <class Domain = domain::global> __KL_NVTX_CLASS(unique_range_in);
typedef scoped_range_in<> scoped_range;
typedef unique_range_in<> unique_range;

template <class... Attribute> inline void mark(const Attribute &...) noexcept {}
template <class Domain, class... Attribute> inline void mark_in(const Attribute &...) noexcept {}

template <class... Attribute> inline range_handle start_range(const Attribute &...) noexcept {
    return {};
}
template <class Domain, class... Attribute>
inline range_handle start_range_in(const Attribute &...) noexcept {
    return {};
}
inline void end_range(range_handle) noexcept {}
template <class Domain> inline void end_range_in(range_handle) noexcept {}

} // namespace nvtx3

#define NVTX3_FUNC_RANGE()
#define NVTX3_FUNC_RANGE_IN(Domain)
#define NVTX3_FUNC_RANGE_IF(condition) (void)(condition);
#define NVTX3_FUNC_RANGE_IF_IN(Domain, condition) (void)(condition);
