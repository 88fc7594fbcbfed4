#include "doctor/known.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "symbol/stem.h"
#include "toolkit/toolkit.h"

#include <stdlib.h>

static const kl_runtime runtimes[] = {
    {"libc++.so", "-lc++", "Link with clang++ -stdlib=libc++, as the objects were compiled.",
     "_ZNSt3__1 _ZNKSt3__1 _ZTVNSt3__1 _ZTINSt3__1"},
    {"libstdc++.so", "-lstdc++", "Link C++ objects with g++ rather than gcc or ld.",
     "__gxx_personality __cxa_ __dynamic_cast _Znw _Zna _Zdl _Zda _ZSt _ZNSt _ZNKSt _ZNSs _ZNKSs "
     "_ZNSo _ZNSi _ZNSa _ZTVSt _ZTISt _ZTVNSt _ZTINSt _ZTVN10__cxxabiv1"},
    {"libgomp.so", "-fopenmp", "Give -fopenmp to the link as well as to the compiler.",
     "GOMP_ omp_ GOACC_"},
    {"libomp.so", "-fopenmp", "Link with clang and -fopenmp, which brings in libomp.", "__kmpc_"},
    {"libatomic.so", "-latomic", "", "__atomic_"},
    {"libgfortran.so", "-lgfortran", "Link Fortran objects with gfortran.", "_gfortran_"},
    {"libasan.so", "-fsanitize=address", "The program must also start with libasan in LD_PRELOAD.",
     "__asan_"},
    {"libubsan.so", "-fsanitize=undefined", "", "__ubsan_"},
    {"libtsan.so", "-fsanitize=thread", "", "__tsan_"},
    {"libgcov.a", "--coverage", "", "__gcov_"},
    {"libmvec.so", "-lmvec", "", "_ZGVbN _ZGVcN _ZGVdN _ZGVeN"},
    {"libcudart.so", "-lcudart", "Linking with nvcc adds it by itself.",
     "__cudaRegister __cudaUnregister __cudaPu __cudaPo __cudaLaunch __cudaGet __cudaInit "
     "cudaMalloc cudaFree cudaMem cudaLaunch cudaStream cudaEvent cudaDevice cudaGet cudaSet "
     "cudaPeek cudaFunc cudaGraph cudaHost"},
    {"libcuda.so", "-lcuda", "The toolkit's lib64/stubs folder has a copy to link against.",
     "cuInit cuCtx cuDevice cuMem cuModule cuLaunch cuStream cuGetError cuTensorMap cuFunc"},
    {"libcublasLt.so", "-lcublasLt", "", "cublasLt"},
    {"libcublas.so", "-lcublas", "", "cublas"},
    {"libcudnn.so", "-lcudnn", "", "cudnn"},
    {"libcufft.so", "-lcufft", "", "cufft"},
    {"libcurand.so", "-lcurand", "", "curand"},
    {"libcusolver.so", "-lcusolver", "", "cusolver"},
    {"libcusparse.so", "-lcusparse", "", "cusparse"},
    {"libnvrtc.so", "-lnvrtc", "", "nvrtc"},
    {"libnvJitLink.so", "-lnvJitLink", "", "nvJitLink __nvJitLink"},
    {"libnccl.so", "-lnccl", "", "nccl"},
};

bool kl_equal_but_for_numbers(const char *a, const char *b) {
    while (*a && *b) {
        if (kl_is_digit(*a) && kl_is_digit(*b)) {
            a += strspn(a, "0123456789");
            b += strspn(b, "0123456789");
        } else if (*a++ != *b++) {
            return false;
        }
    }
    return *a == *b;
}

const kl_runtime *kl_runtime_of_symbol(const char *symbol) {
    for (size_t i = 0; i < KL_COUNT(runtimes); i++)
        if (kl_starts_with_any(symbol, runtimes[i].prefixes))
            return &runtimes[i];
    return NULL;
}

const kl_runtime *kl_runtime_of_library(const char *file_name) {
    for (size_t i = 0; i < KL_COUNT(runtimes); i++)
        if (kl_starts_with(file_name, runtimes[i].library))
            return &runtimes[i];
    return NULL;
}

bool kl_is_driver_library(const char *name) {
    return kl_starts_with_any(name, "libcuda.so libnvidia- libnvcuvid.so libnvoptix.so");
}

