import gc

import numpy as np
import pytest
from networks import Network, assert_same_as_plain, labels, layers, remarks
from sketches import FLOAT

from pbconv.base import dtypes
from pbconv.graph import ShapeAttr
from pbconv.tuned import sharing


@pytest.mark.parametrize(
    ("equation", "weights", "is_dense"),
    [
        ("abc,cde->abde", (4, 2, 3), True),
        ("abc,ebc->ae", (5, 4, 4), True),
        ("...c,dc->...d", (5, 4), True),
        ("abc,cde->abed", (4, 2, 3), True),
        ("abc,bd->adc", (4, 5), False),
        ("abc,cd->bad", (4, 5), False),
        ("abc,bcd->abd", (4, 4, 5), False),
        ("abc,cd->ad", (4, 5), False),
        ("abc,cd->ab", (4, 5), False),
        ("abc,cde->abd", (4, 5, 2), False),
        ("abc,cdd->abd", (4, 5, 5), False),
        ("abc,cd->abdd", (4, 5), False),
        ("abb,bd->ad", (4, 5), False),
        ("aac,cd->aad", (4, 5), False),
        ("abc,d->abcd", (5,), False),
    ],
)
def test_only_an_einsum_over_the_last_axes_is_a_dense_layer(equation, weights, is_dense):
    net = Network(0, (4, 4, 4))
    y = net.add("Einsum", "x", net.values(*weights), equation=equation)
    feeds = {"x": net.values(*net.shape)}
    assert bool(layers(assert_same_as_plain(net, feeds, [y]), feeds, [y])) == is_dense


@pytest.mark.parametrize("seed", range(30))
def test_transposed_convolutions(seed):
    net = Network(seed, (2, 1, 1, 3))
    kernel, strides = net.rng.integers(1, 6, 2).tolist(), net.rng.integers(1, 4, 2).tolist()
    attrs = {"strides": (1, *strides, 1), "padding": ["SAME", "VALID", "EXPLICIT"][seed % 3]}
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = (0, 0, *net.rng.integers(0, 4, 4).tolist(), 0, 0)
    sizes, filters = [2, *net.rng.integers(5, 12, 2).tolist(), 2], net.values(*kernel, 2, 3)
    forward = net.add("Conv2D", np.zeros(sizes), filters, **attrs)
    x = net.values(*net.load().spec(forward).shape)
    if seed % 2:
        x[0, 0, -1, 0] = np.inf
    y = net.add("Conv2DBackpropInput", sizes, filters, net.feed("z", FLOAT, x.shape), **attrs)
    assert layers(assert_same_as_plain(net, {"z": x}, [y]), {"z": x}, [y])


@pytest.mark.parametrize("bad", [0, np.inf])
@pytest.mark.parametrize(
    ("op", "channels", "filters"),
    [
        ("Conv2D", 40, (3, 3, 4, 30)),
        ("Conv2D", 40, (2, 3, 20, 6)),
        ("Conv2D", 6, (1, 1, 2, 9)),
        ("DepthwiseConv2dNative", 3, (5, 5, 3, 8)),
    ],
)
def test_groups_keep_their_values_apart(op, channels, filters, bad):
    net = Network(0, (2, 9, 11, channels))
    strides = (1, *[filters[0] % 2 + 1] * 2, 1)
    y = net.add(op, "x", net.values(*filters), strides=strides, padding="SAME")
    y, feeds = net.add("Mul", y, 3.0), {"x": net.values(*net.shape)}
    feeds["x"][0, 4, 4, 1] = bad
    assert labels(assert_same_as_plain(net, feeds, [y]), feeds, [y]) == [f"{op}+Mul"]


def test_what_is_not_tuned_says_why():
    net = Network(0, (1, 8, 8, 4))
    window = {"strides": (1,) * 4, "padding": "SAME"}
    grouped = net.add("Conv2D", "x", net.values(3, 3, 1, 8), **window)
    fed = net.add("Conv2D", grouped, net.feed("w", FLOAT, (1, 1, 8, 4)), **window)
    wide = net.add("Cast", fed, DstT=dtypes.FLOAT64)
    y = net.add("BatchMatMulV2", wide, wide)
    feeds = {"x": net.values(*net.shape)[:, :, :4], "w": net.values(1, 1, 8, 4)}
    net.feed("x", FLOAT, (1, 8, 4, 4))
    assert remarks(assert_same_as_plain(net, feeds, [y]), feeds, [y]) == [
        "not tuned: its depth multiplier is too small to gain",
        "not tuned: its weights are not constant",
        "not tuned: it computes in float64",
    ]


@pytest.mark.parametrize("op", ["_FusedConv2D", "_FusedDepthwiseConv2dNative"])
def test_fused_ops_reach_the_tuned_kernels(op):
    net = Network(0, (1, 8, 8, 4))
    attrs = {
        "strides": (1,) * 4,
        "padding": "SAME",
        "fused_ops": ("BiasAdd", "Relu"),
        "num_args": 1,
    }
    if op == "_FusedConv2D":
        attrs |= {"TArgs": (FLOAT,), "num_host_args": 0}
    filters = net.values(3, 3, 4, 4 if op == "_FusedConv2D" else 1)
    y, feeds = net.add(op, "x", filters, net.values(4), **attrs), {"x": net.values(*net.shape)}
    (label,) = labels(assert_same_as_plain(net, feeds, [y]), feeds, [y])
    assert label.endswith("+Relu")


def test_decayed_channels_keep_their_values_and_make_no_denormal_terms():
    net = Network(0, (3, 40))
    weights = net.positive(40, 4) * np.array([1, 1e-25, 1e-36, 1e-41], "f")
    y, feeds = net.add("MatMul", "x", weights), {"x": net.positive(3, 40)}
    found = net.load().run(feeds, [y])[y]
    np.testing.assert_allclose(found[:, :3], (feeds["x"] @ weights)[:, :3], 1e-6)
    assert not found[:, 3].any()  # As in TensorFlow.
    (layer,) = layers(net.load(), feeds, [y])
    assert layer.product.weights[:, :3].min() > 1e-20


def quantized_layer():
    net = Network(0, (1, 200))
    stored = net.rng.integers(0, 255, (300, 200), np.uint8)
    weights = net.add("Sub", net.add("Cast", stored, DstT=FLOAT), 128.0)
    net.add("Mul", net.add("MatMul", "x", weights, transpose_b=True), 0.01, name="y")
    return net


def test_plans_share_their_prepared_weights_and_free_them():
    gc.collect()
    before, model = len(sharing._entries), quantized_layer().load()
    found = [layers(model, {"x": np.ones((rows, 200))}, ["y"])[0] for rows in (1, 2, 3)]
    assert len({id(layer.product.weights) for layer in found}) == 1
    del model, found
    gc.collect()
    assert len(sharing._entries) == before


def test_shared_weights_follow_their_variable():
    net = Network(0, (1, 200))
    handle = net.add("VarHandleOp", dtype=FLOAT, shape=ShapeAttr((200, 100)))
    assign = net.add("AssignVariableOp", handle, net.feed("w", FLOAT, (200, 100)))
    y = net.add("Mul", net.add("MatMul", "x", net.add("ReadVariableOp", handle, dtype=FLOAT)), 2.0)
    model, weights = net.load(), np.ones((200, 100), "f")
    for value in (1, 2, 3):
        weights[...] = value
        model.run({"w": weights}, [assign])
        assert (model.run({"x": np.ones((1, 200))}, [y])[y] == 400 * value).all()
