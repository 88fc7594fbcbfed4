#include "doctor/catalog.h"

#include "base/text.h"

#include <stdlib.h>
#include <strings.h>

static const kl_supplier suppliers[] = {
    {"libcudart.so", "nvidia-cuda-runtime", "cuda-cudart", NULL, {"11.0", "12", "13"}},
    {"libcublas", "nvidia-cublas", "libcublas", NULL, {"11", "12", "13"}},
    {"libnvrtc.so", "nvidia-cuda-nvrtc", "cuda-nvrtc", NULL, {"11.2", "12", "13"}},
    {"libnvJitLink.so", "nvidia-nvjitlink", "libnvjitlink", NULL, {"", "12", "13"}},
    {"libcupti.so", "nvidia-cuda-cupti", "cuda-cupti", NULL, {"11.8", "12", "13"}},
    {"libcufft.so", "nvidia-cufft", "libcufft", NULL, {"10", "11", "12"}},
    {"libcurand.so", "nvidia-curand", "libcurand", NULL, {"10", "10", "10"}},
    {"libcusolver.so", "nvidia-cusolver", "libcusolver", NULL, {"11", "11", "12"}},
    {"libcusparse.so", "nvidia-cusparse", "libcusparse", NULL, {"11", "12", "12"}},
    {"libnpp", "nvidia-npp", "libnpp", NULL, {"11", "12", "13"}},
    {"libnvjpeg.so", "nvidia-nvjpeg", "libnvjpeg", NULL, {"11", "12", "13"}},
    {"libcufile.so", "nvidia-cufile", "libcufile", NULL, {"", "0", "0"}},
    {"libcusparseLt.so", "nvidia-cusparselt", "cusparselt", NULL, {"", "0", "0"}},
    {"libcudnn", "nvidia-cudnn", "cudnn", NULL, {"9", "9", "9"}},
    {"libcudnn", "nvidia-cudnn", "cudnn", NULL, {"8", "8", ""}},
    {"libnccl.so", "nvidia-nccl", "nccl", NULL, {"2", "2", "2"}},
    {"libnvshmem_host.so", "nvidia-nvshmem", NULL, NULL, {"", "3", "3"}},
    {"libmpi.so.40", "openmpi", "openmpi", "libopenmpi-dev", {0}},
    {"libmpi.so", "mpich", "mpich", "libmpich-dev", {0}},
    {"libnvinfer.so.10", "tensorrt-cu12-libs==10.*", NULL, NULL, {0}},
    {"libtbb.so.12", NULL, "tbb", "libtbb12", {0}},
    {"libmkl_", "mkl", "mkl", NULL, {0}},
    {"libiomp5.so", "intel-openmp", "llvm-openmp", "libomp-dev", {0}},
    {"libomp.so", NULL, "llvm-openmp", "libomp-dev", {0}},
    {"libgomp.so.1", NULL, "libgomp", "libgomp1", {0}},
    {"libgfortran.so.5", NULL, "libgfortran5", "libgfortran5", {0}},
    {"libstdc++.so.6", NULL, "libstdcxx", "libstdc++6", {0}},
    {"libatomic.so.1", NULL, "libgcc", "libatomic1", {0}},
    {"libopenblas.so.0", NULL, "libopenblas", "libopenblas0", {0}},
    {"libblas.so.3", NULL, "libblas", "libblas3", {0}},
    {"libcblas.so.3", NULL, "libcblas", "libatlas3-base", {0}},
    {"liblapack.so.3", NULL, "liblapack", "liblapack3", {0}},
    {"libGL.so.1", NULL, "libgl", "libgl1", {0}},
    {"libEGL.so.1", NULL, "libegl", "libegl1", {0}},
    {"libOpenGL.so.0", NULL, "libopengl", "libopengl0", {0}},
    {"libGLU.so.1", NULL, "libglu", "libglu1-mesa", {0}},
    {"libOSMesa.so", NULL, "mesalib", "libosmesa6", {0}},
    {"libOpenCL.so.1", NULL, "ocl-icd", "ocl-icd-libopencl1", {0}},
    {"libglib-2.0.so.0", NULL, "libglib", "libglib2.0-0", {0}},
    {"libgthread-2.0.so.0", NULL, "libglib", "libglib2.0-0", {0}},
    {"libX11.so.6", NULL, "xorg-libx11", "libx11-6", {0}},
    {"libXext.so.6", NULL, "xorg-libxext", "libxext6", {0}},
    {"libXrender.so.1", NULL, "xorg-libxrender", "libxrender1", {0}},
    {"libSM.so.6", NULL, "xorg-libsm", "libsm6", {0}},
    {"libxcb.so.1", NULL, "libxcb", "libxcb1", {0}},
    {"libxkbcommon.so.0", NULL, "libxkbcommon", "libxkbcommon0", {0}},
    {"libdbus-1.so.3", NULL, "dbus", "libdbus-1-3", {0}},
    {"libfontconfig.so.1", NULL, "fontconfig", "libfontconfig1", {0}},
    {"libcairo.so.2", NULL, "cairo", "libcairo2", {0}},
    {"libexpat.so.1", NULL, "libexpat", "libexpat1", {0}},
    {"libz.so.1", NULL, "libzlib", "zlib1g", {0}},
    {"libpq.so.5", NULL, "libpq", "libpq5", {0}},
    {"libmariadb.so.3", NULL, "mariadb-connector-c", "libmariadb3", {0}},
    {"libodbc.so.2", NULL, "unixodbc", "unixodbc", {0}},
    {"libsndfile.so", NULL, "libsndfile", "libsndfile1", {0}},
    {"libportaudio.so.2", NULL, "portaudio", "libportaudio2", {0}},
    {"libasound.so.2", NULL, "alsa-lib", "libasound2-dev", {0}},
    {"libsox.so", NULL, "sox", "libsox-dev", {0}},
    {"libavutil.so", NULL, "ffmpeg", "ffmpeg", {0}},
    {"libavcodec.so", NULL, "ffmpeg", "ffmpeg", {0}},
    {"libmagic.so.1", NULL, "libmagic", "libmagic1", {0}},
    {"libusb-1.0.so.0", NULL, "libusb", "libusb-1.0-0", {0}},
    {"libzbar.so.0", NULL, "zbar", "libzbar0", {0}},
    {"libpango-1.0.so.0", NULL, "pango", "libpango-1.0-0", {0}},
    {"libnuma.so.1", NULL, "libnuma", "libnuma1", {0}},
    {"libibverbs.so.1", NULL, "rdma-core", "libibverbs1", {0}},
};

