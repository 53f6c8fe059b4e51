"""Writing elements by index. Variable ops share the plain functions."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.array.creation import zeros
from pbconv.ops.array.gathering import check_indices, locate


def scattered_nd(target: Shape, indices: Shape, updates: Shape) -> Shape:
    shapes.min_rank(target, 1, "the result")
    shapes.min_rank(indices, 1, "indices")
    shapes.min_rank(updates, 1, "updates")
    if target is None or indices is None or updates is None:
        return target
    if shapes.size(target) == 0 and (shapes.size(indices) or shapes.size(updates)):
        raise PbconvError(f"cannot scatter into the empty shape {shapes.show(target)}")
    if len(indices) == 1 and indices[0]:
        raise PbconvError(f"indices must have rank 2 or more, but has shape {list(indices)}")
    *outer, depth = (*indices, 1) if len(indices) == 1 else indices
    if depth is not None:
        shapes.min_rank(target, depth, f"with indices of shape {shapes.show(indices)}, the result")
        if not shapes.compatible(updates, wanted := (*outer, *target[depth:])):
            raise PbconvError(
                f"with indices {shapes.show(indices)} into {shapes.show(target)}, updates must "
                f"have shape {shapes.show(wanted)}, but have {shapes.show(updates)}"
            )
    return target


def scatter_nd(
    target: Array, indices: Array, updates: Array, combine: np.ufunc | None, policy: str = ""
) -> Array:
    """A copy of `target` with the updates combined into it in order, or with None, put in place."""
    if indices.ndim == 1:
        indices = indices[:, None]
    depth = indices.shape[-1]
    positions, kept = locate(indices, target.shape, policy)
    result = target.copy()
    if updates.size == 0:
        return result
    width = math.prod(target.shape[depth:])
    rows, new = result.reshape(-1, width), updates.reshape(-1, width)
    scatter_rows(rows, positions, new if kept is None else new[kept], combine)
    return result


def scatter_rows(rows: Array, positions: Array, new: Array, combine: np.ufunc | None) -> None:
    """Change `rows` in place at a vector of valid positions, which may repeat."""
    if combine is None:
        rows[positions] = new
    else:
        combine.at(rows, positions, new)


def _scattered_into_zeros(indices: Shape, updates: Shape, shape: PartialInts) -> Shape:
    return scattered_nd(shapes.non_negative(shape, "the shape"), indices, updates)


@op("ScatterNd", shape=_scattered_into_zeros)
def scatter_into_zeros(
    indices: Array, updates: Array, shape: Vector, *, bad_indices_policy: str
) -> Array:
    return scatter_nd(zeros(shape, updates.dtype), indices, updates, np.add, bad_indices_policy)


def _tensor_scatter(combine: np.ufunc | None) -> Callable[..., Array]:
    def kernel(x: Array, indices: Array, updates: Array, *, bad_indices_policy: str) -> Array:
        return scatter_nd(x, indices, updates, combine, bad_indices_policy)

    return kernel


op("TensorScatterUpdate", shape=scattered_nd)(_tensor_scatter(None))
op("TensorScatterAdd", "ScatterNdNonAliasingAdd", shape=scattered_nd)(_tensor_scatter(np.add))
op("TensorScatterSub", shape=scattered_nd)(_tensor_scatter(np.subtract))
op("TensorScatterMin", shape=scattered_nd)(_tensor_scatter(np.minimum))
op("TensorScatterMax", shape=scattered_nd)(_tensor_scatter(np.maximum))


def _row_shape(data: Shape, indices: Shape, what: str) -> Shape:
    """What is left of the shape of `data` after that of `indices`, with which it must start."""
    if data is None or indices is None:
        return None
    if not shapes.compatible(data[: len(indices)], indices):
        raise PbconvError(
            f"the shape of data, {shapes.show(data)}, must start with that of {what}, "
            f"{shapes.show(indices)}"
        )
    return data[len(indices) :]


def _partitioned(data: Ranked, partitions: Ranked) -> Shape:
    return (None, *(_row_shape(data, partitions, "partitions") or ()))


@op("DynamicPartition", shape=_partitioned)
def dynamic_partition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    check_indices(partitions, num_partitions, "partitions")
    flat = partitions.reshape(-1)
    rows = data.reshape((flat.size, *data.shape[partitions.ndim :]))
    ends = np.bincount(flat, minlength=num_partitions).cumsum()
    return np.split(rows[np.argsort(flat, kind="stable")], ends[:-1])


def _stitched_row(indices: list[Shape], data: list[Shape]) -> Shape:
    row = None
    for places, values in zip(indices, data):
        row = shapes.merge(row, _row_shape(values, places, "indices"), "the shapes of the rows")
    return row


def _stitched(indices: list[Fact], data: list[Shape]) -> Shape:
    row = _stitched_row([fact.shape for fact in indices], data)
    if row is None:
        return None
    known = [value for fact in indices if (value := fact.value) is not None]
    return (_stitched_length(known) if len(known) == len(indices) else None, *row)


def _stitched_length(indices: list[Array]) -> int:
    return max(int(places.max(initial=-1)) for places in indices) + 1


@op("DynamicStitch", "ParallelDynamicStitch", shape=_stitched, moves=[1])
def dynamic_stitch(indices: list[Array], data: list[Array]) -> Array:
    # The rule is not asked again for the indices, whose values decide the size.
    _stitched_row([places.shape for places in indices], [values.shape for values in data])
    shape = (_stitched_length(indices), *data[0].shape[indices[0].ndim :])
    limits.check_tensor(shape, data[0].itemsize)
    result = zeros(shape, data[0].dtype)
    for places, values in zip(indices, data):
        check_indices(places, len(result))
        result[places.reshape(-1)] = values.reshape((places.size, *shape[1:]))
    return result


def _with_rows(x: Shape, rows: Shape, new: Shape) -> Shape:
    (count,) = shapes.with_rank(rows, 1, "i")
    shapes.min_rank(x, 1, "x")
    shapes.merge(new, x and (count, *x[1:]), "the shape of v and the one needed")
    return x


@op("InplaceUpdate", "InplaceAdd", "InplaceSub", shape=_with_rows)
def change_rows(x: Array, rows: Array, new: Array, *, node: Node) -> Array:
    """The rows' numbers wrap around. Unlike TensorFlow, it leaves its input as it was."""
    result = x.copy()
    if x.size:
        combine = {"InplaceAdd": np.add, "InplaceSub": np.subtract}.get(node.op)
        scatter_rows(result, rows % len(x), new, combine)
    return result
