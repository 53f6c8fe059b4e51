"""Picking elements by index. Variable ops share the plain functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.registry import op
from pbconv.ops.array.creation import zeros

_FEW = 32  # Python's own min and max are quicker on so few.


def are_within(indices: Array, size: int) -> bool:
    if indices.size > _FEW:
        return int(indices.min()) >= 0 and int(indices.max()) < size
    values = indices.ravel().tolist()
    return not values or (min(values) >= 0 and max(values) < size)


def check_indices(indices: Array, size: int, what: str = "indices") -> None:
    """Refuse indices outside [0, size): NumPy would count negative ones from the end."""
    if are_within(indices, size):
        return
    place = np.argwhere((indices < 0) | (indices.astype(np.int64) >= size))[0].tolist()
    raise PbconvError(f"{what}{place or ''} must be in [0, {size}), but is {indices[tuple(place)]}")


def gathered(params: Shape, indices: Shape, axis: int | None = 0, *, batch_dims: int = 0) -> Shape:
    shapes.min_rank(params, 1, "params")
    if params is None or indices is None:
        return None
    if not -len(indices) <= batch_dims <= len(indices):
        raise PbconvError(
            f"batch_dims must be in [{-len(indices)}, {len(indices)}], but is {batch_dims}"
        )
    batch = batch_dims + len(indices) if batch_dims < 0 else batch_dims
    if axis is None:
        return shapes.unknown(len(params) + len(indices) - 1 - batch)
    at = shapes.axis_index(axis, len(params))
    if at < batch:
        raise PbconvError(f"axis must be at least batch_dims, {batch}, but is {at}")
    shared = shapes.merge(params[:batch], indices[:batch], "the batch dimensions") or ()
    return (*shared, *params[batch:at], *indices[batch:], *params[at + 1 :])


# TensorFlow checks the indices whatever validate_indices says.
@op("Gather", shape=gathered, moves=[0], ignores=["validate_indices"])
@op("GatherV2", shape=gathered, moves=[0])
def gather(params: Array, indices: Array, axis: int = 0, *, batch_dims: int = 0) -> Array:
    axis %= params.ndim
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    before, after = params.shape[:axis], params.shape[axis + 1 :]
    if params.size == 0 and (0 in before or 0 in after):
        return np.empty((*before, *indices.shape[batch:], *after), params.dtype)
    check_indices(indices, params.shape[axis])
    if batch == 0:
        flags = params.flags
        if flags.c_contiguous and flags.aligned and indices.ndim:  # Or `take` copies it all first.
            return params.take(indices, axis)
        index: tuple[Any, ...] = (*[slice(None)] * axis, indices[()], ...)  # One row is a view.
        return np.asarray(params[index])
    count, outer = math.prod(before[:batch]), math.prod(before[batch:])
    blocks = params.reshape(count, outer, params.shape[axis], math.prod(after))
    chosen = indices.reshape(count, 1, indices.size // count)
    picked = blocks[np.arange(count)[:, None, None], np.arange(outer)[:, None], chosen]
    return picked.reshape((*before, *indices.shape[batch:], *after))


def flat_positions(vectors: Array, dims: tuple[int, ...]) -> Array | None:
    """Where rows of int64 indices lie in an array of these sizes, in one call.

    None if any is outside it, or if NumPy cannot tell.
    """
    try:
        return np.ravel_multi_index(tuple(vectors.T), dims) if dims else None
    except ValueError:
        return None


def locate(indices: Array, shape: Sequence[int], policy: str = "") -> tuple[Array, Array | None]:
    """For index vectors along the last axis: their flat positions in the leading axes of `shape`.

    With the `bad_indices_policy` IGNORE, those out of range are left out, and a mask of the
    others comes too.
    """
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise PbconvError(f"bad_indices_policy must be DEFAULT, ERROR or IGNORE, but is {policy!r}")
    depth = indices.shape[-1]
    vectors = indices.reshape(math.prod(indices.shape[:-1]), depth).astype(np.int64, copy=False)
    if (positions := flat_positions(vectors, tuple(shape[:depth]))) is not None:
        return positions, None
    inside = (vectors >= 0) & (vectors < np.array(shape[:depth], np.int64))
    kept = None
    if not inside.all():
        kept = np.asarray(inside.all(1))
        if policy != "IGNORE":
            place = np.argwhere(~kept.reshape(indices.shape[:-1]))[0].tolist()
            raise PbconvError(
                f"indices{place or ''} must lie within shape {shapes.show(shape)}, "
                f"but is {indices[tuple(place)].tolist()}"
            )
        vectors = vectors[kept]
    strides = [math.prod(shape[axis + 1 : depth]) for axis in range(depth)]
    return vectors @ np.array(strides, np.int64), kept


def gathered_nd(params: Ranked, indices: Ranked) -> Shape:
    shapes.min_rank(params, 1, "params")
    shapes.min_rank(indices, 1, "indices")
    depth = indices[-1]
    if depth is None:
        return None
    shapes.min_rank(params, depth, f"with indices of shape {shapes.show(indices)}, params")
    return indices[:-1] + params[depth:]


@op("GatherNd", shape=gathered_nd, moves=[0])
def gather_nd(params: Array, indices: Array, *, bad_indices_policy: str = "") -> Array:
    depth = indices.shape[-1]
    inner = params.shape[depth:]
    if params.size == 0 and 0 not in indices.shape[:-1]:
        raise PbconvError(f"cannot gather from params of the empty shape {list(params.shape)}")
    positions, kept = locate(indices, params.shape, bad_indices_policy)
    picked = params.reshape((math.prod(params.shape[:depth]), *inner))[positions]
    if kept is not None:
        found, picked = picked, zeros((len(kept), *inner), params.dtype)
        picked[kept] = found
    return picked.reshape(indices.shape[:-1] + inner)
