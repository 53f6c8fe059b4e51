"""No rewrite moves a read of a variable past a write, or takes a written one for a constant."""

import numpy as np
import pytest
from rewrites import assert_valid, function_of, swept
from sketches import FLOAT, Sketch

from pbconv.base import dtypes
from pbconv.formats.graphdef import decode_graph
from pbconv.graph import FuncRef, Ref, ShapeAttr
from pbconv.graph.order import ancestors
from pbconv.passes.idioms.activations import IDIOMS
from pbconv.passes.pipelines import SIMPLIFYING, TO_CHANNELS_LAST
from pbconv.passes.simplify.flatten import flatten
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions

RULES = (*SIMPLIFYING, *TO_CHANNELS_LAST, *IDIOMS)
SHAPE = (1, 2, 2, 2)
OLD = np.arange(8, dtype=np.float32).reshape(SHAPE) - 3
WINDOW = {"strides": (1, 1, 1, 1), "padding": "SAME"}


def with_reference():
    g = Sketch()
    g.add("VariableV2", name="v", dtype=FLOAT, shape=ShapeAttr(SHAPE))
    g.add("Assign", "v", g.feed("x", FLOAT, SHAPE), name="old")
    return g


# A read of v, and what comes after the write. A rule would like to make each pair one node.
PAIRS = {
    "transposes": (
        lambda g: g.add("Transpose", "old", [0, 2, 1, 3]),
        lambda g, read: g.add("Transpose", read, [0, 1, 3, 2], after=["new"]),
    ),
    "a postponed transpose": (
        lambda g: g.add("Transpose", "old", [0, 3, 1, 2]),
        lambda g, read: g.add("Relu", read, after=["new"]),
    ),
    "a scale": (
        lambda g: g.add("Conv2D", "old", np.ones((1, 1, 2, 2)), **WINDOW),
        lambda g, read: g.add("Mul", read, g.const(2.0, after=["new"])),
    ),
    "a swish": (
        lambda g: g.add("Sigmoid", "old"),
        lambda g, read: g.add("Mul", read, "old", after=["new"]),
    ),
    "a padding": (
        lambda g: g.add("Pad", "old", [[0, 0], [1, 1], [1, 1], [0, 0]]),
        lambda g, read: g.add("Conv2D", read, np.ones((1, 1, 2, 2)), after=["new"], **WINDOW),
    ),
    "a copy": (
        lambda g: g.add("Snapshot", "old"),
        lambda g, read: g.add("Neg", read, after=["new"]),
    ),
}


@pytest.mark.parametrize("awaited", [True, False])
@pytest.mark.parametrize("name", PAIRS)
def test_a_reference_is_read_before_the_write_that_follows(name, awaited):
    g = with_reference()
    first, second = PAIRS[name]
    read = first(g)
    g.add("Assign", "old", OLD * -10, name="new", after=[read] if awaited else [])
    y = second(g, read)
    got, wanted = (g.load(optimize=way).run({"x": OLD}, [y])[y] for way in (True, False))
    np.testing.assert_allclose(got, wanted, 1e-6)
    swept(g, [y], RULES)


def rewritten(g, y, *functions):
    function = function_of(decode_graph(g.proto(*functions)), [y])
    rewriter = Rewriter(function, Functions(function.body.functions), keep={y})
    rewriter.run(flatten())
    rewriter.sweep(RULES)
    assert_valid(rewriter.function)
    return rewriter.function.body.nodes


def assert_reads_follow(nodes, write):
    readers = [name for name, node in nodes.items() if Ref("v") in node.inputs and name != write]
    assert readers
    assert all(write in ancestors(nodes, [name]) for name in readers)


def test_a_reference_is_not_read_before_a_write_that_it_waited_for():
    g = with_reference()
    y = g.add("MaxPool", "v", after=["old"], ksize=(1, 1, 2, 2), data_format="NCHW", **WINDOW)
    assert_reads_follow(rewritten(g, y), "old")


def test_an_inlined_call_reads_a_reference_when_the_call_would():
    g, body = with_reference(), Sketch()
    negate = body.function("negate", [body.add("Neg", body.arg(FLOAT))], [FLOAT])
    y = g.add("PartitionedCall", "v", after=["old"], f=FuncRef("negate"), Tout=(FLOAT,))
    assert_reads_follow(rewritten(g, y, negate), "old")


def handle(g, name, **attrs):
    return g.add("VarHandleOp", name=name, dtype=FLOAT, shape=ShapeAttr(()), **attrs)


def test_an_inlined_call_reads_a_resource_when_the_call_would():
    g, body = Sketch(), Sketch()
    value = body.add("ReadVariableOp", body.arg(dtypes.RESOURCE), dtype=FLOAT)
    read = body.function("read", [value], [FLOAT])
    g.add("AssignVariableOp", handle(g, "v"), 1.0, name="write")
    y = g.add("StatefulPartitionedCall", "v", after=["write"], f=FuncRef("read"), Tout=(FLOAT,))
    assert_reads_follow(rewritten(g, y, read), "write")


def test_a_merge_of_references_with_one_live_input_still_gives_a_reference():
    g = with_reference()
    switch = g.add("Switch", 0.0, True)
    sides = [g.add("Identity", f"{switch}:{side}") for side in (0, 1)]
    merged = g.add("RefMerge", *[g.add("RefIdentity", "old", after=[side]) for side in sides])
    y = g.add("Neg", "v", after=[g.add("Assign", merged, OLD * 2)])
    np.testing.assert_array_equal(g.load().run({"x": OLD}, [y])[y], OLD * -2)


@pytest.mark.parametrize(
    "reach",
    [
        lambda g: handle(g, "twin", shared_name="shared"),
        lambda g: g.add("Identity", "v"),
        lambda g: g.add("Switch", "v", g.add("IsNan", "x")),
        lambda g: g.add("Reshape", g.add("ExpandDims", "v", 0), np.zeros(0, int)),
    ],
)
def test_a_variable_is_not_settled_if_a_write_can_reach_it(reach):
    g = Sketch()
    g.add("AssignVariableOp", handle(g, "v", shared_name="shared"), 1.0, name="init")
    g.add("ReadVariableOp", "v", dtype=FLOAT, name="start", after=["init"])
    g.feed("x", FLOAT)
    write = g.add("AssignAddVariableOp", reach(g), "x")
    y = g.add("ReadVariableOp", "v", dtype=FLOAT, after=[write])
    model = g.load()
    model.run({}, ["start"])
    assert [model.run({"x": 2}, [y])[y] for _ in range(3)] == [3, 5, 7]