static bool has_number(const kl_supplier *supplier, size_t release, const char *library) {
    const char *number = strstr(library, ".so.");
    return number ? kl_equal(number + strlen(".so."), supplier->numbers[release])
                  : *supplier->numbers[release];
}

const kl_supplier *kl_supplier_of(const char *library) {
    for (const kl_supplier *s = suppliers; s < suppliers + KL_COUNT(suppliers); s++)
        if (kl_starts_with(library, s->library) &&
            (!s->numbers[0] || has_number(s, 0, library) || has_number(s, 1, library) ||
             has_number(s, 2, library)))
            return s;
    return NULL;
}

const kl_supplier *kl_supplier_named_in(const char *text) {
    enum { SHORTEST = 3 };
    for (const kl_supplier *s = suppliers; s < suppliers + KL_COUNT(suppliers); s++) {
        const char *stem = s->library + strlen("lib");
        size_t length = strcspn(stem, ".-");
        for (const char *at = text; length >= SHORTEST && !s->numbers[0] && *at; at++)
            if (strncasecmp(at, stem, length) == 0 && !kl_is_word(at[length]) &&
                (at == text || !kl_is_word(at[-1]) ||
                 (at - text > 2 && kl_starts_with(at - 3, "lib"))))
                return s;
    }
    return NULL;
}

