/* Decides where a module runs, by the rules in docs/devices.md. */
#include "base/text.h"
#include "cpu/run/device.h"
#include "device/memory.h"
#include "module/module.h"

#include <stdlib.h>

/* Steps over at most three digits, and at least one. NULL if there are none. */
static const char *skip_number(const char *text) {
    size_t length = strspn(text, "0123456789");
    return length >= 1 && length <= 3 ? text + length : NULL;
}

kl_error *kl_arch_check(const char *arch) {
    const char *suffix = kl_starts_with(arch, "sm_") ? skip_number(arch + 3) : NULL;
    if (suffix && (!*suffix || kl_equal(suffix, "a") || kl_equal(suffix, "f")))
        return NULL;
    return kl_error_new(KL_ERROR_ARGUMENT, "arch is '%s'; expected one such as sm_90 or sm_90a",
                        arch);
}

static kl_error *parse_device(const char *text, const char *what, kl_placement *out) {
    const char *end = kl_starts_with(text, "cuda:") ? skip_number(text + 5) : NULL;
    out->is_cpu = kl_equal(text, "cpu");
    if (end && !*end)
        out->ordinal = (int)strtol(text + 5, NULL, 10);
    else if (!out->is_cpu && !kl_equal(text, "cuda"))
        return kl_error_new(KL_ERROR_ARGUMENT, "%s is '%s'; expected cuda, cuda:N or cpu", what,
                            text);
    return NULL;
}

static kl_error *gpu_device(int ordinal, kl_device **out) {
    kl_error *err = kl_cuda_device(ordinal, out);
    if (!KL_UNLIKELY(err) || kl_error_code(err) != KL_ERROR_NOT_FOUND)
        return err;
    kl_error *refusal = kl_error_new(KL_ERROR_DEVICE,
                                     "cannot use a GPU: %s\n  fix: to run without one, compile the "
                                     "source with device=\"cpu\" and no arch",
                                     kl_error_message(err));
    kl_error_free(err);
    return refusal;
}

/* Finds the architecture of the GPU. Without one, source falls back on the cpu if that is allowed,
 * and a built file can still be read. */
static kl_error *look_for_gpu(kl_arena *arena, bool may_fall_back, bool is_built,
                              kl_placement *out) {
    kl_device *device = NULL;
    kl_error *err = may_fall_back || is_built ? kl_cuda_device(out->ordinal, &device)
                                              : gpu_device(out->ordinal, &device);
    if (device)
        out->arch = device->arch;
    if (kl_error_code(err) != KL_ERROR_NOT_FOUND)
        return err;
    out->is_cpu = !is_built;
    out->fallback = is_built ? NULL : kl_arena_strdup(arena, kl_error_message(err));
    kl_error_free(err);
    return NULL;
}

kl_error *kl_placement_choose(kl_arena *arena, const kl_compile_opts *opts, bool is_built,
                              kl_placement *out) {
    *out = (kl_placement){.ordinal = KL_CURRENT_GPU, .arch_is_fixed = opts->arch != NULL};
    const char *device = opts->device;
    if (!device && !out->arch_is_fixed && !is_built)
        device = kl_env("KERNLINK_DEVICE");
    kl_error *err = opts->arch ? kl_arch_check(opts->arch) : NULL;
    if (!err && device)
        err = parse_device(device, opts->device ? "device" : "KERNLINK_DEVICE", out);
    if (!err && out->is_cpu && is_built)
        err = kl_error_new(KL_ERROR_DEVICE,
                           "the cpu device cannot run a built cubin, PTX or library\n"
                           "  fix: load the kernel's source instead");
    if (!err && out->is_cpu && opts->arch)
        err = kl_error_new(KL_ERROR_ARGUMENT,
                           "arch is %s, which is a GPU's, but the device is cpu; give only one",
                           opts->arch);
    out->arch = kl_arena_strdup(arena, opts->arch);
    if (!err && !out->is_cpu && !out->arch_is_fixed)
        err = look_for_gpu(arena, !device, is_built, out);
    if (out->is_cpu)
        out->arch = KL_ARCH_CPU;
    out->name = out->is_cpu                      ? "cpu"
                : out->ordinal == KL_CURRENT_GPU ? "cuda"
                                                 : kl_arena_printf(arena, "cuda:%d", out->ordinal);
    return !err && arena->failed ? kl_error_no_memory() : err;
}

kl_error *kl_placement_device(const kl_placement *placement, int ordinal, kl_device **out) {
    if (placement->is_cpu) {
        *out = placement->library_cpu ? placement->library_cpu : kl_cpu_device();
        return NULL;
    }
    return gpu_device(placement->ordinal == KL_CURRENT_GPU ? ordinal : placement->ordinal, out);
}

kl_error *kl_placement_context(const kl_placement *placement, int ordinal, kl_device *owner,
                               kl_device **out) {
    if (!owner || placement->is_cpu ||
        (placement->ordinal != KL_CURRENT_GPU && placement->ordinal != owner->ordinal))
        return kl_placement_device(placement, ordinal, out);
    *out = owner;
    return NULL;
}

kl_error *kl_heap_reserve(const char *device, size_t size) {
    kl_arena arena = {0};
    kl_placement placement;
    kl_device *found = NULL;
    kl_error *err =
        kl_placement_choose(&arena, &(kl_compile_opts){.device = device}, false, &placement);
    if (!err)
        err = kl_placement_device(&placement, KL_CURRENT_GPU, &found);
    kl_arena_free(&arena);
    return found ? kl_memory_reserve_heap(found, size) : err;
}
