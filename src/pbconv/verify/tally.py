"""How far one model's results are from another's, over any number of batches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.report.text import table
from pbconv.verify.agreement import gaps, is_inexact, largest

# Models rule a value out by adding -1e4 or less, which is far from all their other values.
_MASK, _LEAST_RATIO = -9e3, 100


@dataclass(frozen=True)
class OutputDifference:
    name: str
    values: int
    """How many were compared."""
    unequal: int
    error: float
    """What a tolerance bounds. For floats, `largest` as a share of the largest expected magnitude.
    Otherwise the share of unequal values. It is infinite if there is a `problem`."""
    largest: float | None
    """The largest absolute difference between finite values. None unless they are floats."""
    typical: float | None
    """The root mean square of those differences."""
    typical_error: float | None
    """`typical` as a share of the root mean square of the expected values."""
    top1: float | None
    """For class scores, the share of rows that have their highest score in the same place."""
    problem: str | None
    """The first difference that no number measures: in shape, or a NaN or infinity on one side."""
    is_blank: bool
    """Whether no expected value was anything but zero or NaN, so that agreeing shows little."""


@dataclass
class _Sums:
    gap: float = 0.0
    scale: float = 0.0
    gap_squares: float = 0.0
    squares: float = 0.0

    def add(self, apart: Array, sizes: Array) -> None:
        self.gap, self.scale = max(self.gap, largest(apart)), max(self.scale, largest(sizes))
        with np.errstate(over="ignore"):
            self.gap_squares += float(apart @ apart)
            self.squares += float(sizes @ sizes)


class Tally:
    """Running sums for one output. It keeps no array."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._values = self._unequal = self._finite = self._rows = self._same_rows = 0
        self._all, self._unmasked, self._least_mask = _Sums(), _Sums(), math.inf
        self._is_float = False
        self._is_scores = self._is_blank = True
        self._problem: str | None = None

    def add(self, found: Array, expected: Array) -> None:
        """Numbers may be of different types. Dequantize them first."""
        if found.shape != expected.shape:
            self._fail(f"has shape {shapes.show(found.shape)}, not {shapes.show(expected.shape)}")
            return
        if (found.dtype == object) != (expected.dtype == object):
            self._fail("is a string on one side only")
            return
        self._values += expected.size
        if not (is_inexact(found) or is_inexact(expected)):
            self._unequal += int(np.count_nonzero(found != expected))
            self._is_blank &= not np.count_nonzero(expected)
            return
        wide = complex if "c" in (found.dtype.kind, expected.dtype.kind) else float
        found, expected = found.astype(wide), expected.astype(wide)
        apart = gaps(found, expected)
        self._is_float = True
        self._unequal += int(np.count_nonzero(apart))
        if np.isinf(apart).any():
            at = np.isinf(apart).argmax()
            self._fail(f"has {found.flat[at]:.3g} in place of {expected.flat[at]:.3g}")
        is_finite = np.isfinite(apart) & np.isfinite(expected)
        apart, sizes = apart[is_finite], np.abs(expected[is_finite])
        self._finite += apart.size
        is_masked = expected.real[is_finite] <= _MASK
        self._all.add(apart, sizes)
        self._unmasked.add(apart[~is_masked], sizes[~is_masked])
        self._least_mask = sizes[is_masked].min(initial=self._least_mask)
        self._is_blank &= not self._all.scale
        if expected.size:
            self._add_ranks(found, expected)

    def _add_ranks(self, found: Array, expected: Array) -> None:
        axis = _class_axis(expected) if self._is_scores else None
        self._is_scores = axis is not None
        if axis is not None:
            is_same = found.argmax(axis) == expected.argmax(axis)
            self._rows += is_same.size
            self._same_rows += int(np.count_nonzero(is_same))

    def _fail(self, problem: str) -> None:
        self._problem = self._problem or problem

    def result(self) -> OutputDifference:
        is_float = self._is_float
        has_mask = 0 < self._unmasked.scale < self._least_mask / _LEAST_RATIO
        groups = [self._all, self._unmasked][: 1 + has_mask]
        error = max(_share(sums.gap, sums.scale) for sums in groups)
        error = error if is_float else _share(self._unequal, self._values)
        typical_error = math.sqrt(max(_share(sums.gap_squares, sums.squares) for sums in groups))
        return OutputDifference(
            self._name,
            self._values,
            self._unequal,
            math.inf if self._problem else error,
            self._all.gap if is_float else None,
            math.sqrt(_share(self._all.gap_squares, self._finite)) if is_float else None,
            typical_error if is_float else None,
            _share(self._same_rows, self._rows) if self._is_scores and self._rows else None,
            self._problem,
            self._is_blank and not self._problem,
        )


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.inf if part else 0.0


def _class_axis(scores: Array) -> int | None:
    """Scores are one vector for each item, or probabilities along the last or the second axis."""
    long = [axis for axis, size in enumerate(scores.shape) if axis and size > 1]
    if scores.dtype.kind == "c" or not long:
        return None
    if len(long) == 1:
        return long[0]
    with np.errstate(all="ignore"):
        return next((i for i in (long[-1], long[0]) if np.allclose(scores.sum(i), 1, 0.02)), None)


def difference_lines(outputs: Sequence[OutputDifference]) -> Iterator[str]:
    """A table with a row for each."""
    rows = []
    for output in outputs:
        cells = [f"{output.unequal:,} of {output.values:,} unequal", ""]
        if output.largest is not None:
            pairs = (output.largest, output.error), (output.typical, output.typical_error)
            cells = [f"{size:.3g} ({share:.2g})" for size, share in pairs]
        top1 = "" if output.top1 is None else f"{math.floor(output.top1 * 1e4 + 1e-6) / 100:g}%"
        rows.append(
            [output.name, *([output.problem, "", ""] if output.problem else [*cells, top1])]
        )
    yield from table(rows, ["output", "largest (relative)", "typical (relative)", "same top-1"])
