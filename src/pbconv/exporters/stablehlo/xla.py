"""XLA's own ops, which map one to one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base.dtypes import Array
from pbconv.exporters.program import Body
from pbconv.exporters.stablehlo.arrays import gathered
from pbconv.exporters.stablehlo.control import inlined
from pbconv.exporters.stablehlo.layers import convolution, dot
from pbconv.exporters.stablehlo.tape import HLO, HloValue, Tape, axes, dense_pairs
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Vector
from pbconv.ops.xla.common import factors, pad_pairs, parsed
from pbconv.ops.xla.products import convolution_layouts
from pbconv.proto.xla_pb2 import DotDimensionNumbers, GatherDimensionNumbers
from pbconv.schema.window import Window


def _alike(out: Tape, x: HloValue, y: HloValue, result: Fact) -> list[HloValue]:
    """Operands of two types are both made the result's."""
    assert result.dtype
    return [z if x.dtype is y.dtype else out.convert(z, result.dtype) for z in (x, y)]


@HLO.lowering("XlaConv", "XlaConvV2")
def conv(
    out: Tape,
    x: HloValue,
    filters: HloValue,
    strides: Vector,
    padding: Array,
    spreads: Vector,
    gaps: Vector,
    groups: int,
    *,
    dimension_numbers: bytes,
    results: Sequence[Fact],
    batch_group_count: int = 1,
) -> HloValue:
    rank = x.rank - 2
    pads = tuple(pad_pairs(padding, rank))
    window = Window(factors(strides, rank, "strides"), factors(gaps, rank, "dilations"), pads)
    x, filters = _alike(out, x, filters, results[0])
    return convolution(
        out,
        x,
        filters,
        results[0],
        window,
        spreads=spreads,
        groups=(groups, batch_group_count),
        layouts=convolution_layouts(dimension_numbers, x.rank),
    )


@HLO.lowering("XlaDot", "XlaDotV2")
def product(
    out: Tape, x: HloValue, y: HloValue, *, dimension_numbers: bytes, results: Sequence[Fact]
) -> HloValue:
    n = parsed(DotDimensionNumbers, dimension_numbers)
    batch = n.lhs_batch_dimensions, n.rhs_batch_dimensions
    summed = n.lhs_contracting_dimensions, n.rhs_contracting_dimensions
    x, y = _alike(out, x, y, results[0])
    return dot(out, x, y, results[0], batch, summed)


@HLO.lowering("XlaGather")
def gather(
    out: Tape,
    x: HloValue,
    starts: HloValue,
    sizes: Vector,
    *,
    dimension_numbers: bytes,
    results: Sequence[Fact],
) -> HloValue:
    numbers = parsed(GatherDimensionNumbers, dimension_numbers)
    fields = {name: getattr(numbers, name) for name in numbers.DESCRIPTOR.fields_by_name}
    return gathered(out, x, starts, sizes, results[0], **fields)


@HLO.lowering("XlaPad")
def pad(
    out: Tape, x: HloValue, value: HloValue, low: Vector, high: Vector, interior: Vector
) -> HloValue:
    return out.pad(x, value, list(zip(low, high)), interior)


@HLO.lowering("XlaOptimizationBarrier")
def barrier(out: Tape, values: list[HloValue]) -> list[HloValue]:
    made = [out.new(value.dtype, value.shape) for value in values]
    out.write("optimization_barrier", values, made)
    return made


@HLO.lowering("XlaReducePrecision")
def reduce_precision(out: Tape, x: HloValue, *, exponent_bits: int, mantissa_bits: int) -> HloValue:
    """More bits than the type has change nothing, and may not fit the attrs."""
    wanted = {"exponent_bits": exponent_bits, "mantissa_bits": mantissa_bits}
    bits = {name: f"{min(count, 8 * x.dtype.itemsize)} : i32" for name, count in wanted.items()}
    return out.op("reduce_precision", [x], None, None, (), **bits)


@HLO.lowering("XlaReduce", "XlaVariadicReduce", "XlaVariadicReduceV2")
def reduce(
    out: Tape,
    operands: Any,
    starts: Any,
    *,
    dimensions_to_reduce: Vector,
    bodies: Sequence[Body],
    results: Sequence[Fact],
) -> list[HloValue]:
    if isinstance(operands, HloValue):
        operands, starts = [operands], [starts]
    made = [out.new(fact.dtype, fact.shape) for fact in results]
    regions = [inlined(out, bodies[0], starts * 2)]
    out.write("reduce", operands + starts, made, regions, dimensions=axes(dimensions_to_reduce))
    return made


@HLO.lowering("XlaReduceWindow")
def reduce_window(
    out: Tape,
    x: HloValue,
    start: HloValue,
    taps: Vector,
    strides: Vector,
    spreads: Vector,
    gaps: Vector,
    padding: Array,
    *,
    bodies: Sequence[Body],
    results: Sequence[Fact],
) -> HloValue:
    return out.op(
        "reduce_window",
        [x, start],
        shape=results[0].shape,
        regions=[inlined(out, bodies[0], [start] * 2)],
        window_dimensions=axes(taps),
        window_strides=axes(strides),
        base_dilations=axes(factors(spreads, x.rank, "base dilations")),
        window_dilations=axes(factors(gaps, x.rank, "window dilations")),
        padding=dense_pairs(pad_pairs(padding, x.rank)),
    )
