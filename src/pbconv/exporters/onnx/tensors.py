"""Moving elements about, as lowerings often must. All of it looks beneath Transposes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import INT64, DType
from pbconv.base.shapes import Dim, Shape
from pbconv.exporters.onnx import layout, sizes
from pbconv.exporters.onnx.graph import Operand, Value
from pbconv.exporters.onnx.layout import transposed
from pbconv.exporters.onnx.sizes import Size
from pbconv.exporters.onnx.tape import SMALL, Tape

END = 2**63 - 1
_MOST_SPELT_OUT = 4096


def changed(shape: Shape, axes: Iterable[int], new: Iterable[Dim]) -> Shape:
    if shape is None:
        return None
    dims = list(shape)
    for axis, size in zip(axes, new):
        dims[axis] = size
    return tuple(dims)


def reshaped(x: Value, target: Sequence[Size]) -> Value:
    """-1 stands for what is left, which is undefined beside a size of 0."""
    out = x.tape
    wanted = sizes.vector(out, target)
    dims = sizes.known(wanted)
    if x.array is not None and shapes.is_static(dims):
        return out.derived(x, ("reshaped", dims), partial(x.array.reshape, dims))
    if dims is not None:
        rest = shapes.size(dim for dim in dims if dim != -1)
        total = shapes.size(x.shape)
        missing = total // rest if rest and total is not None else None
        dims = tuple(missing if dim == -1 else dim for dim in dims)
        if dims.count(None) <= 1 and 0 not in dims:
            if dims == x.shape:
                return x
            wanted = out.ints(-1 if dim is None else dim for dim in dims)
    while earlier := x.made_by("Reshape") or x.made_by("Squeeze") or x.made_by("Unsqueeze"):
        x = earlier.input(0)
    may_be_zero = wanted.array is None or 0 in wanted.array
    return out.op("Reshape", [x, wanted], {"allowzero": 1} if may_be_zero else {}, shape=dims)


def flat(x: Value) -> Value:
    return reshaped(x, [-1])


def squeezed(x: Value, axes: Sequence[int]) -> Value:
    if not axes:
        return x
    source, perm, axes = layout.beneath(x, axes)
    out, array, axes = x.tape, source.array, tuple(sorted(axes))
    if array is not None:
        return out.derived(x, ("squeezed", axes), lambda: array.squeeze(axes))
    earlier = source.made_by("Unsqueeze")
    if earlier and earlier.input(1) is out.ints(axes):
        result = earlier.input(0)
    else:
        shape = source.shape and tuple(d for at, d in enumerate(source.shape) if at not in axes)
        result = out.op("Squeeze", [source, out.ints(axes)], shape=shape)
    return transposed(result, layout.without_axes(perm, axes))


def unsqueezed(x: Value, axes: Iterable[int]) -> Value:
    """`axes` are those of the result."""
    out, array, axes = x.tape, x.array, tuple(axes)
    if not axes:
        return x
    if array is not None:
        return out.derived(x, ("unsqueezed", axes), partial(np.expand_dims, array, axes))
    if x.shape is None:
        return out.op("Unsqueeze", [x, out.ints(axes)])
    rank = len(x.shape) + len(axes)
    axes = tuple(sorted(axis % rank for axis in axes))
    source, perm = layout.untransposed(x)
    if perm is not None:
        order: list[int | None] = list(perm)
        for axis in axes:
            order.insert(axis, None)
        perm, axes = _with_new_axes(order)
    dims = list(source.shape or (None,) * len(x.shape))
    for axis in axes:
        dims.insert(axis, 1)
    earlier = source.made_by("Squeeze")
    if earlier and earlier.input(1) is out.ints(axes):
        return transposed(earlier.input(0), perm)
    return transposed(out.op("Unsqueeze", [source, out.ints(axes)], shape=tuple(dims)), perm)


def _with_new_axes(order: list[int | None]) -> tuple[layout.Perm, tuple[int, ...]]:
    """Where new axes (None) go beneath a Transpose: so that an image stays channels first."""
    old = [axis for axis in order if axis is not None]
    as_image = (0, *range(2, len(order)), 1)
    new = [as_image[at] for at, axis in enumerate(order) if axis is None]
    if layout.without_axes(as_image, new) == tuple(old):
        return as_image, tuple(sorted(new))
    new = [at for at, axis in enumerate(order) if axis is None]
    places = [at for at in range(len(order)) if at not in new]
    return tuple(at if axis is None else places[axis] for at, axis in enumerate(order)), tuple(new)


def sliced(
    x: Value,
    axes: Sequence[int],
    starts: Sequence[Size],
    stops: Sequence[Size],
    steps: Sequence[Size] | None = None,
) -> Value:
    """ONNX's Slice, which is Python's where the steps are positive."""
    out = x.tape
    if not axes:
        return x
    source, perm, axes = layout.beneath(x, axes)
    start, stop, step = (sizes.vector(out, v) for v in (starts, stops, steps or [1] * len(axes)))
    lengths: list[Dim] = [None] * len(axes)
    if start.array is not None and stop.array is not None and step.array is not None:
        spans = [slice(*span) for span in zip(*(v.array.tolist() for v in (start, stop, step)))]  # type: ignore[union-attr]
        if source.array is not None:
            index = [slice(None)] * source.array.ndim
            for axis, span in zip(axes, spans):
                index[axis] = span
            return out.array(source.array[tuple(index)], x.dtype)
        for at, (axis, span) in enumerate(zip(axes, spans)):
            if source.shape and (size := source.shape[axis]) is not None:
                lengths[at] = len(range(size)[span])
    inputs = [source, start, stop, out.ints(axes), *([step] if steps else [])]
    return transposed(out.op("Slice", inputs, shape=changed(source.shape, axes, lengths)), perm)


def part(x: Value, axis: int, start: Size, stop: Size = END) -> Value:
    return sliced(x, [axis], [start], [stop])


def joined(values: Sequence[Value], axis: int) -> Value:
    out, first = values[0].tape, values[0]
    if len(values) == 1:
        return first
    arrays = [x.array for x in values if x.array is not None]
    if len(arrays) == len(values):
        return out.array(np.concatenate(arrays, axis), first.dtype)
    perm = None
    ranks = {None if x.shape is None else len(x.shape) for x in values}
    if len(ranks) == 1 and (shared := layout.shared_layout(values)):
        values, perm = shared
        axis = perm[axis]
    shape = None
    for x in values:
        shape = shapes.merge(shape, changed(x.shape, [axis], [None]))
    total = shapes.total(x.shape[axis] if x.shape else None for x in values)
    shape = changed(shape, [axis], [total])
    return transposed(out.op("Concat", values, {"axis": axis}, shape=shape), perm)


def taken(x: Value, indices: Value | int, axis: int = 0) -> Value:
    """ONNX's Gather."""
    out = x.tape
    index = out.array(indices, INT64) if isinstance(indices, int) else as_indices(indices)
    if x.array is not None and index.array is not None and x.array.size <= SMALL:
        with suppress(IndexError):  # The node may be in a branch that never runs.
            return out.array(x.array.take(index.array, axis), x.dtype)
    if x.dtype is dtypes.STRING and x.rank > 1:  # ONNX Runtime copies one string of each slice.
        places = reshaped(counting(out, sizes.count(x)), sizes.dims(x))
        return taken(flat(x), taken(places, index, axis))
    source, perm = x, None
    if index.shape is not None and len(index.shape) <= 1:
        source, perm, (axis,) = layout.beneath(x, [axis])
    shape = None
    if source.shape is not None and index.shape is not None:
        axis %= len(source.shape)
        shape = (*source.shape[:axis], *index.shape, *source.shape[axis + 1 :])
    result = out.op("Gather", [source, index], {"axis": axis}, shape=shape)
    return transposed(result, perm if index.shape else layout.without_axes(perm, [axis]))


