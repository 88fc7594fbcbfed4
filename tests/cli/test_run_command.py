"""kernlink run: whole programs, which print the same on both devices."""

import os
import platform
import shutil
import signal
import subprocess

import pytest
from helpers import count_gpus, find_command, write_files


def run(folder, *arguments, stdin="", **environment):
    return subprocess.run(
        [find_command(), "run", *map(str, arguments)],
        cwd=folder,
        input=stdin,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=200,
    )


def write(folder, files):
    return [path.name for path in write_files(folder, files)]


LAUNCHES = r"""
#include <stdio.h>
#include <type_traits>
__device__ int seen[16];
__constant__ int offset;
__managed__ int total = 5;
template <class T> __device__ T limit;

__host__ __device__ const char *side() {
#ifdef __CUDA_ARCH__
    return "device";
#else
    return "host";
#endif
}

struct Pair { char c; double d; };
namespace outer { namespace {
template <int N, class T> __global__ void scaled(int slot, T x) { seen[slot] = N * x; }
} }
template <class T>
__global__ typename std::enable_if<(sizeof(T) > 2)>::type wide(T x) { seen[3] = x; }
template <class... A> __global__ void summed(A... a) { seen[4] = (a + ...); }
__global__ void shapes(int, Pair p, float rows[], int (*const grid)[2], int last = 7) {
    seen[5] = p.c + p.d + (rows == nullptr) + (grid == nullptr) + last;
}
__global__ void plain(int slot) { seen[slot] = gridDim.y * 100 + blockDim.x + offset; }
__global__ void plain(float) { seen[7] = limit<short>; }
extern "C" __global__ void speak(void) {
    printf("%s %s\n", side(), __FILE__);
    atomicAdd(&total, 1);
}
int nested() {
    plain<<<1, 8>>>(8);
    return 9;
}
struct Table { void (*kernel)(int); };

int main() {
    int one = 1;
    short most = 77;
    cudaMemcpyToSymbol(offset, &one, sizeof one);
    cudaMemcpyToSymbol(limit<short>, &most, sizeof most);
    outer::scaled<1 << 2><<<1, 1>>>(0, 2.5f);
    if (one) ::outer::scaled<(3 > 2), int> << <1, 1 >> > (1, 11);
    else plain<<<1, 1>>>(1);
    for (int i = 0; i < 1; i++) plain<<<dim3{1, 2}, 64 >> 1>>>(2);
    wide<<<1, 1>>>(33L);
    summed<<<1, 1>>>(1, 2.0, 'a');
    shapes<<<1, 1>>>(0, {1, 20.0}, nullptr, nullptr);
    Table table = {plain}, *p = &table;
    p->kernel<<<1, 6>>>(6);
    plain<<<1, 1>>>(0.f);
    (*table.kernel)<<<1, 9>>>(nested());
    total *= 2;
    speak<<<1, 1>>>();
    printf("%s %s\n", side(), __FILE__);
    int got[16];
    cudaMemcpyFromSymbol(got, seen, sizeof got);
    for (int i = 0; i < 10; i++) printf("%d ", got[i]);
    printf("total %d, error %d\n", total, cudaGetLastError());
}
"""


@pytest.mark.parametrize("compiler", [None, "g++", "clang++"])
def test_launches_are_written_in_many_ways(tmp_path, device, compiler):
    if compiler and (device == "cuda" or not shutil.which(compiler)):
        pytest.skip(f"needs {compiler} and the cpu device")
    sources = write(tmp_path, {"a.cu": LAUNCHES})
    done = run(tmp_path, "--device", device, *sources, **({"CXX": compiler} if compiler else {}))
    assert (done.returncode, done.stderr) == (0, "")
    assert (
        done.stdout
        == "host a.cu\ndevice a.cu\n10 11 233 33 100 30 107 77 109 110 total 11, error 0\n"
    )


