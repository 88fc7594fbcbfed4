"""The running torch, as a built extension reaches it through `src/python/torch_table.c`.

An extension calls functions by name. "add" is torch's, ".add" is a tensor's, "aten::add.Tensor" is
an operator, and "@warn" is a helper here or in a module that `_HELPERS` lists. Built files hold
these names, so a helper's name and parameters are part of their stored format.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

Tensor, Parameter, device = torch.Tensor, torch.nn.Parameter, torch.device
set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
has_modes = torch._C._is_torch_function_mode_enabled

# Each list is in the order of c10's numbers.
_DTYPES = """uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128
    bool qint8 quint8 qint32 bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16
    float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64 uint1 uint2 uint3
    uint4 uint5 uint6 uint7 int1 int2 int3 int4 int5 int6 int7 float8_e8m0fnu float4_e2m1fn_x2"""
_LAYOUTS = "strided sparse_coo sparse_csr _mkldnn sparse_csc sparse_bsr sparse_bsc jagged"
_FORMATS = "contiguous_format preserve_format channels_last channels_last_3d"
_DEVICE_TYPES = {0: "cpu", 1: "cuda", 6: "hip", 8: "xla", 9: "meta", 12: "xpu", 13: "mps"}

choices = tuple(
    tuple(vars(torch).get(name) for name in names.split())
    for names in (_DTYPES, _LAYOUTS, _FORMATS)
)
item_sizes = bytes(dtype.itemsize if dtype else 0 for dtype in choices[0])

_HELPERS = ("_torch_host", "_torch_tensors", "_torch_library", "_torch_bindings")
_NAMESPACES = ("_VariableFunctions", "_nn", "_linalg", "_special", "_fft")

# These helpers are torch's own C functions, so that a call runs no Python.
_DIRECT = {
    "current_gpu": "_cuda_getDevice",
    "exchange_gpu": "_cuda_exchangeDevice",
    "restore_gpu": "_cuda_maybeExchangeDevice",
    "current_stream": "_cuda_getCurrentRawStream",
    "blas_handle": "_cuda_getCurrentBlasHandle",
    "is_grad_enabled": "is_grad_enabled",
    "set_grad_enabled": "_set_grad_enabled",
    "is_deterministic": "_get_deterministic_algorithms",
    "allows_tf32": "_get_cublas_allow_tf32",
    "thread_count": "get_num_threads",
    "log_usage": "_log_api_usage_once",
    "device": "device",
}


def resolve(name: str) -> Any:
    """Return the function that an extension means by this name."""
    found: Any
    if name.startswith("@") and name[1:] in _DIRECT:
        found = getattr(torch._C, _DIRECT[name[1:]], None)
    elif name.startswith("@"):
        modules = (importlib.import_module(f"kernlink.{module}") for module in _HELPERS)
        found = next(
            filter(None, (getattr(each, f"do_{name[1:]}", None) for each in modules)), None
        )
    elif name.startswith("."):
        found = getattr(torch._C.TensorBase, name[1:], None)
        if isinstance(found, types.GetSetDescriptorType):
            found = found.__get__
    elif "::" in name:
        name, _, overload = name.partition(".")
        found = do_find_operator(name, overload)
    else:
        spaces = (*(getattr(torch._C, space) for space in _NAMESPACES), torch._C)
        found = next(filter(None, (getattr(space, name, None) for space in spaces)), None)
    if found is None:
        raise NotImplementedError(
            f"this extension calls {name.lstrip('@.')}, which PyTorch {torch.__version__} lacks\n"
            "  fix: install a newer PyTorch, with CUDA if the extension uses it"
        )
    return found


def call_plainly(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    with torch._C.DisableTorchFunction():
        return function(*args, **kwargs)


def sample_tensor() -> tuple[Any, int]:
    """Return a tensor, and the address of its TensorImpl."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        tensor = torch.empty(0, device="cpu")
        return tensor, tensor._cdata


def make_device(number: int, index: int) -> Any:
    return device(_DEVICE_TYPES[number], None if index < 0 else index)


def read_device(place: Any) -> tuple[int, int]:
    numbers = {name: number for number, name in _DEVICE_TYPES.items()}
    return numbers[place.type], -1 if place.index is None else place.index


def do_find_operator(name: str, overload: str) -> Any:
    space, _, operator = name.partition("::")
    try:
        return getattr(getattr(getattr(torch.ops, space), operator), overload or "default")
    except AttributeError:
        raise RuntimeError(f"Could not find schema for {name}.{overload}") from None


def do_make_error(kind: str, message: str) -> BaseException:
    is_memory = kind == "OutOfMemoryError"
    error: BaseException = (torch.cuda.OutOfMemoryError if is_memory else vars(builtins)[kind])(
        message
    )
    return error


def do_describe_error(error: BaseException) -> bytes:
    return f"{type(error).__name__}:{error}".encode(errors="backslashreplace")


def do_warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def do_alert_not_deterministic(caller: str) -> None:
    message = f"{caller} does not have a deterministic implementation, but one is required"
    if not torch.are_deterministic_algorithms_enabled():
        return
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, UserWarning, stacklevel=2)


_loading = threading.local()


@contextlib.contextmanager
def registering() -> Iterator[None]:
    """Raise what the TORCH_LIBRARY blocks of a file that is loaded meanwhile fail with."""
    outer = getattr(_loading, "failures", None)
    _loading.failures = failures = list[BaseException]()
    try:
        yield
    finally:
        _loading.failures = outer
    if failures:
        raise failures[0]


def do_registration_failed(error: BaseException) -> None:
    """Keep the error for the loader. One that is not ours has no way to raise it."""
    failures = getattr(_loading, "failures", None)
    if failures is None:
        sys.excepthook(type(error), error, error.__traceback__)
    else:
        failures.append(error)