def as_indices(x: Value) -> Value:
    return x if x.dtype is dtypes.INT32 else x.cast(INT64)


def padded(
    x: Value, pairs: Sequence[tuple[Size, Size]], fill: Operand | None = None, mode: str = ""
) -> Value:
    out = x.tape
    source, perm = layout.untransposed(x)
    if perm is not None:
        pairs = [pairs[axis] for axis in layout.inverse(perm)]
    pads = sizes.vector(out, [pair[side] for side in (0, 1) for pair in pairs])
    if pads.array is not None and not pads.array.any():
        return x
    cells = sizes.known(pads) or (None,) * 2 * len(pairs)
    old = source.shape or (None,) * len(pairs)
    shape = tuple(map(shapes.total, zip(old, cells, cells[len(pairs) :])))
    inputs = [source, pads] if fill is None else [source, pads, fill]
    return transposed(out.op("Pad", inputs, {"mode": mode} if mode else {}, shape=shape), perm)


def expanded(x: Value, target: Sequence[Size]) -> Value:
    """Broadcast, both ways: a size of 1 in `target` keeps that of `x`."""
    wanted = sizes.vector(x.tape, target)
    dims = sizes.known(wanted)
    shape = shapes.broadcast(x.shape, dims)
    if shapes.is_static(shape) and shape == x.shape:
        return x
    if x.array is not None and shapes.is_static(shape) and math.prod(shape) <= SMALL:
        return x.tape.array(np.broadcast_to(x.array, shape), x.dtype)
    if empty := [axis for axis in range(-len(dims or ()), 0) if dims and dims[axis] == 0]:
        # ONNX Runtime would drop an Expand from 1 to 0, taking it to change nothing.
        nothing = [0 for _ in empty]
        return sliced(
            expanded(x, [wanted + x.tape.ints(dim == 0 for dim in dims or ())]),
            empty,
            nothing,
            nothing,
        )
    return x.tape.op("Expand", [x, wanted], shape=shape)


