#pragma once
#pragma GCC system_header

#ifdef __cplusplus
#include "kl_float16.h"

#ifdef __CUDA_NO_HALF_CONVERSIONS__
__KL_FLOAT16(__half, half, 10, );
#else
__KL_FLOAT16(__half, half, 10, __KL_HALF_CONVERSIONS(__half));
#endif
__KL_FLOAT16_PAIR(__half, half);
#ifndef __CUDA_NO_HALF_OPERATORS__
__KL_HALF_OPERATORS(__half, , __h, __float2half(1));
#endif
#ifndef __CUDA_NO_HALF2_OPERATORS__
__KL_HALF_OPERATORS(__half2, 2, __hb, __float2half2_rn(1));
#endif
__KL_FLOAT16_DEVICE(__half);

typedef __half half;
typedef __half2 half2;

#define CUDART_ZERO_FP16 __ushort_as_half(0x0000)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#endif
