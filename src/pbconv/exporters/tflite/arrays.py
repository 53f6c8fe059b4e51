"""Ops that make tensors or move their elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import BOOL, FLOAT32, INT32, INT64, STRING, DType
from pbconv.decompose.array.slicing import sliced_axes
from pbconv.exporters.tflite.tape import (
    LITE,
    MOVABLE,
    MOVABLE_OR_STRING,
    NUMBERS,
    LiteTensor,
    Tape,
    rank_of,
    up_to,
)
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, Vector

_WITHOUT_BOOL = tuple(dtype for dtype in MOVABLE if dtype is not BOOL)


def _has_constant_shape(*, results: Sequence[Fact]) -> bool:
    shape = results[0].shape or ()
    return None not in shape or (shape.count(None) == 1 and 0 not in shape)


@LITE.lowering("Reshape", "Squeeze", "ExpandDims", when=_has_constant_shape)
def reshape_to_constant(out: Tape, x: LiteTensor, *, results: Sequence[Fact]) -> LiteTensor:
    """With a constant shape, the runtime can plan its memory and hand the op to a delegate."""
    return out.reshape(x, results[0].shape or ())


@LITE.lowering("Reshape", when=lambda x, sizes: rank_of(sizes) == 1)
def reshape(out: Tape, x: LiteTensor, sizes: LiteTensor) -> LiteTensor:
    return out.op("RESHAPE", [x, out.indices(sizes)])


@LITE.lowering("ExpandDims")
def expand_dims(out: Tape, x: LiteTensor, axis: Ints) -> LiteTensor:
    return out.op("EXPAND_DIMS", [x, out.ints(axis[0] % (x.rank + 1))])


@LITE.lowering("Squeeze", when=lambda *, squeeze_dims: squeeze_dims)
def squeeze(out: Tape, x: LiteTensor, *, squeeze_dims: Ints) -> LiteTensor:
    return out.op("SQUEEZE", [x], squeezeDims=sorted({axis % x.rank for axis in squeeze_dims}))


@LITE.lowering("Shape")
def shape_of(out: Tape, x: LiteTensor, *, out_type: DType) -> LiteTensor:
    return out.op("SHAPE", [x], out_type, outType=out_type)


@LITE.lowering("BroadcastTo", when=lambda x: x.dtype is not STRING)
def broadcast(out: Tape, x: LiteTensor, sizes: LiteTensor) -> LiteTensor:
    return out.op("BROADCAST_TO", [x, out.indices(sizes)])


@LITE.lowering("Range", types=(INT32, INT64), when=lambda *bounds: not any(map(rank_of, bounds)))
def arange(out: Tape, start: LiteTensor, limit: LiteTensor, delta: LiteTensor) -> LiteTensor:
    """Floats are decomposed, since the kernel adds its step up and drifts."""
    return out.op("RANGE", [start, limit, delta])


@LITE.lowering("Transpose", types=MOVABLE, when=up_to(6))
def transpose(out: Tape, x: LiteTensor, order: Vector) -> LiteTensor:
    return out.transpose(x, [axis % x.rank for axis in order]) if order else x


@LITE.lowering("ConcatV2", types=MOVABLE)
def concat(out: Tape, values: list[LiteTensor], axis: Ints) -> LiteTensor:
    values = [value for value in values if value.shape[axis[0]] != 0] or values[:1]
    return out.op("CONCATENATION", values, axis=axis[0] % values[0].rank)


@LITE.lowering("Pack", types=_WITHOUT_BOOL)
def pack(out: Tape, values: list[LiteTensor], *, axis: int) -> LiteTensor:
    return out.op("PACK", values, valuesCount=len(values), axis=axis % (values[0].rank + 1))


@LITE.lowering("Unpack", types=(FLOAT32, INT32))
def unpack(
    out: Tape, x: LiteTensor, *, num: int, axis: int, results: Sequence[Fact]
) -> list[LiteTensor]:
    return out.several("UNPACK", [x], results, num=num, axis=axis % x.rank)


@LITE.lowering("Split", types=(FLOAT32, INT32))
def split(out: Tape, axis: int, x: LiteTensor, *, results: Sequence[Fact]) -> list[LiteTensor]:
    return out.several("SPLIT", [out.ints(axis % x.rank), x], results, numSplits=len(results))


@LITE.lowering("SplitV", types=NUMBERS)
def split_by_sizes(
    out: Tape, x: LiteTensor, sizes: LiteTensor, axis: Ints, *, results: Sequence[Fact]
) -> list[LiteTensor]:
    inputs = [x, out.indices(sizes), out.ints(axis[0] % x.rank)]
    return out.several("SPLIT_V", inputs, results, numSplits=len(results))


@LITE.lowering("Tile", types=(*NUMBERS, BOOL, STRING), when=lambda x: rank_of(x) > 0)
def tile(out: Tape, x: LiteTensor, multiples: LiteTensor) -> LiteTensor:
    return out.op("TILE", [x, out.indices(multiples)])


@LITE.lowering("Slice", types=MOVABLE_OR_STRING, when=up_to(5))
def plain_slice(out: Tape, x: LiteTensor, begin: LiteTensor, size: LiteTensor) -> LiteTensor:
    return out.op("SLICE", [x, out.indices(begin), out.indices(size)]) if x.rank else x


def _is_plain_slice(x: Fact, begin: Fact, *, node: Node, results: Sequence[Fact]) -> bool:
    """An ellipsis or a new axis needs constant bounds."""
    if not shapes.is_static(begin.shape) or not 0 < rank_of(x) <= 5:
        return False
    return not (node.attrs["ellipsis_mask"] or node.attrs["new_axis_mask"]) or bool(begin.constant)


@LITE.lowering("StridedSlice", types=MOVABLE_OR_STRING, when=_is_plain_slice)
def strided_slice(
    out: Tape,
    x: LiteTensor,
    begin: LiteTensor,
    end: LiteTensor,
    strides: LiteTensor,
    *,
    node: Node,
    results: Sequence[Fact],
) -> LiteTensor:
    """As a slice with one entry for each axis, and then any new axes."""
    count = begin.shape[0] or 0
    steps = list(sliced_axes(x.rank, count, node))
    places = {axis: place for kind, place, axis in steps if kind != "new"}
    masks = {"beginMask": 0, "endMask": 0, "shrinkAxisMask": 0}
    for kind, place, axis in steps:
        if kind == "shrink":
            masks["shrinkAxisMask"] |= 1 << axis
        elif kind == "range":
            masks["beginMask"] |= (node.attrs["begin_mask"] >> place & 1) << axis
            masks["endMask"] |= (node.attrs["end_mask"] >> place & 1) << axis
    for axis in set(range(x.rank)) - places.keys():
        masks["beginMask"] |= 1 << axis
        masks["endMask"] |= 1 << axis
    order = [places.get(axis, count) for axis in range(x.rank)]
    vectors = [
        _reordered(out, out.indices(vector), order, spare)
        for vector, spare in ((begin, 0), (end, 0), (strides, 1))
    ]
    shape = results[0].shape or ()
    added: list[int] = []
    for kind, _, axis in steps:
        if kind == "new":
            shrunk = (masks["shrinkAxisMask"] & ((1 << axis) - 1)).bit_count()
            added.append(axis - shrunk + len(added))
    kept = [size for axis, size in enumerate(shape) if axis not in added]
    result = out.op("STRIDED_SLICE", [x, *vectors], None, tuple(kept), **masks)
    for axis in added:
        kept.insert(axis, 1)
        result = out.op("EXPAND_DIMS", [result, out.ints(axis)], shape=tuple(kept))
    return result


def _reordered(out: Tape, vector: LiteTensor, order: list[int], spare: int) -> LiteTensor:
    """The place past the vector's end stands for `spare`."""
    if vector.data is not None:
        return out.ints(np.append(vector.data, spare)[order])
    if order == list(range(vector.shape[0] or 0)):
        return vector
    longer = out.op("CONCATENATION", [vector, out.ints([spare])], shape=(max(order) + 1,), axis=0)
    return out.op("GATHER", [longer, out.ints(order)], shape=(len(order),))


