/* Threads that compile, look up, launch, replay and save at once, on one module and on their own.
 * It is for ThreadSanitizer, on the cpu device or, with tests/support/fake_cuda as the driver, on a
 * GPU. */
#include "check.h"

#include "base/file.h"

#include <pthread.h>

/* ThreadSanitizer cannot see the lock that the dynamic loader holds around its own allocations. */
const char *__tsan_default_suppressions(void);
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) {
    return "called_from_lib:ld-linux\n";
}

enum { THREADS = 4, ROUNDS = 50, LENGTH = 4096 };

static const char source[] = "__device__ int offset;\n"
                             "template <class T, int N> __global__ void add(T *x) {\n"
                             "    x[blockIdx.x * blockDim.x + threadIdx.x] += N + offset;\n"
                             "}\n"
                             "template <class T> __global__ void same(T *x) {}\n";
static const kl_dtype int32 = {KL_DTYPE_INT, 32, 1};
static const kl_launch_opts all = {sizeof all, .grid = {LENGTH / 64}, .block = {64}};

static kl_module *shared;
static kl_op *copy;
static kl_graph *shared_graph;
static pthread_barrier_t gate;

static kl_array *zeros(void) {
    kl_array *array;
    kl_array_opts opts = {sizeof opts, .flags = KL_ARRAY_ZEROS};
    CHECK_OK(kl_array_new(int32, 1, &(int64_t){LENGTH}, &opts, &array));
    return array;
}

static void launch(kl_module *module, const char *name, const kl_array *x) {
    kl_kernel *kernel;
    kl_arg arg = kl_arg_tensor(kl_array_tensor(x));
    CHECK_OK(kl_module_kernel(module, name, &kernel));
    CHECK_OK(kl_kernel_launch(kernel, &all, &arg, 1));
}

static void restore(void *out, const void *data, size_t size) {
    CHECK_OK(kl_module_restore(data, size, out));
}

static void *work(void *number) {
    int step = 1 + *(int *)number % 2;
    const char *name = step == 1 ? "add<int, 1>" : "add<int, 2>";
    kl_module *own, *twin;
    kl_graph *graph;
    kl_array *y;
    pthread_barrier_wait(&gate);
    CHECK_OK(kl_module_compile(source, NULL, &own));
    kl_array *x = zeros();
    CHECK_OK(kl_graph_begin(&graph));
    launch(shared, name, x);
    launch(shared, "same", x);
    CHECK_OK(kl_graph_end(graph));
    CHECK_OK(kl_module_save(shared, restore, &twin));
    for (int round = 0; round < ROUNDS; round++) {
        launch(round % 3 == 0 ? own : round % 3 == 1 ? twin : shared, name, x);
        CHECK_OK(kl_graph_replay(graph, NULL));
        CHECK_OK(kl_graph_replay(shared_graph, NULL));
        CHECK_OK(kl_synchronize());
    }
    CHECK_OK(kl_op_call(copy, NULL, (kl_arg[]){kl_arg_tensor(kl_array_tensor(x))}, 1, &y));
    if (strcmp(kl_module_device(shared), "cpu") == 0)
        CHECK(((const int *)kl_array_tensor(y)->data)[LENGTH - 1] == 2 * ROUNDS * step);
    kl_graph_free(graph);
    kl_array_free(x);
    kl_array_free(y);
    kl_module_close(own);
    kl_module_close(twin);
    return NULL;
}

int main(void) {
    char *cache;
    CHECK_OK(kl_dir_make_temporary(&cache));
    setenv("KERNLINK_CACHE_DIR", cache, 1);
    CHECK_OK(kl_module_compile(source, NULL, &shared));
    CHECK_OK(kl_op_elementwise("T x", "T z", "z = x", NULL, &copy));
    kl_array *x = zeros();
    CHECK_OK(kl_graph_begin(&shared_graph));
    launch(shared, "add<int, 0>", x);
    launch(shared, "add<int, 0>", x);
    CHECK_OK(kl_graph_end(shared_graph));

    pthread_t threads[THREADS];
    int numbers[THREADS];
    pthread_barrier_init(&gate, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK(pthread_create(&threads[i], NULL, work, &numbers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    kl_graph_free(shared_graph);
    kl_array_free(x);
    kl_op_free(copy);
    kl_module_close(shared);
    kl_dir_remove(cache);
    kl_free(cache);
    return 0;
}
