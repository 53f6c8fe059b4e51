"""One feature's values across a batch of serialized Examples."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.ops.text.strings import quoted
from pbconv.proto.example_pb2 import Example, Feature, JoinedExamples, JoinedFeatures

_LISTS = {dtypes.STRING: "bytes_list", dtypes.FLOAT32: "float_list", dtypes.INT64: "int64_list"}
_LEAST_JOINED = 12  # Fewer records are read sooner one by one.
# A mark is put after each part that is joined. Data that holds one is read part by part.
_END_KEY = "\0end of example"
_END_VALUES = {
    dtypes.STRING: b"\0end of feature",
    dtypes.FLOAT32: -12345 * 2.0**-110,
    dtypes.INT64: -0x5EED5EED5EED5EED,
}


class Column(NamedTuple):
    values: Array
    lengths: Array
    is_given: Array
    """A feature of no kind is missing. One with an empty list is not."""


def parsed(kind: Any, records: Iterable[bytes]) -> list[Any]:
    messages = []
    for record in records:
        try:
            messages.append(kind.FromString(record))
        except DecodeError:
            raise PbconvError(f"{quoted(record)} is not a serialized {kind.__name__}") from None
    return messages


def column_of(features: Iterable[Feature | None], key: bytes, dtype: DType) -> Column:
    wanted, lists, is_given = _LISTS[dtype], [], []
    for feature in features:
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind not in (None, wanted):
            raise PbconvError(f"feature {quoted(key)} must be a {wanted}, but is a {kind}")
        lists.append(getattr(feature, kind).value[:] if kind else ())
        is_given.append(kind is not None)
    values = np.array(list(chain.from_iterable(lists)), dtype.numpy)
    return Column(values, np.array(list(map(len, lists)), np.int64), np.array(is_given, bool))


class Features:
    """Reading protobuf's objects costs more than parsing, so a batch is parsed as one message."""

    def __init__(self, records: Sequence[bytes]) -> None:
        self._records = records
        self._entries = _Entries.of(records) if len(records) >= _LEAST_JOINED else None
        self._maps = None if self._entries else self._parsed_maps()

    def column(self, key: bytes, dtype: DType) -> Column:
        if self._entries and (column := self._entries.column(key, dtype)):
            return column
        name = key.decode(errors="replace")
        self._maps = self._maps or self._parsed_maps()
        return column_of([features.get(name) for features in self._maps], key, dtype)

    def _parsed_maps(self) -> list[Any]:
        return [example.features.feature for example in parsed(Example, self._records)]


class _Entries:
    """The keys and the still serialized features of all the examples, in one sequence."""

    def __init__(self, keys: list[bytes], features: list[bytes], count: int) -> None:
        self._count, self._features = count, features
        self._period = len(keys) // count
        first, end = keys[: self._period], _END_KEY.encode()
        self._is_regular = first[-1:] == [end] and keys == first * count
        """Whether all examples have the same keys in the same order, as one writer's do."""
        keys = first if self._is_regular else keys
        self._numbers = {key: number for number, key in enumerate(set(keys))}
        self._keys = np.fromiter(map(self._numbers.__getitem__, keys), np.int32, len(keys))
        self._ends = self._places(end)

    @classmethod
    def of(cls, records: Sequence[bytes]) -> _Entries | None:
        """None if the records are malformed, or unusual in a way that joining would hide."""
        end = Example(features={"feature": {_END_KEY: Feature()}}).SerializeToString()
        framed = zip(map(_header, map(len, records)), records, repeat(_header(len(end)) + end))
        try:
            joined = JoinedExamples.FromString(b"".join(chain.from_iterable(framed)))
        except DecodeError:
            return None
        pairs = joined.example.features.feature
        if len(pairs.key) != len(pairs.value):
            return None
        entries = cls(pairs.key[:], pairs.value[:], len(records))
        return (
            entries if len(entries._ends) == (1 if entries._is_regular else len(records)) else None
        )

    def _places(self, key: bytes) -> Array:
        return np.flatnonzero(self._keys == self._numbers.get(key, -1))

    def _with_key(self, key: bytes) -> tuple[Array, list[bytes]] | None:
        """The examples that have it, and their features. None if one has it twice."""
        places = self._places(key)
        rows = self._ends.searchsorted(places)
        if (rows[1:] == rows[:-1]).any():
            return None
        if self._is_regular and len(places):
            return np.arange(self._count), self._features[places[0] :: self._period]
        return rows, list(map(self._features.__getitem__, places.tolist()))

    def column(self, key: bytes, dtype: DType) -> Column | None:
        """None where a key is repeated or a feature is not as it should be."""
        if not (found := self._with_key(key)) or not all(found[1]):
            return None
        rows, features = found
        try:
            joined = JoinedFeatures.FromString(_end_of(dtype).join([*features, b""]))
        except DecodeError:
            return None
        if [field.name for field, _ in joined.ListFields()] not in ([], [_LISTS[dtype]]):
            return None
        listed = getattr(joined, _LISTS[dtype]).value[:]
        values = np.fromiter(listed, dtype.numpy, len(listed))
        is_end = values == np.array(_END_VALUES[dtype], dtype.numpy)
        ends = np.flatnonzero(is_end)
        if len(ends) != len(rows):
            return None
        lengths, is_given = np.zeros(self._count, np.int64), np.zeros(self._count, bool)
        lengths[rows], is_given[rows] = ends - np.concatenate([[0], ends + 1])[:-1], True
        return Column(values[~is_end], lengths, is_given)


@cache
def _end_of(dtype: DType) -> bytes:
    feature = Feature()
    getattr(feature, _LISTS[dtype]).value.append(_END_VALUES[dtype])
    return feature.SerializeToString()


@lru_cache(maxsize=4096)
def _header(length: int) -> bytes:
    """Of field 1 with that many bytes."""
    encoded = [0x0A]
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])
