"""Activations as stages.

Each keeps its relative accuracy where its result is tiny, since a logarithm or a division may come
next. So none is computed as the difference of two larger values, such as 1 + tanh(x).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.ops.nn.activations import SELU_ALPHA, SELU_SCALE
from pbconv.tuned.stages import Stage, scale, with_constant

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
_TANH_GELU_TERMS = np.array([0.044715, 1], np.float32) * np.float32(-2 * math.sqrt(2 / math.pi))
# Below this, Φ is too small for that fit.
_GELU_TAIL = -4
_TAIL_DEPTH = 6
_CACHED_VALUES = 2**16
_ZERO, _HALF, _ONE, _MINUS_ONE, _INFINITY = (
    np.array(x, np.float32) for x in (0, 0.5, 1, -1, np.inf)
)


def _sigmoid_of_negative(negative: Array, out: Array) -> None:
    np.exp(negative, out)
    np.add(out, _ONE, out)
    np.divide(_ONE, out, out)


def _swish_of_negative(negative: Array, out: Array) -> None:
    divisor = np.exp(negative, workspace.empty(negative.shape))
    np.subtract(_MINUS_ONE, divisor, divisor)
    np.divide(negative, divisor, out)


# A product before these takes the first stage into its weights.
SIGMOID = (scale(-1), Stage(_sigmoid_of_negative))
SWISH = (scale(-1), Stage(_swish_of_negative))


def _elu(x: Array, doubled_slope: Array, out: Array) -> None:
    """exp(x) - 1 is 2t / (1 - t) for t = tanh(x / 2), and NumPy's own expm1 is slow."""
    below = x.clip(-_INFINITY, _ZERO, workspace.empty(x.shape))
    below *= _HALF
    np.tanh(below, below)
    below /= np.subtract(_ONE, below, workspace.empty(x.shape))
    below *= doubled_slope
    x.clip(_ZERO, _INFINITY, out)
    out += below


def _softplus(x: Array, out: Array) -> None:
    """log1p(e) is log(u) for u = 1 + e, plus what rounding u has lost. NumPy's own is slow."""
    small = np.absolute(x, workspace.empty(x.shape))
    np.exp(np.negative(small, small), small)
    rounded = np.add(small, _ONE, workspace.empty(x.shape))
    small -= np.subtract(rounded, _ONE, workspace.empty(x.shape))
    small += np.log(rounded, rounded)
    x.clip(_ZERO, _INFINITY, out)
    out += small


ELU = (with_constant(_elu, 2),)
SELU = (with_constant(_elu, 2 * SELU_ALPHA), scale(SELU_SCALE))
SOFTPLUS = (Stage(_softplus),)


def prelu(slopes: Array | float) -> Stage | None:
    """None unless the slopes are finite: zero times an infinity would spoil positive values."""
    slopes = np.asarray(slopes, np.float32)
    if not np.isfinite(slopes).all():
        return None
    is_gentle = ((slopes <= 1) & (slopes != 0)).all()
    return with_constant(_larger_line if is_gentle else _both_lines, slopes)


def _larger_line(x: Array, slopes: Array, out: Array) -> None:
    np.maximum(x, np.multiply(x, slopes, workspace.empty(x.shape)), out=out)


def _both_lines(x: Array, slopes: Array, out: Array) -> None:
    below = x.clip(-_INFINITY, _ZERO, workspace.empty(x.shape))
    below *= slopes
    x.clip(_ZERO, _INFINITY, out)
    out += below


def _gated(terms: Array, x: Array, out: Array) -> None:
    """x / (1 + exp(x P(x²)))."""
    square = np.square(x, workspace.empty(x.shape))
    gate = np.multiply(square, terms[0], workspace.empty(x.shape))
    for term in terms[1:-1]:
        gate += term
        gate *= square
    gate += terms[-1]
    gate *= x
    np.exp(gate, gate)
    gate += _ONE
    np.divide(x, gate, out)


def _gelu(x: Array, out: Array) -> None:
    places = np.flatnonzero(x < _GELU_TAIL)
    if not places.size:
        _gated(_GELU_TERMS, x, out)
        return
    tail = _gelu_tail(x.take(places))
    _gated(_GELU_TERMS, x, out)
    out.put(places, tail)


def _gelu_tail(x: Array) -> Array:
    """By Laplace's continued fraction for the ratio of the normal density to Φ."""
    ratio = x
    for level in range(_TAIL_DEPTH, 0, -1):
        ratio = x + level / ratio
    return np.exp(x * x * -0.5) * (x / ratio) / -math.sqrt(2 * math.pi)  # type: ignore[no-any-return]


def _in_pieces(function: Callable[[Array, Array], None], x: Array, out: Array) -> None:
    """For a function of many passes, so that all but the first stay in the cache."""
    if x.size <= _CACHED_VALUES:
        return function(x, out)
    step = max(_CACHED_VALUES * len(x) // x.size, 1)
    for start in range(0, len(x), step):
        function(x[start : start + step], out[start : start + step])


GELU = Stage(partial(_in_pieces, _gelu))
TANH_GELU = Stage(partial(_in_pieces, partial(_gated, _TANH_GELU_TERMS)))
