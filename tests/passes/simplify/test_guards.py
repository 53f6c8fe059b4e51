"""Where folding, cleaning up and the layout rules must not fire, beside where they do."""

import numpy as np
import pytest
from rewrites import function_of, ops_of, swept
from sketches import BOOL, FLOAT, INT, Sketch

import pbconv
from pbconv.base import limits
from pbconv.base.errors import TimeUpError
from pbconv.graph import AttrParameter, FuncRef, Graph, ShapeAttr
from pbconv.passes.pipelines import SIMPLIFYING, TO_CHANNELS_LAST
from pbconv.passes.simplify import folding
from pbconv.passes.simplify.cleanup import merge_duplicates
from pbconv.passes.simplify.flatten import flatten
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions

RULES = (*SIMPLIFYING, folding.expand_weights, *TO_CHANNELS_LAST, merge_duplicates)


def noise(g, shape=None):
    return g.add("RandomUniform", shape or g.add("Shape", "x"), dtype=FLOAT, seed=1, seed2=2)


def dropout(g, keep=1.0, shape=None):
    return g.add("Mul", "x", g.add("Floor", g.add("AddV2", keep, noise(g, shape))))


def optional(g, default):
    dtype = BOOL if isinstance(default, bool) else FLOAT
    shape = ShapeAttr(np.shape(default))
    return g.add("PlaceholderWithDefault", default, name="optional", dtype=dtype, shape=shape)


def turned(g, x="x", order=(0, 2, 1)):
    return g.add("Transpose", x, order)


# By name: a graph on x, float32[?,3,3], and the op that goes or stays.
GONE = {
    "a neutral factor": (lambda g: g.add("Mul", [[1.0]], "x"), "Mul"),
    "an idle dropout": (dropout, "RandomUniform"),
    "transposes that cancel": (lambda g: turned(g, turned(g)), "Transpose"),
    "and with an op between": (lambda g: turned(g, g.add("Relu", turned(g))), "Transpose"),
    "a cast to the same type": (lambda g: g.add("Cast", "x", DstT=FLOAT), "Cast"),
    "a small selection": (lambda g: g.add("Where", np.arange(100) > 3), "Where"),
    "work on constants": (lambda g: g.add("Exp", np.ones(100)), "Exp"),
}
KEPT = {
    "a neutral factor that adds axes": (lambda g: g.add("Mul", [[[[1.0]]]], "x"), "Mul"),
    "zero minus x": (lambda g: g.add("Sub", 0.0, "x"), "Sub"),
    "one over x": (lambda g: g.add("RealDiv", 1.0, "x"), "RealDiv"),
    "a dropout that drops": (lambda g: dropout(g, keep=0.5), "RandomUniform"),
    "a mask that adds axes": (lambda g: dropout(g, shape=[2, 1, 3, 3]), "RandomUniform"),
    "a rate that adds axes": (lambda g: dropout(g, keep=[[[[1.0]]]]), "RandomUniform"),
    "a transpose of equal sizes": (turned, "Transpose"),
    "a reshape of a dynamic shape": (lambda g: g.add("Reshape", "x", [-1, 3, 3]), "Reshape"),
    "a tile of a dynamic axis": (lambda g: g.add("Tile", "x", [2, 1, 1]), "Tile"),
    "a cast to another type": (lambda g: g.add("Cast", "x", DstT=INT), "Cast"),
    "noise of a constant shape": (lambda g: noise(g, [3]), "RandomUniform"),
    "a large fill": (lambda g: g.add("Fill", [200, 200], 1.0), "Fill"),
    "a large selection": (lambda g: g.add("Where", np.arange(2000) > 3), "Where"),
}


@pytest.mark.parametrize("name", [*GONE, *KEPT])
def test_an_op_goes_only_if_it_may(name):
    g = Sketch()
    g.feed("x", FLOAT, (None, 3, 3))
    build, op = (GONE | KEPT)[name]
    assert (op in ops_of(swept(g, [build(g)], RULES))) == (name in KEPT)


