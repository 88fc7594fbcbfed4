/* The NVTX functions that name a device, a stream or an event for a profiler. */
#pragma once
#pragma GCC system_header

#include "nvToolsExt.h"

#include <cuda.h>
#include <driver_types.h>

__KL_NVTX_TEXT(void, nvtxNameCudaDevice, , int __device);
__KL_NVTX_TEXT(void, nvtxNameCudaStream, , cudaStream_t __stream);
__KL_NVTX_TEXT(void, nvtxNameCudaEvent, , cudaEvent_t __event);

#define nvtxNameCudaDevice nvtxNameCudaDeviceA
#define nvtxNameCudaStream nvtxNameCudaStreamA
#define nvtxNameCudaEvent nvtxNameCudaEventA
