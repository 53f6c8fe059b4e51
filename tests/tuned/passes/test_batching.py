import numpy as np
import pytest
from networks import Network, assert_same_as_plain, remarks
from sketches import FLOAT

from pbconv.graph import ShapeAttr
from pbconv.runtime import threads
from pbconv.tuned.passes import batching


@pytest.fixture
def heads(monkeypatch):
    """For each plan that is split, the ops of its head. Items run one at a time."""
    found, start = [], threads.SplitPlan.__init__

    def spy(self, plan, *others):
        found.append(
            [getattr(s.node.attrs.get("kernel"), "label", s.node.op) for s in plan.block.steps]
        )
        start(self, plan, *others)

    monkeypatch.setattr(threads.SplitPlan, "__init__", spy)
    monkeypatch.setattr(threads, "_MOST_PART_VALUES", 1)
    monkeypatch.setattr(batching, "LEAST_SPLIT_VALUES", 0)
    monkeypatch.setattr(batching, "_LEAST_WORK_PER_RESULT", 0)
    return found


def sliced(net, x, **masks):
    return net.add("StridedSlice", x, [1, 0], [3, 1], [1, 1], shrink_axis_mask=2, **masks)


def transposed(net, x):
    filters = net.values(2, 2, 3, 4)
    return net.add(
        "Conv2DBackpropInput", [4, 8, 8, 3], filters, x, strides=(1, 2, 2, 1), padding="SAME"
    )


def in_sequences(net, x):
    """Two items make one sequence, with a constant for each place in it."""
    rows = net.add("Reshape", net.conv(x, (1, 1), 4), [2, 32, 4])
    return net.add("Reshape", net.add("AddV2", rows, net.values(32, 4)), [4, 16, 4])


def normalized(net, x, is_training):
    terms = [net.values(4), net.values(4), net.values(4), net.positive(4)]
    return net.add("FusedBatchNormV3", x, *terms, is_training=is_training)


APART = {
    "batch norm": lambda net, x: normalized(net, x, False),
    "transposed convolution": transposed,
    "slice": lambda net, x: sliced(net, x, begin_mask=1, end_mask=1),
    "einsum": lambda net, x: net.add("Einsum", x, x, equation="abcd,aecd->abe"),
    "rows": lambda net, x: net.add("Softmax", net.add("Reshape", x, [-1, 4])),
    "concatenation": lambda net, x: net.add("ConcatV2", x, x, -1),
}
TOGETHER = {
    "sequences": in_sequences,
    "training": lambda net, x: normalized(net, x, True),
    "slice": sliced,
    "diagonal": lambda net, x: net.add("Einsum", x, equation="abcd->aab"),
    "trace": lambda net, x: net.add("Einsum", x, equation="aacd->acd"),
    "pairs": lambda net, x: net.add("Einsum", x, x, equation="abcd,ebcd->ae"),
    "mean": lambda net, x: net.add("Sub", x, net.add("Mean", x, [-4])),
    "scan": lambda net, x: net.add("Cumsum", x, 0),
    "reversal": lambda net, x: net.add("ReverseV2", x, [0]),
    "transpose": lambda net, x: net.add("Transpose", x, [1, 0, 2, 3]),
    "pad": lambda net, x: net.add("Pad", x, [[4, 0], [0, 0], [0, 0], [0, 0]]),
    "concatenation": lambda net, x: net.add("ConcatV2", x, x, 0),
    "split": lambda net, x: net.add("Split", 0, net.add("Reshape", x, [16, 16]), num_split=2),
    "gather": lambda net, x: net.add("GatherV2", x, [3, 2, 1, 0], 0),
    "constant by item": lambda net, x: net.add("Pow", net.add("Abs", x), net.values(4, 1, 1, 1)),
    "layer's constant by item": lambda net, x: net.add("Mul", x, net.values(4, 4, 4, 4)),
    "broadcast": lambda net, x: net.add("AddV2", x, net.add("Max", x, [1, 2, 3])),
    "one vector": lambda net, x: net.add("Softmax", net.add("Reshape", x, [-1])),
}


@pytest.mark.parametrize("name", APART)
def test_items_that_never_meet_are_split_to_the_end(name, heads):
    net = Network(0, (4, 4, 4, 4))
    y = net.add("Softsign", APART[name](net, net.add("Sin", "x")))
    assert_same_as_plain(net, {"x": net.values(*net.shape)}, [y])
    assert heads[0][-1] == "Softsign"


@pytest.mark.parametrize("name", TOGETHER)
def test_a_batch_is_split_only_until_its_items_meet(name, heads):
    net = Network(0, (4, 4, 4, 4))
    y = net.add("Softsign", TOGETHER[name](net, net.add("Sin", "x")))
    feeds = {"x": net.values(*net.shape)}
    model = assert_same_as_plain(net, feeds, [y])
    assert "Sin" in heads[0]
    assert "Softsign" not in heads[0]
    assert "not split: it needs the whole batch at once" in remarks(model, feeds, [y])


def test_the_layers_before_a_tf1_loop_are_split(heads):
    net = Network(0, (4, 4, 4, 4))
    _, y = net.tf1_loop(
        "loop",
        [0, net.conv("x", (3, 3), 4)],
        [3, 1],
        lambda i, x, limit, one: net.add("Less", i, limit),
        lambda i, x, limit, one: [net.add("AddV2", i, one), net.add("Tanh", x)],
    )
    assert_same_as_plain(net, {"x": net.values(*net.shape)}, [y])
    assert heads == [["Conv2D"]]


def test_a_side_effect_happens_once(heads):
    net = Network(0, (4, 4))
    counter = net.add("VarHandleOp", dtype=FLOAT, shape=ShapeAttr(()))
    start, step = (net.add(op, counter, 1.0) for op in ("AssignVariableOp", "AssignAddVariableOp"))
    y = net.add(
        "Mul", net.add("Sin", "x"), net.add("ReadVariableOp", counter, dtype=FLOAT, after=[step])
    )
    model = net.load()
    model.run({}, [start])
    for count in (2, 3):
        np.testing.assert_allclose(
            model.run({"x": np.ones((4, 4))}, [y])[y], np.sin(1) * count, 1e-6
        )
    assert heads[0] == ["Sin"]
