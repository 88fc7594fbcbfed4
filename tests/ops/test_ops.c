/* Arrays and operations through the public interface, on the default device. */
#include "check.h"

static const kl_dtype float32 = {KL_DTYPE_FLOAT, 32, 1}, as_it_is = {0};

static kl_tensor on_host(float *data, int32_t ndim, const int64_t *shape, const int64_t *strides) {
    return (kl_tensor){data, {KL_MEMORY_HOST, 0}, ndim, float32, shape, strides, 0};
}

static kl_arg arg_of(const kl_array *array) {
    return kl_arg_tensor(kl_array_tensor(array));
}

/* Frees the array. */
static void expect(kl_array *array, size_t count, const float *expected) {
    kl_array *copy;
    kl_array_opts opts = {.size = sizeof opts, .device = "cpu"};
    CHECK_OK(kl_array_copy(float32, kl_array_tensor(array), &opts, &copy));
    const kl_tensor *tensor = kl_array_tensor(copy);
    size_t length = 1;
    for (int32_t d = 0; d < tensor->ndim; d++)
        length *= (size_t)tensor->shape[d];
    CHECK(length == count && tensor->device.type == KL_MEMORY_HOST);
    for (size_t i = 0; i < count; i++)
        CHECK(((const float *)tensor->data)[i] == expected[i]);
    kl_array_free(copy);
    kl_array_free(array);
}

#define EXPECT(array, ...)                                                                         \
    expect(array, sizeof((float[]){__VA_ARGS__}) / sizeof(float), (float[]){__VA_ARGS__})

/* 1 to 6, in two rows. */
static kl_array *six(void) {
    kl_array *array;
    kl_tensor from = on_host((float[]){1, 2, 3, 4, 5, 6}, 2, (int64_t[]){2, 3}, NULL);
    CHECK_OK(kl_array_copy(as_it_is, &from, NULL, &array));
    return array;
}

static void test_arrays(void) {
    kl_array *array;
    kl_array_opts opts = {.size = sizeof opts, .flags = KL_ARRAY_ZEROS};
    CHECK_OK(kl_array_new(float32, 2, (int64_t[]){1, 3}, &opts, &array));
    CHECK((uintptr_t)kl_array_tensor(array)->data % 256 == 0);
    EXPECT(array, 0, 0, 0);
    CHECK_OK(
        kl_array_arange(as_it_is, kl_arg_int(5), kl_arg_int(-2), kl_arg_int(-3), NULL, &array));
    CHECK(kl_array_tensor(array)->dtype.code == KL_DTYPE_INT);
    EXPECT(array, 5, 2, -1);
    float data[] = {1, 2, 3, 4, 5};
    kl_tensor backwards = on_host(data + 4, 1, (int64_t[]){3}, (int64_t[]){-2});
    CHECK_OK(kl_array_copy(as_it_is, &backwards, NULL, &array));
    EXPECT(array, 5, 3, 1);

    CHECK_ERROR(kl_array_new(as_it_is, 0, NULL, NULL, &array), KL_ERROR_ARGUMENT, "expected: bool");
    CHECK_ERROR(kl_array_new(float32, 1, NULL, NULL, &array), KL_ERROR_ARGUMENT, "a shape");
    CHECK_ERROR(kl_array_new(float32, 0, NULL, NULL, NULL), KL_ERROR_ARGUMENT, "out is NULL");
    CHECK_ERROR(kl_array_copy(as_it_is, NULL, NULL, &array), KL_ERROR_ARGUMENT, "cannot copy");
    opts.flags = 2;
    CHECK_ERROR(kl_array_new(float32, 0, NULL, &opts, &array), KL_ERROR_ARGUMENT, "unknown flag");
    kl_array_free(NULL);
}

