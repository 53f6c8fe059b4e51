"""Inverses, determinants and linear systems, for stacks of matrices."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.registry import op
from pbconv.ops.math.matmul import adjoint_of

_SINGULAR = "the matrix is not invertible"
_BLOCK = 64


@contextmanager
def failing_with(message: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise PbconvError(message) from None


def square(x: Ranked) -> Ranked:
    shapes.min_rank(x, 2, "the matrix")
    order = shapes.same_dim(x[-2], x[-1], "the numbers of rows and columns")
    return (*x[:-2], order, order)


@op("MatrixInverse", "BatchMatrixInverse", shape=square, widen=True)
def inverse(matrix: Array, *, adjoint: bool) -> Array:
    with failing_with(_SINGULAR):
        return np.linalg.inv(adjoint_of(matrix) if adjoint else matrix)


def _one_each(x: Ranked) -> Shape:
    return square(x)[:-2]


def _keeping_nan(matrix: Array, result: Array) -> Array:
    """LAPACK can take a NaN pivot for a zero."""
    return np.where(np.isnan(matrix).any((-2, -1)), np.nan, result)


@op("MatrixDeterminant", "BatchMatrixDeterminant", shape=_one_each, widen=True)
def determinant(matrix: Array) -> Any:
    return _keeping_nan(matrix, np.linalg.det(matrix))


@op("LogMatrixDeterminant", shape=_one_each, widen=True)
def log_determinant(matrix: Array) -> Any:
    return [_keeping_nan(matrix, part) for part in np.linalg.slogdet(matrix)]


def _solution(matrix: Ranked, rhs: Ranked, batch: Shape) -> Shape:
    shapes.min_rank(matrix, 2, "the matrix")
    shapes.min_rank(rhs, 2, "the right-hand side")
    shapes.same_dim(matrix[-2], rhs[-2], "the rows of the matrix and of the right-hand side")
    return (*(batch or ()), matrix[-1], rhs[-1])


def _paired_solution(matrix: Ranked, rhs: Ranked) -> Shape:
    return _solution(matrix, rhs, shapes.merge(matrix[:-2], rhs[:-2], "the batch dimensions"))


def _square_solution(matrix: Ranked, rhs: Ranked) -> Shape:
    return _paired_solution(square(matrix), rhs)


def _broadcast_solution(matrix: Ranked, rhs: Ranked) -> Shape:
    return _solution(square(matrix), rhs, shapes.broadcast(matrix[:-2], rhs[:-2]))


@op("MatrixSolve", "BatchMatrixSolve", shape=_square_solution, widen=True)
def solve(matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    if not rhs.size:
        return rhs
    with failing_with(_SINGULAR):
        return np.linalg.solve(adjoint_of(matrix) if adjoint else matrix, rhs)


@op("MatrixTriangularSolve", "BatchMatrixTriangularSolve", shape=_broadcast_solution, widen=True)
def triangular_solve(matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    if adjoint:
        matrix, lower = adjoint_of(matrix), not lower
    batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    rhs = np.broadcast_to(rhs, batch + rhs.shape[-2:])
    if lower:
        return _substitute_forward(matrix, rhs)
    return _substitute_forward(matrix[..., ::-1, ::-1].copy(), rhs[..., ::-1, :])[..., ::-1, :]


def _substitute_forward(matrix: Array, rhs: Array) -> Array:
    """Reads only the lower triangle. A zero on the diagonal gives infinities, not an error."""
    x = rhs.copy()
    order = matrix.shape[-1] if x.size else 0
    for start in range(0, order, _BLOCK):
        stop = min(start + _BLOCK, order)
        x[..., start:stop, :] -= matrix[..., start:stop, :start] @ x[..., :start, :]
        for i in range(start, stop):
            row = x[..., i : i + 1, :]
            row -= matrix[..., i : i + 1, start:i] @ x[..., start:i, :]
            row /= matrix[..., i : i + 1, i : i + 1]
    return x


@op("MatrixSolveLs", "BatchMatrixSolveLs", shape=_paired_solution, widen=True)
def least_squares(matrix: Array, rhs: Array, l2_regularizer: float, *, fast: bool) -> Any:
    """The solution of least norm. Only the fast way, by the normal equations, is regularized."""
    if l2_regularizer < 0:
        raise PbconvError(f"l2_regularizer must not be negative, but is {l2_regularizer}")
    rows, columns = matrix.shape[-2:]
    if not matrix.size or not rhs.size:
        return np.zeros((*rhs.shape[:-2], columns, rhs.shape[-1]), rhs.dtype)
    if not fast:
        with failing_with("the least-squares solution did not converge"):
            cutoff = np.finfo(matrix.dtype).eps * min(rows, columns)
            return np.matmul(np.linalg.pinv(matrix, cutoff), rhs)
    matrix = matrix.astype(np.result_type(matrix, np.float64))
    transposed = adjoint_of(matrix)
    gram = transposed @ matrix if rows >= columns else matrix @ transposed
    gram += l2_regularizer * np.eye(min(rows, columns))
    with failing_with("the matrix is rank deficient; set fast to false, or raise l2_regularizer"):
        np.linalg.cholesky(gram)
        if rows >= columns:
            return np.linalg.solve(gram, transposed @ rhs)
        return np.matmul(transposed, np.linalg.solve(gram, rhs))
