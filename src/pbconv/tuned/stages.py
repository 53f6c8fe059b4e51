"""Elementwise steps that a layer takes in place.

NumPy is fast only where its inner loop is long, so a tensor is seen as rows of some thousands of
values, and each constant is repeated to fill one row.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array

_ROW_LENGTH = 8192
# Φ(x) = 1 / (1 + exp(x P(x²))) to within 3e-8, for all x. These are P's terms, highest first.
_GELU_TERMS = -2 * np.array(
    [
        1.75617126e-9,
        -1.32263357e-7,
        3.96474462e-6,
        -5.53061947e-5,
        -3.25949735e-5,
        0.0363330846,
        0.797884941,
    ],
    np.float32,
)
_ZERO, _ONE, _MINUS_ONE, _SIX, _INFINITY = (np.array(x, np.float32) for x in (0, 1, -1, 6, np.inf))


@dataclass(frozen=True, eq=False)
class Stage:
    """`function(x, out=...)`, with a constant or one of the layer's inputs as a second operand."""

    function: Callable[..., Any]
    constant: Array | None = None
    """Flat values that repeat along the flat tensor."""
    takes_input: bool = False


def with_constant(function: Callable[..., Any], values: Any) -> Stage:
    return Stage(function, np.asarray(values, np.float32).reshape(-1))


def row_length(size: int, stages: Sequence[Stage]) -> int:
    period = math.lcm(*(len(stage.constant) for stage in stages if stage.constant is not None))
    count = max(size // period, 1)
    most = min(max(_ROW_LENGTH // period, 1), count)
    return period * next(repeats for repeats in range(most, 0, -1) if count % repeats == 0)


def row_of(stage: Stage, row: tuple[int, ...]) -> Array | None:
    """The stage's constant, as NumPy is fastest with it."""
    values = stage.constant
    if values is None:
        return None
    if len(values) == 1 and stage.function not in (np.maximum, np.minimum):
        return values.reshape(())
    return np.tile(values, math.prod(row) // len(values)).reshape(row)


def relu6(x: Array, out: Array) -> None:
    x.clip(_ZERO, _SIX, out)


def sigmoid(x: Array, out: Array) -> None:
    np.negative(x, out)
    np.exp(out, out)
    np.add(out, _ONE, out)
    np.divide(_ONE, out, out)


def leaky(x: Array, slopes: Array, out: Array) -> None:
    """For slopes above 0 and up to 1."""
    np.maximum(x, np.multiply(x, slopes, workspace.empty(x.shape)), out=out)


def prelu(x: Array, slopes: Array, out: Array) -> None:
    below = x.clip(-_INFINITY, _ZERO, workspace.empty(x.shape))
    below *= slopes
    x.clip(_ZERO, _INFINITY, out)
    out += below


def swish() -> tuple[Stage, Stage]:
    """The first stage only scales, so a product before it takes that into its weights."""
    if _has_slow_tanh():
        return with_constant(np.multiply, -1), Stage(_swish_of_negative)
    return with_constant(np.multiply, 0.5), Stage(_swish_of_double)


@cache
def _has_slow_tanh() -> bool:
    """NumPy's tanh looks up tables, which takes twice as long as exp on x86 without AVX-512."""
    config: Any = np.show_config("dicts")
    simd = config.get("SIMD Extensions", {})
    found = {*simd.get("baseline", ()), *simd.get("found", ())}
    return bool(found & {"AVX2", "X86_V3"}) and not found & {"AVX512_SKX", "X86_V4"}


def _swish_of_negative(negative: Array, out: Array) -> None:
    divisor = np.exp(negative, workspace.empty(negative.shape))
    np.subtract(_MINUS_ONE, divisor, divisor)
    np.divide(negative, divisor, out)


def _swish_of_double(half: Array, out: Array) -> None:
    gate = np.tanh(half, workspace.empty(half.shape))
    gate += _ONE
    np.multiply(half, gate, out)


def gelu(x: Array, out: Array) -> None:
    square = np.square(x, workspace.empty(x.shape))
    gate = np.multiply(square, _GELU_TERMS[0], workspace.empty(x.shape))
    for term in _GELU_TERMS[1:-1]:
        gate += term
        gate *= square
    gate += _GELU_TERMS[-1]
    gate *= x
    np.exp(gate, gate)
    gate += _ONE
    np.divide(x, gate, out)


def subtract_from(x: Array, minuend: Array, out: Array) -> None:
    np.subtract(minuend, x, out)


RELU = with_constant(np.maximum, 0)
