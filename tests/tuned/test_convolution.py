from dataclasses import replace

import numpy as np
import pytest
from networks import Network, assert_near

from pbconv.base import blas
from pbconv.ops.nn.convolution import convolve, depthwise_conv
from pbconv.schema.window import Window
from pbconv.tuned import depthwise, patches, planes, stages, widening, winograd
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.layer import Layer

KERNELS = [(3, 3), (5, 5), (1, 7), (7, 1), (1, 3), (3, 1), (2, 3), (1, 1)]


@pytest.fixture
def chosen(monkeypatch):
    """The strategies that have been prepared."""
    found = []
    for module in (depthwise, patches, planes, widening, winograd):

        def spy(*args, module=module, prepare=module.prepare):
            found.append(module)
            return prepare(*args)

        monkeypatch.setattr(module, "prepare", spy)
    return found


@pytest.fixture(params=[False, True], ids=["packing", "small_kernel"])
def either_blas(request, monkeypatch):
    monkeypatch.setattr(blas, "has_small_kernel", lambda: request.param)


def random_window(rng, plain=False):
    strides, dilations = (tuple(rng.integers(1, 2 if plain else 3, 2).tolist()) for _ in range(2))
    explicit = tuple(map(tuple, rng.integers(0, 3, (2, 2)).tolist()))
    return Window(strides, dilations, [None, explicit][rng.integers(2)])


def image(rng, sizes, channels):
    return rng.normal(size=(rng.integers(1, 3), *rng.integers(*sizes, 2), channels)).astype("f")


def tuned(x, filters, window, before=None):
    return Layer("", Convolution(filters, before, window=window))(x)


@pytest.mark.parametrize("seed", range(24))
def test_patches(seed, chosen):
    rng = np.random.default_rng(seed)
    x, window = image(rng, (14, 70), [1, 3, 7][seed % 3]), random_window(rng)
    filters = rng.normal(size=(*KERNELS[seed % 7], x.shape[3], 33)).astype("f")
    assert_near(tuned(x, filters, window), convolve(x, filters, window))
    assert chosen == [patches]


@pytest.mark.parametrize("seed", range(21))
def test_winograd(seed, chosen, either_blas):
    rng = np.random.default_rng(seed)
    x, window = image(rng, (24, 34), 160), random_window(rng, plain=True)
    filters = rng.normal(size=(*KERNELS[seed % 7], 160, 168)).astype("f")
    before = stages.RELU if seed % 2 else None
    expected = convolve(np.maximum(x, 0) if before else x, filters, window)
    assert_near(tuned(x, filters, window, before), expected)
    assert chosen == [winograd]


@pytest.mark.parametrize("kernel", KERNELS[:4])
def test_winograd_in_bands_of_an_image(kernel, chosen, monkeypatch, either_blas):
    monkeypatch.setattr(winograd, "_MOST_BAND_VALUES", 0)
    rng, window = np.random.default_rng(0), Window((1, 1), (1, 1), None)
    x, filters = image(rng, (61, 80), 128), rng.normal(size=(*kernel, 128, 96)).astype("f")
    assert_near(tuned(x, filters, window), convolve(x, filters, window))
    assert chosen == [winograd]


@pytest.mark.parametrize("seed", range(18))
def test_widening(seed, chosen):
    rng = np.random.default_rng(seed)
    x, window = image(rng, (190, 230), seed % 3 + 1), replace(random_window(rng), dilations=(2, 1))
    kernel = [(3, 7), (2, 15), (1, 40)][seed // 6]
    filters = rng.normal(size=(*kernel, x.shape[3], rng.integers(1, 5))).astype("f")
    assert_near(tuned(x, filters, window), convolve(x, filters, window))
    assert chosen == [widening]


@pytest.mark.parametrize("seed", range(16))
def test_planes(seed, chosen, monkeypatch):
    monkeypatch.setattr(planes, "_MOST_BAND_VALUES", 2 ** (10 + seed))
    rng = np.random.default_rng(seed)
    x, window = image(rng, (40, 60), 48), replace(random_window(rng), strides=(1, 1))
    filters = rng.normal(size=(*KERNELS[seed % 7], 48, rng.integers(1, 13))).astype("f")
    assert_near(tuned(x, filters, window), convolve(x, filters, window))
    assert chosen == [planes]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("strategy", "taken", "made"), [(winograd, 64, 64), (widening, 2, 1), (planes, 8, 2)]
)
def test_a_bad_value_stays_in_its_own_windows(bad, strategy, taken, made, chosen):
    x, filters = np.ones((1, 64, 64, taken), "f"), np.ones((3, 3, taken, made), "f")
    x[0, 9, 9, 0] = bad
    with np.errstate(all="ignore"):
        result = tuned(x, filters, Window((1, 1), (1, 1), None))
    assert chosen == [strategy]
    assert (~np.isfinite(result)).sum() == 9 * made
    np.testing.assert_equal(result[0, 9, 9, 0], bad)


SAME = Window((1, 1), (1, 1), None)
LEARNED = np.random.default_rng(0).normal(size=(3, 3, 64, 64)).astype("f")


@pytest.mark.parametrize("inside", [0, 1e-9])
def test_winograd_puts_no_noise_into_windows_that_are_empty_or_faint(inside, chosen):
    x = np.random.default_rng(0).normal(size=(2, 32, 32, 64)).astype("f")
    x[1, 9:12, 9:12] *= inside
    assert_near(tuned(x, LEARNED, SAME)[1, 10, 10], convolve(x, LEARNED, SAME)[1, 10, 10])
    assert chosen == [winograd]


def test_winograd_does_not_spread_an_outlier_over_its_tile():
    x = np.random.default_rng(0).normal(size=(1, 32, 32, 64)).astype("f")
    x[0, 9, 9, 0] = 1e9
    assert_near(tuned(x, LEARNED, SAME)[:, 11:], convolve(x, LEARNED, SAME)[:, 11:])


@pytest.mark.parametrize(
    ("filters", "is_learned"),
    [
        (LEARNED, True),
        (np.round(LEARNED * 30) / 77, True),
        (np.ones_like(LEARNED), False),
        (np.ones_like(LEARNED) / 9, False),
        (np.round(LEARNED * 100), False),
        (LEARNED * np.eye(64), False),
        (LEARNED * 1e30, False),
        (np.where(LEARNED > 4, np.inf, LEARNED), False),
    ],
)
def test_winograd_takes_only_filters_that_look_learned(filters, is_learned, chosen):
    net = Network(0, (1, 32, 32, 64))
    y = net.add("Conv2D", "x", filters, strides=(1,) * 4, padding="SAME")
    net.load().run({"x": net.values(*net.shape)}, [y])
    assert (chosen == [winograd]) == is_learned


@pytest.mark.parametrize("seed", range(32))
def test_depthwise(seed, chosen):
    rng = np.random.default_rng(seed)
    x, window = image(rng, (14, 40), [1, 24, 200][seed % 3]), random_window(rng, seed > 20)
    filters = rng.normal(size=(*KERNELS[seed % 8], x.shape[3])).astype("f")
    assert_near(tuned(x, filters, window), depthwise_conv(x, filters[..., None], window=window))
    assert chosen == [depthwise]
