"""Reductions and running totals."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import INT32, INT64, DType
from pbconv.exporters.onnx import flow, layout, sizes, tensors
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.kernels import computable
from pbconv.exporters.onnx.lowerings.arithmetic import in_signed_order
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import Tape
from pbconv.exporters.onnx.tensors import all_true, any_true, reduced, where
from pbconv.exporters.table import FLOATS, INTEGERS
from pbconv.graph import Node
from pbconv.kernel.inputs import Ints
from pbconv.rewrite.builder import require

Reduce = Callable[[Value, Sequence[int], bool], Value]
_MOST_UNROLLED = 8
_LAYERS = {"Conv", "ConvTranspose", "MatMul", "LSTM", "GRU"}
_MAKING_NAN = {"Log", "Sqrt", "Div", "Pow", "Mod", "Acos", "Asin", "Acosh", "Atanh", "If", "Loop"}


def total(x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    if x.dtype.kind == "float":
        return reduced("ReduceSum", x, axes, keep)
    # ONNX Runtime adds integers as float64, and saturates where TensorFlow wraps around.
    wide = x.cast(INT64)
    narrow = wide.made_by("Cast")
    if narrow and narrow.input(0).dtype.itemsize < 8 and narrow.input(0).dtype.kind != "float":
        return reduced("ReduceSum", wide, axes, keep).cast(x.dtype)
    low = wide % 2**32
    high = reduced("ReduceSum", (wide - low) / 2**32, axes, keep)
    return (high * 2**32 + reduced("ReduceSum", low, axes, keep)).cast(x.dtype)


def _may_hold_nan(x: Value) -> bool:
    """False for what only comes from layers. As in a pool, a NaN among that may be passed over."""
    todo, seen = [x], set()
    while todo:
        x = todo.pop()
        if x not in seen and x.array is None and x.dtype.kind == "float":
            seen.add(x)
            if not x.step or x.step.op in _MAKING_NAN:
                return True
            todo += [] if x.step.op in _LAYERS else filter(None, x.step.inputs)
    return False


def _global_pool(op: str, x: Value, axes: Sequence[int], keep: bool) -> Value | None:
    """Over all the spatial axes of an image. ONNX Runtime's pools take no empty one."""
    image, perm, places = layout.beneath(x, axes)
    if image is x or x.dtype not in SINGLE or sorted(places) != [*range(2, x.rank)]:
        return None
    shape = tensors.changed(image.shape, places, [1] * len(places))
    if not shapes.size(image.shape and image.shape[2:]):
        return None
    pooled = layout.transposed(x.tape.op(op, [image], shape=shape), perm)
    return pooled if keep else tensors.squeezed(pooled, axes)


def mean(x: Value, axes: Sequence[int], keep: bool) -> Value:
    out = x.tape
    if pooled := _global_pool("GlobalAveragePool", x, axes, keep):
        return pooled
    count = sizes.as_scalar(sizes.product(out, sizes.dims(x, axes)))
    if x.dtype.kind != "float":
        return (total(x.cast(INT64), axes, keep) / tensors.maximum(count, 1)).cast(x.dtype)
    if count.array is not None and count.array > 0:
        return reduced("ReduceMean", x, axes, keep)
    # ReduceMean makes the mean of nothing 0, not NaN.
    wide = x.cast(dtypes.FLOAT32) if x.dtype.is_narrow_float else x
    return (total(wide, axes, keep) / count.cast(wide.dtype)).cast(x.dtype)


def product(x: Value, axes: Sequence[int], keep: bool) -> Value:
    out = x.tape
    if x.dtype.kind == "float":
        return reduced("ReduceProd", x, axes, keep)
    if x.entries is not None:
        return sizes.from_entries(out, [sizes.product(out, x.entries)], x.dtype, not keep)
    for axis in axes:  # ONNX Runtime would multiply as float64.
        x = _product_along(x, axis)
    return x if keep else tensors.squeezed(x, axes)


def _product_along(x: Value, axis: int) -> Value:
    out, length = x.tape, sizes.dim(x, axis)
    if length.array is not None and 0 < length.array.item() <= _MOST_UNROLLED:
        rows = [tensors.part(x, axis, at, at + 1) for at in range(length.array.item())]
        return reduce(operator.mul, rows)
    kept = [1 if at == axis % x.rank else size for at, size in enumerate(sizes.dims(x))]

    def turn(at: Value, so_far: Value) -> list[Value]:
        return [so_far * tensors.taken(x, sizes.as_vector(at), axis)]

    return flow.loop(out, [tensors.filled(out, kept, x.dtype, 1)], turn, count=length)[0]


def _extreme(op: str) -> Reduce:
    def extreme(x: Value, axes: Sequence[int], keep: bool) -> Value:
        if x.dtype.kind != "float":
            return _extreme_integer(op, x, axes, keep)
        if not _may_hold_nan(x):
            pooled = _global_pool("GlobalMaxPool", x, axes, keep) if op == "ReduceMax" else None
            return pooled or reduced(op, x, axes, keep)
        # ReduceMax and ReduceMin may pass over a NaN. A sum of magnitudes has one only from a NaN.
        magnitude = reduced("ReduceL1", x, axes, keep)
        return where(magnitude >= 0, reduced(op, x, axes, keep), magnitude)

    return extreme


