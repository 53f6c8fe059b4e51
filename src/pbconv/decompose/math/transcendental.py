"""Functions that a target may lack, from those that it has, to the precision of the type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.decompose.driver import decomposition
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require

# Beyond this, erfc is too small for float64.
_ERFC_END = 26.0


def _check_plain(x: Value) -> None:
    """A narrow float is widened first, and complex numbers have branch cuts of their own."""
    require(x.dtype in (dtypes.FLOAT32, dtypes.FLOAT64), f"its formula does not hold for {x.dtype}")


def _odd(b: Builder, x: Value, of_size: Value) -> Value:
    return b.where(x < 0, -of_size, of_size)


@decomposition("Log1p")
def log1p(b: Builder, x: Value) -> Value:
    """The rounding of 1 + x is undone by the ratio of x to what was really added."""
    _check_plain(x)
    total = x + 1
    logarithm = b.Log(total)
    corrected = b.where(x > 1, logarithm, logarithm * (x / (total - 1)))
    return b.where(b.Equal(total, 1), x, corrected)


@decomposition("Expm1")
def expm1(b: Builder, x: Value) -> Value:
    _check_plain(x)
    series = [1 / math.factorial(n + 1) for n in range(8 if x.dtype is dtypes.FLOAT32 else 15)]
    return b.where(b.Abs(x) < 0.5, x * _polynomial(x, series), b.Exp(x) - 1)


@decomposition("Tan")
def tan(b: Builder, x: Value) -> Any:
    _check_plain(x)
    return b.Sin(x) / b.Cos(x)


@decomposition("Atan")
def atan(b: Builder, x: Value) -> Any:
    _check_plain(x)
    return b.Atan2(x, b.OnesLike(x))


@decomposition("Atan2")
def angle_by_arctangent(b: Builder, y: Value, x: Value) -> Value:
    _check_plain(x)
    across, up = b.Abs(x), b.Abs(y)
    # Equal sizes are a special case, for zeros and infinities.
    ratio = b.where(b.Equal(across, up), (up > 0).astype(x.dtype), up / across)
    angle = b.Atan(ratio)
    # The reciprocal shows the sign of a zero.
    angle = b.where((x < 0) | (1 / x < 0), math.pi - angle, angle)
    return b.where((y < 0) | (1 / y < 0), -angle, angle)


@decomposition("Asin", "Acos")
def inverse_sine(b: Builder, x: Value, *, node: Node) -> Any:
    _check_plain(x)
    other = b.Sqrt((1 - x) * (1 + x))
    return b.Atan2(x, other) if node.op == "Asin" else b.Atan2(other, x)


def _half_exp(b: Builder, size: Value) -> Any:
    """exp(size) / 2, which is finite a little further than exp."""
    root = b.Exp(size * 0.5)
    return root * 0.5 * root


@decomposition("Sinh")
def sinh(b: Builder, x: Value) -> Value:
    _check_plain(x)
    size = b.Abs(x)
    grown = b.Expm1(size)
    near = (grown + grown / (grown + 1)) * 0.5
    return _odd(b, x, b.where(size < 20, near, _half_exp(b, size)))


@decomposition("Cosh")
def cosh(b: Builder, x: Value) -> Any:
    _check_plain(x)
    half = _half_exp(b, b.Abs(x))
    return half + 0.25 / half


@decomposition("Asinh")
def asinh(b: Builder, x: Value) -> Value:
    _check_plain(x)
    size, squared = b.Abs(x), x * x
    near = b.Log1p(size + squared / (b.Sqrt(squared + 1) + 1))
    return _odd(b, x, b.where(size < 1e9, near, b.Log(size) + math.log(2)))


@decomposition("Acosh")
def acosh(b: Builder, x: Value) -> Value:
    _check_plain(x)
    near = b.Log1p(x - 1 + b.Sqrt(x - 1) * b.Sqrt(x + 1))
    return b.where(x < 1e9, near, b.Log(x) + math.log(2))


@decomposition("Atanh")
def atanh(b: Builder, x: Value) -> Any:
    _check_plain(x)
    return (b.Log1p(x) - b.Log1p(-x)) * 0.5


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The lowest power comes first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


@cache
def _erfc_fit(degree: int) -> list[float]:
    """erfc(x) * exp(x²) / t as a polynomial in 2t - 1, where t = 2 / (2 + x), which is smooth."""

    def scaled(u: Array) -> Any:
        t = (u + 1) / 2
        return np.array([math.erfc(x) * math.exp(x * x) for x in 2 / t - 2]) / t

    least = 4 / (2 + _ERFC_END) - 1
    fit = np.polynomial.Chebyshev.interpolate(scaled, degree, domain=[least, 1])
    return list(fit.convert(kind=np.polynomial.Polynomial).coef)


def _erfc_of_size(b: Builder, x: Value) -> Any:
    t = 2 / (b.Abs(x) + 2)
    fit = _erfc_fit(10 if x.dtype is dtypes.FLOAT32 else 22)
    return t * _polynomial(t * 2 - 1, fit) * b.Exp(-(x * x))


@decomposition("Erfc")
def erfc(b: Builder, x: Value) -> Value:
    _check_plain(x)
    tail = _erfc_of_size(b, x)
    return b.where(x < 0, 2 - tail, tail)


@decomposition("Erf")
def erf(b: Builder, x: Value) -> Value:
    _check_plain(x)
    terms = range(6 if x.dtype is dtypes.FLOAT32 else 13)
    series = [2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in terms]
    far = _odd(b, x, 1 - _erfc_of_size(b, x))
    return b.where(b.Abs(x) < 0.5, x * _polynomial(x * x, series), far)
