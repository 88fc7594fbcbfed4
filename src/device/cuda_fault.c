/* Turns the driver's results into errors, and names the kernel that a fault most likely came from.
 */
#include "device/gpu.h"

static bool is_fault(CUresult result) {
    enum { CONTAINED = 226, TENSOR_MEMORY_LEAK = 721 }; /* CUDA 12.0's header has neither */
    return result == CONTAINED || result == TENSOR_MEMORY_LEAK ||
           result == KL_CUDA_ERROR_ILLEGAL_ADDRESS || result == KL_CUDA_ERROR_LAUNCH_TIMEOUT ||
           result == KL_CUDA_ERROR_ASSERT ||
           (result >= KL_CUDA_ERROR_HARDWARE_STACK_ERROR && result <= KL_CUDA_ERROR_LAUNCH_FAILED);
}

static kl_error *explain_fault(kl_gpu *gpu, CUresult result) {
    kl_error *cause = kl_driver_error(result, "a kernel failed on %s", gpu->device.name);
    kl_buf text = {0};
    kl_buf_puts(&text, kl_error_message(cause));
    kl_error_free(cause);
    const char *name = atomic_load(&gpu->recent[0]);
    if (name)
        kl_buf_printf(&text, "\n  likely kernel: %s, the last that kernlink launched", name);
    else
        kl_buf_puts(&text, "\n  likely kernel: another library's, since kernlink's had finished");
    for (size_t i = 1; i < KL_RECENT_KERNELS && (name = atomic_load(&gpu->recent[i])); i++)
        kl_buf_printf(&text, "%s%s", i == 1 ? "\n  launched before it: " : "; ", name);
    kl_buf_puts(&text, "\n  The fault has ruined this process's CUDA context: restart the process."
                       "\n  fix: " KL_RERUN_CHECKED);
    return kl_error_because(KL_REASON_TRAP, kl_error_from_buf(KL_ERROR_DEVICE, &text));
}

kl_error *kl_gpu_check(kl_gpu *gpu, CUresult result, const char *format, ...) {
    if (!result)
        return NULL;
    if (is_fault(result))
        return explain_fault(gpu, result);
    va_list args;
    va_start(args, format);
    char *what = kl_vformat(format, args);
    va_end(args);
    kl_error *err =
        !what ? kl_error_no_memory()
        : result == KL_CUDA_ERROR_STREAM_CAPTURE_ISOLATION
            ? kl_error_new(KL_ERROR_ARGUMENT,
                           "%s: one of the streams is being captured in a graph, and "
                           "another is not\n  fix: during a capture, use only arrays of "
                           "the library that captures",
                           what)
            : kl_driver_error(result, "%s on %s", what, gpu->device.name);
    kl_free(what);
    return err;
}

/* Racing threads can at worst repeat or drop a name. */
__attribute__((noinline)) void kl_gpu_remember(kl_gpu *gpu, const char *name) {
    const char *moved = name;
    for (size_t i = 0; i < KL_RECENT_KERNELS && moved; i++) {
        const char *held = atomic_load_explicit(&gpu->recent[i], memory_order_relaxed);
        if (held != moved)
            atomic_store_explicit(&gpu->recent[i], moved, memory_order_release);
        moved = held == name ? NULL : held;
    }
}

void kl_gpu_forget_kernels(kl_gpu *gpu) {
    for (size_t i = 0; i < KL_RECENT_KERNELS; i++)
        atomic_store(&gpu->recent[i], NULL);
}
