/* Describes the cpu device as a GPU of compute capability 8.0. The limits are those that the
 * runtime enforces. The clocks and caches are made up, so that programs can divide by them. */
#include "cpu/run/worker.h"
#include "cpu/runtime/heap.h"
#include "cpu/runtime/runtime.h"

#include <stdio.h>

const struct cudaDeviceProp kl_runtime_properties = {
    .name = "kernlink cpu",
    .uuid = {"kernlink cpu"},
    .major = 8,
    .minor = 0,
    /* The product of these two is the most blocks that a cooperative launch can run at once. */
    .multiProcessorCount = 32,
    .maxBlocksPerMultiProcessor = 32,
    .maxThreadsPerMultiProcessor = 2048,
    .warpSize = KL_CPU_WARP,
    .maxThreadsPerBlock = KL_CPU_MAX_THREADS,
    .maxThreadsDim = {KL_CPU_MAX_THREADS, KL_CPU_MAX_THREADS, 64},
    .maxGridSize = {INT_MAX, 65535, 65535},
    .regsPerBlock = 65536,
    .regsPerMultiprocessor = 65536,
    .clockRate = 1000000, /* in kHz, since clock64() counts nanoseconds */
    .singleToDoublePrecisionPerfRatio = 2,

    .totalConstMem = 65536,
    .memPitch = INT_MAX,
    .sharedMemPerBlock = 49152,
    .sharedMemPerBlockOptin = KL_CPU_MAX_SHARED,
    .reservedSharedMemPerBlock = 1024,
    .sharedMemPerMultiprocessor = KL_CPU_MAX_SHARED + 1024,
    .memoryClockRate = 1600000,
    .memoryBusWidth = 128,
    .l2CacheSize = 4 << 20,
    .persistingL2CacheMaxSize = 3 << 20,
    .accessPolicyMaxWindowSize = 128 << 20,
    .globalL1CacheSupported = 1,
    .localL1CacheSupported = 1,

    .textureAlignment = KL_RUNTIME_PITCH,
    .surfaceAlignment = KL_RUNTIME_PITCH,
    .texturePitchAlignment = KL_RUNTIME_TEXTURE_PITCH,
    .maxTexture1D = 131072,
    .maxTexture1DLinear = 1 << 28,
    .maxTexture1DLayered = {32768, 2048},
    .maxTexture2D = {131072, 65536},
    .maxTexture2DLinear = {131072, 65000, 2097120},
    .maxTexture2DGather = {32768, 32768},
    .maxTexture2DLayered = {32768, 32768, 2048},
    .maxTexture3D = {16384, 16384, 16384},
    .maxTexture3DAlt = {8192, 8192, 32768},
    .maxTextureCubemap = 32768,
    .maxTextureCubemapLayered = {32768, 2046},
    .maxSurface1D = 32768,
    .maxSurface1DLayered = {32768, 2048},
    .maxSurface2D = {131072, 65536},
    .maxSurface2DLayered = {32768, 32768, 2048},
    .maxSurface3D = {16384, 16384, 16384},

    .deviceOverlap = 1,
    .asyncEngineCount = 2,
    .concurrentKernels = 1,
    .streamPrioritiesSupported = 1,
    .computePreemptionSupported = 1,
    .cooperativeLaunch = 1,
    .canMapHostMemory = 1,
    .unifiedAddressing = 1,
    .managedMemory = 1,
    .concurrentManagedAccess = 1,
    .canUseHostPointerForRegisteredMem = 1,
    .hostRegisterSupported = 1,
    .memoryPoolsSupported = 1,
};

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    KL_REQUIRE(properties, cudaErrorInvalidValue);
    KL_REQUIRE(device == 0, cudaErrorInvalidDevice);
    *properties = kl_runtime_properties;
    properties->totalGlobalMem = kl_heap_capacity();
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    const struct cudaDeviceProp *p = &kl_runtime_properties;
    /* An attribute that is not listed is 0. */
    const int values[cudaDevAttrDeferredMappingCudaArraySupported + 1] = {
        [cudaDevAttrMaxThreadsPerBlock] = p->maxThreadsPerBlock,
        [cudaDevAttrMaxBlockDimX] = p->maxThreadsDim[0],
        [cudaDevAttrMaxBlockDimY] = p->maxThreadsDim[1],
        [cudaDevAttrMaxBlockDimZ] = p->maxThreadsDim[2],
        [cudaDevAttrMaxGridDimX] = p->maxGridSize[0],
        [cudaDevAttrMaxGridDimY] = p->maxGridSize[1],
        [cudaDevAttrMaxGridDimZ] = p->maxGridSize[2],
        [cudaDevAttrMaxSharedMemoryPerBlock] = (int)p->sharedMemPerBlock,
        [cudaDevAttrTotalConstantMemory] = (int)p->totalConstMem,
        [cudaDevAttrWarpSize] = p->warpSize,
        [cudaDevAttrMaxPitch] = (int)p->memPitch,
        [cudaDevAttrMaxRegistersPerBlock] = p->regsPerBlock,
        [cudaDevAttrClockRate] = p->clockRate,
        [cudaDevAttrTextureAlignment] = (int)p->textureAlignment,
        [cudaDevAttrGpuOverlap] = p->deviceOverlap,
        [cudaDevAttrMultiProcessorCount] = p->multiProcessorCount,
        [cudaDevAttrCanMapHostMemory] = p->canMapHostMemory,
        [cudaDevAttrMaxTexture1DWidth] = p->maxTexture1D,
        [cudaDevAttrMaxTexture2DWidth] = p->maxTexture2D[0],
        [cudaDevAttrMaxTexture2DHeight] = p->maxTexture2D[1],
        [cudaDevAttrMaxTexture3DWidth] = p->maxTexture3D[0],
        [cudaDevAttrMaxTexture3DHeight] = p->maxTexture3D[1],
        [cudaDevAttrMaxTexture3DDepth] = p->maxTexture3D[2],
        [cudaDevAttrMaxTexture2DLayeredWidth] = p->maxTexture2DLayered[0],
        [cudaDevAttrMaxTexture2DLayeredHeight] = p->maxTexture2DLayered[1],
        [cudaDevAttrMaxTexture2DLayeredLayers] = p->maxTexture2DLayered[2],
        [cudaDevAttrSurfaceAlignment] = (int)p->surfaceAlignment,
        [cudaDevAttrConcurrentKernels] = p->concurrentKernels,
        [cudaDevAttrMemoryClockRate] = p->memoryClockRate,
        [cudaDevAttrGlobalMemoryBusWidth] = p->memoryBusWidth,
        [cudaDevAttrL2CacheSize] = p->l2CacheSize,
        [cudaDevAttrMaxThreadsPerMultiProcessor] = p->maxThreadsPerMultiProcessor,
        [cudaDevAttrAsyncEngineCount] = p->asyncEngineCount,
        [cudaDevAttrUnifiedAddressing] = p->unifiedAddressing,
        [cudaDevAttrMaxTexture1DLayeredWidth] = p->maxTexture1DLayered[0],
        [cudaDevAttrMaxTexture1DLayeredLayers] = p->maxTexture1DLayered[1],
        [cudaDevAttrMaxTexture2DGatherWidth] = p->maxTexture2DGather[0],
        [cudaDevAttrMaxTexture2DGatherHeight] = p->maxTexture2DGather[1],
        [cudaDevAttrMaxTexture3DWidthAlt] = p->maxTexture3DAlt[0],
        [cudaDevAttrMaxTexture3DHeightAlt] = p->maxTexture3DAlt[1],
        [cudaDevAttrMaxTexture3DDepthAlt] = p->maxTexture3DAlt[2],
        [cudaDevAttrTexturePitchAlignment] = (int)p->texturePitchAlignment,
        [cudaDevAttrMaxTextureCubemapWidth] = p->maxTextureCubemap,
        [cudaDevAttrMaxTextureCubemapLayeredWidth] = p->maxTextureCubemapLayered[0],
        [cudaDevAttrMaxTextureCubemapLayeredLayers] = p->maxTextureCubemapLayered[1],
        [cudaDevAttrMaxSurface1DWidth] = p->maxSurface1D,
        [cudaDevAttrMaxSurface2DWidth] = p->maxSurface2D[0],
        [cudaDevAttrMaxSurface2DHeight] = p->maxSurface2D[1],
        [cudaDevAttrMaxSurface3DWidth] = p->maxSurface3D[0],
        [cudaDevAttrMaxSurface3DHeight] = p->maxSurface3D[1],
        [cudaDevAttrMaxSurface3DDepth] = p->maxSurface3D[2],
        [cudaDevAttrMaxSurface1DLayeredWidth] = p->maxSurface1DLayered[0],
        [cudaDevAttrMaxSurface1DLayeredLayers] = p->maxSurface1DLayered[1],
        [cudaDevAttrMaxSurface2DLayeredWidth] = p->maxSurface2DLayered[0],
        [cudaDevAttrMaxSurface2DLayeredHeight] = p->maxSurface2DLayered[1],
        [cudaDevAttrMaxSurface2DLayeredLayers] = p->maxSurface2DLayered[2],
        [cudaDevAttrMaxTexture1DLinearWidth] = p->maxTexture1DLinear,
        [cudaDevAttrMaxTexture2DLinearWidth] = p->maxTexture2DLinear[0],
        [cudaDevAttrMaxTexture2DLinearHeight] = p->maxTexture2DLinear[1],
        [cudaDevAttrMaxTexture2DLinearPitch] = p->maxTexture2DLinear[2],
        [cudaDevAttrComputeCapabilityMajor] = p->major,
        [cudaDevAttrComputeCapabilityMinor] = p->minor,
        [cudaDevAttrStreamPrioritiesSupported] = p->streamPrioritiesSupported,
        [cudaDevAttrGlobalL1CacheSupported] = p->globalL1CacheSupported,
        [cudaDevAttrLocalL1CacheSupported] = p->localL1CacheSupported,
        [cudaDevAttrMaxSharedMemoryPerMultiprocessor] = (int)p->sharedMemPerMultiprocessor,
        [cudaDevAttrMaxRegistersPerMultiprocessor] = p->regsPerMultiprocessor,
        [cudaDevAttrManagedMemory] = p->managedMemory,
        [cudaDevAttrSingleToDoublePrecisionPerfRatio] = p->singleToDoublePrecisionPerfRatio,
        [cudaDevAttrConcurrentManagedAccess] = p->concurrentManagedAccess,
        [cudaDevAttrComputePreemptionSupported] = p->computePreemptionSupported,
        [cudaDevAttrCanUseHostPointerForRegisteredMem] = p->canUseHostPointerForRegisteredMem,
        [cudaDevAttrCooperativeLaunch] = p->cooperativeLaunch,
        [cudaDevAttrMaxSharedMemoryPerBlockOptin] = (int)p->sharedMemPerBlockOptin,
        [cudaDevAttrHostRegisterSupported] = p->hostRegisterSupported,
        [cudaDevAttrMaxBlocksPerMultiprocessor] = p->maxBlocksPerMultiProcessor,
        [cudaDevAttrMaxPersistingL2CacheSize] = p->persistingL2CacheMaxSize,
        [cudaDevAttrMaxAccessPolicyWindowSize] = p->accessPolicyMaxWindowSize,
        [cudaDevAttrReservedSharedMemoryPerBlock] = (int)p->reservedSharedMemPerBlock,
        [cudaDevAttrMemoryPoolsSupported] = p->memoryPoolsSupported,
    };
    KL_REQUIRE(value, cudaErrorInvalidValue);
    KL_REQUIRE(device == 0, cudaErrorInvalidDevice);
    KL_REQUIRE(attribute > 0 && attribute < KL_COUNT(values), cudaErrorInvalidValue);
    *value = values[attribute];
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int size, int device) {
    KL_REQUIRE(text && size > 0, cudaErrorInvalidValue);
    KL_REQUIRE(device == 0, cudaErrorInvalidDevice);
    snprintf(text, (size_t)size, "%s", "0000:00:00.0");
    return cudaSuccess;
}
