"""The array operations and kl.Array with PyTorch's, CuPy's and JAX's arrays and streams."""

import functools
import gc

import numpy as np
import pytest
from helpers import refused

import kernlink as kl

pytestmark = pytest.mark.frameworks


@functools.cache
def add(device):
    return kl.elementwise("T x, T y", "T z", "z = x + y", device=device)


@functools.cache
def slow_add():
    """Slow enough that work which is not ordered after it goes wrong."""
    body = "for (int n = 0; n < 100; n++) __nanosleep(200000); z = x + y"
    return kl.elementwise("T x, T y", "T z", body, device="cuda")


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_torch_in_gives_torch_out(torch, device, monkeypatch):
    monkeypatch.setenv("KERNLINK_DEVICE", device)
    x = torch.arange(48, device=device).reshape(6, 8).to(torch.bfloat16)
    torch.testing.assert_close(add(device)(x.T, x[:, 0]), x.T + x[:, 0], rtol=0, atol=0)
    x = x.float()
    torch.testing.assert_close(kl.gemm(x.T, x[:, 2:]), x.T @ x[:, 2:])
    torch.testing.assert_close(kl.math.frexp(x), tuple(torch.frexp(x)))
    weights = x[:2, :4]
    expected = torch.nn.functional.conv2d(x.cpu()[None], weights.cpu()[None, None], padding="same")
    torch.testing.assert_close(kl.conv2d(x, weights, "same"), expected[0].to(device))


def test_autograd_is_not_bypassed_silently(torch, device):
    x = torch.ones(4, device=device, requires_grad=True)
    with refused("argument 2, y, would lose its gradient", ".detach()", "kernlink.torch.op"):
        add(device)(1, x)
    with refused("the output, z, would lose its gradient"):
        add(device)(1, 1, out=x)
    with torch.no_grad():
        assert add(device)(1, x).tolist() == [2] * 4
    with refused("lazily conjugated"):
        add(device)(torch.ones(2, dtype=torch.complex64, device=device).conj(), 1)


def test_jax_in_gives_jax_out(jax, device):
    x = jax.device_put(np.arange(6, dtype="float32"), jax.devices(device)[0]).astype("bfloat16")
    result = add(device)(x, 1)
    assert isinstance(result, jax.Array)
    assert (result.dtype, result.device, (result * 2).tolist()) == (
        x.dtype,
        x.device,
        [2, 4, 6, 8, 10, 12],
    )
    with refused("the output, z, cannot be given", "JAX"):
        add(device)(x, 1, out=result)
    with refused("cut the int64 result to int32", "jax_enable_x64"):
        kl.elementwise("T x", "int64 z", "z = 1LL << 40", device=device)(x)


def test_an_operation_can_replace_another_for_jax(jax, device, monkeypatch):
    monkeypatch.setenv("KERNLINK_DEVICE", device)
    kl.register("exp", "for jax", kl.elementwise("T x", "T z", "z = x + 7"))
    with kl.use("for jax"):
        result = kl.math.exp(jax.device_put(np.ones(2, "float32"), jax.devices(device)[0]))
    assert isinstance(result, jax.Array) and result.tolist() == [8, 8]


def test_torch_shares_our_arrays(torch, device):
    array = kl.asarray(torch.ones(4, device=device, dtype=torch.bfloat16), device=device)
    torch.from_dlpack(array).mul_(3)
    assert array.dtype == torch.bfloat16
    assert array.numpy().astype("float32").tolist() == [3] * 4


@pytest.mark.gpu
def test_cupy_in_gives_cupy_out(cupy):
    x = cupy.arange(48, dtype="float32").reshape(6, 8)
    result = add("cuda")(x[::-1, ::2], x[0, :4])
    assert type(result) is cupy.ndarray
    cupy.testing.assert_array_equal(result, x[::-1, ::2] + x[0, :4])
    cupy.testing.assert_array_equal(kl.gemm(x, x.T), x @ x.T)
    array = kl.arange(4)
    cupy.asarray(array)[1] = 7
    cupy.from_dlpack(array)[2] = 8
    assert array.numpy().tolist() == [0, 7, 8, 3]


