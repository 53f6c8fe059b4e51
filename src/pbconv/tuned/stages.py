"""Elementwise steps that a layer takes in place.

NumPy is fast only where its inner loop is long, so a tensor is seen as rows of some thousands of
values, and each constant is repeated to fill one row.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.tuned.weights import MOST_FACTOR

_ROW_LENGTH = 8192
# A larger shift may be there to round its operand, or to swamp it.
_MOST_MOVED_SHIFT = 2.0**10


class Role(enum.Enum):
    """What a stage means, where that lets it be moved or merged."""

    SCALE = "multiplies by its constant"
    SHIFT = "adds its constant"
    LOWERING = "multiplies channels by the tiny powers of two that their weights were divided by"
    SUM = "adds one of the layer's inputs"
    OTHER = "anything else"


@dataclass(frozen=True, eq=False)
class Stage:
    """`function(x, out=...)`, with a constant or one of the layer's inputs as a second operand."""

    function: Callable[..., Any]
    constant: Array | None = None
    """Flat values that repeat along the flat tensor."""
    takes_input: bool = False
    role: Role = Role.OTHER
    needs_row: bool = False
    """Whether NumPy is slow with a scalar operand, as it is in `maximum`."""
    bounds: tuple[float, float] | None = None
    """If all that it does is to keep values within these."""

    @property
    def is_movable_shift(self) -> bool:
        """Whether adding it earlier or later changes no more than the last bits."""
        if self.role is not Role.SHIFT or self.constant is None:
            return False
        return bool((np.abs(self.constant) <= _MOST_MOVED_SHIFT).all())


def with_constant(function: Callable[..., Any], values: Any, **traits: Any) -> Stage:
    return Stage(function, np.asarray(values, np.float32).reshape(-1), **traits)


def scale(factors: Any) -> Stage:
    return with_constant(np.multiply, factors, role=Role.SCALE)


def shift(terms: Any) -> Stage:
    return with_constant(np.add, terms, role=Role.SHIFT)


def lowering(factors: Array) -> Stage:
    return with_constant(np.multiply, factors, role=Role.LOWERING)


def ahead_of_lowering(stage: Stage, factors: Array) -> Stage | None:
    """What does the same before a lowering by those factors, whose own result may be denormal."""
    if stage.constant is None or len(stage.constant) not in (1, len(factors)):
        return None
    if stage.is_movable_shift:
        return shift(stage.constant / factors)
    is_moderate = stage.role is Role.SCALE and (np.abs(stage.constant) <= MOST_FACTOR).all()
    return stage if is_moderate else None


def clamp(low: float, high: float) -> Stage:
    """NaN stays NaN."""
    bounds = (low, high)
    if high == math.inf:
        return with_constant(np.maximum, low, needs_row=True, bounds=bounds)
    if low == -math.inf:
        return with_constant(np.minimum, high, needs_row=True, bounds=bounds)
    least, most = (np.array(bound, np.float32) for bound in bounds)
    return Stage(lambda x, out: x.clip(least, most, out), bounds=bounds)


def merged_clamps(first: tuple[float, float], second: tuple[float, float]) -> Stage:
    low, high = second
    return clamp(*(min(max(bound, low), high) for bound in first))


def period(stages: Sequence[Stage]) -> int:
    """After how many values all the constants start over."""
    return math.lcm(*(len(stage.constant) for stage in stages if stage.constant is not None))


def row_length(size: int, unit: int) -> int:
    """A multiple of `unit` that divides `size`."""
    count = max(size // unit, 1)
    most = min(max(_ROW_LENGTH // unit, 1), count)
    return unit * next(repeats for repeats in range(most, 0, -1) if count % repeats == 0)


def row_of(stage: Stage, row: tuple[int, ...]) -> Array | None:
    """The stage's constant, as NumPy is fastest with it."""
    values = stage.constant
    if values is None:
        return None
    if len(values) == 1 and not stage.needs_row:
        return values.reshape(())
    return np.tile(values, math.prod(row) // len(values)).reshape(row)


def subtract_from(x: Array, minuend: Array, out: Array) -> None:
    np.subtract(minuend, x, out)


RELU = clamp(0, math.inf)
