/* The choice of a device, its settings and its reset. There is one device, number 0. Its settings
 * tune a GPU, so they are checked and can be read back, and change nothing else. */
#include "cpu/include/cuda_profiler_api.h"
#include "cpu/runtime/capture.h"
#include "cpu/runtime/heap.h"

enum { LIMITS = cudaLimitPersistingL2CacheSize + 1, MAX_STACK = 512 * 1024 };

typedef struct settings {
    size_t limits[LIMITS];
    unsigned flags;
    enum cudaFuncCache cache;
    int pool_forbids[cudaMemPoolAttrReleaseThreshold]; /* each way of reusing memory */
    uint64_t release_threshold;
} settings;

#define DEFAULT_SETTINGS                                                                           \
    {                                                                                              \
        .limits = {                                                                                \
            [cudaLimitStackSize] = 1024,                                                           \
            [cudaLimitPrintfFifoSize] = 8650752,                                                   \
            [cudaLimitMallocHeapSize] = 8 << 20,                                                   \
            [cudaLimitDevRuntimeSyncDepth] = 2,                                                    \
            [cudaLimitDevRuntimePendingLaunchCount] = 2048,                                        \
            [cudaLimitMaxL2FetchGranularity] = 64,                                                 \
        }                                                                                          \
    }

static settings shared_settings = DEFAULT_SETTINGS; /* under the runtime's lock */

static settings read_settings(void) {
    kl_runtime_lock();
    settings copy = shared_settings;
    kl_runtime_unlock();
    return copy;
}

static cudaError_t answer(int *out, int value) {
    KL_REQUIRE(out, cudaErrorInvalidValue);
    *out = value;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    return answer(count, 1);
}

cudaError_t cudaGetDevice(int *device) {
    return answer(device, 0);
}

cudaError_t cudaSetDevice(int device) {
    KL_REQUIRE(device == 0, cudaErrorInvalidDevice);
    return cudaSuccess;
}

cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
    KL_REQUIRE(device == 0, cudaErrorInvalidDevice);
    KL_REQUIRE(flags <= cudaInitDeviceFlagsAreValid, cudaErrorInvalidValue);
    return flags ? cudaSetDeviceFlags(device_flags) : cudaSuccess;
}

cudaError_t cudaChooseDevice(int *device, const struct cudaDeviceProp *wanted) {
    KL_REQUIRE(wanted, cudaErrorInvalidValue);
    return answer(device, 0);
}

cudaError_t cudaDriverGetVersion(int *version) {
    return answer(version, CUDART_VERSION);
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    return answer(version, CUDART_VERSION);
}

cudaError_t cudaDeviceSynchronize(void) {
    KL_TRY(kl_capture_check_device_wait());
    KL_TRY(kl_runtime_synchronize());
    return cudaSuccess;
}

cudaError_t cudaDeviceReset(void) {
    cudaError_t status = kl_runtime_synchronize();
    KL_REQUIRE(status != cudaErrorNotPermitted, status);
    kl_runtime_reset_status();
    kl_capture_reset();
    kl_heap_free_all();
    kl_runtime_reset_kernels();
    kl_runtime_unload_program();
    kl_runtime_lock();
    shared_settings = (settings)DEFAULT_SETTINGS;
    kl_runtime_unlock();
    return cudaSuccess;
}

cudaError_t cudaGetDeviceFlags(unsigned *flags) {
    KL_REQUIRE(flags, cudaErrorInvalidValue);
    *flags = read_settings().flags | cudaDeviceMapHost;
    return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    KL_REQUIRE(flags <= cudaDeviceMask, cudaErrorInvalidValue);
    KL_REQUIRE(__builtin_popcount(flags & cudaDeviceScheduleMask) <= 1, cudaErrorInvalidValue);
    kl_runtime_lock();
    shared_settings.flags = flags;
    kl_runtime_unlock();
    return cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t *value, enum cudaLimit limit) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(value && (unsigned)limit < LIMITS, cudaErrorInvalidValue);
    *value = read_settings().limits[limit];
    return cudaSuccess;
}

cudaError_t cudaDeviceSetLimit(enum cudaLimit limit, size_t value) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE((unsigned)limit < LIMITS, cudaErrorInvalidValue);
    KL_REQUIRE(limit != cudaLimitStackSize || value <= MAX_STACK, cudaErrorInvalidValue);
    kl_runtime_lock();
    shared_settings.limits[limit] = value;
    kl_runtime_unlock();
    return cudaSuccess;
}

