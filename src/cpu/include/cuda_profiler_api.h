/* The calls that mark a range for a profiler. The cpu device has none, so they only succeed. */
#pragma once
#pragma GCC system_header

#include "driver_types.h"

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t cudaProfilerStart(void);
cudaError_t cudaProfilerStop(void);

#ifdef __cplusplus
}
#endif