bool kl_is_nvidia_library(const char *name) {
    return kl_starts_with_any(name,
                              "libcuda. libcudart libcublas libcudnn libcufft libcufile "
                              "libcurand libcusolver libcusparse libcupti libcutensor libnccl "
                              "libnpp libnvrtc libnvJitLink libnvjpeg libnvshmem libnvToolsExt "
                              "libnvinfer libnvidia-");
}

bool kl_is_torch_library(const char *name) {
    return kl_starts_with_any(name,
                              "libc10.so libc10_ libtorch.so libtorch_c libtorch_python.so "
                              "libtorch_nvshmem.so libtorch_hip.so libtorch_xpu.so libcaffe2");
}

bool kl_is_base_library(const char *name) {
    return kl_starts_with_any(name, "libc.so libm.so libdl.so librt.so libpthread.so ld-linux "
                                    "libstdc++.so libgcc_s.so");
}

/* NumPy's tables and other modules' init functions only look like the interpreter's. */
bool kl_is_python_symbol(const char *symbol) {
    symbol += *symbol == '_';
    return kl_starts_with(symbol, "Py") &&
           (symbol[2] == '_' || (symbol[2] >= 'A' && symbol[2] <= 'Z')) &&
           !kl_starts_with_any(symbol, "PyArray_ PyUFunc_ PyInit_");
}

static const char torch_namespaces[] = "at c10 c10d torch caffe2";

bool kl_is_torch_name(const kl_name *name) {
    const char *first = name->parts[0].identifier;
    return name->part_count > 1 && kl_is_one_of(first, strlen(first), torch_namespaces);
}

bool kl_is_torch_symbol(const char *symbol) {
    kl_stem stem;
    kl_stem_of(symbol, &stem);
    return stem.scope_count && !stem.is_words &&
           kl_is_one_of(stem.pieces[0].text, stem.pieces[0].length, torch_namespaces);
}

bool kl_has_cxx11_abi(const char *symbol) {
    return strstr(symbol, "7__cxx11") || strstr(symbol, "B5cxx11");
}

unsigned kl_parse_release(const char *text) {
    char *end;
    unsigned long major = strtoul(text, &end, 10),
                  minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    return (unsigned)(major % 1000 * 1000 + minor % 100 * 10);
}

const char *kl_release_text(kl_arena *arena, unsigned release) {
    return kl_arena_printf(arena, "%u.%u", release / 1000, release % 1000 / 10);
}

/* nvcc names a module in one of two ways. The file's name has its dots turned into underscores.
 *     HASH_LENGTH_FILE_HASH                              as CUDA 13 does
 *     LENGTH_tmpxft_PID_00000000_NUMBER_FILE_cpp1_ii_HASH     as older releases do */
const char *kl_device_source(kl_arena *arena, const char *symbol) {
    const char *start =
        symbol + strlen(kl_starts_with(symbol, KL_FATBIN_WRAPPER) ? KL_FATBIN_WRAPPER
                                                                  : KL_DEVICE_REGISTRATION);
    const char *old = strstr(start, "tmpxft_"), *end = old ? strstr(old, "_cpp") : NULL;
    if (old && end) {
        for (int fields = 4; fields && old < end; old++)
            fields -= *old == '_';
        for (const char *later; (later = strstr(end + 1, "_cpp"));)
            end = later;
        const char *arch = strstr(old, "_compute_");
        return kl_arena_printf(arena, "%.*s.cu", (int)((arch && arch < end ? arch : end) - old),
                               old);
    }
    char *name;
    size_t length = strtoul(start + strcspn(start, "_") + (strchr(start, '_') != NULL), &name, 10);
    if (*name != '_' || !length || length > strlen(++name))
        return start;
    const char *dot = memrchr(name, '_', length);
    if (!dot)
        return kl_arena_printf(arena, "%.*s", (int)length, name);
    return kl_arena_printf(arena, "%.*s.%.*s", (int)(dot - name), name,
                           (int)(name + length - dot - 1), dot + 1);
}

const char *kl_short_name(kl_arena *arena, const kl_name *name) {
    return kl_arena_printf(arena, "%s%s", name->special,
                           kl_name_join(arena, name, name->part_count));
}

