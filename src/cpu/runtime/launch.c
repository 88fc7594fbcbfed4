/* Launches, the attributes of kernels, and occupancy. A launch that a GPU refuses is refused here,
 * with the same code. */
#include "base/map.h"
#include "cpu/runtime/heap.h"
#include "cpu/runtime/work.h"

enum {
    MAX_PARAMETER_BYTES = 32764,
    REGISTERS = 32,    /* of every kernel; so few never limit occupancy */
    SHARED_UNIT = 128, /* a block's shared memory is rounded up to this */
    MAX_NESTING = 64,  /* of launches among the arguments of others */
};

static const struct cudaDeviceProp *const device = &kl_runtime_properties;

/* What cudaFuncSetAttribute can change. */
typedef struct tuning {
    int max_dynamic_shared, carveout;
} tuning;

typedef struct kernel_info {
    const kl_runtime_kernel *code;
    tuning tuning;
} kernel_info;

/* These are under the runtime's lock. The map goes from a stub's address to its tuning. */
static kl_map tunings;
static kl_arena tunings_arena;

void kl_runtime_reset_kernels(void) {
    kl_runtime_lock();
    kl_arena_free(&tunings_arena);
    tunings_arena = (kl_arena){0};
    tunings = (kl_map){0};
    kl_runtime_unlock();
}

static cudaError_t find_kernel(const void *stub, kernel_info *out) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(stub, cudaErrorInvalidDeviceFunction);
    out->code = kl_runtime_find_kernel(stub);
    KL_REQUIRE(out->code, cudaErrorInvalidResourceHandle);
    int left = (int)device->sharedMemPerBlock - (int)out->code->function.static_shared;
    kl_runtime_lock();
    const tuning *set = kl_map_get(&tunings, &stub, sizeof stub);
    out->tuning = set ? *set : (tuning){left < 0 ? 0 : left, cudaSharedmemCarveoutDefault};
    kl_runtime_unlock();
    return cudaSuccess;
}

/* Stores the first tuning of a kernel, and returns where it is. Call it with the lock held. */
static tuning *stored_tuning(const void *stub, tuning first) {
    void **slot = kl_map_slot(&tunings, &tunings_arena, &stub, sizeof stub);
    if (slot && !*slot) {
        *slot = kl_arena_alloc(&tunings_arena, 1, sizeof first);
        if (*slot)
            *(tuning *)*slot = first;
    }
    return slot ? *slot : NULL;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value) {
    kernel_info k;
    KL_TRY(find_kernel(kernel, &k));
    bool is_size = attribute == cudaFuncAttributeMaxDynamicSharedMemorySize;
    bool is_carveout = attribute == cudaFuncAttributePreferredSharedMemoryCarveout;
    int most = (int)device->sharedMemPerBlockOptin - (int)k.code->function.static_shared;
    KL_REQUIRE((is_size && value >= 0 && value <= most) ||
                   (is_carveout && value >= -1 && value <= 100),
               cudaErrorInvalidValue);
    kl_runtime_lock();
    tuning *stored = stored_tuning(kernel, k.tuning);
    if (stored)
        *(is_size ? &stored->max_dynamic_shared : &stored->carveout) = value;
    kl_runtime_unlock();
    KL_REQUIRE(stored, cudaErrorMemoryAllocation);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    KL_REQUIRE(attributes, cudaErrorInvalidValue);
    kernel_info k;
    KL_TRY(find_kernel(kernel, &k));
    *attributes = (struct cudaFuncAttributes){
        .sharedSizeBytes = k.code->function.static_shared,
        .maxThreadsPerBlock = (int)k.code->function.max_threads,
        .numRegs = REGISTERS,
        .ptxVersion = 10 * device->major + device->minor,
        .binaryVersion = 10 * device->major + device->minor,
        .maxDynamicSharedSizeBytes = k.tuning.max_dynamic_shared,
        .preferredShmemCarveout = k.tuning.carveout,
    };
    return cudaSuccess;
}

