"""Checks on a GPU find each bad access with its line and its memory, and let right code run."""

import functools
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import kernlink, refused

import kernlink as kl

pytestmark = pytest.mark.gpu
FOLDER = Path(__file__).parent
FILES = {
    "gpu": FOLDER / "gpu.cu",
    "host": FOLDER / "host.cu",
    "strays": FOLDER.parent / "cpu/check/strays.cu",
    "idioms": FOLDER.parent / "cpu/check/idioms.cu",
}
ADD_ONE = "__global__ void add_one(int *o) { o[blockIdx.x * blockDim.x + threadIdx.x] += 1; }\n"


@functools.cache
def load(name, compiler="auto"):
    options = ["-DFOR_GPU", "-w"]
    return kl.load(FILES[name], device="cuda", check=True, compiler=compiler, options=options)


@functools.cache
def host():
    return kl.build([FILES["host"]], device="cuda", check=True)


def floats(count):
    return np.zeros(count, np.float32)


def ints(count):
    return np.zeros(count, np.int32)


def report_of(launch, *arguments):
    with pytest.raises(kl.DeviceError) as caught:
        launch(*arguments)
    kl.synchronize()  # the context is whole, and nothing is left to report
    return str(caught.value)


def assert_says(report, message, name):
    assert re.search(message, report, re.S), report
    number, text = re.search(rf"{name}\.cu:(\d+)\n    ([^\n]+)\n  fix: ", report).groups()
    assert FILES[name].read_text().splitlines()[int(number) - 1].strip() == text
    assert text.endswith("// here"), report


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
@pytest.mark.parametrize(
    "kernel, threads, arguments, message",
    [
        ("copy", 11, [floats(10), floats(99), 0, 0], r"block \(0, 0, 0\), thread \(10, 0, 0\): "
         "read of 4 bytes at index 10 is outside argument 1, from, which has 10 elements of 4 b"),
        ("copy", 8, [floats(99), floats(7), 0, 0], "write of 4 bytes at index 7 is outside "
         "argument 2, to, which has 7 elements"),
        ("copy", 1, [floats(1), floats(9), 0, -1], "index -1 is outside argument 2.*against 0"),
        ("copy", 1, [floats(1), floats(9), 2**40, 0], "index 1099511627776 is outside argument 1"),
        ("copy", 1, [floats(1), None, 0, 3], "address 0xc, through a null pointer.*argument 2"),
        ("copy", 1, [floats(1), floats(0), 0, 0], "argument 2, to"),
        ("vector", 3, [floats(8), floats(12)], "index 2 is outside argument 1, x, which has 2 "),
        ("atomic", 2, [ints(1), 1], "atomic update of 4 bytes at index 1 is outside argument 1"),
        ("swapped", 2, [floats(2), -1], "index -1 is outside argument 1, o,"),
        ("clears", 1, [ints(4), 17], "at index 4 is outside argument 1"),
        ("rows", 3, [floats((2, 4))], "index 11 is outside argument 1, o, which has 8 elements"),
        ("angles", 3, [floats(3), floats(2)], "index 2 is outside argument 2, cosines"),
        ("below_zero", 1, [ints(1), ints(1)], "4294967295 is outside.*unsigned"),
        ("in_function", 3, [ints(2)], "index 2 is outside argument 1, o,"),
        ("by_value", 2, [np.zeros(1, "V160"), ints(2)], "index 1 is outside argument 1, x,"),
        ("tile", 1, [ints(4), 4], "index 16 is outside the shared memory variable a, .* 16"),
        ("tile", 1, [ints(4), -1], "index -4 is outside the shared memory variable a,"),
        ("in_template", 5, [np.zeros(9, "i2")], "index 4 is outside the shared .* kept, which"),
        ("dynamic", 5, [ints(5)], "index 4 is outside the dynamic shared memory.*counts bytes"),
        ("variable", 4, [], "index 3 is outside the variable ns::table, which has 3 elements"),
        ("constant", 4, [ints(4)], "index 3 is outside the variable weights"),
        ("local", 1, [ints(9), 5], "index 4 is outside a local variable, which has 4 elements"),
        ("local_by_pointer", 1, [ints(1), 4], "index 4 is outside a local variable"),
        ("local_by_pointer", 1, [ints(1), -1], "index -1 is outside a local variable"),
        ("signed_index", 1, [np.zeros(9, "i1"), ints(1), 2**16, 2**15], "overflowed 32 bits"),
    ],
)  # fmt: skip
def test_a_stray_access_is_described(compiler, kernel, threads, arguments, message):
    launch = load("strays", compiler)[kernel][1, threads, 16]
    assert_says(report_of(launch, *arguments), message, "strays")