const char *kl_usual_substitute(const kl_name *name, const char **instead_of, const char **why) {
    static const char *const substitutes[][3] = {
        {"char", "signed char", "(int8_t). Plain char is a third type, neither int8_t nor uint8_t"},
        {"long long", "long", "(int64_t). On Linux, long long is another type of that size"},
        {"unsigned long long", "unsigned long",
         "(uint64_t). On Linux, unsigned long long is another type of that size"},
        {"__half", "c10::Half", "(at::Half), and cast the pointer"},
        {"__nv_bfloat16", "c10::BFloat16", "(at::BFloat16), and cast the pointer"},
        {"std::complex<float>", "c10::complex<float>", "and cast the pointer"},
        {"std::complex<double>", "c10::complex<double>", "and cast the pointer"},
    };
    for (size_t i = 0; i < name->part_count; i++)
        for (size_t j = 0; j < KL_COUNT(substitutes); j++) {
            const kl_name_list *arguments = &name->parts[i].arguments;
            if (arguments->count == 1 && kl_equal(arguments->items[0], substitutes[j][0]) &&
                (kl_is_torch_name(name) || !kl_starts_with(substitutes[j][1], "c10"))) {
                *instead_of = substitutes[j][0];
                *why = substitutes[j][2];
                return substitutes[j][1];
            }
        }
    return NULL;
}

void kl_advise_driver(kl_finding *finding, const char *library) {
    kl_fix(finding,
           "Install the NVIDIA driver, which %s is part of; no CUDA toolkit or pip package has it. "
           "A container needs GPU access: docker run --gpus all, or apptainer --nv. Do not put the "
           "toolkit's stub libcuda.so on the library path. This must then list a GPU:",
           library);
    kl_paste(finding, "nvidia-smi");
}

void kl_advise_empty_driver(kl_finding *finding) {
    kl_fix(finding,
           "A container's runtime mounts the driver over such files, and docker commit keeps them "
           "empty in the image. Start the container with GPU access (docker run --gpus all), or "
           "delete the empty libcuda.so* and libnvidia-* files from the image.");
}

void kl_advise_executable_stack(kl_finding *finding, const char *path) {
    kl_fix(finding,
           "Link it with -z noexecstack, or set GLIBC_TUNABLES=glibc.rtld.execstack=2 for the "
           "program. Few libraries really use one, so clearing the flag usually works%s",
           path ? " (patchelf 0.18 or later):" : ": patchelf --clear-execstack.");
    if (path)
        kl_command(finding, (const char *[]){"patchelf", "--clear-execstack", path, NULL});
}

void kl_advise_torch_load(kl_finding *finding) {
    kl_fix(finding,
           "If you have the extension's sources, kernlink.torch.load builds them unchanged "
           "and links nothing of PyTorch's, so that this cannot happen.");
}

void kl_advise_version(kl_finding *finding, const char *needer, const char *library,
                       const char *version) {
    if (kl_starts_with(version, "GLIBC_"))
        kl_fix(finding,
               "Use a build of %s for this system, such as a wheel with an older manylinux tag, or "
               "build it here. Or move to a system or container with glibc %s or newer. Do not "
               "replace this system's glibc by hand.",
               needer, version + strlen("GLIBC_"));
    else if (kl_starts_with_any(version, "GLIBCXX_ CXXABI_ GCC_ GOMP_"))
        kl_fix(finding,
               "Install the %s of a newer GCC (with conda: conda install -c conda-forge "
               "libstdcxx-ng libgcc-ng), or build %s with this system's compiler.",
               library, needer);
    else
        kl_fix(finding,
               "Install the release of %s that has version %s, or rebuild %s against the one that "
               "is installed.",
               library, version, needer);
}

static const char *object_of(kl_arena *arena, const char *source) {
    return kl_quote(arena, kl_arena_printf(arena, "%.*s.o", (int)strcspn(source, "."), source));
}

static void note_other_spellings(kl_finding *finding, const char *symbol) {
    const char *source = kl_device_source(finding->arena, symbol);
    if (!strchr(source, '_') || !strchr(source, '.'))
        return;
    kl_evidence(
        finding,
        "The symbol has _ for any punctuation or space, so the file may also be %s or the like.",
        kl_arena_replace(finding->arena, source, "_", "-"));
}

