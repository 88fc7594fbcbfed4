"""`benchmark` and `autotune`: Python's functions and dicts become the library's lists."""

from __future__ import annotations

import itertools
import re
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from kernlink._compile import _encode_each, _spell_defines, _spell_value, _word
from kernlink._core import (
    ArgumentError,
    CompileWarning,
    Graph,
    Kernel,
    Module,
    TensorMap,
    has_word,
    is_recording,
    placeholder_kernel,
    strided,
    tune,
    tuning_case,
)
from kernlink._launches import make_launch

Config = dict[str, Any]

_FIELD = re.compile(r"\{(\w+)\}")
_NUMBERS = frozenset({int, float, bool, type(None)})
_MOST_CHECKED = 4096  # an integer such as a step count makes a new case of each call


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.4g} {unit}"


class Timing(NamedTuple):
    """The seconds that one run takes on the device, and how many runs were timed."""

    median: float
    min: float
    max: float
    runs: int

    def __str__(self) -> str:
        spread = f"{_duration(self.min)} to {_duration(self.max)}"
        return f"{_duration(self.median)} ({spread}, {self.runs} runs)"


def benchmark(
    work: Callable[..., object] | Graph, /, *args: object, cold: bool = False, seconds: float = 0.1
) -> Timing:
    """Time a launch on its device. Arrays and variables are left as they were.

    work: a launch such as `kernel[grid, block]`, an operation, a tuned kernel or a function, which
        is called once with the arguments to record kernlink's launches; or a `Graph`.
    cold: empty the L2 cache before each run.
    seconds: about how long to measure for, after a warm-up of a quarter of that.
    """
    if isinstance(work, Graph) and not args:
        return Timing(*work._time(cold, seconds))
    if not callable(work):
        raise ArgumentError(
            "cannot time the work\n  expected: a launch and then its arguments, as in "
            f"kl.benchmark(kernel[grid, block], x, n); or a graph alone\n  received: {work!r:.80}"
        )
    if isinstance(work, Tuned):
        work.tune(*args)
    with Graph() as graph:
        work(*args)
    return Timing(*graph._time(cold, seconds))


class Trial(NamedTuple):
    """One configuration: its median time, or else why it was skipped."""

    config: Config
    seconds: float | None
    skipped: str | None


@dataclass(frozen=True, repr=False)
class Tuning:
    """The outcome for one problem. It prints as a table."""

    config: Config
    kernel: Kernel
    seconds: float
    trials: list[Trial]
    from_cache: bool

    def __repr__(self) -> str:
        return f"<kernlink.Tuning: {_label(self.config)} takes {_duration(self.seconds)}>"

    def __str__(self) -> str:
        lines = []
        for trial in sorted(self.trials, key=lambda t: (t.seconds is None, t.seconds)):
            time = "skipped" if trial.seconds is None else _duration(trial.seconds)
            reason = f": {trial.skipped.splitlines()[0]}" if trial.skipped else ""
            lines.append(f"{time:>10}  {_label(trial.config)}{reason}")
        return "\n".join(lines)


def _label(config: Config) -> str:
    return ", ".join(f"{name}={value}" for name, value in config.items())


def _describe(argument: Any, with_shape: bool) -> Hashable:
    """Returns the traits of an argument that may change the winner. The library decides."""
    if type(argument) in _NUMBERS:
        return None
    if isinstance(argument, dict):
        return tuple((name, _describe(each, with_shape)) for name, each in argument.items())
    if isinstance(argument, (list, tuple)):
        return tuple(_describe(each, with_shape) for each in argument)
    array = argument.array if isinstance(argument, (TensorMap, strided)) else argument
    if not hasattr(array, "shape"):
        try:
            array = memoryview(array)
        except TypeError:
            return None
    dtype = array.format if isinstance(array, memoryview) else getattr(array, "dtype", None)
    device = getattr(array, "device", None)
    return dtype, getattr(device, "id", device), array.shape if with_shape else None


