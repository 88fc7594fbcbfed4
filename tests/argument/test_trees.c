/* Structs field by field, and arrays for views, from C on the cpu device. */
#include "check.h"

#include <unistd.h>

static const char source[] =
    "#include <cuda/std/span>\n"
    "struct Params { const float *x; float *y; int at[2]; };\n"
    "__global__ void copy(Params p) { p.y[p.at[0]] = p.x[p.at[1]]; }\n"
    "template <class T> __global__ void count(cuda::std::span<T> s) { s[0] = s.size(); }\n"
    "int call(Params &p, cudaStream_t) { return p.at[0] + (int)p.x[p.at[1]]; }\n";

static const kl_launch_opts once = {.size = sizeof once, .grid = {1}, .block = {1}};

int main(void) {
    char path[] = "/tmp/kernlink-trees-XXXXXX.cu";
    FILE *file = fdopen(mkstemps(path, 3), "w");
    CHECK(file && fputs(source, file) >= 0 && fclose(file) == 0);
    kl_library *library = NULL;
    kl_build_opts build = {.size = sizeof build, .device = "cpu"};
    CHECK_OK(kl_library_build((const char *[]){path, NULL}, &build, &library));

    float x[] = {1, 2, 3}, y[3] = {0};
    kl_tensor in = {x, {KL_MEMORY_HOST, 0}, 1, {KL_DTYPE_FLOAT, 32, 1}, .shape = (int64_t[]){3}};
    kl_tensor out = in;
    out.data = y;
    kl_arg at[] = {kl_arg_int(1), kl_arg_int(2)};
    kl_named_arg fields[] = {
        {"x", kl_arg_tensor(&in)}, {"y", kl_arg_tensor(&out)}, {"at", kl_arg_list(at, 2)}};
    kl_arg params = kl_arg_fields(fields, 3), fewer = kl_arg_fields(fields, 2);

    kl_host_function *function = NULL;
    int result = 0;
    CHECK_OK(kl_library_function(library, "call", NULL, &function));
    CHECK_OK(kl_host_function_call(function, NULL, &params, 1, sizeof result, &result));
    CHECK(result == 4);
    CHECK_ERROR(kl_host_function_call(function, NULL, &fewer, 1, 0, NULL), KL_ERROR_ARGUMENT,
                "lacks the field at");
    kl_library_close(library);
    unlink(path);

    kl_module *module = NULL;
    kl_kernel *copy = NULL, *count = NULL;
    kl_compile_opts opts = {.size = sizeof opts, .device = "cpu"};
    CHECK_OK(kl_module_compile(source, &opts, &module));
    CHECK_OK(kl_module_kernel(module, "copy", &copy));
    CHECK_OK(kl_module_kernel(module, "count", &count));
    CHECK_OK(kl_kernel_launch(copy, &once, &params, 1));
    CHECK_OK(kl_kernel_launch(count, &once, &fields[1].value, 1));
    CHECK(y[0] == 3 && y[1] == 3);

    CHECK_ERROR(kl_kernel_launch(copy, &once, (kl_arg[]){params, params}, 2), KL_ERROR_ARGUMENT,
                "wrong number of arguments");
    at[0] = kl_arg_float(1);
    CHECK_ERROR(kl_kernel_launch(copy, &once, &params, 1), KL_ERROR_ARGUMENT,
                "field at[0] of argument 1 has the wrong type");
    fields[2] = fields[0];
    CHECK_ERROR(kl_kernel_launch(copy, &once, &params, 1), KL_ERROR_ARGUMENT, "each field once");
    const kl_named_arg bad[] = {
        {NULL, at[1]}, {"at", params}, {"at", kl_arg_list(NULL, 2)}, {"at", {.kind = 99}}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        fields[2] = bad[i];
        CHECK_ERROR(kl_kernel_launch(copy, &once, &params, 1), KL_ERROR_ARGUMENT, "unknown kind");
    }
    kl_module_close(module);
    return 0;
}
