#include "compile/advice.h"

#include "base/text.h"
#include "image/binary.h"
#include "toolkit/driver.h"

const char *kl_header_advice(const char *name) {
    if (!kl_starts_with_any(name, "torch/ ATen/ c10/ THC/ pybind11/ Python.h"))
        return NULL;
    return "this is the source of a PyTorch extension. Build it unchanged with "
           "kernlink.torch.load(name, [path]). Or keep only the __global__ functions, and pass the "
           "tensors themselves: kl.load(path)[\"name\"][grid, block](x, out, n)";
}

const char *kl_missing_header_fix(const char *name) {
    const char *advice = kl_header_advice(name);
    return advice ? advice : "add its folder to include_dirs";
}

const char kl_texture_reference_fix[] =
    "CUDA 12 removed texture and surface references. Make a texture object with "
    "cudaCreateTextureObject, pass it to the kernel as a cudaTextureObject_t, and read it as in "
    "tex2D<float>(object, x, y); or pass a pointer and index it";

const char kl_host_library_fix[] =
    "only host code can call that library. Call it between launches, or write the computation in "
    "the kernel";

static bool log_has_any(const char *log, const char *opening, const char *prefixes) {
    for (const char *at = log; (at = strstr(at, opening));)
        if (kl_starts_with_any(at += strlen(opening), prefixes))
            return true;
    return false;
}

/* Returns the fix for code that no GPU takes with a supported version of CUDA, or NULL. */
static const char *source_fix(const char *log) {
    if (strstr(log, "error: texture is not a template") ||
        strstr(log, "error: surface is not a template") ||
        log_has_any(log, "error: identifier \"",
                    "cudaBindTexture cudaUnbindTexture cudaBindSurface"))
        return kl_texture_reference_fix;
    if (log_has_any(log, "calling a __host__ function(\"",
                    "cublas cufft cusparse cusolver cudnn nccl curandCreate curandGenerate"))
        return kl_host_library_fix;
    return NULL;
}

/* ptxas says the same of an instruction that needs a newer GPU, and one that needs the suffix. */
kl_error *kl_add_target_advice(kl_error *err, const char *arch) {
    const char *fix = source_fix(kl_error_log(err));
    if (fix)
        return kl_error_append(err, "\n  fix: %s", fix);
    if (!kl_log_wants_other_target(kl_error_log(err)) || !kl_is_digit(arch[strlen(arch) - 1]))
        return err;
    return kl_error_append(err,
                           kl_arch_number(arch) >= 90
                               ? "\n  fix: instructions of one kind of GPU alone, such as sm_90's "
                                 "wgmma, need a suffix: arch=\"%sa\""
                               : "\n  fix: %s lacks that instruction; use a newer GPU, or leave it "
                                 "out with #if __CUDA_ARCH__",
                           arch);
}

bool kl_is_cuda_header(const char *name) {
    return kl_starts_with_any(
        name, "cuda cub/ thrust/ nv/ crt/ curand mma. vector_ cuComplex cooperative_");
}

int kl_major_to_install(const char *arch) {
    bool is_old = kl_driver_major() == KL_OLDEST_CUDA ||
                  (arch && kl_arch_number(arch) < KL_OLDEST_SM_OF_CUDA_13);
    return is_old ? KL_OLDEST_CUDA : KL_NEWEST_CUDA;
}

void kl_add_install_fix(kl_buf *out, kl_cuda_part part, const char *arch, const char *other_way) {
    kl_buf_puts(out, "  fix: ");
    kl_wheels_add_advice(out, part, kl_major_to_install(arch));
    kl_buf_puts(out, other_way);
}