@pytest.mark.parametrize(
    "kernel, threads, right, wrong, message",
    [
        ("either", 1, [floats(2), floats(9), 3, 8], [floats(2), floats(9), 4, 8],
         "index 8 is outside argument 1, a,"),
        ("chosen_shared", 1, [ints(1), 1, 7], [ints(1), 0, 2], "2 is outside the shared .* small,"),
        ("bytes", 1, [np.zeros(9, "i1")] * 2 + [8], [np.zeros(9, "i1")] * 2 + [9],
         "index 9 is outside argument 1, x,"),
        ("unrolled", 1, [floats(8), floats(1)], [floats(7), floats(1)], "index 7 is outside"),
        ("chases", 1, [np.int32([1, 0]), ints(1)], [np.int32([1, 5]), ints(1)], "index 5 is"),
        ("scans", 1, [np.int32([0, 1]), ints(1)], [ints(2), ints(1)], "index 2 is outside"),
        ("guarded_in_asm", 8, [ints(3), ints(8), 3], [ints(3), ints(8), 4], "index 3 is outside"),
        ("copies_async", 8, [floats(3), floats(8), 3], [floats(3), floats(8), 4],
         "read of 4 bytes at index 3 is outside argument 1, x,"),
        ("copies_async", 9, None, [floats(9), floats(9), 9], "write .* 8 is outside .* staged"),
        ("adds_to_byte", 1, [np.zeros(7, "u1"), 6], [np.zeros(7, "u1"), 8], "8 is outside"),
        ("loads_rows", 32, [np.zeros(32, "u4"), 8], [np.zeros(32, "u4"), 16],
         "read of 16 bytes at index .* is outside the shared memory variable rows"),
        ("multiplies", 32, [np.ones(256, "f2"), floats(256), 16],
         [np.ones(256, "f2"), floats(256), 32], "read of 992 bytes at index 0 is outside"),
    ],
)  # fmt: skip
def test_only_the_wrong_launch_is_reported(kernel, threads, right, wrong, message):
    launch = load("gpu")[kernel][1, threads]
    if right:
        plain = [np.copy(x) if isinstance(x, np.ndarray) else x for x in right]
        kl.load(FILES["gpu"], device="cuda")[kernel][1, threads](*plain)
        launch(*right)
        assert all(map(np.array_equal, right, plain))
    assert_says(report_of(launch, *wrong), message, "gpu")


@pytest.mark.parametrize("how", range(3))
@pytest.mark.parametrize("wide, size", [("float4", 16), ("float2", 8)])
def test_a_misaligned_access_is_found(cupy, wide, size, how):
    launch, x = load("strays")[f"misaligned<{wide}>"][1, 1], cupy.zeros(16, "f4")
    launch(x, cupy.zeros(16, "f4"), how)
    report = report_of(launch, x[1:], cupy.zeros(16, "f4"), how)
    assert re.search(f"misaligned in argument 1, x.*a multiple of (8|{size})", report), report


def test_a_bad_access_does_not_happen_inside_a_pool(torch):
    whole = torch.zeros(20, device="cuda")
    launch = load("strays")["copy"][1, 20]
    assert "argument 2" in report_of(launch, torch.ones(20, device="cuda"), whole[:10], 0, 0)
    assert whole.tolist() == [1] * 10 + [0] * 10
    assert "index 10 is outside argument 1" in report_of(
        load("strays")["copy"][1, 1], whole[:10], whole[10:], 10, 0
    )
    launch(torch.full((20,), 2.0, device="cuda"), whole, 0, 0)
    assert whole.tolist() == [2] * 20


def test_a_pointer_in_memory_or_in_a_struct_is_held_to_its_array(cupy):
    x = cupy.zeros(100, "f4")[:10]
    table = cupy.array([x.data.ptr], "u8")
    view = np.array((10, x.data.ptr), np.dtype([("length", "i4"), ("items", "u8")], align=True))
    for kernel, holder in [("from_table", table), ("from_struct", view)]:
        load("gpu")[kernel][1, 1](x, holder, 9)
        report = report_of(load("gpu")[kernel][1, 1], x, holder, 10)
        assert_says(report, "index 10 is outside .*, which has 10 elements", "gpu")


