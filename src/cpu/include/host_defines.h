/* CUDA's keywords in a plain C or C++ file, where most of them mean nothing. */
#pragma once
#pragma GCC system_header

#ifndef __KERNLINK_CPU__
#include <limits.h>
#include <stddef.h>

#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ __inline__ __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#endif

#define __builtin_align__(bytes) __attribute__((aligned(bytes)))
#define CUDARTAPI
#define CUDART_CB

/* Gives a parameter its default argument, in C++. */
#ifdef __cplusplus
#define __KL_DEFAULT(value) = value
#define __KL_INLINE inline
#define __KL_CONSTEXPR constexpr
#else
#define __KL_DEFAULT(value)
#define __KL_INLINE static __inline__
#define __KL_CONSTEXPR static __inline__
#endif
