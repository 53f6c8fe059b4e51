"""Elementwise arithmetic."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import Kernel, op
from pbconv.kernel.rules import broadcast, identical, same


def unary(*, widen: bool = False, **kernels: Kernel) -> None:
    for name, kernel in kernels.items():
        op(name, shape=same, widen=widen, elementwise=True)(kernel)


def binary(*, widen: bool = False, **kernels: Kernel) -> None:
    for name, kernel in kernels.items():
        op(name, shape=broadcast, widen=widen, elementwise=True)(kernel)


unary(Neg=np.negative, Abs=np.absolute, Square=np.square, Sqrt=np.sqrt)
unary(Floor=np.floor, Ceil=np.ceil, Rint=np.rint)
unary(Exp=np.exp, Expm1=np.expm1, Log=np.log, Log1p=np.log1p)
unary(Sin=np.sin, Cos=np.cos, Tan=np.tan, Asin=np.arcsin, Acos=np.arccos, Atan=np.arctan)
unary(Sinh=np.sinh, Cosh=np.cosh, Tanh=np.tanh)
unary(Asinh=np.arcsinh, Acosh=np.arccosh, Atanh=np.arctanh)
binary(Add=np.add, AddV2=np.add, Sub=np.subtract, Mul=np.multiply)
binary(Maximum=np.maximum, Minimum=np.minimum, Atan2=np.arctan2)


@op("Sigmoid", shape=same, widen=True, elementwise=True)
def sigmoid(x: Array) -> Any:
    return np.reciprocal(np.exp(-x) + 1)


@op("Rsqrt", shape=same, widen=True, elementwise=True)
def rsqrt(x: Array) -> Array:
    return np.reciprocal(np.sqrt(x))


@op("Reciprocal", "Inv", shape=same, elementwise=True)
def reciprocal(x: Array) -> Array:
    return divide(np.ones((), x.dtype), x)


@op("Round", shape=same, elementwise=True)
def round_to_even(x: Array) -> Array:
    return x if x.dtype.kind in "iu" else np.rint(x)


@op("Sign", shape=same, elementwise=True)
def sign(x: Array) -> Array:
    return np.where(x == 0, 0, x / np.abs(x)) if x.dtype.kind == "c" else np.sign(x)


@op("NextAfter", shape=broadcast, elementwise=True)
def next_after(x: Array, toward: Array) -> Array:
    return np.nextafter(x, toward)


@op("SquaredDifference", shape=broadcast, elementwise=True)
def squared_difference(x: Array, y: Array) -> Array:
    difference: Array = x - y
    difference *= difference.conj() if x.dtype.kind == "c" else difference
    return difference


@op("Pow", shape=broadcast, widen=True, elementwise=True)
def power(x: Array, y: Array) -> Array:
    if x.dtype.kind == "i" and x.size and (y < 0).any():
        raise PbconvError(f"integers cannot be raised to a negative power, such as {y.min()}")
    # GELU cubes its input, and the general power is many times slower.
    if y.ndim == 0 and y == 3:
        return np.multiply(np.square(x), x)
    return np.power(x, y)


def _real_quotient(x: Shape, y: Shape, *, T: DType) -> Shape:
    if T.is_integer:
        raise UnsupportedError(f"RealDiv is not defined on {T}; use Div, or cast the inputs")
    return shapes.broadcast(x, y)


op("RealDiv", shape=_real_quotient, elementwise=True)(np.divide)


def _check_divisor(x: Array, y: Array) -> None:
    if y.dtype.kind in "iu" and x.size and not y.all():
        raise PbconvError("integer division by zero")


@op("Div", shape=broadcast, elementwise=True)
def divide(x: Array, y: Array) -> Array:
    """Integers round toward zero, as in C."""
    _check_divisor(x, y)
    return np.floor_divide(x - np.fmod(x, y), y) if y.dtype.kind in "iu" else np.divide(x, y)


@op("TruncateDiv", shape=broadcast, elementwise=True)
def truncate_divide(x: Array, y: Array) -> Array:
    return divide(x, y) if y.dtype.kind in "iu" else np.trunc(x / y)


@op("FloorDiv", shape=broadcast, elementwise=True)
def floor_divide(x: Array, y: Array) -> Array:
    _check_divisor(x, y)
    # TensorFlow floors the rounded quotient: 1 // 0.1 is 10, where NumPy's is 9.
    return np.floor_divide(x, y) if y.dtype.kind in "iu" else np.floor(x / y)


@op("FloorMod", shape=broadcast, elementwise=True)
def floor_remainder(x: Array, y: Array) -> Array:
    _check_divisor(x, y)
    return np.remainder(x, y)


@op("Mod", "TruncateMod", shape=broadcast, elementwise=True)
def truncate_remainder(x: Array, y: Array) -> Array:
    _check_divisor(x, y)
    return np.fmod(x, y)


def _zero_where(guard: Array, result: Any) -> Array:
    return np.where(guard == 0, np.zeros((), guard.dtype), result)


binary(
    widen=True,
    DivNoNan=lambda x, y: _zero_where(y, x / y),
    MulNoNan=lambda x, y: _zero_where(y, x * y),
    Xdivy=lambda x, y: _zero_where(x, x / y),
    Xlogy=lambda x, y: _zero_where(x, x * np.log(y)),
    Xlog1py=lambda x, y: _zero_where(x, x * np.log1p(y)),
)


def _summed(terms: list[Shape]) -> Shape:
    return identical(*terms)


def _accumulated(terms: list[Shape], *, shape: Shape) -> Shape:
    return identical(shape, *terms)


@op("AddN", shape=_summed, widen=True, elementwise=True)
@op("AccumulateNV2", shape=_accumulated, widen=True, elementwise=True)
def add_n(terms: list[Array]) -> Array:
    if terms[0].dtype == object and not all(hasattr(x, "__add__") for x in terms[0].ravel()):
        raise UnsupportedError("of the variant tensors, only TensorLists can be added")
    return reduce(np.add, terms)


def _clipped(x: Shape, low: Shape, high: Shape) -> Shape:
    for bound in (low, high):
        if bound:
            x = shapes.merge(x, bound, "the shapes of the input and a bound that is not a scalar")
    return x


@op("ClipByValue", shape=_clipped, elementwise=True)
def clip(x: Array, low: Array, high: Array) -> Array:
    if x.dtype.kind == "c":
        return clip(x.real, low.real, high.real) + 1j * clip(x.imag, low.imag, high.imag)
    return np.maximum(np.minimum(x, high), low)
