"""One call of a PyTorch operator, below autograd: with real tensors, or with fake ones."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import torch

from kernlink import _compile_key
from kernlink._core import ArgumentError, Function, call_as_operator, is_recording, overlap
from kernlink._launches import make_launch
from kernlink._operator import Plan, Step
from kernlink.torch import _VERSION


def unpack_uint64(value: Any) -> Any:
    """The largest unsigned integers cross the dispatcher as the halves of a complex number."""
    is_packed = isinstance(value, complex) and value.real >= 2**31
    return int(value.real) << 32 | int(value.imag) if is_packed else value


def _may_be_equal(a: Any, b: Any) -> bool:
    """A symbolic length gets a guard, or if it depends on data a check as the program runs."""
    same = a == b
    if not isinstance(same, torch.SymBool):
        return bool(same)
    try:
        torch._check(same)
    except RuntimeError:
        return False
    return True


def _make_checker(plan: Plan, step: Step, *are_equal: Any) -> Callable[[list[Any]], Any]:
    def check(args: list[Any]) -> Any:
        plan.check_shape(step, args, *are_equal)
        return args[step.param.index]

    return check


def _make_filler(plan: Plan, fill: Step) -> Callable[[list[Any]], Any]:
    write = torch.Tensor.fill_ if fill.like is None else torch.Tensor.copy_
    return lambda args: write(args[fill.param.index], plan.first_value(fill, args))


def _make_maker(plan: Plan, step: Step) -> Callable[[list[Any]], Any]:
    """The function that gives one argument."""
    if step.role == "value":
        return step.read
    if step.role == "check":
        return _make_checker(plan, step, _may_be_equal)
    is_zeroed = step.param.name in plan.zeroed

    def make(args: list[Any]) -> Any:
        shape, dtype = plan.layout(step, args)
        first = plan.first_array(args)
        new = first.new_zeros if is_zeroed else first.new_empty
        if not isinstance(dtype, torch.dtype):
            dtype = plan.find_dtype(step, dtype, torch)
        return new(shape, dtype=dtype)

    return make


def _make_quick_maker(plan: Plan, step: Step) -> Callable[[list[Any]], Any]:
    """Makes the function that gives one argument from real inputs, which are contiguous."""
    if step.role == "check":
        return _make_checker(plan, step)
    make, like = _make_maker(plan, step), step.like
    if like is None:
        return make
    new = torch.zeros_like if step.param.name in plan.zeroed else torch.empty_like
    dtype = step.param.dtype and getattr(torch, step.param.dtype)

    def make_quickly(args: list[Any]) -> Any:
        model = args[like]
        # A contiguous tensor may have any stride along a length of 1, and its like would keep that.
        if model is None or (dtype and model.dtype is not dtype) or 1 in model.shape:
            return make(args)
        return new(model)

    return make_quickly


def _results(plan: Plan) -> Callable[[list[Any]], Any]:
    indices = [param.index for param in plan.outputs]
    return itemgetter(*indices) if indices else lambda _: None


def make_runner(plan: Plan, name: str) -> Callable[..., Any]:
    kernel: Any = plan.kernel
    count, is_function = plan.count, isinstance(kernel, Function)
    places = [(param.index, param.kind == "array") for param in plan.inputs]
    changed = [(i, param.index) for i, param in enumerate(plan.inputs) if param.is_written]
    makers = [(step.param.index, _make_quick_maker(plan, step)) for step in plan.steps]
    makers += [(fill.param.index, _make_filler(plan, fill)) for fill in plan.fills]
    results, arrays, is_filling = _results(plan), plan.arrays, bool(plan.zeroed or plan.fills)
    packed = [param.index for param in plan.inputs if param.kind == "uint64"]
    # A tensor map counts as written, which an input that is const must not.
    may_map = any(s.param.kind in ("struct", "number") for s in plan.steps)
    mapped = [p.index for p in plan.inputs if may_map and p.kind == "array" and not p.is_written]
    read_sizes = plan.read_sizes or (
        lambda args: max([args[i].numel() for i in arrays if args[i] is not None])
    )

    def run(*inputs: Any) -> Any:
        if name in _compile_key.bindings:
            _compile_key.check_bindings(name)
        args: list[Any] = [None] * count
        copies: list[tuple[Any, Any]] = []
        for (index, is_array), given in zip(places, inputs):  # noqa: B905  # strict= is slow
            is_strided = is_array and given is not None and not given.is_contiguous()
            args[index] = _copy_once(given, copies) if is_strided else given
        if (copies or is_filling) and is_recording():
            raise ArgumentError(
                f"cannot record or time {kernel.name}: PyTorch copies or zeroes one of its arrays, "
                "which would not be replayed\n"
                "  fix: launch the kernel itself, or use torch.cuda.graph"
            )
        if copies:
            _check_copies(plan, inputs, args)
        for index in packed:
            args[index] = unpack_uint64(args[index])
        for index in mapped:
            if args[index] is not None:
                args[index] = args[index].data  # the same memory, with a version of its own
        for index, make in makers:
            args[index] = make(args)
        if is_function:
            call_as_operator(kernel, _is_on_gpu(plan, args), args)
        else:
            make_launch(kernel, read_sizes(args))(*args)
        for position, index in changed:
            if args[index] is not inputs[position]:
                inputs[position].copy_(args[index])
        return results(args)

    return run


def _is_on_gpu(plan: Plan, args: list[Any]) -> bool:
    """A plain call takes arrays in any mix of places, and an operator has one device."""
    device = plan.first_array(args).device
    for param in plan.inputs:
        array = args[param.index]
        if param.kind == "array" and array is not None and array.device != device:
            raise plan.fail(
                f"{param.name} is on another device than the arrays before it\n"
                f"  expected: {device}\n  received: {array.device}\n"
                f'  fix: pass {param.name}.to("{device}")'
            )
    return bool(device.type != "cpu")


def _copy_once(tensor: Any, copies: list[tuple[Any, Any]]) -> Any:
    """A view that is passed twice is one array to the kernel, as a contiguous one would be."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((length - 1) * step for length, step in steps)
    if last * tensor.element_size() >= tensor.untyped_storage().nbytes():
        return tensor  # PyTorch would crash in the copy, and the launch refuses it
    for original, copy in copies:
        if original.dtype == tensor.dtype and original.is_set_to(tensor):
            return copy
    copies.append((tensor, tensor.contiguous()))
    return copies[-1][1]


