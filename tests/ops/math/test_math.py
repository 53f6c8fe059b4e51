"""What the recorded cases are too small to show: accuracy, and the paths for large inputs."""

import math
import sys

import numpy as np
import pytest

from pbconv import UnsupportedError
from pbconv.ops.math import (
    einsum,
    error_function,
    linear_systems,
    logic,
    matmul,
    reductions,
    special,
)


def random(*shape, dtype=np.float32):
    return np.random.default_rng(shape).random(shape, dtype)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 4e-7), (np.float64, 2e-15)])
@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_error_functions_have_a_small_relative_error_everywhere(name, dtype, tolerance):
    tiny = np.geomspace(1e-30, 1, 500)
    x = np.concatenate([np.linspace(-30, 30, 50_001), tiny, -tiny, [1e30, np.inf, -np.inf, np.nan]])
    x = x.astype(dtype)
    expected = [getattr(math, name)(value) for value in x.tolist()]
    with np.errstate(all="ignore"):
        actual = getattr(error_function, name)(x)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, tolerance, np.finfo(dtype).tiny)


def test_only_the_rare_functions_need_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    assert error_function.erf(np.array(0.5)) == pytest.approx(math.erf(0.5))
    with pytest.raises(UnsupportedError, match="pip install"):
        special.digamma(np.array(0.5))


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((2, 511, 513, 3), (2, 1)),
        ((50_000, 2), (0,)),
        ((3, 100, 768), (-1,)),
        ((4, 30, 200), (1,)),
        ((30, 30, 30), (0, 2)),
        ((300, 300), (0, 1)),
        ((300, 300), ()),
    ],
)
def test_large_sums_are_accurate(shape, axes, keep_dims):
    x = random(*shape)
    x.flags.writeable = False
    actual = reductions.reduce_sum(x, axes, keep_dims=keep_dims)
    expected = x.sum(axes, np.float64, keepdims=keep_dims)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 2e-6)


@pytest.mark.parametrize(
    ("equation", "a", "b"),
    [
        ("BTNH,BSNH->BNTS", (2, 33, 4, 16), (2, 40, 4, 16)),
        ("BNTS,BSNH->BTNH", (2, 4, 33, 40), (2, 40, 4, 16)),
        ("abc,cde->abde", (2, 33, 24), (24, 4, 16)),
        ("abcd,dce->eba", (2, 33, 4, 16), (16, 4, 24)),
    ],
)
def test_attention_products(equation, a, b):
    a, b = random(*a), random(*b)
    actual = einsum.einsum([a, b], equation=equation)
    np.testing.assert_allclose(actual, np.einsum(equation, a, b), 1e-5)


def test_products_of_awkward_views():
    stack = random(3, 40, 40)
    views = [stack[:, ::2, ::2], stack[:, :20, 19::-1], np.broadcast_to(stack[0, 0, :20], (20, 20))]
    for a in views:
        for b in views:
            np.testing.assert_allclose(matmul.multiply(a, b), a.copy() @ b.copy(), 1e-5)


@pytest.mark.parametrize("lower", [False, True])
def test_triangular_systems_of_several_blocks(lower):
    matrix = random(2, 150, 150, dtype=np.float64) + 50 * np.eye(150)
    rhs = random(150, 3, dtype=np.float64)
    solution = linear_systems.triangular_solve(matrix, rhs, lower=lower, adjoint=False)
    triangle = np.tril(matrix) if lower else np.triu(matrix)
    np.testing.assert_allclose(triangle @ solution, [rhs, rhs], 1e-10)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint64"])
def test_selecting_among_many_values_keeps_their_bits(dtype):
    rng = np.random.default_rng(0)
    condition = rng.random((90, 70)) < 0.5
    a, b = (np.frombuffer(rng.bytes(6300 * np.dtype(dtype).itemsize), dtype) for _ in range(2))
    a, b = a.reshape(90, 70), b.reshape(70, 90).T
    assert logic.select(condition, a, b).tobytes() == np.where(condition, a, b).tobytes()
