"""Ops that make tensors, read their shapes, or rearrange their elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.decompose.driver import decomposition
from pbconv.decompose.sizes import items_of
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, Vector
from pbconv.rewrite.builder import Builder, Value, require


@decomposition("EnsureShape", "CheckNumerics")
def unchanged(b: Builder, x: Value) -> Value:
    return x


@decomposition("ShapeN")
def shapes_of(b: Builder, values: list[Value], *, out_type: DType) -> list[Value]:
    return [b.Shape(x, out_type=out_type) for x in values]


@decomposition("Size")
def size_of(b: Builder, x: Value, *, out_type: DType) -> Any:
    return b.Prod(b.Shape(x, out_type=out_type), 0)


@decomposition("BroadcastArgs")
def broadcast_args(b: Builder, first: Value, second: Value) -> Value:
    rank = max(first.dim(0), second.dim(0))
    first, second = (b.PadV2(x, [[rank - x.dim(0), 0]], 1) for x in (first, second))
    return b.where(b.Equal(first, 1), second, first)


@decomposition("ConcatOffset")
def concat_offset(b: Builder, axis: Value, shapes: list[Value]) -> Any:
    rank = shapes[0].dim(0)
    is_joined = b.Equal(b.arange(rank), axis % rank).astype(shapes[0].dtype)
    offsets = [b.ZerosLike(shapes[0])]
    for shape in shapes[:-1]:
        offsets.append(offsets[-1] + shape * is_joined)
    return offsets


@decomposition("Fill")
def fill(b: Builder, sizes: Value, value: Value) -> Any:
    return b.BroadcastTo(value.reshape([]), sizes.reshape([-1]))


@decomposition("Empty")
def empty(b: Builder, sizes: Value, *, dtype: DType) -> Any:
    return b.BroadcastTo(zero(b, dtype), sizes)


def zero(b: Builder, dtype: DType) -> Value:
    require(dtype.kind != "handle", f"{dtype} has no zero")
    return b.constant(b"" if dtype is dtypes.STRING else 0, dtype)


@decomposition("ZerosLike")
def zeros_like(b: Builder, x: Value) -> Any:
    return b.BroadcastTo(zero(b, x.dtype), b.Shape(x))


@decomposition("OnesLike")
def ones_like(b: Builder, x: Value) -> Any:
    return b.BroadcastTo(b.constant(1, x.dtype), b.Shape(x))


@decomposition("FakeParam")
def stand_in(b: Builder, *, dtype: DType, results: Sequence[Fact]) -> Value:
    return zero(b, dtype).broadcast_to(size or 0 for size in results[0].shape or ())


@decomposition("LinSpace")
def linspace(b: Builder, start: Value, stop: Value, count: int) -> Value:
    if count == 1:
        return start.reshape([1])
    step = (stop - start) / (count - 1)
    return b.concat([start + step * b.arange(count - 1, start.dtype), stop.reshape([1])], 0)


@decomposition("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    axis %= indices.rank + 1
    wide = indices.dtype if indices.dtype is dtypes.INT64 else dtypes.INT32
    classes = b.arange(depth, wide).reshape([depth, *[1] * (indices.rank - axis)])
    return b.where(b.Equal(indices.astype(wide).expand(axis), classes), on, off)


@decomposition("ExpandDims")
def expand_dims(b: Builder, x: Value, axis: Array) -> Value:
    sizes = x.sizes
    sizes.insert(axis.item() % (x.rank + 1), 1)
    return x.reshape(sizes)


@decomposition("Squeeze")
def squeeze(b: Builder, x: Value, *, squeeze_dims: Ints) -> Value:
    if not squeeze_dims:
        return x.reshape(size for size in x.dims if size != 1)
    gone = {axis % x.rank for axis in squeeze_dims}
    return x.reshape(x.size(axis) for axis in range(x.rank) if axis not in gone)


@decomposition("ConjugateTranspose")
def conjugate_transpose(b: Builder, x: Value, order: Value) -> Any:
    return b.Transpose(b.Conj(x) if x.dtype.kind == "complex" else x, order)


@decomposition("Transpose")
def transpose_axis_by_axis(b: Builder, x: Value, order: Vector) -> Value:
    """For a rank that the target cannot transpose. Each step moves neighbouring axes, at rank 4."""
    require(x.rank > 4, "its rank is low already")
    wanted = [axis % x.rank for axis in order]
    sizes, now = x.sizes, list(range(x.rank))
    for place, axis in enumerate(wanted):
        start = stop = now.index(axis)
        while stop < len(now) and now[stop] == wanted[place + stop - start]:
            stop += 1
        if start > place:
            done, passed, moved, rest = now[:place], now[place:start], now[start:stop], now[stop:]
            groups = [math.prod(sizes[at] for at in axes) for axes in (done, passed, moved, rest)]
            x, now = x.reshape(groups).transpose([0, 2, 1, 3]), done + moved + passed + rest
    return x.reshape(sizes[axis] for axis in wanted)


@decomposition("Pack")
def pack(b: Builder, values: list[Value], *, axis: int) -> Value:
    return b.concat([x.expand(axis) for x in values], axis)


@decomposition("Unpack")
def unpack(b: Builder, x: Value, *, num: int, axis: int) -> list[Value]:
    return [x.along(axis, index) for index in range(num)]


@decomposition("Split")
def split(b: Builder, axis: int, x: Value, *, num_split: int) -> list[Value]:
    step = x.size(axis) // num_split
    return [x.along(axis, slice(step * part, step * (part + 1))) for part in range(num_split)]


@decomposition("SplitV")
def split_by_sizes(b: Builder, x: Value, sizes: Vector, axes: Ints) -> list[Value]:
    (axis,) = axes
    rest = x.size(axis) - sum(sizes) - 1 if -1 in sizes else None
    edges = itertools.accumulate((rest if size == -1 else size for size in sizes), initial=0)
    return [x.along(axis, slice(*ends)) for ends in itertools.pairwise(edges)]


@decomposition("Tile")
def tile(b: Builder, x: Value, multiples: Value) -> Value:
    for axis, times in enumerate(items_of(multiples)):
        if times != 1:
            before, (size, *after) = x.sizes[:axis], x.sizes[axis:]
            copies = x.expand(axis).broadcast_to([*before, times, size, *after])
            x = copies.reshape([*before, size * times, *after])
    return x


def _blocks(b: Builder, x: Value, data_format: str) -> list[Any]:
    require(data_format == "NHWC", f"its layout is {data_format}")
    return x.sizes


@decomposition("SpaceToDepth")
def space_to_depth(b: Builder, x: Value, *, block_size: int, data_format: str) -> Value:
    batch, height, width, depth = _blocks(b, x, data_format)
    rows, columns = height // block_size, width // block_size
    blocks = x.reshape([batch * rows, block_size, columns, depth * block_size])
    return blocks.transpose([0, 2, 1, 3]).reshape([batch, rows, columns, depth * block_size**2])


@decomposition("DepthToSpace")
def depth_to_space(b: Builder, x: Value, *, block_size: int, data_format: str) -> Value:
    batch, rows, columns, depth = _blocks(b, x, data_format)
    blocks = x.reshape([batch * rows, columns, block_size, depth // block_size])
    sizes = [batch, rows * block_size, columns * block_size, depth // block_size**2]
    return blocks.transpose([0, 2, 1, 3]).reshape(sizes)


def _interleaved(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [item for pair in zip(first, second) for item in pair]


@decomposition("SpaceToBatchND")
def space_to_batch(b: Builder, x: Value, block: Vector, paddings: Value) -> Value:
    count, rest = len(block), x.sizes[len(block) + 1 :]
    if count:
        x = b.Pad(x, b.Pad(paddings, [[1, len(rest)], [0, 0]]))
    batch, *space = x.sizes[: count + 1]
    space = [size // step for size, step in zip(space, block)]
    blocks = x.reshape([batch, *_interleaved(space, block), math.prod(rest)])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    return blocks.transpose(order).reshape([batch * math.prod(block), *space, *rest])


@decomposition("BatchToSpaceND")
def batch_to_space(b: Builder, x: Value, block: Vector, crops: Value) -> Value:
    count, crops = len(block), crops.astype(dtypes.INT32)
    batch, space, rest = x.size(0) // math.prod(block), x.sizes[1 : count + 1], x.sizes[count + 1 :]
    blocks = x.reshape([*block, batch, *space, math.prod(rest)])
    order = [count, *_interleaved(range(count + 1, 2 * count + 1), range(count)), 2 * count + 1]
    whole = [size * step for size, step in zip(space, block)]
    kept = [slice(crops[axis, 0], size - crops[axis, 1]) for axis, size in enumerate(whole)]
    return blocks.transpose(order).reshape([batch, *whole, *rest])[(slice(None), *kept)]


@decomposition("DataFormatDimMap")
def dim_map(b: Builder, x: Value, *, src_format: str, dst_format: str) -> Value:
    places = b.constant([dst_format.index(letter) for letter in src_format], x.dtype)
    return places.take(x % len(src_format))


@decomposition("Range")
def float_range(b: Builder, start: Value, limit: Value, delta: Value) -> Value:
    """Each element is a multiple of the step. Adding the steps up would drift."""
    require(start.dtype.kind == "float", "it is decomposed only for floats")
    start, limit, delta = (x.reshape([]) for x in (start, limit, delta))
    count = b.Ceil(b.Abs((limit - start) / delta)).astype(dtypes.INT32)
    return start + b.arange(count, start.dtype) * delta