cudaError_t cudaFuncSetCacheConfig(const void *kernel, enum cudaFuncCache config) {
    kernel_info k;
    KL_TRY(find_kernel(kernel, &k));
    KL_REQUIRE((unsigned)config <= cudaFuncCachePreferEqual, cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaFuncSetSharedMemConfig(const void *kernel, enum cudaSharedMemConfig config) {
    kernel_info k;
    KL_TRY(find_kernel(kernel, &k));
    KL_REQUIRE((unsigned)config <= cudaSharedMemBankSizeEightByte, cudaErrorInvalidValue);
    return cudaSuccess;
}

/* Occupancy */

static int round_up(int value, int unit) {
    return (value + unit - 1) / unit * unit;
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

/* Returns how many blocks a multiprocessor holds at once. threads is positive. */
static int resident_blocks(const kernel_info *k, int threads, size_t shared) {
    if (threads > device->maxThreadsPerBlock || shared > (size_t)k->tuning.max_dynamic_shared)
        return 0;
    size_t bytes = shared + k->code->function.static_shared + device->reservedSharedMemPerBlock;
    int by_shared = (int)device->sharedMemPerMultiprocessor / round_up((int)bytes, SHARED_UNIT);
    int by_threads = device->maxThreadsPerMultiProcessor / round_up(threads, device->warpSize);
    return smaller(device->maxBlocksPerMultiProcessor, smaller(by_shared, by_threads));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
    kernel_info k;
    KL_TRY(find_kernel(kernel, &k));
    KL_REQUIRE(blocks && threads > 0 && flags <= cudaOccupancyDisableCachingOverride,
               cudaErrorInvalidValue);
    *blocks = resident_blocks(&k, threads, shared);
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
                                                          int threads, size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared,
                                                                  cudaOccupancyDefault);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t *shared, const void *kernel,
                                                      int blocks, int threads) {
    kernel_info k;
    KL_TRY(find_kernel(kernel, &k));
    KL_REQUIRE(shared && blocks > 0 && threads > 0, cudaErrorInvalidValue);
    KL_REQUIRE(blocks <= resident_blocks(&k, threads, 0), cudaErrorInvalidValue);
    int share = (int)device->sharedMemPerMultiprocessor / blocks / SHARED_UNIT * SHARED_UNIT;
    int taken = (int)(k.code->function.static_shared + device->reservedSharedMemPerBlock);
    *shared = (size_t)smaller(share - taken, k.tuning.max_dynamic_shared);
    return cudaSuccess;
}

cudaError_t __kl_best_block_size(int *grid, int *block, const void *kernel,
                                 size_t (*shared_for)(void *closure, int threads), void *closure,
                                 int limit, unsigned flags) {
    KL_REQUIRE(grid && block && limit >= 0 && flags <= cudaOccupancyDisableCachingOverride,
               cudaErrorInvalidValue);
    kernel_info k;
    KL_TRY(find_kernel(kernel, &k));
    int most = smaller(limit ? limit : INT_MAX, (int)k.code->function.max_threads);
    int best_threads = 0, best_blocks = 0;
    for (int threads = most; threads > 0;
         threads = round_up(threads, device->warpSize) - device->warpSize) {
        int blocks = resident_blocks(&k, threads, shared_for(closure, threads));
        if (blocks * threads > best_blocks * best_threads) {
            best_blocks = blocks;
            best_threads = threads;
        }
    }
    *grid = best_blocks * device->multiProcessorCount;
    *block = best_threads;
    return cudaSuccess;
}

/* Launches */

static bool is_within(const uint32_t sizes[3], const int limits[3]) {
    for (int axis = 0; axis < 3; axis++)
        if (!sizes[axis] || sizes[axis] > (uint32_t)limits[axis])
            return false;
    return true;
}

static size_t size_of_parameter(const kl_function *function, size_t index) {
    return ((const kl_cpu_entry *)function->handle)->descriptor->param_sizes[index];
}

static size_t parameter_bytes(const kl_runtime_kernel *code) {
    size_t bytes = 0;
    for (size_t i = 0; i < code->param_count; i++)
        bytes += size_of_parameter(&code->function, i);
    return bytes;
}

/* A launch in a graph. The bytes of its parameters follow it, one after another. */
typedef struct recorded_launch {
    const kl_function *function;
    kl_launch launch;
} recorded_launch;

static cudaError_t run_recorded(const void *data) {
    const recorded_launch *recorded = data;
    kl_launch launch = recorded->launch;
    launch.params = kl_calloc(launch.param_count + 1, sizeof(void *));
    if (!launch.params)
        return cudaErrorMemoryAllocation;
    char *next = (char *)(recorded + 1);
    for (size_t i = 0; i < launch.param_count; i++) {
        launch.params[i] = next;
        next += size_of_parameter(recorded->function, i);
    }
    kl_runtime_run(recorded->function, &launch, kl_heap_locate);
    kl_free(launch.params);
    return cudaSuccess;
}

static cudaError_t record_launch(const kl_function *function, const kl_launch *launch,
                                 cudaStream_t stream) {
    kl_buf bytes = {0};
    kl_buf_add(&bytes, &(recorded_launch){function, *launch}, sizeof(recorded_launch));
    for (size_t i = 0; i < launch->param_count; i++)
        kl_buf_add(&bytes, launch->params[i], size_of_parameter(function, i));
    cudaError_t status =
        bytes.failed ? kl_runtime_fail(cudaErrorMemoryAllocation)
                     : kl_work_submit(stream, (stream_work){run_recorded, bytes.data, bytes.size});
    kl_buf_free(&bytes);
    return status;
}

static cudaError_t check_and_run(const void *stub, cudaLaunchConfig_t config, void **args,
                                 bool is_cooperative) {
    kernel_info k;
    KL_TRY(find_kernel(stub, &k));
    KL_TRY(kl_runtime_enter_stream(config.stream));
    dim3 grid = config.gridDim, block = config.blockDim;
    kl_launch launch = {.grid = {grid.x, grid.y, grid.z},
                        .block = {block.x, block.y, block.z},
                        .shared = (uint32_t)config.dynamicSmemBytes,
                        .cooperative = is_cooperative,
                        .params = args,
                        .param_count = k.code->param_count};
    KL_REQUIRE(is_within(launch.grid, device->maxGridSize), cudaErrorInvalidValue);
    KL_REQUIRE(is_within(launch.block, device->maxThreadsDim), cudaErrorInvalidValue);
    uint32_t threads = block.x * block.y * block.z;
    KL_REQUIRE(threads <= k.code->function.max_threads, cudaErrorInvalidValue);
    KL_REQUIRE(config.dynamicSmemBytes <= (size_t)k.tuning.max_dynamic_shared,
               cudaErrorInvalidValue);
    KL_REQUIRE(args || !launch.param_count, cudaErrorInvalidValue);
    KL_REQUIRE(parameter_bytes(k.code) <= MAX_PARAMETER_BYTES, cudaErrorInvalidValue);
    if (is_cooperative) {
        int most = resident_blocks(&k, (int)threads, launch.shared) * device->multiProcessorCount;
        KL_REQUIRE((uint64_t)grid.x * grid.y * grid.z <= (uint64_t)most,
                   cudaErrorCooperativeLaunchTooLarge);
    }
    if (kl_work_is_recorded(config.stream))
        return record_launch(&k.code->function, &launch, config.stream);
    kl_runtime_run(&k.code->function, &launch, kl_heap_locate);
    return cudaSuccess;
}

static cudaError_t launch_kernel(const void *stub, cudaLaunchConfig_t config, void **args,
                                 bool is_cooperative) {
    cudaError_t status = check_and_run(stub, config, args, is_cooperative);
    if (status)
        kl_capture_invalidate(config.stream);
    return status;
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **args, size_t shared,
                             cudaStream_t stream) {
    cudaLaunchConfig_t config = {grid, block, shared, stream, NULL, 0};
    return launch_kernel(kernel, config, args, false);
}

cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block, void **args,
                                        size_t shared, cudaStream_t stream) {
    cudaLaunchConfig_t config = {grid, block, shared, stream, NULL, 0};
    return launch_kernel(kernel, config, args, true);
}

/* Only one attribute has an effect, since the others are hints. */
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel, void **args) {
    KL_REQUIRE(config && (config->attrs || !config->numAttrs), cudaErrorInvalidValue);
    bool is_cooperative = false;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        cudaLaunchAttributeID id = config->attrs[i].id;
        if (id == cudaLaunchAttributeCooperative)
            is_cooperative = config->attrs[i].val.cooperative;
        else
            KL_REQUIRE(id == cudaLaunchAttributeIgnore || id == cudaLaunchAttributePriority ||
                           id == cudaLaunchAttributeAccessPolicyWindow ||
                           id == cudaLaunchAttributeProgrammaticStreamSerialization,
                       cudaErrorInvalidValue);
    }
    return launch_kernel(kernel, *config, args, is_cooperative);
}

/* This stack is a ring, because an argument that throws leaves its launch's entry behind. */
static _Thread_local struct {
    cudaLaunchConfig_t items[MAX_NESTING];
    size_t count;
} pushed;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    pushed.items[pushed.count++ % MAX_NESTING] =
        (cudaLaunchConfig_t){grid, block, shared, stream, NULL, 0};
    return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream) {
    KL_REQUIRE(pushed.count, cudaErrorMissingConfiguration);
    const cudaLaunchConfig_t *config = &pushed.items[--pushed.count % MAX_NESTING];
    *grid = config->gridDim;
    *block = config->blockDim;
    *shared = config->dynamicSmemBytes;
    *(cudaStream_t *)stream = config->stream;
    return cudaSuccess;
}
