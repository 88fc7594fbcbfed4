"""What `kernlink.torch.op` and `kernlink.jax.call` share: how a call's inputs become arguments.

The user names the parameters of the kernel, which may also be a host function. Each function that
they give asks for what it needs by the names of its own parameters. All of that is worked out once,
into indices in the argument list.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import eq, itemgetter
from typing import Any, Literal

from kernlink._arrays import _dtype_name
from kernlink._core import ArgumentError, Function, Kernel, flatten, indexing, outline, pointer
from kernlink._params import read_params

Reader = Callable[[list[Any]], Any]  # of the kernel's arguments so far


@dataclass(frozen=True)
class Param:
    index: int
    name: str
    kind: str  # "array", "handle", "int", "uint64", "float", "bool", "struct", or else "number"
    is_written: bool
    dtype: str | None


@dataclass(frozen=True)
class Step:
    """Works something out for a parameter, from the arguments that it needs."""

    role: Literal["value", "array", "check"]  # an array is an output or scratch
    param: Param
    given: object  # as the user wrote it
    read: Reader  # gives the value, or else a shape; that of an array may come with a dtype
    needs: tuple[int, ...]
    like: int | None = None  # the array that `given` names


class Plan:
    def __init__(
        self,
        kernel: Kernel | Function,
        params: str,
        *,
        shapes: Mapping[str, object] | None = None,
        outputs: Mapping[str, object] | None = None,
        scratch: Mapping[str, object] | None = None,
        values: Mapping[str, object] | None = None,
        zeroed: Iterable[str] = (),
        no_grad: Iterable[str] = (),
        launch: object = None,
    ) -> None:
        self.kernel = kernel
        self.params, self.count = self._read_params(params)  # only the count includes streams
        returned, spare = self._read_dict("outputs", outputs), self._read_dict("scratch", scratch)
        made, computed = {**returned, **spare}, self._read_dict("values", values)
        self._note_handles(computed, made)
        self.inputs = [p for p in self.params.values() if p.name not in {*made, *computed}]
        self.outputs = [p for p in self.params.values() if p.name in returned]
        self.scratch = [p for p in self.params.values() if p.name in spare]
        self.changed = [p for p in self.inputs if p.is_written]
        self.arrays = [p.index for p in self.params.values() if p.kind == "array"]
        self.zeroed = {zeroed} if isinstance(zeroed, str) else set(zeroed)
        self.no_grad = {no_grad} if isinstance(no_grad, str) else set(no_grad)
        # The first values of arrays. They are read after all the steps.
        self.fills = [self._plan_fill(n, how) for n, how in computed.items() if n in made]
        steps = [self._plan_check(*each) for each in self._read_dict("shapes", shapes).items()]
        steps += [self._plan_check(f.given, f.param.name) for f in self.fills if f.like is not None]
        steps += [self._plan_array(self.params[name], how) for name, how in made.items()]
        steps += [self._plan_value(n, how) for n, how in computed.items() if n not in made]
        self.steps = self._order(steps)
        self._check(returned, made)
        self.read_sizes = self._plan_launch(launch)

    def refuse(self, problem: str) -> ArgumentError:
        return ArgumentError(f"cannot make an operator of {self.kernel.name}: {problem}")

    def fail(self, problem: str) -> ArgumentError:
        return ArgumentError(f"cannot run {self.kernel.name}: {problem}")

    def _read_params(self, params: object) -> tuple[dict[str, Param], int]:
        """Replaces the kernel with one that has a parameter for each name, and its streams."""
        are_streams = [kind == "stream" for kind, _, _ in outline(self.kernel)]
        try:
            forms, names = read_params(params)
            if len(forms) != are_streams.count(False):
                raise ValueError(
                    f"a name for each of its {are_streams.count(False)} parameters"
                    f"{' other than the stream' if any(are_streams) else ''}, in order and with "
                    'no types, as in "x, out, n"'
                )
        except ValueError as error:
            raise self.refuse(
                f"params is wrong\n  expected: {error}\n  received: {params!r:.200}"
            ) from None
        given = iter(forms)
        self.kernel = flatten(self.kernel, tuple(None if s else next(given) for s in are_streams))
        kinds = outline(self.kernel)
        places = [i for i, (kind, _, _) in enumerate(kinds) if kind != "stream"]
        named = [Param(i, n, *kinds[i]) for i, n in zip(places, names, strict=True)]
        return {p.name: p for p in named if p.kind != "stream field"}, len(kinds)

    def _read_dict(self, what: str, given: object) -> Mapping[str, object]:
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            raise self.refuse(f"{what} must be a dict by name, not {given!r:.80}")
        for name in given:
            self.find(what, name, self.params)
        return given

    def find(self, what: str, name: object, known: Collection[str]) -> None:
        if name not in known:
            raise self.refuse(f"{what} asks for {name!r}\n  expected: one of {', '.join(known)}")

    def wanted_by(
        self, what: str, function: Callable[..., object], known: Collection[str]
    ) -> list[str]:
        """The last parameters need not be known, if they have defaults."""
        try:
            asked = list(inspect.signature(function).parameters.values())
        except ValueError:
            raise self.refuse(f"{what} has no parameter names; wrap it in a lambda") from None
        while asked and asked[-1].default is not asked[-1].empty and asked[-1].name not in known:
            asked.pop()
        names = []
        for each in asked:
            if each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                raise self.refuse(f"{what} must have plain parameters, and has {each}")
            self.find(what, each.name, known)
            names.append(each.name)
        return names

    def bind(self, what: str, given: Any) -> tuple[Reader, tuple[int, ...]]:
        if not callable(given):
            return (lambda _: given), ()
        needs = tuple(self.params[name].index for name in self.wanted_by(what, given, self.params))
        if len(needs) == 1:
            only = needs[0]
            return (lambda args: given(args[only])), needs
        pick = itemgetter(*needs) if needs else lambda _: ()
        return (lambda args: given(*pick(args))), needs

    def _note_handles(self, values: Mapping[str, object], made: Collection[str]) -> None:
        """A constant address, such as a cublasHandle_t, is no array of the framework's."""
        for name, how in values.items():
            if isinstance(how, pointer) and name not in made:
                self.params[name] = Param(self.params[name].index, name, "handle", False, None)
            elif how is None and name not in made:
                self.params[name] = replace(self.params[name], is_written=False)

    def _plan_value(self, name: str, how: object) -> Step:
        if self.params[name].is_written:
            raise self.refuse(
                f"{name} is written, so it cannot be one of the values alone\n"
                "  fix: give it a shape too, in outputs or scratch"
            )
        read, needs = self.bind(f"the value {name}", how)

        def read_whole(args: list[Any]) -> Any:
            """The framework would not know of the arrays in a dict."""
            value = read(args)
            if isinstance(value, (dict, list, tuple)):
                raise self.fail(
                    f"the value {name} is a {type(value).__name__}\n  fix: name its parts in "
                    'params, as in "{x, y}" or "[m, n]", and give each its value'
                )
            return value

        has_parts = self.params[name].kind in ("struct", "number")
        return Step("value", self.params[name], how, read_whole if has_parts else read, needs)

    def _find_array(self, what: str, name: object, among: Iterable[Param]) -> int:
        self.find(what, name, [p.name for p in among if p.kind == "array"])
        return self.params[str(name)].index

    def _plan_fill(self, name: str, how: object) -> Step:
        what = f"the first value of {name}"
        if name in self.zeroed:
            raise self.refuse(f"{name} has a first value, so it cannot be zeroed too")
        if not isinstance(how, str):
            return Step("value", self.params[name], how, *self.bind(what, how))
        like = self._find_array(what, how, self.inputs)
        return Step("value", self.params[name], how, itemgetter(like), (like,), like)

    def _plan_check(self, name: object, how: object) -> Step:
        self._find_array("shapes", name, self.inputs)
        param, what = self.params[str(name)], f"the shape of {name}"
        if not isinstance(how, str):
            return Step("check", param, how, *self.bind(what, how))
        like = self._find_array(what, how, self.params.values())
        return Step("check", param, how, lambda args: args[like].shape, (like,), like)

    def _plan_array(self, param: Param, how: object) -> Step:
        what = f"the output {param.name}"
        if not param.is_written:
            raise self.refuse(f"{what} is not a pointer, or points to const")
        model, dtype = how if isinstance(how, tuple) and len(how) == 2 else (how, None)
        if not isinstance(model, str):
            return Step("array", param, how, *self.bind(what, how))
        like = self._find_array(what, model, self.params.values())
        if dtype is not None:
            return Step("array", param, how, lambda args: (args[like].shape, dtype), (like,))
        return Step("array", param, how, lambda args: args[like].shape, (like,), like)

    def _order(self, steps: list[Step]) -> list[Step]:
        """A check comes as early as it can, so that the user's functions see right shapes."""
        ordered: list[Step] = []
        while steps:
            waiting = {step.param.index for step in steps if step.role != "check"}
            ready = [step for step in steps if waiting.isdisjoint(step.needs)]
            if not ready:
                names = ", ".join(step.param.name for step in steps if step.role != "check")
                raise self.refuse(f"what is needed to compute {names} needs them in turn")
            ordered += ready
            steps = [step for step in steps if not waiting.isdisjoint(step.needs)]
        return ordered

    def _check(self, outputs: Collection[str], made: Collection[str]) -> None:
        for name in self.zeroed:
            self.find("zeroed", name, made)
        for name in self.no_grad:
            self.find("no_grad", name, outputs)
        for param in self.scratch:
            if param.name in outputs:
                raise self.refuse(f"{param.name} is an output, so it cannot be scratch too")
        if not self.outputs and not self.changed:
            raise self.refuse("it writes nothing, since all its pointers are to const or scratch")
        if not any(p.kind == "array" for p in self.inputs):
            raise self.refuse("it needs an array among its inputs, to tell the device")

    def _plan_launch(self, launch: object) -> Reader | None:
        if isinstance(self.kernel, Function):
            if launch is not None:
                raise self.refuse(
                    "it is a host function, which makes its own launches\n  fix: leave out launch="
                )
            return None
        if launch is not None:
            return self.bind("launch", launch)[0]
        problem = {
            "more": "it may use the y or z index of a thread or block",
            "unknown": "it has no source that shows how it indexes its threads",
        }.get(indexing(self.kernel))
        if problem:
            raise self.refuse(
                f"{problem}, and the default launch has one dimension\n  fix: give launch=, such "
                'as `lambda n: n` or `lambda width, height: {"threads": (width, height)}`'
            )
        return None

    def steps_to_outputs(self) -> list[Step]:
        """Leaves out the values and the scratch that only the kernel needs."""
        needed = {p.index for p in self.outputs + self.inputs}  # an input's steps are its checks
        for step in reversed(self.steps):
            if step.param.index in needed:
                needed.update(step.needs)
        return [step for step in self.steps if step.param.index in needed]

    def first_array(self, args: list[Any]) -> Any:
        for param in self.inputs:
            if param.kind == "array" and args[param.index] is not None:
                return args[param.index]
        raise self.fail("every one of its arrays is None")

    def layout(self, step: Step, args: list[Any]) -> tuple[tuple[Any, ...], Any]:
        """The shape of an array to make, and its dtype by name or as the framework has it."""
        if step.like is not None and args[step.like] is None:
            raise self.fail(
                f"the output {step.param.name} takes its shape from an array that is None"
            )
        shape, dtype = step.read(args), None
        if isinstance(shape, Sequence) and len(shape) == 2 and not _is_length(shape[1]):
            shape, dtype = shape
        lengths = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if not all(map(_is_length, lengths)):
            raise self.fail(
                f"the output {step.param.name} is wrong\n"
                f"  expected: a shape, or (shape, dtype)\n  received: {shape!r:.80}"
            )
        if dtype is None:
            model = self.first_array(args) if step.like is None else args[step.like]
            dtype = step.param.dtype or model.dtype
        return lengths, dtype

    def find_dtype(self, step: Step, dtype: object, framework: object) -> Any:
        """The framework's own dtype. `float` and `int` keep its meaning: 32 bits to torch."""
        if dtype is step.param.dtype:
            return getattr(framework, str(dtype))
        name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
        if name not in ("float", "int") or not hasattr(framework, name):
            name = _dtype_name(dtype)
        found = getattr(framework, name, None)
        if found is None or not name.startswith(
            ("bool", "int", "uint", "float", "bfloat", "compl")
        ):
            raise self.fail(
                f"the output {step.param.name} has an unknown dtype\n"
                f'  expected: one such as "float32" or "f4"\n  received: {dtype!r:.80}'
            )
        return found

    def check_shape(
        self, step: Step, args: list[Any], are_equal: Callable[[Any, Any], bool] = eq
    ) -> None:
        array, name = args[step.param.index], step.param.name
        if array is None:
            return
        if step.like is not None and args[step.like] is None:
            raise self.fail(f"{name} must have the shape of {step.given}, which is None")
        given, found = step.read(args), array.shape
        lengths = given if isinstance(given, (tuple, list)) else (given,)
        if given is None or getattr(given, "ndim", 0) > 0 or not all(map(_is_pattern, lengths)):
            raise self.fail(
                f"shapes is wrong for {name}\n  expected: a shape, with None for any length\n"
                f"  received: {given!r:.80}"
            )
        is_right = len(lengths) == len(found)
        for wanted, length in zip(lengths, found):  # noqa: B905  # strict= is slow
            is_right = is_right and (wanted is None or are_equal(wanted, length))
        if is_right:
            return
        source = "" if step.like is None else f", as {step.given} has"
        raise self.fail(
            f"{name} has the wrong shape\n  expected: {str(tuple(lengths)).replace('None', 'any')}"
            f"{source}\n  received: {tuple(found)}\n"
            f"  fix: reshape or broadcast {name} first, since an operator does neither"
        )

    def first_value(self, fill: Step, args: list[Any]) -> Any:
        """An input, or a number that the dtype can hold. The frameworks would cut one short."""
        value, name = fill.read(args), fill.param.name
        if fill.like is not None:
            if value is None:
                raise self.fail(f"{name} starts as a copy of {fill.given}, which is None")
            return value
        dtype = str(args[fill.param.index].dtype).removeprefix("torch.")
        if hasattr(value, "__array_interface__") and value.shape == ():  # as finfo(...).min is
            value = value.item()
        if not _holds(dtype, value):
            raise self.fail(
                f"the first value of {name} is wrong\n  expected: a number that {dtype} can hold\n"
                f"  received: {value!r:.80}\n  fix: give a function of {name}.dtype if that "
                "varies, or for a copy the name of the input"
            )
        return value


def _is_length(value: object) -> bool:
    """torch and JAX each have a class for a length that is not known yet."""
    return isinstance(value, int) or (hasattr(value, "__index__") and not isinstance(value, type))


def _is_pattern(value: object) -> bool:
    return value is None or _is_length(value)


_LARGEST = {
    **dict.fromkeys(["float32", "complex64"], 3.4028235e38),
    "bfloat16": 3.3895314e38,
    "float16": 65504,
    "float8_e5m2": 57344,
    "float8_e4m3fn": 448,
}


def _holds(dtype: str, value: object) -> bool:
    if not isinstance(value, (int, float)):
        return isinstance(value, complex) and dtype.startswith("complex")
    kind, is_whole, bits = dtype.replace("bool", "uint1").partition("int")
    if not is_whole:
        is_special = value != value or (abs(value) == math.inf and not dtype.endswith("fn"))
        return is_special or abs(value) <= _LARGEST.get(dtype, math.inf)
    low = 0 if kind == "u" else -(2 ** (int(bits) - 1))
    return low <= value < low + 2 ** int(bits) and value == int(value)
