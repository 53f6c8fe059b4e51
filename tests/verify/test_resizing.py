"""`edit` must not pass a graph that still has its old sizes."""

from functools import partial

import numpy as np
import pytest
from sketches import BOOL, FLOAT, INT, VARIANT, Sketch

import pbconv
from pbconv import PbconvError
from pbconv.graph import FuncRef

WINDOW = {"strides": (1, 5, 1, 1), "ksize": (1, 5, 1, 1), "padding": "VALID"}


def edited(build, shape=(1, 5, 3), **edits):
    g = Sketch()
    g.add("Identity", build(g, g.feed("x", FLOAT, shape)), name="y")
    return pbconv.edit(g.wire(*loop_functions()), outputs=["y"], **edits)


def loop_functions():
    types = (INT, INT, VARIANT, FLOAT)
    cond, body = Sketch(), Sketch()
    step, count, *_ = map(cond.arg, types)
    yield cond.function("cond", [cond.add("Less", step, count)], [BOOL])
    step, count, rows, total = map(body.arg, types)
    row = body.add("TensorListGetItem", rows, step, -1, element_dtype=FLOAT, name="culprit")
    results = [body.add("AddV2", step, 1), count, rows, body.add("AddV2", total, row)]
    yield body.function("body", results, types)


def summed(g, x, count):
    rows = g.add("TensorListFromTensor", g.add("Transpose", x, [1, 0, 2]), -1)
    functions = {"cond": FuncRef("cond"), "body": FuncRef("body")}
    return g.add("StatelessWhile", 0, count, rows, np.zeros((1, 3)), **functions) + ":3"


def image(g, x):
    return g.add("ExpandDims", x, 2)


def size(g, axis):
    shape = g.const([1, 5, 3], name="elsewhere/Shape")
    picked = g.add("StridedSlice", shape, [axis], [axis + 1], [1], name="culprit")
    return g.add("Cast", picked, DstT=FLOAT)


def features(g, x):
    return g.add("BatchMatMulV2", image(g, x), np.arange(21.0).reshape(3, 7))


def sliced(g, x, begin, end, **masks):
    return g.add("StridedSlice", x, begin, end, [1] * len(begin), name="culprit", **masks)


def pooled(g, x):
    return g.add(
        "MaxPool", image(g, x), **{**WINDOW, "strides": (1, 1, 1, 1), "ksize": (1, 2, 1, 1)}
    )


BAKED = {
    "loop": lambda g, x: summed(g, x, 5),
    "slice": lambda g, x: g.add("Slice", x, [0, 0, 0], [1, 5, 2], name="culprit"),
    "gather": lambda g, x: g.add("GatherV2", x, [4, 3, 2, 1, 0], 1, name="culprit"),
    "flatten": lambda g, x: g.add("Reshape", x, [-1, 15], name="culprit"),
    "regroup": lambda g, x: g.add("Reshape", x, [1, 5, -1], name="culprit"),
    "average": lambda g, x: g.add("AvgPool", image(g, x), name="culprit", **WINDOW),
    "upsample": lambda g, x: g.add("ResizeBilinear", pooled(g, x), [2, 2], name="culprit"),
    "enlarge": lambda g, x: g.add("ResizeBilinear", features(g, x), [11, 2], name="culprit"),
    "tf.shape": lambda g, x: g.add("RealDiv", g.add("Sum", x, 1), size(g, 1)),
    "mean": lambda g, x: g.add("RealDiv", g.add("Neg", g.add("Sum", x, 1)), 5.0, name="culprit"),
    "variance": lambda g, x: g.add("Mul", 1 / 14, g.add("Sum", x, [1, 2]), name="culprit"),
    "mean of shares": lambda g, x: g.add("Sum", g.add("Mul", x, 0.2), 1, name="culprit"),
    "last step": lambda g, x: g.add("GatherV2", x, g.add("Sub", 5, 1), 1, name="culprit"),
    "x[:, 4]": lambda g, x: sliced(g, x, [0, 4], [0, 5], begin_mask=1, end_mask=1),
    "x[..., 2:5, :]": lambda g, x: sliced(g, x, [0, 2, 0], [0, 5, 0], ellipsis_mask=1, end_mask=4),
    "tail": lambda g, x: g.add("Slice", x, [0, 3, 0], [1, 2, 3], name="culprit"),
    "sort": lambda g, x: g.add("TopKV2", g.add("Sum", x, 2), 5, name="culprit"),
    "reverse": lambda g, x: g.add("ReverseSequence", x, [5], seq_dim=1, name="culprit"),
    "unstack": lambda g, x: g.add("Split", 1, x, num_split=5, name="culprit"),
    "fails": lambda g, x: g.add("Reshape", x, [1, 15], name="culprit"),
}
FREE = {
    "loop": lambda g, x: summed(g, x, g.add("GatherV2", g.add("Shape", x), 1, 0)),
    "slice": lambda g, x: g.add("Slice", x, [0, 0, 0], [1, 2, 3]),
    "gather": lambda g, x: g.add("GatherV2", x, [2, 1, 0], 2),
    "rows": lambda g, x: g.add("Reshape", x, [-1, 3]),
    "pool": pooled,
    "sum": lambda g, x: g.add("RealDiv", g.add("Sum", x, 1), 3.0),
    "scaled": lambda g, x: g.add("RealDiv", g.add("Sum", x, 2), 5.0),
    "x[:, -1:]": lambda g, x: sliced(g, x, [0, -1], [0, 0], end_mask=3),
    "x[:, 1:]": lambda g, x: sliced(g, x, [0, 1], [0, 5], end_mask=3),
    "best": lambda g, x: g.add("TopKV2", g.add("Sum", x, 2), 2),
    "preprocess": lambda g, x: g.add("ResizeBilinear", image(g, x), [2, 2]),
    "tf.shape": lambda g, x: g.add("RealDiv", x, size(g, 2)),
}


