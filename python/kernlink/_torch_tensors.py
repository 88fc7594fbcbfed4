"""The helpers behind an extension's tensors, memory and streams. See `_torch_host`."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import torch
from torch._C import DisableTorchFunction

# These are in the order of kl_torch_field.
_FIELDS = "dim numel storage_offset sizes strides data_ptr dtype device".split()  # noqa: SIM905


def do_refuse_field(tensor: Any, number: int) -> None:
    field = _FIELDS[number]
    if tensor is None:
        raise RuntimeError(f"cannot read the {field} of an undefined tensor")
    if field == "data_ptr" and type(tensor) is torch.Tensor and tensor.is_cuda:
        tensor.data_ptr()  # raises if it has no memory
        raise RuntimeError(
            f"this extension was built for the cpu device, and got a tensor on {tensor.device}\n"
            "  fix: pass host tensors, or build it without KERNLINK_DEVICE=cpu"
        )
    raise RuntimeError(
        f"cannot read the {field} of a {type(tensor).__name__} with the layout {tensor.layout}\n"
        "  fix: pass a dense tensor; under torch.compile, give the operator a register_fake"
    )


def do_is_dense(tensor: Any) -> bool:
    return bool(torch.ops.aten.is_non_overlapping_and_dense.default(tensor))


def do_suggest_memory_format(tensor: Any, exact_strides: bool) -> Any:
    wanted = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.dim())
    if (
        wanted is None
        or tensor.layout != torch.strided
        or not torch.ops.aten.is_strides_like_format.default(tensor, wanted)
    ):
        return torch.contiguous_format
    exact = torch.empty(tensor.shape, device="meta", memory_format=wanted).stride()
    return torch.contiguous_format if exact_strides and exact != tensor.stride() else wanted


def do_backward(tensor: Any, gradient: Any, retain: bool | None, create_graph: bool) -> None:
    torch.autograd.backward(tensor, gradient, retain, create_graph)


class _GpuBytes:
    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


def do_view_memory(
    address: int,
    sizes: tuple[int, ...],
    strides: tuple[int, ...] | None,
    owner: object,
    dtype: Any,
    device: Any,
    requires_grad: bool,
) -> Any:
    if strides is None:
        strides = tuple(math.prod(max(n, 1) for n in sizes[i + 1 :]) for i in range(len(sizes)))
    last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    size = (last + 1) * dtype.itemsize
    with DisableTorchFunction():
        if 0 in sizes:
            return torch.empty_strided(sizes, strides, dtype=dtype, device=device)
        is_gpu = device.type == "cuda"
        memory: Any = (
            _GpuBytes(address, size) if is_gpu else (ctypes.c_char * size).from_address(address)
        )
        memory.owner = owner
        if is_gpu:
            flat = torch.as_tensor(memory, device=device)
        else:
            flat = torch.frombuffer(memory, dtype=torch.uint8)
        if flat.data_ptr() != address or flat.device.type != device.type:
            raise RuntimeError(f"the memory at {address:#x} is not on the device {device}")
        tensor = flat.new_empty(0, dtype=dtype).set_(flat.untyped_storage(), 0, sizes, strides)
        return tensor.requires_grad_(requires_grad)


def do_multiply(c: Any, a: Any, b: Any, alpha: complex, beta: complex) -> None:
    """Compute c = alpha * a @ b + beta * c, for a batch of matrices."""
    with DisableTorchFunction():
        if len(c) == 1:
            c[0].addmm_(a[0], b[0], alpha=alpha, beta=beta)
        else:
            c.baddbmm_(a, b, alpha=alpha, beta=beta)


_kept: dict[int, Any] = {}


def do_keep_memory(size: int, device: Any) -> int:
    memory = torch.empty(size, dtype=torch.uint8, device=device)
    address: int = memory.data_ptr()
    _kept[address] = memory
    return address


def do_free_memory(address: int) -> None:
    if _kept.pop(address, None) is None and address:
        raise RuntimeError(f"invalid device pointer: {address:#x}")


do_empty_cache = torch.cuda.empty_cache
do_manual_seed = torch.manual_seed
do_gpu_count = torch.cuda.device_count


def do_synchronize(gpu: int) -> None:
    torch.cuda.synchronize(None if gpu < 0 else gpu)


# C++ knows a stream by its handle. These are torch's objects for those that it has met.
_streams: dict[tuple[int, int], Any] = {}


def _remember(stream: Any) -> int:
    handle: int = stream.cuda_stream
    _streams[handle, stream.device_index] = stream
    return handle


def _stream_of(handle: int, gpu: int) -> Any:
    _remember(torch.cuda.current_stream(gpu))
    if not handle:
        return torch.cuda.default_stream(gpu)
    return _streams.get((handle, gpu)) or torch.cuda.ExternalStream(handle, gpu)


def do_pooled_stream(is_urgent: bool, gpu: int) -> int:
    return _remember(torch.cuda.Stream(gpu, priority=-1 if is_urgent else 0))


def do_set_stream(handle: int, gpu: int) -> None:
    with torch.cuda.device(gpu):  # Python's function changes the current GPU, and C++'s does not
        torch.cuda.set_stream(_stream_of(handle, gpu))


def do_record_stream(tensor: Any, handle: int, gpu: int) -> None:
    tensor.record_stream(_stream_of(handle, gpu))


def do_ellipsis() -> object:
    return ...


def do_tensor_text(tensor: Any, type_name: str) -> str:
    """Return what torch's C++ prints, which only TorchScript's `str` gives to Python."""
    script = torch._C.CompilationUnit("def text(x: Tensor):\n    return str(x)\n")
    with DisableTorchFunction():
        text: str = script.text(tensor)
    return text.replace("[ CPU", "[ CUDA") if type_name.startswith("CUDA") else text