def _extreme_integer(op: str, x: Value, axes: Sequence[int], keep: bool) -> Value:
    found = reduced(op, x, axes, keep)
    if x.dtype in (INT32, INT64) or shapes.size(x.shape and [x.shape[axis] for axis in axes]):
        return found
    # Of no elements, it is the end of the type's range, and not of the wider type's.
    wide, bounds = reduced(op, x.cast(INT64), axes, keep), np.iinfo(x.dtype.numpy)
    return x.tape.op("Clip", [wide, int(bounds.min), int(bounds.max)]).cast(x.dtype)


def _reduction(op: str, write: Reduce, types: Sequence[DType] | frozenset[DType]) -> None:
    @ONNX.lowering(op, types=types)
    def over_constant_axes(out: Tape, x: Value, axes: Ints, *, keep_dims: bool) -> Value:
        return write(x, axes, keep_dims) if axes else x

    @ONNX.lowering(op, types=types)
    def over_any_axes(out: Tape, x: Value, axes: Value, *, keep_dims: bool) -> Value:
        """Axis by axis, the reduced tensor or the one so far."""
        require(write is not mean or x.dtype.kind == "float", "its axes must be a constant")
        chosen = sizes.as_vector(axes) % max(x.rank, 1)
        for axis in range(x.rank):
            is_chosen = any_true(chosen.equals(axis), [0])
            (x,) = flow.branch(is_chosen, partial(_listed, write, x, axis), partial(list, [x]))
        if keep_dims or not x.rank:
            return x
        shape = shapes.unknown(x.rank - sizes.length_of(axes))
        return x if len(shape or ()) == x.rank else out.op("Squeeze", [x, chosen], shape=shape)


def _listed(write: Reduce, x: Value, axis: int) -> list[Value]:
    return [write(x, [axis], True)]


_reduction("Sum", total, (*FLOATS, *INTEGERS))
_reduction("Mean", mean, (*FLOATS, *INTEGERS[:-1]))
_reduction("Prod", product, (*FLOATS, *INTEGERS))
_reduction("Max", _extreme("ReduceMax"), computable("ReduceMax"))
_reduction("Min", _extreme("ReduceMin"), computable("ReduceMin"))
_reduction("Any", any_true, [dtypes.BOOL])
_reduction("All", all_true, [dtypes.BOOL])


@ONNX.lowering("ArgMax", "ArgMin", types=(*FLOATS, *INTEGERS, dtypes.BOOL))
def arg_extreme(out: Tape, x: Value, axis: int, *, node: Node, output_type: DType) -> Value:
    if x.dtype.is_integer and x.dtype.itemsize == 8:  # No other type holds these.
        x = in_signed_order(x)
        best = reduced("ReduceMax" if node.op == "ArgMax" else "ReduceMin", x, [axis], keep=True)
        return _arg("ArgMax", x.equals(best), axis).cast(output_type)
    return _arg(node.op, x, axis).cast(output_type)


@ONNX.lowering("ArgMax", "ArgMin", types=(*FLOATS, *INTEGERS, dtypes.BOOL))
def arg_extreme_as_fed(
    out: Tape, x: Value, axis: Value, *, node: Node, output_type: DType
) -> Value:
    write = partial(arg_extreme, out, x, node=node, output_type=output_type)
    return flow.for_axis(axis, x.rank, write)


def _arg(op: str, x: Value, axis: int) -> Value:
    source, perm, (axis,) = layout.beneath(x, [axis])
    shape = source.shape and (*source.shape[:axis], *source.shape[axis + 1 :])
    found = x.tape.op(op, [source], {"axis": axis, "keepdims": 0}, dtype=INT64, shape=shape)
    return layout.transposed(found, layout.without_axes(perm, [axis]))


@ONNX.lowering("Cumsum", types=(*FLOATS, *INTEGERS))
def cumsum(out: Tape, x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    attrs = {"exclusive": int(exclusive), "reverse": int(reverse)}
    return out.op("CumSum", [x, axis], attrs)


@ONNX.lowering("Cumprod", types=(*FLOATS, *INTEGERS))
def cumprod(out: Tape, x: Value, axis: int, *, exclusive: bool, reverse: bool) -> Value:
    """Each turn multiplies by a copy that is shifted twice as far as the last."""
    axis %= x.rank
    wide = x.cast(dtypes.FLOAT32) if x.dtype.is_narrow_float else x
    length = sizes.dim(x, axis)

    def shifted(y: Value, by: sizes.Size) -> Value:
        pairs: list[tuple[sizes.Size, sizes.Size]] = [(0, 0)] * x.rank
        pairs[axis] = (0, by) if reverse else (by, 0)
        longer = tensors.padded(y, pairs, 1)
        return tensors.part(longer, axis, by) if reverse else tensors.part(longer, axis, 0, length)

    def turn(_: Value, y: Value, by: Value) -> list[Value]:
        return [sizes.as_scalar(by * 2 < length), y * shifted(y, by), by * 2]

    initial = [shifted(wide, 1) if exclusive else wide, out.ints([1])]
    going = sizes.as_scalar(length > 1)
    return flow.loop(out, initial, turn, going=going)[0].cast(x.dtype)
