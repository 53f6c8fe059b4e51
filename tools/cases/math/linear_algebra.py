from dataclasses import replace

import numpy as np
from cases._operands import broadcastable
from oracle import COMPLEX, built, raw, tf

TYPES = ("float32", "float64", *COMPLEX)


def well_conditioned(draw, batch, rows, columns, dtype):
    x = draw.array([*batch, rows, columns], dtype, -1, 1)
    return (x + np.eye(rows, columns) * (4 + 3 * np.arange(columns))).astype(dtype)


def cases(draw):
    for _ in range(2):
        yield from systems(draw, draw.one(*TYPES))
        yield from decompositions(draw, draw.one(*TYPES))
    yield from retired(draw)
    singular = np.array([[1, 2], [2, 4]], "float32")
    for op in ("MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant"):
        yield raw(op, singular)
        yield raw(op, draw.array(draw.one([2], [2, 3])))
    yield raw("Cholesky", draw.array(draw.one([2], [2, 3])))
    # TensorFlow leaves the upper triangle of a failed factor uninitialized.
    indefinite = np.stack([np.eye(2), singular])
    yield built("Cholesky", lambda x: tf.linalg.cholesky(x)[..., 0], indefinite)
    yield raw(draw.one("MatrixDeterminant", "LogMatrixDeterminant"), [[np.nan, 1], [1, 1]])
    yield raw("MatrixSolve", singular, singular)
    yield raw("MatrixTriangularSolve", [[1.0, 0], [1, 0]], [[1.0], [2]])
    yield raw("MatrixSolveLs", singular * 0, singular, np.float64(0))
    yield raw("MatrixSolveLs", singular, singular, np.float64(0), fast=False)
    for op in ("MatrixSolve", "MatrixTriangularSolve"):
        yield raw(op, draw.array([2, 2, 2]), draw.array(draw.one([2, 3, 1], [3, 2, 1], [2])))
    yield values_only("Svd", [[np.nan, 1], [1, 1]], compute_uv=False)


def systems(draw, dtype):
    batch, (order, width) = draw.shape(0, 2, most=2), draw.shape(2, 2)
    rows = draw.int(1, 4)  # With none, TensorFlow's least squares are uninitialized.
    matrix = well_conditioned(draw, batch, order, order, dtype)
    rhs = draw.array([*batch, order, width], dtype)
    yield raw("MatrixInverse", matrix, adjoint=draw.bool())
    yield raw("MatrixDeterminant", matrix)
    yield raw("LogMatrixDeterminant", -matrix)
    yield raw("MatrixSolve", matrix, rhs, adjoint=draw.bool())
    first, second = broadcastable(draw, most_rank=2)
    matrix = well_conditioned(draw, first, order, order, dtype)
    rhs = draw.array([*second, order, width], dtype)
    yield raw("MatrixTriangularSolve", matrix, rhs, lower=draw.bool(), adjoint=draw.bool())
    matrix = well_conditioned(draw, batch, rows, order, dtype)
    rhs = draw.array([*batch, rows, width], dtype)
    yield raw("MatrixSolveLs", matrix, rhs, np.float64(draw.one(0, 0.5)), fast=draw.bool())


def decompositions(draw, dtype):
    batch, (order, rows) = draw.shape(0, 1, most=2), draw.shape(2, 2)
    matrix = well_conditioned(draw, batch, order, order, dtype)
    yield raw("Cholesky", matrix)
    yield values_only("SelfAdjointEigV2", matrix, compute_v=False)
    yield up_to_sign("SelfAdjointEigV2", matrix)
    matrix = well_conditioned(draw, batch, rows, order, dtype)
    yield values_only("Svd", matrix, compute_uv=False)
    yield up_to_sign("Svd", matrix, full_matrices=abs(rows - order) < 2 and draw.bool())
    yield raw("Qr", matrix, full_matrices=draw.bool())


def retired(draw):
    matrix, rhs = well_conditioned(draw, [2], 3, 3, "float32"), draw.array([2, 3, 1])
    for op in ("BatchCholesky", "BatchMatrixInverse", "BatchMatrixDeterminant"):
        yield raw(op, matrix)
    for op in ("BatchMatrixSolve", "BatchMatrixTriangularSolve"):
        yield raw(op, matrix, rhs)
    yield raw("BatchMatrixSolveLs", matrix, rhs, np.float64(0.5))
    yield values_only("BatchSvd", matrix, compute_uv=False)
    yield values_only("BatchSelfAdjointEigV2", matrix, compute_v=False)
    for op in ("SelfAdjointEig", "BatchSelfAdjointEig"):
        # Diagonal, so that the signs of the eigenvectors are not in doubt.
        yield raw(op, np.diag(draw.array([3])))


def values_only(op, matrix, **attrs):
    """The outputs that are not computed hold whatever was in memory."""
    return replace(raw(op, matrix, **attrs), fetches=["out:0"])


def up_to_sign(op, matrix, **attrs):
    def magnitudes(x):
        return [tf.abs(part) for part in getattr(tf.raw_ops, op)(input=x, **attrs)]

    return built(op, magnitudes, matrix)
