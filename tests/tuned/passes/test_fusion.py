import numpy as np
import pytest
from networks import Network, assert_same_as_plain, labels, layers
from sketches import FLOAT

from pbconv.graph import ShapeAttr


def block():
    net = Network(0, (1, 16, 16, 8))
    net.pad = net.add("Pad", "x", [[0, 0], [1, 1], [1, 1], [0, 0]])
    net.product = net.conv(net.pad, (3, 3), 8, padding="VALID")
    net.normal = net.batch_norm(net.product, 8)
    net.add("Relu", net.add("AddV2", net.normal, "x"), name="y")
    return net


def test_a_residual_block_is_one_step():
    net = block()
    feeds = {"x": net.values(*net.shape)}
    model = assert_same_as_plain(net, feeds, ["y"])
    assert labels(model, feeds, ["y"]) == ["Pad+Conv2D+FusedBatchNorm+AddV2+Relu"]
    assert len(labels(net.load(optimize=False), feeds, ["y"])) == 5


def test_tensors_inside_a_fused_chain_can_be_fetched_and_fed():
    net = block()
    feeds = {"x": net.values(*net.shape)}
    for inner in (net.pad, net.product, net.normal):
        assert_same_as_plain(net, feeds, ["y", inner])
        assert_same_as_plain(net, feeds | {inner: net.values(*net.shape_of(inner))}, ["y"])


def test_a_fed_constant_is_not_folded():
    net = block()
    filters = net.nodes[net.product].inputs[1].node
    feeds = {"x": net.values(*net.shape), filters: np.zeros((3, 3, 8, 8))}
    assert not net.load().run(feeds, [net.product])[net.product].any()


@pytest.mark.parametrize("operand", [(2, 16, 16, 8), (2, 1, 1, 8)])
def test_a_layer_that_joins_late_keeps_its_reshape(operand):
    net = Network(0, (2, 16, 16, 8))
    scaled = net.add("Mul", net.conv("x", (3, 3), 8), net.feed("scale", FLOAT, operand))
    net.add("Reshape", net.batch_norm(scaled, 8), [2, -1], name="y")
    assert_same_as_plain(net, {"x": net.values(*net.shape), "scale": net.values(*operand)}, ["y"])


def test_idioms_are_recognized():
    net = Network(1, (1, 9, 11, 4))
    spread = net.add("SpaceToBatchND", "x", [2, 2], [[2, 3], [2, 3]])
    product = net.add("Conv2D", spread, net.values(3, 3, 4, 4), strides=(1,) * 4, padding="VALID")
    dilated = net.add("BatchToSpaceND", product, [2, 2], [[0, 1], [0, 1]])
    swish = net.add("Mul", net.add("Sigmoid", dilated), dilated)
    gate = net.add("AddV2", net.add("Erf", net.add("RealDiv", swish, 2**0.5)), 1.0)
    y = net.gelu(net.add("Mul", swish, net.add("Mul", gate, 0.5)))
    feeds = {"x": net.values(*net.shape)}
    assert labels(assert_same_as_plain(net, feeds, [y]), feeds, [y]) == ["Conv2D+Swish+Gelu+Gelu"]


def test_a_prelu_is_one_stage_that_keeps_infinities():
    net = Network(0, (1, 2, 3))
    x = np.array([[[-2, 3, 0], [np.inf, -np.inf, np.nan]]], "f")
    product = net.add("Mul", [0.5, -2, 3], "x")
    net.add("Select", net.add("Greater", "x", 0.0), "x", product, name="y")
    assert labels(assert_same_as_plain(net, {"x": x}, ["y"]), {"x": x}, ["y"]) == ["PRelu"]


def test_an_average_is_taken_on_the_narrower_side_of_a_pointwise_convolution():
    net = Network(0, (1, 9, 9, 8))
    pooled = net.add("AvgPool", "x", ksize=(1, 3, 3, 1), strides=(1,) * 4, padding="SAME")
    feeds = {"x": net.values(*net.shape)}
    for made, order in ((4, ["Conv2D", "AvgPool"]), (16, ["AvgPool", "Conv2D"])):
        y = net.conv(pooled, (1, 1), made)
        assert labels(assert_same_as_plain(net, feeds, [y]), feeds, [y]) == order


