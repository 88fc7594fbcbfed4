"""ATen's operations, factories and indexing give what torch's C++ gives."""

import re
import subprocess
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.frameworks

HEADERS = Path(__file__).parents[2] / "src/extension/include/kernlink/torch"

# C++, and Python that means the same. The samples are where the two languages part ways, and one
# of each kind of declaration. `t` starts as a copy of x.
SAME = """
at::erf(x)                                    => x.erf()
x.abs().sqrt_()                               => x.abs().sqrt()
at::sigmoid_(t)                               => x.sigmoid()
x.add(2, 3)                                   => x + 6
at::sub(x, y, 2)                              => x - 2 * y
n.div(2)                                      => n / 2
at::div(n, 2, "floor")                        => n // 2
at::pow(2, x)                                 => 2**x
x.clamp({}, 0.5)                              => x.clamp(max=0.5)
at::clamp(x, y)                               => x.clamp(min=y)
at::where(x > 0, 1, 0)                        => (x > 0).long()
x.addcmul(y, y, 2)                            => x.addcmul(y, y, value=2)
at::addmm(x[0][0], x, y.t(), 2, 3)            => torch.addmm(x[0, 0], x, y.t(), beta=2, alpha=3)
(t = n.clone(), at::mul_out(t, n, n), t)      => n * n
at::einsum("ij,kj->ik", {x, y})               => torch.einsum("ij,kj->ik", x, y)
2 - x                                         => 2 - x
2.5 - n                                       => 2 - n
2 / x                                         => torch.full_like(x, 2) / x
n % 4                                         => n % 4
1 < x                                         => x > 1
~(3 & n)                                      => ~(n & 3)
(t += y, t[1] *= 2, t)                        => (x + y) * torch.tensor([[1], [2], [1]])
(t[0] = 2, t[1] = y[2], t)                    => torch.stack([torch.full([4], 2.0), y[2], x[2]])
x[i[0]]                                       => x[2]
at::max(x)                                    => x.max()
at::max(x, y)                                 => x.maximum(y)
std::get<1>(at::max(x, 1))                    => x.argmax(1)
x.sum(0)                                      => x.sum(0)
at::sum(x, {1, 0}, true)                      => x.sum((1, 0), True)
at::sum(n, at::kDouble)                       => n.double().sum()
x.std(0)                                      => x.std(0)
x.var(false)                                  => x.var(correction=0)
x.var(1, c10::Scalar(2), true)                => x.var(1, correction=2, keepdim=True)
x.norm(1, 0)                                  => x.norm(1, 0)
std::get<0>(x.sort(0, true))                  => x.sort(0, True)[0]
std::get<2>(at::_unique2(n, true, true, true)) => n.unique(return_counts=True)[1]
x.view({-1})                                  => x.view(-1)
x.view(at::kInt)                              => x.view(torch.int32)
x.slice(1, 1, c10::nullopt, 2)                => x[:, 1::2]
x.split({1, 3}, 1)[1]                         => x[:, 1:]
x.mT()                                        => x.mT
torch::cat({x, y}, 1)                         => torch.cat([x, y], 1)
t.index_add_(0, i, y, 2)                      => x.index_add(0, i, y, alpha=2)
t.masked_fill_(x > 0, 7)                      => x.masked_fill(x > 0, 7)
n.clone().resize_({2, 2})                     => n.clone().resize_(2, 2)
t.detach().uniform_(2, 3)                     => torch.empty(3, 4).uniform_(2, 3)
at::gelu(x, "tanh")                           => F.gelu(x, approximate="tanh")
at::layer_norm(x, {4}, y[0], at::Tensor())    => F.layer_norm(x, [4], y[0])
at::conv1d(x, y.unsqueeze(0), {}, 1, 2)       => F.conv1d(x, y[None], padding=2)
at::max_pool1d(x, 2)                          => F.max_pool1d(x, 2)
torch::zeros({})                              => torch.zeros(())
torch::ones(2, torch::requires_grad())        => torch.ones(2, requires_grad=True)
at::ones(2, torch::requires_grad())           => torch.ones(2)
torch::full({2}, 3)                           => torch.tensor([3, 3])
torch::arange(1., 3)                          => torch.tensor([1.0, 2.0])
torch::randint(9, {4})                        => torch.randint(9, [4])
torch::randint(9, {4}, at::kCPU)              => torch.randint(9, [4], dtype=torch.float)
torch::ones_like(x.t(), at::kHalf)            => torch.ones(3, 4).half().t()
n.new_full({2}, 2.5)                          => torch.tensor([2, 2]).int()
torch::tensor({{1, 2}, {3, 4}})               => torch.tensor([[1, 2], [3, 4]])
torch::tensor(std::vector<double>{0.1})       => torch.tensor([0.1])
torch::tensor(3)                              => torch.tensor(3)
at::tensor(3)                                 => torch.tensor([3]).int()
at::tensor({1, 2}, at::kCPU)                  => torch.tensor([1.0, 2.0])
x.index({Slice(1), None, Slice(None, -1, 2)}) => x[1:, None, :-1:2]
x.index({Ellipsis, i})                        => x[..., i]
x.index({true})                               => x[True]
t.index_put_({x > 0}, 0)                      => x.masked_fill(x > 0, 0)
t.index_put_({i * 0}, y, true)                => x.index_add(0, i * 0, y)
F::pad(x, F::PadFuncOptions({1, 2}).value(3)) => F.pad(x, [1, 2], value=3)
F::normalize(x)                               => F.normalize(x)
"""
# C++ that throws, where Python would give a result or no such error.
REFUSED = """
x[i]                                          => zero-dim
2 / n                                         => can't be cast
at::empty({2}, torch::requires_grad())        => requires_grad
torch::tensor({1, 2.5})                       => type
torch::tensor({300}, at::kByte)               => overflow
"""


