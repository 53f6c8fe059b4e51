"""Diagonals and bands of matrices.

A band is packed with one row for each of its diagonals, the highest first. A diagonal that is
shorter than the longest lies at the left or the right of its row, as the attr `align` says.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pbconv.decompose.array.reshaping import zero
from pbconv.decompose.driver import decomposition
from pbconv.decompose.sizes import clamped, larger, smaller
from pbconv.kernel.inputs import Ints
from pbconv.rewrite.builder import Builder, Value


def _length(b: Builder, rows: Any, columns: Any, low: Any, high: Any) -> Any:
    """Of the longest diagonal from `low` to `high`."""
    return smaller(b, rows + smaller(b, high, 0), columns - larger(b, low, 0))


def _start(b: Builder, offsets: Value, rows: Any, columns: Any, k: Ints, align: str) -> Any:
    """Where the diagonals `offsets` begin in their rows of the packed band."""
    if k[0] == k[-1]:
        return 0
    upper, lower = (int(side == "RIGHT") for side in align.split("_"))
    spare = _length(b, rows, columns, k[0], k[-1]) - _length(b, rows, columns, offsets, offsets)
    return spare * b.where(offsets > 0, upper, b.where(offsets < 0, lower, upper & lower))


def _with_band(
    b: Builder, rest: Value, band: Value, rows: Any, columns: Any, k: Ints, align: str
) -> Value:
    """Matrices that have `band` on the diagonals `k`, and `rest` elsewhere."""
    row, column = b.arange(rows).expand(1), b.arange(columns)
    offsets, longest = column - row, band.size(-1)
    places = b.Minimum(row, column) + _start(b, offsets, rows, columns, k, align)
    count = (k[-1] - k[0] + 1) * longest
    flat = band.reshape([*band.sizes[: -1 if k[0] == k[-1] else -2], count])
    found = flat.take(clamped(b, (k[-1] - offsets) * longest + places, count), flat.rank - 1)
    return b.where((offsets >= k[0]) & (offsets <= k[-1]), found, rest)


@decomposition("MatrixSetDiagV3")
def set_band(b: Builder, x: Value, band: Value, k: Ints, *, align: str) -> Value:
    return _with_band(b, x, band, x.size(-2), x.size(-1), k, align)


@decomposition("MatrixDiagV3")
def around_band(
    b: Builder, band: Value, k: Ints, rows: int, columns: int, padding: Value, *, align: str
) -> Value:
    least = [band.size(-1) - min(k[-1], 0), band.size(-1) + max(k[0], 0)]
    if rows == columns == -1:
        least = [band.size(-1) + max(-k[-1], k[0], 0)] * 2
    height, width = (fewest if size == -1 else size for size, fewest in zip((rows, columns), least))
    return _with_band(b, padding, band, height, width, k, align)


@decomposition("MatrixDiagPartV3")
def band_of(b: Builder, x: Value, k: Ints, padding: Value, *, align: str) -> Value:
    *batch, rows, columns = x.sizes
    offsets = b.constant(
        k[0] if k[0] == k[-1] else np.arange(k[-1], k[0] - 1, -1, dtype=np.int32)[:, None]
    )
    steps = b.arange(_length(b, rows, columns, k[0], k[-1]))
    steps = steps - _start(b, offsets, rows, columns, k, align)
    places = (steps + b.Maximum(-offsets, 0)) * columns + steps + b.Maximum(offsets, 0)
    flat = x.reshape([*batch, rows * columns])
    found = flat.take(clamped(b, places, rows * columns), len(batch))
    if k[0] == k[-1]:
        return found
    is_real = (steps >= 0) & (steps < _length(b, rows, columns, offsets, offsets))
    return b.where(is_real, found, padding)


@decomposition("Diag")
def diag(b: Builder, x: Value) -> Any:
    matrix = b.MatrixDiagV3(x.reshape([math.prod(x.sizes)]), 0, -1, -1, zero(b, x.dtype))
    return matrix.reshape(x.sizes * 2)


@decomposition("DiagPart")
def diag_part(b: Builder, x: Value) -> Value:
    sizes = x.sizes[: x.rank // 2]
    count = math.prod(sizes)
    return x.reshape([count * count]).take(b.arange(count) * (count + 1)).reshape(sizes)


@decomposition("MatrixBandPart")
def band_part(b: Builder, x: Value, lower: Value, upper: Value) -> Value:
    offsets = b.arange(x.size(-1), lower.dtype) - b.arange(x.size(-2), lower.dtype).expand(1)
    inside = ((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper))
    return b.where(inside, x, zero(b, x.dtype))
