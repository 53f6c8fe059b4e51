import numpy as np
import pytest
from scipy.special import expit, ndtr

from pbconv.tuned import activations
from pbconv.tuned.layer import Layer

EXTREMES = [-np.inf, -1e30, -1e5, -90, 90, 1e5, 1e30, np.inf, np.nan, 1e-20, -1e-20]
X = np.concatenate([np.linspace(-80, 80, 160001), EXTREMES]).astype("f")


def tanh_gate(x):
    return expit(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))


@pytest.mark.parametrize(
    ("stages", "exact", "in_tail"),
    [
        (activations.SIGMOID, expit, 1e-6),
        (activations.ELU, lambda x: np.where(x > 0, x, np.expm1(x)), 1e-6),
        (
            activations.SELU,
            lambda x: 1.050700987 * np.where(x > 0, x, 1.673263242 * np.expm1(x)),
            1e-6,
        ),
        (activations.SOFTPLUS, lambda x: np.logaddexp(x, 0), 1e-6),
        (activations.SWISH, lambda x: x * expit(x), 1e-6),
        ((activations.GELU,), lambda x: x * ndtr(x), 1e-3),
        ((activations.TANH_GELU,), lambda x: x * tanh_gate(x), 1e-4),
    ],
)
def test_an_activation_is_accurate_also_where_it_is_tiny(stages, exact, in_tail):
    with np.errstate(all="ignore"):
        result, expected = Layer("", stages=stages)(X), exact(X.astype(float))
    np.testing.assert_allclose(result, expected, 3e-7, 6e-7)
    np.testing.assert_allclose(result, expected, in_tail, 1e-36)
