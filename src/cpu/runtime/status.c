/* Errors, and what kernels leave behind. A kernel has ended when its launch returns, but a GPU
 * shows its output and its fault only at the next call that waits, so both are held until then.
 * From that call on the fault is sticky: every call that uses the device returns its code. */
#include "cpu/run/print.h"
#include "cpu/runtime/runtime.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_HELD_OUTPUT = 16 << 20, LATE_OUTPUT_NANOSECONDS = 100000000 };

static _Thread_local cudaError_t last_error;
static _Thread_local bool is_in_host_function;
static _Atomic cudaError_t sticky_error;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of all that follows */
static kl_error *fault;
static kl_buf output;
static int64_t last_launch; /* when it ended */

void kl_runtime_lock(void) {
    pthread_mutex_lock(&lock);
}

void kl_runtime_unlock(void) {
    pthread_mutex_unlock(&lock);
}

int64_t kl_runtime_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((constructor)) static void allow_forks(void) {
    pthread_atfork(kl_runtime_lock, kl_runtime_unlock, kl_runtime_unlock);
}

void kl_runtime_set_last_error(cudaError_t code) {
    last_error = code;
}

cudaError_t kl_runtime_begin_host_function(void) {
    is_in_host_function = true;
    return cudaGetLastError();
}

void kl_runtime_end_host_function(cudaError_t earlier) {
    is_in_host_function = false;
    last_error = earlier;
}

cudaError_t kl_runtime_enter(void) {
    return is_in_host_function ? cudaErrorNotPermitted : sticky_error;
}

static cudaError_t code_of(const kl_error *err) {
    switch (kl_error_reason(err)) {
    case KL_REASON_BAD_ADDRESS:
        return cudaErrorIllegalAddress;
    case KL_REASON_MISALIGNED:
        return cudaErrorMisalignedAddress;
    case KL_REASON_ASSERTION:
        return cudaErrorAssert;
    default:
        return cudaErrorLaunchFailure;
    }
}

/* Call it with the lock held. */
static void make_fault_sticky(void) {
    if (!fault || sticky_error)
        return;
    sticky_error = code_of(fault);
    if (kl_runtime_is_program())
        fprintf(stderr, "kernlink: %s\n", kl_error_message(fault));
    /* Many programs ignore errors, and would end with 0. Their destructors would need the lock. */
    if (kl_runtime_ends_at_finding() && sticky_error != cudaErrorAssert) {
        fflush(NULL);
        _Exit(1);
    }
}

static void print_output(void) {
    kl_runtime_lock();
    kl_buf due = output;
    output = (kl_buf){0};
    kl_runtime_unlock();
    kl_cpu_print_flush(&due);
}

cudaError_t kl_runtime_synchronize(void) {
    if (is_in_host_function)
        return cudaErrorNotPermitted;
    print_output();
    kl_runtime_lock();
    make_fault_sticky();
    kl_runtime_unlock();
    return sticky_error;
}

void kl_runtime_reset_status(void) {
    if (sticky_error)
        sticky_error = cudaErrorDevicesUnavailable;
}

/* A program that ends straight after a launch loses that kernel's output on a GPU. This runs after
 * the destructors of the user's own objects, which may still synchronize. */
__attribute__((destructor)) static void finish(void) {
    kl_runtime_lock();
    if (output.size && kl_runtime_is_program() &&
        kl_runtime_now() - last_launch < LATE_OUTPUT_NANOSECONDS) {
        kl_buf_free(&output);
        fputs("kernlink: what a kernel printed is lost, as on a GPU, because the program ended "
              "without waiting for it\n  fix: call cudaDeviceSynchronize() before the end\n",
              stderr);
    }
    kl_runtime_unlock();
    kl_runtime_synchronize();
}

void kl_runtime_note_fault(kl_error *err) {
    kl_runtime_lock();
    kl_error *later = fault ? err : NULL;
    fault = fault ? fault : err;
    kl_runtime_unlock();
    kl_error_free(later);
}

void kl_runtime_run(const kl_function *function, const kl_launch *launch, kl_cpu_heap *heap) {
    kl_runtime_lock();
    bool has_failed = fault;
    kl_runtime_unlock();
    if (has_failed)
        return;

    kl_buf printed = {0};
    kl_error *err = kl_cpu_grid_run(function->handle, function->name, launch, heap, &printed);
    kl_runtime_lock();
    if (printed.size)
        kl_buf_add(&output, printed.data, printed.size);
    if (!err && (printed.failed || output.failed))
        err = kl_error_no_memory();
    last_launch = kl_runtime_now();
    bool is_full = output.size > MOST_HELD_OUTPUT;
    kl_runtime_unlock();
    if (is_full)
        print_output();
    kl_runtime_note_fault(err);
    kl_buf_free(&printed);
}

const char *kl_runtime_last_fault(void) {
    kl_runtime_synchronize();
    kl_runtime_lock();
    const char *message = fault ? kl_error_message(fault) : NULL;
    kl_runtime_unlock();
    return message;
}

void kl_runtime_clear_fault(void) {
    kl_runtime_lock();
    if (last_error == sticky_error)
        last_error = cudaSuccess;
    sticky_error = cudaSuccess;
    kl_error_free(fault);
    fault = NULL;
    kl_runtime_unlock();
}

cudaError_t cudaPeekAtLastError(void) {
    return last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t code = last_error;
    last_error = cudaSuccess;
    return code;
}

typedef struct error_text {
    cudaError_t code;
    const char *name, *text;
} error_text;

static error_text describe(cudaError_t code) {
#define DESCRIBE(name, number, text) {number, "cudaError" #name, text},
    static const error_text texts[] = {{cudaSuccess, "cudaSuccess", "no error"},
                                       __KL_ERRORS(DESCRIBE)};
    for (size_t i = 0; i < KL_COUNT(texts); i++)
        if (texts[i].code == code)
            return texts[i];
    return (error_text){code, "unrecognized error code", "unrecognized error code"};
}

const char *cudaGetErrorName(cudaError_t error) {
    return describe(error).name;
}

const char *cudaGetErrorString(cudaError_t error) {
    return describe(error).text;
}
