"""Shapes, and ops that make, reshape, join and pad tensors."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.kernels import computable
from pbconv.exporters.onnx.table import ONNX, of_tensors
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.table import INTEGERS
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints


def _is_tensor(x: Fact) -> bool:
    return x.dtype is not None and x.dtype.kind != "handle"


@ONNX.lowering("Shape", when=_is_tensor)
def shape(out: Tape, x: OnnxValue, *, out_type: DType) -> OnnxValue:
    if shapes.is_static(x.shape):
        return sizes.shape_of(x).cast(out_type)
    rank = None if x.shape is None else x.rank
    return out.op("Shape", [x], dtype=dtypes.INT64, shape=(rank,)).cast(out_type)


@ONNX.lowering("Size", when=_is_tensor)
def size(out: Tape, x: OnnxValue, *, out_type: DType) -> OnnxValue:
    return sizes.as_scalar(sizes.count(x)).cast(out_type)


@ONNX.lowering("Rank", when=_is_tensor)
def rank(out: Tape, x: OnnxValue) -> OnnxValue:
    return size(out, sizes.shape_of(x), out_type=dtypes.INT32)


@ONNX.lowering("Reshape", when=of_tensors)
def reshape(out: Tape, x: OnnxValue, target: OnnxValue, *, results: Sequence[Fact]) -> OnnxValue:
    dims = results[0].shape
    if product := _product_of_rows(x, target, dims):
        return product
    if dims is not None and dims.count(None) <= 1 and 0 not in dims:
        return tensors.reshaped(x, [dim or -1 for dim in dims])
    wanted = sizes.as_vector(target)
    known = sizes.known(wanted)
    if known is not None and None not in known and (-1 not in known or 0 not in known):
        return tensors.reshaped(x, [wanted])
    return tensors.reshape_op(x, wanted, dims)


def _product_of_rows(x: OnnxValue, target: OnnxValue, dims: shapes.Shape) -> OnnxValue | None:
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
    if not is_implied and sizes.entries(target, len(dims))[:-1] != sizes.dims(rows)[:-1]:
        return None
    return x.tape.op("MatMul", [rows, matrix], shape=dims)


@ONNX.lowering("Squeeze", when=of_tensors)
def squeeze(out: Tape, x: OnnxValue, *, squeeze_dims: Ints) -> OnnxValue:
    if squeeze_dims:
        return tensors.squeezed(x, list({a % x.rank if x.shape else a for a in squeeze_dims}))
    if shapes.is_static(x.shape):
        return tensors.squeezed(x, [axis for axis, dim in enumerate(x.shape) if dim == 1])
    return out.op("Squeeze", [x])


@ONNX.lowering("ExpandDims", when=of_tensors)
def expand_dims(out: Tape, x: OnnxValue, axis: OnnxValue) -> OnnxValue:
    if axis.array is None:
        shape = None if x.shape is None else shapes.unknown(x.rank + 1)
        return out.op("Unsqueeze", [x, sizes.as_vector(axis)], shape=shape)
    return tensors.unsqueezed(x, [axis.array.item()])


@ONNX.lowering("Transpose", when=of_tensors)
def transpose(out: Tape, x: OnnxValue, perm: Ints) -> OnnxValue:
    return tensors.transposed(x, [axis % len(perm) for axis in perm])


@ONNX.lowering("Transpose", when=of_tensors)
def transpose_as_fed(out: Tape, x: OnnxValue, perm: OnnxValue) -> OnnxValue:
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
def broadcast_to(out: Tape, x: OnnxValue, target: OnnxValue) -> OnnxValue:
    return tensors.expanded(x, [sizes.as_vector(target)])


@ONNX.lowering("Range", types=[dtype for dtype in INTEGERS if dtype is not dtypes.UINT64])
def arange(out: Tape, *ends: OnnxValue) -> OnnxValue:
    """In int64, since the span may not fit int32. Of floats, ONNX Runtime's would drift."""
    wide = [sizes.as_scalar(sizes.as_vector(x)) for x in ends]
    return out.op("Range", wide, shape=(None,)).cast(ends[0].dtype)


@ONNX.lowering("Tile", when=of_tensors)
def tile(out: Tape, x: OnnxValue, multiples: OnnxValue) -> OnnxValue:
    return x if x.shape == () else out.op("Tile", [x, sizes.as_vector(multiples)])


@ONNX.lowering("ConcatV2", when=of_tensors)
def concat(out: Tape, values: list[OnnxValue], axis: Ints) -> OnnxValue:
    return tensors.joined(values, axis[0])


@ONNX.lowering("Pack", when=of_tensors)
def pack(out: Tape, values: list[OnnxValue], *, axis: int) -> OnnxValue:
    return tensors.joined([tensors.unsqueezed(x, [axis]) for x in values], axis)


def _pairs(paddings: OnnxValue) -> list[tuple[OnnxValue, OnnxValue]]:
    cells = sizes.entries(paddings)
    return list(zip(cells[::2], cells[1::2]))


@ONNX.lowering("Pad", "PadV2", types=computable("Pad"))
def pad(out: Tape, x: OnnxValue, paddings: OnnxValue, value: OnnxValue | None = None) -> OnnxValue:
    return tensors.padded(x, _pairs(paddings), value)


def _reflects(x: Fact, *, mode: str) -> bool:
    return mode == "REFLECT" and 0 not in (x.shape or ())


@ONNX.lowering("MirrorPad", types=computable("Pad"), when=_reflects)
def mirror_pad(out: Tape, x: OnnxValue, paddings: OnnxValue) -> OnnxValue:
    return tensors.padded(x, _pairs(paddings), mode="reflect")
