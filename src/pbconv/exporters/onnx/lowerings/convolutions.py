"""Convolutions and pools. They come channels first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.kernels import computable
from pbconv.exporters.onnx.sizes import Size
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.schema.window import Window

Pads = list[tuple[OnnxValue, OnnxValue]]


def _pads(out: Tape, extents: Sequence[OnnxValue], kernel: Sequence[int], window: Window) -> Pads:
    """The cells before and after each spatial axis. They are constants wherever they can be."""
    if window.explicit_pads is not None:
        return [(out.ints([before]), out.ints([after])) for before, after in window.explicit_pads]
    pads = []
    for size, taps, stride, dilation in zip(extents, kernel, window.strides, window.dilations):
        reach = (taps - 1) * dilation
        if stride == 1 or reach == 0:
            needed = out.ints([reach])
        else:
            needed = tensors.maximum(reach - (size - 1) % stride, 0)
        pads.append((needed / 2, needed - needed / 2))
    return pads


def _as_attr(pads: Pads) -> list[int] | None:
    ends = [pair[side].array for side in (0, 1) for pair in pads]
    known = [end.item() for end in ends if end is not None]
    return known if len(known) == len(ends) else None


def _sliding(
    x: OnnxValue, kernel: Sequence[int], window: Window
) -> tuple[dict[str, Any], Pads | None]:
    """The attrs of a window over `x`, and any padding that they cannot express."""
    attrs: dict[str, Any] = {"kernel_shape": list(kernel), "strides": window.strides}
    if max(window.dilations) > 1:
        attrs["dilations"] = window.dilations
    pads = _pads(x.tape, sizes.dims(x, range(2, len(kernel) + 2)), kernel, window)
    if (known := _as_attr(pads)) is not None:
        return attrs | {"pads": known}, None
    # With a stride that is longer than the kernel, ONNX Runtime would make the padding negative.
    if "dilations" not in attrs and all(k >= s for k, s in zip(kernel, window.strides)):
        return attrs | {"auto_pad": "SAME_UPPER"}, None
    return attrs, pads


def _padded(x: OnnxValue, pads: Pads | None, fill: float | None = None) -> OnnxValue:
    return x if pads is None else tensors.padded(x, [(0, 0), (0, 0), *pads], fill)


def _filter_is_sized(x: Fact, filters: Fact) -> bool:
    return shapes.is_static(filters.shape)


def _output_first(filters: OnnxValue) -> OnnxValue:
    """From TensorFlow's [*kernel, in, out] to ONNX's [out, in, *kernel]."""
    return tensors.transposed(
        filters, (filters.rank - 1, filters.rank - 2, *range(filters.rank - 2))
    )


def _convolved(x: OnnxValue, filters: OnnxValue, groups: int, window: Window) -> OnnxValue:
    assert shapes.is_static(filters.shape)
    attrs, pads = _sliding(x, filters.shape[:-2], window)
    inputs = [_padded(x, pads), _output_first(filters), *x.tape.bias()]
    shape = (None, filters.shape[-1], *[None for _ in window.strides])
    return x.tape.op("Conv", inputs, attrs | {"group": groups}, shape=shape)


@ONNX.lowering("Conv2D", "Conv3D", types=SINGLE, when=_filter_is_sized)
def conv(out: Tape, x: OnnxValue, filters: OnnxValue, *, window: Window) -> OnnxValue:
    assert shapes.is_static(filters.shape)
    taken, made = filters.shape[-2:]
    if channels := taken if made == 1 else (x.shape or (None, None))[1]:
        return _convolved(x, filters, channels // taken, window)
    # The number of groups is dynamic. Each passes as an image, and keeps its share of the results.
    batch, groups, axes = sizes.dim(x, 0), sizes.dim(x, 1) / taken, range(2, filters.rank)
    images = tensors.reshaped(x, [batch * groups, taken, *sizes.dims(x, axes)])
    whole = _convolved(images, filters, 1, window)
    whole = tensors.reshaped(whole, [batch, groups * made, *sizes.dims(whole, axes)])
    places = tensors.counting(out, made)
    return tensors.taken(whole, places / (made / groups) * made + places, 1)


def _by_channel(filters: OnnxValue) -> tuple[OnnxValue, int]:
    """A depthwise filter as that of a grouped convolution, and the number of groups."""
    assert shapes.is_static(filters.shape)
    height, width, channels, multiplier = filters.shape
    return tensors.reshaped(filters, [height, width, 1, channels * multiplier]), channels


@ONNX.lowering("DepthwiseConv2dNative", types=SINGLE, when=_filter_is_sized)
def depthwise_conv(out: Tape, x: OnnxValue, filters: OnnxValue, *, window: Window) -> OnnxValue:
    return _convolved(x, *_by_channel(filters), window)


def _is_sized_backwards(shape: Fact, filters: Fact) -> bool:
    return shapes.is_static(filters.shape) and shapes.is_static(shape.shape)


def _transposed_conv(
    shape: OnnxValue, filters: OnnxValue, x: OnnxValue, groups: int, window: Window
) -> OnnxValue:
    """The whole transposed convolution, cut or padded to the size that is asked for."""
    assert shapes.is_static(filters.shape)
    out, kernel = x.tape, filters.shape[:-2]
    extents = sizes.entries(shape)[-len(kernel) :]
    if 0 in (x.shape or ()):
        target: list[Size] = [sizes.dim(x, 0), groups * filters.shape[-2], *extents]
        return _biased(tensors.filled(out, target, x.dtype))
    cuts, spares = [], []
    pads = _pads(out, extents, kernel, window)
    for axis, (size, (before, _)) in enumerate(zip(extents, pads)):
        reach = (kernel[axis] - 1) * window.dilations[axis]
        whole = (sizes.dim(x, axis + 2) - 1) * window.strides[axis] + reach + 1
        cuts.append((before, tensors.maximum(whole - before - size, 0)))
        spares.append((out.ints([0]), tensors.maximum(before + size - whole, 0)))
    attrs = {"strides": window.strides, "dilations": window.dilations, "group": groups}
    inputs = [x, _output_first(filters)]
    any_shape = (None, None, *[None for _ in kernel])
    cut, spare = _as_attr(cuts), _as_attr(spares)
    if cut is not None and spare is not None:
        attrs |= {"pads": cut, "output_padding": spare[len(kernel) :]}
        return out.op("ConvTranspose", [*inputs, *out.bias()], attrs, shape=any_shape)
    whole = _padded(out.op("ConvTranspose", inputs, attrs, shape=any_shape), spares)
    starts: list[Size] = [before for before, _ in cuts]
    stops: list[Size] = [before + size for (before, _), size in zip(cuts, extents)]
    return _biased(tensors.sliced(whole, range(2, len(kernel) + 2), starts, stops))


def _biased(y: OnnxValue) -> OnnxValue:
    return sum((tensors.along(bias, 1, y.rank) for bias in y.tape.bias()), y)


@ONNX.lowering(
    "Conv2DBackpropInput", "Conv3DBackpropInputV2", types=SINGLE, when=_is_sized_backwards
)
def transposed_conv(
    out: Tape,
    shape: OnnxValue,
    filters: OnnxValue,
    x: OnnxValue,
    *,
    window: Window,
    results: Sequence[Fact],
) -> OnnxValue:
    assert shapes.is_static(filters.shape)
    (taken, given), target = filters.shape[-2:], sizes.entries(shape)
    channels = (results[0].shape or (None, None))[1]
    if channels or len(target) != filters.rank:
        return _transposed_conv(shape, filters, x, (channels or taken) // taken, window)
    # The number of groups is dynamic. Each passes as an image, with zeros for the others' channels.
    groups, owners = target[1] / taken, tensors.counting(out, given)
    is_own = tensors.along(tensors.counting(out, groups), 0, 2).equals(owners / (given / groups))
    is_own = tensors.unsqueezed(is_own, range(2, filters.rank))
    images = tensors.where(is_own, tensors.unsqueezed(x, [1]), 0)
    extents = sizes.dims(x, range(2, filters.rank))
    images = tensors.reshaped(images, [target[0] * groups, given, *extents])
    return tensors.reshaped(_transposed_conv(shape, filters, images, 1, window), target)


@ONNX.lowering("DepthwiseConv2dNativeBackpropInput", types=SINGLE, when=_is_sized_backwards)
def transposed_depthwise_conv(
    out: Tape, shape: OnnxValue, filters: OnnxValue, x: OnnxValue, *, window: Window
) -> OnnxValue:
    grouped, groups = _by_channel(filters)
    return _transposed_conv(shape, grouped, x, groups, window)


def _is_spatial(*, window: Window) -> bool:
    return window.depth == 1


def _pool_shape(x: OnnxValue, window: Window) -> shapes.Ranked:
    return (*(x.shape or (None, None))[:2], *[None for _ in window.size])


@ONNX.lowering("MaxPool", "MaxPool3D", types=computable("MaxPool"), when=_is_spatial)
def max_pool(out: Tape, x: OnnxValue, *, window: Window) -> OnnxValue:
    attrs, pads = _sliding(x, window.size, window)
    lowest = -math.inf if x.dtype.kind == "float" else int(np.iinfo(x.dtype.numpy).min)
    pooled = out.op("MaxPool", [_padded(x, pads, lowest)], attrs, shape=_pool_shape(x, window))
    return pooled


@ONNX.lowering("AvgPool", "AvgPool3D", types=SINGLE, when=_is_spatial)
def average_pool(out: Tape, x: OnnxValue, *, window: Window) -> OnnxValue:
    attrs, pads = _sliding(x, window.size, window)

    def pooled(image: OnnxValue) -> OnnxValue:
        return out.op(
            "AveragePool", [_padded(image, pads)], attrs, shape=_pool_shape(image, window)
        )

    if pads is None:
        return pooled(x)
    ones = tensors.filled(out, [1, 1, *sizes.dims(x, range(2, len(pads) + 2))], dtypes.FLOAT32, 1)
    return (pooled(x.cast(dtypes.FLOAT32)) / pooled(ones)).cast(x.dtype)


def _is_plain_layout(*, data_format: str) -> bool:
    return data_format != "NCHW_VECT_C"


@ONNX.lowering("DepthToSpace", "SpaceToDepth", types=SINGLE, when=_is_plain_layout)
def blocks(out: Tape, x: OnnxValue, *, node: Node, block_size: int) -> OnnxValue:
    return out.op(node.op, [x], {"blocksize": block_size}, shape=shapes.unknown(4))
