"""The helpers behind an extension's operators and autograd functions. See `_torch_host`."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from kernlink._torch_host import call_plainly, do_find_operator

# An operator lasts as long as its library.
_libraries: list[Any] = []
# torch.library takes a kernel for Meta only once its operator is defined, and C++ at any time.
_waiting: dict[str, Callable[[], None]] = {}
_kernels: dict[tuple[str, str], _Kernel] = {}


def do_open_library(space: str, kind: str) -> Any:
    _libraries.append(torch.library.Library(space, kind))
    return _libraries[-1]


def _qualify(library: Any, name: str) -> str:
    space, _, name = name.strip().rpartition("::")
    if space not in ("", library.ns):
        raise RuntimeError(f"{space}::{name} is in a block for the namespace {library.ns}")
    return f"{library.ns}::{name}"


def do_add_operator(library: Any, schema: str, tags: str, is_trusted: bool) -> None:
    """A tag that this torch lacks asks for what it always does, or for a tool that it lacks."""
    name, _, rest = schema.partition("(")
    name = _qualify(library, name)
    known = [getattr(torch.Tag, tag) for tag in tags.split() if hasattr(torch.Tag, tag)]
    aliasing = "FROM_SCHEMA" if is_trusted else "CONSERVATIVE"
    library.define(f"{name.partition('::')[2]}({rest}", aliasing, tags=known)
    if name in _waiting:
        _waiting.pop(name)()


class _Kernel:
    """Calls C++ with every argument in its place. torch leaves out those at their default."""

    def __init__(self, name: str, function: Callable[..., Any], key: str) -> None:
        self.name, self.function, self.key = name, function, key

    @functools.cached_property
    def params(self) -> list[tuple[str, object]]:
        name, _, overload = self.name.partition(".")
        schema = do_find_operator(name, overload)._schema
        return [(param.name, param.default_value) for param in schema.arguments]

    def run(self, /, *args: object, **kwargs: object) -> Any:
        if len(args) == len(self.params):
            return self.function(*args)
        return self.function(*args, *(kwargs.get(*param) for param in self.params[len(args) :]))


def _key_on_host(key: str) -> str:
    return key.replace("CUDA", "CPU")


def do_add_kernel(
    library: Any, name: str, key: str, make: Callable[..., Any] | None, is_cpu_device: bool
) -> None:
    """On the cpu device a kernel for CUDA takes host tensors, in place of any for the CPU."""
    name = _qualify(library, name)
    used_key = _key_on_host(key) if is_cpu_device else key
    kernel = _Kernel(name, make(name, key.endswith("CPU")) if make else lambda: None, key)
    earlier = _kernels.setdefault((name, used_key), kernel)
    if earlier.key != key:
        if key != used_key:
            earlier.function, earlier.key = kernel.function, key
        return
    function = kernel.run if make else torch.library.fallthrough_kernel
    register = functools.partial(library.impl, name, function, used_key)
    if key == "Meta" and not torch._C._dispatch_has_kernel(name):
        _waiting[name] = register
    else:
        register()


def do_call_operator(operator: Any, *args: object) -> Any:
    params = operator._schema.arguments
    keywords = {p.name: value for p, value in zip(params, args, strict=True) if p.kwarg_only}
    return call_plainly(operator, *args[: len(args) - len(keywords)], **keywords)


def _exclude(key: str, is_cpu_device: bool) -> Any:
    parsed = torch._C._parse_dispatch_key(_key_on_host(key) if is_cpu_device else key)
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(parsed))


def do_enter_mode(name: str, *args: object) -> Any:
    modes = {
        "below_autograd": torch._C._AutoDispatchBelowAutograd,
        "below_views": torch._C._AutoDispatchBelowADInplaceOrView,
        "exclude": _exclude,
        "inference": torch.inference_mode,
    }
    manager = modes[name](*args)
    manager.__enter__()
    return manager


def do_exit_mode(manager: Any) -> None:
    manager.__exit__(None, None, None)


def _forward(ctx: Any, passes: list[Callable[..., Any]], *inputs: object) -> tuple[Any, ...]:
    forward, ctx.run_backward = passes
    passes.clear()  # forward points into its caller's stack
    return tuple(forward(weakref.proxy(ctx)))


def _backward(ctx: Any, *gradients: object) -> tuple[Any, ...]:
    pairs = zip(ctx.run_backward(gradients), ctx.needs_input_grad[1:], strict=True)
    return None, *(gradient if is_needed else None for gradient, is_needed in pairs)


@functools.cache
def _function_named(name: str) -> Any:
    methods = {"forward": staticmethod(_forward), "backward": staticmethod(_backward)}
    return type(name, (torch.autograd.Function,), methods)


class _NoContext:
    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args: None


def do_apply(name: str, forward: Any, backward: Any, inputs: list[Any]) -> Any:
    if torch._C._get_tracing_state():  # a trace holds the operations of forward, as under torch
        with torch.no_grad():
            return forward(_NoContext())
    return _function_named(name).apply([forward, backward], *inputs)


def do_context(ctx: Any, method: str, args: list[Any]) -> None:
    getattr(ctx, method)(*args)


def do_needs_input_grad(ctx: Any, index: int) -> bool:
    return not isinstance(ctx, _NoContext) and bool(ctx.needs_input_grad[index + 1])
