import numpy as np
import pytest
from networks import Network, assert_same_as_plain, eager_bands, hands, labels, layers

from pbconv.base import crew
from pbconv.tuned import bands
from pbconv.tuned.chains import Chain
from pbconv.tuned.stages import Role

DEPTHWISE = "DepthwiseConv2dNative"


@pytest.fixture
def cuts(monkeypatch):
    """The axis of each layer that is made in bands."""
    found, joined = [], bands.joined
    monkeypatch.setattr(bands, "joined", lambda *args: found.append(args[1]) or joined(*args))
    with eager_bands():
        yield found


def check(net, *fetches):
    feeds = {"x": net.values(*net.shape)}
    return assert_same_as_plain(net, feeds, fetches), feeds, fetches


def pool(net, x, op="MaxPool", size=3, stride=2, padding="SAME"):
    window = {"ksize": (1, size, size, 1), "strides": (1, stride, stride, 1), "padding": padding}
    return net.add(op, x, **window)


def transposed(net, size, stride, padding):
    batch, height, width, channels = net.shape
    spare = 0 if padding == "SAME" else size - 1
    sizes = [batch, height * stride + spare - net.pick(0, stride - 1), width * stride + spare, 5]
    attrs = {"strides": (1, stride, stride, 1), "padding": padding}
    return net.add("Conv2DBackpropInput", sizes, net.values(size, size, 5, channels), "x", **attrs)


def sliding(net, kind):
    pick = net.pick
    size, stride, padding = pick(2, 3, 5), pick(1, 2, 3), pick("SAME", "VALID")
    if kind.endswith("Pool"):
        return pool(net, "x", kind, size, stride, padding)
    if kind == "transposed":
        return transposed(net, size, stride, padding)
    attrs = {"padding": padding, "strides": (1, stride, stride, 1)}
    if stride == 1:
        attrs["dilations"] = (1, pick(1, 2), 1, 1)
    taken, made = {"Conv2D": (8, 6), DEPTHWISE: (8, 1), "grouped": (2, 12)}[kind]
    op = DEPTHWISE if kind == DEPTHWISE else "Conv2D"
    return net.add(op, "x", net.values(size, pick(1, 3), taken, made), **attrs)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "kind", ["Conv2D", DEPTHWISE, "grouped", "transposed", "MaxPool", "AvgPool"]
)
def test_windows_in_bands(kind, seed, cuts):
    net = Network(seed, (1, 17 + seed, 9, 8))
    check(net, net.add("Relu", sliding(net, kind)))
    assert 1 in cuts


def test_a_signal_is_cut_along_its_width(cuts):
    net = Network(0, (1, 1, 99, 8))
    check(net, net.conv("x", (1, 5), 8, stride=2))
    assert cuts == [2]


def test_an_image_of_a_batch_is_cut_again(cuts):
    net = Network(0, (2, 12, 9, 8))
    check(net, net.conv("x", (3, 3), 8))
    assert cuts[0] == 0 and 1 in cuts


@pytest.mark.parametrize("operand", [(1, 12, 9, 8), (1, 1, 1, 8), (12, 1, 1), (9, 8), ()])
def test_each_band_gets_its_part_of_an_operand(operand, cuts):
    net = Network(0, (1, 12, 9, 8))
    other = net.feed("other", net.nodes["x"].attrs["dtype"], operand)
    y = net.add("Mul", net.conv("x", (3, 3), 8), other)
    feeds = {"x": net.values(*net.shape), other: net.values(*operand)}
    assert len(layers(assert_same_as_plain(net, feeds, [y]), feeds, [y])) == 1
    assert 1 in cuts


@pytest.mark.parametrize("guard", ["padding", "constant", "reshape"])
def test_what_is_not_cut(guard, cuts):
    net = Network(0, (1, 12, 9, 8))
    if guard == "padding":
        y = net.conv(
            net.add("Pad", "x", [[0, 0], [4, 0], [0, 0], [0, 0]]), (3, 3), 8, padding="VALID"
        )
    elif guard == "constant":
        y = net.add("AddV2", net.conv("x", (3, 3), 8), net.values(12, 9, 8))
    else:
        y = net.add(
            "Mul", net.add("Reshape", net.conv("x", (3, 3), 8), [1, 9, 96]), net.values(9, 1)
        )
    assert len(layers(*check(net, y))) == 1
    assert not cuts


