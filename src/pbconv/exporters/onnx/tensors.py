"""Moving elements about, as lowerings often must."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import INT64, DType
from pbconv.base.shapes import Dim, Shape
from pbconv.exporters.onnx import sizes
from pbconv.exporters.onnx.sizes import Size
from pbconv.exporters.onnx.tape import SMALL, OnnxValue, Operand, Tape

END = 2**63 - 1
_MOST_SPELT_OUT = 4096


def changed(shape: Shape, axes: Iterable[int], new: Iterable[Dim]) -> Shape:
    if shape is None:
        return None
    dims = list(shape)
    for axis, size in zip(axes, new):
        dims[axis] = size
    return tuple(dims)


def reshaped(x: OnnxValue, target: Sequence[Size]) -> OnnxValue:
    """-1 stands for what is left, which is undefined beside a size of 0."""
    out = x.tape
    wanted = sizes.vector(out, target)
    dims = sizes.known(wanted)
    if x.array is not None and shapes.is_static(dims):
        return out.derived(x, ("reshaped", dims), partial(x.array.reshape, dims))
    given = x
    while earlier := x.made_by("Reshape") or x.made_by("Squeeze") or x.made_by("Unsqueeze"):
        x = earlier.input(0)
    if dims is not None:
        rest = shapes.size(dim for dim in dims if dim != -1)
        total = shapes.size(given.shape)
        missing = total // rest if rest and total is not None else None
        dims = tuple(missing if dim == -1 else dim for dim in dims)
        if dims.count(None) <= 1 and 0 not in dims:
            if dims in (x.shape, given.shape):
                return x if dims == x.shape else given
            wanted = out.ints(-1 if dim is None else dim for dim in dims)
    return reshape_op(x, wanted, dims)


def reshape_op(x: OnnxValue, wanted: OnnxValue, dims: Shape) -> OnnxValue:
    """A Reshape in which 0 is a size. Before opset 14, it means "as in the input"."""
    out, attrs = x.tape, {}
    if wanted.array is None or 0 in wanted.array:
        if out.opset >= 14:
            attrs["allowzero"] = 1
        else:
            wanted = _for_older_reshape(x, wanted, dims)
    return out.op("Reshape", [x, wanted], attrs, shape=dims)


def _for_older_reshape(x: OnnxValue, wanted: OnnxValue, dims: Shape) -> OnnxValue:
    """A 0 that the input lacks on that axis becomes -1. With a second 0, the run then fails."""
    out = x.tape
    if dims and x.shape and 0 not in dims and None not in dims[x.rank :]:
        in_place = [dim or sizes.dim(x, axis) for axis, dim in enumerate(dims)]
        if wanted is sizes.vector(out, in_place):
            return out.ints(dim or 0 for dim in dims)
    old, positive = sizes.shape_of(x), maximum(wanted, 1)
    # Beside a 0, TensorFlow finds the size for -1 from the sizes that are not 0.
    product = partial(reduced, "ReduceProd", axes=[0], keep=True)
    missing = product(maximum(old, 1)) / product(positive)
    wanted = where((wanted < 0) & product(wanted).equals(0), missing, wanted)
    copied = part(joined([old, positive], 0), 0, 0, sizes.count(wanted))
    return where(wanted.equals(0) & (copied > 0), -1, wanted)


def flat(x: OnnxValue) -> OnnxValue:
    return reshaped(x, [-1])


def transposed(x: OnnxValue, perm: Sequence[int]) -> OnnxValue:
    out, perm = x.tape, tuple(perm)
    if earlier := x.made_by("Transpose"):
        x, perm = earlier.input(0), tuple(earlier.attrs["perm"][axis] for axis in perm)
    if list(perm) == sorted(perm):
        return x
    if x.array is not None:
        return out.derived(x, perm, partial(x.array.transpose, perm))
    dims = x.shape or (None,) * len(perm)
    shape, moved = tuple(dims[axis] for axis in perm), [axis for axis in perm if dims[axis] != 1]
    if moved == sorted(moved) and shape.count(None) <= 1 and 0 not in shape:  # No element moves.
        return reshaped(x, [dim or -1 for dim in shape])
    return out.op("Transpose", [x], {"perm": perm}, shape=shape)


def _counted_from_0(x: OnnxValue, axes: Iterable[int]) -> list[int]:
    return [axis % len(x.shape) if x.shape else axis for axis in axes]


def squeezed(x: OnnxValue, axes: Sequence[int]) -> OnnxValue:
    if not axes:
        return x
    out, axes = x.tape, tuple(sorted(_counted_from_0(x, axes)))
    if x.array is not None:
        return out.derived(x, ("squeezed", axes), partial(x.array.squeeze, axes))
    if (earlier := x.made_by("Unsqueeze")) and earlier.input(1) is out.ints(axes):
        return earlier.input(0)
    shape = x.shape and tuple(dim for axis, dim in enumerate(x.shape) if axis not in axes)
    return out.op("Squeeze", [x, out.ints(axes)], shape=shape)


def unsqueezed(x: OnnxValue, axes: Iterable[int]) -> OnnxValue:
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
    dims = list(x.shape)
    for axis in axes:
        dims.insert(axis, 1)
    if (earlier := x.made_by("Squeeze")) and earlier.inputs[1:] == [out.ints(axes)]:
        return earlier.input(0)
    return out.op("Unsqueeze", [x, out.ints(axes)], shape=tuple(dims))


def sliced(
    x: OnnxValue,
    axes: Sequence[int],
    starts: Sequence[Size],
    stops: Sequence[Size],
    steps: Sequence[Size] | None = None,
) -> OnnxValue:
    """ONNX's Slice, which is Python's where the steps are positive."""
    out = x.tape
    if not axes:
        return x
    axes = _counted_from_0(x, axes)
    start, stop, step = (sizes.vector(out, v) for v in (starts, stops, steps or [1] * len(axes)))
    lengths: list[Dim] = [None] * len(axes)
    if start.array is not None and stop.array is not None and step.array is not None:
        spans = [slice(*span) for span in zip(*(v.array.tolist() for v in (start, stop, step)))]  # type: ignore[union-attr]
        if x.array is not None:
            index = [slice(None)] * x.array.ndim
            for axis, span in zip(axes, spans):
                index[axis] = span
            return out.array(x.array[tuple(index)], x.dtype)
        for at, (axis, span) in enumerate(zip(axes, spans)):
            if x.shape and (size := x.shape[axis]) is not None:
                lengths[at] = len(range(size)[span])
    inputs = [x, start, stop, out.ints(axes), *([step] if steps else [])]
    return out.op("Slice", inputs, shape=changed(x.shape, axes, lengths))


def part(x: OnnxValue, axis: int, start: Size, stop: Size = END) -> OnnxValue:
    return sliced(x, [axis], [start], [stop])


def joined(values: Sequence[OnnxValue], axis: int) -> OnnxValue:
    out, first = values[0].tape, values[0]
    if len(values) == 1:
        return first
    arrays = [x.array for x in values if x.array is not None]
    if len(arrays) == len(values):
        return out.array(np.concatenate(arrays, axis), first.dtype)
    shape = None
    for x in values:
        shape = shapes.merge(shape, changed(x.shape, [axis], [None]))
    total = shapes.total(x.shape[axis] if x.shape else None for x in values)
    shape = changed(shape, [axis], [total])
    return out.op("Concat", values, {"axis": axis}, shape=shape)


def taken(x: OnnxValue, indices: OnnxValue | int, axis: int = 0) -> OnnxValue:
    """ONNX's Gather."""
    out = x.tape
    index = out.array(indices, INT64) if isinstance(indices, int) else indices
    index = index if index.dtype is dtypes.INT32 else index.cast(INT64)
    if x.array is not None and index.array is not None and x.array.size <= SMALL:
        with suppress(IndexError):  # The node may be in a branch that never runs.
            return out.array(x.array.take(index.array, axis), x.dtype)
    if x.dtype is dtypes.STRING and x.rank > 1:  # ONNX Runtime copies one string of each slice.
        places = reshaped(counting(out, sizes.count(x)), sizes.dims(x))
        return taken(flat(x), taken(places, index, axis))
    shape = None
    if x.shape is not None and index.shape is not None:
        axis %= len(x.shape)
        shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    return out.op("Gather", [x, index], {"axis": axis}, shape=shape)


