"""Shapes, and ops that make, reshape, join and pad tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.exporters.onnx import layout, sizes, tensors
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.table import ONNX, of_tensors
from pbconv.exporters.onnx.tape import Tape
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints
from pbconv.rewrite.builder import require

_SIZE_TYPES = (dtypes.INT32, dtypes.INT64)


def _is_tensor(x: Fact) -> bool:
    return x.dtype is not None and x.dtype.kind != "handle"


@ONNX.lowering("Shape", when=_is_tensor)
def shape(out: Tape, x: Value, *, out_type: DType) -> Value:
    if x.shape is None:
        return sizes.shape_of(x).cast(out_type)
    return sizes.from_entries(out, sizes.dims(x), out_type)


@ONNX.lowering("Size", when=_is_tensor)
def size(out: Tape, x: Value, *, out_type: DType) -> Value:
    return sizes.from_entries(out, [sizes.count(x)], out_type, is_scalar=True)


@ONNX.lowering("Rank", when=_is_tensor)
def rank(out: Tape, x: Value) -> Value:
    return size(out, sizes.shape_of(x), out_type=dtypes.INT32)


@ONNX.lowering("StopGradient", "PreventGradient", "Snapshot", "EnsureShape", "CheckNumerics")
def identity(out: Tape, x: Value) -> Value:
    return x


@ONNX.lowering("Reshape", when=of_tensors)
def reshape(out: Tape, x: Value, target: Value, *, results: Sequence[Fact]) -> Value:
    dims = results[0].shape
    if product := _product_of_rows(x, target, dims):
        return product
    if dims is not None and dims.count(None) <= 1 and 0 not in dims:
        beneath = _with_ones_moved(x, dims) or _regrouped(x, dims)
        return beneath or tensors.reshaped(x, [dim or -1 for dim in dims])
    wanted = sizes.as_vector(target)
    known = sizes.known(wanted)
    if known is not None and None not in known and (-1 not in known or 0 not in known):
        return tensors.reshaped(x, [wanted])
    return out.op("Reshape", [x, wanted], {"allowzero": 1}, shape=dims)


def _product_of_rows(x: Value, target: Value, dims: shapes.Shape) -> Value | None:
    """tensordot flattens its input and reshapes the product. MatMul needs neither."""
    product = x.made_by("MatMul")
    flattening = product and product.input(0).made_by("Reshape")
    if not product or not flattening or not dims:
        return None
    rows, matrix = flattening.input(0), product.input(1)
    if not rows.shape or not shapes.is_static(matrix.shape) or 0 in matrix.shape:
        return None
    if matrix.shape != (rows.shape[-1], dims[-1]) or rows.shape[:-1] != dims[:-1]:
        return None
    is_implied = dims.count(None) <= 1 and 0 not in dims
    if not is_implied and list(target.entries or ())[:-1] != sizes.dims(rows)[:-1]:
        return None
    return x.tape.op("MatMul", [rows, matrix], shape=dims)


def _with_ones_moved(x: Value, dims: shapes.Ranked) -> Value | None:
    """If the reshape only adds and drops sizes of 1, that can be done beneath a Transpose."""
    if x.shape is None or not x.made_by("Transpose"):
        return None
    if [dim for dim in x.shape if dim != 1] != [dim for dim in dims if dim != 1]:
        return None
    old, new = list(enumerate(x.shape)), list(enumerate(dims))
    while old and new and old[0][1] == new[0][1]:
        del old[0], new[0]
    bare = tensors.squeezed(x, [axis for axis, dim in old if dim == 1])
    return tensors.unsqueezed(bare, [axis for axis, dim in new if dim == 1])


def _regrouped(x: Value, dims: shapes.Ranked) -> Value | None:
    """So can one that splits and merges axes. Only axes that merge need be put in order."""
    source, perm = layout.untransposed(x)
    if perm is None or not x.shape or not dims or x.shape[0] != dims[0]:
        return None
    old, new = x.shape[1:], dims[1:]
    if not shapes.is_static(old) or not shapes.is_static(new) or 0 in old or not old or not new:
        return None
    if shapes.size(old) != shapes.size(new):
        return None
    matched = [([0], [0]), *_matched_axes(old, new)]
    groups = sorted(([perm[axis] for axis in before], after) for before, after in matched)
    source = layout.transposed(source, [axis for before, _ in groups for axis in before])
    order = [axis for _, after in groups for axis in after]
    moved = tensors.reshaped(source, [dims[axis] or -1 for axis in order])
    return layout.transposed(moved, layout.inverse(order))


def _matched_axes(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes, counted from 1, that hold as many elements in both shapes."""
    totals = [list(accumulate(dims, operator.mul)) for dims in (old, new)]
    ends = sorted(set(totals[0]) & set(totals[1]))
    before, after = (
        [
            [axis for axis, total in enumerate(found, 1) if start < total <= end]
            for start, end in pairwise([0, *ends])
        ]
        for found in totals
    )
    return list(zip(before, after))


