"""Products and linear systems with matrices that have three diagonals."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.registry import op


def _like_rhs(rhs: Ranked, count: int, *diagonals: Shape) -> Shape:
    shapes.min_rank(rhs, 2, "rhs")
    for given in diagonals:
        shapes.merge(given, (*rhs[:-2], count, rhs[-2]), "the diagonals' shape and the one needed")
    return rhs


def _product_shape(upper: Shape, main: Shape, lower: Shape, rhs: Ranked) -> Shape:
    return _like_rhs(rhs, 1, upper, main, lower)


@op("TridiagonalMatMul", shape=_product_shape)
def multiply(upper: Array, main: Array, lower: Array, rhs: Array) -> Array:
    product: Array = main.swapaxes(-1, -2) * rhs
    product[..., :-1, :] += upper.swapaxes(-1, -2)[..., :-1, :] * rhs[..., 1:, :]
    product[..., 1:, :] += lower.swapaxes(-1, -2)[..., 1:, :] * rhs[..., :-1, :]
    return product


def _solution_shape(
    diagonals: Shape, rhs: Ranked, *, partial_pivoting: bool, perturb_singular: bool
) -> Shape:
    if perturb_singular and not partial_pivoting:
        raise PbconvError("attr perturb_singular needs partial_pivoting")
    return _like_rhs(rhs, 3, diagonals)


@op("TridiagonalSolve", shape=_solution_shape)
def solve(diagonals: Array, rhs: Array, *, partial_pivoting: bool, perturb_singular: bool) -> Array:
    """Gaussian elimination. A system with a zero pivot gives NaN."""
    if not rhs.size:
        return rhs
    # Each equation is its three coefficients from the first that is not zero, and its right side.
    rows = np.moveaxis(np.concatenate([diagonals[..., ::-1, :].swapaxes(-1, -2), rhs], -1), -2, 0)
    rows[-1, ..., 2] = 0
    _drop_first_coefficient(rows[0])
    for index in range(len(rows) - 1):
        pair = rows[index : index + 2]
        if partial_pivoting:
            sizes = np.abs(pair[..., :1])
            pair[:] = np.where(sizes[1] > sizes[0], pair[::-1], pair)
        pair[1] -= pair[1, ..., :1] / pair[0, ..., :1] * pair[0]
        _drop_first_coefficient(pair[1])
    is_singular = (rows[..., :1] == 0).any(0)
    if perturb_singular and is_singular.any():
        raise UnsupportedError("a matrix is singular, and pbconv does not perturb it")
    x = np.zeros((len(rows) + 2, *rows[0, ..., 3:].shape), rhs.dtype)
    for index in reversed(range(len(rows))):
        row = rows[index]
        known = row[..., 1:2] * x[index + 1] + row[..., 2:3] * x[index + 2]
        x[index] = (row[..., 3:] - known) / row[..., :1]
    return np.moveaxis(np.where(is_singular, np.nan, x[:-2]), 0, -2)


def _drop_first_coefficient(row: Array) -> None:
    row[..., :2] = row[..., 1:3]
    row[..., 2] = 0
