/* The public interface, with real launches on the default device: a GPU if there is one. */
#include "check.h"

#include <stdint.h>
#include <time.h>
#include <unistd.h>

static const char source[] =
    "__constant__ int offset = 100;\n"
    "struct P { short a; double b; };\n"
    "namespace ns { template <class T, int N>\n"
    "__global__ void scale(T a, const T *x, T *out) { out[threadIdx.x] = N * a * x[threadIdx.x]; } "
    "}\n"
    "extern \"C\" __global__ void mixed(long *out, P p, unsigned char u) {\n"
    "    *out = offset + p.a + (long)p.b + u;\n"
    "}\n";

/* DLPack's own declaration of a tensor. */
typedef struct {
    void *data;
    struct {
        enum { kDLCPU = 1 } device_type;
        int32_t device_id;
    } device;
    int32_t ndim;
    struct {
        uint8_t code, bits;
        uint16_t lanes;
    } dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

_Static_assert(sizeof(DLTensor) == sizeof(kl_tensor) &&
                   offsetof(DLTensor, dtype) == offsetof(kl_tensor, dtype),
               "kl_tensor is a DLTensor");

static kl_tensor vector(void *data, uint8_t code, uint8_t bits, const int64_t *length) {
    return (kl_tensor){data, {KL_MEMORY_HOST, 0}, 1, {code, bits, 1}, length, NULL, 0};
}

static void test_template(kl_module *module) {
    kl_kernel *kernel, *again;
    CHECK_OK(kl_module_kernel(module, "ns::scale<float, 4>", &kernel));
    CHECK_OK(kl_module_kernel_typed(module, "ns::scale<float,4>", "float, const float*, float*",
                                    &again));
    CHECK(again == kernel && kl_module_kernel_at(module, 1) == kernel);
    CHECK(!kl_module_kernel_at(module, 2));
    CHECK_TEXT(kl_kernel_name(kernel), "ns::scale<float, 4>");
    CHECK_TEXT(kl_kernel_symbol(kernel), "_ZN2ns5scaleIfLi4EEEvT_PKS1_PS1_");
    CHECK_TEXT(kl_kernel_param_type(kernel, 1), "const float*");
    CHECK(kl_kernel_param_count(kernel) == 3 && kl_kernel_param_size(kernel, 0) == 4);
    CHECK(!kl_kernel_param_type(kernel, 3) && kl_kernel_param_size(kernel, 3) == 0);

    float x[] = {9, 1, 2}, out[2] = {0};
    int64_t two = 2, one = 1;
    DLTensor in = {x, {kDLCPU, 0}, 1, {KL_DTYPE_FLOAT, 32, 1}, &two, &one, sizeof(float)};
    kl_tensor result = vector(out, KL_DTYPE_FLOAT, 32, &two);
    kl_arg args[] = {kl_arg_float(0.5), kl_arg_tensor(&in), kl_arg_tensor(&result)};
    kl_launch_opts opts = {.size = sizeof opts, .grid = {1}, .block = {2}};
    args[1].flags = KL_ARG_READ_ONLY;
    CHECK_OK(kl_kernel_launch(kernel, &opts, args, 3));
    CHECK_OK(kl_synchronize());
    CHECK_OK(kl_heap_reserve("cpu", (size_t)1 << 30));
    CHECK_ERROR(kl_heap_reserve("gpu", 1), KL_ERROR_ARGUMENT, "expected cuda, cuda:N or cpu");
    CHECK(out[0] == 2 && out[1] == 4);

    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 2), KL_ERROR_ARGUMENT, "expected: 3");
    CHECK_ERROR(kl_kernel_launch(kernel, NULL, args, 3), KL_ERROR_ARGUMENT, "needs");
    args[2].flags = KL_ARG_READ_ONLY;
    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 3), KL_ERROR_ARGUMENT, "3 is read-only");
    args[2] = kl_arg_tensor(NULL);
    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 3), KL_ERROR_ARGUMENT, "not a usable array");
    args[2] = (kl_arg){0};
    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 3), KL_ERROR_ARGUMENT, "unknown kind");
    args[2] = kl_arg_tensor(&result);
    result.dtype.bits = 64;
    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 3), KL_ERROR_ARGUMENT, "float64 array");
    result.dtype.bits = 32;
    result.device.type = 10;
    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 3), KL_ERROR_ARGUMENT, "device type 10");
    args[0] = kl_arg_complex(1, 2);
    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 3), KL_ERROR_ARGUMENT, "1+2j");
}

