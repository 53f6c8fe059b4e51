import numpy as np
import pytest
from scipy.special import expit, ndtr

from pbconv.tuned import stages
from pbconv.tuned.layer import Layer

EXTREMES = [-np.inf, -1e30, -1e5, -90, 90, 1e5, 1e30, np.inf, np.nan]
X = np.concatenate([np.linspace(-20, 20, 40001), EXTREMES]).astype("f")


def assert_gates(applied, gate, atol):
    with np.errstate(all="ignore"):
        result, expected = Layer("", stages=applied)(X), X * gate(X.astype(float))
    np.testing.assert_allclose(result, expected, 3e-7, atol)


def test_gelu_is_within_rounding_of_the_error_function():
    assert_gates((stages.Stage(stages.gelu),), ndtr, 6e-7)


@pytest.mark.parametrize("slow_tanh", [False, True])
def test_both_forms_of_swish_are_within_rounding(slow_tanh, monkeypatch):
    monkeypatch.setattr(stages, "_has_slow_tanh", lambda: slow_tanh)
    assert_gates(stages.swish(), expit, 1e-6)
