"""What both kinds of checkpoint are: tensors by key, each whole or in slices."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError, did_you_mean, printable
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import to_text
from pbconv.proto.checkpoint_pb2 import BundleEntryProto

Extents = Sequence[tuple[int, int]]
"""The start and length of a slice in each dimension. A length of -1 is the whole dimension."""

_SLICE = re.compile(rb"((?:\d{1,18} +)+)((?:(?:-|\d{1,18},\d{1,18})(?::|$))+)")


class Store(ABC):
    """The checkpoint whose files start with `prefix`. The file `index` lists its tensors."""

    def __init__(self, prefix: Path, index: Path) -> None:
        self.prefix = prefix
        self._index = index
        self._entries: dict[bytes, BundleEntryProto] = {}

    def __contains__(self, key: bytes) -> bool:
        return key in self._entries

    def listing(self) -> list[tuple[str, DType, Shape]]:
        """The key, type and shape of each tensor. The slices of one do not count."""
        return [
            (to_text(key), dtypes.from_enum(entry.dtype), self._shape(key))
            for key, entry in self._entries.items()
            if not key.startswith(b"\0")
        ]

    def read(self, key: bytes, dtype: DType, shape_and_slice: bytes = b"") -> Array:
        """A tensor, or the part of it that RestoreV2's `shape_and_slice` describes."""
        limits.check_time()
        name = to_text(key)
        if key not in self._entries:
            hint = did_you_mean(name, map(to_text, self._entries)) or "; is it another model's?"
            raise PbconvError(printable(f"checkpoint {self.prefix} has no key {name}{hint}"))
        entry, shape = self._entries[key], self._shape(key)
        if entry.dtype != dtype.enum:
            found = dtypes.from_enum(entry.dtype)
            raise PbconvError(printable(f"{name} must be {dtype}, but the checkpoint has {found}"))
        if dtype.kind in ("handle", "bad") or len(shape) > 32:
            what = f"{name}, a {dtype}{shapes.show(shape)}"
            raise UnsupportedError(printable(f"pbconv cannot restore {what}"))
        wanted = _parse_slice(shape_and_slice, shape, name)
        if entry.slices:
            return self._assembled(key, dtype, wanted)
        return _part(self._stored(key, name, dtype, shape), wanted)

    def _shape(self, key: bytes) -> tuple[int, ...]:
        shape = tuple(dim.size for dim in self._entries[key].shape.dim)
        is_sound = len(shape) <= shapes.MAX_RANK and min(shape, default=0) >= 0
        if not is_sound or math.prod(filter(None, shape)) >= 2**59:
            raise self._bad_index(f"{to_text(key)} has an impossible shape")
        return shape

    def _assembled(self, key: bytes, dtype: DType, wanted: Sequence[slice]) -> Array:
        name, shape = to_text(key), self._shape(key)
        size = _lengths(wanted)
        parts = []
        for stored in self._entries[key].slices:
            limits.check_time()
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in stored.extent]
            place, part_key = _slices_within(extents, shape), _slice_key(key, extents)
            if place is None or part_key not in self._entries:
                raise self._bad_index(f"a slice of {name} is missing or out of bounds")
            common = [
                slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(wanted, place)
            ]
            if min(_lengths(common), default=1) > 0:
                parts.append((part_key, place, common))
        if sum(math.prod(_lengths(common)) for _, _, common in parts) != math.prod(size):
            raise self._bad_index(f"the slices of {name} do not add up to it")
        if len({part_key for part_key, _, _ in parts}) < len(parts):
            raise self._bad_index(f"a slice of {name} is listed twice")
        limits.check_tensor(size, dtype.itemsize)
        values = [self._stored(k, name, dtype, _lengths(place)) for k, place, _ in parts]
        if len(parts) == 1:
            return _part(values[0], _within(parts[0][2], parts[0][1]))
        result, filled = np.empty(size, dtype.numpy), np.zeros(size, bool)
        for value, (_, place, common) in zip(values, parts):
            result[_within(common, wanted)] = value[_within(common, place)]
            filled[_within(common, wanted)] = True
        if not filled.all():
            raise self._bad_index(f"the slices of {name} overlap")
        return result

    @abstractmethod
    def _stored(self, key: bytes, name: str, dtype: DType, shape: tuple[int, ...]) -> Array:
        """The values under `key`, which are those of the tensor `name` or of one slice of it."""

    def _bad_index(self, cause: str) -> PbconvError:
        return damaged(self._index, cause)


def damaged(path: Path, cause: str) -> PbconvError:
    return PbconvError(printable(f"{path} is damaged: {cause}. Copy or download it again"))


def _parse_slice(text: bytes, shape: tuple[int, ...], name: str) -> list[slice]:
    """Read the likes of `10 4 0,5:-`: the whole shape, then a start and length per dimension."""
    if not text:
        return [slice(0, dim) for dim in shape]
    place = None
    if match := _SLICE.fullmatch(text):
        if (whole := tuple(map(int, match[1].split()))) != shape:
            found = f"the checkpoint has {shapes.show(shape)}"
            raise PbconvError(
                printable(f"{name} must have shape {shapes.show(whole)}, but {found}")
            )
        pairs = [part.partition(b",") for part in match[2].split(b":")]
        place = _slices_within([(int(a), int(b)) if b else (0, -1) for a, _, b in pairs], shape)
    if place is None:
        raise PbconvError(printable(f"{to_text(text)!r} is not a slice of {name}"))
    return place


def _slices_within(extents: Extents, shape: tuple[int, ...]) -> list[slice] | None:
    place = [
        slice(start, dim if length == -1 else start + length)
        for (start, length), dim in zip(extents, shape)
    ]
    is_inside = all(0 <= part.start <= part.stop <= dim for part, dim in zip(place, shape))
    return place if is_inside and len(extents) == len(shape) else None


def _part(values: Array, place: Sequence[slice]) -> Array:
    return values[tuple(place)] if place else values


def _lengths(place: Sequence[slice]) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in place)


def _within(inner: Sequence[slice], outer: Sequence[slice]) -> tuple[slice, ...]:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer))


def _slice_key(key: bytes, extents: Extents) -> bytes:
    """A slice's key, in the encoding that TensorFlow calls OrderedCode."""
    name = b"\xff\0".join(part.replace(b"\0", b"\0\xff") for part in key.split(b"\xff"))
    rank = bytes([1, len(extents) % 256]) if extents else b"\0"
    numbers = b"".join(_ordered_code(number) for extent in extents for number in extent)
    return b"\0" + name + b"\0\1" + rank + numbers


def _ordered_code(number: int) -> bytes:
    """Two's complement in n bytes, with the first n bits flipped."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    complement = number % (1 << (8 * size))
    first_bits = ((1 << size) - 1) << (7 * size)
    return (complement ^ first_bits).to_bytes(size, "big")
