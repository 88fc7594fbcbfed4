/* Libraries and kl_gemm, through the public interface. It needs no GPU. */
#include "check.h"

#include "base/file.h"

static const char source[] =
    "#include <stdexcept>\n"
    "struct P { short a; double b; };\n"
    "static int calls;\n"
    "namespace ns { template <class T> T sum(const T *x, int n) {\n"
    "    calls++;\n"
    "    if (n < 0) throw std::length_error(\"negative\");\n"
    "    return n ? x[0] + sum(x + 1, n - 1) : 0;\n"
    "} }\n"
    "P twice(P p) { return {short(2 * p.a), 2 * p.b}; }\n"
    "int count() { return calls; }\n"
    "long stream_of(struct CUstream_st *stream) { return (long)stream; }\n";

static kl_host_function *find(kl_library *library, const char *name) {
    kl_host_function *function = NULL;
    CHECK_OK(kl_library_function(library, name, NULL, &function));
    return function;
}

static void test_calls(kl_library *library) {
    struct {
        short a;
        double b;
    } p = {3, 0.25};
    kl_host_function *twice = find(library, "twice");
    CHECK_TEXT(kl_host_function_name(twice), "twice");
    CHECK_TEXT(kl_host_function_symbol(twice), "_Z5twice1P");
    CHECK_TEXT(kl_host_function_param_type(twice, 0), "P");
    CHECK_TEXT(kl_host_function_result_type(twice), "P");
    CHECK(kl_host_function_param_count(twice) == 1 && !kl_host_function_param_type(twice, 1));
    CHECK(kl_host_function_param_size(twice, 0) == sizeof p &&
          kl_host_function_result_size(twice) == sizeof p);
    kl_arg whole = kl_arg_bytes(&p, sizeof p);
    CHECK_OK(kl_host_function_call(twice, NULL, &whole, 1, sizeof p, &p));
    CHECK_OK(kl_host_function_call(twice, NULL, &whole, 1, 0, NULL));
    CHECK(p.a == 6 && p.b == 0.5);
    CHECK_ERROR(kl_host_function_call(twice, NULL, &whole, 1, 4, &p), KL_ERROR_ARGUMENT,
                "returns 16 bytes");
    CHECK_ERROR(kl_host_function_call(twice, NULL, &(kl_arg){0}, 1, 0, NULL), KL_ERROR_ARGUMENT,
                "unknown kind");

    long stream = 0;
    kl_call_opts opts = {.size = sizeof opts, .stream = (void *)(1L << 30)};
    CHECK_OK(
        kl_host_function_call(find(library, "stream_of"), &opts, NULL, 0, sizeof stream, &stream));
    CHECK(stream == 1L << 30);
}

static void test_templates(kl_library *library) {
    float x[] = {1, 2, 4}, total = 0;
    kl_tensor tensor = {x, {KL_MEMORY_HOST, 0}, 1, {KL_DTYPE_FLOAT, 32, 1}, (int64_t[]){3}, NULL,
                        0};
    kl_arg args[] = {kl_arg_tensor(&tensor), kl_arg_int(3)};
    CHECK_OK(
        kl_host_function_call(find(library, "sum<float>"), NULL, args, 2, sizeof total, &total));
    CHECK(total == 7);
    CHECK_ERROR(kl_host_function_call(find(library, "ns::sum<int>"), NULL, args, 2, 0, NULL),
                KL_ERROR_ARGUMENT, "wrong element type");
    args[1] = kl_arg_int(-1);
    CHECK_ERROR(kl_host_function_call(find(library, "sum<float>"), NULL, args, 2, 0, NULL),
                KL_ERROR_FUNCTION, "std::length_error: negative");
    int calls = 0;
    CHECK_OK(kl_host_function_call(find(library, "count"), NULL, NULL, 0, sizeof calls, &calls));
    CHECK(calls == 5);
    CHECK(kl_library_function_at(library, 4) && !kl_library_function_at(library, 5));
}

static void test_libraries(const char *path, const char *c_path, const char *output) {
    kl_library *library = NULL, *opened = NULL;
    const char *sources[] = {path, c_path, NULL};
    kl_build_opts opts = {
        .size = sizeof opts, .output = output, .names = (const char *[]){"sum<float>", NULL}};
    CHECK_OK(kl_file_write(path, source, strlen(source)));
    CHECK_OK(kl_file_write(c_path, "int table[3];", strlen("int table[3];")));
    CHECK_OK(kl_library_build(sources, &opts, &library));
    CHECK_TEXT(kl_library_path(library), output);
    CHECK_TEXT(kl_library_log(library), "");
    CHECK(!kl_library_from_cache(library));
    test_calls(library);
    test_templates(library);
    kl_library_close(library);

    CHECK_OK(kl_library_build(sources, &opts, &library));
    CHECK(kl_library_from_cache(library));
    CHECK_OK(kl_library_open(output, &opened));
    test_calls(opened);
    kl_kernel *kernel = NULL;
    CHECK_ERROR(kl_library_kernel(opened, "twice", &kernel), KL_ERROR_NOT_FOUND, "no kernel twice");
    kl_library_close(opened);
    kl_library_close(library);

    static const char unresolved[] = "int gone(void); int f(void) { return gone(); }";
    CHECK_OK(kl_file_write(c_path, unresolved, strlen(unresolved)));
    CHECK_ERROR(kl_library_build(sources, &opts, &library), KL_ERROR_COMPILE, "definition-missing");
    CHECK_ERROR(kl_library_build(NULL, NULL, &library), KL_ERROR_ARGUMENT, "at least one source");
    CHECK_ERROR(kl_library_open(path, &library), KL_ERROR_FORMAT, "not an ELF file");
    kl_library_close(NULL);
}