@dataclass(eq=False, repr=False)
class Tuned:
    """A kernel that is tuned at its first call on each problem. `autotune` makes one."""

    _module: Module
    _name: str
    _configs: list[Config]
    _defined: list[str]
    _launch: Callable[..., object]
    _key: Callable[..., Hashable] | None
    _reference: Callable[..., object] | None
    _settings: tuple[bool, bool, float, float | None]
    _known: dict[Hashable, Tuning]
    _checked: dict[Hashable, tuple[Tuning, bool]]  # and whether the check could not tell
    # A check puts whole arrays back, which would undo another thread's launch.
    _lock: AbstractContextManager[object] = field(default_factory=threading.RLock)

    def __call__(self, *args: object) -> None:
        with self._lock:
            tuning = self._find(args)
            sizes = self._launch(tuning.config, *args)
            if sizes is None:
                raise ArgumentError(
                    f"cannot launch {tuning.kernel.name}: launch= rules out "
                    f"{_label(tuning.config)}, which won for the same key\n"
                    "  fix: have key= tell such problems apart"
                )
            make_launch(tuning.kernel, sizes)(*args)

    def tune(self, *args: object) -> Tuning:
        """The outcome for these arguments, which are left as they were."""
        with self._lock:
            return self._find(args)

    def _find(self, args: tuple[object, ...]) -> Tuning:
        size = self._key and self._key(*args)
        key = (
            (tuple(size) if isinstance(size, list) else size),
            *[_describe(argument, not self._key) for argument in args],
        )
        known = self._known.get(key)
        if not self._reference:
            return known or self._known.setdefault(key, self._search(args, size)[0])
        case = key, tuning_case(self._module, args)
        tuning, is_unsure = self._checked.get(case) or (known, None)
        if tuning and (is_unsure is False or (is_unsure and is_recording())):
            return tuning
        checked = (tuning and self._check(tuning, args)) or self._search(args, size)
        if len(self._checked) >= _MOST_CHECKED:
            self._checked.clear()
        self._checked[case] = checked
        self._known.setdefault(key, checked[0])
        return checked[0]

    def _check(self, tuning: Tuning, args: tuple[object, ...]) -> tuple[Tuning, bool] | None:
        """Returns None if an earlier winner is not right for these arguments."""
        sizes = self._launch(tuning.config, *args)
        if sizes is None:
            return None
        outcome = self._run([(tuning.config, sizes)], args, None, tuning.kernel)
        return (tuning, outcome[3]) if outcome else None

    def _run(
        self,
        launches: list[tuple[Config, object]],
        args: tuple[object, ...],
        problem: str | None,
        known: Kernel | None = None,
    ) -> Any:
        title = known or placeholder_kernel(self._module, self._name)
        configs = [(*self._spell(config), make_launch(title, sizes)) for config, sizes in launches]
        cold, progress, rtol, atol = self._settings
        ask = self._reference and (lambda count: self._ask_reference(args, count))
        return tune(self._module, configs, args, problem, cold, progress, ask, rtol, atol, known)

    def _search(self, args: tuple[object, ...], size: object) -> tuple[Tuning, bool]:
        sizes = [self._launch(config, *args) for config in self._configs]
        allowed = [i for i, each in enumerate(sizes) if each is not None]
        if not allowed:
            raise ArgumentError(
                f"cannot tune {self._name}: launch= returns None for every configuration"
            )
        problem = _word("the key", repr(size)) if self._key else None
        winner, kernel, from_cache, is_unsure, outcomes = self._run(
            [(self._configs[i], sizes[i]) for i in allowed], args, problem
        )
        trials = [Trial(dict(config), None, "launch= rules it out") for config in self._configs]
        for i, (seconds, skipped) in zip(allowed, outcomes, strict=True):
            trials[i] = Trial(trials[i].config, None if skipped else seconds, skipped)
        config = trials[allowed[winner]].config
        return Tuning(config, kernel, outcomes[winner][0], trials, from_cache), is_unsure

    def _spell(self, config: Config) -> tuple[str, str, list[bytes]]:
        def fill(found: re.Match[str]) -> str:
            return _spell_value(f"the choice {found[1]}", config[found[1]], ("false", "true"))

        defines = _spell_defines({name: config[name] for name in self._defined})
        name = _word("the name", _FIELD.sub(fill, self._name)) or ""
        return _word("a choice", _label(config)) or "", name, _encode_each("defines", defines)

    def _ask_reference(self, args: tuple[object, ...], count: int) -> tuple[object, ...]:
        assert self._reference
        returned = self._reference(*args)
        answers = returned if isinstance(returned, tuple) else (returned,)
        if len(answers) != count:
            raise ArgumentError(
                f"cannot tune {self._name}: the reference returns {len(answers)} of its results\n"
                f"  expected: an array or None for each of the {count} that it may write, in order"
            )
        return answers

    def __repr__(self) -> str:
        return f"<kernlink.Tuned {self._name}, with {len(self._configs)} configurations>"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"cannot pickle {self!r}: a winner holds for one kind of GPU\n  fix: call kl.autotune "
            "in each process, or send the .kernel and .config of tuned.tune(...)"
        )


