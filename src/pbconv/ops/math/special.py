"""The gamma, beta, zeta and Bessel functions and related ones, from SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import extras, shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import Kernel, op
from pbconv.kernel.rules import broadcast, same
from pbconv.ops.math.arithmetic import unary


def _scipy(name: str, *operands: Array) -> Any:
    function = getattr(extras.require("scipy.special", package="scipy", extra="special"), name)
    return function(*[x.astype(np.float64, copy=False) for x in operands])


def _named(name: str) -> Kernel:
    return lambda x: _scipy(name, x)


def _from_zero(name: str) -> Kernel:
    """Below zero, where the function is not real, TensorFlow gives its value at zero."""
    return lambda x: _scipy(name, np.maximum(x, 0))


unary(Dawsn=_named("dawsn"), Spence=_named("spence"))
unary(Ndtri=_named("ndtri"), Erfinv=_named("erfinv"))
unary(FresnelSin=lambda x: _scipy("fresnel", x)[0], FresnelCos=lambda x: _scipy("fresnel", x)[1])
for _kind in ("I0", "I1", "I0e", "I1e", "J0", "J1", "K0", "K1", "K0e", "K1e", "Y0", "Y1"):
    _kernel = (_from_zero if _kind[0] in "KY" else _named)(_kind.lower())
    op(f"Bessel{_kind}", shape=same, elementwise=True)(_kernel)


def _is_pole(x: Array) -> Any:
    return (x <= 0) & (x == np.floor(x))


@op("Lgamma", shape=same, elementwise=True)
def log_gamma(x: Array) -> Array:
    return np.where(np.isinf(x), np.inf, _scipy("gammaln", x))


@op("Digamma", shape=same, elementwise=True)
def digamma(x: Array) -> Array:
    return np.where(_is_pole(x), np.nan, _scipy("psi", x))


@op("Expint", shape=same, elementwise=True)
def exponential_integral(x: Array) -> Array:
    return np.where((x < 0) | np.isinf(x), np.nan, _scipy("expi", x))


@op("Igamma", shape=broadcast, elementwise=True)
def lower_gamma(a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, np.where(a > 0, _scipy("gammainc", a, x), np.nan))


@op("Igammac", shape=broadcast, elementwise=True)
def upper_gamma(a: Array, x: Array) -> Array:
    return np.where(a > 0, _scipy("gammaincc", a, x), np.nan)


@op("Zeta", shape=broadcast, elementwise=True)
def zeta(x: Array, q: Array) -> Array:
    # At a pole the two sides agree only for even powers.
    return np.where(_is_pole(q) & (x > 1) & (x % 2 != 0), np.nan, _scipy("zeta", x, q))


@op("Polygamma", shape=broadcast, elementwise=True)
def polygamma(order: Array, x: Array) -> Array:
    n = order.astype(np.float64)
    derivative = (-1) ** (n + 1) * _scipy("gamma", n + 1) * zeta(n + 1, x)
    return np.where(n == 0, digamma(x), np.where((n > 0) & (n == np.floor(n)), derivative, np.nan))


def _scalars_or_equal(*operands: Shape) -> Shape:
    shape: Shape = None
    for operand in filter(None, operands):
        shape = shapes.merge(shape, operand, "the shapes of the inputs that are not scalars")
    return shape or (None if None in operands else ())


@op("Betainc", shape=_scalars_or_equal, elementwise=True)
def incomplete_beta(a: Array, b: Array, x: Array) -> Array:
    return np.where((a > 0) & (b > 0), _scipy("betainc", a, b, x), np.nan)
