/* Compiles a template kernel and launches it from C, on a GPU if there is one.
 *
 *     cc saxpy.c -lkernlink -o saxpy && ./saxpy                              */
#include <kernlink.h>

#include <stdio.h>

enum { COUNT = 1000 };

static const char source[] = "template <class T>\n"
                             "__global__ void saxpy(T a, const T *x, T *y, int n) {\n"
                             "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                             "    if (i < n)\n"
                             "        y[i] += a * x[i];\n"
                             "}\n";

/* A kl_tensor is a DLPack DLTensor. Memory on a GPU would have the device KL_MEMORY_CUDA. */
static kl_tensor host_floats(float *data) {
    static const int64_t shape[] = {COUNT};
    return (kl_tensor){.data = data,
                       .device = {KL_MEMORY_HOST, 0},
                       .ndim = 1,
                       .dtype = {KL_DTYPE_FLOAT, 32, 1},
                       .shape = shape};
}

static kl_error *saxpy(kl_module *module, float a, float *x, float *y) {
    kl_kernel *kernel;
    kl_error *err = kl_module_kernel(module, "saxpy<float>", &kernel);
    if (err)
        return err;
    kl_tensor x_tensor = host_floats(x), y_tensor = host_floats(y);
    kl_arg args[] = {kl_arg_float(a), kl_arg_tensor(&x_tensor), kl_arg_tensor(&y_tensor),
                     kl_arg_int(COUNT)};
    kl_launch_opts opts = {.size = sizeof opts, .grid = {COUNT}, .flags = KL_LAUNCH_OVER};
    return kl_kernel_launch(kernel, &opts, args, 4);
}

int main(void) {
    float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        y[i] = 1;
    }
    kl_module *module = NULL;
    kl_error *err = kl_module_compile(source, NULL, &module);
    if (!err)
        err = saxpy(module, 2, x, y);

    int right = 0;
    for (int i = 0; i < COUNT; i++)
        right += y[i] == 2 * x[i] + 1;
    if (err)
        fprintf(stderr, "%s\n", kl_error_message(err));
    else
        printf("%d of %d results are right, on %s\n", right, COUNT, kl_module_device(module));
    kl_error_free(err);
    kl_module_close(module);
    return right != COUNT;
}
