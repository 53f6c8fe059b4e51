"""Convolutions and pools. All but `Conv` must be channels-last already."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.decompose.driver import decomposition
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.ops.nn.pooling import cell_counts
from pbconv.rewrite.builder import Builder, Declined, Value, require
from pbconv.schema.window import WINDOW_ATTRS, Window, checked_window

_MOST_TAPS = 512
_MOST_GROUPS = 64
Pads = Sequence[Sequence[int]]


def lowest(dtype: DType) -> Any:
    return -math.inf if dtype.kind == "float" else np.iinfo(dtype.numpy).min


def _check_plain(window: Window) -> None:
    require(not window.channels_first, "it is channels-first")


def _pads(x: Value, kernel: Sequence[int], window: Window) -> Pads:
    if window.explicit_pads is not None:
        return window.explicit_pads
    # With a stride of 1, the size makes no difference.
    sizes = [1 if step == 1 else x.dim(axis) for axis, step in enumerate(window.strides, 1)]
    return window.pads(sizes, kernel)


def _padded(b: Builder, x: Value, pads: Pads, value: Any = None) -> Any:
    if not any(map(any, pads)):
        return x
    paddings = np.array([(0, 0), *pads, (0, 0)], np.int32)
    return b.Pad(x, paddings) if value is None else b.PadV2(x, paddings, value)


def _taps(
    b: Builder, x: Value, kernel: Sequence[int], window: Window, fill: Any = None
) -> list[Value]:
    """For each cell of the kernel in order, the input that it meets at every position."""
    _check_plain(window)
    require(math.prod(kernel) <= _MOST_TAPS, "its window is too large to do otherwise")
    counts = window.output_sizes(x.dims[1:-1], kernel)
    canvas = _padded(b, x, _pads(x, kernel, window), fill)
    spans = [
        [slice(tap * gap, tap * gap + (count or 0) * step, step) for tap in range(taps)]
        for taps, gap, step, count in zip(kernel, window.dilations, window.strides, counts)
    ]
    return [canvas[(slice(None), *cell)] for cell in itertools.product(*spans)]


def _convolved(b: Builder, x: Value, filters: Value, window: Window, op: str = "") -> Any:
    """Padding other than SAME is done apart."""
    op = op or f"Conv{len(window.strides)}D"
    return b.op(
        op,
        _padded(b, x, window.explicit_pads or ()),
        filters,
        strides=(1, *window.strides, 1),
        dilations=(1, *window.dilations, 1),
        padding="SAME" if window.explicit_pads is None else "VALID",
    )


@decomposition("Conv")
def conv_any_rank(b: Builder, x: Value, filters: Value, *, batch_dims: int, node: Node) -> Any:
    attrs = {name: node.attrs[name] for name in WINDOW_ATTRS & node.attrs.keys()}
    attrs["dilations"] = attrs["dilations"] or (1,) * len(attrs["strides"])
    window = checked_window("Conv", len(attrs["strides"]) - 2, **attrs)
    batch = x.sizes[:batch_dims]
    if batch_dims != 1:
        x = x.reshape([math.prod(batch), *x.sizes[batch_dims:]])
    result = _convolved(b, x.moveaxis(1, -1) if window.channels_first else x, filters, window)
    result = result.moveaxis(-1, 1) if window.channels_first else result
    return result if batch_dims == 1 else result.reshape([*batch, *result.sizes[1:]])


@decomposition("Conv2D", "DepthwiseConv2dNative")
def pad_before_convolving(
    b: Builder, x: Value, filters: Value, *, padding: str, window: Window, node: Node
) -> Any:
    _check_plain(window)
    require(padding == "EXPLICIT", "")
    return _convolved(b, x, filters, window, node.op)


@decomposition("DepthwiseConv2dNative")
def depthwise_by_taps(b: Builder, x: Value, filters: Value, *, window: Window) -> Any:
    require(not x.dtype.is_narrow_float, "")
    height, width, channels, multiplier = filters.dims
    weights = filters.reshape([height * width, channels * multiplier])
    if multiplier > 1:
        x = x.take(np.arange(channels, dtype=np.int32).repeat(multiplier), 3)
    taps = _taps(b, x, (height, width), window)
    return b.AddN([tap * weights[cell] for cell, tap in enumerate(taps)])


@decomposition("Conv2D", "Conv3D")
def group_by_group(b: Builder, x: Value, filters: Value, *, window: Window) -> Value:
    _check_plain(window)
    groups = x.dim(-1) // filters.dim(-2)
    require(1 < groups <= _MOST_GROUPS, "")
    parts = zip(b.Split(-1, x, num_split=groups), b.Split(-1, filters, num_split=groups))
    return b.concat([_convolved(b, *pair, window) for pair in parts], -1)


@decomposition("Conv2D", "Conv3D")
def convolve_patches(b: Builder, x: Value, filters: Value, *, window: Window) -> Any:
    *kernel, taken, made = filters.dims
    require(x.dim(-1) == taken and not x.dtype.is_narrow_float, "")
    patches = b.concat(_taps(b, x, kernel, window), -1)
    *positions, width = patches.dims
    rows = patches.reshape([math.prod(positions), width])
    return b.MatMul(rows, filters.reshape([width, made])).reshape([*positions, made])


def transposed_pads(
    sizes: Sequence[int], counts: Sequence[int], kernel: Sequence[int], window: Window
) -> list[tuple[int, int]]:
    """Around a gradient spread out by the strides, for a plain convolution to give `sizes`."""
    pads = []
    for axis, (before, _) in enumerate(window.pads(sizes, kernel)):
        spread = (counts[axis] - 1) * window.strides[axis] + 1 if counts[axis] else 0
        reach = (kernel[axis] - 1) * window.dilations[axis]
        pads.append((reach - before, sizes[axis] + before - spread))
    return pads


def _spread_out(
    b: Builder, gradient: Value, kernel: Sequence[int], window: Window, result: Fact
) -> Value:
    _check_plain(window)
    sizes = result.shape and result.shape[1:-1]
    if not shapes.is_static(sizes):
        raise Declined("the size of its result is not known")
    counts = [gradient.dim(axis + 1) for axis in range(len(kernel))]
    x = gradient
    for axis, (before, after) in enumerate(transposed_pads(sizes, counts, kernel, window), 1):
        count, step = counts[axis - 1], window.strides[axis - 1]
        places = np.arange(-before, max((count - 1) * step + 1, 0) + after)
        real = (places >= 0) & (places % step == 0) & (places < count * step)
        pads = [(0, int(other == axis)) for other in range(1, x.rank - 1)]
        x = _padded(b, x, pads).take(np.where(real, places // step, count).astype(np.int32), axis)
    return x


def _unstrided(window: Window) -> Window:
    rank = len(window.strides)
    return Window((1,) * rank, window.dilations, ((0, 0),) * rank)


def flipped_filters(b: Builder, filters: Value, channels: int) -> Value:
    """For the plain convolution that a transposed one to so many channels amounts to."""
    *kernel, taken, made = filters.dims
    groups, cells = channels // taken, math.prod(kernel)
    flipped = b.ReverseV2(filters.reshape([cells, taken, groups, made // groups]), [0])
    turned: Value = flipped.transpose([0, 3, 2, 1]).reshape([*kernel, made // groups, channels])
    return turned


@decomposition("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_conv(
    b: Builder, _: Fact, filters: Value, gradient: Value, *, window: Window, results: Sequence[Fact]
) -> Any:
    x = _spread_out(b, gradient, filters.dims[:-2], window, results[0])
    channels = (results[0].shape or ())[-1]
    if channels is None:
        raise Declined("the channels of its result are not known")
    return _convolved(b, x, flipped_filters(b, filters, channels), _unstrided(window))


@decomposition("DepthwiseConv2dNativeBackpropInput")
def transposed_depthwise(
    b: Builder, _: Fact, filters: Value, gradient: Value, *, window: Window, results: Sequence[Fact]
) -> Any:
    height, width, channels, multiplier = filters.dims
    x = _spread_out(b, gradient, (height, width), window, results[0])
    flipped = b.ReverseV2(filters, [0, 1]).reshape([height, width, channels * multiplier, 1])
    parts = _convolved(b, x, flipped, _unstrided(window), "DepthwiseConv2dNative")
    if multiplier == 1:
        return parts
    return b.Sum(parts.reshape([*parts.sizes[:3], channels, multiplier]), -1)


@decomposition("MaxPool")
def pool_over_channels(b: Builder, x: Value, *, window: Window) -> Any:
    _check_plain(window)
    require(window.depth > 1, "")
    return b.Max(x.reshape([*x.sizes[:3], x.size(3) // window.depth, window.depth]), -1)


@decomposition("MaxPool")
def pad_before_pooling(b: Builder, x: Value, *, padding: str, window: Window, node: Node) -> Any:
    _check_plain(window)
    require(padding == "EXPLICIT" and window.depth == 1, "")
    canvas = _padded(b, x, window.explicit_pads or (), lowest(x.dtype))
    return b.MaxPool(
        canvas, ksize=node.attrs["ksize"], strides=node.attrs["strides"], padding="VALID"
    )


def _axis_by_axis(
    b: Builder, x: Value, window: Window, combine: Callable[..., Value], fill: Any = None
) -> Value:
    _check_plain(window)
    require(window.depth == 1, "")
    rank, pads = len(window.size), _pads(x, window.size, window)

    def only(axis: int, values: Sequence[Any], neutral: Any) -> tuple[Any, ...]:
        return tuple(values[axis] if other == axis else neutral for other in range(rank))

    for axis in range(rank):
        along = Window(only(axis, window.strides, 1), (1,) * rank, only(axis, pads, (0, 0)))
        x = reduce(combine, _taps(b, x, only(axis, window.size, 1), along, fill))
    return x


@decomposition("MaxPool", "MaxPool3D")
def max_by_taps(b: Builder, x: Value, *, window: Window) -> Value:
    require(x.dtype.itemsize >= 4, "")
    if x.dtype.kind == "float":  # TensorFlow starts from this value, and passes over NaN.
        least = np.finfo(x.dtype.numpy).min
        x = b.where(x > least, x, least)
    return _axis_by_axis(b, x, window, b.Maximum, lowest(x.dtype))


@decomposition("AvgPool", "AvgPool3D")
def average_by_taps(b: Builder, x: Value, *, window: Window) -> Value:
    require(not x.dtype.is_narrow_float, "")
    return _axis_by_axis(b, x, window, b.AddV2) / cell_counts(x.dims[1:-1], window)


@decomposition("MaxPoolWithArgmax")
def max_with_places(
    b: Builder, x: Value, *, window: Window, include_batch_in_index: bool, Targmax: DType
) -> list[Value]:
    sizes = x.dims if include_batch_in_index else (1, *x.dims[1:])
    places = b.arange(math.prod(sizes)).reshape(sizes)
    pairs = zip(_taps(b, x, window.size, window), _taps(b, places, window.size, window, -1))
    best, found = next(pairs)
    for values, place in pairs:
        wins = (place >= 0) & ((found < 0) | (values > best))
        best, found = b.where(wins, values, best), b.where(wins, place, found)
    return [best, found.broadcast_to(best.dims).astype(Targmax)]


@decomposition("Dilation2D")
def morphological_dilation(b: Builder, x: Value, filters: Value, *, window: Window) -> Any:
    require(x.dtype in (dtypes.FLOAT32, dtypes.FLOAT64), "")
    height, width, channels = filters.dims
    weights = filters.reshape([height * width, channels])
    taps = _taps(b, x, (height, width), window, -math.inf)
    sums = [tap + weights[cell] for cell, tap in enumerate(taps)]
    return reduce(b.Maximum, sums, np.finfo(x.dtype.numpy).min)


@decomposition("ExtractImagePatches")
def patches(b: Builder, x: Value, *, window: Window) -> Value:
    return b.concat(_taps(b, x, window.size, window), -1)
