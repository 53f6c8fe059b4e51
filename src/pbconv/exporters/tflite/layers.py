"""Products, convolutions, pools and resizing.

LRN is decomposed: its kernel keeps a running sum, which a large value leaves negative.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import FLOAT32
from pbconv.exporters.tflite.tape import (
    FLOAT,
    LITE,
    LiteTensor,
    Tape,
    rank_of,
)
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.schema.window import Window


def _no_bias(channels: int | None) -> LiteTensor:
    """The kernels of convolutions need one."""
    return LiteTensor.of(np.zeros(channels or 0, np.float32))


def _has_constant_matrix(
    x: Fact, y: Fact, *, transpose_a: bool = False, adj_x: bool = False
) -> bool:
    is_full = bool(shapes.size(y.shape))
    return bool(y.constant) and rank_of(y) == 2 and is_full and not (transpose_a or adj_x)


@LITE.lowering("MatMul", "BatchMatMulV2", types=FLOAT, when=_has_constant_matrix)
def dense(
    out: Tape, x: LiteTensor, weights: LiteTensor, *, transpose_b: bool = False, adj_y: bool = False
) -> LiteTensor:
    rows = weights if transpose_b or adj_y else out.transpose(weights, [1, 0])
    return out.op("FULLY_CONNECTED", [x, rows, None], keepNumDims=x.rank > 2)


def _has_terms(x: Fact, y: Fact) -> bool:
    dims = (*(x.shape or ()), *(y.shape or ()))
    return 0 not in dims and max(rank_of(x), rank_of(y)) <= 5


@LITE.lowering("MatMul", types=FLOAT, when=_has_terms)
def product(
    out: Tape, x: LiteTensor, y: LiteTensor, *, transpose_a: bool, transpose_b: bool
) -> LiteTensor:
    return out.op("BATCH_MATMUL", [x, y], adjX=transpose_a, adjY=transpose_b)


@LITE.lowering("BatchMatMulV2", types=FLOAT, when=_has_terms)
def stacked_product(
    out: Tape, x: LiteTensor, y: LiteTensor, *, adj_x: bool, adj_y: bool
) -> LiteTensor:
    return out.op("BATCH_MATMUL", [x, y], adjX=adj_x, adjY=adj_y)


def _padding(x: Fact | LiteTensor, kernel: shapes.Shape, window: Window) -> str | None:
    """SAME or VALID, if the window's padding amounts to one of them."""
    if window.explicit_pads is None:
        return "SAME"
    if not any(map(any, window.explicit_pads)):
        return "VALID"
    sizes = (x.shape or ())[1:-1]
    if shapes.is_static(sizes) and shapes.is_static(kernel):
        same = Window(window.strides, window.dilations, None)
        return "SAME" if same.pads(sizes, kernel) == window.explicit_pads else None
    return None


def _sliding(x: LiteTensor, kernel: shapes.Shape, window: Window) -> dict[str, Any]:
    options: dict[str, Any] = {"padding": _padding(x, kernel, window)}
    letters = "DHW"[-len(window.strides) :]
    for letter, stride, dilation in zip(letters, window.strides, window.dilations):
        options[f"stride{letter}"] = stride
        if dilation > 1:
            options[f"dilation{letter}Factor"] = dilation
    return options


def _fits(x: Fact, filters: Fact, *, window: Window) -> bool:
    if window.channels_first or not shapes.is_static(filters.shape) or not x.shape:
        return False
    return bool(_padding(x, filters.shape[:-2], window))


@LITE.lowering("Conv2D", types=FLOAT, when=_fits)
def conv(out: Tape, x: LiteTensor, filters: LiteTensor, *, window: Window) -> LiteTensor:
    inputs = [x, out.transpose(filters, [3, 0, 1, 2]), _no_bias(filters.shape[3])]
    return out.op("CONV_2D", inputs, **_sliding(x, filters.shape[:2], window))


@LITE.lowering("DepthwiseConv2dNative", types=FLOAT, when=_fits)
def depthwise(out: Tape, x: LiteTensor, filters: LiteTensor, *, window: Window) -> LiteTensor:
    made = shapes.size(filters.shape[2:])
    inputs = [x, out.reshape(filters, (1, *filters.shape[:2], made)), _no_bias(made)]
    options = _sliding(x, filters.shape[:2], window)
    return out.op("DEPTHWISE_CONV_2D", inputs, depthMultiplier=filters.shape[3], **options)


def _fits_ungrouped(x: Fact, filters: Fact, *, window: Window) -> bool:
    return _fits(x, filters, window=window) and (x.shape or ())[-1] == (filters.shape or ())[-2]


def _fits_3d(x: Fact, filters: Fact, *, window: Window) -> bool:
    """With dilations, the kernel of LiteRT 1.2 and before aborts."""
    return _fits_ungrouped(x, filters, window=window) and set(window.dilations) == {1}


@LITE.lowering("Conv3D", types=FLOAT, when=_fits_3d)
def conv_3d(out: Tape, x: LiteTensor, filters: LiteTensor, *, window: Window) -> LiteTensor:
    inputs = [x, filters, _no_bias(filters.shape[4])]
    return out.op("CONV_3D", inputs, **_sliding(x, filters.shape[:3], window))


def _fits_transposed(
    sizes: Fact, filters: Fact, x: Fact, *, window: Window, results: Sequence[Fact]
) -> bool:
    """The kernel refuses an empty input."""
    is_whole = sizes.shape == (4,) or shapes.is_static(results[0].shape)
    fits = _fits_ungrouped(results[0], filters, window=window) and 0 not in (x.shape or ())
    return is_whole and fits and set(window.dilations) == {1}


@LITE.lowering("Conv2DBackpropInput", types=FLOAT, when=_fits_transposed)
def transposed_conv(
    out: Tape,
    sizes: LiteTensor,
    filters: LiteTensor,
    x: LiteTensor,
    *,
    window: Window,
    results: Sequence[Fact],
) -> LiteTensor:
    made = out.new(results[0])
    sizes = out.ints(made.shape) if shapes.is_static(made.shape) else sizes
    inputs = [sizes, out.transpose(filters, [2, 0, 1, 3]), x]
    return out.op("TRANSPOSE_CONV", inputs, FLOAT32, **_sliding(made, filters.shape[:2], window))


def _fits_pool(x: Fact, *, window: Window) -> bool:
    return (
        window.depth == 1 and not window.channels_first and bool(_padding(x, window.size, window))
    )


@LITE.lowering("MaxPool", "AvgPool", types=FLOAT, when=_fits_pool)
def pool(out: Tape, x: LiteTensor, *, window: Window, node: Node) -> LiteTensor:
    name = "MAX_POOL_2D" if node.op == "MaxPool" else "AVERAGE_POOL_2D"
    height, width = window.size
    options = _sliding(x, window.size, window)
    return out.op(name, [x], filterHeight=height, filterWidth=width, **options)


@LITE.lowering("ResizeBilinear", "ResizeNearestNeighbor", types=FLOAT)
def resize(
    out: Tape,
    x: LiteTensor,
    size: LiteTensor,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
    node: Node,
) -> LiteTensor:
    name = "RESIZE_BILINEAR" if node.op == "ResizeBilinear" else "RESIZE_NEAREST_NEIGHBOR"
    return out.op(name, [x, size], alignCorners=align_corners, halfPixelCenters=half_pixel_centers)
