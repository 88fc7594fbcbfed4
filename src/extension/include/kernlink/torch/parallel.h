/* ATen's parallel loops. As with torch's header, they use several threads only in a source that is
 * compiled with -fopenmp. */
#ifndef KL_TORCH_PARALLEL_H
#define KL_TORCH_PARALLEL_H

#include "cast.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace c10::kernlink {
inline int &loop_thread() {
    static thread_local int number = -1; /* outside any loop */
    return number;
}
} // namespace c10::kernlink

namespace at {

namespace internal {
constexpr int64_t GRAIN_SIZE = 32768;
}

inline int get_num_threads() {
    return kernlink::call<int>("@thread_count");
}
inline bool in_parallel_region() {
    return kernlink::loop_thread() >= 0;
}
inline int get_thread_num() {
    return in_parallel_region() ? kernlink::loop_thread() : 0;
}

template <class F> void parallel_for(int64_t begin, int64_t end, int64_t grain, const F &body) {
    if (begin >= end)
        return;
#ifdef _OPENMP
    int64_t parts = in_parallel_region() ? 1 : (end - begin - 1) / (grain > 1 ? grain : 1) + 1;
    if (int threads = parts > 1 ? get_num_threads() : 1; threads > 1) {
        parts = parts < threads ? parts : threads;
        int64_t length = (end - begin - 1) / parts + 1;
        std::exception_ptr failure;
#pragma omp parallel for num_threads(parts)
        for (int part = 0; part < parts; part++) {
            int64_t first = begin + part * length;
            kernlink::loop_thread() = part;
            try {
                if (first < end)
                    body(first, end - first < length ? end : first + length);
            } catch (...) {
#pragma omp critical
                failure = failure ? failure : std::current_exception();
            }
            kernlink::loop_thread() = -1;
        }
        if (failure)
            std::rethrow_exception(failure);
        return;
    }
#endif
    (void)grain;
    body(begin, end);
}

} // namespace at

#endif
