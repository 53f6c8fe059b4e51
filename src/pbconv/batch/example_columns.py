"""The features of many Examples as columns, found in the bytes of all at once.

It takes only what writers usually make, and checks every byte that frames a value that it gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from pbconv.base.dtypes import Array
from pbconv.graph.attrs import to_bytes
from pbconv.proto.example_pb2 import Int64List

_BYTES, _FLOATS, _INTEGERS = 1, 2, 3
"""The numbers of a Feature's fields."""
_LONGEST_LENGTH = 5


class _Unusual(Exception):
    pass


class _Spans(NamedTuple):
    starts: Array
    ends: Array

    def at(self, index: Array) -> _Spans:
        return _Spans(self.starts[index], self.ends[index])


def usual_columns(records: Sequence[bytes], names: Sequence[str]) -> dict[str, Any]:
    """Of each feature that every record has once, with one string or with any numbers."""
    columns = {}
    with suppress(_Unusual):
        wire = _Wire(records)
        rows, keys, features = wire.entries()
        wanted = pa.array(list(map(to_bytes, names)), pa.binary())
        indices = pc.index_in(keys, wanted).fill_null(-1).to_numpy()
        for index, name in enumerate(names):
            found = np.flatnonzero(indices == index)
            if np.array_equal(rows[found], np.arange(len(records))):
                with suppress(_Unusual, DecodeError):
                    columns[name] = wire.column(features.at(found))
    return columns


class _Wire:
    def __init__(self, records: Sequence[bytes]) -> None:
        self._bytes = np.frombuffer(b"".join([*records, bytes(_LONGEST_LENGTH + 1)]), np.uint8)
        lengths = np.array(list(map(len, records)))
        self._records = _Spans(lengths.cumsum() - lengths, lengths.cumsum())

    def entries(self) -> tuple[Array, Any, _Spans]:
        """The record, the key and the Feature of every entry."""
        left = self._only(self._records, 1)
        # The narrower their type, the faster they are sorted.
        rows = np.arange(len(left.starts), dtype=np.min_scalar_type(len(left.starts)))
        found, owners = [], []
        while (goes_on := left.starts < left.ends).any():
            left, rows = left.at(goes_on), rows[goes_on]
            entries = self._first(left, 1)
            owners.append(rows)
            found.append(np.stack(entries))
            left = _Spans(entries.ends, left.ends)
        if not found:
            raise _Unusual
        unordered = _Spans(*np.concatenate(found, 1))
        order = np.concatenate(owners).argsort(kind="stable")
        entries = unordered.at(order)
        keys = self._first(entries, 1)
        features = self._only(_Spans(keys.ends, entries.ends), 2)
        return np.concatenate(owners)[order], self._strings(keys), features

    def column(self, features: _Spans) -> Any:
        kind = int(self._bytes[features.starts[0]]) >> 3
        lists = self._only(features, kind)
        values = self._only(lists, 1)
        if kind == _BYTES:
            return self._strings(values)
        lengths = values.ends - values.starts
        packed = np.frombuffer(self._joined(values), np.uint8)
        if kind == _FLOATS and not (lengths % 4).any():
            numbers, ends = packed.view("<f4"), lengths.cumsum() // 4
        elif kind == _INTEGERS:
            numbers = np.array(list(Int64List.FromString(self._joined(lists)).value), np.int64)
            ends = np.flatnonzero(packed < 128).searchsorted(lengths.cumsum())
        else:
            raise _Unusual
        if np.array_equal(ends, np.arange(len(ends)) + 1):
            return pa.array(numbers)
        return pa.ListArray.from_arrays(pa.array(np.append(0, ends), pa.int32()), numbers)

    def _first(self, messages: _Spans, number: int) -> _Spans:
        """The payload of each message's first field, which must have that number."""
        if (self._bytes.take(messages.starts) != number << 3 | 2).any():
            raise _Unusual
        digits = self._bytes.take(messages.starts + 1)
        starts, lengths = messages.starts + 2, (digits & 127).astype(np.int64)
        longer = np.flatnonzero(digits >= 128)
        for place in range(1, _LONGEST_LENGTH):
            if not len(longer):
                break
            digits = self._bytes.take(starts[longer])
            lengths[longer] |= (digits & 127).astype(np.int64) << 7 * place
            starts[longer] += 1
            longer = longer[digits >= 128]
        ends = starts + lengths
        if len(longer) or (ends > messages.ends).any():
            raise _Unusual
        return _Spans(starts, ends)

    def _only(self, messages: _Spans, number: int) -> _Spans:
        found = self._first(messages, number)
        if (found.ends != messages.ends).any():
            raise _Unusual
        return found

    def _strings(self, spans: _Spans) -> Any:
        """The spans are in order, so every other string between their bounds is one of them."""
        bounds = np.stack(spans, 1).astype(np.int64).ravel()
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self._bytes)]
        between = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
        return between.take(np.arange(0, len(between), 2)).cast(pa.binary())

    def _joined(self, spans: _Spans) -> bytes:
        size = int((spans.ends - spans.starts).sum())
        return bytes(self._strings(spans).buffers()[2][:size])