static void test_struct_and_variable(kl_module *module) {
    kl_kernel *kernel;
    kl_variable *offset;
    CHECK_OK(kl_module_kernel(module, "mixed", &kernel));
    CHECK_OK(kl_module_variable(module, "offset", &offset));
    CHECK(kl_variable_size(offset) == 4);
    int32_t value = 0;
    int64_t one = 1, sum = 0;
    kl_tensor cell = vector(&value, KL_DTYPE_INT, 32, &one),
              out = vector(&sum, KL_DTYPE_INT, 64, &one);
    CHECK_OK(kl_variable_read(offset, &cell));
    CHECK(value == 100);
    value = 4000;
    CHECK_OK(kl_variable_write(offset, &cell));
    CHECK_ERROR(kl_variable_write(offset, &out), KL_ERROR_ARGUMENT, "int32");
    CHECK_OK(kl_module_kernel(module, "ns::scale<int, 1>", &(kl_kernel *){0}));

    struct {
        short a;
        double b;
    } p = {300, 20};
    kl_arg args[] = {kl_arg_tensor(&out), kl_arg_bytes(&p, sizeof p), kl_arg_uint(1)};
    /* A program built against an earlier header has a shorter struct. */
    kl_launch_opts opts = {.size = offsetof(kl_launch_opts, flags), .grid = {1}, .block = {1}};
    opts.flags = UINT64_MAX;
    CHECK_OK(kl_kernel_launch(kernel, &opts, args, 3));
    CHECK(sum == 4321);
    opts.size = sizeof opts;
    CHECK_ERROR(kl_kernel_launch(kernel, &opts, args, 3), KL_ERROR_ARGUMENT, "unknown flag");
}

static void test_errors(void) {
    kl_module *module = NULL;
    kl_error *err = kl_module_compile("\nnonsense", NULL, &module);
    CHECK(kl_error_code(err) == KL_ERROR_COMPILE && strstr(kl_error_log(err), "nonsense"));
    kl_error_free(err);
    CHECK_ERROR(kl_module_compile(NULL, NULL, &module), KL_ERROR_ARGUMENT, "needs a source");
    CHECK_ERROR(kl_module_load("/no/such.cu", NULL, &module), KL_ERROR_NOT_FOUND, "/no/such.cu");
    struct {
        kl_compile_opts known;
        uint64_t later;
    } newer = {{.size = sizeof newer}, 1};
    CHECK_ERROR(kl_module_compile("", &newer.known, &module), KL_ERROR_ARGUMENT, "upgrade");
    CHECK_ERROR(kl_module_compile("", &(kl_compile_opts){0}, &module), KL_ERROR_ARGUMENT, "sizeof");
    CHECK(!module);
    kl_module_close(NULL);
}

/* Compiles twice, so that one compile is fresh and one is from the cache. */
static void test_compiling_for_a_gpu(void) {
    char unique[64];
    snprintf(unique, sizeof unique, "RUN=%ld%d", (long)time(NULL), (int)getpid());
    kl_compile_opts opts = {.size = sizeof opts,
                            .arch = "sm_90",
                            .defines = (const char *[]){unique, NULL},
                            .names = (const char *[]){"ns::scale<double, 1>", NULL}};
    for (int hit = 0; hit < 2; hit++) {
        kl_module *module;
        kl_kernel *kernel;
        CHECK_OK(kl_module_compile(source, &opts, &module));
        CHECK(kl_module_from_cache(module) == hit && !kl_module_fallback(module));
        CHECK_TEXT(kl_module_device(module), "cuda");
        CHECK_TEXT(kl_module_log(module), "");
        CHECK_OK(kl_module_kernel(module, "mixed", &kernel));
        CHECK_TEXT(kl_kernel_param_type(kernel, 1), "P");
        CHECK_ERROR(kl_module_kernel(module, "scale<nope, 1>", &kernel), KL_ERROR_NOT_FOUND,
                    "nope");
        kl_module_close(module);
        CHECK_ERROR(kl_module_compile("#include <cub/none.cuh>", &opts, &module), KL_ERROR_COMPILE,
                    "looked in");
    }
}

int main(void) {
    CHECK_TEXT(kl_version(), KL_VERSION);
    kl_module *module;
    CHECK_OK(kl_module_compile(source, NULL, &module));
    printf("running on %s\n", kl_module_device(module));
    test_template(module);
    test_struct_and_variable(module);
    kl_module_close(module);
    test_errors();
    test_compiling_for_a_gpu();
    return 0;
}
