/* What CUDA C++ has built in, for the host compiler. It comes before the user's source and macros.
 *
 * As a rule it includes no system header: that keeps a compile short, and leaves names such as
 * `select` and `index` free for kernels. What it declares of the C library agrees with the real
 * headers, which the source may include later. Its own names are in the namespace __kl. */
#pragma once
#pragma GCC system_header

#define __CUDACC__ 1
#ifndef __KL_HOST
#define __CUDA_ARCH__ 800 /* the oldest GPU that has bfloat16 and the warp reductions */
#endif
#define __KERNLINK_CPU__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define CUDART_VERSION 12000

#ifdef __KL_READ /* the library builder lists a source's functions from text like nvcc's */
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))
#define __launch_bounds__(...)
#else /* these stay in the preprocessed text, where rewrite.c gives them their meaning */
#define __global__ __global__
#define __device__ __device__
#define __host__ __host__
#define __shared__ __shared__
#define __constant__ __constant__
#define __managed__ __managed__
#endif

#define __forceinline__ inline
#define __inline_hint__
#define __grid_constant__
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
#define __prof_trigger(counter) ((void)0)
/* The compiler would take it that no other thread writes through the pointer during a barrier. */
#define __restrict__
#define __restrict

/* The back end reads these, to learn which options the compiler takes. */
#ifdef __clang__
enum { __kl_clang = __clang_major__ };
#else
enum { __kl_gcc = __GNUC__ };
#endif

#define NULL __null
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef unsigned int uint;
typedef unsigned short ushort;

#include "kl_vectors.h"

#include "kl_threads.h"

#include "cuda_runtime.h"
#include "kl_atomics.h"
#include "kl_intrinsics.h"
#include "kl_libc.h"
#include "kl_math.h"
#include "kl_warp.h"

/* For a source that counts on the headers that nvcc includes unasked. */
#ifdef __KL_LIKE_NVCC
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#endif

/* A module does without these, since they are slow to compile and kernels hardly need them. */
#ifdef __KL_HAS_HOST_PASS
#define __NVCC__ 1
#include <ctype.h>
#include <stdio.h>
#include <time.h>

#include <new>
#include <utility>
#endif

#ifdef __KL_HOST
extern "C" void kl_runtime_launch_stub(void **params);
extern "C" void kl_runtime_end_launch();
#endif

#if defined(__KL_INSTRUMENTED) || (defined(__clang__) && !defined(__KL_HOST))
#include "kl_hooks.h"
#endif