@pytest.mark.parametrize("stride", [1, 2])
def test_an_inverted_bottleneck_is_one_chain(stride, cuts):
    net = Network(0, (1, 27, 9, 8))
    wide = net.add("Relu6", net.batch_norm(net.conv("x", (1, 1), 24), 24))
    y = net.conv(net.add("Relu6", net.conv(wide, (3, 3), 1, stride, DEPTHWISE)), (1, 1), 8)
    (layer,) = layers(*check(net, y if stride > 1 else net.add("AddV2", y, "x")))
    assert isinstance(layer.product.first.product, Chain)
    assert 1 in cuts


@pytest.mark.parametrize("op", ["MaxPool", "AvgPool"])
def test_a_convolution_and_its_pool_are_one_chain(op, cuts):
    net = Network(0, (1, 27, 9, 8))
    y = pool(net, net.add("Relu", net.conv("x", (3, 3), 8)), op)
    assert labels(*check(net, y)) == [f"Conv2D+Relu+{op}"]


@pytest.mark.parametrize("guard", ["fetched", "operand", "reshape", "overlap"])
def test_what_is_not_chained(guard, cuts):
    net = Network(0, (1, 12, 9, 8))
    first = net.conv("x", (3, 3), 8)
    between = {
        "operand": lambda: net.add("AddV2", first, "x"),
        "reshape": lambda: net.add("Reshape", first, [1, 9, 12, 8]),
    }.get(guard, lambda: first)()
    y = pool(net, between, size=9 if guard == "overlap" else 2)
    assert len(layers(*check(net, y, *([first] if guard == "fetched" else [])))) == 2


@pytest.mark.parametrize("ksize", [(1, 1, 1, 1), (1, 1, 1, 2)])
def test_a_pool_that_may_give_its_input_back_stays_plain(ksize, cuts):
    net = Network(0, (1, 12, 9, 8))
    y = net.add("Neg", net.add("MaxPool", "x", ksize=ksize, strides=ksize, padding="VALID"))
    assert labels(*check(net, y))[0] == "MaxPool"


@pytest.mark.parametrize(("side", "is_shared"), [(224, True), (16, False)])
def test_threads_take_the_bands_of_large_images_only(side, is_shared, monkeypatch):
    seen, share = [], crew.share
    monkeypatch.setattr(crew, "share", lambda jobs: seen.append(crew.hands()) or share(jobs))
    net = Network(0, (1, side, side, 16))
    with hands(2):
        check(net, pool(net, net.add("Relu", net.conv("x", (3, 3), 48))))
    assert (2 in seen) == is_shared


@pytest.mark.parametrize(("shift", "is_last"), [(0.5, True), (1e30, False)])
def test_faint_channels_are_lowered_after_a_moderate_bias(shift, is_last):
    net = Network(0, (1, 12, 9, 8))
    filters = net.values(3, 3, 8, 4) * np.array([1, 1e-30, 1, 1e-30], "f")
    y = net.add("Conv2D", "x", filters, strides=(1, 1, 1, 1), padding="SAME")
    y = net.add("BiasAdd", net.add("Mul", y, net.positive(4)), np.array([0, 0, 1, shift], "f"))
    model, feeds, fetches = check(net, y)
    assert (layers(model, feeds, fetches)[0].stages[-1].role is Role.LOWERING) == is_last
    ours, plain = (found.run(feeds, fetches)[y] for found in (model, net.load(optimize=False)))
    np.testing.assert_allclose(ours[..., 1] * 1e30, plain[..., 1] * 1e30, atol=1e-3)
    np.testing.assert_array_equal(ours[..., 3], np.float32(shift))
