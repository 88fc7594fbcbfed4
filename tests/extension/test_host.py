"""An extension's host code: bindings, errors, tensors, threads, autograd and operators."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import run_python

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def m(load_sample):
    return load_sample("host_sample.cpp")


# Bindings


def test_keywords_and_defaults(m):
    x = torch.ones(2, 2)
    assert m.scale(x).tolist() == [2] * 4
    assert m.scale(factor=3, x=x, negate=True).tolist() == [-3] * 4
    assert m.scale(x, 1, (4, 1), bias=torch.ones(1)).tolist() == [[2]] * 4
    assert "Scales x." in m.scale.__doc__ and m.scale.__name__ == "scale"


@pytest.mark.parametrize(
    "args, kwargs",
    [
        ((), {}),
        ((None,), {}),
        ((np.ones(2),), {}),
        ((torch.ones(2), "2"), {}),
        ((torch.ones(2), 2, [1.5]), {}),
        ((torch.ones(2), 2, [2], None, True), {}),
        ((torch.ones(2), 2), {"factor": 2}),
        ((torch.ones(2),), {"facter": 2}),
    ],
)
def test_wrong_arguments_are_refused(m, args, kwargs):
    with pytest.raises(TypeError, match="scale..: incompatible function arguments"):
        m.scale(*args, **kwargs)


def test_an_exact_overload_comes_before_one_that_converts(m):
    values = [1, 1.0, np.int64(1), 2**40, ("a", "b")]
    assert [m.kind(value) for value in values] == ["int", "float", "int", "float", "words"]


@pytest.mark.parametrize("number", [256, -1, 1.0, 2**70])
def test_an_integer_is_never_cut(m, number):
    assert m.byte(255) == 255
    with pytest.raises(TypeError):
        m.byte(number)


def test_attributes_enumerations_and_submodules(m):
    assert (m.__doc__, m.answer, m.inner.one()) == ("A sample.", 42, 1)
    assert m.next_mode(m.Sum) == m.Mode.Max and int(m.Max) == 4 and m.Max.name == "Max"
    assert m.Sum != 3
    with pytest.raises(TypeError):
        m.next_mode(3)


def test_python_objects(m):
    items = [5]
    assert m.call_back(lambda n, by: n * by, items) == (2, None) and items == [5, 10]
    assert m.count_words({"b": 2}) == {"a": 1, "b": 2}
    assert m.undefined() == [None]
    with pytest.raises(ZeroDivisionError):
        m.call_back(lambda n, by: n / 0, items)
    assert m.sum_values({"a": 1, "b": []}) == 101
    assert m.sizes(torch.ones(2, 3)) == (2, 3)
    with pytest.raises(UnicodeDecodeError):
        m.bytes()


# Errors


def test_pythons_errors_are_not_torchs(m):
    assert [m.catch_python(f) for f in (lambda: 1, lambda: 1 / 0, lambda: "a")] == [1, -2, -3]


def test_a_message_follows_manipulators(m):
    assert m.hex() == "ff Int"


@pytest.mark.parametrize(
    "kind, error, message",
    [
        ("check", RuntimeError, r"^sizes \[2, 3\], Half, 1.5, cuda:1, 1$"),
        ("bare", RuntimeError, 'Expected kind != "bare" to be true, but got false'),
        ("index", IndexError, "^index$"),
        ("value", ValueError, "^value$"),
        ("type", TypeError, "^type$"),
        ("missing", NotImplementedError, "^missing$"),
        ("assert", RuntimeError, "INTERNAL ASSERT FAILED .*host_sample.cpp.* asserted"),
        ("argument", ValueError, "^argument$"),
        ("range", IndexError, "^range$"),
        ("axis", IndexError, r"in range of \[-1, 0\], but got 1"),
        ("dtype", RuntimeError, "expected scalar type Double but found Float"),
        ("rank", RuntimeError, "expected 2 dims but tensor has 1"),
        ("overflow", RuntimeError, "without overflow"),
        ("operation", RuntimeError, "invalid for input of size 2"),
        ("other", RuntimeError, "unknown exception"),
    ],
)
def test_errors_keep_their_type_and_text(m, kind, error, message):
    with pytest.raises(error, match=message) as raised:
        m.fail(kind)
    assert raised.type is error


def test_an_operations_error_can_be_caught(m):
    assert "index 99 out of range" in m.catch_operation(torch.ones(2))


def test_a_warning_reaches_python(m, is_peer):
    if is_peer:
        pytest.skip("torch prints it, unless the function is wrapped")
    with pytest.warns(UserWarning, match="careful, 3"):
        m.warn()


# Tensors


@pytest.mark.parametrize(
    "x, is_dense, is_channels_last",
    [
        (torch.tensor(1), True, False),
        (torch.ones(4, 6, dtype=torch.bfloat16)[1:, ::2], False, False),
        (torch.ones(4, 6, dtype=torch.complex64).T, True, False),
        (torch.ones(1, 6).to(torch.float8_e4m3fn).T, True, False),
        (torch.ones(0, 6, 2).permute(2, 1, 0), True, False),
        (torch.ones(3, dtype=torch.uint16).expand(2, 3), False, False),
        (torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last)[..., :2], False, True),
        (torch.nn.Parameter(torch.ones(2)), True, False),
    ],
)
def test_a_tensor_is_described_as_python_describes_it(m, x, is_dense, is_channels_last):
    layout = list(x.shape), list(x.stride()), x.storage_offset(), x.is_contiguous()
    assert m.describe(x) == (*layout, x.dtype, x.device, x.data_ptr(), is_dense, is_channels_last)


def test_a_tensor_with_no_memory_is_refused(m):
    with pytest.raises(RuntimeError):
        m.describe(torch.eye(2).to_sparse())


def test_a_copy_sees_a_resize(m):
    assert m.resize_copy(torch.ones(1)) == ([3, 1000], True)


def test_assigning_to_a_temporary_writes_elements(m):
    x = torch.zeros(3, 2)
    m.assign_rows(x, torch.tensor([1.0, 2.0]))
    assert x.tolist() == [[1, 2], [7, 7], [0, 0]]


def test_python_overrides_do_not_reach_cxx(m):
    class Refusing(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *args, **kwargs):
            raise AssertionError

    assert m.sum_plus_one(torch.ones(2).as_subclass(Refusing)).item() == 3
    with torch.device("meta"):
        assert m.ones().device.type == "cpu"


def test_a_tensor_is_held_exactly_as_long_as_cxx_has_it(m):
    x = torch.ones(2)
    assert m.same(x) is x
    memory = weakref.ref(x.untyped_storage())
    m.keep(x)
    with pytest.raises(RuntimeError):
        m.scale(x, 2, [3])
    del x
    gc.collect()
    assert memory() is not None
    m.keep(torch.ones(1))
    gc.collect()
    assert memory() is None


def test_a_blob_is_freed_with_its_last_view(m):
    row = m.make_blob()[1]
    assert row.tolist() == [1, 3, 5] and m.blobs_freed() == 0
    del row
    assert m.blobs_freed() == 1


# Threads


def test_calls_exclude_each_other_though_they_use_torch(m):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: m.count_slowly(), range(200)))
    assert m.count() == 200


def test_calls_that_release_the_gil_overlap(m):
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: m.meet(), range(2)))


def test_an_extensions_own_threads_may_use_torch(m):
    assert m.sum_in_threads(torch.arange(6.0).reshape(3, 2)).tolist() == [1, 5, 9]


def test_python_can_exit_while_a_daemon_thread_is_in_cxx(m):
    run_python(f"""
