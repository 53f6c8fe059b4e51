"""Moving blocks of space into the depth or the batch, and back."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.array.padding import checked_pairs, pad_with


def _image_dims(x: Shape, data_format: str) -> Ranked:
    """Batch, height, width and depth."""
    if data_format == "NCHW_VECT_C":
        raise UnsupportedError("data_format NCHW_VECT_C is not supported; use NHWC or NCHW")
    dims = shapes.with_rank(x, 4, "the input")
    return tuple(dims[data_format.index(letter)] for letter in "NHWC")


def _in_format(dims: Ranked, data_format: str) -> Ranked:
    return tuple(dims["NHWC".index(letter)] for letter in data_format)


def _deepened(x: Shape, *, block_size: int, data_format: str) -> Shape:
    batch, height, width, depth = _image_dims(x, data_format)
    height = shapes.divide(height, block_size, "the height")
    width = shapes.divide(width, block_size, "the width")
    return _in_format((batch, height, width, shapes.size((depth, block_size**2))), data_format)


@op("SpaceToDepth", shape=_deepened, images=[0])
def space_to_depth(x: Array, *, block_size: int, data_format: str) -> Array:
    size = block_size
    if data_format == "NCHW":
        n, c, h, w = x.shape
        blocks = x.reshape(n, c, h // size, size, w // size, size).transpose(0, 3, 5, 1, 2, 4)
        return blocks.reshape(n, c * size * size, h // size, w // size)
    n, h, w, c = x.shape
    blocks = x.reshape(n, h // size, size, w // size, size * c).swapaxes(2, 3)
    return blocks.reshape(n, h // size, w // size, c * size * size)


def _widened(x: Shape, *, block_size: int, data_format: str) -> Shape:
    batch, height, width, depth = _image_dims(x, data_format)
    height, width = (shapes.size((dim, block_size)) for dim in (height, width))
    depth = shapes.divide(depth, block_size**2, "the depth")
    return _in_format((batch, height, width, depth), data_format)


@op("DepthToSpace", shape=_widened, images=[0])
def depth_to_space(x: Array, *, block_size: int, data_format: str) -> Array:
    size = block_size
    if data_format == "NCHW":
        n, c, h, w = x.shape
        blocks = x.reshape(n, size, size, c // size**2, h, w).transpose(0, 3, 4, 1, 5, 2)
        return blocks.reshape(n, c // size**2, h * size, w * size)
    n, h, w, c = x.shape
    blocks = x.reshape(n, h, w, size, c // size).swapaxes(2, 3)
    return blocks.reshape(n, h * size, w * size, c // size**2)


def _margins(x: Ranked, block: Ranked, amounts: Array | None, what: str) -> list[Dim]:
    """How much is padded or cropped along each axis that has blocks."""
    if any(size is not None and size < 1 for size in block):
        raise PbconvError(f"block_shape must be positive, but is {shapes.show(block)}")
    shapes.min_rank(x, len(block) + 1, f"with block_shape {shapes.show(block)}, the input")
    if amounts is None:
        return [None] * len(block)
    return [sum(pair) for pair in checked_pairs(amounts, len(block), what)]


def _interleaved(first: Iterable[int], second: Iterable[int]) -> list[int]:
    return [item for pair in zip(first, second) for item in pair]


def _batched(x: Ranked, block: PartialInts, paddings: Array | None) -> Shape:
    if block is None:
        return shapes.unknown(len(x))
    margins = _margins(x, block, paddings, "paddings")
    space = [
        shapes.divide(shapes.total((dim, margin)), size, f"the padded size of axis {axis}")
        for axis, (dim, margin, size) in enumerate(zip(x[1:], margins, block), 1)
    ]
    return (shapes.size((x[0], *block)), *space, *x[len(block) + 1 :])


@op("SpaceToBatchND", shape=_batched)
def space_to_batch(x: Array, block: Vector, paddings: Array) -> Array:
    count = len(block)
    rest = x.shape[count + 1 :]
    x = pad_with(x, [(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)])
    space = [dim // size for dim, size in zip(x.shape[1:], block)]
    blocks = x.reshape((len(x), *_interleaved(space, block), math.prod(rest)))
    moved = np.moveaxis(blocks, range(2, 2 * count + 1, 2), range(count))
    return moved.reshape((len(x) * math.prod(block), *space, *rest))


def _unbatched(x: Ranked, block: PartialInts, crops: Array | None) -> Shape:
    if block is None:
        return shapes.unknown(len(x))
    space = tuple(
        None if dim is None or margin is None or size is None else dim * size - margin
        for dim, margin, size in zip(x[1:], _margins(x, block, crops, "crops"), block)
    )
    shapes.non_negative(space, "the size after cropping")
    return (shapes.divide(x[0], shapes.size(block), "the batch size"), *space, *x[len(block) + 1 :])


@op("BatchToSpaceND", shape=_unbatched)
def batch_to_space(x: Array, block: Vector, crops: Array) -> Array:
    count = len(block)
    batch, space, rest = len(x) // math.prod(block), x.shape[1 : count + 1], x.shape[count + 1 :]
    blocks = x.reshape((*block, batch, *space, math.prod(rest)))
    moved = np.moveaxis(blocks, range(count), range(2, 2 * count + 1, 2))
    whole = moved.reshape((batch, *[dim * size for dim, size in zip(space, block)], *rest))
    kept = [slice(a, dim - b) for dim, (a, b) in zip(whole.shape[1:], crops.tolist())]
    return whole[(slice(None), *kept)]


def _batched_image(x: Shape, paddings: Array | None, *, block_size: int) -> Shape:
    return _batched(shapes.with_rank(x, 4, "the input"), (block_size, block_size), paddings)


@op("SpaceToBatch", shape=_batched_image)
def image_to_batch(x: Array, paddings: Array, *, block_size: int) -> Array:
    return space_to_batch(x, (block_size, block_size), paddings)


def _unbatched_image(x: Shape, crops: Array | None, *, block_size: int) -> Shape:
    return _unbatched(shapes.with_rank(x, 4, "the input"), (block_size, block_size), crops)


@op("BatchToSpace", shape=_unbatched_image)
def batch_to_image(x: Array, crops: Array, *, block_size: int) -> Array:
    return batch_to_space(x, (block_size, block_size), crops)