@ONNX.lowering("Squeeze", when=of_tensors)
def squeeze(out: Tape, x: Value, *, squeeze_dims: Ints) -> Value:
    if squeeze_dims:
        return tensors.squeezed(x, list({a % x.rank if x.shape else a for a in squeeze_dims}))
    if shapes.is_static(x.shape):
        return tensors.squeezed(x, [axis for axis, dim in enumerate(x.shape) if dim == 1])
    return out.op("Squeeze", [x])


@ONNX.lowering("ExpandDims", when=of_tensors)
def expand_dims(out: Tape, x: Value, axis: Value) -> Value:
    if axis.array is None:
        shape = None if x.shape is None else shapes.unknown(x.rank + 1)
        return out.op("Unsqueeze", [x, sizes.as_vector(axis)], shape=shape)
    if x.entries is not None and x.shape == ():
        return sizes.from_entries(out, x.entries, x.dtype)
    return tensors.unsqueezed(x, [axis.array.item()])


@ONNX.lowering("Transpose", "ConjugateTranspose", when=of_tensors)
def transpose(out: Tape, x: Value, perm: Ints) -> Value:
    return layout.transposed(x, [axis % len(perm) for axis in perm])


@ONNX.lowering("Transpose", "ConjugateTranspose", when=of_tensors)
def transpose_as_fed(out: Tape, x: Value, perm: Value) -> Value:
    """Each element is fetched by its flat position."""
    if x.rank < 2:
        return x
    old = sizes.dims(x)
    strides = sizes.vector(out, [sizes.product(out, old[axis + 1 :]) for axis in range(x.rank)])
    places = out.array(0, dtypes.INT64)
    for axis, source in enumerate(sizes.entries(perm, x.rank)):
        steps = tensors.counting(out, tensors.taken(sizes.shape_of(x), source))
        places = places + tensors.along(steps * tensors.taken(strides, source), axis, x.rank)
    return tensors.taken(tensors.flat(x), places)


@ONNX.lowering("BroadcastTo", when=of_tensors)
def broadcast_to(out: Tape, x: Value, target: Value) -> Value:
    return tensors.expanded(x, [sizes.as_vector(target)])


@ONNX.lowering("Fill", when=of_tensors)
def fill(out: Tape, target: Value, value: Value) -> Value:
    return tensors.expanded(sizes.as_scalar(value), [sizes.as_vector(target)])


@ONNX.lowering("ZerosLike", "OnesLike", when=of_tensors)
def filled_like(out: Tape, x: Value, *, node: Node) -> Value:
    return tensors.filled(out, [sizes.shape_of(x)], x.dtype, node.op == "OnesLike")


