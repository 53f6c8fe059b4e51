"""Convolutions and pools. All but `Conv` must be channels-last already."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.decompose.driver import decomposition
from pbconv.decompose.fallbacks import require_wide
from pbconv.decompose.sizes import items_of, larger
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import Builder, Declined, Value, require
from pbconv.schema.window import WINDOW_ATTRS, Window, checked_window

_MOST_TAPS = 512
_MOST_GROUPS = 64
Pads = Sequence[Sequence[Any]]
"""Cells before and after, for each spatial axis. Each is an int or an int32 scalar."""


def lowest(dtype: DType) -> Any:
    return -math.inf if dtype.kind == "float" else np.iinfo(dtype.numpy).min


def _check_plain(window: Window) -> None:
    require(not window.channels_first, "it is channels-first")


def _pads(b: Builder, sizes: Sequence[Any], kernel: Sequence[int], window: Window) -> Pads:
    if window.explicit_pads is not None:
        return window.explicit_pads
    needed = [
        larger(b, (taps - 1) * gap - (0 if step == 1 else (size + step - 1) % step), 0)
        for size, taps, step, gap in zip(sizes, kernel, window.strides, window.dilations)
    ]
    return [(cells // 2, cells - cells // 2) for cells in needed]


def _padded(b: Builder, x: Value, pads: Pads, value: Any = None) -> Value:
    ends = [0, 0, *itertools.chain(*pads), 0, 0]
    if all(cells == 0 for cells in ends):
        return x
    paddings = b.vector(ends).reshape([x.rank, 2])
    padded: Value = b.Pad(x, paddings) if value is None else b.PadV2(x, paddings, value)
    return padded


def _spans(taps: int, gap: int, step: int) -> list[slice]:
    """What each tap meets of a padded axis. They are counted from its end, whatever its size."""
    return [slice(tap * gap, (tap + 1 - taps) * gap or None, step) for tap in range(taps)]


def _taps(
    b: Builder, x: Value, kernel: Sequence[int], window: Window, fill: Any = None
) -> list[Value]:
    """For each cell of the kernel in order, the input that it meets at every position."""
    _check_plain(window)
    require(math.prod(kernel) <= _MOST_TAPS, f"its window has more than {_MOST_TAPS} cells")
    canvas = _padded(b, x, _pads(b, x.sizes[1:-1], kernel, window), fill)
    spans = map(_spans, kernel, window.dilations, window.strides)
    return [canvas[(slice(None), *cell)] for cell in itertools.product(*spans)]


def _convolved(b: Builder, x: Value, filters: Value, window: Window, op: str = "") -> Any:
    """Explicit padding becomes a Pad."""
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


@decomposition("Conv2D", "DepthwiseConv2dNative", priority=2)
def pad_before_convolving(
    b: Builder, x: Value, filters: Value, *, padding: str, window: Window, node: Node
) -> Any:
    _check_plain(window)
    require(padding == "EXPLICIT", "its padding is not explicit")
    return _convolved(b, x, filters, window, node.op)


@decomposition("DepthwiseConv2dNative")
def depthwise_by_taps(b: Builder, x: Value, filters: Value, *, window: Window) -> Any:
    require_wide(x)
    height, width, channels, multiplier = filters.dims
    weights = filters.reshape([height * width, channels * multiplier])
    if multiplier > 1:
        x = x.take(np.arange(channels, dtype=np.int32).repeat(multiplier), 3)
    taps = _taps(b, x, (height, width), window)
    return b.AddN([tap * weights[cell] for cell, tap in enumerate(taps)])


@decomposition("Conv2D", priority=1)
def group_by_group(b: Builder, x: Value, filters: Value, *, window: Window) -> Value:
    _check_plain(window)
    groups = x.dim(-1) // filters.dim(-2)
    require(1 < groups <= _MOST_GROUPS, f"it has {groups} groups")
    parts = zip(b.Split(-1, x, num_split=groups), b.Split(-1, filters, num_split=groups))
    return b.concat([_convolved(b, *pair, window) for pair in parts], -1)


def _planes(x: Value) -> Value:
    """A batch of volumes as a batch of images."""
    batch, depth, *rest = x.sizes
    return x.reshape([batch * depth, *rest])


@decomposition("Conv3D")
def convolve_planes(b: Builder, x: Value, filters: Value, *, window: Window) -> Any:
    """A sum of 2-D convolutions, one for each plane of the filter."""
    _check_plain(window)
    require_wide(x)
    depth_pads = _pads(b, x.sizes[1:2], filters.dims[:1], window)[0]
    canvas = _padded(b, x, [depth_pads, (0, 0), (0, 0)])
    pads = window.explicit_pads and window.explicit_pads[1:]
    flat = Window(window.strides[1:], window.dilations[1:], pads)
    parts = [canvas[:, at] for at in _spans(filters.dim(0), window.dilations[0], window.strides[0])]
    total = b.AddN([_convolved(b, _planes(x), filters[at], flat) for at, x in enumerate(parts)])
    return total.reshape([*parts[0].sizes[:2], *total.sizes[1:]])


@decomposition("Conv2D")
def convolve_patches(b: Builder, x: Value, filters: Value, *, window: Window) -> Any:
    require_wide(x)
    *kernel, taken, made = filters.dims
    require(x.dim(-1) == taken, "it has groups")
    patches = b.concat(_taps(b, x, kernel, window), -1)
    *positions, width = patches.sizes
    rows = patches.reshape([math.prod(positions), width])
    return b.MatMul(rows, filters.reshape([width, made])).reshape([*positions, made])


def _result_sizes(sizes: Value, result: Fact, window: Window) -> list[Any]:
    """The spatial sizes of a transposed convolution's result. `sizes` may have only those."""
    given = items_of(sizes)
    given = given if len(given) == len(window.strides) else given[1:-1]
    known = (result.shape or ())[1:-1] or [None] * len(given)
    return [other if size is None else size for size, other in zip(known, given)]