SEVERAL = {
    "shared.cuh": """
static __device__ int mine = 1;
static __global__ void bump(int *out) { *out = mine += STEP * WHO; }
template <class T> __global__ void fill(T *out) { *out = sizeof(T); }
template <class F> __global__ void apply(F f) { f(); }
extern __device__ int common;
__device__ int twice(int x);
extern "C" { static __global__ void sign(int *out) { *out = WHO; } }
""",
    "system/vendor.cuh": """
template <class T> __global__ void negate(T *x) { *x = -*x; }
inline void launch_negate(int *x) { negate<<<1, 1>>>(x); }
""",
    "a.cu": """
#define WHO 10
#include "shared.cuh"
__device__ int common = 21;
__global__ void linked(int *out) { *out = twice(common); }
void first(int *out) {
    int hundred = 100;
    cudaMemcpyToSymbol(mine, &hundred, sizeof hundred);
    bump<<<1, 1>>>(out);
    linked<<<1, 1>>>(out + 1);
    fill<<<1, 1>>>(out + 2);
    sign<<<1, 1>>>(out + 7);
}
""",
    "b.cu": """
#define WHO 20
#include "shared.cuh"
#include <vendor.cuh>
__device__ int twice(int x) { return 2 * x; }
void second(int *out) {
    char small = 3;
    double large = 4;
    bump<<<1, 1>>>(out);
    apply<<<1, 1>>>([=] __device__() { out[1] = small * 10 + large + common; });
    apply<<<1, 1>>>([=] __device__() { out[2] = large * 10 + small; });
    fill<<<1, 1>>>(out + 3);
    sign<<<1, 1>>>(out + 5);
    launch_negate(out + 5);
}
""",
    "plain.c": """
#include <cuda_runtime_api.h>
int *allocate(void) { void *p; cudaMallocManaged(&p, 64, cudaMemAttachGlobal); return p; }
""",
    "main.cpp": """
#include <cuda_runtime.h>
#include <iostream>
extern "C" int *allocate();
void first(int *), second(int *);
int main(int count, char **words) {
    int *out = allocate(), status;
    first(out);
    second(out + 3);
    cudaDeviceSynchronize();
    for (int i = 0; i < 9; i++) std::cout << out[i] << ' ';
    for (int i = 0; i < count; i++) std::cerr << '[' << words[i] << ']';
    std::cin >> status;
    return status;
}
""",
}


def test_a_program_of_several_sources_has_the_streams_arguments_and_status(tmp_path, device):
    sources = write(tmp_path, SEVERAL)
    options = ["-D", "STEP=2", "-O2", "-arch=sm_80", "--extended-lambda", "-lcudart", "-lm"]
    options += ["-isystem", "system"]
    done = run(tmp_path, *sources, *options, "--device", device, "--", "-x", "a b", stdin="3")
    assert (done.returncode, done.stderr) == (3, "[./a][-x][a b]")
    assert done.stdout == "120 42 4 41 55 43 4 10 -20 "


def test_each_source_may_define_the_same_device_variable(tmp_path, device):
    files = {
        "k.cuh": """
__constant__ alignas(16) int n;
#if !defined(_OPENMP) || !defined(__SSE4_2__) && defined(__x86_64__)
#error the flags of the host compiler set these
#endif
static __global__ void show() { printf("%d ", n); }
static void set(int to) { cudaMemcpyToSymbol(n, &to, sizeof to); }
""",
        "a.cu": '#include "k.cuh"\nvoid other(); int main() { set(1); other(); show<<<1, 1>>>();'
        "cudaDeviceSynchronize(); }",
        "b.cu": '#include "k.cuh"\nvoid other() { set(2); show<<<1, 1>>>(); }',
    }
    flags = "-Xcompiler=-fopenmp" + ",-msse4.2" * (platform.machine() == "x86_64")
    done = run(tmp_path, "--device", device, "-include", "stdio.h", flags, *write(tmp_path, files))
    assert (done.stdout, done.stderr) == ("2 1 ", "")


def test_a_header_of_the_users_comes_before_cudas_and_a_toolkits_does_not(tmp_path):
    files = {
        "own/mma.h": "#define MINE 7",
        "toolkit/cuda_runtime.h": "#error the real one",
        "a.cu": "#include <cuda_runtime.h>\n#include <mma.h>\nint main() { return MINE; }",
    }
    done = run(tmp_path, "--device=cpu", "-Itoolkit", "-Iown", *write_files(tmp_path, files))
    assert (done.returncode, done.stderr) == (7, "")


