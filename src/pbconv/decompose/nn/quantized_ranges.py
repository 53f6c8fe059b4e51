"""What the eight-bit ops work out in float64, for a target that has only float32 and integers.

The results are the kernels' own, but for a last bit or an exact tie between two levels.
"""

from __future__ import annotations

from typing import Any

from pbconv.base.dtypes import FLOAT32, INT32, INT64
from pbconv.decompose.math.arithmetic import half_away
from pbconv.rewrite.builder import Builder, Value

_DIGIT = 2**16


def _high_word(b: Builder, x: Value) -> Value:
    """An int64 shifted right by 32 bits."""
    word: Value = b.Bitcast(x, type=INT32)[..., 1]
    return word


def _steps_in(b: Builder, length: Value, width: Value, rounding: int = 0) -> Any:
    """255 * length / width with 16 bits of fraction, by long division: a remainder is exact.

    `rounding` is added to the next 16 bits before they are cut off.
    """
    digits = []
    divisor = width * _DIGIT
    for _ in range(4):
        rest = length % divisor
        digits.append(b.Round((length - rest) / divisor).astype(INT64))
        length = rest * _DIGIT
    carry = (digits[3].astype(INT32) * 255 + rounding) // _DIGIT
    steps: Value = ((digits[0] * _DIGIT + digits[1]) * _DIGIT + digits[2]) * 255
    return steps + carry.astype(INT64)


def zero_level(b: Builder, low: Value, high: Value, lowest: int) -> Value:
    """Of a range of 255 steps."""
    is_flat = b.Equal(low, high)
    steps = _steps_in(b, b.Abs(low), b.where(is_flat, 1, high - low))
    whole = _high_word(b, (steps + _DIGIT // 2) * _DIGIT)
    return b.where(is_flat, 0, b.where(low < 0, whole, -whole)) + lowest


def value_of(b: Builder, level: Value, low: Value, high: Value) -> Value:
    """Of a qint32. Counting from the middle of the range leaves nothing large to cancel."""
    width = high - low
    size = width / 2.0**32
    middle = half_away(b, low / size) * size + width / 2
    return b.where(b.Equal(low, high), low, middle + (level.astype(FLOAT32) + 0.5) * size)


def requantized(b: Builder, x: Value, low: Value, high: Value, start: Value, width: Value) -> Any:
    """A qint32's levels in the range of 255 steps from `start`, which is not above zero."""
    middle = ((low + high) / 2 * (255 / width) * _DIGIT).astype(INT64)
    offset = middle + _steps_in(b, -start, width, _DIGIT // 2) + _DIGIT // 2
    scaled = _high_word(b, x.astype(INT64) * _steps_in(b, high - low, width))
    return _high_word(b, (scaled.astype(INT64) + offset) * _DIGIT)
