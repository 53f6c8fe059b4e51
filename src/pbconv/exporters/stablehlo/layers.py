"""Products, convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.decompose.nn.windows import lowest
from pbconv.exporters.stablehlo.arrays import dimension_numbers, reverse
from pbconv.exporters.stablehlo.reductions import WIDE
from pbconv.exporters.stablehlo.tape import HLO, NUMBERS, REALS, HloValue, Tape, axes, dense_pairs
from pbconv.exporters.table import COMPLEX
from pbconv.kernel.facts import Fact
from pbconv.ops.nn.pooling import cell_counts
from pbconv.schema.window import Window


def dot(
    out: Tape, x: HloValue, y: HloValue, result: Fact, batch: Sequence[Any], summed: Sequence[Any]
) -> HloValue:
    """`batch` and `summed` each hold the axes of `x`, and then those of `y`."""
    numbers = dimension_numbers(
        "dot",
        lhs_batching_dimensions=batch[0],
        rhs_batching_dimensions=batch[1],
        lhs_contracting_dimensions=summed[0],
        rhs_contracting_dimensions=summed[1],
    )
    attrs = {"dot_dimension_numbers": numbers, **_exactly(x)}
    return out.op("dot_general", [x, y], result.dtype, result.shape, (), **attrs)


def _exactly(x: HloValue) -> dict[str, str]:
    """Left to itself, an accelerator multiplies float32 in fewer bits."""
    if x.dtype is not dtypes.FLOAT32:
        return {}
    return {"precision_config": "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"}


@HLO.lowering("MatMul", types=NUMBERS)
def product(
    out: Tape,
    x: HloValue,
    y: HloValue,
    *,
    transpose_a: bool,
    transpose_b: bool,
    results: Sequence[Fact],
) -> HloValue:
    return dot(out, x, y, results[0], ([], []), ([1 - transpose_a], [int(transpose_b)]))


def _needs_no_conjugate(*, T: DType, adj_x: bool, adj_y: bool) -> bool:
    return T not in COMPLEX or not (adj_x or adj_y)


@HLO.lowering("BatchMatMulV2", types=NUMBERS, when=_needs_no_conjugate)
def stacked_product(
    out: Tape, x: HloValue, y: HloValue, *, adj_x: bool, adj_y: bool, results: Sequence[Fact]
) -> HloValue:
    if y.rank == 2 and not adj_x:
        return dot(out, x, y, results[0], ([], []), ([x.rank - 1], [int(adj_y)]))
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (out.broadcast(z, batch + z.shape[-2:]) for z in (x, y))
    shared, rank = range(len(batch)), len(batch)
    return dot(out, x, y, results[0], (shared, shared), ([rank + 1 - adj_x], [rank + adj_y]))


def convolution(
    out: Tape,
    x: HloValue,
    filters: HloValue,
    result: Fact,
    window: Window,
    *,
    spreads: Sequence[int] = (),
    groups: tuple[int, int] = (1, 1),
    layouts: Sequence[Sequence[int]] = (),
) -> HloValue:
    """`groups` is of the features and of the batch. `layouts` defaults to TensorFlow's."""
    if 0 in x.shape or not shapes.size(result.shape):
        zero = out.new(result.dtype, result.shape)
        return out.number(0, zero.dtype, zero.shape)
    space = [str(axis) for axis in range(x.rank - 2)]
    roles = (["b", *space, "f"], [*space, "i", "o"], ["b", *space, "f"])
    lhs, rhs, made = (
        ", ".join(role for _, role in sorted(zip(layout, names)))
        for layout, names in zip(layouts or [range(x.rank)] * 3, roles)
    )
    attrs = {
        "dimension_numbers": f"#stablehlo.conv<[{lhs}]x[{rhs}]->[{made}]>",
        "window_strides": axes(window.strides),
        "padding": dense_pairs(window.pads(x.shape[1:-1], filters.shape[:-2])),
        "lhs_dilation": axes(spreads or [1] * len(space)),
        "rhs_dilation": axes(window.dilations),
        "feature_group_count": f"{groups[0]} : i64",
        "batch_group_count": f"{groups[1]} : i64",
        **_exactly(x),
    }
    return out.op("convolution", [x, filters], result.dtype, result.shape, (), **attrs)


