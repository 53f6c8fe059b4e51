"""Comparisons, logic, selection and operations on bits."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes, workspace
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.kernel.rules import broadcast, identical, same
from pbconv.ops.math.arithmetic import binary, unary

_LEAST_BLENDED = 2**12

unary(IsNan=np.isnan, IsInf=np.isinf, IsFinite=np.isfinite)
unary(LogicalNot=np.logical_not, Invert=np.invert)
binary(Less=np.less, LessEqual=np.less_equal, Greater=np.greater, GreaterEqual=np.greater_equal)
binary(LogicalAnd=np.logical_and, LogicalOr=np.logical_or)
binary(BitwiseAnd=np.bitwise_and, BitwiseOr=np.bitwise_or, BitwiseXor=np.bitwise_xor)


def _compared(x: Shape, y: Shape, *, incompatible_shape_error: bool) -> Shape:
    if incompatible_shape_error:
        return shapes.broadcast(x, y)
    if _clash(x, y):
        return ()
    is_certain = () in (x, y) or (shapes.is_static(x) and shapes.is_static(y))
    return shapes.broadcast(x, y) if is_certain else None


def _clash(x: Shape, y: Shape) -> bool:
    try:
        shapes.broadcast(x, y)
    except PbconvError:
        return True
    return False


@op("Equal", shape=_compared)
def equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Array:
    if not incompatible_shape_error and _clash(x.shape, y.shape):
        return np.array(False)
    return np.equal(x, y)


@op("NotEqual", shape=_compared)
def not_equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Array:
    if not incompatible_shape_error and _clash(x.shape, y.shape):
        return np.array(True)
    return np.not_equal(x, y)


@op("ApproximateEqual", shape=identical, elementwise=True)
def approximate_equal(x: Array, y: Array, *, tolerance: float) -> Array:
    distance: Array = np.abs(x - y)
    return distance < tolerance


def _selected(condition: Shape, then: Shape, otherwise: Shape) -> Shape:
    shape = shapes.merge(then, otherwise, "the shapes of the two choices")
    if not condition:
        return shape
    if len(condition) > 1:
        return shapes.merge(shape, condition, "the shapes of the choices and the condition")
    if shape is None:
        return None
    shapes.min_rank(shape, 1, "with a vector as the condition, each choice")
    rows = shapes.same_dim(shape[0], condition[0], "the lengths of the choices and the condition")
    return (rows, *shape[1:])


def _where(condition: Array, then: Array, otherwise: Array) -> Array:
    """np.where branches on each element, which is slow on a long and irregular condition."""
    is_plain = then.dtype.kind in "fiu" and condition.shape == then.shape == otherwise.shape
    if not is_plain or then.size < _LEAST_BLENDED:
        return np.where(condition, then, otherwise)
    bits = np.dtype(f"u{then.itemsize}")
    result: Array = workspace.empty(then.shape, bits)
    np.bitwise_xor(then.view(bits), otherwise.view(bits), result)
    result *= condition
    result ^= otherwise.view(bits)
    return result.view(then.dtype)


@op("Select", shape=_selected)
def select(condition: Array, then: Array, otherwise: Array) -> Array:
    """A vector as the condition chooses whole rows."""
    if condition.ndim == 0:
        return then if condition else otherwise
    if condition.ndim < then.ndim:
        condition = condition.reshape(condition.shape + (1,) * (then.ndim - 1))
    return _where(condition, then, otherwise)


@op("SelectV2", shape=broadcast, elementwise=True, cost=costs.free)
def select_broadcasting(condition: Array, then: Array, otherwise: Array) -> Array:
    return _where(condition, then, otherwise)


def _within_width(count: Array) -> Array:
    return np.clip(count, 0, 8 * count.itemsize - 1).astype(count.dtype)


binary(
    LeftShift=lambda x, count: np.left_shift(x, _within_width(count)),
    RightShift=lambda x, count: np.right_shift(x, _within_width(count)),
)


@op("PopulationCount", shape=same, elementwise=True)
def population_count(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x).view(np.uint8))
    counts: Array = bits.reshape(*x.shape, 8 * x.itemsize).sum(-1, np.uint8)
    return counts
