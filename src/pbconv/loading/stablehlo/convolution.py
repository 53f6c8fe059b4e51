"""Convolutions, as TensorFlow's with channels last, or else as a product with their patches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.elementwise import converted
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.products import contracted, in_summing_type
from pbconv.loading.stablehlo.shaping import flipped, with_sizes
from pbconv.loading.stablehlo.sizes import are_known, items
from pbconv.loading.stablehlo.slicing import padded
from pbconv.loading.stablehlo.table import Op, translation
from pbconv.loading.stablehlo.windows import Slide, padding_attr, patches
from pbconv.rewrite.builder import Value


@translation("convolution", "dynamic_conv")
def convolution(
    b: Draft, op: Op, lhs: Operand, rhs: Operand, given: Operand | None = None
) -> Operand:
    rank = lhs.rank - 2
    spatial = list(map(str, range(rank)))
    wanted = ["b", *spatial, "f"], [*spatial, "i", "o"], ["b", *spatial, "f"]
    orders = [
        list(map(have.index, want)) for have, want in zip(op.attrs["dimension_numbers"], wanted)
    ]
    x, filters = map(Operand.picked, in_summing_type(b, [lhs, rhs], op.dtype), orders)
    filters = flipped(
        b, filters, [at for at, is_on in enumerate(op.ints("window_reversal")) if is_on]
    )
    pads = op.ints("padding", [0] * 2 * rank) if given is None else items(b, given.dense())
    steps = [
        op.ints(name, [1] * rank) for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    ]
    slides = list(map(Slide, filters.sizes[:rank], *steps, pads[::2], pads[1::2]))
    groups, batches = op.attrs["feature_group_count"], op.attrs["batch_group_count"]
    if batches > 1:  # They become groups of features.
        each, *middle, channels = x.size(0) // batches, *x.sizes[1:]
        split = with_sizes(x, [batches, each, *middle, channels])
        moved = split.picked([*range(1, rank + 2), 0, rank + 2])
        x, groups = with_sizes(moved, [each, *middle, batches * channels]), batches
    y = _convolved(b, x, filters, slides, groups)
    y = y.picked([orders[2].index(axis) for axis in range(y.rank)])
    return y.holding(converted(b, y.value, op.dtype))


def _convolved(b: Draft, x: Operand, filters: Operand, slides: list[Slide], groups: int) -> Operand:
    rank = len(slides)
    is_usual = x.value.dtype.kind == "float" and None not in filters.shape and 0 not in x.shape
    if not is_usual or not 1 <= rank <= 3 or 0 in filters.shape:
        return _by_patches(b, x, filters, slides, groups)
    if rank == 3 and (groups > 1 or any(slide.dilation > 1 for slide in slides)):
        return _by_patches(b, x, filters, slides, groups)  # TensorFlow's CPU kernel has neither.
    layout, filter_layout = list[Any](range(rank + 2)), list[Any](range(rank + 2))
    if rank == 1:
        layout, filter_layout, slides = [0, None, 1, 2], [None, 0, 1, 2], [Slide(), *slides]
    value, weights = x.picked(layout).dense(), filters.picked(filter_layout).dense()
    is_transposed = any(s.spread > 1 for s in slides) and rank < 3 and groups == 1
    if is_transposed and all(s.is_known and (s.stride, s.dilation) == (1, 1) for s in slides):
        result = _transposed(b, value, weights, slides)
    else:
        result = _forward(b, value, weights, slides, groups)
    return Operand.of(result, [x.known_sizes[0], *[None] * (rank + 1)], tuple(layout))


def _forward(b: Draft, x: Value, weights: Value, slides: Sequence[Slide], groups: int) -> Any:
    x, padding = padding_attr(b, x, 0, slides)
    strides = (1, *(slide.stride for slide in slides), 1)
    dilations = (1, *(slide.dilation for slide in slides), 1)
    *window, inputs, outputs = weights.dims
    if groups > 1 and inputs == 1 and strides[1] == strides[2] and max(dilations) == 1:
        by_channel = weights.reshape([*window, groups, outputs // groups])
        return b.DepthwiseConv2dNative(x, by_channel, strides=strides, padding=padding)
    name = f"Conv{len(slides)}D"
    return b.op(name, x, weights, strides=strides, dilations=dilations, padding=padding)


def _transposed(b: Draft, x: Value, weights: Value, slides: Sequence[Slide]) -> Value:
    """A convolution of a dilated input is the gradient of a strided one."""
    turned = flipped(b, Operand.of(weights), [0, 1]).picked([0, 1, 3, 2]).dense()
    # The padding of that strided one, which is what the full result loses.
    crops = [Slide(s.size, s.spread, 1, 1, s.size - 1 - s.low, s.size - 1 - s.high) for s in slides]
    lengths = [(x.size(at) - 1) * s.stride + s.size for at, s in enumerate(crops, 1)]
    pads = [(0, 0), *((-s.low, -s.high) for s in crops), (0, 0)]
    padding = "VALID"
    if all(s.pads_as_same(s.stride) and s.size >= s.stride for s in crops):
        lengths = [x.size(at) * s.stride for at, s in enumerate(crops, 1)]
        padding, pads = "SAME", [(0, 0)] * 4
    sizes = [x.size(0), *lengths, weights.dim(3)]
    strides = (1, *(s.stride for s in crops), 1)
    full = b.Conv2DBackpropInput(b.vector(sizes), turned, x, strides=strides, padding=padding)
    return padded(b, b.refined(full, tuple(n if are_known(n) else None for n in sizes)), 0, pads)


def _by_patches(
    b: Draft, x: Operand, filters: Operand, slides: list[Slide], groups: int
) -> Operand:
    rank = len(slides)
    windows = patches(b, x, 0, [Slide(), *slides, Slide()])
    inputs, outputs = filters.sizes[rank:]
    *leading, _ = windows.sizes
    grouped = with_sizes(windows, [*leading, groups, inputs])
    weights = with_sizes(filters, [leading[0], inputs, groups, outputs // groups])
    y = contracted(b, grouped, weights, batch=[[rank + 2], [2]], summed=[[0, rank + 3], [0, 1]])
    return with_sizes(y.picked([*range(1, rank + 2), 0, rank + 2]), [*leading[1:], outputs])