cudaError_t cudaDeviceGetCacheConfig(enum cudaFuncCache *config) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(config, cudaErrorInvalidValue);
    *config = read_settings().cache;
    return cudaSuccess;
}

cudaError_t cudaDeviceSetCacheConfig(enum cudaFuncCache config) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE((unsigned)config <= cudaFuncCachePreferEqual, cudaErrorInvalidValue);
    kl_runtime_lock();
    shared_settings.cache = config;
    kl_runtime_unlock();
    return cudaSuccess;
}

/* The banks of a current GPU are four bytes wide, whatever is asked for. */
cudaError_t cudaDeviceGetSharedMemConfig(enum cudaSharedMemConfig *config) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(config, cudaErrorInvalidValue);
    *config = cudaSharedMemBankSizeFourByte;
    return cudaSuccess;
}

cudaError_t cudaDeviceSetSharedMemConfig(enum cudaSharedMemConfig config) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE((unsigned)config <= cudaSharedMemBankSizeEightByte, cudaErrorInvalidValue);
    return cudaSuccess;
}

/* The device has one memory pool, whose handle is the address of the settings. */
#define POOL ((cudaMemPool_t)&shared_settings)

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(pool, cudaErrorInvalidValue);
    KL_REQUIRE(device == 0, cudaErrorInvalidDevice);
    *pool = POOL;
    return cudaSuccess;
}

static cudaError_t check_pool_attribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute,
                                        const void *value) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(pool == POOL && value && attribute > 0 &&
                   attribute <= cudaMemPoolAttrReleaseThreshold,
               cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute,
                                    void *value) {
    KL_TRY(check_pool_attribute(pool, attribute, value));
    if (attribute == cudaMemPoolAttrReleaseThreshold)
        *(uint64_t *)value = read_settings().release_threshold;
    else
        *(int *)value = !read_settings().pool_forbids[attribute];
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute,
                                    void *value) {
    KL_TRY(check_pool_attribute(pool, attribute, value));
    kl_runtime_lock();
    if (attribute == cudaMemPoolAttrReleaseThreshold)
        shared_settings.release_threshold = *(const uint64_t *)value;
    else
        shared_settings.pool_forbids[attribute] = !*(const int *)value;
    kl_runtime_unlock();
    return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep) {
    return check_pool_attribute(pool, cudaMemPoolAttrReleaseThreshold, &keep);
}

/* A device is not its own peer. */

cudaError_t cudaDeviceCanAccessPeer(int *can_access, int device, int peer) {
    KL_REQUIRE(device == 0 && peer == 0, cudaErrorInvalidDevice);
    return answer(can_access, 0);
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
    (void)flags;
    return kl_runtime_fail(peer ? cudaErrorInvalidDevice : cudaErrorPeerAccessUnsupported);
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
    return kl_runtime_fail(peer ? cudaErrorInvalidDevice : cudaErrorPeerAccessNotEnabled);
}

cudaError_t cudaDeviceGetP2PAttribute(int *value, enum cudaDeviceP2PAttr attribute, int device,
                                      int peer) {
    (void)value, (void)attribute, (void)device, (void)peer;
    return kl_runtime_fail(cudaErrorInvalidDevice);
}

/* The calls that steer a profiler or a cache have nothing to do. */
cudaError_t cudaProfilerStart(void) {
    KL_TRY(kl_runtime_enter());
    return cudaSuccess;
}

#define OTHER_NAME(name, function)                                                                 \
    extern __typeof__(function)(name) __attribute__((alias(#function)))

OTHER_NAME(cudaDeviceGetMemPool, cudaDeviceGetDefaultMemPool);
OTHER_NAME(cudaCtxResetPersistingL2Cache, cudaProfilerStart);
OTHER_NAME(cudaProfilerStop, cudaProfilerStart);
OTHER_NAME(cudaThreadSynchronize, cudaDeviceSynchronize);
OTHER_NAME(cudaThreadExit, cudaDeviceReset);
OTHER_NAME(cudaThreadGetLimit, cudaDeviceGetLimit);
OTHER_NAME(cudaThreadSetLimit, cudaDeviceSetLimit);
OTHER_NAME(cudaThreadGetCacheConfig, cudaDeviceGetCacheConfig);
OTHER_NAME(cudaThreadSetCacheConfig, cudaDeviceSetCacheConfig);
