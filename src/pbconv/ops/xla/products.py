"""XLA's general convolution and matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.ops.math.einsum import einsum, einsum_shape
from pbconv.ops.nn.convolution import convolve
from pbconv.ops.xla.common import factors, other_axes, pad_pairs, padded, parsed, window_count
from pbconv.proto.xla_pb2 import ConvolutionDimensionNumbers, DotDimensionNumbers
from pbconv.schema.window import Window


def _operands(lhs: Array, rhs: Array, result: DType | None, terms: int) -> tuple[Array, Array]:
    """Both in the type to compute in: a float, for the sake of BLAS, wherever that is exact."""
    wanted = result or dtypes.from_numpy(lhs.dtype)
    kinds = (lhs.dtype.kind, rhs.dtype.kind, wanted.numpy.kind)
    work: np.dtype[np.generic]
    if all(kind in "iu" for kind in kinds):
        most = terms << 8 * (lhs.itemsize + rhs.itemsize)
        if most <= 2**24:
            work = np.dtype(np.float32)
        else:
            work = np.dtype(np.float64) if most <= 2**53 else wanted.numpy
    else:
        types = (lhs.dtype, rhs.dtype, wanted.numpy)
        work = np.result_type(np.float32, *(t for t in types if t.kind in "fc"))
    return lhs.astype(work, copy=False), rhs.astype(work, copy=False)


def _result(sums: Array, lhs: Array, result: DType | None) -> Array:
    """Integers wrap around, which a conversion from floats would not do."""
    wanted = result.numpy if result else lhs.dtype
    return sums.astype(np.int64) if wanted.kind in "iu" and sums.dtype.kind == "f" else sums


def convolution_layouts(dimension_numbers: bytes, rank: int) -> list[list[int]]:
    """The axes of the input, the kernel and the output, each in channels-last order."""
    n = parsed(ConvolutionDimensionNumbers, dimension_numbers)
    features = n.kernel_input_feature_dimension, n.kernel_output_feature_dimension
    found = [
        [n.input_batch_dimension, *n.input_spatial_dimensions, n.input_feature_dimension],
        [*n.kernel_spatial_dimensions, *features],
        [n.output_batch_dimension, *n.output_spatial_dimensions, n.output_feature_dimension],
    ]
    for axes, what in zip(found, ("input", "kernel", "output")):
        if other_axes(axes, rank, f"the {what}'s dimension numbers"):
            raise PbconvError(f"the {what}'s dimension numbers {axes} must name all {rank} axes")
    return found


def convolution_shape(
    lhs: Ranked,
    rhs: Shape,
    strides: Vector,
    padding: Array,
    lhs_dilation: Vector,
    rhs_dilation: Vector,
    groups: int,
    *,
    dimension_numbers: bytes,
    batch_group_count: int = 1,
) -> Shape:
    shapes.min_rank(lhs, 3, "the input")
    kernel = shapes.with_rank(rhs, len(lhs), "the kernel")
    lhs_axes, rhs_axes, out_axes = convolution_layouts(dimension_numbers, len(lhs))
    batch, *sizes, channels = (lhs[axis] for axis in lhs_axes)
    *taps, depth, features = (kernel[axis] for axis in rhs_axes)
    if min(groups, batch_group_count) != 1:
        raise PbconvError(
            "of feature_group_count and batch_group_count, one must be 1 and the other positive, "
            f"but they are {groups} and {batch_group_count}"
        )
    per_group = shapes.divide(channels, groups, "the number of input features")
    shapes.same_dim(per_group, depth, "the features of a group and the kernel's input features")
    shapes.divide(features, groups * batch_group_count, "the number of output features")
    counts = map(
        window_count,
        sizes,
        factors(lhs_dilation, len(sizes), "lhs dilations"),
        pad_pairs(padding, len(sizes)),
        taps,
        factors(rhs_dilation, len(sizes), "rhs dilations"),
        factors(strides, len(sizes), "strides"),
    )
    dims = [shapes.divide(batch, batch_group_count, "the batch size"), *counts, features]
    return tuple(dims[out_axes.index(axis)] for axis in range(len(dims)))


@op("XlaConv", "XlaConvV2", shape=convolution_shape, ignores=["precision_config"])
def convolution(
    lhs: Array,
    rhs: Array,
    strides: Vector,
    padding: Array,
    lhs_dilation: Vector,
    rhs_dilation: Vector,
    groups: int,
    *,
    dimension_numbers: bytes,
    preferred_element_type: DType | None = None,
    batch_group_count: int = 1,
) -> Array:
    lhs_axes, rhs_axes, out_axes = convolution_layouts(dimension_numbers, lhs.ndim)
    x, filters = lhs.transpose(lhs_axes), rhs.transpose(rhs_axes)
    x, filters = _operands(x, filters, preferred_element_type, math.prod(filters.shape[:-1]))
    if batch_group_count > 1:
        x = np.concatenate(np.split(x, batch_group_count), -1)
    rank = lhs.ndim - 2
    pads, spreads = pad_pairs(padding, rank), factors(lhs_dilation, rank, "lhs dilations")
    strides, gaps = factors(strides, rank, "strides"), factors(rhs_dilation, rank, "rhs dilations")
    counts = map(window_count, x.shape[1:], spreads, pads, filters.shape, gaps, strides)
    shape = (len(x), *(count or 0 for count in counts), filters.shape[-1])
    if 0 in shape or not x.size:
        sums = np.zeros(shape, x.dtype)
    else:
        if set(spreads) != {1} or any(min(pair) < 0 for pair in pads):
            x, pads = padded(x, 0, [(0, 0), *pads, (0, 0)], (1, *spreads, 1)), [(0, 0)] * rank
        sums = convolve(x, filters, Window(strides, gaps, tuple(pads))).reshape(shape)
    return _result(sums, lhs, preferred_element_type).transpose(np.argsort(out_axes))


def _dot_axes(
    dimension_numbers: bytes, lhs_rank: int, rhs_rank: int
) -> list[tuple[list[int], list[int], list[int]]]:
    """The batch, free and contracted axes of each operand."""
    n = parsed(DotDimensionNumbers, dimension_numbers)
    sides = (
        (n.lhs_batch_dimensions, n.lhs_contracting_dimensions, lhs_rank, "lhs"),
        (n.rhs_batch_dimensions, n.rhs_contracting_dimensions, rhs_rank, "rhs"),
    )
    return [
        ([*batch], other_axes([*batch, *summed], rank, f"the dimensions of {what}"), [*summed])
        for batch, summed, rank, what in sides
    ]


def _sizes(shape: Sequence[Dim], groups: Sequence[list[int]]) -> list[Ranked]:
    return [tuple(shape[axis] for axis in axes) for axes in groups]


def _dot_shape(lhs: Ranked, rhs: Ranked, *, dimension_numbers: bytes) -> Shape:
    left, right = map(_sizes, (lhs, rhs), _dot_axes(dimension_numbers, len(lhs), len(rhs)))
    shapes.merge(left[2], right[2], "the contracted sizes")
    batch = shapes.merge(left[0], right[0], "the batch sizes") or ()
    return batch + left[1] + right[1]


def _matrices(x: Array, *groups: list[int]) -> Array:
    sizes = [math.prod(x.shape[axis] for axis in axes) for axes in groups]
    return x.transpose([axis for axes in groups for axis in axes]).reshape(sizes)


@op("XlaDot", "XlaDotV2", shape=_dot_shape, ignores=["precision_config"])
def dot(
    lhs: Array, rhs: Array, *, dimension_numbers: bytes, preferred_element_type: DType | None = None
) -> Array:
    left, (batch, free, summed) = _dot_axes(dimension_numbers, lhs.ndim, rhs.ndim)
    a, b = _matrices(lhs, *left), _matrices(rhs, batch, summed, free)
    a, b = _operands(a, b, preferred_element_type, a.shape[-1])
    shape = [lhs.shape[axis] for axis in left[0] + left[1]] + [rhs.shape[axis] for axis in free]
    limits.check_tensor(shape, a.itemsize)
    return _result(a @ b, lhs, preferred_element_type).reshape(shape)


def _einsum_shape(a: Shape, b: Shape, *, equation: str) -> Shape:
    return einsum_shape([a, b], equation=equation)


@op("XlaEinsum", shape=_einsum_shape, widen=True)
def binary_einsum(a: Array, b: Array, *, equation: str) -> Array:
    return einsum([a, b], equation=equation)
