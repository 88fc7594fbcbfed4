/* The scheduler, the thread pool and the bounds checks, where the sanitizers can watch them. */
#include "test_cpu.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

// clang-format off
static const char kernels[] = "#include <cooperative_groups.h>\n" SOURCE(
    namespace cg = cooperative_groups;
    __device__ int total;
    __device__ const int constant[2] = {1, 2};
    struct view { int *data; int count; };
    __device__ __noinline__ int recurse(int n) {
        int kept[256];
        for (int i = 0; i < 256; i++) kept[i] = n + i;
        return n < 0 ? 0 : kept[recurse(n + 1) & 255];
    }
    extern "C" {
    __global__ void ranks(int *out) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        if (thread % 3 == 1) __syncwarp(1u << thread % 32);
        atomicAdd(&out[block * blockDim.x * blockDim.y * blockDim.z + thread], 1);
    }
    __global__ void reverse(int *x) {
        extern __shared__ int staged[];
        x += blockIdx.x * blockDim.x;
        staged[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
    }
    __global__ void survivors(int *out) {
        if (threadIdx.x % 4 == 0) return;
        int count = __syncthreads_count(1);
        out[threadIdx.x] = count + __popc(__ballot_sync(~0u, 1));
    }
    __global__ void handshake(int *out) {
        __shared__ int flag;
        if (threadIdx.x == 0) flag = 0;
        __syncthreads();
        if (threadIdx.x == 0) { while (!atomicAdd(&flag, 0)) {} out[0] = flag; }
        if (threadIdx.x == 40) atomicExch(&flag, 7);
    }
    __global__ void rotate(int *x, int stay_away) {
        int next = x[(blockIdx.x + 1) % gridDim.x];
        if (blockIdx.x == stay_away) return;
        cg::this_grid().sync();
        if (threadIdx.x == 0) x[blockIdx.x] = next;
    }
    __global__ void barriers() { for (int i = 0; i < 100; i++) __syncthreads(); }
    __global__ void count() { atomicAdd(&total, 1); }
    __global__ void deadlock() { if (threadIdx.x < 5) __syncwarp(); else __syncthreads(); }
    __global__ void fails(int first) { __syncthreads(); assert(blockIdx.x < first || !threadIdx.y); }
    __global__ void store(int *x, long at) { x[at] = 1; }
    __global__ void store_shared(int *x, int at) { __shared__ int s[8]; s[at] = 1; x[0] = s[7]; }
    __global__ void through(view v) { v.data[threadIdx.x] = v.count; }
    __global__ void divide(int *x) { x[0] = x[1] / x[2]; }
    __global__ void overflow(int *x) { x[0] = recurse(x[0]); }
    __global__ void late_overflow(int *x) { __syncthreads(); if (threadIdx.x == 9) *x = recurse(*x); }
    });
// clang-format on

static void test_every_thread_runs_once(const module *m) {
    static int out[2 * 3 * 4 * 5 * 6 * 7];
    memset(out, 0, sizeof out);
    kl_launch shape = {.grid = {2, 3, 4}, .block = {5, 6, 7}};
    CHECK_OK(launch(m, "ranks", shape, ARGUMENTS(ARRAY(out))));
    for (size_t i = 0; i < KL_COUNT(out); i++)
        CHECK(out[i] == 1);
}

static void *reverse_repeatedly(void *m) {
    int x[6 * 100];
    kl_launch shape = SHAPE(6, 100);
    shape.shared = 100 * sizeof(int);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 600; i++)
            x[i] = i + round;
        CHECK_OK(launch(m, "reverse", shape, ARGUMENTS(ARRAY(x))));
        for (int i = 0; i < 600; i++)
            CHECK(x[i] == i / 100 * 100 + 99 - i % 100 + round);
    }
    return NULL;
}