def padded(
    x: OnnxValue, pairs: Sequence[tuple[Size, Size]], fill: Operand | None = None, mode: str = ""
) -> OnnxValue:
    out = x.tape
    pads = sizes.vector(out, [pair[side] for side in (0, 1) for pair in pairs])
    if pads.array is not None and not pads.array.any():
        return x
    cells = sizes.known(pads) or (None,) * 2 * len(pairs)
    old = x.shape or (None,) * len(pairs)
    shape = tuple(map(shapes.total, zip(old, cells, cells[len(pairs) :])))
    inputs = [x, pads] if fill is None else [x, pads, fill]
    return out.op("Pad", inputs, {"mode": mode} if mode else {}, shape=shape)


def expanded(x: OnnxValue, target: Sequence[Size]) -> OnnxValue:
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
        larger = expanded(x, [wanted + x.tape.ints(dim == 0 for dim in dims or ())])
        return sliced(larger, empty, nothing, nothing)
    return x.tape.op("Expand", [x, wanted], shape=shape)


def filled(out: Tape, target: Sequence[Size], dtype: DType, value: float = 0) -> OnnxValue:
    return expanded(out.array(b"" if dtype is dtypes.STRING else value, dtype), target)


def counting(out: Tape, stop: Size) -> OnnxValue:
    """The int64 vector 0, 1, ... up to `stop`."""
    limit = sizes.as_scalar(sizes.vector(out, [stop]))
    length = None if limit.array is None else max(limit.array.item(), 0)
    if length is not None and length <= _MOST_SPELT_OUT:
        return out.ints(range(length))
    return out.op("Range", [0, limit, 1], shape=(length,))