def test_memory_that_is_no_argument_is_left_alone(cupy):
    x, other = cupy.ones(1, "f4"), cupy.zeros(10, "f4")
    load("gpu")["from_table"][1, 1](x, cupy.array([other.data.ptr], "u8"), 9)
    load("strays")["copy"][1, 1](x, kl.pointer(other.data.ptr), 0, 8)
    assert other[8:].tolist() == [1, 1]
    made, got = cupy.zeros(1, "i8"), ints(1)
    load("gpu")["allocates"][1, 1](made)
    load("gpu")["frees"][1, 1](kl.pointer(int(made[0])), got)
    assert got == 5


def test_right_arithmetic_on_pointers_raises_no_alarm(cupy):
    gpu, both = load("gpu"), cupy.arange(8, dtype="i4")
    gpu["reverses"][1, 4](both[:4], both[4:], 4)
    assert both.tolist() == [0, 1, 2, 3, 3, 2, 1, 0]
    a, b, got = cupy.zeros(4, "i1"), cupy.arange(4, dtype="i1"), cupy.zeros(1, "i1")
    gpu["rebases"][1, 1](a, b, got, 3)
    assert got[0] == 3
    gpu["aligns"][1, 1](cupy.zeros(40, "i1")[1:])
    for kernel, mask in [("shuffles", 1), ("swizzles", 4)]:
        gpu[kernel][1, 32](out := ints(32))
        assert out.tolist() == [i ^ mask for i in range(32)]


def test_a_function_may_get_a_pointer_from_outside_its_array():
    load("strays")["from_outside"][1, 1](ints(3) + 10, ints(3) + 20, out := ints(1), 3)
    assert out[0] == 48


@pytest.mark.parametrize("kernel", re.findall(r"^KERNEL\((\w+)", FILES["idioms"].read_text(), re.M))
def test_a_working_idiom_raises_no_alarm(kernel):
    x, out = np.random.default_rng(0).integers(1, 9, 512, np.int32), ints(520)
    load("idioms")[kernel].configure(4, 128, 512, cooperative=kernel == "grid_barrier")(x, out)
    assert out[0] == x.sum()


def test_a_thread_with_a_bad_access_still_meets_the_others():
    launch = load("gpu")["then_waits"].configure(4, 32, cooperative=True)
    assert_says(report_of(launch, floats(100)), r"block \(3, 0, 0\)", "gpu")


@pytest.mark.parametrize("count", [3, 7])
def test_a_load_that_the_compiler_has_widened_is_no_bug(count):
    kernel = load("gpu")[f"sums_few<{count}>"]
    kernel[1, count, 4 * count](out := ints(count))
    assert set(out) == {sum(range(count))}
    assert "outside the dynamic" in report_of(kernel[1, count - 1, 4 * count - 4], ints(count))


@pytest.mark.parametrize("align, is_linked", [(128, False), (1024, False), (1024, True)])
@pytest.mark.parametrize("how", ["compile", pytest.param("build", marks=pytest.mark.nvcc)])
def test_dynamic_shared_memory_keeps_its_alignment(tmp_path, how, align, is_linked):
    (other := tmp_path / "other.cu").write_text(ADD_ONE)
    paths = [FOLDER / "aligned.cu", *[other] * is_linked]
    make = kl.load if how == "compile" else kl.build
    for check in False, True:
        kernel = make(paths, device="cuda", check=check, defines={"ALIGN": align})["k"]
        kernel[1, 1024, 4096](out := ints(3))
        assert out[0] % align == 0 and out[1] == 1023 + 7 + 8 + 9
    assert "1023 is outside the dynamic" in report_of(kernel[1, 1024, 4092], ints(3))