def image(*shape):
    net = Network(0, shape or (2, 16, 16, 8))
    return net, {"x": net.values(*net.shape)}


def run_both(net, feeds, y):
    return (net.load(optimize=flag).run(feeds, [y])[y] for flag in (True, False))


def test_a_scale_and_a_shift_become_part_of_the_weights_and_the_bias():
    net, feeds = image()
    biased = net.add("BiasAdd", net.conv("x", (1, 1), 8), net.values(8))
    y = net.add("Sub", net.add("Mul", net.batch_norm(biased, 8), 3.0), net.values(8))
    (layer,) = layers(assert_same_as_plain(net, feeds, [y]), feeds, [y])
    assert len(layer.stages) == 1


@pytest.mark.parametrize(
    ("weight", "x", "factor"),
    [(2, 1e-3, -3e38), (1e36, 1e-36, 1e4), (1e-18, 1e30, 1e-30), (1, 1e10, 1e30), (1, 1, np.inf)],
)
def test_a_scale_stays_apart_where_the_weights_or_their_terms_would_leave_the_range(
    weight, x, factor
):
    net = Network(0, (1, 2))
    y = net.add("Mul", net.add("MatMul", "x", [[weight * 1.0], [weight * -0.5]]), factor)
    found, wanted = run_both(net, {"x": np.full((1, 2), x, "f")}, y)
    assert wanted.all()
    np.testing.assert_allclose(found, wanted, 1e-6, equal_nan=False)


@pytest.mark.parametrize("scale", [1.0, 3.0])
def test_a_shift_that_is_there_to_round_is_not_merged_or_moved(scale):
    net, feeds = image()
    raised = net.add("Mul", net.add("AddV2", net.conv("x", (1, 1), 8), 3 * 2.0**22), scale)
    y = net.add("Sub", raised, 3 * 2.0**22 * scale)
    np.testing.assert_array_equal(*run_both(net, feeds, y))


def test_a_scale_with_another_period_than_the_channels_stays_apart():
    net, feeds = image()
    flat = net.add("Reshape", net.conv("x", (1, 1), 8), [2, -1, 16])
    assert_same_as_plain(net, feeds, [net.add("Mul", flat, net.values(16))])


def test_a_batch_norm_subtracts_a_large_mean_before_it_scales():
    net = Network(0, (1, 1, 3, 1))
    y = net.add("FusedBatchNorm", "x", [0.7], [0.0], [1e7], [1.0], is_training=False)
    found, wanted = run_both(net, {"x": 1e7 + np.arange(3.0).reshape(net.shape)}, y)
    np.testing.assert_allclose(found, wanted, 1e-6)


@pytest.mark.parametrize("is_training", [False, True])
def test_a_batch_norm_is_a_layer_unless_its_statistics_are_used(is_training):
    net, feeds = image(3, 20, 9, 8)
    terms = [net.values(8), net.values(8), net.values(8), net.positive(8)]
    norm = net.add("FusedBatchNormV3", "x", *terms, is_training=is_training)
    y = net.add("Relu", net.add("Mul", norm, net.values(8)))
    for fetches, first in (
        ([y], "FusedBatchNormV3+Mul+Relu"),
        ([y, f"{norm}:2"], "FusedBatchNormV3"),
    ):
        assert labels(assert_same_as_plain(net, feeds, fetches), feeds, fetches)[0] == first


@pytest.mark.parametrize("bounds", [(0, 6, -1, 3), (0, 1, 2, 3), (2, 3, 0, 1), (1, -1, 0, 2)])
def test_clamps_in_a_row_are_one(bounds):
    net, feeds = image()
    feeds["x"][0, 0, 0, :3] = np.nan, np.inf, -np.inf
    y = "x"
    for op, bound in zip(["Maximum", "Minimum"] * 2, bounds):
        y = net.add(op, y, float(bound))
    np.testing.assert_array_equal(*run_both(net, feeds, y))
    assert [len(layer.stages) for layer in layers(net.load(), feeds, [y])] == [1]


