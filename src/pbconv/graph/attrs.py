"""Attr values.

An attr is a str (undecodable bytes are kept as surrogates), int, float, bool, DType, one of the
classes here, or a tuple of one of those.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.shapes import Shape


@dataclass(frozen=True)
class ShapeAttr:
    dims: Shape

    def __repr__(self) -> str:
        return shapes.show(self.dims)


@dataclass(frozen=True)
class FuncRef:
    name: str
    attrs: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __repr__(self) -> str:
        return f"@{self.name}"


@dataclass(frozen=True)
class AttrParameter:
    """In a function's body, stands for an attr that the caller gives."""

    name: str

    def __repr__(self) -> str:
        return f"${self.name}"


@dataclass(frozen=True)
class Malformed:
    """An attr that holds no value of any type."""

    reason: str

    def __repr__(self) -> str:
        return self.reason


NO_VALUE = Malformed("no value")


class Tensor:
    """A constant. Subclasses put off decoding it until `array` is called."""

    dtype: DType
    shape: tuple[int, ...]

    def __init__(self, array: Array, dtype: DType | None = None) -> None:
        self.dtype = dtype or dtypes.from_numpy(array.dtype)
        self.shape = array.shape
        self._array = read_only(array)

    def array(self) -> Array:
        """The values, read-only."""
        return self._array

    def stored_values(self) -> Array:
        """The flat values as far as they are spelt out: the last one, or zero, fills the rest."""
        return self.array().reshape(-1)

    @property
    def is_at_hand(self) -> bool:
        """Whether `array` is sure to be quick."""
        return True

    def fault(self) -> str | None:
        """Why `array` cannot work, found without decoding."""
        return None

    def __repr__(self) -> str:
        return f"{self.dtype}{shapes.show(self.shape)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.array(), self.dtype)


def read_only(array: Array) -> Array:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def to_bytes(text: str) -> bytes:
    """The stored bytes of a string attr."""
    return text.encode("utf-8", "surrogateescape")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def show(value: Any) -> str:
    """An attr value, short enough for a message."""
    text = f"[{', '.join(map(repr, value))}]" if isinstance(value, tuple) else repr(value)
    return text if len(text) <= 120 else text[:117] + "..."
