/* Checks the launches that a library's, an extension's or a program's own code makes. Such code
 * links a copy of this file, and build/runtime/launches.cpp calls it. */
#include "base/text.h"
#include "device/cuda_check.h"
#include "device/loans.h"
#include "library/build/runtime/launches.h"

#include <dlfcn.h>

enum { MOST_ALLOCATIONS = KL_CHECK_ARRAYS - KL_CHECK_SLOTS };

typedef struct known_function {
    const kl_device *device;
    CUfunction function;
    kl_function_checks checks;
} known_function;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static known_function *functions;
static size_t function_count;
/* The latest that the code has made, the oldest first. The driver tells which are still there. */
static struct allocation {
    kl_extent extent;
    uint64_t id;
} allocations[MOST_ALLOCATIONS];
static size_t allocation_count;

/* Returns the driver's number for the allocation at an address, which no other ever has, or 0. */
static uint64_t id_at(const kl_driver *cu, uintptr_t address) {
    uint64_t id = 0;
    if (kl_gpu_allocation_at(cu, address).size)
        cu->cuPointerGetAttributes(1, &(CUpointer_attribute){KL_CU_POINTER_ATTRIBUTE_BUFFER_ID},
                                   &(void *){&id}, address);
    return id;
}

/* A graph's allocation has an address but no memory yet, and must not be taken for a freed one. */
void kl_checks_note_allocation(const void *address, size_t size) {
    const kl_driver *cu = NULL;
    kl_error_free(kl_driver_open(&cu));
    uintptr_t start = (uintptr_t)address;
    struct allocation added = {{start, size}, cu && !cu->missing ? id_at(cu, start) : 0};
    pthread_mutex_lock(&lock);
    size_t kept = 0;
    for (size_t i = allocation_count == MOST_ALLOCATIONS; i < allocation_count; i++) {
        kl_extent old = allocations[i].extent;
        if (old.start >= start + size || start >= old.start + old.size)
            allocations[kept++] = allocations[i];
    }
    allocations[kept] = added;
    allocation_count = kept + (added.id != 0);
    pthread_mutex_unlock(&lock);
}

/* Needs the lock. Adds to the launch's two lists, which these are. */
static void list_allocations(kl_checked_launch *launch, kl_extent *arrays, kl_extent *freed) {
    for (const struct allocation *a = allocations; a < allocations + allocation_count; a++) {
        uint64_t id = id_at(launch->gpu->cu, a->extent.start);
        if (id == a->id)
            arrays[launch->array_count++] = a->extent;
        else if (!id)
            freed[launch->freed_count++] = a->extent;
    }
}

/* Needs the lock. */
static kl_error *find_checks(kl_gpu *gpu, CUfunction function, kl_function_checks *out) {
    for (const known_function *known = functions; known < functions + function_count; known++)
        if (known->function == function && known->device == &gpu->device)
            return *out = known->checks, NULL;
    CUresult (*get_name)(const char **, CUfunction);
    *(void **)&get_name = dlsym(dlopen(gpu->cu->path, RTLD_LAZY | RTLD_NOLOAD), "cuFuncGetName");
    if (!get_name)
        return kl_error_new(KL_ERROR_DEVICE,
                            "checking the launches of host code needs a driver for CUDA 12.3 or "
                            "later\n  fix: upgrade the driver, or check on the cpu device");
    const char *symbol = NULL;
    CUmodule module = NULL;
    CUresult result = get_name(&symbol, function);
    result = result ? result : gpu->cu->cuFuncGetModule(&module, function);
    kl_error *err = result ? kl_gpu_check(gpu, result, "cannot find the checks of a kernel")
                           : kl_gpu_find_checks(gpu, module, symbol, out);
    known_function found = {&gpu->device, function, *out};
    return err || KL_APPEND(functions, function_count, found) ? err : kl_error_no_memory();
}

static kl_error *launch_in_context(kl_gpu *gpu, kl_host_launch *given, int *status) {
    const kl_loans *loans = given->loans;
    size_t lent = loans ? loans->count : 0;
    kl_extent *arrays = kl_calloc(lent + MOST_ALLOCATIONS, sizeof *arrays);
    if (!arrays)
        return kl_error_no_memory();
    if (lent)
        memcpy(arrays, loans->items, lent * sizeof *arrays);
    kl_extent freed[MOST_ALLOCATIONS];
    kl_checked_launch launch = {gpu,
                                .params = given->params,
                                .stream = given->stream,
                                .arrays = arrays,
                                .array_count = lent,
                                .freed = freed,
                                .is_shared = true};
    CUfunction function = given->function;
    /* If either fails, so will the launch, and the runtime says why. */
    bool is_usable = (function || !gpu->cu->cuKernelGetFunction(&function, given->handle)) &&
                     !gpu->cu->cuStreamIsCapturing(given->stream, &(CUstreamCaptureStatus){0});
    pthread_mutex_lock(&lock);
    kl_error *err = is_usable ? find_checks(gpu, function, &launch.checks) : NULL;
    list_allocations(&launch, arrays, freed);
    pthread_mutex_unlock(&lock);
    if (!err && launch.checks.kernel)
        err = kl_gpu_begin_check(&launch);
    kl_free(arrays);
    if (err)
        return err;
    *status = given->launch(given->context);
    given->launch = NULL;
    CUresult fault; /* it lasts, so the code's next call of the runtime returns it */
    return launch.checks.kernel ? kl_gpu_end_check(&launch, &fault) : NULL;
}

static char *take_message(kl_error *err) {
    char *message = err ? strdup(kl_error_message(err)) : NULL;
    kl_error_free(err);
    return message;
}

int kl_checks_launch(kl_host_launch given, char **finding) {
    enum { ILLEGAL_STATE = 401 };
    kl_device *device = NULL;
    CUcontext previous;
    int status = ILLEGAL_STATE;
    kl_error *err = kl_cuda_device(KL_CURRENT_GPU, &device);
    if (err || (err = kl_gpu_enter((kl_gpu *)device, &previous))) {
        kl_error_free(err); /* the launch fails too, and the runtime says why */
        return given.launch(given.context);
    }
    err = launch_in_context((kl_gpu *)device, &given, &status);
    kl_gpu_leave((kl_gpu *)device, previous);
    /* A fault that has ruined the context is the runtime's to report. */
    if (given.launch && kl_error_reason(err) == KL_REASON_TRAP) {
        kl_error_free(err);
        return given.launch(given.context);
    }
    *finding = take_message(err);
    return *finding && given.launch ? 0 : status;
}

char *kl_checks_take_finding(void) {
    return take_message(kl_gpu_take_finding());
}
