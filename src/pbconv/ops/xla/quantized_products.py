"""Matrix products and convolutions of uniformly quantized tensors.

A hybrid op takes floats on the left, and quantizes each item of the batch to 8 bits by itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import Node
from pbconv.graph.attrs import show, to_bytes
from pbconv.kernel.registry import op
from pbconv.ops.nn.uniform_quantization import Grid, attrs_of, check_grid
from pbconv.ops.xla import products
from pbconv.ops.xla.common import dilated, factors, parsed
from pbconv.proto.xla_pb2 import ConvolutionDimensionNumbers, QuantizedConvolutionDimensionNumbers

_GRIDS = attrs_of("lhs_", "rhs_", "output_")
# These are read from the node.
_WINDOW = (
    *("window_strides", "padding", "explicit_padding", "lhs_dilation", "rhs_dilation"),
    *("batch_group_count", "feature_group_count", "dimension_numbers"),
)


def _check_grids(
    node: Node, tensors: tuple[Shape, ...], channel_axes: tuple[int, int], grids: tuple[Shape, ...]
) -> None:
    """Only the channels of the right side and of the result may have scales of their own."""
    ends = list(zip(("lhs_", "rhs_", "output_"), tensors, (-1, *channel_axes)))
    for index, (prefix, shape, axis) in enumerate(ends[1:2] if len(grids) == 2 else ends):
        if node.attrs[f"{prefix}quantization_axis"] not in (-1, axis):
            raise PbconvError(f"attr {prefix}quantization_axis must be one of {sorted({-1, axis})}")
        check_grid(node, prefix, shape, *grids[2 * index : 2 * index + 2])


def _grid_by_item(x: Array, batch_axis: int) -> Grid:
    """From the least value to the greatest, with a level for zero."""
    axes = tuple(axis for axis in range(x.ndim) if axis != batch_axis)
    low = x.min(axes, keepdims=True, initial=0).astype(np.float64)
    high = x.max(axes, keepdims=True, initial=0).astype(np.float64)
    scales = np.where(low == high, 1, (high - low) / 255).astype(np.float32)
    from_low, from_high = -128 - low / scales, 127 - high / scales
    zeros = np.where(128 - low / scales < 127 + high / scales, from_low, from_high).clip(-128, 127)
    return Grid(scales, np.trunc(zeros + np.copysign(0.5, zeros)).astype(np.int64), -128, 127)


def _product(
    node: Node, lhs: Array, rhs: Array, grids: tuple[Array, ...], axes: list[int], multiply: Any
) -> Array:
    """`axes` are the left side's batch axis, and the result's batch and channel axes."""

    def along(axis: int, scales: Array) -> Array:
        return scales.reshape(-1, *(1,) * (lhs.ndim - axis - 1))

    is_hybrid = len(grids) == 2
    right = Grid.of(node, "rhs_", rhs.ndim, *(grids if is_hybrid else grids[2:4]))
    left = _grid_by_item(lhs, axes[0]) if is_hybrid else Grid.of(node, "lhs_", lhs.ndim, *grids[:2])
    levels = left.quantized(lhs) if is_hybrid else lhs
    sums = multiply(left.centred(levels).astype(float), right.centred(rhs).astype(float))
    if is_hybrid:
        scaled = sums.astype(np.float32) * along(axes[1], left.scales)
        return np.asarray(scaled * along(axes[2], right.scales))
    out = Grid.of(node, "output_", lhs.ndim, *grids[4:])
    scales = left.scales.astype(np.float64) * along(axes[2], right.scales).astype(np.float64)
    return out.levels_of(out.steps_of(sums.astype(np.int64), scales))


def _dot_shape(lhs: Shape, rhs: Shape, *grids: Shape, node: Node) -> Shape:
    lhs, rhs = shapes.with_rank(lhs, 2, "lhs"), shapes.with_rank(rhs, 2, "rhs")
    shapes.same_dim(lhs[1], rhs[0], "the columns of lhs and the rows of rhs")
    result = lhs[0], rhs[1]
    _check_grids(node, (lhs, rhs, result), (1, 1), grids)
    return result


@op("UniformQuantizedDot", "UniformQuantizedDotHybrid", shape=_dot_shape, ignores=_GRIDS)
def dot(lhs: Array, rhs: Array, *grids: Array, node: Node) -> Array:
    return _product(node, lhs, rhs, grids, [0, 0, 1], np.matmul)


def _numbers(node: Node, rank: int) -> ConvolutionDimensionNumbers:
    """Channels come first unless the node says otherwise."""
    if wire := to_bytes(node.attrs["dimension_numbers"]):
        given = parsed(QuantizedConvolutionDimensionNumbers, wire)
        return ConvolutionDimensionNumbers(**{f.name: value for f, value in given.ListFields()})
    return ConvolutionDimensionNumbers(
        input_feature_dimension=1,
        kernel_input_feature_dimension=1,
        output_feature_dimension=1,
        input_spatial_dimensions=range(2, rank),
        kernel_spatial_dimensions=range(2, rank),
        output_spatial_dimensions=range(2, rank),
    )


def _as_xla(node: Node, lhs: Ranked, rhs: Shape, function: Any, *operands: Any) -> Any:
    """Call the rule or the kernel of XLA's convolution. Unknown sizes count as 1."""
    attrs, rank = node.attrs, len(lhs) - 2
    wire = _numbers(node, len(lhs)).SerializeToString()
    lhs_axes, rhs_axes, _ = products.convolution_layouts(wire, len(lhs))
    strides, spreads, gaps = (
        factors(attrs[name] or (1,) * rank, rank, name)
        for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    padding, given = attrs["padding"], attrs["explicit_padding"]
    if padding not in ("SAME", "VALID", "EXPLICIT"):
        raise PbconvError(f"attr padding must be SAME, VALID or EXPLICIT, but is {show(padding)}")
    if len(given) != (2 * rank if padding == "EXPLICIT" else 0) or min(given, default=0) < 0:
        raise PbconvError(
            "attr explicit_padding must have two sizes an axis, if padding is EXPLICIT"
        )
    pads = np.array(given or (0, 0) * rank, np.int64).reshape(rank, 2)
    kernel = shapes.with_rank(rhs, len(lhs), "rhs")
    for axis in range(rank if padding == "SAME" else 0):
        size = dilated(lhs[lhs_axes[axis + 1]] or 1, spreads[axis])
        span = dilated(kernel[rhs_axes[axis]] or 1, gaps[axis])
        needed = max((size - 1) // strides[axis] * strides[axis] + span - size, 0)
        pads[axis] = needed // 2, needed - needed // 2
    window = strides, pads, spreads, gaps, attrs["feature_group_count"]
    groups = attrs["batch_group_count"]
    return function(*operands, *window, dimension_numbers=wire, batch_group_count=groups)


def _convolution_shape(lhs: Ranked, rhs: Shape, *grids: Shape, node: Node) -> Shape:
    shapes.min_rank(lhs, 3, "lhs")
    result: Shape = _as_xla(node, lhs, rhs, products.convolution_shape, lhs, rhs)
    numbers = _numbers(node, len(lhs))
    axes = numbers.kernel_output_feature_dimension, numbers.output_feature_dimension
    _check_grids(node, (lhs, rhs, result), axes, grids)
    if node.attrs["batch_group_count"] > 1 and node.attrs.get("Tlhs") is dtypes.FLOAT32:
        raise UnsupportedError("a hybrid convolution with groups of the batch is not supported")
    return result


@op(
    *("UniformQuantizedConvolution", "UniformQuantizedConvolutionHybrid"),
    shape=_convolution_shape,
    ignores=[*_GRIDS, *_WINDOW],
)
def convolution(lhs: Array, rhs: Array, *grids: Array, node: Node) -> Array:
    def multiply(x: Array, filters: Array) -> Any:
        return _as_xla(node, x.shape, filters.shape, products.convolution, x, filters)

    n = _numbers(node, lhs.ndim)
    axes = [n.input_batch_dimension, n.output_batch_dimension, n.output_feature_dimension]
    return _product(node, lhs, rhs, grids, axes, multiply)