@pytest.mark.parametrize("steps", [10, None])
@pytest.mark.parametrize("name", BAKED)
def test_a_size_that_is_baked_in_is_refused_by_its_node(name, steps):
    with pytest.raises(PbconvError, match="culprit"):
        edited(BAKED[name], input_shapes={"x": (1, steps, 3)})


@pytest.mark.parametrize("steps", [10, None])
@pytest.mark.parametrize("name", FREE)
def test_a_graph_that_follows_its_input_is_resized(name, steps):
    result = edited(FREE[name], input_shapes={"x": (1, steps, 3)})
    assert result.unverified is None and "only the old sizes" in result.caveats[-1]


def transposed(g, x, steps):
    window = {"strides": (1, 2, 1, 1), "padding": "VALID"}
    weights = np.arange(18.0).reshape(3, 1, 2, 3)
    return g.add("Conv2DBackpropInput", [1, 2 * steps + 1, 1, 2], weights, image(g, x), **window)


def mean(g, x, steps):
    total = g.add("Sum", x, 1, name="mean/Sum")
    count = g.add("GatherV2", g.const([1, steps, 3], name="mean/Shape"), 1, 0)
    return g.add("RealDiv", total, g.add("Cast", count, DstT=FLOAT))


UPDATED = {
    "upsampling": lambda g, x, steps: g.add("ResizeBilinear", features(g, x), [2 * steps, 3]),
    "transposed convolution": transposed,
    "tf.shape": mean,
}


@pytest.mark.parametrize("steps", [9, None])
@pytest.mark.parametrize("name", UPDATED)
def test_an_updated_graph_is_the_one_that_is_built_for_the_new_size(name, steps):
    result = edited(partial(UPDATED[name], steps=5), input_shapes={"x": (1, steps, 3)})
    right = edited(partial(UPDATED[name], steps=9), (1, 9, 3))
    assert result.changes == {"sizes": 1} and "now follow" in result.caveats[-2]
    assert pbconv.compare(right.graph_def, result.graph_def, tolerance=0).agrees


def scaled_by_range(g, x):
    low = g.add("Min", x, [0, 1], name="culprit")
    return g.add("RealDiv", g.add("Sub", x, low), g.add("Sub", g.add("Max", x, [0, 1]), low))


@pytest.mark.parametrize(
    ("build", "old", "new"),
    [
        (lambda g, x: g.add("GatherV2", x, [0], 0, name="culprit"), 1, "?"),
        (scaled_by_range, 1, "?"),
        (scaled_by_range, 4, 1),
    ],
)
def test_a_batch_whose_items_are_dropped_or_mixed_is_refused(build, old, new):
    with pytest.raises(PbconvError, match=r"cannot change the batch size: (culprit|Max)"):
        edited(build, (old, 5000), batch=new)


def test_the_error_of_smaller_weights_covers_for_no_other():
    def build(g, x):
        return g.add("MatMul", g.add("Sub", x, g.add("Mean", x, 0)), np.eye(20) + 0.1)

    with pytest.raises(PbconvError, match="output y"):
        edited(build, (2, 20), batch="?", weights="int8")


def test_a_dynamic_batch_is_fixed_on_whichever_axis_it_is():
    g = Sketch()
    tokens, cache = g.feed("x", FLOAT, (None, 3)), g.feed("cache", FLOAT, (6, None, 3))
    g.add("ConcatV2", g.add("Sum", cache, 0), tokens, 1, name="y")
    result = pbconv.edit(g.wire(), batch=2)
    assert [spec.shape for spec in pbconv.load(result).inputs] == [(2, 3), (6, 2, 3)]


def test_independence_that_is_not_proven_is_said():
    def clipped(g, x):
        return g.add("Maximum", x, g.add("Sub", g.add("Max", x, [0, 1], name="peak"), 1e6))

    assert "peak (Max)" in edited(clipped, (1, 4), batch="?").caveats[-1]
    assert edited(lambda g, x: g.add("Reshape", x, [1, 2, 2]), (1, 4), batch="?").caveats == []