@pytest.mark.parametrize(
    "between",
    [
        lambda g, x: g.add("Softmax", x),
        lambda g, x: g.add("AddV2", x, "x"),
        lambda g, x: g.add("AddV2", x, turned(g, order=(1, 0, 2))),
        lambda g, x: g.add("Sum", g.add("AddV2", x, np.ones((2, 1, 1, 1))), 0),
        lambda g, x: g.add("ExpandDims", g.add("Sum", x, 1), 1),
        lambda g, x: g.add(
            "Sum", x, g.add("Cast", g.add("IsNan", g.feed("n", FLOAT)), DstT=INT), keep_dims=True
        ),
    ],
)
def test_a_transpose_is_not_postponed_past_an_op_that_minds_it(between):
    g = Sketch()
    x = turned(g, g.feed("x", FLOAT, (3, 3, 3)))
    assert ops_of(swept(g, [turned(g, between(g, x))], RULES))["Transpose"] >= 2


def test_only_pure_nodes_with_the_same_attrs_and_values_are_merged():
    g = Sketch()
    g.feed("x", FLOAT, (3,))
    leaks = [g.add("LeakyRelu", "x", alpha=alpha) for alpha in (0.1, 0.1, 0.2)]
    quotients = [g.add("RealDiv", "x", zero) for zero in (0.0, 0.0, -0.0)]
    found = ops_of(swept(g, [*leaks, *quotients, noise(g), noise(g)], RULES))
    assert found == {"LeakyRelu": 2, "RealDiv": 2, "RandomUniform": 2}


@pytest.mark.parametrize(
    ("default", "fed", "use"),
    [
        (1.0, 2.0, lambda g, given: g.add("Mul", "x", given)),
        (2.0, 3.0, lambda g, given: g.add("Mul", "x", g.add("Neg", given))),
        (2.0, 3.0, lambda g, given: g.add("Mul", g.add("MatMul", "x", np.eye(3)), given)),
        (False, True, lambda g, given: g.add("Merge", *branches(g, given))),
    ],
)
def test_an_optional_input_is_not_taken_for_its_default(default, fed, use):
    g = Sketch()
    g.feed("x", FLOAT, (3, 3))
    swept(g, [use(g, optional(g, default))], RULES, feeds={"optional": fed})


def branches(g, condition):
    switch = g.add("Switch", "x", condition)
    return g.add("Neg", switch), g.add("Exp", f"{switch}:1")


@pytest.mark.parametrize(
    "other",
    [
        lambda g: g.add("Gather", np.ones(100), np.arange(200)),
        lambda g: g.add("Neg", g.stored("huge", [2**40], FLOAT, float_val=[1])),
    ],
)
def test_a_fold_that_fails_is_left_for_a_run_that_reaches_it(other):
    g = Sketch()
    switch = g.add("Switch", g.feed("x", FLOAT, (3,)), g.feed("c", BOOL))
    taken, before = g.add("Identity", f"{switch}:1"), set(g.nodes)
    failing = g.add("Sum", other(g), 0)
    for name in g.nodes.keys() - before:
        g.nodes[name] = g.nodes[name].replace(controls=(taken,))
    g.add("Merge", switch, failing, name="y")
    assert g.load().run({"x": [1, 2, 3], "c": False}, ["y"])["y"].tolist() == [1, 2, 3]


def rewriter_of(g, y):
    return Rewriter(function_of(g, [y]), Functions({}))


def test_folding_keeps_to_the_size_of_a_tensor():
    g = Sketch()
    y = np.ones(4)
    for _ in range(6):
        y = g.add("Tile", y, [4])
    with limits.applied(limits.Limits(tensor_bytes=2**10)):
        (rewriter := rewriter_of(g, y)).sweep(RULES)
    assert ops_of(rewriter.function) == {"Tile": 3}


def test_a_sweep_keeps_to_the_timeout():
    g = Sketch()
    rewriter = rewriter_of(g, g.add("Exp", np.ones(100)))
    assert not rewriter.inferred.problems
    with pytest.raises(TimeUpError), limits.applied(limits.Limits(timeout=1e-9)):
        rewriter.sweep(RULES)


def test_folding_does_not_hide_a_bug(monkeypatch):
    g = Sketch()
    monkeypatch.setattr(folding, "evaluate", lambda *_: {}["bug"])
    with pytest.raises(KeyError):
        rewriter_of(g, g.add("Exp", np.ones(100))).sweep(RULES)