@ONNX.lowering("Range")
def arange(out: Tape, start: Value, limit: Value, delta: Value) -> Value:
    ends = [sizes.as_scalar(x) for x in (start, limit, delta)]
    if start.dtype.is_integer:
        require(start.dtype is not dtypes.UINT64, "ONNX has no Range of uint64")
        ends = [sizes.as_scalar(sizes.as_vector(x)) for x in ends]  # Their span may not fit int32.
        return out.op("Range", ends, shape=(None,)).cast(start.dtype)
    # ONNX Runtime would add the steps up, and their errors with them.
    wide = dtypes.FLOAT32 if start.dtype.is_narrow_float else start.dtype
    first, last, step = (x.cast(wide) for x in ends)
    count = out.op("Ceil", [abs((last - first) / step)])
    steps = tensors.counting(out, sizes.as_vector(count.cast(dtypes.INT64)))
    return (first + steps.cast(wide) * step).cast(start.dtype)


@ONNX.lowering("Tile", when=of_tensors)
def tile(out: Tape, x: Value, multiples: Value) -> Value:
    if x.shape == ():
        return x
    source, perm = layout.untransposed(x)
    repeats = sizes.as_vector(multiples)
    if perm is not None:
        repeats = tensors.taken(repeats, out.ints(layout.inverse(perm)))
    return layout.transposed(out.op("Tile", [source, repeats]), perm)


def _are_sizes(values: Sequence[Value], rank: int) -> bool:
    if not any(x.entries is not None for x in values) or values[0].dtype not in _SIZE_TYPES:
        return False
    return all(shapes.is_static(x.shape) and len(x.shape) == rank for x in values) and all(
        x.entries is not None or rank == 0 or (shapes.size(x.shape) or 0) <= 8 for x in values
    )


def _joined_sizes(out: Tape, values: Sequence[Value]) -> Value:
    items = [entry for x in values for entry in sizes.entries(x)]
    return sizes.from_entries(out, items, values[0].dtype)


@ONNX.lowering("ConcatV2", when=of_tensors)
def concat(out: Tape, values: list[Value], axis: Ints) -> Value:
    if _are_sizes(values, 1):
        return _joined_sizes(out, values)
    return tensors.joined(values, axis[0])


@ONNX.lowering("Pack", when=of_tensors)
def pack(out: Tape, values: list[Value], *, axis: int) -> Value:
    if _are_sizes(values, 0):
        return _joined_sizes(out, values)
    return tensors.joined([tensors.unsqueezed(x, [axis]) for x in values], axis)


def _pairs(paddings: Value) -> list[tuple[Value, Value]]:
    cells = sizes.entries(paddings)
    return list(zip(cells[::2], cells[1::2]))


@ONNX.lowering("Pad", "PadV2", when=of_tensors)
def pad(out: Tape, x: Value, paddings: Value, value: Value | None = None) -> Value:
    pairs = _pairs(paddings)
    if x.dtype is not dtypes.STRING:
        return tensors.padded(x, pairs, value)
    for axis, pair in enumerate(pairs):
        others = sizes.dims(x)
        ends = [
            tensors.expanded(
                value or out.array(b"", x.dtype), [*others[:axis], cells, *others[axis + 1 :]]
            )
            for cells in pair
        ]
        x = tensors.joined([ends[0], x, ends[1]], axis)
    return x


@ONNX.lowering("MirrorPad", when=of_tensors)
def mirror_pad(out: Tape, x: Value, paddings: Value, *, mode: str) -> Value:
    pairs = _pairs(paddings)
    if mode == "REFLECT" and x.dtype is not dtypes.STRING and 0 not in (x.shape or ()):
        return tensors.padded(x, pairs, mode="reflect")
    edge = 1 if mode == "SYMMETRIC" else 0
    for axis, (before, after) in enumerate(pairs):
        if sizes.known(sizes.vector(out, [before, after])) != (0, 0):
            length = sizes.dim(x, axis)
            at = tensors.counting(out, before + length + after) - before
            at = tensors.where(at < 0, -at - edge, at)
            x = tensors.taken(x, tensors.where(at < length, at, 2 * length - 2 + edge - at), axis)
    return x
