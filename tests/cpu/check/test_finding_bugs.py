"""The checks inside kernels find each bug with its line and its memory, and let right code run."""

import functools
import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import find_command

import kernlink as kl

FOLDER = Path(__file__).parent


@functools.cache
def load(name, compiler, check):
    with mock.patch.dict(os.environ, CXX=compiler):
        return kl.load(FOLDER / f"{name}.cu", device="cpu", check=check)


@pytest.fixture(params=["clang++", "g++"])
def compiler(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.fixture(params=[None, True], ids=["default", "check"])
def strays(request, compiler):
    return load("strays", compiler, request.param)


def needs_clang(compiler):
    if compiler != "clang++":
        pytest.skip("g++ does not tell where an address came from")


def floats(count):
    return np.zeros(count, np.float32)


def ints(count):
    return np.zeros(count, np.int32)


def report_of(launch, *arguments):
    with pytest.raises(kl.DeviceError) as caught:
        launch(*arguments)
    return str(caught.value)


def assert_quotes(report, name, *marks):
    """Each place is followed by the text that the file has there, and those have these marks."""
    lines = (FOLDER / f"{name}.cu").read_text().splitlines()
    quoted = re.findall(rf"{name}\.cu:(\d+)[^\n]*\n    ([^\n]+)", report)
    assert [lines[int(number) - 1].strip() for number, _ in quoted] == [text for _, text in quoted]
    assert sorted(text.split("// ")[-1] for _, text in quoted) == sorted(marks), report
    assert "\n  fix: " in report


@pytest.mark.parametrize(
    "kernel, threads, arguments, thread, message",
    [
        ("copy", 11, [floats(10), floats(99), 0, 0], 10, "read of 4 bytes at index 10 is outside "
         "argument 1, from, which has 10 elements of 4 bytes"),
        ("copy", 11, [floats(99), floats(7), 0, 0], 7, "write of 4 bytes at index 7 is outside "
         "argument 2, to, which has 7 elements"),
        ("copy", 1, [floats(1), floats(9), 0, -1], 0, "index -1 is outside argument 2.*against 0"),
        ("copy", 1, [floats(1), floats(9), 2**40, 0], 0, "1099511627776 is outside|far outside"),
        ("copy", 1, [floats(1), None, 0, 3], 0, "address 0xc, through a null pointer"),
        ("copy", 1, [floats(1), floats(0), 0, 0], 0, "argument 2, to, which has 0 elements"),
        ("vector", 3, [floats(8), floats(12)], 2, "index 2 is outside argument 1, x, which has 2 "),
        ("atomic", 2, [ints(1), 1], 1, "atomic update of 4 bytes at index 1 is outside argument 1"),
        ("swapped", 2, [floats(2), -1], 1, "index -1 is outside argument 1, o,"),
        ("clears", 1, [ints(4), 17], 0, "write of 17 bytes at index 0 is outside argument 1"),
        ("rows", 3, [floats((2, 4))], 2, "index 11 is outside argument 1, o, which has 8 elements"),
        ("angles", 3, [floats(3), floats(2)], 2, "index 2 is outside argument 2, cosines"),
        ("below_zero", 1, [ints(1), ints(1)], 0, "4294967295 is outside.*unsigned|far outside"),
        ("in_function", 3, [ints(2)], 2, "index 2 is outside argument 1, o,"),
        ("tile", 4, [ints(4), 4], 0, "index 16 is outside the shared memory variable a, .* 16"),
        ("tile", 4, [ints(4), -1], 0, "index -4 is outside the shared memory variable a,"),
        ("in_template", 5, [np.zeros(9, "i2")], 4, "index 4 is outside the shared .* kept, which"),
        ("dynamic", 5, [ints(5)], 4, "index 4 is outside the dynamic shared memory.*counts bytes"),
        ("variable", 4, [], 3, "index 3 is outside the variable ns::table, which has 3 elements"),
    ],
)  # fmt: skip
def test_a_stray_access_is_described(strays, kernel, threads, arguments, thread, message):
    report = report_of(strays[kernel][1, threads, 16], *arguments)
    assert f"in block (0, 0, 0), thread ({thread}, 0, 0): " in report
    assert re.search(message, report, re.S), report
    assert_quotes(report, "strays", "here")


@pytest.mark.parametrize("check", [None, True])
def test_a_struct_is_passed_from_outside_its_array(compiler, check):
    if check and compiler == "g++":
        pytest.skip("g++ has no hook for it under check=True")
    launch = load("strays", compiler, check)["by_value"][1, 2]
    assert "index 1 is outside argument 1, x," in report_of(launch, np.zeros(1, "V160"), ints(2))


def test_a_stray_write_does_not_happen_and_the_module_goes_on(strays):
    whole = floats(20)
    assert "argument 2" in report_of(strays["copy"][1, 20], floats(20) + 1, whole[:10], 0, 0)
    assert whole.tolist() == [1] * 10 + [0] * 10
    strays["copy"][1, 20](floats(20) + 2, whole, 0, 0)
    assert whole.tolist() == [2] * 20


def test_the_first_of_many_faulty_blocks_is_reported(strays):
    report = report_of(strays["copy"][(50, 50), (1, 3)], floats(1), floats(1), 1, 0)
    assert "in block (0, 0, 0), thread (0, 0, 0)" in report


def test_an_access_may_not_skip_into_the_next_array(strays, compiler):
    needs_clang(compiler)
    x, y = floats((2, 8))
    assert "index 8 is outside argument 1, from" in report_of(strays["copy"][1, 1], x, y, 8, 0)
    assert "index 3 is outside the variable weights" in report_of(strays["constant"][1, 4], ints(4))


@pytest.mark.parametrize("check", [None, True])
def test_a_local_array_is_overrun(compiler, check):
    if not check:
        needs_clang(compiler)
    local = load("strays", compiler, check)["local"][1, 1]
    local(ints(9), 4)
    report = report_of(local, ints(9), 5)
    named = " is outside the local variable kept, which has 4 elements"
    assert (named if compiler == "clang++" else "outside a local variable") in report
    assert_quotes(report, "strays", "here")


@pytest.mark.parametrize("index", [-1, 4])
def test_a_local_array_is_overrun_through_a_pointer(compiler, index):
    needs_clang(compiler)
    launch = load("strays", compiler, True)["local_by_pointer"][1, 1]
    launch(ints(1), 3)
    assert f"index {index} is outside the local variable kept" in report_of(launch, ints(1), index)


def test_an_index_that_wraps_below_zero(strays):
    x = np.zeros((2100, 1 << 20), np.int8)  # its pages are never touched
    report = report_of(strays["signed_index"][1, 1], x, ints(1), 2099, 1 << 20)
    assert "has overflowed 32 bits in argument 1, x" in report
    assert f"it should be {(2099 << 20) + 5}" in report
    assert_quotes(report, "strays", "here")


def test_an_index_that_wraps_into_the_array(compiler):
    needs_clang(compiler)
    module, x, out = load("strays", compiler, True), np.zeros((4100, 1 << 20), np.int8), ints(1)
    x[4099, 5] = 9
    for kernel in ("signed_index", "unsigned_index", "narrowed_index"):
        report = report_of(module[kernel][1, 1], x, out, 4099, 1 << 20)
        assert f"index {(3 << 20) + 5} has overflowed 32 bits" in report
        assert f"it should be {(4099 << 20) + 5}" in report
    module["unsigned_index"][1, 1](x, out, 4095, 1 << 20)
    module["wide_index"][1, 1](x, out, 4099, 1 << 20)
    assert out[0] == 9


@pytest.mark.parametrize("how", range(3))
@pytest.mark.parametrize("wide, size", [("float2", 8), ("float4", 16)])
def test_a_misaligned_vector(compiler, wide, size, how):
    launch, x = load("strays", compiler, True)[f"misaligned<{wide}>"][1, 1], floats(12)
    launch(x[size // 4 :], floats(4), how)
    report = report_of(launch, x[1:], floats(4), how)
    assert re.search(f"index 0 is misaligned in argument 1, x, .* a multiple of {size}\n", report)
    assert_quotes(report, "strays", "here")


def test_a_misaligned_row_of_a_shared_tile(compiler):
    module = load("strays", compiler, True)
    module["padded_tile"][1, 1](floats(4), floats(2))
    report = report_of(module["padded_tile"][1, 2], floats(4), floats(2))
    assert (
        "byte 132 is misaligned in the shared memory variable tile, which has 264 bytes" in report
    )
    assert_quotes(report, "strays", "here")


def test_an_overrun_that_the_optimiser_would_remove(strays, compiler):
    needs_clang(compiler)
    assert "index 3 is outside the local variable kept" in report_of(
        strays["unrolled"][1, 1], ints(1)
    )


def test_names_need_not_be_ascii(strays):
    assert re.search("outside argument 1, größe,", report_of(strays["straße"][1, 1], ints(0), 0))


def test_a_pointer_may_be_made_of_integers(strays, compiler):
    needs_clang(compiler)
    target, out = ints(1) + 7, ints(1)
    strays["from_halves"][1, 1](np.array([target.ctypes.data], np.uint64).view(np.uint32), out)
    assert out[0] == 7


def test_memory_of_unknown_size_is_trusted(strays):
    rows = [ints(1000) for _ in range(200)]
    table = np.array([row.ctypes.data for row in rows], np.uint64)
    strays["indirect"][1, 200](kl.pointer(table.ctypes.data))
    assert [row[999] for row in rows] == list(range(200))
    source, out = floats(5000) + 1, floats(32)
    strays["copy"][1, 32](kl.pointer(source.ctypes.data), out, 4000, 0)
    assert out.all()
    assert "argument 2" in report_of(
        strays["copy"][1, 33], kl.pointer(source.ctypes.data), out, 0, 0
    )
    rows, sums = np.arange(10**6, 10**6 + 100000).reshape(2, -1), np.zeros(2, np.int64)
    table = np.array([row.ctypes.data for row in rows], np.uint64)
    strays["long_rows"][1, 2](kl.pointer(table.ctypes.data), sums)
    assert sums.tolist() == rows.sum(1).tolist()
    numbers = ints(50)
    strays["heap"][1, 50](numbers)
    assert numbers.tolist() == list(range(50))


@pytest.mark.parametrize("place", [0, 8, 16, 24])
def test_an_array_may_lie_beside_or_inside_memory_of_unknown_size(strays, compiler, place):
    if place > 16:
        needs_clang(compiler)
    pool = np.arange(64, dtype=np.int32)
    view = np.array((pool[16:].ctypes.data, 48), [("data", "u8"), ("size", "i8")])[()]
    strays["in_struct"][1, 8](view, pool[place : place + 8])
    assert pool[place : place + 8].tolist() == list(range(63, 55, -1))
    strays["remember"][1, 1](pool[40:])
    strays["recall"][1, 8](pool[place : place + 8])
    assert pool[place : place + 8].tolist() == list(range(40, 48))


def test_a_pointer_may_start_outside_its_array(strays):
    (x, y), out = np.arange(16, dtype=np.int32).reshape(2, 8), ints(1)
    strays["from_outside"][1, 1](x, y, out, 8)
    assert out[0] == 7 + 8 + 4 + 8 + 1 + 5


def run_shared(module, kernel, blocks=4):
    x, out = np.random.default_rng(0).integers(1, 9, blocks * 128, np.int32), ints(blocks * 128 + 8)
    module[kernel].configure(blocks, 128, 512, cooperative=kernel == "grid_barrier")(x, out)
    return out[0], x.sum()


LANES, WARPS, BLOCKS = (
    "__syncwarp",
    r"__syncthreads\(\) between the two;",
    "blocks run in any order",
)


@pytest.mark.parametrize(
    "kernel, message, marks",
    [
        ("sum_without_atomic", f"race at index 0 of argument 2, o, .*{LANES}", "both both"),
        ("sum_of_zeros", "race", "both both"),
        ("different_values", r"write in .* thread \(0, .*write in .* thread \(1, ", "both both"),
        (
            "one_thread_a_block",
            rf"write in block \(0, .*read in block \(1, .*{BLOCKS}",
            "both both",
        ),
        ("blocks_in_order", BLOCKS, "first second"),
        ("in_place", "race at index 1 of .*read in.*write in", "first second"),
        ("missing_barrier", f"index 0 of the shared memory variable s, .*{WARPS}", "first second"),
        ("missing_second_barrier", "race", "first second"),
        ("syncwarp_for_a_block", WARPS, "first second"),
        ("syncwarp_of_other_lanes", LANES, "first second"),
        ("barrier_of_other_warps", WARPS, "first second"),
        ("tail_without_volatile", LANES, "both both"),
        ("volatile_sum", "volatile write in.*volatile write in", "both both"),
        ("zeroed_in_the_launch", "write in.*atomic update in", "first second"),
        ("total_read_early", "read in.*atomic update in", "first second"),
        ("maximum_read_early", "read in.*atomic update in", "first second"),
        ("last_block_without_fence", "race at index 8 ", "first second"),
        ("fence_after_the_count", "race at index 8 ", "first second"),
        ("last_thread_reads_the_total", "atomic update in.*read in", "first second"),
        ("cleared_by_all_and_set_by_one", "write in.*write in", "first second"),
        ("read_before_its_write", "race at index 63 |race at index 64 ", "first second"),
        ("waits_on_garbage", "uninitialized shared memory", "both"),
        ("outside_the_lock", "race at index 2 ", "both both"),
        ("byte_of_a_word", "race at index 0 ", "first second"),
        ("part_of_a_vector", "race at index 3 ", "first second"),
        ("never_zeroed", "uninitialized shared memory.* index 0 of .* variable s,", "both"),
        ("set_by_the_first_block", r"uninitialized shared memory in block \(1, ", "both"),
        ("dynamic_half_set", "uninitialized.* index 64 of the dynamic shared memory", "both"),
        ("lane_has_left", r"a lane that has left.* thread \(4, ", "both"),
        ("warps_apart", "warps wait at different barriers", "first second"),
    ],
)
def test_a_bug_among_threads_is_described(compiler, kernel, message, marks):
    report = report_of(run_shared, load("races", compiler, True), kernel)
    assert re.search(message, report, re.S), report
    assert_quotes(report, "races", *marks.split())


@pytest.mark.parametrize(
    "kernel", re.findall(r"^KERNEL\((\w+)\)", (FOLDER / "idioms.cu").read_text(), re.M)
)
def test_a_working_idiom_raises_no_alarm(compiler, kernel):
    found, expected = run_shared(load("idioms", compiler, True), kernel)
    assert found == expected


ADD_ONE = "__global__ void add_one(int *o) { o[blockIdx.x * blockDim.x + threadIdx.x] += 1; }\n"
RACE = "__global__ void add_one(int *o) { o[0] += 1; }\n"


def test_check_false_turns_it_off_and_a_pickle_keeps_the_choice():
    whole = ints(8)
    unchecked, checked = (kl.compile(ADD_ONE, device="cpu", check=c) for c in (False, None))
    pickle.loads(pickle.dumps(unchecked))["add_one"][1, 8](whole[:4])
    assert whole.all()
    report = report_of(pickle.loads(pickle.dumps(checked))["add_one"][1, 8], whole[:4])
    assert f"at <source>:1\n    {ADD_ONE}" in report


def test_the_variable_chooses_unless_the_call_does(monkeypatch):
    monkeypatch.setenv("KERNLINK_CHECK", "1")
    assert "a race" in report_of(kl.compile(RACE, device="cpu")["add_one"][1, 2], ints(1))
    kl.compile(RACE, device="cpu", check=False)["add_one"][1, 2](ints(1))
    monkeypatch.setenv("KERNLINK_CHECK", "0")
    kl.compile(ADD_ONE, device="cpu")["add_one"][1, 8](ints(8)[:4])
    monkeypatch.setenv("KERNLINK_CHECK", "yes")
    with pytest.raises(kl.ArgumentError, match="KERNLINK_CHECK is 'yes'; expected 1 or 0"):
        kl.compile(RACE, device="cpu")


def test_a_report_comes_without_addr2line(monkeypatch):
    launch = kl.compile(ADD_ONE, device="cpu")["add_one"][1, 8]
    monkeypatch.setenv("PATH", "/nowhere")
    assert re.search("index 4 is outside argument 1, o, .*\n  fix: ", report_of(launch, ints(4)))


def test_an_operation_is_checked():
    gather = kl.elementwise("int k, T *table", "T y", "y = table[k]", device="cpu")
    report = report_of(gather, np.array([1, 3], np.int32), floats(3))
    assert (
        "index 3 is outside the array table," in report
        and "at <body>:1\n    y = table[k]" in report
    )


LIBRARY = (
    ADD_ONE
    + """
struct pair { int *first, *second; };
__global__ void both(pair p) { p.first[threadIdx.x] = p.second[threadIdx.x]; }
void on_arrays(int *a, int *b, int n) { both<<<1, n>>>({a, b}); }
void in_batches(int *a, int count) { for (int b = 0; b < count; b++) add_one<<<1, 4>>>(a + 4 * b); }
void clear(int *a, int bytes) { cudaMemset(a, 0, bytes); }
__global__ void from_one(int *o) { o[1 + threadIdx.x] = 1; }
void moved() { int *d; cudaMalloc(&d, 8); from_one<<<1, 2>>>(d - 1); }
void on_own(int n, bool frees) {
    int *d, *next;
    cudaMalloc(&d, 512), cudaMalloc(&next, 512);
    if (frees) cudaFree(d);
    add_one<<<1, n>>>(d);
}
"""
)


def test_a_library_knows_the_arrays_of_a_call_and_its_own(tmp_path, compiler, monkeypatch):
    monkeypatch.setenv("CXX", compiler)
    (tmp_path / "a.cu").write_text(LIBRARY)
    library = kl.build(tmp_path / "a.cu", device="cpu")
    assert b"p.first[threadIdx.x]" not in Path(library.path).read_bytes()
    library["on_arrays"](ints(4), ints(4), 4)
    report = report_of(library["on_arrays"], ints(9), ints(4), 5)
    assert "index 4 is outside an array in argument 1, p, which has 4 elements" in report
    assert "a.cu:4\n    __global__ void both(pair p)" in report
    assert "index 4 is outside argument 1, o," in report_of(library["add_one"][1, 5], ints(4))
    whole = ints(12)
    assert "index 8 is outside the array" in report_of(library["in_batches"], whole[:8], 3)
    assert "17 bytes runs past the end of an array" in report_of(library["clear"], whole[:4], 17)
    assert whole.tolist() == [1] * 8 + [0] * 4
    library["in_batches"](kl.pointer(whole.ctypes.data), 3)
    library["moved"]()
    library["on_own"](128, False)
    assert "index 128 is outside argument 1, o," in report_of(library["on_own"], 129, False)
    assert "memory that is not allocated" in report_of(library["on_own"], 1, True)


PROGRAM = """
__global__ void fill(int *o, int step) { o[step * threadIdx.x] = threadIdx.x; }
int main(int count, char **) {
    int *d;
    cudaMalloc(&d, 4);
    fill<<<1, 1024>>>(d, count - 1);
    return cudaDeviceSynchronize() != cudaSuccess;
}
"""


@pytest.mark.parametrize(
    "flags, arguments, message",
    [
        ([], ["overrun"], "index 1 is outside argument 1, o,"),
        (["--no-check"], ["overrun"], ""),
        (["--check"], [], "a race at index 0 of argument 1, o,"),
    ],
)
def test_a_program_is_checked(tmp_path, flags, arguments, message):
    (tmp_path / "a.cu").write_text(PROGRAM)
    command = [find_command(), "run", "--device", "cpu", *flags, "a.cu", "--", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == bool(message) and message in done.stderr
    assert ("a.cu:2\n    __global__ void fill" in done.stderr) == bool(message)


def test_a_program_that_ignores_errors_ends_at_a_finding(tmp_path):
    (tmp_path / "a.cu").write_text("""#include <cstdio>
    __global__ void scan(float *x) {
        __shared__ float sums[4];
        sums[threadIdx.x] = x[threadIdx.x];
        for (unsigned step = 1; step < blockDim.x; step *= 2) {
            __syncthreads();
            if (threadIdx.x >= step) sums[threadIdx.x] += sums[threadIdx.x - step];
        }
        x[threadIdx.x] = sums[threadIdx.x];
    }
    int main() {
        float *x, ones[] = {1, 1, 1, 1};
        cudaMalloc(&x, sizeof ones), cudaMemcpy(x, ones, sizeof ones, cudaMemcpyHostToDevice);
        puts("before"), scan<<<1, 4>>>(x), cudaDeviceSynchronize(), puts("after");
    }""")
    command = [find_command(), "run", "--device", "cpu", "--check", "a.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout) == (1, "before\n")
    assert "of the shared memory variable sums, which" in done.stderr
