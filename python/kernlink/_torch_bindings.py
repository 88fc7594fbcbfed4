"""The helpers behind an extension's PYBIND11_MODULE and its Python objects. See `_torch_host`."""

from __future__ import annotations

import builtins
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

do_import = importlib.import_module


def do_call(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    return function(*args, **kwargs)


def do_builtin(name: str, /, *args: object, **kwargs: object) -> Any:
    return getattr(builtins, name)(*args, **kwargs)


def do_get(owner: Any, key: Any, is_attribute: bool) -> Any:
    return getattr(owner, key) if is_attribute else owner[key]


def do_set(owner: Any, key: Any, is_attribute: bool, value: object) -> None:
    if is_attribute:
        setattr(owner, key, value)
    else:
        owner[key] = value


def do_is_instance(value: object, kind: str) -> bool:
    others: dict[str, Any] = {"None": type(None), "callable": Callable, "module": types.ModuleType}
    return isinstance(value, others.get(kind) or getattr(builtins, kind))


def do_dict_items(value: object) -> list[tuple[object, object]] | None:
    return list(value.items()) if isinstance(value, dict) else None


def do_add_function(module: types.ModuleType, function: Any) -> None:
    function.__module__ = module.__name__
    setattr(module, function.__name__, function)


def do_add_submodule(module: types.ModuleType, name: str, doc: str) -> types.ModuleType:
    child = vars(module).setdefault(name, types.ModuleType(f"{module.__name__}.{name}", doc))
    sys.modules[child.__name__] = child
    return child  # type: ignore[no-any-return]


class _Enum:
    """A value of a C++ enumeration. It need not be one of those that have names."""

    __members__: dict[str, _Enum]
    _equals_numbers: bool  # an `enum class` does not

    def __init__(self, value: int) -> None:
        self.value = int(value)

    @property
    def name(self) -> str:
        return next((name for name, member in self.__members__.items() if member == self), "???")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type(self)):
            return self.value == other.value
        return self._equals_numbers and self.value == other

    def __hash__(self) -> int:
        return hash(self.value)

    def __index__(self) -> int:
        return self.value

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __repr__(self) -> str:
        return f"<{self}: {self.value}>"


def do_add_enum(module: types.ModuleType, name: str, doc: str, is_plain: bool) -> type:
    fields = {"__members__": {}, "__doc__": doc, "_equals_numbers": is_plain}
    kind = type(name, (_Enum,), {**fields, "__module__": module.__name__})
    setattr(module, name, kind)
    return kind


def do_add_enum_value(kind: type[_Enum], name: str, number: int) -> None:
    kind.__members__[name] = kind(number)
    setattr(kind, name, kind.__members__[name])


def do_enum_number(kind: type[_Enum] | None, value: object) -> int | None:
    return value.value if kind and isinstance(value, kind) else None
