"""Parsing tf.train.Example records."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph.attrs import read_only
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import positions_in_rows, splits_of
from pbconv.ops.text.features import Features
from pbconv.ops.text.strings import quoted

DTypes = tuple[DType, ...]


class Batch:
    """Parsed examples, from a vector of records or a single one."""

    def __init__(self, serialized: Array) -> None:
        self._shape = serialized.shape
        self._column = Features(serialized.ravel().tolist()).column

    def sparse(self, keys: Sequence[bytes], types: DTypes) -> list[Array]:
        """All the indices, then all the values, then all the shapes."""
        indices, values, dims = [], [], []
        layouts: dict[bytes, tuple[Array, Array]] = {}  # Most features have the same lengths.
        for key, dtype in zip(keys, types):
            flat, lengths, _ = self._column(key, dtype)
            if (known := lengths.tobytes()) not in layouts:
                layouts[known] = self._layout(lengths)
            indices.append(layouts[known][0])
            values.append(flat)
            dims.append(layouts[known][1])
        return indices + values + dims

    def _layout(self, lengths: Array) -> tuple[Array, Array]:
        rows, places = positions_in_rows(lengths)
        indices = np.array([rows, places] if self._shape else [places]).T
        return read_only(indices), read_only(np.array([*self._shape, lengths.max(initial=0)]))

    def ragged(self, keys: Sequence[bytes], types: DTypes) -> list[Array]:
        """All the values, then all the row splits."""
        parts = [self._column(key, dtype)[:2] for key, dtype in zip(keys, types)]
        # A single record is no batch, so it has no splits.
        splits = [splits_of(lengths) if self._shape else lengths[:0] for _, lengths in parts]
        return [flat for flat, _ in parts] + splits

    def dense(self, key: bytes, default: Array, shape: Any) -> Array:
        dtype = dtypes.from_numpy(default.dtype)
        if shape and shape[0] is None:
            return self._padded(key, dtype, default, shape[1:])
        values, lengths, is_given = self._column(key, dtype)
        size = math.prod(shape)
        if (wrong := lengths[is_given & (lengths != size)]).size:
            raise PbconvError(f"feature {quoted(key)} must have {size} values, but has {wrong[0]}")
        if is_given.all():
            return values.reshape(self._shape + shape)
        if not default.size:
            raise PbconvError(f"feature {quoted(key)} is required, but an example lacks it")
        rows = np.tile(default.reshape(1, size), (len(lengths), 1))
        rows[is_given] = values.reshape(-1, size)
        return rows.reshape(self._shape + shape)

    def _padded(self, key: bytes, dtype: DType, padding: Array, inner: tuple[int, ...]) -> Array:
        flat, lengths, _ = self._column(key, dtype)
        stride, longest = math.prod(inner), int(lengths.max(initial=0))
        for length in set(lengths.tolist()):
            shapes.divide(length, stride, f"the number of values of feature {quoted(key)}")
        limits.check_tensor([len(lengths), longest], dtype.itemsize)
        rows = np.full((len(lengths), longest), padding.reshape(()), padding.dtype)
        rows[positions_in_rows(lengths)] = flat
        return rows.reshape(*self._shape, longest // max(stride, 1), *inner)


def result_shapes(
    batch: Shape, sparse_count: int, defaults: Sequence[Shape], dense_shapes: Sequence[Shape]
) -> list[Shape]:
    shapes.same_dim(len(defaults), len(dense_shapes), "the numbers of defaults and dense_shapes")
    dense: list[Shape] = []
    for default, shape in zip(defaults, dense_shapes):
        if shape is None or None in shape[1:]:
            raise PbconvError(
                f"only the first dimension of a dense shape may be unknown: {shapes.show(shape)}"
            )
        if None in shape:
            shapes.same_dim(shapes.size(default), 1, "the size of a padding value and 1")
        elif shapes.size(default):
            shapes.merge(default, shape, "the shapes of a feature and its default")
        dense.append(None if batch is None else batch + shape)
    rank = None if batch is None else len(batch) + 1
    sparse: list[Ranked] = [(None, rank), (None,), (rank,)]
    return [*[shape for shape in sparse for _ in range(sparse_count)], *dense]


def check_names(batch: Shape, names: Shape) -> None:
    if shapes.size(names):
        shapes.same_dim(shapes.size(names), shapes.size(batch), "the numbers of names and records")


def _v1_shapes(
    serialized: Shape,
    names: Shape,
    sparse_keys: list[Shape],
    dense_keys: list[Shape],
    defaults: list[Shape],
    *,
    sparse_types: DTypes,
    dense_shapes: tuple[Shape, ...],
) -> list[Shape]:
    batch = shapes.with_rank(serialized, 1, "serialized")
    check_names(batch, shapes.with_rank(names, 1, "names"))
    shapes.same_dim(len(sparse_keys), len(sparse_types), "the numbers of sparse keys and types")
    shapes.same_dim(len(dense_keys), len(defaults), "the numbers of dense keys and defaults")
    return result_shapes(batch, len(sparse_keys), defaults, dense_shapes)


@op("ParseExample", shape=_v1_shapes)
def parse_example(
    serialized: Array,
    names: Array,
    sparse_keys: list[bytes],
    dense_keys: list[bytes],
    defaults: list[Array],
    *,
    sparse_types: DTypes,
    dense_shapes: tuple[Shape, ...],
) -> list[Array]:
    batch = Batch(serialized)
    dense = map(batch.dense, dense_keys, defaults, dense_shapes)
    return [*batch.sparse(sparse_keys, sparse_types), *dense]


def _v2_shapes(
    serialized: Shape,
    names: Shape,
    sparse_keys: Shape,
    dense_keys: Shape,
    ragged_keys: Shape,
    defaults: list[Shape],
    *,
    num_sparse: int,
    sparse_types: DTypes,
    dense_shapes: tuple[Shape, ...],
    ragged_value_types: DTypes,
    ragged_split_types: DTypes,
) -> list[Shape]:
    if serialized:
        shapes.with_rank(serialized, 1, "serialized, if not a scalar,")
    check_names(serialized, names)
    ragged = len(ragged_value_types)
    for given, wanted, what in [
        (num_sparse, len(sparse_types), "sparse outputs"),
        (shapes.size(sparse_keys), len(sparse_types), "sparse keys"),
        (shapes.size(dense_keys), len(defaults), "dense keys"),
        (shapes.size(ragged_keys), ragged, "ragged keys"),
        (len(ragged_split_types), ragged, "ragged splits"),
    ]:
        shapes.same_dim(given, wanted, f"the numbers of {what} and types")
    splits = (0 if serialized == () else shapes.total([shapes.size(serialized), 1]),)
    fixed = result_shapes(serialized, num_sparse, defaults, dense_shapes)
    return fixed + [(None,)] * ragged + [splits] * ragged


@op("ParseExampleV2", shape=_v2_shapes)
def parse_example_v2(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Array],
    *,
    sparse_types: DTypes,
    dense_shapes: tuple[Shape, ...],
    ragged_value_types: DTypes,
) -> list[Array]:
    batch = Batch(serialized)
    return [
        *batch.sparse(sparse_keys.ravel().tolist(), sparse_types),
        *map(batch.dense, dense_keys.ravel(), defaults, dense_shapes),
        *batch.ragged(ragged_keys.ravel().tolist(), ragged_value_types),
    ]


def _single_shapes(
    serialized: Shape,
    defaults: list[Shape],
    *,
    num_sparse: int,
    sparse_keys: tuple[bytes, ...],
    dense_keys: tuple[bytes, ...],
    sparse_types: DTypes,
    dense_shapes: tuple[Shape, ...],
) -> list[Shape]:
    for count in (len(sparse_keys), num_sparse):
        shapes.same_dim(count, len(sparse_types), "the numbers of sparse keys and types")
    shapes.same_dim(len(dense_keys), len(defaults), "the numbers of dense keys and defaults")
    batch = shapes.with_rank(serialized, 0, "serialized")
    return result_shapes(batch, num_sparse, defaults, dense_shapes)


@op("ParseSingleExample", shape=_single_shapes)
def parse_single_example(
    serialized: Array,
    defaults: list[Array],
    *,
    sparse_keys: tuple[bytes, ...],
    dense_keys: tuple[bytes, ...],
    sparse_types: DTypes,
    dense_shapes: tuple[Shape, ...],
) -> list[Array]:
    batch = Batch(serialized)
    dense = map(batch.dense, dense_keys, defaults, dense_shapes)
    return [*batch.sparse(sparse_keys, sparse_types), *dense]
