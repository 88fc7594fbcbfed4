"""`Array` and the functions that make one. None of it needs NumPy, but for `.numpy()`."""

from __future__ import annotations

import itertools
import math
import operator
import struct

from kernlink._compile import _device_name, _package_dirs, _unmasked
from kernlink._core import ArgumentError, ArrayBase, DeviceError, dtype_name, set_package_dirs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, SupportsIndex

    Shape = SupportsIndex | Iterable[SupportsIndex]

set_package_dirs(_package_dirs())

# The struct module's letters. A complex number is two of its letter.
_LETTERS = {
    "bool": "?",
    **{f"int{bits}": letter for bits, letter in zip((8, 16, 32, 64), "bhiq", strict=True)},
    **{f"uint{bits}": letter for bits, letter in zip((8, 16, 32, 64), "BHIQ", strict=True)},
    "float16": "e",
    "float32": "f",
    "float64": "d",
    "complex64": "ff",
    "complex128": "dd",
}
_HOST, _CUDA = 1, 2  # to DLPack
_SHOWN_WHOLE, _SHOWN_EDGE = 200, 3


def _dtype_name(dtype: object) -> str:
    """Our name for any of NumPy's spellings, or a type or dtype of Python, NumPy, torch or JAX.

    What names no dtype, or one in another byte order, comes back as text for the caller to refuse.
    """
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return dtype_name(name)