static void test_elementwise(void) {
    kl_op *op;
    kl_op_opts opts = {.size = sizeof opts, .name = "mine", .preamble = "#define TEN 10"};
    CHECK_OK(kl_op_elementwise("T a, T x", "T y, T z", "y = a * x; z = TEN * i", &opts, &op));
    kl_array *x = six(), *results[2];
    kl_arg args[] = {kl_arg_float(2), arg_of(x), kl_arg_pointer(NULL), arg_of(x)};
    CHECK_OK(kl_op_call(op, NULL, args, 4, results));
    CHECK(!results[1]);
    CHECK_TEXT(kl_op_log(op), "");
    EXPECT(results[0], 2, 4, 6, 8, 10, 12);

    CHECK_ERROR(kl_op_call(op, NULL, args, 1, results), KL_ERROR_ARGUMENT, "cannot run mine");
    CHECK_ERROR(kl_op_call(op, NULL, args, 2, NULL), KL_ERROR_ARGUMENT, "results is NULL");
    kl_op_call_opts call = {.size = sizeof call, .mode = "same"};
    CHECK_ERROR(kl_op_call(op, &call, args, 2, results), KL_ERROR_ARGUMENT, "takes no mode");
    args[1] = kl_arg_tensor(NULL);
    CHECK_ERROR(kl_op_call(op, NULL, args, 2, results), KL_ERROR_ARGUMENT, "not a usable array");
    args[1].kind = 99;
    CHECK_ERROR(kl_op_call(op, NULL, args, 2, results), KL_ERROR_ARGUMENT, "unknown kind");
    EXPECT(x, 0, 10, 20, 30, 40, 50);
    kl_op_free(op);

    /* A failure frees the outputs that it made, which the sanitizer checks. */
    CHECK_OK(kl_op_elementwise("T x", "T y", "y = unheard_of", NULL, &op));
    x = six();
    args[0] = arg_of(x);
    CHECK_ERROR(kl_op_call(op, NULL, args, 1, results), KL_ERROR_COMPILE, "y = unheard_of");
    kl_array_free(x);
    kl_op_free(op);
    CHECK_ERROR(kl_op_elementwise("T x", "y", "", NULL, &op), KL_ERROR_ARGUMENT, "a type and");
    kl_op_free(NULL);
}

static void test_reduction(void) {
    kl_op *op;
    kl_op_opts opts = {.size = sizeof opts, .finish = "a / 2"};
    CHECK_OK(kl_op_reduction("T x", "T", "x * x", "a + b", "0", &opts, &op));
    kl_array *x = six(), *result;
    kl_arg arg = arg_of(x);
    kl_op_call_opts call = {
        .size = sizeof call, .flags = KL_OP_KEEP_DIMS, .axes = (int64_t[]){-1}, .axis_count = 1};
    CHECK_OK(kl_op_call(op, &call, &arg, 1, &result));
    CHECK(kl_array_tensor(result)->ndim == 2);
    EXPECT(result, 7, 38.5F);
    kl_tensor many = on_host(&(float){2}, 1, (int64_t[]){100000}, (int64_t[]){0});
    arg = kl_arg_tensor(&many);
    CHECK_OK(kl_op_call(op, NULL, &arg, 1, &result));
    EXPECT(result, 200000);
    kl_array_free(x);
    kl_op_free(op);
}

static void test_views(void) {
    kl_array *x = six(), *view, *other;
    CHECK_OK(kl_array_slice(x, (kl_slice[]){{-1, 0, 0}, {INT64_MAX, INT64_MIN, -2}}, 2, &view));
    CHECK(kl_array_tensor(view)->ndim == 1);
    EXPECT(view, 6, 4);
    CHECK_OK(kl_array_slice(x, (kl_slice[]){{0, 2, 1}, {0, 2, 1}}, 2, &view));
    CHECK_ERROR(kl_array_reshape(view, 1, (int64_t[]){4}, &other), KL_ERROR_ARGUMENT, "no view");
    CHECK_ERROR(kl_array_slice(x, &(kl_slice){2, 0, 0}, 1, &other), KL_ERROR_ARGUMENT, "index 2");
    CHECK_ERROR(kl_array_slice(x, NULL, 1, &other), KL_ERROR_ARGUMENT, "needs an array");
    CHECK_ERROR(kl_array_reshape(x, 1, NULL, &other), KL_ERROR_ARGUMENT, "needs an array");
    CHECK_OK(kl_array_reshape(x, 2, (int64_t[]){-1, 2}, &other));
    CHECK(kl_array_tensor(other)->shape[0] == 3);
    kl_array_free(x);
    EXPECT(other, 1, 2, 3, 4, 5, 6);
    EXPECT(view, 1, 2, 4, 5);
}

