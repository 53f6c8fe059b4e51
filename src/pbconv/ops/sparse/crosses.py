"""Feature crosses: for each row, every combination of one value from each column."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import positions_in_rows, splits_of
from pbconv.ops.sparse.tensors import check_within, count_and_rank
from pbconv.ops.text.fingerprints import fingerprints
from pbconv.ops.text.strings import check_text_size, each

_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)


def _crossed(
    indices: list[Shape],
    values: list[Shape],
    dense_shapes: list[Shape],
    dense: list[Shape],
    separator: Shape = (),
) -> list[Shape]:
    if len(values) != len(indices) or not (values or dense):
        raise PbconvError("there must be a column, and values for each sparse one")
    for parts in zip(indices, values, dense_shapes):
        shapes.same_dim(count_and_rank(*parts)[1], 2, "a sparse column's rank and 2")
    for column in dense:
        shapes.with_rank(column, 2, "a dense column")
    shapes.with_rank(separator, 0, "sep")
    return [(None, 2), (None,), (2,)]


def _combinations(
    indices: list[Array], values: list[Array], dense_shapes: list[Array], dense: list[Array]
) -> tuple[Array, list[Array], Array]:
    """The result's indices, each column's value at them, and the result's dense shape."""
    sizes = {*(int(shape[0]) for shape in dense_shapes), *map(len, dense)}
    if len(sizes) > 1 or (size := min(sizes)) < 0:
        raise PbconvError(f"the columns must have one batch size, but have {sorted(sizes)}")
    limits.check_tensor([size, len(values) + len(dense)], 8)
    for given in indices:
        check_within(given[:, :1], [size])
    counts = [np.bincount(given[:, 0], minlength=size) for given in indices]
    counts += [np.full(size, column.shape[1]) for column in dense]
    total = np.prod(counts, 0, np.float64).sum()
    limits.check_tensor([int(min(total, 2.0**62)), len(counts) + 2], 8)
    lengths = np.prod(counts, 0)
    rows, places = positions_in_rows(lengths)
    rest, chosen = places, []
    for column, count in zip([*values, *dense][::-1], counts[::-1]):
        rest, place = np.divmod(rest, count[rows])
        chosen.append(column.ravel()[splits_of(count)[rows] + place])
    return np.stack([rows, places], 1), chosen[::-1], np.array([size, lengths.max(initial=0)])


def _joined(columns: Sequence[Array], separator: bytes) -> Array:
    texts = [x if x.dtype == object else each(b"%d".__mod__, x) for x in columns]
    check_text_size(sum(sum(map(len, x)) + len(separator) * len(x) for x in texts))
    return np.array(list(map(separator.join, zip(*texts))), object)


def _fingerprints(column: Array) -> Array:
    if column.dtype != object:
        return column.astype(np.uint64)
    return fingerprints(column.tolist())


def _mixed(x: Array) -> Array:
    return np.asarray(x ^ x >> np.uint64(47))


def _concatenated(a: Array, b: Array) -> Array:
    """TensorFlow's FingerprintCat64."""
    state = (a ^ _MULTIPLIER ^ _mixed(b * _MULTIPLIER) * _MULTIPLIER) * _MULTIPLIER
    return _mixed(_mixed(state) * _MULTIPLIER)


@op("SparseCross", shape=_crossed, ignores=["hashed_output"])
def sparse_cross(
    indices: list[Array],
    values: list[Array],
    dense_shapes: list[Array],
    dense: list[Array],
    *,
    num_buckets: int,
    hash_key: int,
    out_type: DType,
    internal_type: DType,
) -> list[Array]:
    if internal_type is dtypes.STRING and any(x.dtype != object for x in (*values, *dense)):
        raise PbconvError("attr internal_type is string, so every column must hold strings")
    places, columns, shape = _combinations(indices, values, dense_shapes, dense)
    if out_type is dtypes.STRING:
        return [places, _joined(columns, b"_X_"), shape]
    key = np.array([hash_key % 2**64], np.uint64)
    hashes = reduce(_concatenated, map(_fingerprints, columns), key)
    return [places, hashes % np.uint64(num_buckets or 2**63 - 1), shape]


@op("SparseCrossV2", shape=_crossed)
def sparse_cross_v2(
    indices: list[Array],
    values: list[Array],
    dense_shapes: list[Array],
    dense: list[Array],
    separator: bytes,
) -> list[Array]:
    places, columns, shape = _combinations(indices, values, dense_shapes, dense)
    return [places, _joined(columns, separator), shape]
