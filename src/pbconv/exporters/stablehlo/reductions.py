"""Reductions, sorting and transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.decompose.nn.windows import lowest
from pbconv.exporters.stablehlo.tape import HLO, NUMBERS, REALS, HloValue, Tape, axes
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, Vector

# A sum of narrow floats is made in float32.
WIDE = tuple(dtype for dtype in NUMBERS if not dtype.is_narrow_float)
_COMBINING = {
    "Sum": "add",
    "Prod": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "All": "and",
    "Any": "or",
}


def _start(op: str, dtype: DType) -> Any:
    if op == "Max":
        return lowest(dtype)
    if op == "Min":
        return math.inf if dtype.kind == "float" else np.iinfo(dtype.numpy).max
    return op in ("Prod", "All")


@HLO.lowering("Sum", "Prod", types=WIDE)
@HLO.lowering("Max", "Min", types=REALS)
@HLO.lowering("All", "Any")
def reduce(
    out: Tape, x: HloValue, chosen: Ints, *, node: Node, results: Sequence[Fact]
) -> HloValue:
    if not chosen:
        return x
    gone = sorted(axis % x.rank for axis in chosen)
    total = out.op(
        "reduce",
        [x, out.number(_start(node.op, x.dtype), x.dtype)],
        shape=tuple(size for axis, size in enumerate(x.shape) if axis not in gone),
        regions=[out.combiner(_COMBINING[node.op], x.dtype)],
        dimensions=axes(gone),
    )
    return out.reshape(total, results[0].shape)


@HLO.lowering("TopKV2", types=REALS)
def top_k(out: Tape, x: HloValue, k: int, *, index_type: DType) -> list[HloValue]:
    def comes_first(inner: Tape, left: HloValue, right: HloValue, *_: HloValue) -> HloValue:
        larger = inner.compare("GT", left, right)
        if x.dtype.kind != "float":
            return larger
        is_nan, is_number = inner.compare("NE", right, right), inner.compare("EQ", left, left)
        return inner.op("or", [larger, inner.op("and", [is_nan, is_number])])

    columns = [x, out.iota(index_type, x.shape, x.rank - 1)]
    scalars = [HloValue("", column.dtype, ()) for column in columns for _ in range(2)]
    ordered = [out.new(column.dtype, column.shape) for column in columns]
    attrs = {"dimension": f"{x.rank - 1} : i64", "is_stable": "true"}
    out.write("sort", columns, ordered, [out.region(scalars, comes_first)], **attrs)
    return [out.slice(column, [*map(range, x.shape[:-1]), range(k)]) for column in ordered]


def _is_full(x: Fact, *, results: Sequence[Fact]) -> bool:
    return bool(shapes.size(x.shape) and shapes.size(results[0].shape))


def _transformed(
    out: Tape, kind: str, x: HloValue, lengths: Sequence[int], result: Fact
) -> HloValue:
    attrs = {"fft_type": f"#stablehlo<fft_type {kind}>", "fft_length": axes(lengths)}
    return out.op("fft", [x], result.dtype, result.shape, (), **attrs)


@HLO.lowering(*(f"{way}FFT{rank}" for way in ("", "I") for rank in ("", "2D", "3D")), when=_is_full)
def fft(out: Tape, x: HloValue, *, node: Node, results: Sequence[Fact]) -> HloValue:
    rank = int(node.op[-2]) if node.op.endswith("D") else 1
    return _transformed(out, node.op.rstrip("23D"), x, x.shape[-rank:], results[0])


@HLO.lowering(
    *(f"{way}FFT{rank}" for way in ("R", "IR") for rank in ("", "2D", "3D")), when=_is_full
)
def real_fft(
    out: Tape, x: HloValue, lengths: Vector, *, node: Node, results: Sequence[Fact]
) -> HloValue:
    kind, needed = node.op.rstrip("23D"), list(lengths)
    if kind == "IRFFT":
        needed[-1] = needed[-1] // 2 + 1
    x = out.slice(x, [range(size) for size in (*x.shape[: -len(lengths)], *needed)])
    return _transformed(out, kind, x, lengths, results[0])