def _check_copies(plan: Plan, inputs: tuple[Any, ...], args: list[Any]) -> None:
    """Copying a changed input back must not undo what the kernel wrote through another."""
    pairs = zip(plan.inputs, inputs, strict=True)
    changed = [(p.name, t, args[p.index]) for p, t in pairs if p.is_written and t is not None]
    for name, tensor, passed in changed:
        if passed is tensor:
            continue
        others = [n for n, t, other in changed if other is not passed and overlap(tensor, t)]
        if others or overlap(tensor):
            raise ArgumentError(
                f"cannot run {plan.kernel.name}: writes to {name} would be lost, since it is not "
                f"contiguous and overlaps {others[0] if others else 'itself'}\n"
                "  fix: pass tensors that do not overlap, or that are contiguous"
            )


def _check_apart(plan: Plan, args: list[Any]) -> None:
    """Before 2.6, torch.compile gives the kernel a copy of each changed input, made by itself."""
    storages = [args[p.index].untyped_storage() for p in plan.changed if args[p.index] is not None]
    if len(set(map(id, storages))) < len(storages):
        raise ArgumentError(
            f"cannot trace {plan.kernel.name}: writes would be lost, since two inputs that it "
            "changes share a storage\n  fix: pass separate tensors, or use PyTorch 2.6 or newer"
        )


def make_fake(plan: Plan, name: str) -> Callable[..., Any]:
    makers = [(step.param.index, _make_maker(plan, step)) for step in plan.steps_to_outputs()]
    results = _results(plan)

    def fake(*inputs: Any) -> Any:
        _compile_key.note_traced(name)
        args: list[Any] = [None] * plan.count
        for param, given in zip(plan.inputs, inputs, strict=True):
            args[param.index] = unpack_uint64(given) if param.kind == "uint64" else given
        if _VERSION < (2, 6):
            _check_apart(plan, args)
        for index, make in makers:
            args[index] = make(args)
        return results(args)

    return fake
