"""LU, general eigenvalues, tridiagonal matrices, and transforms over given axes."""

import numpy as np
from oracle import built, raw, tf


def _eigen_facts(matrix):
    """What holds whatever the vectors' phases and the order of the values."""
    values, vectors = tf.linalg.eig(matrix)
    residue = tf.cast(matrix, vectors.dtype) @ vectors - vectors * values[..., None, :]
    lengths = tf.reduce_sum(tf.abs(vectors) ** 2, -2)
    return (
        tf.sort(tf.abs(values)),
        tf.sort(tf.abs(tf.linalg.eigvals(matrix))),
        lengths,
        tf.abs(residue) < 1e-3,
    )


def _over_last_axes(name):
    """TensorFlow has no CPU kernel for the ops that take axes."""

    def reference(x, lengths, axes):
        last = range(-len(axes), 0)
        transform = getattr(tf.signal, name.lower() + ("", "2d")[len(axes) - 1])
        moved = np.moveaxis(x, axes, last)
        result = transform(moved, lengths) if "R" in name else transform(moved)
        return np.moveaxis(result.numpy(), last, axes)

    return reference


def cases(draw):
    for dtype in ("float32", "float64", "complex64"):
        batch, order = draw.shape(0, 2, 2), draw.int(1, 5)
        matrix = draw.array([*batch, order, order], dtype)
        yield raw("Lu", matrix, output_idx_type=draw.one("int32", "int64"))
        yield built("Eig", _eigen_facts, matrix).within(1e-4)
        diagonals, rhs = (
            draw.array([*batch, 3, order], dtype),
            draw.array([*batch, order, 2], dtype),
        )
        yield raw("TridiagonalSolve", diagonals, rhs, partial_pivoting=draw.bool(0.7)).within(1e-3)
        yield raw("TridiagonalMatMul", *np.split(diagonals, 3, -2), rhs)
    yield raw("Lu", draw.one(np.ones([2, 2], "float32"), np.ones([2, 3], "float32")))
    yield raw("TridiagonalSolve", np.zeros([3, 3], "float32"), draw.array([3, 1]))
    yield raw("TridiagonalSolve", draw.array([3, 3]), draw.array([2, 1]))
    for name in ("FFT", "IFFT", "RFFT", "IRFFT"):
        x = draw.array([4, 3, 5], "float32" if name == "RFFT" else "complex64")
        axes = draw.rng.permutation(3)[: draw.int(1, 2)].astype("int32")
        lengths = np.int32(x.shape)[axes]
        if name == "IRFFT":
            lengths[-1] = 2 * lengths[-1] - 1
        yield raw(f"{name}ND", x, lengths, axes).computed_by(_over_last_axes(name))
