"""XLA's own ops, as jax2tf writes them, but for those that call a function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import INT32, Array
from pbconv.decompose.driver import decomposition
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, Vector
from pbconv.ops.xla.common import factors, other_axes, pad_pairs, parsed
from pbconv.ops.xla.products import convolution_layouts
from pbconv.proto.xla_pb2 import DotDimensionNumbers
from pbconv.rewrite.builder import Builder, Value, require


@decomposition("XlaOptimizationBarrier", "XlaSharding")
def without_hint(b: Builder, values: Any) -> Any:
    return values


@decomposition("XlaBroadcastHelper")
def align_ranks(b: Builder, lhs: Value, rhs: Value, axes: Ints) -> list[Value]:
    if not axes:
        return [lhs, rhs]
    small, large = (lhs, rhs) if lhs.rank < rhs.rank else (rhs, lhs)
    sizes = dict(zip(axes, small.sizes))
    aligned = small.reshape([sizes.get(axis, 1) for axis in range(large.rank)])
    return [aligned, rhs] if lhs.rank < rhs.rank else [lhs, aligned]


def _spread(b: Builder, x: Value, value: Any, axis: int, gap: int) -> Value:
    """With `gap` cells of `value` between the elements."""
    cells = [[0, gap if at == axis + 1 else 0] for at in range(x.rank + 1)]
    sizes = [size * (gap + 1) if at == axis else size for at, size in enumerate(x.sizes)]
    spaced: Value = b.PadV2(x.expand(axis + 1), cells, value)
    return spaced.reshape(sizes).along(axis, slice(None, -gap))


def _padded(
    b: Builder, x: Value, value: Any, pads: Sequence[tuple[int, int]], gaps: Sequence[int]
) -> Value:
    """Negative padding crops."""
    for axis, gap in enumerate(gaps):
        x = _spread(b, x, value, axis, gap) if gap else x
    if any(max(pair) > 0 for pair in pads):
        x = b.PadV2(x, np.maximum(pads, 0).astype(np.int32), value)
    if any(min(pair) < 0 for pair in pads):
        x = x[tuple(slice(max(-low, 0), min(high, 0) or None) for low, high in pads)]
    return x


@decomposition("XlaPad")
def pad_between(
    b: Builder, x: Value, value: Value, low: Vector, high: Vector, interior: Vector
) -> Value:
    return _padded(b, x, value, list(zip(low, high)), interior)


def _clamped(b: Builder, x: Value, starts: Value, sizes: Sequence[Any]) -> Any:
    last = b.vector([whole - size for whole, size in zip(x.sizes, sizes)])
    return b.Minimum(b.Maximum(starts, 0), last.astype(starts.dtype)).astype(INT32)


@decomposition("XlaDynamicSlice")
def slice_within(b: Builder, x: Value, starts: Value, sizes: Vector) -> Any:
    return b.Slice(x, _clamped(b, x, starts, sizes), b.vector(sizes)) if sizes else x


def _in_result_type(operands: Sequence[Value], result: Fact) -> list[Value]:
    """Integers wrap around alike, and floats are summed in the widest of the types."""
    assert result.dtype
    types = [result.dtype, *(x.dtype for x in operands)]
    if all(dtype.is_integer for dtype in types):
        return [x.astype(result.dtype) for x in operands]
    require(all(dtype.kind == "float" for dtype in types), "it mixes kinds of numbers")
    wide = dtypes.FLOAT64 if dtypes.FLOAT64 in types else dtypes.FLOAT32
    return [x.astype(wide) for x in operands]


@decomposition("XlaDot", "XlaDotV2")
def general_dot(
    b: Builder, lhs: Value, rhs: Value, *, dimension_numbers: bytes, results: Sequence[Fact]
) -> Any:
    numbers, free_sizes, matrices = parsed(DotDimensionNumbers, dimension_numbers), [], []
    batches = numbers.lhs_batch_dimensions, numbers.rhs_batch_dimensions
    sums = numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions
    for x, batch, summed in zip(_in_result_type([lhs, rhs], results[0]), batches, sums):
        free = other_axes([*batch, *summed], x.rank, "the dimensions")
        free_sizes += [x.size(axis) for axis in free]
        sizes = [math.prod(map(x.size, axes)) for axes in (batch, free, summed)]
        matrices.append(x.transpose([*batch, *free, *summed]).reshape(sizes))
    product = b.BatchMatMulV2(*matrices, adj_y=True)
    assert results[0].dtype
    return product.reshape([*map(lhs.size, batches[0]), *free_sizes]).astype(results[0].dtype)


@decomposition("XlaEinsum")
def as_einsum(b: Builder, first: Value, second: Value, *, equation: str) -> Any:
    return b.Einsum([first, second], equation=equation)


@decomposition("XlaConv", "XlaConvV2")
def general_conv(
    b: Builder,
    lhs: Value,
    rhs: Value,
    strides: Vector,
    padding: Array,
    lhs_dilation: Vector,
    rhs_dilation: Vector,
    *,
    dimension_numbers: bytes,
    results: Sequence[Fact],
    batch_group_count: int = 1,
) -> Any:
    rank = lhs.rank - 2
    require(rank <= 3 and batch_group_count == 1, "it has batch groups, or over 3 spatial axes")
    require(0 not in (*lhs.shape, *(results[0].shape or ())), "it is empty")
    *operand_axes, result_axes = convolution_layouts(dimension_numbers, lhs.rank)
    operands = _in_result_type([lhs, rhs], results[0])
    x, filters = (value.transpose(axes) for value, axes in zip(operands, operand_axes))
    require(x.dtype.kind == "float" or (x.dtype is INT32 and rank < 3), f"it sums in {x.dtype}")
    gaps = [spread - 1 for spread in factors(lhs_dilation, rank, "lhs dilations")]
    x = _padded(b, x, 0, [(0, 0), *pad_pairs(padding, rank), (0, 0)], [0, *gaps, 0])
    leading = (1, 1) if rank == 1 else (1,)
    window: dict[str, Any] = {
        "strides": (*leading, *factors(strides, rank, "strides"), 1),
        "dilations": (*leading, *factors(rhs_dilation, rank, "rhs dilations"), 1),
        "padding": "VALID",
    }
    if rank == 1:
        y = b.Conv2D(x.expand(1), filters.expand(0), **window)[:, 0]
    else:
        y = b.op(f"Conv{rank}D", x, filters, **window)
    assert results[0].dtype
    return y.transpose(np.argsort(result_axes).tolist()).astype(results[0].dtype)
