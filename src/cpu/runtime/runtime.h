/* The CUDA runtime of the cpu device, for the host code of programs and libraries.
 *
 *   code.c         finds a kernel or device variable from its address in host code
 *   status.c       keeps errors, and holds back a kernel's fault and output until they are due
 *   heap.c         allocates memory and handles, and says what an address belongs to
 *   memory.c       is the calls that allocate, free and describe memory
 *   copy.c         is the copies and sets
 *   device.c       is the device's settings and its reset
 *   properties.c   describes the device
 *   stream.c       is streams and events
 *   launch.c       is launches, the attributes of kernels, and occupancy
 *   texture.c      is arrays, texture objects and surface objects
 *   graph.c        is graphs
 *   work.c         runs work, or records it in a graph
 *   capture.c      is stream capture, and says whether a stream can be used
 *   calls.c        is what kernlink and its generated code call
 *
 * Every call does its work before it returns, so streams and events never have to wait. */
#ifndef KL_CPU_RUNTIME_RUNTIME_H
#define KL_CPU_RUNTIME_RUNTIME_H

#include "cpu/host/host.h"
#include "cpu/include/cuda_runtime_api.h"
#include "cpu/runtime/code.h"

/* Unless a condition holds, makes a code the thread's last error and returns it from the caller. */
#define KL_REQUIRE(condition, code)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return kl_runtime_fail(code);                                                          \
    } while (0)

/* Does the same with the status of a call that fails. */
#define KL_TRY(call)                                                                               \
    do {                                                                                           \
        cudaError_t tried = (call);                                                                \
        KL_REQUIRE(tried == cudaSuccess, tried);                                                   \
    } while (0)

enum {
    KL_RUNTIME_PITCH = 512,        /* of allocated rows, and the alignment of every allocation */
    KL_RUNTIME_TEXTURE_PITCH = 32, /* a texture's rows are a multiple of this apart */
};

/* status.c */

void kl_runtime_set_last_error(cudaError_t code);

static inline cudaError_t kl_runtime_fail(cudaError_t code) {
    kl_runtime_set_last_error(code);
    return code;
}

/* Starts a call that uses the device. Fails after a sticky error, and inside a host function. */
cudaError_t kl_runtime_enter(void);
/* Starts a call that waits for the device. The output and the fault of earlier kernels appear. */
cudaError_t kl_runtime_synchronize(void);
/* Takes over an error, which may be NULL, as the fault that the next wait reports. */
void kl_runtime_note_fault(kl_error *err);
/* Runs a launch, unless an earlier one has had a fault. */
void kl_runtime_run(const kl_function *function, const kl_launch *launch, kl_cpu_heap *heap);
/* These go around a stream's host function. A GPU calls that on another thread, so the caller's
 * last error, which the first returns, must survive it. */
cudaError_t kl_runtime_begin_host_function(void);
void kl_runtime_end_host_function(cudaError_t earlier);
/* A reset does not bring the device back after a fault: it changes the sticky error's code. */
void kl_runtime_reset_status(void);
/* Returns nanoseconds on a clock that never goes back. */
int64_t kl_runtime_now(void);
/* These guard all of the runtime's shared state. Nothing slow happens under the lock. */
void kl_runtime_lock(void);
void kl_runtime_unlock(void);

/* Synchronizes, and returns the device's own message for the sticky error, or NULL if there is
 * none. The message lasts until the error is cleared. */
const char *kl_runtime_last_fault(void);
/* Forgets a kernel's fault, and the calling thread's last error if that fault caused it. */
void kl_runtime_clear_fault(void);

/* copy.c */

/* Fills a box, whose width counts bytes, with a value of 1, 2 or 4 bytes. */
cudaError_t kl_runtime_set(struct cudaPitchedPtr pitched, unsigned value, size_t value_size,
                           struct cudaExtent box, cudaStream_t stream);

/* properties.c */

/* Has all but totalGlobalMem, which is kl_heap_capacity(). */
extern const struct cudaDeviceProp kl_runtime_properties;

/* launch.c */

/* Undoes every cudaFuncSetAttribute. */
void kl_runtime_reset_kernels(void);

#endif
