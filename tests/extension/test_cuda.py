"""An extension's kernels, streams and libraries, on a GPU, or with none on the cpu device.

An operator's name can be defined once in a process, so one device serves the whole file.
"""

import pytest
from helpers import count_gpus

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.frameworks
DEVICE = "cuda" if count_gpus() else "cpu"


@pytest.fixture(scope="module")
def m(load_sample):
    return load_sample("cuda_sample.cu", DEVICE)


@pytest.fixture
def ours(m, is_peer):
    if is_peer:
        pytest.skip("torch's own builder does not give this")
    return m


def numbers(count, dtype=torch.float32):
    return torch.arange(count, device=DEVICE).to(dtype)


@pytest.mark.parametrize("dtype", "int8 int64 float16 bfloat16 float64 complex64".split())  # noqa: SIM905
def test_a_kernel_is_dispatched_by_dtype(m, dtype):
    x = numbers(100, getattr(torch, dtype))
    assert torch.equal(m.add_one(x), x + 1)


def test_a_dtype_with_no_case_is_refused(m):
    with pytest.raises(RuntimeError, match="\"add_one\" not implemented for 'Bool'"):
        m.add_one(numbers(2, torch.bool))


def test_accessors_follow_strides(m):
    x = numbers(24).reshape(4, 6)[1:, ::2]
    assert torch.equal(m.transposed(x), x.T)


def test_tensors_know_their_device(m):
    assert m.places(numbers(3)) == [True] * 7


def test_the_operators_kernel_for_cuda_runs(m):
    assert torch.ops.cuda_sample.add_one(numbers(2)).tolist() == [1, 2]


def test_char_serves_for_int8_and_a_type_for_a_dtype(ours):
    assert ours.old_spellings(numbers(3, torch.int8) - 2).tolist() == [-1, 0, 1]
    with pytest.raises(RuntimeError, match="expected scalar type Char but found Byte"):
        ours.old_spellings(numbers(3, torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("rows, inner, columns", [(3, 4, 5), (1, 4, 1), (2, 1, 3)])
def test_gemm(ours, dtype, rows, inner, columns):
    a, b, whole = (
        (numbers(height * 7, dtype) % 5).reshape(height, 7) for height in (rows, columns, rows)
    )
    expected = whole.clone()
    expected[:, :columns] = 2 * a[:, :inner] @ b[:, :inner].T + 3 * whole[:, :columns]
    ours.multiply(a[:, :inner], b[:, :inner], whole[:, :columns])
    assert torch.equal(whole, expected)


def test_a_failed_launch_is_raised_once_whether_or_not_it_is_checked(ours):
    with pytest.raises(RuntimeError, match="CUDA error: invalid"):
        ours.add_one(numbers(0))
    with pytest.raises(RuntimeError, match=r"(?s)CUDA error: .*transposed.*block \(2000, 1, 1\)"):
        ours.transposed(numbers(2000)[None])
    assert ours.add_one(numbers(1)).item() == 1


def test_a_kernels_fault_is_raised(ours):
    if DEVICE == "cuda":
        pytest.skip("on a GPU, a fault ends the context")
    with pytest.raises(RuntimeError, match="(?s)CUDA error: in trap.*trap_kernel"):
        ours.trap()
    assert ours.add_one(numbers(1)).item() == 1


def test_work_in_another_stream(m):
    assert m.add_one_aside(numbers(3)).tolist() == [1, 2, 3]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["add_one", "add_one_aside", "scale_with_cublas"])
def test_the_current_stream_is_followed_and_kept(m, name):
    def run(x):
        return m.scale_with_cublas(x, 2) or x if "cublas" in name else getattr(m, name)(x)

    x, stream = torch.zeros(4, device="cuda"), torch.cuda.Stream()
    run(x.clone())
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)
        y = run(x.fill_(1))
        assert torch.cuda.current_stream() == stream
        assert y.tolist() == [2] * 4


@pytest.mark.gpu
def test_a_graph_captures_kernels_allocations_and_gemm(ours):
    x, graph = torch.zeros(2, 2, device="cuda"), torch.cuda.CUDAGraph()
    ours.multiply(x, x, x.clone())
    with torch.cuda.graph(graph):
        y = torch.ops.cuda_sample.add_one(ours.add_one(x))
        z = torch.ones_like(x)
        ours.multiply(y, y, z)
    x.fill_(1)
    graph.replay()
    assert z.tolist() == [[39, 39]] * 2


@pytest.mark.gpu
def test_a_host_tensor_is_not_a_gpus(m):
    with pytest.raises(RuntimeError, match="must be a contiguous CUDA tensor"):
        m.add_one(torch.ones(1))
    assert torch.ops.cuda_sample.add_one(torch.ones(1)).item() == 0


CHECKED = """__global__ void fill(float *x, float *o) { o[threadIdx.x] = x[threadIdx.x]; }
void copy(torch::Tensor x, torch::Tensor o, int threads) {
    float *freed = (x + 1).data_ptr<float>();
    torch::full_like(x, -1).data_ptr();
    fill<<<1, threads>>>(freed, o.data_ptr<float>());
}"""


def test_the_cpu_device_knows_each_tensors_bounds_and_keeps_temporaries(monkeypatch):
    from kernlink.torch import load_inline

    monkeypatch.setenv("KERNLINK_DEVICE", "cpu")
    declared = "void copy(torch::Tensor, torch::Tensor, int);"
    copy, whole = load_inline("bounds", declared, CHECKED, functions="copy").copy, torch.zeros(8)
    with pytest.raises(RuntimeError) as caught:
        copy(torch.arange(6.0), whole[:4], 5)
    assert "index 4 is outside argument 2, o, which has 4 elements" in str(caught.value)
    assert f"at cuda_sources:1\n    {CHECKED.splitlines()[0]}" in str(caught.value)
    assert whole.tolist() == [1, 2, 3, 4, 0, 0, 0, 0]