def filled(out: Tape, target: Sequence[Size], dtype: DType, value: float = 0) -> Value:
    return expanded(out.array(b"" if dtype is dtypes.STRING else value, dtype), target)


def counting(out: Tape, stop: Size) -> Value:
    """The int64 vector 0, 1, ... up to `stop`."""
    limit = sizes.as_scalar(sizes.vector(out, [stop]))
    length = None if limit.array is None else max(limit.array.item(), 0)
    if length is not None and length <= _MOST_SPELT_OUT:
        return out.ints(range(length))
    return out.op("Range", [0, limit, 1], shape=(length,))


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor of `rank`."""
    return unsqueezed(x, range(1, rank - axis % rank))


def positions(x: Value, axis: int) -> Value:
    """Each element's index on one axis, shaped to broadcast against `x`."""
    return along(counting(x.tape, sizes.dim(x, axis)), axis, x.rank)


def source_pixels(old: Value, new: Value, align_corners: bool, half_pixel_centers: bool) -> Value:
    """Where a resize samples. In float32 and in TensorFlow's order, since the last bit matters."""
    out = old.tape
    less = where(new > 1, 1, out.ints([0])) if align_corners else 0
    scale = (old - less).cast(dtypes.FLOAT32) / (new - less).cast(dtypes.FLOAT32)
    pixels = counting(out, new).cast(dtypes.FLOAT32)
    return (pixels + 0.5 if half_pixel_centers else pixels) * scale


def where(condition: Value, x: Operand, y: Operand) -> Value:
    if any(isinstance(v, Value) and v.dtype is dtypes.BOOL for v in (x, y)):
        return (condition & x) | (~condition & y)
    return condition.tape.op("Where", [condition, x, y])


def maximum(x: Value, y: Operand) -> Value:
    return x.tape.op("Max", [x, y])


def minimum(x: Value, y: Operand) -> Value:
    return x.tape.op("Min", [x, y])


def masked(x: Value, mask: Value, axis: int = 0) -> Value:
    """The slices for which the vector `mask` is true."""
    return x.tape.op("Compress", [x, mask], {"axis": axis}, shape=changed(x.shape, [axis], [None]))


def reduced(op: str, x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    """One of ONNX's reductions, just as ONNX Runtime has it."""
    out = x.tape
    if not axes:
        return x
    source, perm, axes = layout.beneath(x, axes)
    axes = sorted(axes)
    shape = changed(source.shape, axes, [1] * len(axes))
    if not keep:
        shape = shape and tuple(dim for axis, dim in enumerate(shape) if axis not in axes)
        perm = layout.without_axes(perm, axes)
    if out.opset >= 18 or op == "ReduceSum":
        result = out.op(op, [source, out.ints(axes)], {"keepdims": int(keep)}, shape=shape)
    else:
        result = out.op(op, [source], {"axes": axes, "keepdims": int(keep)}, shape=shape)
    return transposed(result, perm)


def any_true(x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    return reduced("ReduceMax", x.cast(dtypes.INT32), axes, keep) > 0


def all_true(x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    return reduced("ReduceMin", x.cast(dtypes.INT32), axes, keep) > 0


def running_sum(x: Value, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Value:
    attrs = {"exclusive": int(exclusive), "reverse": int(reverse)}
    return x.tape.op("CumSum", [x, x.tape.array(axis, INT64)], attrs, shape=x.shape)


def moved_axis(x: Value, axis: int, to: int) -> Value:
    order = list(range(x.rank))
    order.insert(to % x.rank, order.pop(axis))
    return transposed(x, order)
