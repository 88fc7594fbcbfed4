#include "cpu/compile/headers.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/advice.h"
#include "compile/stand_ins.h"

/* Each has a stand-in that is empty. */
static const char stand_ins[] =
    "cuda_device_runtime_api.h sm_20_atomic_functions.h sm_60_atomic_functions.h "
    "sm_61_intrinsics.h device_atomic_functions.h device_functions.h device_launch_parameters.h "
    "math_functions.h";

static const char library_prefixes[] =
    "cub/ thrust/ cutlass/ cute/ nvtx3/ nvToolsExt nvfunctional nvml.h nvrtc.h nccl.h cublas cudnn "
    "cufft curand "
    "cusolver cusparse mma.h cuda_fp4.h cuda_fp6.h cuda_awbarrier cuda_pipeline "
    "cuda_gl_interop.h cuda_texture_types.h texture_fetch_functions.h "
    "texture_indirect_functions.h cudaTypedefs.h";

/* The headers of <cuda/std/...> that the host's library has under the same name. */
static const char standard_headers[] =
    "algorithm array bit cassert cfloat climits cmath complex concepts cstddef cstdint cstdlib "
    "cstring functional initializer_list iterator limits numeric optional ratio tuple "
    "type_traits utility variant";

/* A library's stand-in declares none of its functions, but includes what the real header does. The
 * first row with a prefix of its name applies. */
static const struct {
    const char *prefixes, *includes;
    const char *declarations;
} contents[] = {
    {"cublas_v2.h cublas.h cublas_api.h cublasXt.h",
     "stdint.h driver_types.h cuComplex.h cuda_bf16.h", ""},
    {"cublas cusolver", "stdint.h stdio.h driver_types.h cuComplex.h cuda_bf16.h", ""},
    {"cusparse", "stdint.h stdio.h cuda_runtime_api.h cuComplex.h cuda_fp16.h", ""},
    {"cufft", "cufft.h", ""},
    {"cudnn cuda_pipeline cuda_awbarrier", "stdint.h cuda_runtime_api.h", ""},
    {"nccl.h cuda_fp4.h cuda_fp6.h", "cuda_runtime.h cuda_fp8.h", ""},
    {"nvToolsExtCudaRt.h", "nvtx3/nvToolsExtCudaRt.h", ""},
    {"nvToolsExt nvtx3/", "nvtx3/nvToolsExt.h", ""},
    {"thrust/", "cmath kl_cuda_std.h", "namespace thrust {}\n"},
    {"cub/", "cmath kl_cuda_std.h", "namespace cub {}\n"},
    {"cuda/", "cuda/atomic", ""},
};

kl_error *kl_host_write(const char *dir, const char *name, const char *text) {
    char *path = kl_path_join(dir, name);
    char *parent = path ? kl_path_dir(path) : NULL;
    kl_error *err = !parent ? kl_error_no_memory() : strchr(name, '/') ? kl_dir_make(parent) : NULL;
    if (!err)
        err = kl_file_write(path, text, strlen(text));
    kl_free(parent);
    kl_free(path);
    return err;
}

kl_error *kl_host_headers_write(const char *dir) {
    kl_error *err = NULL;
    kl_strings names = {0};
    kl_strings_split(&names, stand_ins, ' ');
    for (size_t i = 0; !err && i < names.count; i++)
        err = kl_host_write(dir, names.items[i], "");
    kl_strings_free(&names);
    for (const kl_embedded_file *header = kl_host_headers; !err && header->name; header++)
        err = kl_host_write(dir, header->name, header->text);
    return err ? err : kl_peer_headers_write(dir);
}

static void add_contents(kl_buf *text, const char *name) {
    const char *standard = kl_starts_with(name, "cuda/std/") ? name + strlen("cuda/std/") : "";
    if (*standard && kl_is_one_of(standard, strlen(standard), standard_headers)) {
        kl_buf_printf(text, "#include <%s>\n#include <kl_cuda_std.h>\n", standard);
        return;
    }
    size_t row = 0;
    while (row < KL_COUNT(contents) && !kl_starts_with_any(name, contents[row].prefixes))
        row++;
    if (row == KL_COUNT(contents))
        return;
    for (const char *c = contents[row].includes; *(c += strspn(c, " ")); c += strcspn(c, " "))
        kl_buf_printf(text, "#include <%.*s>\n", (int)strcspn(c, " "), c);
    kl_buf_puts(text, contents[row].declarations);
}

static bool is_library_header(const char *name) {
    bool is_libcudacxx = kl_starts_with(name, "cuda/") && !strchr(name, '.');
    return (is_libcudacxx || kl_starts_with_any(name, library_prefixes)) && !strstr(name, "..");
}

static kl_error *add_stand_in(const char *dir, const char *name, bool *added) {
    if (!is_library_header(name))
        return NULL;
    kl_buf text = {0};
    add_contents(&text, name);
    char *path = kl_path_join(dir, name);
    kl_error *err = !path || text.failed ? kl_error_no_memory() : NULL;
    if (!err && !kl_is_file(path)) {
        err = kl_host_write(dir, name, kl_buf_text(&text));
        *added = true;
    }
    kl_free(path);
    kl_buf_free(&text);
    return err;
}

/* A header of the user's own may have such a name, so the folder must be NVIDIA's too. */
static bool is_nvidias(const char *folder, int length) {
    static const char *const marks[] = {"cuda_runtime.h", "cub/cub.cuh", "cutlass/cutlass.h",
                                        "thrust/version.h", "cuda/std/version"};
    bool found = false;
    for (size_t i = 0; !found && i < KL_COUNT(marks); i++) {
        char *path = kl_format("%.*s/%s", length, folder, marks[i]);
        found = path && kl_is_file(path);
        kl_free(path);
    }
    return found;
}

void kl_host_headers_list_dirs(const char *dir, const kl_strings *users, kl_strings *out) {
    for (size_t i = 0; i < users->count; i++)
        if (!is_nvidias(users->items[i], (int)strlen(users->items[i])))
            kl_strings_add(out, users->items[i]);
    kl_strings_add(out, dir);
}

/* A CUDA library's real header cannot compile here, so it gets a stand-in that hides it. */
static kl_error *hide(const char *dir, const char *path, const char *includer, bool *added) {
    for (const char *name = path; (name = strchr(name, '/'));) {
        size_t length = (size_t)(++name - path);
        if (is_library_header(name) && strncmp(includer, path, length) != 0 &&
            is_nvidias(path, (int)length))
            return add_stand_in(dir, name, added);
    }
    return NULL;
}

kl_error *kl_host_headers_update(const char *dir, const kl_tokens *t, const char *log,
                                 bool *added) {
    char *missing = kl_host_missing_header(log);
    kl_error *err = missing ? add_stand_in(dir, missing, added) : NULL;
    kl_free(missing);
    for (size_t i = 0; !err && i < t->include_count; i++)
        err = hide(dir, t->includes[i].path, t->includes[i].includer, added);
    return err;
}