@pytest.mark.parametrize("slope", [-2, 0, 0.3, 1, 7, np.inf, np.nan])
def test_any_slope_of_a_leaky_relu_keeps_extreme_values(slope):
    net = Network(0, (1, 6))
    y = net.add("LeakyRelu", "x", alpha=float(slope))
    np.testing.assert_array_equal(*run_both(net, {"x": [[-np.inf, -2, 0, 3, np.inf, np.nan]]}, y))


@pytest.mark.parametrize(
    ("cells", "padding", "is_joined"),
    [
        ([[0, 0], [1, 2], [0, 1], [0, 0]], "VALID", True),
        ([[0, 0], [1, 2], [0, 1], [0, 0]], "SAME", False),
        ([[1, 0], [1, 1], [1, 1], [0, 0]], "VALID", False),
        ([[0, 0], [1, 1], [1, 1], [0, 1]], "VALID", False),
    ],
)
def test_only_a_pad_of_height_and_width_joins_a_convolution(cells, padding, is_joined):
    net, feeds = image()
    y = net.conv(net.add("Pad", "x", cells), (3, 3), 4, 2, padding=padding)
    assert ("Pad" not in labels(assert_same_as_plain(net, feeds, [y]), feeds, [y])) == is_joined


@pytest.mark.parametrize(
    ("operand", "is_taken"), [((8,), True), ((16, 8), False), ((2, 16, 16, 8), False)]
)
def test_a_convolution_takes_only_a_stage_that_repeats_with_each_pixel(operand, is_taken):
    net, feeds = image()
    before = net.add("Maximum", net.conv("x", (1, 1), 8), net.values(*operand))
    y = net.conv(before, (3, 3), 8)
    last = layers(assert_same_as_plain(net, feeds, [y]), feeds, [y])[-1]
    assert bool(last.product.before) == is_taken


@pytest.mark.parametrize(
    ("pool", "conv"),
    [
        ({"strides": (1, 2, 2, 1)}, {}),
        ({"padding": "VALID"}, {}),
        ({}, {"stride": 2}),
        ({}, {"kernel": (3, 3)}),
        ({}, {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 1, 1, 1, 1, 0, 0)}),
    ],
)
def test_an_average_stays_first_unless_both_keep_the_size(pool, conv):
    net, feeds = image()
    window = {"ksize": (1, 3, 3, 1), "strides": (1,) * 4, "padding": "SAME"} | pool
    y = net.conv(net.add("AvgPool", "x", **window), **{"kernel": (1, 1), "made": 2} | conv)
    assert labels(assert_same_as_plain(net, feeds, [y]), feeds, [y]) == ["AvgPool", "Conv2D"]


def test_a_variable_is_read_when_its_user_runs():
    net, feeds = image()
    reference = net.add("VariableV2", dtype=FLOAT, shape=ShapeAttr(net.shape))
    first = net.add("Assign", reference, "x")
    early = net.add("Relu", reference, after=[first])
    second = net.add("Assign", reference, net.add("Neg", early), after=[early])
    y = net.add("Tanh", early, after=[second])
    np.testing.assert_allclose(net.load().run(feeds, [y])[y], np.tanh(feeds["x"].clip(0)), 1e-6)


@pytest.mark.parametrize("op", ["Args", "Vars", "VarsPerChannel"])
@pytest.mark.parametrize(("low", "high"), [(0.0, 6.0), (-1.3, 2.1), (0.5, 2.0), (0.0, 0.0)])
def test_fake_quantization_rounds_as_the_plain_kernel_does(op, low, high):
    net, feeds = image()
    feeds["x"][0, :, :, 0] = np.arange(256).reshape(16, 16) * (high - low) / 510
    if op == "Args":
        y = net.add(f"FakeQuantWithMinMax{op}", "x", min=low, max=high or 1.0, narrow_range=True)
    else:
        spread = net.positive(8) if op == "VarsPerChannel" else 1
        y = net.add(f"FakeQuantWithMinMax{op}", "x", low * spread, high * spread)
    np.testing.assert_array_equal(*run_both(net, feeds, y))
    assert bool(layers(net.load(), feeds, [y])) == (op == "Args" or low < high)