def along(x: OnnxValue, axis: int, rank: int) -> OnnxValue:
    """A vector, shaped to broadcast along one axis of a tensor of `rank`."""
    return unsqueezed(x, range(1, rank - axis % rank))


def positions(x: OnnxValue, axis: int) -> OnnxValue:
    """Each element's index on one axis, shaped to broadcast against `x`."""
    return along(counting(x.tape, sizes.dim(x, axis)), axis, x.rank)


def source_pixels(
    old: OnnxValue, new: OnnxValue, align_corners: bool, half_pixel_centers: bool
) -> OnnxValue:
    """Where a resize samples. In float32 and in TensorFlow's order, since the last bit matters."""
    out = old.tape
    less = where(new > 1, 1, out.ints([0])) if align_corners else 0
    scale = (old - less).cast(dtypes.FLOAT32) / (new - less).cast(dtypes.FLOAT32)
    pixels = counting(out, new).cast(dtypes.FLOAT32)
    return (pixels + 0.5 if half_pixel_centers else pixels) * scale


def where(condition: OnnxValue, x: Operand, y: Operand) -> OnnxValue:
    if any(isinstance(v, OnnxValue) and v.dtype is dtypes.BOOL for v in (x, y)):
        return (condition & x) | (~condition & y)
    return condition.tape.op("Where", [condition, x, y])


def maximum(x: OnnxValue, y: Operand) -> OnnxValue:
    return x.tape.op("Max", [x, y])


def minimum(x: OnnxValue, y: Operand) -> OnnxValue:
    return x.tape.op("Min", [x, y])


def masked(x: OnnxValue, mask: OnnxValue, axis: int = 0) -> OnnxValue:
    """The slices for which the vector `mask` is true."""
    return x.tape.op("Compress", [x, mask], {"axis": axis}, shape=changed(x.shape, [axis], [None]))


def reduced(op: str, x: OnnxValue, axes: Sequence[int], keep: bool = False) -> OnnxValue:
    """One of ONNX's reductions, just as ONNX Runtime has it."""
    out = x.tape
    if not axes:
        return x
    axes = sorted(_counted_from_0(x, axes))
    shape = changed(x.shape, axes, [1] * len(axes))
    if not keep:
        shape = shape and tuple(dim for axis, dim in enumerate(shape) if axis not in axes)
    return out.op(op, [x, out.ints(axes)], {"keepdims": int(keep)}, shape=shape)


def any_true(x: OnnxValue, axes: Sequence[int], keep: bool = False) -> OnnxValue:
    return reduced("ReduceMax", x.cast(dtypes.INT32), axes, keep) > 0


def all_true(x: OnnxValue, axes: Sequence[int], keep: bool = False) -> OnnxValue:
    return reduced("ReduceMin", x.cast(dtypes.INT32), axes, keep) > 0


def running_sum(
    x: OnnxValue, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> OnnxValue:
    attrs = {"exclusive": int(exclusive), "reverse": int(reverse)}
    return x.tape.op("CumSum", [x, x.tape.array(axis, INT64)], attrs, shape=x.shape)


def moved_axis(x: OnnxValue, axis: int, to: int) -> OnnxValue:
    order = list(range(x.rank))
    order.insert(to % x.rank, order.pop(axis))
    return transposed(x, order)
