"""Set operations on the last axis of dense and sparse tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.graph.attrs import show
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.ops.sparse.tensors import check_ordered, check_within, count_and_rank

_OPERATIONS: dict[str, Callable[[set[Any], set[Any]], set[Any]]] = {
    "a-b": operator.sub,
    "b-a": lambda a, b: b - a,
    "intersection": operator.and_,
    "union": operator.or_,
}


class _Sets(NamedTuple):
    shape: tuple[int, ...]
    """Without the last axis."""
    members: dict[tuple[int, ...], set[Any]]


def _from_dense(x: Array) -> _Sets:
    if not x.size:
        return _Sets(x.shape[:-1], {})
    rows = x.reshape(-1, x.shape[-1]).tolist()
    return _Sets(x.shape[:-1], dict(zip(np.ndindex(x.shape[:-1]), map(set, rows))))


def _from_sparse(indices: Array, values: Array, shape: Vector, validate: bool) -> _Sets:
    shapes.non_negative(shape, "the dense shape")
    check_within(indices, shape)
    if validate:
        check_ordered(indices)
    members: dict[tuple[int, ...], set[Any]] = {}
    for group, value in zip(indices[:, :-1].tolist(), values.tolist()):
        members.setdefault(tuple(group), set()).add(value)
    return _Sets(shape[:-1], members)


def _combine(a: _Sets, b: _Sets, operation: str, dtype: np.dtype[Any]) -> list[Array]:
    shapes.merge(a.shape, b.shape, "the shapes of the sets, less their last axes,")
    combine = _OPERATIONS[operation.lower()]
    indices: list[tuple[int, ...]] = []
    values, largest = [], 0
    for group in sorted(a.members.keys() | b.members.keys()):
        members = sorted(combine(a.members.get(group, set()), b.members.get(group, set())))
        indices += [(*group, place) for place in range(len(members))]
        values += members
        largest = max(largest, len(members))
    return [
        np.array(indices, np.int64).reshape(-1, len(a.shape) + 1),
        np.array(values, dtype),
        np.array([*a.shape, largest]),
    ]


def _checked_rank(rank: Dim) -> Dim:
    if rank is not None and rank < 2:
        raise PbconvError(f"a tensor of sets must have rank 2 or more, but has rank {rank}")
    return rank


def _result(rank_a: Dim, rank_b: Dim, operation: str) -> list[Shape]:
    if operation.lower() not in _OPERATIONS:
        choices = ", ".join(_OPERATIONS)
        raise PbconvError(f"attr set_operation must be one of {choices}, but is {show(operation)}")
    rank = _checked_rank(shapes.same_dim(rank_a, rank_b, "the ranks of the sets"))
    return [(None, rank), (None,), (rank,)]


def _rank(dense: Shape) -> Dim:
    return None if dense is None else len(dense)


def _dense_dense(a: Shape, b: Shape, *, set_operation: str) -> list[Shape]:
    return _result(_rank(a), _rank(b), set_operation)


@op("DenseToDenseSetOperation", shape=_dense_dense, ignores=["validate_indices"])
def dense_to_dense(a: Array, b: Array, *, set_operation: str) -> list[Array]:
    return _combine(_from_dense(a), _from_dense(b), set_operation, a.dtype)


def _dense_sparse(a: Shape, *b: Shape, set_operation: str) -> list[Shape]:
    return _result(_rank(a), count_and_rank(*b)[1], set_operation)


@op("DenseToSparseSetOperation", shape=_dense_sparse)
def dense_to_sparse(
    a: Array,
    indices: Array,
    values: Array,
    shape: Vector,
    *,
    set_operation: str,
    validate_indices: bool,
) -> list[Array]:
    b = _from_sparse(indices, values, shape, validate_indices)
    return _combine(_from_dense(a), b, set_operation, a.dtype)


def _sparse_sparse(*parts: Shape, set_operation: str) -> list[Shape]:
    return _result(count_and_rank(*parts[:3])[1], count_and_rank(*parts[3:])[1], set_operation)


@op("SparseToSparseSetOperation", shape=_sparse_sparse)
def sparse_to_sparse(*parts: Array, set_operation: str, validate_indices: bool) -> list[Array]:
    a, b = (
        _from_sparse(indices, values, tuple(shape.tolist()), validate_indices)
        for indices, values, shape in (parts[:3], parts[3:])
    )
    return _combine(a, b, set_operation, parts[1].dtype)


def _sizes_shape(indices: Shape, values: Shape, shape: Vector | None) -> Shape:
    rank = _checked_rank(count_and_rank(indices, values, (_rank(shape),))[1])
    if shape is None:
        return shapes.unknown(rank and rank - 1)
    return shapes.non_negative(shape[:-1], "the dense shape")


@op("SetSize", shape=_sizes_shape)
def set_size(indices: Array, values: Array, shape: Vector, *, validate_indices: bool) -> Array:
    sets = _from_sparse(indices, values, shape, validate_indices)
    sizes = np.zeros(sets.shape, np.int32)
    for group, members in sets.members.items():
        sizes[group] = len(members)
    return sizes