def autotune(
    module: Module,
    name: str,
    launch: Callable[..., object],
    *,
    choices: Mapping[str, Iterable[object]] | None = None,
    defines: Mapping[str, Iterable[object]] | None = None,
    key: Callable[..., Hashable] | None = None,
    reference: Callable[..., object] | None = None,
    rtol: float = 1e-3,
    atol: float | None = None,
    cold: bool = False,
    progress: bool = True,
) -> Tuned:
    """A kernel that finds its fastest configuration for each GPU and problem, and remembers it.

    name: the kernel's, with a field for each template argument to tune: "matmul<float, {tile}>".
    launch: takes a configuration, which is a dict, and then the kernel's arguments. It returns
        (grid, block), or another form of a launch, or None to rule the configuration out.
    choices: the values to try for each field of the name, and for what only `launch` reads.
    defines: the values to try for each macro. Every combination of both is a configuration.
    key: takes the arguments, and returns what counts as the problem's size; by default the shapes.
    reference: takes the arguments, and returns the right values of the arrays that are not const.
        A configuration that is off by more than atol + rtol * |value| is skipped. The winner is
        checked again for each new set of shapes and integers, and in each process.
    atol: by default it scales with the values: rtol times the smaller of them, and one rounding.
    cold: empty the L2 cache before each timed run.
    progress: show progress if standard error is a terminal.
    """
    if not isinstance(module, Module) or not isinstance(name, str) or not callable(launch):
        raise ArgumentError(
            "kl.autotune takes a module, a kernel's name and a function that gives its grid; "
            f"received {module!r:.60}, {name!r:.60} and {launch!r:.60}"
        )
    for what, function in [("key", key), ("reference", reference)]:
        if function is not None and not callable(function):
            raise ArgumentError(f"{what} must be a function of the kernel's arguments")
    chosen, defined = _read_lists("choices", choices), _read_lists("defines", defines)
    lists = {**chosen, **defined}
    if len(lists) < len(chosen) + len(defined):
        twice = next(name for name in chosen if name in defined)
        raise ArgumentError(f"{twice} is in both choices and defines; keep it in defines alone")
    for each in _FIELD.findall(name):
        if each not in lists:
            raise ArgumentError(f"the name has the field {{{each}}}; list its values in choices")
    if not lists:
        raise ArgumentError("there is nothing to tune; give choices, such as {'block': [64, 256]}")
    _warn_of_idle_choices(module, [n for n in chosen if f"{{{n}}}" not in name], defined)
    configs = [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]
    settings = cold, progress, rtol, atol
    return Tuned(module, name, configs, list(defined), launch, key, reference, settings, {}, {})


def _warn_of_idle_choices(module: Module, chosen: list[str], defined: Iterable[str]) -> None:
    """Refuses mistakes that would give a plausible table of times, all for one kernel."""
    for name in chosen:
        if name.isupper() and has_word(module, name):
            text = (
                f"the choice {name} reaches only launch=; put it in defines or in the kernel's name"
            )
            warnings.warn(text, CompileWarning, stacklevel=3)
    for name in defined:
        if not has_word(module, name):
            text = f"the define {name} is in neither the source nor the project's headers"
            warnings.warn(text, CompileWarning, stacklevel=3)


def _read_lists(what: str, given: Any) -> dict[str, list[object]]:
    lists = {}
    for name, values in (given if isinstance(given, Mapping) else {}).items():
        if isinstance(name, str) and isinstance(values, Iterable) and not isinstance(values, str):
            lists[name] = list(values)
    if given is not None and not (
        isinstance(given, Mapping) and len(lists) == len(given) and all(lists.values())
    ):
        raise ArgumentError(
            f"{what} must be a dict of lists that are not empty, such as {{'TILE': [16, 32]}}, "
            f"not {given!r:.80}"
        )
    return lists
