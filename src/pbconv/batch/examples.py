"""Rows as tf.train.Examples, and Examples as rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from pbconv.base.dtypes import Array
from pbconv.batch.cells import Values
from pbconv.batch.chunks import Column, Faults, Field
from pbconv.batch.example_columns import usual_columns
from pbconv.formats.wire import field_head
from pbconv.graph.attrs import to_bytes
from pbconv.proto.example_pb2 import Example

_LISTS = {"string": ("bytes_list", 1), "float32": ("float_list", 2), "int64": ("int64_list", 3)}
"""The name and the number of the field of a Feature that holds each type."""
_BYTES = pa.large_binary()


def examples_of(features: Mapping[Field, Values]) -> Array:
    """Serialized, one for each row.

    Making a message for each takes as long as a small model does, so the bytes of all rows are
    put together at once, a feature at a time.
    """
    parts = []
    for field, values in features.items():
        singles = _single_values(field, values)
        payloads = _lists(field, values) if singles is None else singles
        heads = _heads(partial(_entry_head, field, singles is not None), payloads)
        parts += [heads.fill_null(b""), payloads.fill_null(b"")]
    entries = _joined(*parts)
    examples: Array = _joined(_heads(partial(field_head, 1), entries), entries).to_numpy(False)
    return examples


def _entry_head(field: Field, is_single: bool, size: int) -> bytes:
    """All that comes before a feature's list of that size, or before its only value."""
    head = field_head(1, size) if is_single else b""
    head = field_head(_LISTS[field.dtype.name][1], len(head) + size) + head
    key = to_bytes(field.name)
    head = field_head(1, len(key)) + key + field_head(2, len(head) + size) + head
    return field_head(1, len(head) + size) + head


def _single_values(field: Field, values: Values) -> Any:
    """The bytes of each row's value, if each has one string or one float."""
    if isinstance(values, np.ndarray) and values.size == len(values):
        if field.dtype.name == "string":
            return pa.array(values.ravel(), _BYTES)
        if field.dtype.name == "float32":
            return pa.array(values.ravel().astype("<f4")).view(pa.binary(4)).cast(_BYTES)
    return None


def _lists(field: Field, values: Values) -> Any:
    """Each row's BytesList, FloatList or Int64List, or null."""
    empty = Example().features.feature[""]
    kind = type(getattr(empty, _LISTS[field.dtype.name][0]))
    rows = (None if row is None else kind(value=np.ravel(row).tolist()) for row in _rows(values))
    return pa.array([None if row is None else row.SerializeToString() for row in rows], _BYTES)


def _rows(values: Values) -> Sequence[Array | None]:
    return list(values.reshape(len(values), -1)) if isinstance(values, np.ndarray) else values


def _heads(head_for: Callable[[int], bytes], payloads: Any) -> Any:
    """What comes before each payload. That depends only on its size."""
    lengths = pc.binary_length(payloads).dictionary_encode()
    heads = list(map(head_for, lengths.dictionary.to_pylist()))
    return pa.array(heads, _BYTES).take(lengths.indices)


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", _BYTES))


def feature_names(records: Sequence[bytes]) -> list[str]:
    found: set[str] = set()
    for example in _parsed(records, {}):
        found.update(example.features.feature)
    return sorted(found)


def columns_of(records: Sequence[bytes], names: Sequence[str], faults: Faults) -> dict[str, Column]:
    """A feature is a list, or its only value, or None. It adds to `faults`."""
    usual = usual_columns(records, names) if names else {}
    columns: dict[str, list[Any]] = {name: [] for name in names if name not in usual}
    for example in _parsed(records if columns else (), faults):
        features = example.features.feature
        for name, column in columns.items():
            feature = features[name]
            if kind := feature.WhichOneof("kind"):
                values = getattr(feature, kind).value
                column.append(values[0] if len(values) == 1 else list(values))
            else:
                column.append(None)
    return usual | columns


def _parsed(records: Sequence[bytes], faults: Faults) -> list[Example]:
    examples = []
    for index, record in enumerate(records):
        try:
            examples.append(Example.FromString(record))
        except DecodeError:
            examples.append(Example())
            faults.setdefault(index, "it is not a tf.train.Example")
    return examples
