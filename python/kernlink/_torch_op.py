"""`kernlink.torch.op`: a kernel or a host function as a PyTorch operator."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from operator import index as as_integer
from typing import Any

import torch
from torch.autograd import forward_ad

from kernlink import _compile_key
from kernlink._backward import (
    FIX_CHANGED,
    FIX_CONSTANT,
    GRAD,
    backward_needs,
    check_gradients,
    name_gradients,
    read_backward,
)
from kernlink._core import ArgumentError, Function, Kernel
from kernlink._operator import Param, Plan
from kernlink._torch_run import make_fake, make_runner, unpack_uint64

_TYPES = {
    "int": "SymInt",
    "uint64": "Scalar",
    "float": "float",
    "bool": "bool",
    "number": "Scalar",
}

# An operator lasts as long as its library, and a notebook may define it again.
_defined: dict[str, tuple[torch.library.Library, Any]] = {}


def op(
    name: str,
    kernel: Kernel | Function,
    params: str,
    *,
    shapes: Mapping[str, object] | None = None,
    outputs: Mapping[str, object] | None = None,
    scratch: Mapping[str, object] | None = None,
    values: Mapping[str, object] | None = None,
    zeroed: Iterable[str] = (),
    launch: object = None,
    backward: Callable[..., Any] | None = None,
    no_grad: Iterable[str] = (),
) -> Any:
    """Register a kernel or host function as `torch.ops.<namespace>.<name>`, and return that.

    name: "namespace::name".
    params: a name for each of the kernel's parameters, such as "x, out, n". The operator takes
        those that are neither outputs nor values, and changes those that do not point to const.
        A struct may be spelled by its fields, as "{x, out: y, n}". A stream has no name.
    shapes: for each input to check, its shape with None for any length, the name of an array with
        that shape, or a function that gives one.
    outputs: for each array to make and return, the name of one with its shape, or a function that
        gives a shape or (shape, dtype). A function takes what it needs by name: `lambda x: ...`.
    scratch: the arrays to make as outputs are, which are not returned.
    values: for each argument to compute, a constant or a function. For an output it is the first
        value of each element, or the name of an input to start as a copy of.
    zeroed: the outputs that start as zeros.
    launch: (grid, block) or another form of a launch, or a function that gives one. By default
        there is a thread for each element of the largest array. A host function has none.
    backward: an operator whose inputs are among these inputs, these outputs and grad_<output>, and
        whose outputs are grad_<input>. Or a function of such names that returns {input: gradient}.
    no_grad: the outputs through which no gradient flows, such as a mean that is saved for backward.
    """
    plan = Plan(
        kernel,
        params,
        shapes=shapes,
        outputs=outputs,
        scratch=scratch,
        values=values,
        zeroed=zeroed,
        no_grad=no_grad,
        launch=launch,
    )
    found = re.fullmatch(r"([A-Za-z_]\w*)::([A-Za-z_]\w*)", str(name), re.ASCII)
    if not found:
        raise plan.refuse(f'its name is {name!r:.80}; expected one such as "my_project::scale"')
    schema = _write_schema(plan)
    gradient = None if backward is None else _Gradient(plan, backward)
    if name in _defined:
        _retire(name)
    try:
        library = torch.library.Library(found[1], "FRAGMENT")
        library.define(found[2] + schema, tags=_choose_tags(plan))
    except (RuntimeError, ValueError) as error:
        raise plan.refuse(f"PyTorch refuses {name}{schema}: {error}") from None
    operator = getattr(getattr(torch.ops, found[1]), found[2]).default
    _defined[name] = library, operator
    _compile_key.define(name, _describe(plan, schema, backward))
    _watch_numbers(plan, operator)
    run = make_runner(plan, name)
    autograd = _make_autograd(plan, operator, run, gradient)
    library.impl(found[2], run, "CompositeExplicitAutograd")
    library.impl(found[2], autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(name, make_fake(plan, name), lib=library)
    return operator


def _choose_tags(plan: Plan) -> list[Any]:
    """A host function with no stream works in the default one, which no CUDA graph can capture."""
    tags = [torch.Tag.pt2_compliant_tag]
    has_no_stream = isinstance(plan.kernel, Function) and plan.count == len(plan.params)
    if has_no_stream and hasattr(torch.Tag, "cudagraph_unsafe"):
        tags.append(torch.Tag.cudagraph_unsafe)
    return tags


def _describe(plan: Plan, schema: str, backward: Any) -> object:
    """All that torch.compile traces. The launch and the other values are used only as it runs."""
    traced = [(s.param.name, s.param.dtype, s.given) for s in plan.steps_to_outputs()]
    return schema, traced, plan.no_grad, backward


def _retire(name: str) -> None:
    """PyTorch leaves the old objects pointing to freed memory, and a model may still hold one."""

    def latest() -> Any:
        if name not in _defined:
            raise ArgumentError(f"{name} was to be defined again, and that failed")
        return _defined[name][1]

    library, old = _defined.pop(name)
    old._op = old._overloadpacket._op = lambda *args, **keywords: latest()(*args, **keywords)
    old._op_dk = lambda *args, **keywords: latest()._op_dk(*args, **keywords)
    # register_autocast and register_vmap each keep a library, and refuse to register twice.
    kept, prefix = getattr(torch.library, "_keep_alive", []), name.replace("::", "/") + "/"
    for other in list(kept):
        if other._op_impls and all(key.startswith(prefix) for key in other._op_impls):
            kept.remove(other)
            other._destroy()
    library._destroy()


def _watch_numbers(plan: Plan, operator: Any) -> None:
    """Sees the numbers before PyTorch's dispatcher does, which would make a float of a tensor that
    requires grad, and which has no room for the largest unsigned integers."""
    readers = {"float": (float, _check_float), "uint64": (None, _pack_uint64)}
    watched = [
        (i, p.name, *readers[p.kind]) for i, p in enumerate(plan.inputs) if p.kind in readers
    ]

    def wrap(dispatch: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            for i, name, plain_type, read in watched:
                if i >= len(args):
                    if name in keywords:
                        keywords[name] = read(operator, name, keywords[name])
                elif type(args[i]) is not plain_type:
                    args = (*args[:i], read(operator, name, args[i]), *args[i + 1 :])
            return dispatch(*args, **keywords)

        return call

    for holder in (operator, operator.overloadpacket) if watched else ():
        holder._op = wrap(holder._op)


def _check_float(operator: Any, name: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor) and (
        (value.requires_grad and torch.is_grad_enabled())
        or forward_ad.unpack_dual(value).tangent is not None
    ):
        raise ArgumentError(
            f"cannot run {operator}: {name} would lose its gradient\n"
            "  expected: a number, since it is passed by value\n"
            "  received: a tensor that requires grad or has a tangent\n"
            f"  fix: make the parameter a pointer to const, and give backward= its gradient; or "
            f"pass {name}.detach(), or work under torch.no_grad()"
        )
    return value


def _pack_uint64(operator: Any, name: str, value: Any) -> Any:
    """A complex number holds the two halves exactly, and leaves a negative value to be refused."""
    if isinstance(value, torch.SymInt) or not hasattr(value, "__index__"):
        return value
    number = as_integer(value)
    if number >= 2**64:
        raise ArgumentError(
            f"cannot run {operator}: {name} is out of range\n"
            f"  expected: 0 to 2**64 - 1\n  received: {number}"
        )
    return number if number < 2**63 else complex(*divmod(number, 2**32))


def _write_schema(plan: Plan) -> str:
    def declare(param: Param) -> str:
        if param.kind == "struct":
            raise plan.refuse(
                f"PyTorch cannot pass the struct {param.name}\n"
                '  fix: spell it by its fields in params, as "{x, n}", or compute it in values'
            )
        mark = f"(a{param.index}!)" if param.is_written else ""
        return f"{_TYPES.get(param.kind, f'Tensor{mark}?')} {param.name}"

    results = ", ".join(f"Tensor {param.name}" for param in plan.outputs)
    return f"({', '.join(map(declare, plan.inputs))}) -> ({results})"


class _Gradient:
    """A backward, as a function of some names that returns gradients by name."""

    def __init__(self, plan: Plan, backward: Any) -> None:
        schema = getattr(getattr(backward, "default", backward), "_schema", None)
        if schema is not None:
            self.needs = backward_needs(plan, [each.name for each in schema.arguments])
            self.function = name_gradients(plan, backward, [each.name for each in schema.returns])
        else:
            self.needs, self.function = read_backward(plan, backward), backward


def _make_function(plan: Plan, operator: Any, below: Any, gradient: _Gradient | None) -> Any:
    """With no backward it is still in the graph, so that a gradient is an error and not zero."""
    everything = plan.inputs + plan.outputs
    needs = gradient.needs if gradient else []
    saved = {p.name: i for i, p in enumerate(everything) if p.name in needs and p.kind == "array"}
    numbers = {p.name: i for i, p in enumerate(everything) if p.name in needs and p.kind != "array"}
    packed = [p.name for p in plan.inputs if p.name in needs and p.kind == "uint64"]
    constant = [i for i, p in enumerate(plan.outputs) if p.name in plan.no_grad]
    grad_names = [GRAD + p.name for p in plan.outputs]
    has_one_output = len(plan.outputs) == 1

    def forward(ctx: Any, keys: Any, *inputs: Any) -> Any:
        returned = below(keys, inputs)
        outputs = (returned,) if has_one_output else tuple(returned or ())
        if saved:
            ctx.save_for_backward(*[(inputs + outputs)[i] for i in saved.values()])
        ctx.numbers = numbers and {name: inputs[i] for name, i in numbers.items()}
        if constant:
            ctx.mark_non_differentiable(*[outputs[i] for i in constant])
        return outputs

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if gradient is None:
            raise ArgumentError(
                f"{operator} has no gradient\n  fix: give its kernlink.torch.op a backward="
            )
        known = dict(zip(grad_names, grads, strict=True), **ctx.numbers)
        known.update({name: unpack_uint64(known[name]) for name in packed})
        known.update(zip(saved, ctx.saved_tensors, strict=True))
        for name in plan.no_grad.intersection(saved) if torch.is_grad_enabled() else ():
            if known[name].is_floating_point() or known[name].is_complex():
                raise ArgumentError(
                    f"{operator} has no second derivative, since its backward uses {name}, through "
                    f"which no gradient flows\n  fix: {FIX_CONSTANT}"
                )
        wanted = [p.name for p, on in zip(plan.inputs, ctx.needs_input_grad[1:], strict=True) if on]
        found = check_gradients(plan, gradient.function(*[known[name] for name in needs]), wanted)
        return None, *[found[p.name] if p.name in wanted else None for p in plan.inputs]

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(operator.name().partition("::")[2], (torch.autograd.Function,), methods)


def _make_autograd(
    plan: Plan, operator: Any, run: Callable[..., Any], gradient: _Gradient | None
) -> Callable[..., Any]:
    def below(keys: Any, inputs: tuple[Any, ...]) -> Any:
        if _identify_keys(keys) in _PLAIN_KEYS:
            return run(*inputs)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *inputs)

    function = _make_function(plan, operator, below, gradient)
    changed = [(i, param.name) for i, param in enumerate(plan.inputs) if param.is_written]
    count = len(plan.outputs)
    is_grad_enabled, forward_state = torch.is_grad_enabled, vars(forward_ad)
    any_requires_grad = getattr(torch._C, "_any_requires_grad", _any_requires_grad)

    def autograd(keys: Any, *inputs: Any) -> Any:
        is_followed = is_grad_enabled() and any_requires_grad(*inputs)
        if not is_followed and forward_state.get("_current_level", 0) < 0:
            return below(keys, inputs)
        for position, name in changed if is_followed else ():
            _check_changeable(operator, name, inputs[position], gradient is not None)
        results = function.apply(keys, *inputs)
        return results[0] if count == 1 else results or None

    return autograd


def _any_requires_grad(*inputs: Any) -> bool:
    return any(isinstance(each, torch.Tensor) and each.requires_grad for each in inputs)


def _check_changeable(operator: Any, name: str, tensor: Any, has_backward: bool) -> None:
    """Allows a changed input only as a buffer, such as a running mean, beside a backward."""
    if tensor is not None and (tensor.requires_grad or not has_backward):
        raise ArgumentError(
            f"cannot run {operator}: it changes {name} in place, which autograd cannot follow, and "
            f"an input requires grad\n  fix: {FIX_CHANGED}; or work under torch.no_grad()"
        )


def _plain_keys(backend: str) -> object:
    names = [backend, f"Autograd{backend}"]
    sets = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names]
    return _identify_keys(sets[0] | sets[1])


_identify_keys: Callable[[Any], object] = getattr(torch._C.DispatchKeySet, "raw_repr", repr)
# With nothing else between autograd and the device, a second trip through the dispatcher is saved.
_PLAIN_KEYS = {_plain_keys("CPU"), _plain_keys("CUDA")}