def test_blocks_that_wait_for_each_other_still_fit_at_once(torch):
    gpu = torch.cuda.get_device_properties(0)
    blocks = gpu.multi_processor_count * (gpu.max_threads_per_multi_processor // 256)
    launch = load("gpu")["meets"].configure(blocks, 256, cooperative=True)
    launch(ints(1), floats(blocks * 256), y := floats(blocks * 256))
    assert y.all()


def test_a_kernel_that_a_bad_read_keeps_running_is_reported():
    script = (
        "import kernlink as kl, numpy as np\n"
        "source = '__global__ void k(const int *step, int *o) {"
        "    for (int p = 0, by = step[1]; p < 9; p += by) __nanosleep(99), *o = p; }'\n"
        "kl.compile(source, check=True)['k'][1, 1](np.ones(1, 'i4'), np.ones(1, 'i4'))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as child:
        said = child.stderr.readline()
        child.kill()
    assert b"index 1 is outside argument 1, step," in said


def test_the_largest_block_still_fits():
    plain = kl.load(FILES["gpu"], device="cuda")["has_many"]
    checked = load("gpu")["has_many"]
    assert checked.usage().max_threads == plain.usage().max_threads
    checked[1, checked.usage().max_threads](*(floats(2048) for _ in range(4)), 2)


def test_recursion_and_pointers_to_functions_work_as_without_checks():
    results = []
    for module in kl.load(FILES["gpu"], device="cuda"), load("gpu"):
        module["recurses"][1, 1](np.int32([*range(1, 20), -1, 0]), depth := ints(1))
        module["calls_indirectly"][1, 1024](x := floats(1044) + 1)
        module["has_few"][1, 1024](y := floats(1044) + 1)
        results.append((depth[0], x[-1], y[-1]))
    assert results[0] == results[1]


def test_a_whole_grid_of_bad_accesses_ends(cupy):
    launch = kl.compile(ADD_ONE, device="cuda", check=True)["add_one"][2**18, 256]
    assert "is outside argument 1, o," in report_of(launch, cupy.zeros(1, "i4"))


def test_all_of_constant_memory_may_be_taken():
    source = "__constant__ int big[16384]; __global__ void k(int *o, int i) { o[i] = big[i]; }"
    launch = kl.compile(source, device="cuda", check=True)["k"][1, 1]
    assert "index 1 is outside argument 1, o," in report_of(launch, ints(1), 1)


def test_linked_sources_and_late_templates_are_checked(tmp_path):
    (a := tmp_path / "a.cu").write_text(
        "static __device__ int own = 1; __device__ int get(const int *, int);\n"
        "template <int N> __global__ void k(int *o) { *o = get(o, N) + own++; }"
    )
    (b := tmp_path / "b.cu").write_text(
        "static __device__ int own = 10;\n__device__ int get(const int *x, int i) {\n"
        "return x[i] + own++; }"
    )
    module = kl.load([a, b], device="cuda", check=True, names=["k<0>"])
    module["k<0>"][1, 1](out := ints(1))
    module["k<1>"][1, 1](more := ints(2))
    assert (out[0], more[0]) == (11, 13)
    assert "b.cu:3\n" in report_of(module["k<1>"][1, 1], ints(1))


def test_the_variable_turns_it_on_and_a_pickle_keeps_it(monkeypatch):
    monkeypatch.setenv("KERNLINK_CHECK", "1")
    module = kl.compile(f"__device__ int state;\n{ADD_ONE}", device="cuda")
    monkeypatch.delenv("KERNLINK_CHECK")
    report = report_of(pickle.loads(pickle.dumps(module))["add_one"][1, 5], ints(4))
    assert f"at <source>:2\n    {ADD_ONE}" in report


def test_threads_and_streams_keep_their_own_bounds(torch):
    kernel = kl.compile(ADD_ONE, device="cuda", check=True)["add_one"]

    def work(length):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(length, dtype=torch.int32, device="cuda")
            for _ in range(50):
                kernel[1, length](x)
                with refused(f"has {length} elements", error=kl.DeviceError):
                    kernel[1, length + 1](x)
            return x.tolist() == [100] * length

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(2, 10)))


def test_a_graph_is_checked(cupy):
    kernel, x = kl.compile(ADD_ONE, device="cuda", check=True)["add_one"], cupy.zeros(4, "i4")
    with kl.Graph() as graph:
        kernel[1, 4](x)
        kernel[1, 5](x)
    assert "index 4 is outside" in report_of(graph.replay)