static const char *toolkit_libraries(kl_arena *arena) {
    char *nvcc = kl_program_find("nvcc"), *root = kl_toolkit_nvcc_root(nvcc);
    const char *dir = kl_arena_printf(arena, "%s/lib64", root ? root : "/usr/local/cuda");
    if (root && !kl_is_dir(dir))
        dir = kl_arena_printf(arena, "%s/lib", root);
    kl_free(nvcc);
    kl_free(root);
    return dir;
}

void kl_advise_device_object(kl_finding *finding, const char *symbol) {
    if (strstr(symbol, "cuda_device_runtime")) {
        kl_fix(finding, "That object is NVIDIA's device runtime. Add it to the final link:");
        kl_paste(finding, "-lcudadevrt");
        return;
    }
    note_other_spellings(finding, symbol);
    kl_fix(finding,
           "Link every object made with nvcc -dc together with the one made by nvcc -dlink:");
    kl_paste(finding, "g++ -shared %s OTHER_OBJECTS DLINK_OBJECT -L%s -lcudart -o OUTPUT",
             object_of(finding->arena, kl_device_source(finding->arena, symbol)),
             kl_quote(finding->arena, toolkit_libraries(finding->arena)));
}

void kl_advise_device_link(kl_finding *finding, const char *symbol) {
    note_other_spellings(finding, symbol);
    kl_fix(finding, "Run the device link over all objects made with -dc or -rdc=true, and add its "
                    "output to the final link:");
    kl_paste(finding, "nvcc -dlink -Xcompiler -fPIC %s OTHER_OBJECTS -o dlink.o",
             object_of(finding->arena, kl_device_source(finding->arena, symbol)));
    kl_fix(finding,
           "In CMake set CUDA_RESOLVE_DEVICE_SYMBOLS, and in a CUDAExtension dlink=True. If "
           "no device code calls into another file, drop -rdc instead.");
}

void kl_advise_vtable(kl_finding *finding, const char *class_name) {
    kl_fix(finding,
           "Define every virtual function that %s declares, the destructor too, or mark it = 0 or "
           "= default. Then link the source file that holds them. If the class has Q_OBJECT, that "
           "file is moc's output.",
           class_name);
}

bool kl_advise_public_api(kl_finding *finding, const kl_name *name) {
    static const char *const replacements[][2] = {
        {"at::cuda::blas::gemm at::cuda::blas::bgemm",
         "at::mm, at::addmm or at::bmm on tensors, or cuBLAS itself (cublasSgemm, cublasGemmEx) "
         "with at::cuda::getCurrentCUDABlasHandle(), or kl::gemm from <kernlink.hpp>"},
        {"at::cuda::blas::gemv at::cuda::blas::dot at::cuda::blas::vdot",
         "at::mv or at::dot on tensors, or cuBLAS itself with "
         "at::cuda::getCurrentCUDABlasHandle()"},
    };
    const char *text = kl_short_name(finding->arena, name);
    for (size_t i = 0; i < KL_COUNT(replacements); i++)
        if (kl_starts_with_any(text, replacements[i][0])) {
            kl_fix(finding, "PyTorch keeps this function to itself. Call %s.", replacements[i][1]);
            return true;
        }
    return false;
}

/* LD_PRELOAD is split at spaces, with no way to quote one. LD_LIBRARY_PATH is not. */
void kl_advise_preload(kl_finding *finding, const kl_strings *paths) {
    kl_arena *arena = finding->arena;
    const char *preload = "", *dirs = "";
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (strchr(path, ' ')) {
            dirs = kl_arena_printf(arena, "%s%s%s", dirs, *dirs ? ":" : "",
                                   kl_arena_take(arena, kl_path_dir(path)));
            path = kl_path_base(path);
        }
        preload = kl_arena_printf(arena, "%s%s%s", preload, i ? ":" : "", path);
    }
    kl_paste(finding, "export LD_PRELOAD=%s%s", kl_quote(arena, preload),
             *dirs ? kl_arena_printf(arena,
                                     " LD_LIBRARY_PATH=%s${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
                                     kl_quote(arena, dirs))
                   : "");
}

void kl_advise_rebuild(kl_finding *finding, const char *python) {
    kl_fix(finding, "For a Python package, in its source folder, after removing its build folder:");
    kl_paste(finding,
             "%s -m pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps .",
             kl_quote(finding->arena, python ? python : "python3"));
}
