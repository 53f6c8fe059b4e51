"""Softmax, ArgMax and resizes in bands."""

import numpy as np
import pytest
from networks import Network, assert_same_as_plain, eager_bands, labels, layers

from pbconv.base import dtypes


@pytest.fixture(autouse=True)
def _small_tensors_are_large():
    with eager_bands():
        yield


def run(net, y, x=None, tolerance=2e-5):
    feeds = {"x": net.values(*net.shape) if x is None else x}
    return labels(assert_same_as_plain(net, feeds, [y], tolerance), feeds, [y])


def is_tuned(net, y):
    feeds = {"x": net.values(*net.shape)}
    return bool(layers(assert_same_as_plain(net, feeds, [y]), feeds, [y]))


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("classes", [1, 3, 21, 70])
def test_a_segmentation_head_is_one_chain(classes, batch):
    net = Network(0, (batch, 12, 9, 8))
    y = net.add("ArgMax", net.add("Softmax", net.conv("x", (3, 3), classes)), 3)
    assert run(net, y, tolerance=0) == ["Conv2D+Softmax+ArgMax", "Cast"]


@pytest.mark.parametrize(
    "row",
    [[-80, -95, -120], [88.5, 88.5, 0], [1e4, 0, 1e4], [0, -1e9, -60], [-15, -75, -40],
     [np.nan, 0, 1], [np.inf, 0, 1], [-np.inf] * 3],
)  # fmt: skip
def test_a_softmax_of_extreme_logits_keeps_its_digits(row):
    net = Network(0, (9, 3))
    y, x = net.add("Softmax", "x"), net.values(9, 3)
    x[4] = row
    found, expected = (net.load(optimize=on).run({"x": x}, [y])[y] for on in (True, False))
    np.testing.assert_allclose(found, expected, 1e-5)
    assert is_tuned(net, y)


@pytest.mark.parametrize("special", [0.0, -0.0, np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("classes", [2, 39, 300])
def test_arg_max_takes_the_first_of_equals_and_passes_over_nan(classes, special):
    net = Network(0, (40, classes))
    x = net.values(*net.shape).round()
    x[x == 0] = special
    y = net.add("ArgMax", "x", -1, output_type=dtypes.INT32)
    assert run(net, y, x, tolerance=0) == ["ArgMax", "Cast"]


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((9,), lambda net: net.add("Softmax", "x")),
        ((9,), lambda net: net.add("ArgMax", "x", 0)),
        ((2, 9, 4), lambda net: net.add("ArgMax", "x", 1)),
        ((2, 9), lambda net: net.add("ArgMax", "x", 1, output_type=dtypes.INT16)),
        ((2, 9), lambda net: net.add("ArgMax", net.add("Cast", "x", DstT=dtypes.INT32), 1)),
        ((1, 9, 9, 2), lambda net: net.add("ResizeBilinear", "x", [9, 20])),
        (
            (1, 9, 9, 2),
            lambda net: net.add("ResizeBilinear", net.add("Cast", "x", DstT=dtypes.INT32), [20, 9]),
        ),
    ],
)
def test_what_stays_plain(shape, make):
    net = Network(0, shape)
    assert not is_tuned(net, make(net))


@pytest.mark.parametrize(("shape", "count"), [([1, -1, 6], 1), ([-1, 6], 1), ([1, -1, 12], 2)])
def test_a_reshape_must_keep_the_classes(shape, count):
    net = Network(0, (1, 12, 9, 8))
    y = net.add("Softmax", net.add("Reshape", net.conv("x", (1, 1), 6), shape))
    assert len(run(net, net.add("Mul", y, net.values(shape[-1])))) == count
    assert len(run(net, net.add("ArgMax", y, -1), tolerance=0)) == 2 * count


@pytest.mark.parametrize("guard", ["operand", "constant", "used", "items"])
def test_what_is_not_chained(guard):
    net = Network(0, (2, 12, 9, 8))
    y = scores = net.conv("x", (1, 1), 8)
    if guard == "items":
        y = net.add("FusedBatchNorm", "x", net.values(8), net.values(8), [], [], is_training=True)
    elif guard != "used":
        y = net.add("AddV2", y, "x" if guard == "operand" else net.values(9, 8))
    y = net.add("Softmax", y)
    found = run(net, net.add("AddV2", y, scores) if guard == "used" else y)
    assert not any("+Softmax" in label for label in found)


@pytest.mark.parametrize("mode", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
@pytest.mark.parametrize("size", [[6, 7], [33, 3], [17, 40]])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_resize_in_bands_has_the_plain_one_s_bits(batch, size, mode):
    net = Network(0, (batch, 5, 7, 3))
    x = net.values(*net.shape)
    x[0, 2, 3] = np.inf
    y = net.add("ResizeBilinear", "x", size, **mode)
    assert is_tuned(net, y)
    run(net, y, x, tolerance=0)
    assert run(net, net.add("ArgMax", y, 3), x, tolerance=0) == ["ResizeBilinear+ArgMax", "Cast"]