static void test_threads_and_fork(module *m) {
    pthread_t threads[4];
    for (size_t i = 0; i < KL_COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, reverse_repeatedly, m) == 0);
    for (size_t i = 0; i < KL_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    if (is_left_out_if_emulated("qemu 7.2 aborts when a threaded program's child starts a thread"))
        return;
    pid_t child = fork();
    if (child == 0) {
        reverse_repeatedly(m);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void test_waiting(const module *m) {
    int out[64] = {0};
    CHECK_OK(launch(m, "survivors", SHAPE(1, 64), ARGUMENTS(ARRAY(out))));
    for (int i = 0; i < 64; i++)
        CHECK(out[i] == (i % 4 ? 48 + 24 : 0));
    CHECK_OK(launch(m, "handshake", SHAPE(1, 64), ARGUMENTS(ARRAY(out))));
    CHECK(out[0] == 7);
}

static void test_cooperative(const module *m) {
    int x[9] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
    kl_launch shape = SHAPE(9, 40);
    CHECK_ERROR(launch(m, "rotate", shape, ARGUMENTS(ARRAY(x), VALUE(int, -1))), KL_ERROR_DEVICE,
                "needs a cooperative launch");
    shape.cooperative = true;
    CHECK_ERROR(launch(m, "rotate", shape, ARGUMENTS(ARRAY(x), VALUE(int, 4))), KL_ERROR_DEVICE,
                "another block has returned");
    CHECK_OK(launch(m, "rotate", shape, ARGUMENTS(ARRAY(x), VALUE(int, -1))));
    for (int i = 0; i < 9; i++)
        CHECK(x[i] == (i + 1) % 9);
    shape.grid[0] = 1025;
    CHECK_ERROR(launch(m, "count", shape, NULL), KL_ERROR_DEVICE, "may have 1024 blocks");
    shape = (kl_launch){.grid = {2, 1, 1}, .block = {1, 1, 1}, .cluster = {2, 1, 1}};
    CHECK_ERROR(launch(m, "count", shape, NULL), KL_ERROR_DEVICE, "no thread block clusters");
}

static void test_faults(const module *m) {
    CHECK_ERROR(launch(m, "deadlock", SHAPE(3, 32), NULL), KL_ERROR_DEVICE,
                "a barrier can never complete in block (0, 0, 0), thread (0, 0, 0)");
    kl_launch shape = {.grid = {500, 1, 1}, .block = {8, 2, 1}};
    CHECK_ERROR(launch(m, "fails", shape, ARGUMENTS(VALUE(int, 77))), KL_ERROR_DEVICE,
                "in block (77, 0, 0), thread (0, 1, 0): blockIdx.x < first || !threadIdx.y");
    int x[3] = {0, 1, 0};
    CHECK_ERROR(launch(m, "overflow", SHAPE(4, 1), ARGUMENTS(ARRAY(x))), KL_ERROR_DEVICE,
                "stack overflow");
    CHECK_ERROR(launch(m, "late_overflow", SHAPE(1, 40), ARGUMENTS(ARRAY(x))), KL_ERROR_DEVICE,
                "stack overflow");
#ifdef __x86_64__
    CHECK_ERROR(launch(m, "divide", SHAPE(1, 1), ARGUMENTS(ARRAY(x))), KL_ERROR_DEVICE,
                "integer division by zero");
#endif
    CHECK_ERROR(launch(m, "store", SHAPE(4, 1), ARGUMENTS(VALUE(void *, NULL), VALUE(long, 2))),
                KL_ERROR_DEVICE, "address 0x8");
}

static void test_bounds(const module *m) {
    int x[10], other[4];
    CHECK_OK(launch(m, "store", SHAPE(1, 1), ARGUMENTS(ARRAY(x), VALUE(long, 9))));
    CHECK_ERROR(launch(m, "store", SHAPE(1, 1), ARGUMENTS(ARRAY(x), VALUE(long, 10))),
                KL_ERROR_DEVICE, "write of 4 bytes at index 10 is outside argument 1");
    CHECK_ERROR(launch(m, "store", SHAPE(1, 1), ARGUMENTS(ARRAY(x), VALUE(long, -1))),
                KL_ERROR_DEVICE, "at index -1 is outside argument 1");
    CHECK_OK(launch(m, "store_shared", SHAPE(1, 1), ARGUMENTS(ARRAY(x), VALUE(int, 7))));
    CHECK_ERROR(launch(m, "store_shared", SHAPE(1, 1), ARGUMENTS(ARRAY(x), VALUE(int, 8))),
                KL_ERROR_DEVICE, "outside the shared memory variable s, which has 8 elements");
    kl_launch shape = SHAPE(1, 10);
    shape.shared = 36;
    CHECK_ERROR(launch(m, "reverse", shape, ARGUMENTS(ARRAY(x))), KL_ERROR_DEVICE,
                "thread (9, 0, 0): write of 4 bytes at index 9 is outside the dynamic shared");
    typedef struct view {
        int *data, count;
    } view;
    CHECK_OK(launch(m, "through", SHAPE(1, 4), ARGUMENTS(VALUE(view, other, 5))));
    CHECK(other[0] == 5 && other[3] == 5);
}

static void test_variables(const module *first) {
    kl_device *cpu = kl_cpu_device();
    module second = module_of(kernels, false);
    CHECK(second.program.from_cache);
    CHECK_OK(launch(first, "count", SHAPE(100, 7), NULL));
    CHECK_OK(launch(&second, "count", SHAPE(2, 3), NULL));
    void *address;
    int value = 0;
    CHECK_OK(cpu->ops->variable(cpu, first->loaded, "total", 0, &address));
    CHECK_OK(cpu->ops->copy(cpu, &value, address, sizeof value));
    CHECK(value == 700);
    CHECK_OK(cpu->ops->variable(cpu, second.loaded, "total", 0, &address));
    CHECK_OK(cpu->ops->copy(cpu, &value, address, sizeof value));
    CHECK(value == 6);
    CHECK_OK(cpu->ops->variable(cpu, second.loaded, "_ZL8constant", 0, &address));
    CHECK_ERROR(cpu->ops->copy(cpu, address, &value, sizeof value), KL_ERROR_DEVICE, "read-only");
    CHECK_ERROR(cpu->ops->variable(cpu, second.loaded, "count", 0, &address), KL_ERROR_NOT_FOUND,
                "no variable count");
    module_close(&second);
}

static void test_other_code_is_refused(const module *m) {
    kl_device *cpu = kl_cpu_device();
    void *loaded;
    CHECK_ERROR(cpu->ops->load(cpu, "text", 4, &loaded), KL_ERROR_FORMAT, "not an ELF file");
    CHECK_ERROR(cpu->ops->load(cpu, m->program.code, 100, &loaded), KL_ERROR_FORMAT,
                "not compiled for the cpu device");
    unsigned char cubin[64] = {0x7f, 'E', 'L', 'F', 2, 1, [18] = 190};
    CHECK_ERROR(cpu->ops->load(cpu, cubin, sizeof cubin, &loaded), KL_ERROR_FORMAT, "built cubin");
}

/* After many barriers, the calling thread's worker has a stack for each thread of a block. */
static void test_own_stacks(const module *m) {
    for (int i = 0; i < 2; i++)
        CHECK_OK(launch(m, "barriers", SHAPE(1, 210), NULL));
    test_faults(m);
    test_every_thread_runs_once(m);
    test_waiting(m);
}

int main(void) {
    struct sigaction before, after;
    sigaction(SIGSEGV, NULL, &before);
    for (int check = 0; check < 2; check++) {
        module m = module_of(kernels, check);
        test_faults(&m);
        test_every_thread_runs_once(&m);
        test_waiting(&m);
        test_own_stacks(&m);
        test_cooperative(&m);
        test_threads_and_fork(&m);
        if (check) {
            test_bounds(&m);
        } else {
            test_variables(&m);
            test_other_code_is_refused(&m);
        }
        module_close(&m);
    }
    sigaction(SIGSEGV, NULL, &after);
    CHECK(before.sa_handler == after.sa_handler);
    return 0;
}