/* With CUDA 13 the toolkit's own wheels lost their suffix. */
const char *kl_supplier_wheel(kl_arena *arena, const kl_supplier *supplier, const char *library,
                              unsigned cuda) {
    static const char separate[] = "nvidia-cudnn nvidia-nccl nvidia-cusparselt nvidia-nvshmem";
    if (!supplier->numbers[0])
        return supplier->pip;
    const unsigned order[] = {cuda >= 11 && cuda <= 13 ? cuda : 12, 12, 13, 11};
    size_t i = 0;
    while (i + 1 < KL_COUNT(order) && !has_number(supplier, order[i] - 11, library))
        i++;
    if (order[i] == 13 && !kl_starts_with_any(supplier->pip, separate))
        return supplier->pip;
    return kl_arena_printf(arena, "%s-cu%u%s", supplier->pip, order[i],
                           kl_equal(supplier->numbers[0], "8") ? "<9" : "");
}

const char *kl_self_contained_variant(const char *key) {
    static const char *const variants[][2] = {
        {"opencv-python", "opencv-python-headless"},
        {"opencv-contrib-python", "opencv-contrib-python-headless"},
        {"psycopg2", "psycopg2-binary"},
    };
    for (size_t i = 0; i < KL_COUNT(variants); i++)
        if (kl_equal(key, variants[i][0]))
            return variants[i][1];
    return NULL;
}

const char *kl_package_for_module(kl_arena *arena, const char *module) {
    static const char same[] =
        "accelerate aiohttp cffi click cryptography datasets einops filelock fsspec h5py "
        "huggingface_hub importlib_metadata jax jaxlib jinja2 joblib llvmlite lxml markupsafe "
        "matplotlib ml_dtypes networkx ninja numba numpy onnx packaging pandas psutil pyarrow "
        "pydantic pyparsing pytest pytz regex requests rich safetensors scipy sentencepiece "
        "setuptools six sympy tensorboard tensorflow timm tokenizers torch torchaudio torchvision "
        "tqdm transformers triton typing_extensions urllib3 wheel";
    static const char *const renamed[][2] = {
        {"PIL", "pillow"},
        {"cv2", "opencv-python-headless"},
        {"yaml", "pyyaml"},
        {"sklearn", "scikit-learn"},
        {"skimage", "scikit-image"},
        {"dateutil", "python-dateutil"},
        {"attr", "attrs"},
        {"bs4", "beautifulsoup4"},
        {"grpc", "grpcio"},
        {"google.protobuf", "protobuf"},
        {"absl", "absl-py"},
        {"_cffi_backend", "cffi"},
        {"zmq", "pyzmq"},
        {"IPython", "ipython"},
        {"Cython", "cython"},
        {"distutils", "setuptools"},
        {"jwt", "pyjwt"},
        {"serial", "pyserial"},
        {"fitz", "pymupdf"},
        {"docx", "python-docx"},
        {"dotenv", "python-dotenv"},
        {"OpenSSL", "pyopenssl"},
    };
    size_t top = strcspn(module, ".");
    for (size_t i = 0; i < KL_COUNT(renamed); i++)
        if (kl_is_one_of(module, top, renamed[i][0]) || kl_equal(module, renamed[i][0]))
            return renamed[i][1];
    return kl_is_one_of(module, top, same) ? kl_arena_printf(arena, "%.*s", (int)top, module)
                                           : NULL;
}

const char *kl_release_for_torch(kl_arena *arena, const char *key, const char *torch) {
    if (!kl_starts_with(torch, "2."))
        return NULL;
    long minor = strtol(torch + strlen("2."), NULL, 10);
    if (kl_equal(key, "torchvision"))
        return kl_arena_printf(arena, "==0.%ld.*", minor + 15);
    if (kl_starts_with(key, "fbgemm-gpu") && minor >= 5)
        return kl_arena_printf(arena, "==1.%ld.*", minor - 5);
    if (kl_equal(key, "torchaudio")) /* from 2.11 on, one release serves later torches too */
        return kl_arena_printf(arena, ">=2.%ld,<=%.*s", minor < 11 ? minor : 11,
                               (int)strcspn(torch, "+"), torch);
    return NULL;
}

