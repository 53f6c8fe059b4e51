"""Sliding windows: pools, cumulative sums, and select_and_scatter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pbconv.base.dtypes import FLOAT32
from pbconv.formats.mlir.operations import Region
from pbconv.loading.stablehlo.draft import Draft, number, shortcut
from pbconv.loading.stablehlo.elementwise import widened
from pbconv.loading.stablehlo.idioms import PRODUCTS
from pbconv.loading.stablehlo.indexing import scattered
from pbconv.loading.stablehlo.operands import Operand, counting, mapped
from pbconv.loading.stablehlo.reductions import (
    folded,
    in_body_types,
    is_identity,
    reduced,
    reduced_by,
    reduction_of,
)
from pbconv.loading.stablehlo.shaping import with_sizes
from pbconv.loading.stablehlo.sizes import Size, are_known, as_size, at_least, items, product, same
from pbconv.loading.stablehlo.slicing import Pads, padded
from pbconv.loading.stablehlo.table import Op, Pointwise, translation
from pbconv.rewrite.builder import Value

_LAYERS = (*PRODUCTS, "BatchMatMulV2", "Einsum", "Relu", "Relu6", "MaxPool", "MaxPool3D")
_WITH_POLES = ("Log", "Log1p", "Pow", "Atanh", "Erfinv", "Digamma")
_MOST_TRACED = 256
_ATTRS = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: Size = 1
    stride: Size = 1
    spread: Size = 1
    """The dilation of the input."""
    dilation: Size = 1
    low: Size = 0
    high: Size = 0

    @property
    def reach(self) -> Size:
        return as_size((self.size - 1) * self.dilation + 1)

    @property
    def is_known(self) -> bool:
        return are_known(*vars(self).values())

    def pads_as_same(self, length: int | None) -> bool:
        """Whether its padding is TensorFlow's SAME, on an axis of this length."""
        if not self.is_known or (length is None and self.stride != 1):
            return False
        total = max(self.reach - ((length or 0) - 1) % self.stride - 1, 0)
        return (self.low, self.high) == (total // 2, total - total // 2)


def with_padding(b: Draft, x: Value, filler: Any, slides: Sequence[Slide]) -> Value:
    pads: Pads = [(slide.low, slide.high) for slide in slides]
    return padded(b, x, filler, pads, [as_size(slide.spread - 1) for slide in slides])


def _pad_as_same(x: Value, slides: Sequence[Slide]) -> bool:
    return all(s.spread == 1 and s.pads_as_same(n) for s, n in zip(slides, x.shape[1:-1]))


def padding_attr(b: Draft, x: Value, filler: Any, slides: Sequence[Slide]) -> tuple[Value, str]:
    """For an op with channels last: its input, padded if neither SAME nor VALID will do."""
    if _pad_as_same(x, slides) and any(slide.high for slide in slides):
        return x, "SAME"
    return with_padding(b, x, filler, [Slide(), *slides, Slide()]), "VALID"


def patches(b: Draft, x: Operand, filler: Any, slides: Sequence[Slide]) -> Operand:
    """Every window, with its elements along a new first axis."""
    x = Operand.of(with_padding(b, x.dense(), filler, slides))
    moving = [axis for axis, s in enumerate(slides) if (s.size, s.stride) != (1, 1)]
    rest = [axis for axis in range(x.rank) if axis not in moving]
    window = [slides[axis].size for axis in moving]
    counts = [at_least(b, (x.size(a) - slides[a].reach) // slides[a].stride + 1, 0) for a in moving]
    rows = Operand.of(b.constant(0), [*window, *counts], ())
    for at, axis in enumerate(moving):
        rows = rows.holding(rows.value * x.size(axis)) if at else rows
        for place, step in ((at, slides[axis].dilation), (len(moving) + at, slides[axis].stride)):
            steps = counting(b, place, rows.known_sizes)
            rows = mapped(b.AddV2, rows, steps.holding(steps.value * step))
    others = [x.size(axis) for axis in rest]
    table = with_sizes(x.picked([*moving, *rest]), [product([x.size(a) for a in moving]), *others])
    taken = table.dense().take(with_sizes(rows, [product(window), *counts]).dense())
    order = np.argsort([-1, *moving, *rest]).tolist()
    return Operand.of(taken, [product(window), *counts, *others]).picked(order)


def _slides(op: Op, rank: int) -> list[Slide]:
    pads = op.ints("padding", [0] * 2 * rank)
    return list(map(Slide, *(op.ints(name, [1] * rank) for name in _ATTRS), pads[::2], pads[1::2]))


@translation("reduce_window")
def reduce_window(b: Draft, op: Op, *operands: Operand) -> list[Any]:
    return _reduced(b, op, op.regions[0], operands, _slides(op, operands[0].rank))


@translation("@stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(b: Draft, op: Op, *operands: Operand) -> list[Any]:
    *columns, pads = (items(b, vector.dense()) for vector in operands[-5:])
    slides = list(map(Slide, *columns, pads[::2], pads[1::2]))
    return _reduced(b, op, op.callee(), operands[:-5], slides)


def _reduced(
    b: Draft, op: Op, body: Region, operands: Sequence[Operand], slides: Sequence[Slide]
) -> list[Any]:
    typed, count = in_body_types(b, body, operands), len(op.results)
    inputs, initial = typed[:count], typed[count:]
    moving = [axis for axis, slide in enumerate(slides) if slide != Slide()]
    reduction, x = reduction_of(body), inputs[0]
    is_plain = is_identity(reduction, initial[0].dense())
    if len(moving) == 1 and (way := _direction(slides[axis := moving[0]], x.size(axis))):
        if is_plain and reduction in ("Sum", "Prod"):
            value = x.dense()
            total = b.op(f"Cum{reduction.lower()}", widened(value), axis, reverse=way < 0)
            return [Operand.of(total.astype(value.dtype), x.known_sizes)]
        if x.shape[axis]:
            return _scanned(b, op.pointwise(body), inputs, initial, axis, way)
    if is_plain and reduction and (pooled := _pooled(b, reduction, x, slides, moving)):
        return [pooled]
    windows = [patches(b, y, first.dense(), slides) for y, first in zip(inputs, initial)]
    return reduced_by(b, op, body, windows, initial, [0])


def _direction(slide: Slide, length: Size) -> int:
    """1 if each window ends at its element and takes all before it, -1 for all after, or 0."""
    if (slide.stride, slide.spread, slide.dilation) == (1, 1, 1) and same(slide.size, length):
        for way, near, far in ((1, slide.high, slide.low), (-1, slide.low, slide.high)):
            if near == 0 and same(far + 1, length):
                return way
    return 0


def _scanned(
    b: Draft,
    combine: Pointwise,
    inputs: Sequence[Operand],
    initial: Sequence[Operand],
    axis: int,
    way: int,
) -> list[Value]:
    """Each round doubles how many elements a result has taken in."""
    values, taken, length = [x.dense() for x in inputs], 1, inputs[0].size(axis)
    while taken < length:
        heads = [x.along(axis, slice(length - taken)) for x in values]
        tails = [x.along(axis, slice(taken, None)) for x in values]
        joined = [x.broadcast_to(heads[0].sizes) for x in combine(*heads, *tails)]
        done = [x.along(axis, slice(taken) if way > 0 else slice(-taken, None)) for x in values]
        values = [b.concat([old, new][::way], axis) for old, new in zip(done, joined)]
        taken *= 2
    results = combine(*(x.dense() for x in initial), *values)
    return [x.broadcast_to(inputs[0].sizes) for x in results]


def _is_per_channel(x: Value) -> bool:
    return x.fact.shape is not None and all(size == 1 for size in x.shape[:-1])


def _is_activation(b: Draft, x: Value) -> bool:
    """Whether `x` is made of layers' outputs and of weights, and is finite where they are.

    MaxPool is for those alone: it passes over NaN, and gives the least finite number for -inf.
    """
    pending, seen, has_layer = [x], set(), False
    while pending:
        y = pending.pop()
        if y.ref in seen or y.dtype.kind != "float":
            continue
        seen.add(y.ref)
        op = b.node_of(y).op
        inputs = b.made_by(y, op)
        if y.constant is not None:
            if not np.isfinite(y.constant).all():
                return False
        elif op in _LAYERS:
            has_layer = True
        elif y is x or not _is_per_channel(y):
            has_poles = op in _WITH_POLES or (op == "RealDiv" and not _is_per_channel(inputs[1]))
            if has_poles or not inputs or len(seen) > _MOST_TRACED:
                return False
            pending += inputs
    return has_layer


def _pooled(
    b: Draft, reduction: str, x: Operand, slides: Sequence[Slide], moving: list[int]
) -> Operand | None:
    """A maximum or a sum with channels last, as TensorFlow's pools have them, if one fits."""
    dtype = x.value.dtype
    if reduction not in ("Max", "Sum") or dtype.kind != "float" or not 1 <= len(moving) <= 3:
        return None
    if not all(are_known(s.size, s.stride) and s.dilation == 1 for s in slides):
        return None
    if reduction == "Max" and (
        any(map(_may_miss, slides)) or not _is_activation(b, x.value) or x.layout[-1] in moving
    ):
        return None
    others = [axis for axis in range(x.rank) if axis not in moving]
    while len(others) > 2 and len(moving) < 3:
        moving = sorted([*moving, others.pop(1)])
    if len(others) > 2 or (len(moving) == 3 and dtype is not FLOAT32):
        return None
    batch, channels = [*others, None, None][:2]
    layout = (batch, *[None] * (len(moving) == 1), *moving, channels)
    spatial = [Slide() if axis is None else slides[axis] for axis in layout[1:-1]]
    value = x.picked(layout).dense()
    if reduction == "Max":
        result = _pool(b, "MaxPool", *padding_attr(b, value, -math.inf, spatial), spatial)
    else:
        result = _window_sums(b, value, spatial)
        b.averages[result.ref] = partial(_average, b, value, spatial)
    sizes = [None if axis in moving else size for axis, size in enumerate(x.known_sizes)]
    return Operand.of(result, sizes, layout)


def _may_miss(slide: Slide) -> bool:
    """Whether a window may hold only padding. JAX's dynamic padding is SAME's, where none does."""
    return slide.spread != 1 or any(
        are_known(n) and n >= slide.size for n in (slide.low, slide.high)
    )


def _pool(b: Draft, op: str, x: Value, padding: str, slides: Sequence[Slide]) -> Any:
    ksize = (1, *(slide.size for slide in slides), 1)
    strides = (1, *(slide.stride for slide in slides), 1)
    return b.op(op + "3D" * (len(slides) == 3), x, ksize=ksize, strides=strides, padding=padding)


def _window_sums(b: Draft, x: Value, slides: Sequence[Slide]) -> Value:
    """An AvgPool times its area would round: a count of 27 could come out as 26.999998."""
    if len(slides) == 3 or slides[0].stride != slides[1].stride or not x.shape[-1]:
        windows = patches(b, Operand.of(x), 0, [Slide(), *slides, Slide()])
        return reduced(b, "Sum", windows, [0]).dense()
    x, padding = padding_attr(b, x, 0, slides)
    ones = b.full([slides[0].size, slides[1].size, x.dim(-1), 1], 1, x.dtype)
    strides = (1, slides[0].stride, slides[1].stride, 1)
    return b.DepthwiseConv2dNative(x, ones, strides=strides, padding=padding)


@shortcut("RealDiv")
def _as_average(b: Draft, total: Value, divisor: Value) -> Value | None:
    return b.averages[total.ref](divisor) if total.ref in b.averages else None


def _average(b: Draft, x: Value, slides: Sequence[Slide], divisor: Value) -> Any:
    """An AvgPool, if the divisor is the windows' area, or the part that is not SAME's padding."""
    if number(divisor) == math.prod(slide.size for slide in slides):
        return _pool(
            b, "AvgPool", with_padding(b, x, 0, [Slide(), *slides, Slide()]), "VALID", slides
        )
    if divisor.constant is None or None in x.shape[1:-1] or not _pad_as_same(x, slides):
        return None
    counts = np.ones(())
    for slide, length in zip(slides, map(x.dim, range(1, x.rank - 1))):
        starts = np.arange(0, length, slide.stride) - slide.low
        cells = np.minimum(starts + slide.size, length) - np.maximum(starts, 0)
        counts = np.multiply.outer(counts, cells)
    sizes = (x.shape[0], *counts.shape, x.shape[-1])[::-1]
    fits = divisor.rank <= x.rank and all(n in (1, m) for n, m in zip(divisor.dims[::-1], sizes))
    is_count = fits and np.all(divisor.constant.astype(float) == counts[..., None])
    return _pool(b, "AvgPool", x, "SAME", slides) if is_count else None


@translation("select_and_scatter")
def select_and_scatter(b: Draft, op: Op, x: Operand, source: Operand, initial: Operand) -> Operand:
    """Each window carries the flat indices of its elements, with one past the last for padding."""
    (select, scatter), slides, total = op.regions, _slides(op, x.rank), product(x.sizes)
    indices = with_sizes(counting(b, 0, [total]), x.sizes)

    def choose(old: Value, old_at: Value, new: Value, new_at: Value) -> list[Value]:
        (stays,) = op.pointwise(select)(old, new)
        stays = (old_at < total) & (stays | (new_at >= total))
        return [b.where(stays, old, new), b.where(stays, old_at, new_at)]

    fillers = [b.constant(0, x.value.dtype), b.constant(total)]
    stacks = [patches(b, y, filler, slides).dense() for y, filler in zip((x, indices), fillers)]
    _, chosen = folded(b, choose, stacks, fillers)
    source, initial = in_body_types(b, scatter, [source, initial])
    table, updates = initial.placed((), [total]).dense(), source.dense().reshape([-1])
    (result,) = scattered(b, op, scatter, [table], chosen.reshape([-1]), [updates], may_miss=True)
    return with_sizes(Operand.of(result), x.sizes)
