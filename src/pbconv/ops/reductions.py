"""Reductions over axes."""

from __future__ import annotations

from pbconv import shapes
from pbconv.dtypes import Array
from pbconv.errors import PbconvError
from pbconv.ops.inputs import Ints
from pbconv.ops.registry import op
from pbconv.shapes import Ranked, Shape


def reduced(x: Ranked, axes: Ints | None, *, keep_dims: bool) -> Shape:
    if axes is None:
        return shapes.unknown(len(x)) if keep_dims else None
    chosen = {shapes.axis_index(axis, len(x)) for axis in axes}
    if len(chosen) < len(axes):
        raise PbconvError(f"the axes must differ from one another, but are {list(axes)}")
    if keep_dims:
        return tuple(1 if axis in chosen else dim for axis, dim in enumerate(x))
    return tuple(dim for axis, dim in enumerate(x) if axis not in chosen)


@op("Sum", shape=reduced, widen=True)
def reduce_sum(x: Array, axes: Ints, *, keep_dims: bool) -> Array:
    total: Array = x.sum(axes, dtype=x.dtype, keepdims=keep_dims)
    return total
