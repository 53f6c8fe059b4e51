"""Feature crosses: for each row, every combination of one value from each column."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import check_splits, positions_in_rows, splits_of
from pbconv.ops.sparse.tensors import check_within, count_and_rank
from pbconv.ops.text.fingerprints import fingerprints
from pbconv.ops.text.hashing import keyed_hashes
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


Column = tuple[Array, Array]
"""The values of all rows, and how many each row has."""


def _batch_size(sizes: Iterable[int], columns: int) -> int:
    found = sorted(set(sizes))
    if len(found) > 1 or found[0] < 0:
        raise PbconvError(f"the columns must have one batch size, but have {found}")
    limits.check_tensor([found[0], columns], 8)
    return found[0]


def _of_sparse(indices: Array, values: Array, size: int) -> Column:
    check_within(indices[:, :1], [size])
    return values, np.bincount(indices[:, 0], minlength=size)


def _of_dense(matrix: Array) -> Column:
    return matrix.ravel(), np.full(len(matrix), matrix.shape[1])


def _combined(columns: Sequence[Column]) -> tuple[list[Array], Array]:
    """Each column's value in every combination, and how many combinations each row has."""
    counts = [count for _, count in columns]
    total = np.prod(counts, 0, np.float64).sum()
    limits.check_tensor([int(min(total, 2.0**62)), len(counts) + 2], 8)
    lengths = np.prod(counts, 0)
    rows, rest = positions_in_rows(lengths)
    chosen = []
    for values, count in reversed(columns):
        rest, place = np.divmod(rest, count[rows])
        chosen.append(values[splits_of(count)[rows] + place])
    return chosen[::-1], lengths


def _combinations(
    indices: list[Array], values: list[Array], dense_shapes: list[Array], dense: list[Array]
) -> tuple[Array, list[Array], Array]:
    """The result's indices, each column's value at them, and the result's dense shape."""
    sizes = [*(int(shape[0]) for shape in dense_shapes), *map(len, dense)]
    size = _batch_size(sizes, len(sizes))
    sparse = [_of_sparse(*pair, size) for pair in zip(indices, values)]
    chosen, lengths = _combined([*sparse, *map(_of_dense, dense)])
    return np.stack(positions_in_rows(lengths), 1), chosen, np.array([size, lengths.max(initial=0)])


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


def _bucketed(hashes: Iterable[Array], num_buckets: int) -> Array:
    return reduce(_concatenated, hashes) % np.uint64(num_buckets if num_buckets > 0 else 2**63 - 1)


def _hashed(columns: Sequence[Array], hash_key: int, num_buckets: int) -> Array:
    key = np.array([hash_key % 2**64], np.uint64)
    return _bucketed([key, *map(_fingerprints, columns)], num_buckets)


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
    return [places, _hashed(columns, hash_key, num_buckets), shape]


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


def _salted(
    indices: list[Shape],
    values: list[Shape],
    dense_shapes: list[Shape],
    dense: list[Shape],
    num_buckets: Shape,
    strong_hash: Shape,
    salt: Shape,
) -> list[Shape]:
    shapes.merge(salt, (2,), "the shape of salt and that of a pair")
    return _crossed(indices, values, dense_shapes, dense)


def _low_bytes(numbers: Array) -> Array:
    """TensorFlow hashes only the first four bytes of a sparse column's integers."""
    return each(struct.Struct("<I").pack, numbers.astype(np.uint32))


@op("SparseCrossHashed", shape=_salted)
def sparse_cross_hashed(
    indices: list[Array],
    values: list[Array],
    dense_shapes: list[Array],
    dense: list[Array],
    num_buckets: int,
    strong_hash: bool,
    salt: Vector,
) -> list[Array]:
    if strong_hash and any(column.dtype != object for column in dense):
        raise UnsupportedError("TensorFlow defines no strong hash of a dense column of integers")
    texts = [x if x.dtype == object else _low_bytes(x) for x in values]
    places, columns, shape = _combinations(indices, texts, dense_shapes, dense)
    hashes = [keyed_hashes(x, salt) if strong_hash else _fingerprints(x) for x in columns]
    return [places, _bucketed(hashes, num_buckets), shape]


def _ragged_crossed(
    values: list[Shape],
    splits: list[Shape],
    indices: list[Shape],
    sparse_values: list[Shape],
    dense_shapes: list[Shape],
    dense: list[Shape],
    *,
    input_order: str,
) -> Shape:
    kinds = "D" * len(dense) + "R" * len(values) + "S" * len(indices)
    if not kinds or "".join(sorted(input_order)) != kinds or len(values) != len(splits):
        raise PbconvError("attr input_order must have an R, S or D for each of the columns")
    for vector in (*values, *splits):
        shapes.with_rank(vector, 1, "each part of a ragged column")
    if indices or sparse_values or dense:
        _crossed(indices, sparse_values, dense_shapes, dense)
    return (None,)


@op("RaggedCross", shape=_ragged_crossed, ignores=["hashed_output"])
def ragged_cross(
    values: list[Array],
    splits: list[Array],
    indices: list[Array],
    sparse_values: list[Array],
    dense_shapes: list[Array],
    dense: list[Array],
    *,
    input_order: str,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
) -> list[Array]:
    for flat, bounds in zip(values, splits):
        check_splits(bounds, len(flat), "ragged_row_splits")
    sizes = [len(bounds) - 1 for bounds in splits] + [int(shape[0]) for shape in dense_shapes]
    size = _batch_size([*sizes, *map(len, dense)], len(input_order))
    by_kind: dict[str, Iterator[Column]] = {
        "R": zip(values, map(np.diff, splits)),
        "S": (_of_sparse(*pair, size) for pair in zip(indices, sparse_values)),
        "D": map(_of_dense, dense),
    }
    columns, lengths = _combined([next(by_kind[kind]) for kind in input_order])
    if out_values_type is dtypes.STRING:
        return [_joined(columns, b"_X_"), splits_of(lengths)]
    return [_hashed(columns, hash_key, num_buckets), splits_of(lengths)]
