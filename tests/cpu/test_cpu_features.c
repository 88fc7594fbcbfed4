/* Which compile errors are blamed on what the cpu device lacks. The messages are those of GCC 12
 * and Clang 14. */
#include "check.h"

#include "base/text.h"
#include "cpu/compile/log.h"

#include <stdlib.h>

#define KERNEL "__global__ void k() { "
#define UNDECLARED(name) "'" name "' was not declared in this scope"

typedef struct example {
    const char *header;   /* on line 1; may be NULL */
    const char *code;     /* on line 2 */
    const char *message;  /* about line 2 */
    const char *expected; /* NULL if the source is to blame */
} example;

static const example examples[] = {
    {"thrust/sort.h", KERNEL "thrust::sort(); }", "'sort' is not a member of 'thrust'",
     "this part of Thrust, used at a.cu:2 (included at a.cu:1): it has no thrust::sort\n"
     "  it has: thrust::complex\n  fix: run this kernel"},
    {"thrust/device_vector.h", "int main() { thrust::device_vector<int> v; }",
     "no member named 'device_vector' in namespace 'thrust'",
     "it has no thrust::device_vector\n  it has: thrust::complex\n  fix: run this program"},
    {"cub/cub.cuh", KERNEL "BlockRadixSort<int> s; }", "no template named 'BlockRadixSort'",
     "this part of CUB, used at a.cu:2 (included at a.cu:1): it has no BlockRadixSort"},
    {"cuda/barrier", "__device__ cuda::barrier<0> b;",
     "'barrier' in namespace 'cuda' does not name a template type", "it has no cuda::barrier"},
    {"cuda/ptx", KERNEL "cuda::ptx::f(); }", "'cuda::ptx' has not been declared",
     "it has no cuda::ptx"},
    {"cublas_v2.h", KERNEL "cublasHandle_t h; cublasCreate(&h); }", UNDECLARED("cublasHandle_t"),
     "device code calls cublasCreate at a.cu:2, and that is a host function of cuBLAS"},
    {"cublas_v2.h", "void f(cublasHandle_t h) { cublasSgemm(h); }",
     "variable or field 'f' declared void\na.cu:2: error: " UNDECLARED("cublasHandle_t"),
     "cannot run cuBLAS, used at a.cu:2 (included at a.cu:1): it has no cublasHandle_t\n"
     "  fix: run this program"},
    {"cublas_v2.h", KERNEL "int n = cublasOperation_t(0); }",
     "use of undeclared identifier 'cublasOperation_t'", "cannot run cuBLAS"},
    {"cufft.h", KERNEL "} int main() { cufftPlan1d(); }", UNDECLARED("cufftPlan1d"),
     "cannot run cuFFT"},
    {"cusparse.h", "cusparseHandle_t h;", "unknown type name 'cusparseHandle_t'",
     "cannot run cuSPARSE"},
    {"curand.h", "curandGenerator_t g;", "'curandGenerator_t' does not name a type",
     "cuRAND's host API"},
    {"cuda.h", "int x = cuInit(0);", UNDECLARED("cuInit"), "cannot run the CUDA driver API"},
    {NULL, "int x = cudaGraphicsMapResources();", UNDECLARED("cudaGraphicsMapResources"), "OpenGL"},
    {NULL, "int x = cudaIpcGetMemHandle();", UNDECLARED("cudaIpcGetMemHandle"),
     "this part of the CUDA runtime, used at a.cu:2: it has no cudaIpcGetMemHandle"},
    {NULL, "int x = cudaBindTexture();", UNDECLARED("cudaBindTexture"), "CUDA 12 removed"},

    {"thrust/complex.h", KERNEL "thrust::complex<float> z = typo; }", UNDECLARED("typo"), NULL},
    {"thrust/complex.h", KERNEL "thrust::complex<float>().x; }",
     "no member named 'x' in 'thrust::complex<float>'", NULL},
    {"thrust/sort.h", KERNEL "thrust::complex<float> z; }", "'complex' is not a member of 'thrust'",
     NULL},
    {"cub/cub.cuh", KERNEL "cub::Sum()(1) }", "expected ';' before '}' token", NULL},
    {NULL, KERNEL "cub::Sum(); }", "'cub' has not been declared", NULL},
    {NULL, KERNEL "BlockSize = 1; }", UNDECLARED("BlockSize"), NULL},
    {NULL, "int x = cudaCheckError();", UNDECLARED("cudaCheckError"), NULL},
    {NULL, "int x = cudaMalloc();", UNDECLARED("cudaMalloc"), NULL},
    {NULL, "template <class> struct texture; texture<typo> t;", UNDECLARED("typo"), NULL},
};

static const kl_request request = {.path = "a.cu", .source = ""};

static kl_error *explain(const example *e, const char *log) {
    kl_buf text = {0};
    kl_buf_puts(&text, "# 1 \"a.cu\"\n");
    if (e->header)
        kl_buf_printf(&text, "# 1 \"/own/%s\" 1\n", e->header);
    kl_buf_printf(&text, "# 2 \"a.cu\"%s\n; %s\n", e->header ? " 2" : "", e->code);
    kl_tokens tokens;
    kl_tokens_read(text.data, text.size, "/own", &tokens);
    kl_error *err = kl_host_explain(&request, &tokens, log);
    kl_tokens_free(&tokens);
    kl_buf_free(&text);
    return err;
}

static void check_example(const example *e) {
    char *log = kl_format("a.cu:2: error: %s\n", e->message);
    CHECK_ERROR(explain(e, log), KL_ERROR_COMPILE,
                e->expected ? e->expected
                            : "cannot compile a.cu for the cpu device\na.cu:2: error");
    kl_free(log);
}

/* Whatever the log, the result is a compile error about the source. */
static void check_damaged_logs(void) {
    static const char marks[] = "':;<\n 2";
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        const example *e = &examples[(size_t)rand_r(&seed) % KL_COUNT(examples)];
        char *log = kl_format("a.cu:2: error: %s\n", e->message);
        log[(size_t)rand_r(&seed) % strlen(log)] = marks[(size_t)rand_r(&seed) % sizeof marks];
        CHECK_ERROR(round % 2 ? explain(e, log) : kl_host_explain(&request, NULL, log),
                    KL_ERROR_COMPILE, "cannot compile a.cu for the cpu device");
        kl_free(log);
    }
}

int main(void) {
    for (size_t i = 0; i < KL_COUNT(examples); i++)
        check_example(&examples[i]);
    /* Plain C and C++ have no tokens, and their errors have columns. */
    CHECK_ERROR(kl_host_explain(&request, NULL, "b.cpp:7:3: error: " UNDECLARED("cufftExecC2C")),
                KL_ERROR_COMPILE, "cannot run cuFFT, used at b.cpp:7: it has no cufftExecC2C");
    check_damaged_logs();
    return 0;
}
