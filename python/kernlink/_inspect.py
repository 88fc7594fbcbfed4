"""`inspect` and its result. The package imports this module when one of them is first used."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

from kernlink._compile import _encode, _word
from kernlink._core import Param, run_inspect


@dataclass(frozen=True)
class Image:
    """One cubin, PTX text, or input for the link-time optimiser."""

    kind: str
    arch: str
    size: int
    compression: str | None
    kernel_count: int


@dataclass(frozen=True)
class Code:
    """A kernel in one image, which is given by its index. PTX has no registers or shared yet."""

    image: int
    kind: str
    arch: str
    registers: int | None
    shared: int | None


@dataclass(frozen=True)
class ListedKernel:
    name: str
    symbol: str
    params: list[Param]
    code: list[Code]


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `kernlink inspect --json` prints, as an object. It prints as the text report."""

    path: str
    images: list[Image]
    kernels: list[ListedKernel]
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip("\n")


def inspect(
    path: str | os.PathLike[str], *, name: str | None = None, arch: str | None = None
) -> Inspection:
    """List the images and kernels in a built file. It needs no GPU, and runs none of its code.

    name: list only the kernels with this text in their name or symbol.
    arch: list only the images that such a GPU, as in "sm_90", would run.
    """
    file = _encode("the path", path, is_path=True)
    encoded, text = run_inspect(file, _word("name", name), _word("arch", arch))
    data = json.loads(encoded)
    images = [Image(**image) for image in data["images"]]
    return Inspection(data["path"], images, [_kernel(kernel) for kernel in data["kernels"]], text)


def _kernel(data: dict[str, Any]) -> ListedKernel:
    params = [Param((param["type"], param["size"])) for param in data["params"]]
    return ListedKernel(data["name"], data["symbol"], params, [Code(**c) for c in data["code"]])