def test_another_librarys_graph_is_checked(torch):
    kernel = kl.compile(ADD_ONE, device="cuda", check=True)["add_one"]
    whole, graph = torch.zeros(8, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel[1, 8](whole)
        kernel[1, 5](whole[:4])
    for _ in range(2):
        graph.replay()
        assert "in a replay of a graph: kernel add_one" in report_of(kl.synchronize)
    assert whole.tolist() == [4] * 4 + [2] * 4


def test_operations_and_operators_are_checked(torch):
    shifted = kl.elementwise("float a, float *x", "float y", "y = a + x[i + 1]", check=True)
    x = torch.ones(10, device="cuda")
    assert "index 10 is outside the array x" in report_of(shifted, x, x)
    twice = kl.elementwise("float x", "float y", "y = 2 * x", check=True, device="cuda")
    assert twice(np.arange(9, dtype="f4")[::-2]).tolist() == [16, 12, 8, 4, 0]


def test_a_fault_leads_to_its_line(tmp_path, monkeypatch):
    (script := tmp_path / "script.py").write_text(
        "import kernlink as kl, numpy as np\n"
        "source = '__global__ void k(float *x) {\\n x[1ll << 40] = 1;\\n}'\n"
        "kl.compile(source)['k'][1, 1](np.ones(1, 'f4'))"
    )
    said = subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    assert "run it again with KERNLINK_CHECK=1" in said
    monkeypatch.setenv("KERNLINK_CHECK", "1")
    said = subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    assert "at <source>:2\n    x[1ll << 40] = 1;" in said


@pytest.mark.nvcc
class TestHostCode:
    def test_it_is_held_to_the_arrays_of_the_call(self, torch):
        whole = torch.zeros(20, device="cuda")
        report = report_of(host()["fill_given"], whole[:10], 11)
        assert_says(report, r"in fill_given.*fill<float>.*10 is outside argument 1, out,", "host")
        assert whole.tolist() == [1] * 10 + [0] * 10
        host()["fill_between"](whole[:10], whole[10:], 10)
        assert whole.tolist() == [3] * 10 + [4] + [0] * 9

    @pytest.mark.parametrize("way", [0, 1, 3, 4])
    def test_it_is_held_to_its_own_allocations(self, way):
        assert host()["fill_own"](10, 10 - (way == 4), way) == 1
        report = report_of(host()["fill_own"], 10, 11 - (way == 4), way)
        assert_says(report, "index 10 is outside .*, which has 10 elements", "host")

    def test_an_overrun_into_a_neighbour_is_found(self, torch):
        whole = torch.zeros(30, device="cuda")
        before, x, after = whole.split(10)
        report = report_of(host()["fill_in_struct"], x, before, after, 11)
        assert_says(report, "index 10 is outside .*, which has 10 elements", "host")
        assert not after.any()
        host()["fill_among_others"](64)
        assert_says(report_of(host()["fill_among_others"], 65), "128 is outside", "host")

    def test_a_freed_allocation_is_not_taken_for_the_next_one_there(self, cupy):
        size = 2**25
        address, memory = host()["allocate_and_free"](size), cupy.cuda.Memory(size + 1)
        if memory.ptr != address:
            pytest.skip("the driver gave another address")
        x = cupy.ndarray(10, "f4", cupy.cuda.MemoryPointer(memory, 0))
        assert_says(report_of(host()["fill_given"], x, 11), "index 10 is outside", "host")

    def test_a_conditional_nodes_body_is_checked(self, torch):
        with pytest.warns(kl.CompileWarning, match="from cudaGraphAddNode, .* is unchecked"):
            fill_if = kl.build([FOLDER / "conditional.cu"], device="cuda", check=True)["fill_if"]
        x = torch.zeros(10, device="cuda")
        torch.cuda.synchronize()
        assert fill_if(x, 10) == 0 and x.all()
        assert "index 10 is outside" in report_of(fill_if, x, 11)

    def test_freed_memory_is_found(self):
        assert_says(report_of(host()["fill_own"], 10, 1, 2), "is in freed memory", "host")

    def test_its_kernels_are_checked_from_python_too(self):
        for kernel, x in [("fill<float>", floats(3)), ("fill<int>", ints(3))]:
            assert_says(report_of(host()[kernel][1, 4], x, 1), "index 3 is outside", "host")

    def test_a_program_ends_at_its_first_finding(self):
        command = ["run", "--check", "--device", "cuda", FILES["host"], "-DPROGRAM", "--"]
        assert kernlink(*command, 10).stdout == "before\n1\n"
        done = kernlink(*command, 11, status=1)
        assert done.stdout == "before\n"
        assert_says(done.stderr, "kernlink: kernel fill<float>.*index 10 is outside", "host")

    @pytest.mark.frameworks
    def test_an_extension_is_held_to_its_tensors(self, torch, monkeypatch):
        from kernlink.torch import load_inline

        monkeypatch.setenv("KERNLINK_CHECK", "1")
        source = """__global__ void twice(const float *x, float *y) {
            y[threadIdx.x] = 2 * x[threadIdx.x];
        }
        torch::Tensor run(torch::Tensor x, int length, int count) {
            auto y = torch::empty({length}, x.options());
            twice<<<1, count>>>(x.data_ptr<float>(), y.data_ptr<float>());
            return y;
        }"""
        declaration = "torch::Tensor run(torch::Tensor x, int length, int count);"
        run = load_inline("checked", declaration, source, functions=["run"]).run
        x = torch.ones(10, device="cuda")
        with refused("index 10 is outside argument 1, x,", "2 * x[", error=RuntimeError):
            run(x, 11, 11)
        with refused("index 9 is outside argument 2, y,", error=RuntimeError):
            run(x, 9, 10)
        assert run(x, 10, 10).tolist() == [2] * 10
