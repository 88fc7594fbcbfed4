/* Decides what a library or program is built for. */
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "library/build/link.h"
#include "module/module.h"

/* Returns an object or archive that nvcc built, or NULL. */
static const char *find_gpu_input(const kl_recipe *r) {
    for (const char *const *path = kl_strings_argv(&r->inputs); *path; path++)
        if ((kl_ends_with(*path, ".o") || kl_ends_with(*path, ".a")) &&
            (kl_input_has_name(*path, ".nv_fatbin") || kl_input_has_name(*path, "__nv_relfatbin")))
            return *path;
    return NULL;
}

/* Whether it is for a GPU whatever KERNLINK_DEVICE says. The -arch of a program or an extension
 * only tells which GPU its author had. */
static bool is_for_gpu(const kl_recipe *r, const char *gpu_input) {
    return gpu_input || (r->archs_are_given && kl_recipe_is_library(r));
}

/* The usual case, a GPU of a known model, does not start CUDA. A library with no CUDA source has no
 * kernels to fall back for, and one for "cuda" may be for another machine. */
static kl_error *choose(kl_recipe *r, const char *given, const char *gpu_input) {
    const char *device = given || is_for_gpu(r, gpu_input) ? given : kl_env("KERNLINK_DEVICE");
    bool is_any_gpu = !device || kl_equal(device, "cuda");
    bool needs_gpu = r->is_program || (!device && r->cuda_count && !is_for_gpu(r, gpu_input));
    kl_strings here = {0};
    if (is_any_gpu && (needs_gpu || (!r->archs_are_given && (r->cuda_count || r->inputs.count))))
        kl_add_gpu_arch(&here);
    kl_placement placement = {.ordinal = KL_CURRENT_GPU, .arch = *kl_strings_argv(&here)};
    kl_compile_opts opts = {.device = given || !gpu_input ? given : "cuda"};
    kl_error *err = NULL;
    if (!is_any_gpu || (needs_gpu && !here.count))
        err = kl_placement_choose(&r->arena, &opts, false, &placement);
    r->is_cpu = placement.is_cpu;
    r->ordinal = placement.ordinal;
    r->fallback = placement.fallback;
    if (!err && !r->is_cpu && !r->archs_are_given && placement.arch)
        kl_strings_add(&r->archs, placement.arch);
    kl_strings_free(&here);
    return err;
}

kl_error *kl_recipe_place(kl_recipe *r, const kl_build_opts *opts) {
    kl_error *err = NULL;
    kl_strings_add_all(&r->archs, opts->archs);
    for (size_t i = 0; !err && i < r->archs.count; i++)
        err = kl_arch_check(r->archs.items[i]);
    kl_strings_sort_unique(&r->archs);
    r->archs_are_given = r->archs.count || r->has_gencode;
    const char *gpu_input = find_gpu_input(r);
    if (err || (err = choose(r, opts->device, gpu_input)))
        return err;
    if (!r->is_cpu) {
        kl_request_suit_gpu_checks(&r->request);
        return NULL;
    }
    if (gpu_input)
        return kl_error_new(KL_ERROR_DEVICE,
                            "the cpu device cannot run the built kernels in %s\n  fix: list their "
                            "source instead",
                            gpu_input);
    if (opts->archs && *opts->archs)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "arch is %s, which is a GPU's, but the device is cpu; give only one",
                            *opts->archs);
    return NULL;
}
