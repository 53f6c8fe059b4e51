"""Reductions and running totals."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import INT32, INT64, DType
from pbconv.exporters.onnx import flow, sizes, tensors
from pbconv.exporters.onnx.kernels import computable
from pbconv.exporters.onnx.lowerings.arithmetic import in_signed_order
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import any_true, reduced, where
from pbconv.exporters.table import FLOATS, INTEGERS
from pbconv.graph import Node
from pbconv.kernel.inputs import Ints
from pbconv.rewrite.builder import require

Reduce = Callable[[OnnxValue, Sequence[int], bool], OnnxValue]
_MOST_UNROLLED = 8
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU"}
_MAKING_NAN = {"Log", "Sqrt", "Div", "Pow", "Mod", "Acos", "Asin", "Acosh", "Atanh", "If", "Loop"}


def total(x: OnnxValue, axes: Sequence[int], keep: bool = False) -> OnnxValue:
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


def _sources(x: OnnxValue) -> set[str]:
    """Where `x` last came from: the ops of layers, and "" for an input or what may make a NaN."""
    found, todo, seen = set(), [x], set()
    while todo:
        x = todo.pop()
        if x in seen or x.array is not None or x.dtype.kind != "float":
            continue
        seen.add(x)
        if not x.step or x.step.op in _MAKING_NAN:
            found.add("")
        elif x.step.op in _LAYERS:
            found.add(x.step.op)
        else:
            todo += filter(None, x.step.inputs)
    return found


def _global_pool(op: str, x: OnnxValue, axes: Sequence[int], keep: bool) -> OnnxValue | None:
    """Over all the spatial axes of a convolution's result. The pools take no empty one."""
    extents = (x.shape or ())[2:]
    if x.dtype not in SINGLE or not extents or 0 in extents:
        return None
    if sorted(axis % x.rank for axis in axes) != [*range(2, x.rank)] or "Conv" not in _sources(x):
        return None
    pooled = x.tape.op(op, [x], shape=tensors.changed(x.shape, axes, [1] * len(axes)))
    return pooled if keep else tensors.squeezed(pooled, axes)


def mean(x: OnnxValue, axes: Sequence[int], keep: bool) -> OnnxValue:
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


def product(x: OnnxValue, axes: Sequence[int], keep: bool) -> OnnxValue:
    if x.dtype.kind == "float":
        return reduced("ReduceProd", x, axes, keep)
    for axis in axes:  # ONNX Runtime would multiply as float64.
        x = _product_along(x, axis)
    return x if keep else tensors.squeezed(x, axes)


def _product_along(x: OnnxValue, axis: int) -> OnnxValue:
    out, length = x.tape, sizes.dim(x, axis)
    if length.array is not None and 0 < length.array.item() <= _MOST_UNROLLED:
        rows = [tensors.part(x, axis, at, at + 1) for at in range(length.array.item())]
        return reduce(operator.mul, rows)
    kept = [1 if at == axis % x.rank else size for at, size in enumerate(sizes.dims(x))]

    def turn(at: OnnxValue, so_far: OnnxValue) -> list[OnnxValue]:
        return [so_far * tensors.taken(x, sizes.as_vector(at), axis)]

    return flow.loop(out, [tensors.filled(out, kept, x.dtype, 1)], turn, count=length)[0]


def _extreme(op: str) -> Reduce:
    def extreme(x: OnnxValue, axes: Sequence[int], keep: bool) -> OnnxValue:
        if x.dtype.kind != "float":
            return _extreme_integer(op, x, axes, keep)
        if "" not in _sources(x):  # As in a pool, a NaN from a layer may be passed over.
            is_pool = op == "ReduceMax" and all((x.shape or ())[2:])
            pooled = _global_pool("GlobalMaxPool", x, axes, keep) if is_pool else None
            return pooled or reduced(op, x, axes, keep)
        # ReduceMax and ReduceMin may pass over a NaN. A sum of magnitudes has one only from a NaN.
        magnitude = reduced("ReduceL1", x, axes, keep)
        return where(magnitude >= 0, reduced(op, x, axes, keep), magnitude)

    return extreme


def _extreme_integer(op: str, x: OnnxValue, axes: Sequence[int], keep: bool) -> OnnxValue:
    found = reduced(op, x, axes, keep)
    if x.dtype in (INT32, INT64) or shapes.size(x.shape and [x.shape[axis] for axis in axes]):
        return found
    # Of no elements, it is the end of the type's range, and not of the wider type's.
    wide, bounds = reduced(op, x.cast(INT64), axes, keep), np.iinfo(x.dtype.numpy)
    return x.tape.op("Clip", [wide, int(bounds.min), int(bounds.max)]).cast(x.dtype)


def _reduction(op: str, write: Reduce, types: Sequence[DType] | frozenset[DType]) -> None:
    @ONNX.lowering(op, types=types)
    def over_constant_axes(out: Tape, x: OnnxValue, axes: Ints, *, keep_dims: bool) -> OnnxValue:
        return write(x, axes, keep_dims) if axes else x

    @ONNX.lowering(op, types=types)
    def over_any_axes(out: Tape, x: OnnxValue, axes: OnnxValue, *, keep_dims: bool) -> OnnxValue:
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


def _listed(write: Reduce, x: OnnxValue, axis: int) -> list[OnnxValue]:
    return [write(x, [axis], True)]


_reduction("Sum", total, (*FLOATS, *INTEGERS))
_reduction("Mean", mean, (*FLOATS, *INTEGERS[:-1]))
_reduction("Prod", product, (*FLOATS, *INTEGERS))
_reduction("Max", _extreme("ReduceMax"), computable("ReduceMax"))
_reduction("Min", _extreme("ReduceMin"), computable("ReduceMin"))


@ONNX.lowering("ArgMax", "ArgMin", types=(*FLOATS, *INTEGERS, dtypes.BOOL))
def arg_extreme(out: Tape, x: OnnxValue, axis: int, *, node: Node, output_type: DType) -> OnnxValue:
    op = node.op
    if x.dtype.is_integer and x.dtype.itemsize == 8:  # No other type holds these.
        x = in_signed_order(x)
        best = reduced("ReduceMax" if node.op == "ArgMax" else "ReduceMin", x, [axis], keep=True)
        op, x = "ArgMax", x.equals(best)
    return out.op(op, [x], {"axis": axis, "keepdims": 0}, dtype=INT64).cast(output_type)


@ONNX.lowering("ArgMax", "ArgMin", types=(*FLOATS, *INTEGERS, dtypes.BOOL))
def arg_extreme_as_fed(
    out: Tape, x: OnnxValue, axis: OnnxValue, *, node: Node, output_type: DType
) -> OnnxValue:
    write = partial(arg_extreme, out, x, node=node, output_type=output_type)
    return flow.for_axis(axis, x.rank, write)


@ONNX.lowering("Cumsum", types=(*FLOATS, *INTEGERS))
def cumsum(
    out: Tape, x: OnnxValue, axis: OnnxValue, *, exclusive: bool, reverse: bool
) -> OnnxValue:
    attrs = {"exclusive": int(exclusive), "reverse": int(reverse)}
    return out.op("CumSum", [x, axis], attrs)
