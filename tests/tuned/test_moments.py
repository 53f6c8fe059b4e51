import numpy as np
import pytest
from networks import Network, labels

from pbconv.tuned.layer import Layer
from pbconv.tuned.moments import Average, StandardChannels, StandardRows

VALUE = np.float32(200.1)


@pytest.mark.parametrize(
    "shape", [(1, 2**21 + 77, 3), (2, 2**21 + 77, 1), (2, 1024, 1), (2, 127, 5)]
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mean_is_accurate_at_any_length_and_in_any_layout(shape, order):
    x = np.full(shape, VALUE, order=order)
    np.testing.assert_allclose(Layer("", Average(slice(1, 2), False))(x), VALUE, 5e-6)


@pytest.mark.parametrize(
    ("product", "axis"), [(StandardRows(0), 1), (StandardChannels(0, np.ones(3, "f")), 0)]
)
def test_a_norm_is_accurate_far_from_zero(product, axis):
    x = np.random.default_rng(0).normal(1000, 1, (300_001, 3)).astype("f")
    x = x.T if axis else x
    wide = x.astype(float)
    expected = (wide - wide.mean(axis, keepdims=True)) / wide.std(axis, keepdims=True)
    np.testing.assert_allclose(Layer("", product)(x), expected, 0, 1e-3)


@pytest.mark.parametrize("axes", [[0], [1, 3], [], [2]])
def test_other_means_keep_the_plain_kernel(axes):
    net = Network(0, (2, 3, 0 if axes == [2] else 4, 5))
    y, feeds = net.add("Relu", net.add("Mean", "x", np.array(axes, int))), {"x": np.ones(net.shape)}
    assert labels(net.load(), feeds, [y])[0] == "Mean"