@pytest.mark.gpu
def test_operations_follow_each_librarys_current_stream(torch, cupy):
    total = kl.reduction("T x", "T", "x", "a + b", "0")
    for _ in range(2):  # the first turn compiles, which hides a race
        with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
            x = slow_add()(torch.ones((512, 512), device="cuda"), 1)
            y = slow_add()(cupy.ones((512, 512), "float32"), x)
            ours = slow_add()(kl.asarray(y), 1)
            assert (total(kl.gemm(x, ours)) / 512**3).item() == 2 * 4


@pytest.mark.gpu
def test_an_export_is_ordered_and_outlives_the_consumers_work(torch):
    stream = torch.cuda.Stream()
    for _ in range(2):
        array = slow_add()(kl.zeros(1024), 5)
        with torch.cuda.stream(stream):
            late = slow_add()(slow_add()(0, torch.zeros(1024, device="cuda")), 0)
            late += torch.from_dlpack(array)
        del array
        gc.collect()
        others = [add("cuda")(kl.zeros(1024), -1) for _ in range(8)]
        stream.synchronize()
        assert (set(late.tolist()), len(others)) == ({5}, 8)


@pytest.mark.gpu
def test_operations_can_be_captured_in_a_torch_graph(torch):
    total = kl.reduction("T x", "T", "x", "a + b", "0")
    x = torch.ones((1000, 1000), device="cuda")
    total(kl.conv2d(add("cuda")(x, x), x[:3, :3]))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = total(kl.conv2d(add("cuda")(x, x), x[:3, :3]))
    x.fill_(2)
    graph.replay()
    assert result.item() == pytest.approx(998 * 998 * 9 * 4 * 2)


@pytest.mark.gpu
def test_pinned_and_managed_memory_go_with_a_gpus(torch, cupy):
    x = torch.ones(8, device="cuda")
    managed = cupy.ndarray(8, "float32", cupy.cuda.malloc_managed(32))
    managed.fill(4)
    pinned = torch.full((8,), 2.0).pin_memory()
    assert add("cuda")(add("cuda")(x, pinned), managed).tolist() == [7] * 8
    assert add("cuda")(pinned, x).numpy().tolist() == [3] * 8


def test_a_written_pointer_is_an_in_place_change_to_torch(torch, device):
    op = kl.elementwise("const T *x, T *z", "", "z[i] = 2 * x[i]", device=device)
    x, z = torch.ones(3, device=device), torch.zeros(3, device=device)
    op(x, z, size=2)
    assert (x._version, z._version, z.tolist()) == (0, 1, [2, 2, 0])


def test_a_jax_array_is_no_written_pointer(jax, device):
    op = kl.elementwise("const T *x, T *z", "", "z[i] = 2 * x[i]", device=device)
    x, z = (jax.device_put(np.ones(3, "float32"), jax.devices(device)[0]) + n for n in (1, 2))
    with refused("argument 2, z, is read-only"):
        op(x, z, size=3)
    op(x, ours := kl.zeros(3, device=device), size=3)
    assert ours.numpy().tolist() == [4] * 3


def test_torch_shares_a_slice(torch, device):
    array = kl.zeros((2, 4), device=device)
    torch.from_dlpack(array[1:, 1::2]).fill_(1)
    assert array.numpy().tolist() == [[0, 0, 0, 0], [0, 1, 0, 1]]
    with refused("a list or a mask"):
        array[torch.tensor(True)]


@pytest.mark.gpu
def test_cupy_shares_a_slice(cupy):
    view = kl.arange(12).reshape(3, 4)[::-1, 1::2]
    assert cupy.asarray(view).tolist() == [[9, 11], [5, 7], [1, 3]]
