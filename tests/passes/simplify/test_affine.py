import numpy as np
import pytest
from rewrites import ops_of, swept
from sketches import FLOAT, Sketch

from pbconv.base import dtypes
from pbconv.graph import Graph
from pbconv.passes.pipelines import SIMPLIFYING

RNG = np.random.default_rng(0)
WINDOW = {"strides": (1, 1, 1, 1), "padding": "SAME"}
ROW = np.array([0.5, 2, 3, 0.25])


def weights(*shape):
    return RNG.normal(size=shape)


def image(g):
    return g.feed("x", FLOAT, (2, 4, 4, 4))


def conv(g, **attrs):
    return g.add("Conv2D", image(g), weights(3, 3, 4, 4), **WINDOW, **attrs)


def dense(g, values=None, **attrs):
    values = weights(4, 4) if values is None else values
    return g.add("MatMul", g.feed("x", FLOAT, (4, 4)), values, **attrs)


def volume(g):
    x = g.feed("x", FLOAT, (1, 2, 3, 3, 2))
    return g.add("Conv3D", x, weights(2, 2, 2, 2, 4), strides=(1,) * 5, padding="SAME")


def lines(g):
    product = g.add("Conv2D", g.feed("x", FLOAT, (None, 1, None, 2)), weights(1, 3, 2, 4), **WINDOW)
    return g.add("BiasAdd", g.add("Squeeze", product, squeeze_dims=(1,)), ROW)


def transposed(g, taken=4):
    return g.add("Conv2DBackpropInput", [2, 4, 4, 4], weights(3, 3, taken, 4), image(g), **WINDOW)


def fused_norm(g, x, variance=ROW, **attrs):
    return g.add("FusedBatchNormV3", x, ROW, -ROW, ROW, variance, **{"is_training": False} | attrs)


def global_norm(g, x, scales=True):
    attrs = {"variance_epsilon": 0.1, "scale_after_normalization": scales}
    return g.add("BatchNormWithGlobalNormalization", x, ROW, ROW + 1, -ROW, ROW + 2, **attrs)


def spelt_norm(g, x):
    gain = g.add("Mul", g.add("Rsqrt", g.add("AddV2", ROW, 0.1)), ROW)
    return g.add("AddV2", g.add("Mul", x, gain), g.add("Sub", ROW, g.add("Mul", ROW, gain)))


def ops(g, *outputs, **options):
    return ops_of(swept(g, outputs, SIMPLIFYING, **options))


@pytest.mark.parametrize(
    "product",
    [
        *(conv, dense, volume, lines, transposed),
        lambda g: dense(g, transpose_b=True),
        lambda g: g.add(
            "DepthwiseConv2dNative", g.feed("x", FLOAT, (1, 4, 4, 2)), weights(3, 3, 2, 2), **WINDOW
        ),
        lambda g: g.add("BatchMatMulV2", image(g), weights(4, 4), adj_y=True),
        lambda g: g.add("Reshape", dense(g), [2, 2, 4]),
        lambda g: g.add("BatchToSpaceND", conv(g), [2, 1], [[0, 1], [0, 0]]),
    ],
)
def test_a_batch_norm_folds_into_any_product(product):
    g = Sketch()
    found = ops(g, spelt_norm(g, product(g)))
    assert found["BiasAdd"] == 1
    assert not found.keys() & {"Mul", "AddV2"}


@pytest.mark.parametrize(
    "norm",
    [
        *(fused_norm, global_norm),
        lambda g, x: global_norm(g, x, scales=False),
        lambda g, x: g.add("BiasAddV1", g.add("RealDiv", g.add("Sub", x, ROW), ROW), ROW),
    ],
)
def test_each_spelling_of_a_batch_norm_folds(norm):
    g = Sketch()
    y = norm(g, conv(g))
    assert ops(Graph(g.nodes, producer=8), y) == {"Conv2D": 1, "BiasAdd": 1}


