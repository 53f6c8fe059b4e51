"""Long runs of values, laid out so that NumPy by itself would add them one at a time."""

import numpy as np
import pytest
from sketches import FLOAT, Sketch

from pbconv.ops.math.totals import total

COUNT = 300_000  # Adding 0.1 so often, one at a time, is off by 0.3%.
TENTHS = np.full((COUNT, 2), 0.1, np.float32)
TENTH = float(TENTHS[0, 0])


def run(op, x, *others, **attrs):
    sketch = Sketch()
    name = sketch.add(op, sketch.feed("x", FLOAT, x.shape), *others, **attrs)
    return sketch.load().run({"x": x}, [name])[name]


LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: np.ascontiguousarray(x.transpose(2, 0, 3, 1)).transpose(1, 3, 0, 2),
    "reversed": lambda x: x[::-1, :, ::-1],
    "sliced": lambda x: x.repeat(2, 1)[:, ::2],
    "broadcast": lambda x: np.broadcast_to(x[:1, :1], x.shape),
}


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_accurate_in_any_layout(layout, dtype):
    x = LAYOUTS[layout](np.full((200, 2, 300, 3), [0.1, 0.3, 0.7], dtype))
    for axes in [(0, 2), (0, 1, 2), (2, -4, 3), (1,), (0, 1, 2, 3)]:
        for keep_dims in (False, True):
            actual, expected = total(x, axes, keep_dims), x.sum(axes, complex, keepdims=keep_dims)
            assert (actual.dtype, actual.shape) == (dtype, expected.shape)
            np.testing.assert_allclose(actual, expected, 1e-5)


@pytest.mark.parametrize(
    ("op", "expected"),
    [("Sum", COUNT * TENTH), ("Mean", TENTH), ("EuclideanNorm", COUNT**0.5 * TENTH)],
)
def test_reductions(op, expected):
    np.testing.assert_allclose(run(op, TENTHS.T, 1), [expected] * 2, 1e-5)


def test_products():
    x = np.full((COUNT, 2), 1 + 2**-22, np.float32)
    expected = (1 + 2**-22) ** COUNT
    np.testing.assert_allclose(run("Prod", x, 0), expected, 1e-6)
    np.testing.assert_allclose(run("Cumprod", x, 0)[-1], expected, 1e-6)
    np.testing.assert_allclose(run("SegmentProd", x, np.zeros(COUNT, int)), expected, 1e-6)


def test_scans():
    x = np.full((600_000, 2), 0.1, np.float32)
    counts = np.arange(len(x))
    sums = run("Cumsum", x, 0, exclusive=True, reverse=True)
    np.testing.assert_allclose(sums[::-1, 1], counts * TENTH, 1e-6)
    logs = run("CumulativeLogsumexp", TENTHS, 0)
    np.testing.assert_allclose(logs[-1], np.log(COUNT) + TENTH, 1e-6)


def test_softmax():
    logits = TENTHS.copy()
    logits[0] = 1
    np.testing.assert_allclose(run("Softmax", logits.T).sum(1, float), 1, 1e-5)
    np.testing.assert_allclose(np.exp(run("LogSoftmax", logits.T)).sum(1, float), 1, 1e-5)


def test_average_pool():
    window = {"ksize": (1, COUNT - 1, 1, 1), "strides": (1, 1, 1, 1), "padding": "VALID"}
    np.testing.assert_allclose(run("AvgPool", TENTHS[None, :, None], **window), TENTH, 1e-5)


def test_segments():
    ids = np.zeros(COUNT, int)
    np.testing.assert_allclose(run("SegmentMean", TENTHS, ids), TENTH, 1e-5)
    np.testing.assert_allclose(run("UnsortedSegmentSum", TENTHS, ids, 1), COUNT * TENTH, 1e-5)


def test_einsum():
    np.testing.assert_allclose(run("Einsum", TENTHS, equation="ab->b", N=1), COUNT * TENTH, 1e-5)


def test_weighted_counts():
    sketch = Sketch()
    name = sketch.add("Bincount", np.zeros(COUNT, int), 1, TENTHS[:, 0])
    np.testing.assert_allclose(sketch.load().run({}, [name])[name], COUNT * TENTH, 1e-6)