static void test_pointers_alone(void) {
    kl_op *op;
    CHECK_OK(kl_op_elementwise("f4 *z", "", "z[i] = _ind.size()", NULL, &op));
    kl_array *z = six();
    kl_arg arg = arg_of(z);
    kl_op_call_opts call = {.size = sizeof call, .length = &(int64_t){4}};
    CHECK_OK(kl_op_call(op, &call, &arg, 1, NULL));
    arg.flags = KL_ARG_READ_ONLY;
    CHECK_ERROR(kl_op_call(op, &call, &arg, 1, NULL), KL_ERROR_ARGUMENT, "is read-only");
    kl_op_free(op);
    CHECK_OK(kl_op_builtin("exp", NULL, &op));
    CHECK_ERROR(kl_op_call(op, &call, &arg, 1, NULL), KL_ERROR_ARGUMENT, "takes no size");
    kl_op_free(op);
    EXPECT(z, 4, 4, 4, 4, 5, 6);
}

static void test_struct_accumulator(void) {
    kl_op *op;
    kl_op_opts opts = {.size = sizeof opts,
                       .preamble = "struct Best { T value; long long index; };",
                       .accumulator = "Best",
                       .finish = "a.value * scale, a.index"};
    CHECK_OK(kl_op_reduction("T x, T scale", "T, int", "{x, i}", "a.value > b.value ? a : b",
                             "{-INFINITY, -1}", &opts, &op));
    kl_array *x = six(), *results[2];
    CHECK_OK(kl_op_call(op, NULL, (kl_arg[]){arg_of(x), kl_arg_int(10)}, 2, results));
    EXPECT(results[0], 60);
    EXPECT(results[1], 5);
    kl_array_free(x);
    kl_op_free(op);
    opts.finish = NULL;
    CHECK_ERROR(kl_op_elementwise("T x", "T z", "", &opts, &op), KL_ERROR_ARGUMENT,
                "accumulator is only");
}

static kl_array *call_builtin(const char *name, const kl_op_call_opts *opts, const kl_arg *args,
                              size_t count) {
    kl_op *op;
    kl_array *result;
    CHECK_OK(kl_op_builtin(name, NULL, &op));
    CHECK_OK(kl_op_call(op, opts, args, count, &result));
    kl_op_free(op);
    return result;
}

static void test_builtins(void) {
    kl_array *x = six();
    kl_tensor turned = *kl_array_tensor(x);
    turned.shape = (int64_t[]){3, 2};
    turned.strides = (int64_t[]){1, 3};
    kl_arg product[] = {arg_of(x), kl_arg_tensor(&turned), kl_arg_int(2), kl_arg_int(0)};
    EXPECT(call_builtin("gemm", NULL, product, 4), 28, 64, 64, 154);
    kl_op_call_opts opts = {.size = sizeof opts, .mode = "same"};
    EXPECT(call_builtin("conv2d", &opts, (kl_arg[]){arg_of(x), arg_of(x)}, 2), 58, 91, 58, 23, 32,
           17);
    kl_arg remainder[] = {arg_of(x), kl_arg_int(4)};
    EXPECT(call_builtin("fmod", NULL, remainder, 2), 1, 2, 3, 0, 1, 2);

    kl_module *module;
    kl_kernel *kernel;
    kl_op *op;
    CHECK_OK(kl_module_compile("__global__ void k(const float *x, float y, float *out, long n) {"
                               "    if (threadIdx.x < n) out[threadIdx.x] = x[threadIdx.x] - y; }",
                               NULL, &module));
    CHECK_OK(kl_module_kernel(module, "k", &kernel));
    CHECK_OK(kl_op_register("fmod", "mine", kernel));
    opts = (kl_op_call_opts){.size = sizeof opts, .labels = (const char *[]){"mine", NULL}};
    EXPECT(call_builtin("fmod", &opts, remainder, 2), -3, -2, -1, 0, 1, 2);
    CHECK_OK(kl_op_register("fmod", "mine", NULL));
    kl_module_close(module);
    EXPECT(call_builtin("fmod", &opts, remainder, 2), 1, 2, 3, 0, 1, 2);
    CHECK_ERROR(kl_op_builtin("fft", NULL, &op), KL_ERROR_NOT_FOUND, "conv2d");
    CHECK_OK(kl_op_builtin("fmod", NULL, &op));
    opts.labels = (const char *[]){"yours", NULL};
    CHECK_ERROR(kl_op_call(op, &opts, remainder, 2, &x), KL_ERROR_NOT_FOUND, "'yours'");
    kl_op_free(op);
    kl_array_free(x);
}

int main(void) {
    test_arrays();
    test_elementwise();
    test_reduction();
    test_views();
    test_pointers_alone();
    test_struct_accumulator();
    test_builtins();
    return 0;
}