def test_a_dead_channel_does_not_stop_a_fold():
    g = Sketch()
    y = g.add("Mul", dense(g, weights(4, 4) * [1, 1e-37, 1, 1]), [1, 1e-3, 0, 1e-20])
    assert "Mul" not in ops(g, y)


def shared_weights(g):
    shared = g.const(weights(4, 4))
    return g.add("MatMul", g.add("Mul", dense(g, shared), ROW), shared)


def shared_product(g):
    product = dense(g)
    return g.add("Sub", g.add("Mul", product, ROW), product)


def narrow(g):
    x, w = (g.add("Cast", v, DstT=dtypes.FLOAT16) for v in (g.feed("x", FLOAT, (4, 4)), np.eye(4)))
    return g.add("Mul", g.add("MatMul", x, w), g.add("Cast", ROW, DstT=dtypes.FLOAT16))


KEPT_SCALES = {
    "overflow": lambda g: g.add("Mul", dense(g), np.finfo("f").min),
    "overflow in the sum": lambda g: g.add("Mul", dense(g, np.ones((4, 4))), 1e38),
    "underflow": lambda g: g.add("Mul", dense(g, weights(4, 4) * 1e-20), 1e-25),
    "underflow of a channel": lambda g: g.add("Mul", dense(g, np.eye(4) * 1e-20), [1, 1e-25, 1, 1]),
    "overflow of the bias": lambda g: g.add("Mul", g.add("BiasAdd", dense(g), ROW * 1e30), 1e10),
    "infinity": lambda g: g.add("Mul", dense(g), np.inf),
    "a factor for each row": lambda g: g.add("Mul", dense(g), ROW[:, None]),
    "a factor that adds axes": lambda g: g.add("Mul", dense(g), ROW[None, None]),
    "another channel axis": lambda g: g.add("Mul", conv(g, data_format="NCHW"), ROW),
    "a reshape across channels": lambda g: g.add(
        "Mul", g.add("Reshape", dense(g), [8, 2]), ROW[:2]
    ),
    "groups": lambda g: g.add("Mul", transposed(g, taken=2), ROW),
    "fed weights": lambda g: g.add("Mul", dense(g, g.feed("w", FLOAT, (4, 4))), ROW),
    "shared weights": shared_weights,
    "a shared product": shared_product,
    "float16": narrow,
}


@pytest.mark.parametrize("name", KEPT_SCALES)
def test_a_scale_stays(name):
    g = Sketch()
    assert ops(g, KEPT_SCALES[name](g))["Mul"] == 1


def test_a_division_stays_if_it_is_by_zero_or_by_the_product():
    g = Sketch()
    assert "RealDiv" in ops(g, g.add("RealDiv", dense(g), [1.0, 0, 2, 3]))
    assert "RealDiv" in ops(g, g.add("RealDiv", ROW, dense(g)))


def test_rounding_by_a_large_addend_stays():
    g = Sketch()
    assert "Sub" in ops(g, g.add("Sub", g.add("AddV2", dense(g), 1.5 * 2**23), 1.5 * 2**23))


@pytest.mark.parametrize(
    "change",
    [{"is_training": True}, {"data_format": "NCHW"}, {"variance": ROW * 0, "epsilon": 0.0}],
)
def test_a_batch_norm_stays(change):
    g = Sketch()
    assert "FusedBatchNormV3" in ops(g, fused_norm(g, conv(g), **change))


def test_a_batch_norm_whose_statistics_are_used_stays():
    g = Sketch()
    norm = fused_norm(g, conv(g))
    assert "FusedBatchNormV3" in ops(g, norm, f"{norm}:1")


def test_names_do_not_grow_along_a_chain_of_folds():
    g = Sketch()
    y = dense(g)
    for _ in range(100):
        y = g.add("AddV2", g.add("Mul", y, 1.01), 0.5)
    function = swept(g, [y], SIMPLIFYING)
    assert ops_of(function) == {"MatMul": 1, "BiasAdd": 1}
    assert max(map(len, function.body.nodes)) < 20