def pairs(text):
    return [tuple(map(str.strip, line.split("=>"))) for line in text.strip().splitlines()]


@pytest.fixture(scope="module")
def m(load_sample, tmp_path_factory):
    cases = "".join(
        f'if (what == R"--({cpp})--") return {cpp};\n' for cpp, _ in pairs(SAME) + pairs(REFUSED)
    )
    path = tmp_path_factory.mktemp("operations") / "operations_sample.cpp"
    path.write_text(f"""
        #include <torch/extension.h>
        using namespace torch::indexing;
        namespace F = torch::nn::functional;
        at::Tensor run(std::string what, at::Tensor x, at::Tensor y, at::Tensor n, at::Tensor i) {{
            at::Tensor t = x.clone();
            {cases}
            return {{}};
        }}
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{
            m.def("run", &run);
            m.def("text", [](at::Tensor x) {{ return c10::str(x, at::Tensor()); }});
        }}
    """)
    return load_sample(path)


def inputs():
    torch.manual_seed(0)
    x, y = (torch.randn(3, 4, requires_grad=True) for _ in range(2))
    return {"x": x, "y": y, "n": torch.arange(-5, 7).int().view(3, 4), "i": torch.tensor([2, 0, 1])}


def facts(result, given):
    """Return the values, their gradients, and how the result is stored."""
    gradients = None
    if result.requires_grad:
        gradients = torch.autograd.grad(
            result.square().sum(), [given["x"], given["y"]], materialize_grads=True
        )
    memory = result.untyped_storage().data_ptr()
    shares = [memory == each.untyped_storage().data_ptr() for each in given.values()]
    return result, gradients, result.stride(), shares


@pytest.mark.parametrize(("cpp", "python"), pairs(SAME), ids=[cpp for cpp, _ in pairs(SAME)])
def test_an_operation(m, cpp, python):
    given = inputs()
    actual = facts(m.run(cpp, *given.values()), given)
    given = inputs()
    expected = facts(eval(python, {"torch": torch, "F": torch.nn.functional, **given}), given)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(("cpp", "message"), pairs(REFUSED))
def test_what_cpp_refuses_is_refused(m, cpp, message):
    with pytest.raises((RuntimeError, IndexError), match=message):
        m.run(cpp, *inputs().values())


def test_a_factory_ignores_pythons_default_device(m):
    given = inputs()
    with torch.device("meta"):
        assert m.run("torch::zeros({})", *given.values()).is_cpu


def test_a_tensor_prints_as_in_cpp(m):
    assert m.text(torch.ones(1, 2)) == " 1  1\n[ CPUFloatType{1,2} ][ Tensor (undefined) ]"


def test_this_torch_has_every_name_that_is_forwarded():
    from kernlink._torch_host import resolve

    command = ["c++", "-std=c++17", "-E", "-P", "-DKL_TORCH_FULL", "-xc++", HEADERS / "aten.h"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    calls = re.findall(r'call(?:_with_places)?<R>\(((?:"[^"@]+" ?)+),', text)
    names = {re.sub('[" ]', "", call) for call in calls} | set(re.findall(r"upsample_\w+", text))
    assert len(names) > 400
    assert all(callable(resolve(name)) for name in names)
