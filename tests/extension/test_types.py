"""The element types, dispatch macros and device utilities that extensions use."""

from pathlib import Path

import pytest
from helpers import nvcc

import kernlink as kl

SOURCE = Path(__file__).with_name("types_sample.cu")
SMALL_FLOATS = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
SMALL_FLOATS += ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]


@pytest.fixture
def module(torch, load_sample, device):
    return load_sample(SOURCE.name, device)


def assert_same_bits(torch, actual, expected):
    """A NaN's bits depend on the processor that made it, so any NaN equals any other."""
    is_nan = expected.float().isnan()
    assert torch.equal(actual.float().isnan(), is_nan)
    bits = getattr(torch, f"int{8 * expected.itemsize}")
    assert torch.equal(actual.view(bits)[~is_nan], expected.view(bits)[~is_nan])


@pytest.mark.frameworks
@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_conversions_round_as_torch_does(torch, module, device, name):
    dtype = getattr(torch, name, None) or pytest.skip(f"this torch has no {name}")
    width = 8 * dtype.itemsize
    codes = torch.arange(2**width).to(getattr(torch, f"int{width}")).view(dtype)
    values = codes.float()
    ties = values[:-1] / 2 + values[1:] / 2
    near = [torch.nextafter(ties, torch.tensor(to)) for to in [-torch.inf, torch.inf]]
    floats = torch.cat([values, ties, *near, torch.arange(0, 2**32, 65521).int().view(torch.float)])
    if name == "float8_e4m3fn":  # releases of torch differ on what overflow gives
        floats = floats.clamp(-464, 464)
    if name == "float8_e8m0fnu":  # and on how a subnormal float rounds
        floats = floats[floats.abs() >= 2**-126]
    for on_host, place in [(True, "cpu"), (False, device)]:
        for given, expected in [(codes, values), (floats, floats.to(dtype))]:
            actual = torch.empty_like(expected, device=place)
            module.cast(actual, given.to(place), on_host)
            assert_same_bits(torch, actual.cpu(), expected)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "name", ["int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
)
def test_atomics_work_for_every_type(torch, module, device, name):
    dtype = getattr(torch, name)
    given = (torch.arange(256) % 7 - 3).reshape(16, 16).to(device, dtype)[:, ::2]
    total = given.sum().item()
    out = torch.tensor([0, 0, -9, 9, 1, 0], dtype=dtype, device=device)
    module.reduce(out, given)
    assert out.tolist() == [total, total, 3, -3, 16, total]


@pytest.mark.frameworks
def test_nan_wins_an_atomic_maximum_and_minimum(torch, module, device):
    given = torch.ones(32, device=device)
    given[7] = torch.nan
    out = torch.zeros(6, device=device)
    module.reduce(out, given)
    assert out[2:4].isnan().all()


@pytest.mark.frameworks
def test_complex_arithmetic_through_a_strided_accessor(torch, module, device):
    z = torch.randn(2, 20, dtype=torch.complex64, device=device)
    z[:, 0] = 1e30 + 2e30j  # its square overflows
    expected = (2 * z[0].cdouble() - 1) / z[1]
    module.ratio(z.T)
    torch.testing.assert_close(z[0], expected.cfloat())


@pytest.mark.frameworks
def test_char_reads_int8_under_an_old_dispatch(torch, module, device):
    given = torch.tensor([-2.0, 3.0], dtype=torch.double, device=device)
    out = torch.zeros(2, dtype=torch.int8, device=device)
    assert module.sign(out, given) == 8
    assert out.tolist() == [-1, 1]
    with pytest.raises(RuntimeError, match="expected scalar type Char but found Byte"):
        module.sign(out.byte(), given)
    with pytest.raises(NotImplementedError, match="\"sign\" not implemented for 'Half'"):
        module.sign(out, given.half())


@pytest.mark.nvcc
@pytest.mark.parametrize("tier", ["-DNDEBUG", "-DKL_TORCH_FULL=2"])
def test_nvcc_converts_and_adds_in_hardware(tmp_path, tier):
    homes = Path(kl._core.__file__).parents  # the package, or a build folder above it
    headers = next(found for home in homes for found in home.glob("share/kernlink/extension"))
    flags = ["-std=c++17", "--expt-relaxed-constexpr", "-Werror=all-warnings", "-arch=sm_90"]
    flags += ["-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__", f"-I{headers}"]
    flags += ["-DTORCH_EXTENSION_NAME=sample"]
    ptx = nvcc(SOURCE, tmp_path / "types.ptx", "-ptx", tier, *flags).read_text()
    for instruction in ["cvt.rn.f16.f32", "cvt.rn.bf16.f32", "atom.add.noftz.bf16", "__assertfail"]:
        assert instruction in ptx