def repeated(g, *shape):
    return g.stored(f"repeated{len(g.nodes)}", shape, FLOAT, float_val=[1])


def doubled(g, op, start):
    value = g.const(start)
    for _ in range(18):
        value = g.add("ConcatV2", value, value, 0) if op == "ConcatV2" else g.add(op, value, value)
    return value


def many_uses(g):
    shared = g.const(np.random.default_rng(0).random(4000))
    return g.add("AddN", *[g.add("Mul", g.add("Mul", shared, n + 2.0), "x") for n in range(40)])


INFLATING = {
    "one value for a tensor": lambda g: g.add("Neg", repeated(g, 500, 500)),
    "one value for weights": lambda g: g.add(
        "Mul", g.add("MatMul", g.feed("v", FLOAT, (1, 500)), repeated(g, 500, 500)), 2.0
    ),
    "many small fills": lambda g: g.add(
        "AddN", *[g.add("Mul", g.add("Fill", [8000], n + 2.0), "x") for n in range(40)]
    ),
    "doubling": lambda g: doubled(g, "ConcatV2", [1.0]),
    "doubling a string": lambda g: doubled(g, "StringJoin", np.array(b"text", object)),
    "many uses of one constant": many_uses,
}


@pytest.mark.parametrize("name", INFLATING)
def test_optimize_does_not_inflate_a_file(name):
    g = Sketch()
    g.feed("x", FLOAT)
    y = INFLATING[name](g)
    assert pbconv.optimize(g.wire(), outputs=[y]).graph_def.ByteSize() < len(g.wire()) + 2**17


def test_optimize_folds_large_weights_that_take_the_place_of_others():
    g = Sketch()
    weights = g.add("Transpose", np.random.default_rng(0).random((300, 300)), [1, 0])
    y = g.add("Mul", g.add("MatMul", g.feed("x", FLOAT, (1, 300)), weights), 2.0)
    written = pbconv.optimize(g.wire(), outputs=[y]).graph_def
    assert not {node.op for node in written.node} & {"Transpose", "Mul"}


def test_a_merge_whose_other_side_is_dead_keeps_both_outputs():
    g = Sketch()
    g.feed("x", FLOAT, (3,))
    g.add("Merge", *branches(g, True), name="y")
    model = pbconv.load(pbconv.optimize(g.wire(), outputs=["y:0", "y:1"]).graph_def)
    assert model.run({"x": [0, 0, 0]}, ["y:1"])["y:1"] == 1


@pytest.mark.parametrize(("outputs", "stays"), [(["y:0"], False), (["y:0", "y:1"], True)])
def test_a_merge_of_references_stays_if_its_index_is_used(outputs, stays):
    g = Sketch()
    variable = g.add("VariableV2", dtype=FLOAT, shape=ShapeAttr((3,)))
    g.feed("x", FLOAT, (3,))
    sides = [g.add("RefIdentity", variable, after=[side]) for side in branches(g, True)]
    g.add("RefMerge", *sides, name="y")
    function = function_of(g, outputs)
    rewriter = Rewriter(function, Functions({}))
    rewriter.run(flatten())
    assert ("RefMerge" in ops_of(rewriter.function)) == stays


def test_nodes_are_not_merged_whose_functions_have_other_attrs():
    body = Sketch()
    total = body.add("AddV2", body.arg(FLOAT), body.arg(FLOAT))
    leaky = body.add("LeakyRelu", total, alpha=AttrParameter("alpha"))
    reducer = body.function("reducer", [leaky], [FLOAT], alpha=0.5)
    g = Sketch()
    g.feed("x", FLOAT, (3,))
    attrs = {"dimensions_to_reduce": (0,)}
    outputs = [
        g.add("XlaReduce", "x", 0.0, reducer=FuncRef("reducer", {"alpha": slope}), **attrs)
        for slope in (0.1, 0.2)
    ]
    graph = Graph(g.nodes, functions={"reducer": reducer}, producer=2000)
    found = swept(graph, outputs, RULES, feeds={"x": [-1, -2, -3]})
    assert ops_of(found)["XlaReduce"] == 2
