"""Products of matrices and vectors."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import products, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel import costs
from pbconv.kernel.registry import op


def multiply(a: Array, b: Array) -> Array:
    """`a @ b` for stacks of matrices, in as few calls of BLAS as can be."""
    if a.ndim > 2 and math.prod(b.shape[:-2]) == 1:
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        shape = (1,) * (b.ndim - a.ndim) + a.shape[:-1] + b.shape[-1:]
        return multiply(rows, b.reshape(b.shape[-2:])).reshape(shape)
    return products.matmul(_for_blas(a), _for_blas(b))


def _for_blas(x: Array) -> Array:
    """NumPy falls back on a slow loop unless the rows or the columns are dense and in order."""
    if x.flags.forc:
        return x
    small, large = sorted(x.strides[-2:])
    dense = x.shape[-1] if x.strides[-1] == small else x.shape[-2]
    return x if small == x.itemsize and large >= dense * small else np.ascontiguousarray(x)


def adjoint_of(x: Array) -> Array:
    return x.swapaxes(-1, -2).conj()


def _product_dims(a: Ranked, b: Ranked, transpose_a: bool, transpose_b: bool) -> Ranked:
    rows, inner_a = (a[-1], a[-2]) if transpose_a else a[-2:]
    inner_b, columns = (b[-1], b[-2]) if transpose_b else b[-2:]
    if inner_a != inner_b:
        what = f"the inner dimensions of {shapes.show(a)} and {shapes.show(b)}"
        shapes.same_dim(inner_a, inner_b, what)
    return rows, columns


def product_shape(a: Shape, b: Shape, *, transpose_a: bool, transpose_b: bool) -> Shape:
    a, b = shapes.with_rank(a, 2, "the first factor"), shapes.with_rank(b, 2, "the second factor")
    return _product_dims(a, b, transpose_a, transpose_b)


@op("MatMul", shape=product_shape, widen=True, ignores=["grad_a", "grad_b"], cost=costs.matmul)
@op(
    "SparseMatMul",
    shape=product_shape,
    widen=True,
    ignores=["a_is_sparse", "b_is_sparse"],
    cost=costs.matmul,
)
def mat_mul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    return multiply(a.T if transpose_a else a, b.T if transpose_b else b)


def _broadcast_products(x: Shape, y: Shape, *, adj_x: bool, adj_y: bool) -> Shape:
    shapes.min_rank(x, 2, "the first factor")
    shapes.min_rank(y, 2, "the second factor")
    if x is None or y is None:
        return None
    return (*(shapes.broadcast(x[:-2], y[:-2]) or ()), *_product_dims(x, y, adj_x, adj_y))


def _paired_products(x: Shape, y: Shape, *, adj_x: bool, adj_y: bool) -> Shape:
    batch = shapes.merge(x and x[:-2], y and y[:-2], "the factors' batch dimensions")
    if batch is None:
        return None
    x, y = (batch + (z[-2:] if z is not None else (None, None)) for z in (x, y))
    return _broadcast_products(x, y, adj_x=adj_x, adj_y=adj_y)


_HINTS = ["grad_x", "grad_y"]


@op(
    "BatchMatMul",
    shape=_paired_products,
    widen=True,
    ignores=_HINTS,
    cost=costs.matmul,
)
@op(
    "BatchMatMulV2",
    shape=_broadcast_products,
    widen=True,
    ignores=_HINTS,
    cost=costs.matmul,
)
def batch_mat_mul(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    return multiply(adjoint_of(x) if adj_x else x, adjoint_of(y) if adj_y else y)


@op(
    "BatchMatMulV3",
    shape=_broadcast_products,
    widen=True,
    ignores=_HINTS,
    cost=costs.matmul,
)
def mixed_batch_mat_mul(x: Array, y: Array, *, adj_x: bool, adj_y: bool, Tout: DType) -> Array:
    dtype = np.float32 if Tout.is_narrow_float else Tout.numpy
    x, y = x.astype(dtype, copy=False), y.astype(dtype, copy=False)
    return batch_mat_mul(x, y, adj_x=adj_x, adj_y=adj_y)


def _crossed(a: Shape, b: Shape) -> Shape:
    shape = shapes.merge(a, b)
    shapes.min_rank(shape, 1, "each input")
    return shape and (*shape[:-1], shapes.same_dim(shape[-1], 3, "the last dimension and 3"))


@op("Cross", shape=_crossed, widen=True)
def cross(a: Array, b: Array) -> Array:
    return np.cross(a, b)