static const kl_story stories[] = {
    {"iJIT_NotifyEvent",
     "MKL exported this function of Intel's ittnotify up to 2024.0, and conda's builds of PyTorch "
     "relied on that.",
     "mkl<2024.1"},
    {"__isoc23_",
     "libc has this from glibc 2.38 on, so part of the file was compiled on a newer "
     "system, perhaps in a prebuilt static archive.",
     NULL},
    {"__libc_single_threaded", "libc has this from glibc 2.32 on.", NULL},
    {"__throw_bad_array_new_length", "libstdc++ has this from GCC 11 on.", NULL},
    {"experimental10filesystem",
     "std::experimental::filesystem is in a static archive: link with -lstdc++fs.", NULL},
    {"St10filesystem", "Before GCC 9, std::filesystem needs -lstdc++fs in the link.", NULL},
    {"ncclCommRegister", "NCCL has this from release 2.19 on.", NULL},
    {"__nvJitLink", "cuSPARSE needs a libnvJitLink of its own CUDA release or a later one.", NULL},
    {"EVP_KDF_ctrl",
     "Only Red Hat's OpenSSL has this, so conda's libcrypto was probably loaded "
     "beside the system's Kerberos.",
     NULL},
    {"ffi_type_pointer",
     "conda's libffi.so.7 can be a link to libffi 8, which lacks the version "
     "that the system's libraries ask for.",
     NULL},
    {"No module named 'pkg_resources'", "setuptools has dropped pkg_resources.", "setuptools<81"},
    {"No module named 'audioop'", "Python 3.13 dropped audioop.", "audioop-lts"},
    {"No module named 'cgi'", "Python 3.13 dropped cgi.", "legacy-cgi"},
    {"No module named 'imghdr'", "Python 3.13 dropped imghdr.", "standard-imghdr"},
    {"No module named 'imp'", "Python 3.12 dropped imp, for importlib.", NULL},
    {"'packaging' from 'pkg_resources'", "setuptools 70 dropped this name.", "setuptools<70"},
    {"module 'numpy' has no attribute 'float'", "NumPy 1.24 dropped np.float, for plain float.",
     "numpy<1.24"},
    {"module 'numpy' has no attribute 'int'", "NumPy 1.24 dropped np.int, for plain int.",
     "numpy<1.24"},
    {"module 'numpy' has no attribute 'object'", "NumPy 1.24 dropped np.object, for plain object.",
     "numpy<1.24"},
    {"module 'numpy' has no attribute 'bool8'", "NumPy 2 dropped np.bool8.", "numpy<2"},
    {"was removed in the NumPy 2.0 release", "NumPy 2 dropped this name.", "numpy<2"},
    {"Descriptors cannot", "The code was generated by a protoc older than 3.19.", "protobuf<3.21"},
    {"'cached_download' from 'huggingface_hub'", "huggingface_hub 0.26 dropped this function.",
     "huggingface_hub<0.26"},
    {"'soft_unicode' from 'markupsafe'", "MarkupSafe 2.1 dropped this function.", "markupsafe<2.1"},
    {"'url_quote' from 'werkzeug.urls'", "Werkzeug 3 dropped this function.", "werkzeug<3"},
    {"'DEFAULT_CIPHERS' from 'urllib3", "urllib3 2 dropped this name.", "urllib3<2"},
    {"'PIL.Image' has no attribute 'ANTIALIAS'", "Pillow 10 dropped this name.", "pillow<10"},
    {"'PIL.Image' has no attribute 'LINEAR'", "Pillow 10 dropped this name.", "pillow<10"},
    {"'triu' from 'scipy.linalg'", "SciPy 1.13 dropped this function.", "scipy<1.13"},
    {"'torchvision.transforms.functional_tensor'", "torchvision 0.17 dropped this module.",
     "torchvision<0.17"},
    {"No module named 'torch._six'", "PyTorch 2 dropped this module.", "torch<2"},
};

const kl_story *kl_story_of(const char *text) {
    for (size_t i = 0; i < KL_COUNT(stories); i++)
        if (strstr(text, stories[i].sign))
            return &stories[i];
    return NULL;
}