def _is_channels_last(*, window: Window) -> bool:
    return not window.channels_first


@HLO.lowering("Conv2D", "Conv3D", when=_is_channels_last)
def conv(
    out: Tape, x: HloValue, filters: HloValue, *, window: Window, results: Sequence[Fact]
) -> HloValue:
    groups = x.shape[-1] // filters.shape[-2]
    return convolution(out, x, filters, results[0], window, groups=(groups, 1))


@HLO.lowering("DepthwiseConv2dNative", when=_is_channels_last)
def depthwise(
    out: Tape, x: HloValue, filters: HloValue, *, window: Window, results: Sequence[Fact]
) -> HloValue:
    height, width, channels, multiplier = filters.shape
    filters = out.reshape(filters, (height, width, 1, channels * multiplier))
    return convolution(out, x, filters, results[0], window, groups=(channels, 1))


def _is_ungrouped(_: Fact, filters: Fact, *, window: Window, results: Sequence[Fact]) -> bool:
    made, taken = results[0].shape or (), filters.shape or ()
    return not window.channels_first and made[-1] == taken[-2]


def _transposed_pads(
    sizes: Sequence[int], counts: Sequence[int], kernel: Sequence[int], window: Window
) -> list[tuple[int, int]]:
    """Around a gradient spread out by the strides, for a plain convolution to give `sizes`."""
    pads = []
    for axis, (before, _) in enumerate(window.pads(sizes, kernel)):
        spread = (counts[axis] - 1) * window.strides[axis] + 1 if counts[axis] else 0
        reach = (kernel[axis] - 1) * window.dilations[axis]
        pads.append((reach - before, sizes[axis] + before - spread))
    return pads


@HLO.lowering("Conv2DBackpropInput", "Conv3DBackpropInputV2", when=_is_ungrouped)
def transposed_conv(
    out: Tape,
    _: Fact,
    filters: HloValue,
    gradient: HloValue,
    *,
    window: Window,
    results: Sequence[Fact],
) -> HloValue:
    rank, sizes = gradient.rank, out.new(gradient.dtype, results[0].shape).shape[1:-1]
    pads = _transposed_pads(sizes, gradient.shape[1:-1], filters.shape[:-2], window)
    space = tuple(range(rank - 2))
    return convolution(
        out,
        gradient,
        reverse(out, filters, space),
        results[0],
        Window((1,) * len(space), window.dilations, tuple(pads)),
        spreads=window.strides,
        layouts=(range(rank), (*space, rank - 1, rank - 2), range(rank)),
    )


def _pooled(
    out: Tape, x: HloValue, name: str, start: Any, window: Window, result: Fact
) -> HloValue:
    if not shapes.size(result.shape):
        return out.number(0, x.dtype, out.new(x.dtype, result.shape).shape)
    return out.op(
        "reduce_window",
        [x, out.number(start, x.dtype)],
        shape=result.shape,
        regions=[out.combiner(name, x.dtype)],
        window_dimensions=axes((1, *window.size, window.depth)),
        window_strides=axes((1, *window.strides, window.depth)),
        padding=dense_pairs([(0, 0), *window.pads(x.shape[1:-1], window.size), (0, 0)]),
    )


@HLO.lowering("MaxPool", "MaxPool3D", types=REALS, when=_is_channels_last)
def max_pool(out: Tape, x: HloValue, *, window: Window, results: Sequence[Fact]) -> HloValue:
    return _pooled(out, x, "maximum", lowest(x.dtype), window, results[0])


@HLO.lowering("AvgPool", "AvgPool3D", types=WIDE, when=_is_channels_last)
def average_pool(out: Tape, x: HloValue, *, window: Window, results: Sequence[Fact]) -> HloValue:
    sums = _pooled(out, x, "add", 0, window, results[0])
    counts = cell_counts(x.shape[1:-1], window)
    divisor = out.number(counts.max() if len(np.unique(counts)) == 1 else counts, x.dtype)
    return out.arithmetic("divide", sums, divisor)
