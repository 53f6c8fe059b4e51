"""Factoring stacks of matrices.

Eigenvectors and singular vectors are defined only up to a sign or phase each, and TensorFlow's own
choice differs between its devices. These are LAPACK's.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.kernel.registry import op
from pbconv.ops.math.linear_systems import failing_with, square
from pbconv.ops.math.matmul import adjoint_of

_NOT_COMPUTED = np.zeros(())


@op("Cholesky", "BatchCholesky", shape=square, widen=True)
def cholesky(matrix: Array) -> Array:
    """A matrix that is not positive definite gives NaN, and leaves the others of its stack be."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.tril(np.full_like(matrix, np.nan))
        return np.stack([cholesky(part) for part in matrix])


def _of_finite(factor: Callable[[Array], Any], matrix: Array) -> list[Array]:
    """LAPACK may fail or never end on a matrix that is not finite: its factors are NaN."""
    is_finite = np.asarray(np.isfinite(matrix).all((-2, -1)))
    with failing_with("the decomposition did not converge"):
        parts = list(factor(np.where(is_finite[..., None, None], matrix, 0)))
    for part in parts:
        part[~is_finite] = np.nan
    return parts


def _eigen_shapes(x: Ranked, *, compute_v: bool) -> list[Shape]:
    x = square(x)
    return [x[:-1], x if compute_v else ()]


@op("SelfAdjointEigV2", "BatchSelfAdjointEigV2", shape=_eigen_shapes, widen=True)
def eigen(matrix: Array, *, compute_v: bool) -> list[Array]:
    if compute_v:
        return _of_finite(np.linalg.eigh, matrix)
    return [*_of_finite(lambda x: [np.linalg.eigvalsh(x)], matrix), _NOT_COMPUTED]


def _stacked_eigen_shape(x: Ranked) -> Shape:
    *batch, order, _ = square(x)
    return (*batch, shapes.total([order, 1]), order)


@op("SelfAdjointEig", "BatchSelfAdjointEig", shape=_stacked_eigen_shape, widen=True)
def stacked_eigen(matrix: Array) -> Array:
    values, vectors = eigen(matrix, compute_v=True)
    return np.concatenate([values[..., None, :], vectors], -2)


def _sides(x: Ranked) -> tuple[Ranked, Dim, Dim, Dim]:
    """The batch, the rows, the columns and the lesser of those two."""
    shapes.min_rank(x, 2, "the matrix")
    rows, columns = x[-2:]
    return x[:-2], rows, columns, None if rows is None or columns is None else min(rows, columns)


def _svd_shapes(x: Ranked, *, compute_uv: bool, full_matrices: bool) -> list[Shape]:
    batch, rows, columns, least = _sides(x)
    if not compute_uv:
        return [(*batch, least), (), ()]
    vectors = [(*batch, side, side if full_matrices else least) for side in (rows, columns)]
    return [(*batch, least), *vectors]


@op("Svd", "BatchSvd", shape=_svd_shapes, widen=True)
def svd(matrix: Array, *, compute_uv: bool, full_matrices: bool) -> list[Array]:
    if not compute_uv:
        (values,) = _of_finite(lambda x: [np.linalg.svd(x, compute_uv=False)], matrix)
        return [values, _NOT_COMPUTED, _NOT_COMPUTED]
    left, values, right = _of_finite(lambda x: np.linalg.svd(x, full_matrices), matrix)
    return [values, left, adjoint_of(right)]


def _qr_shapes(x: Ranked, *, full_matrices: bool) -> list[Shape]:
    batch, rows, columns, least = _sides(x)
    inner = rows if full_matrices else least
    return [(*batch, rows, inner), (*batch, inner, columns)]


@op("Qr", shape=_qr_shapes, widen=True)
def qr(matrix: Array, *, full_matrices: bool) -> Any:
    return np.linalg.qr(matrix, "complete" if full_matrices else "reduced")


@op("Eig", shape=_eigen_shapes)
def general_eigen(matrix: Array, *, compute_v: bool) -> list[Array]:
    """In the order of the values' magnitudes."""
    values, vectors = _of_finite(np.linalg.eig, matrix)
    order = np.argsort(np.abs(values), -1, kind="stable")
    vectors = np.take_along_axis(vectors, order[..., None, :], -1) if compute_v else _NOT_COMPUTED
    return [np.take_along_axis(values, order, -1), vectors]


def _lu_shapes(x: Ranked) -> list[Shape]:
    return [square(x), square(x)[:-1]]


@op("Lu", shape=_lu_shapes, widen=True)
def lu(matrix: Array) -> list[Array]:
    """Both triangles in one matrix, and the order of the rows of which they are the product."""
    order = matrix.shape[-1]
    factors = matrix.reshape(math.prod(matrix.shape[:-2]), order, order).copy()
    rows, items = np.tile(np.arange(order), (len(factors), 1)), np.arange(len(factors))
    for step in range(order):
        limits.check_time()
        pivots = step + np.abs(factors[:, step:, step]).argmax(1)
        for part in (factors, rows):
            part[items, step], part[items, pivots] = part[items, pivots], part[items, step]
        if not (np.abs(factors[:, step, step]) > 0).all():
            raise PbconvError("the matrix is not invertible")
        rest = slice(step + 1, None)
        factors[:, rest, step] /= factors[:, step, step, None]
        factors[:, rest, rest] -= factors[:, rest, step, None] * factors[:, None, step, rest]
    return [factors.reshape(matrix.shape), rows.reshape(matrix.shape[:-1])]