CLASSES = r"""
#include <stdio.h>
#include <memory>
#include <vector>
struct Buffer {
    int *data;
    std::vector<int> mirror{1};
    bool owns = true;
    Buffer() { cudaMallocManaged(&data, 32); }
    Buffer(const Buffer &other) : data(other.data), owns(false) { printf("copy "); }
    ~Buffer() { if (owns) cudaFree(data), printf("freed"); }
};
struct Assigned {
    float x;
    Assigned &operator=(const Assigned &) { return *this; }
};
__global__ void fill(char c, Buffer b, Assigned a, volatile int n, int &sum) {
    b.data += threadIdx.x;
    __syncthreads();
    *b.data = c + a.x + n + threadIdx.x;
    atomicAdd(&sum, 10);
}
extern "C" __global__ void write(int *to) {
    extern __shared__ int whole[];
    *to = whole[12287] = 3;
}
int read = 4, close;
namespace { static __constant__ int hidden; __managed__ int shared = 1; }
template <class T> static __constant__ T typed;
__constant__ const int table[2] = {};
__global__ void gather(int *to, int i) { *to = hidden + typed<int> + table[i] + shared++; }
int main() {
    Buffer b;
    int values[] = {100, 2000};
    b.data[2] = 0;
    fill<<<1, 2>>>(1, b, {2}, read, b.data[2]);
    write<<<1, 1, 49152>>>(b.data + 3);
    cudaMemcpyToSymbol(hidden, values, 4);
    cudaMemcpyToSymbol(typed<int>, values, 4);
    cudaMemcpyToSymbol(table, values, 8);
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
    gather<<<1, 1>>>(b.data + 4, 1);
    cudaStreamEndCapture(cudaStreamPerThread, &graph);
    cudaGraphInstantiateWithFlags(&runnable, graph, 0);
    for (int i = 0; i < 2; i++) cudaGraphLaunch(runnable, 0);
    cudaDeviceSynchronize();
    cudaStreamAttachMemAsync(0, b.data, 0, cudaMemAttachSingle);  // the legacy stream refuses this
    for (int i = 0; i < 5; i++) printf("%d ", b.data[i]);
    printf("%d %d ", shared, cudaGetLastError());
}
"""


def test_classes_references_and_private_variables_reach_a_kernel(tmp_path, device):
    sources = write(tmp_path, {"a.cu": CLASSES})
    done = run(tmp_path, "--device", device, "-w", "--default-stream", "per-thread", *sources)
    assert (done.stdout, done.stderr) == ("copy 7 8 20 3 2202 3 0 freed", "")


def test_a_launch_of_a_host_function_fails(tmp_path):
    source = "void f() {}\nint main() { f<<<1, 4>>>(); return cudaDeviceSynchronize() != 0; }"
    done = run(tmp_path, "--device=cpu", *write(tmp_path, {"a.cu": source}))
    assert done.returncode == 1
    assert "fix: declare it __global__" in done.stderr


def test_a_second_run_is_cached_until_a_header_changes(tmp_path):
    source = '#include "n.h"\n__global__ void k() { printf("%d", N); }\n'
    source += "int main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); abort(); }"
    write(tmp_path, {"a.cu": "#include <stdio.h>\n" + source, "n.h": "#define N 1"})
    os.utime(tmp_path / "n.h", (1, 1))
    first, second = (run(tmp_path, "a.cu", "--verbose", KERNLINK_DEVICE="cpu") for _ in range(2))
    assert first.stdout == second.stdout == "1"
    assert second.returncode == -signal.SIGABRT
    assert second.stderr == "# the program is in the cache, so there is nothing to run\n"
    shutil.rmtree(first.stderr.splitlines()[0].split(" stay in ")[1])
    write(tmp_path, {"n.h": "#define N 22"})
    done = run(tmp_path, "a.cu")
    assert done.stdout == "22"
    if not count_gpus():
        assert done.stderr.startswith("kernlink: running on the cpu device, because ")
        assert done.stderr.count("\n") == 1


def test_without_a_gpu_cuda_does_not_fall_back(tmp_path):
    write(tmp_path, {"a.cu": "int main() {}"})
    done = run(tmp_path, "--device", "cuda", "a.cu", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1
    assert "cannot use a GPU" in done.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int main() { cudaGraphDebugDotPrint(0, 0, 0); }", "cudaGraphDebugDotPrint"),
        ("__global__ void k() {}", "fix: list the source that has main"),
        ("template <class T> __managed__ T x; int main() {}", "__managed__ variable template"),
        (
            "int n = 1; __global__ void k(int *x) { *x = n; } int main() { n++; k<<<1, 1>>>(0); }",
            "device code uses n and that is a host variable",
        ),
        (
            "template <int N> __global__ void k() {}\nint main() {\n"
            "#ifndef __CUDA_ARCH__\nk<1><<<1, 1>>>();\n#endif\n}",
            "kernel k<1> is not in the device code",
        ),
    ],
)
def test_a_program_that_cannot_run_on_the_cpu_says_why(tmp_path, source, message):
    done = run(tmp_path, "--device=cpu", *write(tmp_path, {"a.cu": source}))
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "expected a source"),
        (["a.cu", "--device"], "--device needs a value"),
        (["a.cu", "--device", "tpu"], "expected cuda, cuda:N or cpu"),
        (["a.cu", "-o", "a"], "leave out -o"),
        (["a.cu", "-I", "--", "x"], "-I needs a value"),
        (["a.cu", "1024"], "arguments go after --"),
    ],
)
def test_misuse_is_explained(tmp_path, arguments, message):
    write(tmp_path, {"a.cu": "int main() {}"})
    done = run(tmp_path, *arguments)
    assert done.returncode == 2
    assert message in done.stderr