static void test_the_cpu_device(const char *path) {
    static const char launches[] = "__global__ void k(int *x) { *x = 2 * blockDim.x; }\n"
                                   "int f(int n) { k<<<1, n>>>(&n); return n; }\n";
    CHECK_OK(kl_file_write(path, launches, strlen(launches)));
    kl_library *library = NULL;
    kl_build_opts opts = {.size = sizeof opts, .device = "cpu"};
    CHECK_OK(kl_library_build((const char *[]){path, NULL}, &opts, &library));
    CHECK_TEXT(kl_library_device(library), "cpu");
    CHECK(!kl_library_fallback(library));
    int result = 0;
    kl_host_function *f = find(library, "f");
    CHECK_OK(kl_host_function_call(f, NULL, (kl_arg[]){kl_arg_int(7)}, 1, sizeof result, &result));
    CHECK(result == 14);
    CHECK_ERROR(kl_host_function_call(f, NULL, (kl_arg[]){kl_arg_int(0)}, 1, 0, NULL),
                KL_ERROR_DEVICE, "block (0, 1, 1)");
    kl_library_close(library);
}

/* All of these are settled before a GPU is needed. */
static void test_gemm_refusals(void) {
    const kl_dtype f32 = {KL_DTYPE_FLOAT, 32, 1};
    const kl_arg one = kl_arg_int(1);
    float a[64], c[64];
    CHECK_OK(kl_gemm(f32, 0, 2, 2, one, NULL, NULL, one, NULL, NULL));
    CHECK_OK(kl_gemm(f32, 2, 2, 2, one, a, a, one, c,
                     &(kl_gemm_opts){sizeof(kl_gemm_opts), .flags = KL_GEMM_BATCHED}));
    CHECK_ERROR(kl_gemm((kl_dtype){KL_DTYPE_INT, 32, 1}, 2, 2, 2, one, a, a, one, c, NULL),
                KL_ERROR_ARGUMENT, "received int32");
    CHECK_ERROR(kl_gemm(f32, 2, 2, 2, kl_arg_complex(0, 1), a, a, one, c, NULL), KL_ERROR_ARGUMENT,
                "alpha must be a real number");
    CHECK_ERROR(kl_gemm(f32, 2, 2, 2, one, (char *)a + 1, a, one, c, NULL), KL_ERROR_ARGUMENT,
                "multiple of 4 bytes");
    CHECK_ERROR(kl_gemm(f32, 2, 2, 2, one, a, c, one, c, NULL), KL_ERROR_ARGUMENT,
                "c is also an input");
    CHECK_ERROR(kl_gemm(f32, 2, 2, 2, one, c + 3, a, one, c, NULL), KL_ERROR_ARGUMENT,
                "c is also an input");
    kl_error *beside = kl_gemm(f32, 2, 2, 2, one, c + 2, a, one, c,
                               &(kl_gemm_opts){sizeof(kl_gemm_opts), .lda = 4, .ldc = 4});
    CHECK(beside && !strstr(kl_error_message(beside), "also an input")); /* it is host memory */
    kl_error_free(beside);
    const struct {
        kl_gemm_opts opts;
        const char *problem;
    } cases[] = {
        {{.lda = 3}, "lda is 3, and a is stored with 4 columns"},
        {{.flags = KL_GEMM_TRANSPOSE_B, .ldb = 3}, "b is stored with 4 columns"},
        {{.batch_count = 2}, "need the flag KL_GEMM_BATCHED"},
        {{.flags = KL_GEMM_BATCHED, .batch_count = 2, .stride_c = 5}, "the matrices of c overlap"},
        {{.flags = KL_GEMM_BATCHED, .batch_count = 2, .stride_a = -1}, "stride_a is -1"},
        {{.flags = 64}, "unknown flag"},
    };
    for (size_t i = 0; i < KL_COUNT(cases); i++) {
        kl_gemm_opts opts = cases[i].opts;
        opts.size = sizeof opts;
        CHECK_ERROR(kl_gemm(f32, 2, 3, 4, one, a, a, one, c, &opts), KL_ERROR_ARGUMENT,
                    cases[i].problem);
    }
}

int main(void) {
    char *dir = NULL;
    kl_arena arena = {0};
    CHECK_OK(kl_dir_make_temporary(&dir));
    test_libraries(kl_arena_printf(&arena, "%s/a.cpp", dir), kl_arena_printf(&arena, "%s/b.c", dir),
                   kl_arena_printf(&arena, "%s/libx.so", dir));
    test_the_cpu_device(kl_arena_printf(&arena, "%s/k.cu", dir));
    test_gemm_refusals();
    kl_dir_remove(dir);
    kl_free(dir);
    kl_arena_free(&arena);
    return 0;
}