def _spread_out(
    b: Builder, x: Value, kernel: Sequence[int], window: Window, sizes: Sequence[Any]
) -> Value:
    """With zeros between and around its elements, so that a VALID convolution gives `sizes`."""
    _check_plain(window)
    counts, pads = x.sizes[1:-1], _pads(b, sizes, kernel, window)
    x = _padded(b, x, [(0, 1)] * len(kernel))
    for axis, (count, step) in enumerate(zip(counts, window.strides)):
        reach = (kernel[axis] - 1) * window.dilations[axis]
        places = b.arange(sizes[axis] + reach) + (pads[axis][0] - reach)
        is_real = (places >= 0) & b.Equal(places % step, 0) & (places < count * step)
        x = x.take(b.where(is_real, places // step, count), axis + 1)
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
    b: Builder,
    sizes: Value,
    filters: Value,
    gradient: Value,
    *,
    window: Window,
    results: Sequence[Fact],
) -> Any:
    x = _spread_out(
        b, gradient, filters.dims[:-2], window, _result_sizes(sizes, results[0], window)
    )
    channels = (results[0].shape or (None,))[-1]
    if channels is None:
        raise Declined("the number of channels of its result is dynamic")
    return _convolved(b, x, flipped_filters(b, filters, channels), _unstrided(window))


@decomposition("DepthwiseConv2dNativeBackpropInput")
def transposed_depthwise(
    b: Builder,
    sizes: Value,
    filters: Value,
    gradient: Value,
    *,
    window: Window,
    results: Sequence[Fact],
) -> Any:
    height, width, channels, multiplier = filters.dims
    x = _spread_out(b, gradient, (height, width), window, _result_sizes(sizes, results[0], window))
    flipped = b.ReverseV2(filters, [0, 1]).reshape([height, width, channels * multiplier, 1])
    parts = _convolved(b, x, flipped, _unstrided(window), "DepthwiseConv2dNative")
    if multiplier == 1:
        return parts
    return b.Sum(parts.reshape([*parts.sizes[:3], channels, multiplier]), -1)


@decomposition("MaxPool", priority=2)
def pool_over_channels(b: Builder, x: Value, *, window: Window) -> Any:
    _check_plain(window)
    require(window.depth > 1, "it does not pool over channels")
    return b.Max(x.reshape([*x.sizes[:3], x.size(3) // window.depth, window.depth]), -1)


@decomposition("MaxPool", priority=1)
def pad_before_pooling(b: Builder, x: Value, *, padding: str, window: Window, node: Node) -> Any:
    _check_plain(window)
    require(padding == "EXPLICIT" and window.depth == 1, "its padding is not explicit")
    canvas = _padded(b, x, window.explicit_pads or (), lowest(x.dtype))
    return b.MaxPool(
        canvas, ksize=node.attrs["ksize"], strides=node.attrs["strides"], padding="VALID"
    )


@decomposition("MaxPool3D", "AvgPool3D")
def pool_planes(b: Builder, x: Value, *, padding: str, window: Window, node: Node) -> Any:
    """A 2-D pool over the height and width, and then one over the depth."""
    _check_plain(window)
    require(window.depth == 1, "it pools over channels")
    if node.op == "AvgPool3D":
        require_wide(x)

    def pooled(x: Value, size: Sequence[int], strides: Sequence[int]) -> Any:
        if {*size, *strides} == {1}:
            return x
        attrs = {"ksize": (1, *size, 1), "strides": (1, *strides, 1), "padding": padding}
        return b.op(node.op.removesuffix("3D"), x, **attrs)

    planes = pooled(_planes(x), window.size[1:], window.strides[1:])
    (batch, depth), (height, width, channels) = x.sizes[:2], planes.sizes[1:]
    rows = planes.reshape([batch, depth, height * width, channels])
    rows = pooled(rows, (window.size[0], 1), (window.strides[0], 1))
    return rows.reshape([batch, rows.size(1), height, width, channels])


def _axis_by_axis(
    b: Builder, x: Value, window: Window, combine: Callable[..., Value], fill: Any = None
) -> Value:
    _check_plain(window)
    require(window.depth == 1, "it pools over channels")
    require(sum(window.size) <= _MOST_TAPS, "its window is too large")
    x = _padded(b, x, _pads(b, x.sizes[1:-1], window.size, window), fill)
    for axis, (taps, step) in enumerate(zip(window.size, window.strides), 1):
        x = reduce(combine, [x.along(axis, span) for span in _spans(taps, 1, step)])
    return x


@decomposition("MaxPool")
def max_by_taps(b: Builder, x: Value, *, window: Window) -> Value:
    require(x.dtype.itemsize >= 4, f"it is on {x.dtype}")
    if x.dtype.kind == "float":  # TensorFlow starts from this value, and passes over NaN.
        least = np.finfo(x.dtype.numpy).min
        x = b.where(x > least, x, least)
    return _axis_by_axis(b, x, window, b.Maximum, lowest(x.dtype))


@decomposition("AvgPool")
def average_by_taps(b: Builder, x: Value, *, window: Window) -> Value:
    require_wide(x)
    sums = _axis_by_axis(b, x, window, b.AddV2)
    if window.explicit_pads is not None:
        return sums / math.prod(window.size)
    return sums / _axis_by_axis(b, b.full([1, *x.sizes[1:-1], 1], 1, x.dtype), window, b.AddV2)


@decomposition("MaxPoolWithArgmax")
def max_with_places(
    b: Builder, x: Value, *, window: Window, include_batch_in_index: bool, Targmax: DType
) -> list[Value]:
    sizes = x.sizes if include_batch_in_index else [1, *x.sizes[1:]]
    places = b.arange(math.prod(sizes)).reshape(sizes)
    pairs = zip(_taps(b, x, window.size, window), _taps(b, places, window.size, window, -1))
    best, found = next(pairs)
    for values, place in pairs:
        wins = (place >= 0) & ((found < 0) | (values > best))
        best, found = b.where(wins, values, best), b.where(wins, place, found)
    return [best, found.broadcast_to(best.sizes).astype(Targmax)]


@decomposition("Dilation2D")
def morphological_dilation(b: Builder, x: Value, filters: Value, *, window: Window) -> Any:
    require(x.dtype in (dtypes.FLOAT32, dtypes.FLOAT64), f"it is on {x.dtype}")
    height, width, channels = filters.dims
    weights = filters.reshape([height * width, channels])
    taps = _taps(b, x, (height, width), window, -math.inf)
    sums = [tap + weights[cell] for cell, tap in enumerate(taps)]
    return reduce(b.Maximum, sums, np.finfo(x.dtype.numpy).min)


@decomposition("ExtractImagePatches", "ExtractVolumePatches")
def patches(b: Builder, x: Value, *, window: Window) -> Value:
    return b.concat(_taps(b, x, window.size, window), -1)