@LITE.lowering("ReverseV2", types=MOVABLE, when=lambda x: shapes.size(x.shape))
def reverse(out: Tape, x: LiteTensor, axes: Vector) -> LiteTensor:
    """The kernel crashes on an empty tensor, so dynamic shapes are gathered."""
    for axis in axes if x.rank else ():
        x = out.op("REVERSE_V2", [x, out.ints([axis % x.rank])])
    return x


@LITE.lowering("ReverseSequence", types=NUMBERS)
def reverse_sequence(
    out: Tape, x: LiteTensor, lengths: LiteTensor, *, seq_dim: int, batch_dim: int
) -> LiteTensor:
    return out.op("REVERSE_SEQUENCE", [x, lengths], seqDim=seq_dim, batchDim=batch_dim)


@LITE.lowering("Pad", "PadV2", types=NUMBERS, when=up_to(5))
def pad(
    out: Tape, x: LiteTensor, paddings: LiteTensor, value: LiteTensor | None = None
) -> LiteTensor:
    if not x.rank:
        return x
    if value is None:
        return out.op("PAD", [x, out.indices(paddings)])
    return out.op("PADV2", [x, out.indices(paddings), value])


@LITE.lowering("MirrorPad", types=NUMBERS, when=lambda x: rank_of(x) > 0)
def mirror_pad(out: Tape, x: LiteTensor, paddings: LiteTensor, *, mode: str) -> LiteTensor:
    return out.op("MIRROR_PAD", [x, out.indices(paddings)], mode=mode)


@LITE.lowering(
    "SpaceToDepth", "DepthToSpace", types=NUMBERS, when=lambda *, data_format: data_format == "NHWC"
)
def blocks(out: Tape, x: LiteTensor, *, block_size: int, node: Node) -> LiteTensor:
    name = "SPACE_TO_DEPTH" if node.op == "SpaceToDepth" else "DEPTH_TO_SPACE"
    return out.op(name, [x], blockSize=block_size)


def _is_over_all_of_space(x: Fact, block: Fact) -> bool:
    return rank_of(x) in (3, 4) and block.shape == (rank_of(x) - 2,)


@LITE.lowering("SpaceToBatchND", "BatchToSpaceND", types=NUMBERS, when=_is_over_all_of_space)
def batch_blocks(
    out: Tape, x: LiteTensor, block: LiteTensor, margins: LiteTensor, *, node: Node
) -> LiteTensor:
    name = "SPACE_TO_BATCH_ND" if node.op == "SpaceToBatchND" else "BATCH_TO_SPACE_ND"
    return out.op(name, [x, out.indices(block), out.indices(margins)])
