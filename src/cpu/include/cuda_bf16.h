#pragma once
#pragma GCC system_header

#ifdef __cplusplus
#include "cuda_fp16.h"

#ifdef __CUDA_NO_BFLOAT16_CONVERSIONS__
__KL_FLOAT16(__nv_bfloat16, bfloat16, 7, );
#else
__KL_FLOAT16(__nv_bfloat16, bfloat16, 7, __KL_HALF_CONVERSIONS(__nv_bfloat16));
#endif
__KL_FLOAT16_PAIR(__nv_bfloat16, bfloat16);
#ifndef __CUDA_NO_BFLOAT16_OPERATORS__
__KL_HALF_OPERATORS(__nv_bfloat16, , __h, __float2bfloat16(1));
#endif
#ifndef __CUDA_NO_BFLOAT162_OPERATORS__
__KL_HALF_OPERATORS(__nv_bfloat162, 2, __hb, __float2bfloat162_rn(1));
#endif
__KL_FLOAT16_DEVICE(__nv_bfloat16);

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#endif