import importlib.util, threading, time, torch
spec = importlib.util.spec_from_file_location("host_sample", {m.__file__!r})
m = importlib.util.module_from_spec(spec)
def work():
    while True:
        m.count_slowly()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)""")


# Autograd


def test_operations_are_differentiable_unless_guarded(m):
    x = torch.ones(2, requires_grad=True)
    m.scale(x, 5).sum().backward()
    assert x.grad.tolist() == [5, 5]
    assert not m.without_grad(x).requires_grad and torch.is_grad_enabled()


def test_a_function_has_first_and_second_gradients(m):
    x, bias = (torch.rand(3, dtype=torch.double, requires_grad=True) for _ in range(2))
    assert [y.requires_grad for y in m.power(3, x, None)] == [True, False, True]
    assert torch.autograd.gradcheck(lambda x, bias: tuple(m.power(3, x, bias)[::2]), (x, bias))
    assert torch.autograd.gradgradcheck(lambda x: m.power(3, x, None)[0], x)


def test_a_saved_tensor_is_checked_and_released(m):
    x = torch.ones(2, requires_grad=True) * 1
    y = m.power(2, x, None)[0]
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    memory = weakref.ref(x.untyped_storage())
    del x, y
    gc.collect()
    assert memory() is None


def test_a_function_may_work_in_place(m):
    x = torch.ones(2, requires_grad=True)
    y = x * 1
    assert m.doubled(y, True) is y
    y.sum().backward()
    assert x.grad.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="Doubled.* incorrect number of gradients"):
        m.doubled(x * 1, False).sum().backward()


@pytest.mark.filterwarnings("ignore")
def test_a_trace_holds_a_functions_operations(m):
    traced = torch.jit.trace(lambda x: m.power(3, x, None)[0], torch.ones(1))
    assert traced(torch.full([1], 2.0)).item() == 8


@pytest.mark.filterwarnings("ignore")
def test_a_guard_holds_under_torch_compile(m):
    compiled = torch.compile(lambda x: m.inferring(x + 1), backend="aot_eager")
    assert compiled(torch.ones(1, requires_grad=True)).is_inference()


# Operators


@pytest.mark.filterwarnings("ignore")
def test_torchscript_keeps_a_call_whose_schema_tells_nothing_of_its_effects(m):
    def fill(x):
        y = torch.zeros_like(x)
        torch.ops.host_sample.fill(y)
        torch.ops.host_sample.old_fill(y)
        return y

    assert torch.jit.trace(fill, torch.ones(1))(torch.ones(1)).item() == 17


def test_an_operator_gets_its_defaults(m):
    ops, x = torch.ops.host_sample, torch.ones(2, 1)
    assert ops.scale(x).tolist() == [2, 2]
    assert ops.scale(x, negate=True).tolist() == [-2, -2]
    assert ops.scale(x, 2.0, [1, 2], x[0]).tolist() == [[3, 3]]


def test_schemas_are_inferred(m):
    ops, x = torch.ops.host_sample, torch.ones(1, requires_grad=True)
    y, length = ops.inferred(x, 2, "word")
    assert (y.item(), length, y.requires_grad, ops.old(x).item()) == (3, 4, True, -1)
    assert ops.inferred.default._schema.arguments[1].name == "_1"


def test_an_operator_has_only_the_kernels_that_it_was_given(m):
    x = torch.zeros(1)
    assert torch.ops.host_sample.bump(x) is None and x.item() == 1
    with pytest.raises(NotImplementedError):
        torch.ops.host_sample.scale(torch.ones(1, device="meta"))


def test_an_operator_with_autograd_in_cxx_compiles(m):
    triple, x = torch.ops.host_sample.triple.default, torch.ones(2, requires_grad=True)
    assert torch.Tag.pt2_compliant_tag in triple.tags
    torch.library.opcheck(triple, (x,))
    torch.compile(lambda x: triple(x).sum(), backend="aot_eager", fullgraph=True)(x).backward()
    assert x.grad.tolist() == [3, 3]
