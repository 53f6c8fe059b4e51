import numpy as np
import pytest
from networks import Network, assert_near, assert_same_as_plain, labels, steps
from sketches import BOOL, FLOAT, INT, VARIANT, Sketch

from pbconv.graph import FuncRef
from pbconv.runtime import planner, threads


@pytest.mark.parametrize("seed", range(60))
def test_random_networks_give_what_they_give_node_by_node(seed, monkeypatch):
    monkeypatch.setattr(planner, "LEAST_SPLIT_VALUES", 0)
    monkeypatch.setattr(threads, "_MOST_PART_VALUES", 2 ** (8 + seed % 7))
    net = Network(seed).grow(9)
    fetches = [net.tensors[-1], *[net.pick(*net.tensors)] * (seed % 2)]
    assert_same_as_plain(net, {"x": net.values(*net.shape)}, fetches, 1e-4)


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
    assert labels(model, feeds, ["y"]) == ["Pad+Conv2D+BiasAdd+AddV2+Relu"]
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


@pytest.mark.parametrize("order", [1, -1])
def test_an_lstm_step_has_one_activation_and_no_product_with_its_input(order):
    rng = np.random.default_rng(0)
    types = [INT, VARIANT, FLOAT, FLOAT]
    cond, body, main = Sketch(), Sketch(), Sketch()
    i, *_ = map(cond.arg, types)
    test = cond.function("cond", [cond.add("Less", i, 6)], [BOOL])
    i, rows, h, c = map(body.arg, types)
    x = body.add("TensorListGetItem", rows, i, -1, element_dtype=FLOAT)
    terms = [body.add("MatMul", v, rng.normal(size=(n, 12))) for v, n in ((x, 5), (h, 3))]
    total = body.add("BiasAdd", body.add("AddV2", *terms[::order]), rng.normal(size=12))
    z = body.add("Split", 1, total, num_split=4)
    kept = body.add("Mul", body.add("Sigmoid", body.add("AddV2", f"{z}:2", 1.0)), c)
    c = body.add("AddV2", kept, body.add("Mul", body.add("Sigmoid", z), body.add("Tanh", f"{z}:1")))
    h = body.add("Mul", body.add("Tanh", c), body.add("Sigmoid", f"{z}:3"))
    step = body.function("body", [body.add("AddV2", i, 1), rows, h, c], types)
    rows = main.add("TensorListFromTensor", main.feed("x", FLOAT, (6, 2, 5)), -1)
    zeros = np.zeros((2, 3))
    main.add(
        "While", 0, rows, zeros, zeros, name="loop", cond=FuncRef("cond"), body=FuncRef("body")
    )

    model, plain = main.load(test, step), main.load(test, step, optimize=False)
    for _ in range(2):
        feeds = {"x": rng.normal(size=(6, 2, 5))}
        assert_near(model.run(feeds, "loop:2")["loop:2"], plain.run(feeds, "loop:2")["loop:2"])
    found = {
        node.attrs["kernel"].label: node
        for node in steps(model, feeds, ["loop:2"])
        if "kernel" in node.attrs
    }
    hoisted, cell = found["TensorListGetItem+MatMul"], found["MatMul+AddV2+BiasAdd+Gates"]
    assert hoisted.attrs["kernel"].layer.stages
    assert len(cell.attrs["kernel"].stages) == 4
    assert not {"Sigmoid", "Less"} & set(labels(model, feeds, ["loop:2"]))


@pytest.mark.parametrize(("start", "limit"), [(0, 5), (3, 100), (7, 2), (-4, 0)])
def test_a_loop_that_only_counts_takes_as_many_steps(start, limit):
    cond, body, main = Sketch(), Sketch(), Sketch()
    i, n = cond.arg(INT), cond.arg(INT)
    both = cond.add("LogicalAnd", cond.add("GreaterEqual", n, i), cond.add("Less", i, 9))
    test = cond.function("cond", [both], [BOOL])
    i, n = body.arg(INT), body.arg(INT)
    step = body.function("body", [body.add("AddV2", i, 1), n], [INT, INT])
    given = main.feed("i", INT), main.feed("n", INT)
    main.add("While", *given, name="loop", cond=FuncRef("cond"), body=FuncRef("body"))
    result = main.load(test, step).run({"i": start, "n": limit}, ["loop"])["loop"]
    assert result == max(start, min(limit + 1, 9))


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