class _DType(str):
    """A dtype's name, which equals other libraries' ways of saying it too."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, _dtype_name(other))

    def __ne__(self, other: object) -> bool:
        return not self == other


class Array(ArrayBase):
    """An array on a GPU or the cpu device, for use with no framework.

    Make a C-contiguous one with `empty`, `zeros`, `arange` or `asarray`, and views of it with
    `reshape` and slices. Kernels and operations take it, and other libraries can share its memory
    through DLPack or `__cuda_array_interface__`.
    """

    __module__ = "kernlink"
    __slots__ = ("__weakref__",)
    __iter__ = None  # Python would loop with __getitem__, and `1 in x` would always be false

    @property
    def dtype(self) -> str:
        """The name of the element type, such as "float32"."""
        return _DType(self._element[0])

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def reshape(self, *shape: Shape) -> Array:
        """A view with another shape, in which one length may be -1. It never copies."""
        return self._reshape(_lengths(shape[0] if len(shape) == 1 else shape))

    def __getitem__(self, key: object) -> Array:
        """A view, as NumPy gives for ints, slices, `...` and None."""
        items = [_index(item) for item in (key if isinstance(key, tuple) else (key,))]
        if ... in items:
            at, used = items.index(...), len(items) - items.count(None) - 1
            items[at : at + 1] = [slice(None)] * (len(self.shape) - used)
        if ... in items:
            raise ArgumentError(f"cannot slice an array with {key!r:.80}: give `...` only once")
        view = self._slice([item for item in items if item is not None])
        if None not in items:
            return view
        lengths = iter(view.shape)
        first = [next(lengths) if item else 1 for item in items if not isinstance(item, int)]
        return view._reshape((*first, *lengths))

    def numpy(self) -> Any:
        """A copy as a NumPy array. It waits for the GPU. bfloat16 and float8 need ml_dtypes."""
        import numpy

        if self.dtype not in _LETTERS:
            import ml_dtypes  # noqa: F401  # it teaches NumPy the name

        copy = numpy.empty(self.shape, self._element[0])
        asarray(self)._read(0, copy.reshape(-1).view("uint8"))
        return copy

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("NumPy gets a kernlink.Array only as a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    __hash__ = ArrayBase.__hash__

    def __eq__(self, other: object) -> bool:
        """`x[0] == 5` compares the value. Two arrays are equal only if they are one object."""
        if not isinstance(other, (int, float, complex)) or self.size != 1:
            return NotImplemented
        return bool(self.item() == other)

    def __repr__(self) -> str:
        shape = self.shape
        values = self._show(shape, 0, self.size > _SHOWN_WHOLE) if all(shape) else "[]"
        gap = "\n      " if "\n" in values else " "
        return f"Array({values},{gap}shape={shape}, dtype={self.dtype}, device={self.device})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_HOST, 0) if self.device == "cpu" else (_CUDA, int(self.device[len("cuda:") :]))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        kind, ordinal = dl_device or self.__dlpack_device__()
        device = "cpu" if kind == _HOST else f"cuda:{ordinal}"
        if kind not in (_HOST, _CUDA) or (device != self.device and copy is False):
            raise BufferError(f"the array is on {self.device}, not on DLPack device {dl_device}")
        try:
            array = Array._copy(None, self, device, None) if copy or device != self.device else self
        except DeviceError as error:
            raise BufferError(f"cannot export to DLPack device {dl_device}: {error}") from error
        if min(array._strides or (0,)) < 0:
            raise BufferError(
                "cannot export a reversed view through DLPack, since a negative stride makes "
                "PyTorch end the process\n  fix: export a copy, from kernlink.asarray(view)"
            )
        array._share(1 if stream in (None, -1) else operator.index(stream))
        return array._export(max_version is not None and max_version[0] >= 1, array is not self)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        name, size = self._element
        if self.device == "cpu" or name not in _LETTERS:
            raise AttributeError(
                f"an array of {name} on {self.device} has no __cuda_array_interface__; use DLPack"
            )
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self._strides and tuple(size * stride for stride in self._strides),
            "typestr": f"{'|' if size == 1 else '<'}{name[0]}{size}",
            "data": (self._share(1), False),
            "stream": 1,
        }

    def item(self) -> Any:
        """The Python number of an array with one element. It waits for the GPU."""
        if self.size != 1:
            raise ArgumentError(f"an array of shape {self.shape} is not one number")
        return self._values(0, 1)[0]

    def _values(self, start: int, count: int) -> list[Any]:
        name, size = self._element
        data = bytearray(count * size)
        self._read(start, data)
        if name in _LETTERS:
            items = struct.iter_unpack(_LETTERS[name], data)
            return [complex(*item) if len(item) == 2 else item[0] for item in items]
        codes = struct.iter_unpack("H" if size == 2 else "B", data)
        return [self._widen(code) for (code,) in codes]

    def _show(self, shape: tuple[int, ...], start: int, is_cut: bool) -> str:
        if not shape:
            return _spell(self._values(start, 1)[0], self.dtype)
        step = math.prod(shape[1:])
        runs = [range(shape[0])]
        if is_cut and shape[0] > 2 * _SHOWN_EDGE:
            runs = [runs[0][:_SHOWN_EDGE], runs[0][-_SHOWN_EDGE:]]
        items: list[str] = []
        for run in runs:
            items += ["..."] if items else []
            if len(shape) == 1:
                items += [_spell(v, self.dtype) for v in self._values(start + run[0], len(run))]
            else:
                items += [self._show(shape[1:], start + at * step, is_cut) for at in run]
        indent = " " * (len("Array([") + len(self.shape) - len(shape))
        return "[" + (", " if len(shape) == 1 else ",\n" + indent).join(items) + "]"


def _spell(value: complex, dtype: str) -> str:
    if isinstance(value, int) or dtype in ("float64", "complex128"):
        return repr(value).strip("()")
    text = f"{value:.{7 if dtype in ('float32', 'complex64') else 4}g}"
    return text + ".0" if text.lstrip("-").isdigit() else text


def _index(item: Any) -> Any:
    """One item of a subscript, with plain ints in place of other libraries' integers."""

    def whole(number: Any) -> int | None:
        if isinstance(number, bool) or getattr(number, "shape", ()) != ():
            raise TypeError  # to NumPy it is a mask, or a list of positions
        if "bool" in str(getattr(number, "dtype", "")):
            raise TypeError
        return None if number is None else operator.index(_unmasked("an index", number))

    try:
        if not isinstance(item, slice):
            return item if item is ... else whole(item)
        if whole(item.step) != 0:
            return slice(whole(item.start), whole(item.stop), whole(item.step))
    except TypeError:
        pass
    raise ArgumentError(
        f"cannot slice an array with {item!r:.80}\n"
        "  expected: an int, a slice of ints whose step is not 0, `...` or None\n"
        "  fix: to select by a list or a mask, use kl.elementwise or another library's array"
    )


