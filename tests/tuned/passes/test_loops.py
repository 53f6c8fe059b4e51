import numpy as np
import pytest
from networks import Network, assert_near, assert_same_as_plain, labels, steps
from sketches import BOOL, FLOAT, INT, VARIANT, Sketch

from pbconv.graph import FuncRef, ShapeAttr


@pytest.mark.parametrize("order", [1, -1])
def test_an_lstm_step_has_two_kernels_for_its_gates_and_no_product_with_its_input(order):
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
    h = body.add("Neg", h)  # Or else the whole loop would be one kernel.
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
    hoisted, cell = found["TensorListGetItem+MatMul"], found["MatMul+AddV2+BiasAdd"]
    assert hoisted.attrs["kernel"].layer.stages
    assert len(cell.attrs["kernel"].stages) == 1
    assert {"LstmState", "LstmOutput"} <= found.keys()
    assert not {"Sigmoid", "Split", "Less"} & set(labels(model, feeds, ["loop:2"]))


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


def cell(axis=1, state=(4, 4), bias=1.0, ports=(0, 1, 2, 3)):
    net = Network(0, (4, 16) if axis else (16, 4))
    net.gates = net.add("Split", axis, "x", num_split=4)
    forget, admit, candidate, release = (f"{net.gates}:{port}" for port in ports)
    net.forget = net.add("Sigmoid", net.add("AddV2", forget, bias))
    kept = net.add("Mul", net.forget, net.values(*state))
    admitted = net.add("Mul", net.add("Sigmoid", admit), net.add("Tanh", candidate))
    net.add("AddV2", kept, admitted, name="state")
    net.add("Mul", net.add("Sigmoid", release), net.add("Tanh", "state"), name="y")
    return net


@pytest.mark.parametrize("shift", [-40, 0, 40])
@pytest.mark.parametrize("scale", [1e-9, 1])
def test_a_cell_is_accurate_however_small_its_values(shift, scale):
    net = cell()
    x = net.values(4, 16, scale=scale)
    x[:, :4] = -80
    x[:, 12:] += shift
    assert labels(net.load(), {"x": x}, ["y"]) == ["LstmState", "LstmOutput"]
    found, wanted = (net.load(optimize=flag).run({"x": x}, ["y"])["y"] for flag in (True, False))
    assert wanted.all()
    np.testing.assert_allclose(found, wanted, 1e-5)


@pytest.mark.parametrize(
    "odd",
    [
        {"axis": 0},
        {"state": (4,)},
        {"state": (2, 4, 4)},
        {"bias": [1.0] * 4},
        {"ports": (0, 0, 2, 3)},
    ],
)
def test_other_gates_are_not_taken_for_a_cell(odd):
    net = cell(**odd)
    feeds = {"x": net.values(*net.shape)}
    assert "LstmState" not in labels(assert_same_as_plain(net, feeds, ["y"]), feeds, ["y"])


def test_the_tensors_of_a_cell_can_be_fetched():
    net = cell()
    feeds = {"x": net.values(*net.shape)}
    for inner in (net.forget, f"{net.gates}:2", "state"):
        assert_same_as_plain(net, feeds, ["y", inner])


def summing_loop(step):
    """Over the rows of x, [6, 2, 5]. `step` takes the body, the index, the list and the sum."""
    types = [INT, VARIANT, FLOAT]
    cond, body, main = Sketch(), Sketch(), Sketch()
    i, *_ = map(cond.arg, types)
    test = cond.function("cond", [cond.add("Less", i, 6)], [BOOL])
    i, rows, total = map(body.arg, types)
    results = [body.add("AddV2", i, 1), *step(body, i, rows, total)]
    rows = main.add("TensorListFromTensor", main.feed("x", FLOAT, (6, 2, 5)), -1)
    zeros = np.zeros((2, 5))
    main.add("While", 0, rows, zeros, name="loop", cond=FuncRef("cond"), body=FuncRef("body"))
    functions = test, body.function("body", results, types)
    return main.load(*functions), main.load(*functions, optimize=False)


WEIGHTS = np.random.default_rng(0).normal(size=(10, 5)) / 3


def joined(order, axis=1):
    def step(body, i, rows, total):
        item = body.add("TensorListGetItem", rows, i, -1, element_dtype=FLOAT)
        both = body.add("ConcatV2", *(item, total)[::order], axis)
        product = body.add("MatMul", both, WEIGHTS if axis else WEIGHTS[:5])
        return rows, body.add(
            "Tanh", product if axis else body.add("Slice", product, [1, 0], [2, 5])
        )

    return step


def rewriting_the_list(body, i, rows, total):
    item = body.add("TensorListGetItem", rows, i, -1, element_dtype=FLOAT)
    product = body.add("MatMul", item, WEIGHTS[:5])
    later = body.add("Minimum", body.add("AddV2", i, 1), 5)
    return body.add("TensorListSetItem", rows, later, product), body.add("AddV2", total, product)


def with_a_rounding_bias(body, i, rows, total):
    item = body.add("TensorListGetItem", rows, i, -1, element_dtype=FLOAT)
    terms = body.add("MatMul", total, WEIGHTS[5:]), body.add("MatMul", item, WEIGHTS[:5])
    raised = body.add("AddV2", body.add("AddV2", *terms), 3 * 2.0**22)
    return rows, body.add("Sub", raised, 3 * 2.0**22)


@pytest.mark.parametrize(
    ("step", "is_hoisted"),
    [
        (joined(1), True),
        (joined(-1), False),
        (joined(1, axis=0), False),
        (rewriting_the_list, True),
        (with_a_rounding_bias, True),
    ],
)
def test_a_product_leaves_a_loop_only_with_the_values_that_it_had_inside(step, is_hoisted):
    model, plain = summing_loop(step)
    feeds = {"x": np.random.default_rng(1).normal(size=(6, 2, 5))}
    assert_near(model.run(feeds, "loop:2")["loop:2"], plain.run(feeds, "loop:2")["loop:2"])
    assert ("TensorListGetItem+MatMul" in labels(model, feeds, ["loop:2"])) == is_hoisted


def tf1_recurrence(product="MatMul"):
    net = Network(0, (3, 3))
    _, net.y = net.tf1_loop(
        "loop",
        [0, "x"],
        [4, 1, net.values(3, 3)],
        lambda i, x, limit, *_: net.add("Less", i, limit),
        lambda i, x, _, one, w: [net.add("AddV2", i, one), net.add(product, x, w)],
    )
    return net, {"x": net.values(3, 3)}


def test_a_tf1_loop_runs_as_a_while_only_in_a_network_that_writes_to_no_variable():
    net, feeds = tf1_recurrence()
    assert "Merge" not in labels(assert_same_as_plain(net, feeds, [net.y]), feeds, [net.y])
    variable = net.add("VariableV2", dtype=FLOAT, shape=ShapeAttr((3, 3)))
    stored = [net.add("Assign", variable, net.y)]
    assert "Merge" in labels(assert_same_as_plain(net, feeds, stored), feeds, stored)
    net, feeds = tf1_recurrence("Mul")
    assert "Merge" in labels(assert_same_as_plain(net, feeds, [net.y]), feeds, [net.y])