def _lengths(shape: Any) -> tuple[int, ...]:
    try:
        is_one = not hasattr(shape, "__iter__") or getattr(shape, "shape", None) == ()
        lengths = [shape] if is_one else shape
        return tuple(int(operator.index(_unmasked("a length", length))) for length in lengths)
    except TypeError:
        raise ArgumentError(f"shape must be an int or a tuple of ints, not {shape!r}") from None


def empty(shape: Shape, dtype: object = "float32", device: str | None = None) -> Array:
    """An array whose elements are not set. By default it is on the current GPU, if there is one."""
    return Array._new(_dtype_name(dtype), _lengths(shape), _device_name(device), False)


def zeros(shape: Shape, dtype: object = "float32", device: str | None = None) -> Array:
    """An array of zeros. By default it is on the current GPU, if there is one."""
    return Array._new(_dtype_name(dtype), _lengths(shape), _device_name(device), True)


def arange(
    start: float,
    stop: float | None = None,
    step: float | None = 1,
    dtype: object = None,
    device: str | None = None,
) -> Array:
    """Evenly spaced numbers from start up to stop, as numpy.arange gives them."""
    numbers = (*((0, start) if stop is None else (start, stop)), 1 if step is None else step)
    name = None if dtype is None else _dtype_name(dtype)
    for number in numbers:
        _unmasked("an argument of arange", number)
    return Array._arange(name, numbers, _device_name(device))


def asarray(source: object, dtype: object = None, device: str | None = None) -> Array:
    """An `Array` with the values of any library's array, a number, or nested lists of numbers.

    It is a C-contiguous copy, unless source is already such an `Array` of that dtype on that
    device. With no device, a copy of an array on a GPU stays on that GPU.
    """
    name, device = None if dtype is None else _dtype_name(dtype), _device_name(device)
    if isinstance(source, Array):
        is_there = device in (None, source.device, source.device[:4])
        if name in (None, source.dtype) and is_there and source._strides is None:
            return source
        device = device or source.device
    if isinstance(source, (list, tuple, range, int, float, complex)) and not hasattr(
        source, "dtype"
    ):
        data, layout = _pack(source, name)
        return Array._copy(name, data, device, layout)
    if type(source).__module__ in ("numpy", "ml_dtypes") and hasattr(source, "__array__"):
        source = source.__array__()  # a scalar becomes an array
    return Array._copy(name, source, device, None)


def _pack(source: object, wanted: str | None) -> tuple[bytearray, tuple[str, tuple[int, ...]]]:
    """The bytes of nested lists, with their dtype and shape."""
    shape: list[int] = []
    items: list[Any] = [source]
    while items and any(isinstance(item, (list, tuple, range)) for item in items):
        lengths = {len(item) if isinstance(item, (list, tuple, range)) else None for item in items}
        if len(lengths) > 1 or len(shape) > 32:
            raise ArgumentError(
                f"cannot make an array: the lists differ in length or depth after {tuple(shape)}"
            )
        shape.append(len(items[0]))
        items = list(itertools.chain.from_iterable(items))
    items = [
        _unmasked("an element", item).item() if getattr(item, "shape", None) == () else item
        for item in items
    ]
    for item in items:
        if not isinstance(item, (int, float, complex)):
            raise ArgumentError(f"cannot make an array: {item!r:.80} is not a number")
    kinds = {type(item) for item in items}
    if any(issubclass(kind, complex) for kind in kinds):
        name, items = "complex128", [part for item in items for part in (item.real, item.imag)]
    elif wanted and wanted in _LETTERS and "int" in wanted:
        name = wanted
    elif wanted or not kinds or any(issubclass(kind, float) for kind in kinds):
        name = "float64"
    else:
        name = "bool" if kinds == {bool} else "int64"
    try:
        values = map(int, items) if "int" in name else items
        data = struct.pack(f"{len(items)}{_LETTERS[name][0]}", *values)
    except (struct.error, OverflowError, ValueError):
        raise ArgumentError(f"cannot make an array: a number is out of range for {name}") from None
    return bytearray(data), (name, tuple(shape))
