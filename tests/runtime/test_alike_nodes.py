"""Nodes with the same attrs share the work of each stage, but never a fault or a state."""

import numpy as np
import pytest
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.formats.graphdef import decode_graph
from pbconv.graph.attrs import ShapeAttr


def test_attrs_are_shared_only_if_they_are_equal_and_hold_no_weights():
    g = Sketch()
    x = g.feed("x", FLOAT, (2,))
    slopes = [g.add("LeakyRelu", x, T=FLOAT, alpha=alpha) for alpha in (0.0, 0.0, -0.0)]
    weights = [g.const(np.ones((3, 3))) for _ in range(2)]
    nodes = decode_graph(g.proto()).nodes
    first, same, other = (nodes[name].attrs for name in slopes)
    assert first is same and first is not other
    assert nodes[weights[0]].attrs is not nodes[weights[1]].attrs


def test_each_faulty_node_is_reported_after_a_sound_one_like_it():
    g = Sketch()
    x, n = g.feed("x", FLOAT, (2,)), g.feed("n", INT, (2,))
    longer = g.feed("longer", FLOAT, (3,))
    g.add("AddV2", x, x, T=FLOAT)
    for name, inputs in {"few": [x], "mixed": [x, n], "unfit": [x, longer]}.items():
        for copy in "12":
            g.add("AddV2", *inputs, name=name + copy, T=FLOAT)
    faulty = {found.node for found in pbconv.check(g.proto()) if found.severity == "error"}
    assert faulty == {"few1", "few2", "mixed1", "mixed2", "unfit1", "unfit2"}


def test_a_shared_guard_blames_the_node_that_fails():
    g = Sketch()
    x, y = g.feed("x", FLOAT, (None,)), g.feed("y", FLOAT, (None,))
    kept = [g.add("Unique", name, T=FLOAT, out_idx=INT) for name in (x, y)]
    sound = g.add("AddV2", kept[0], kept[0], T=FLOAT)
    g.add("AddV2", sound, kept[1], name="last", T=FLOAT)
    model = pbconv.load(g.proto())
    assert model.run({"x": [1, 2, 2], "y": [1, 1, 2]}, ["last"])["last"].tolist() == [3, 6]
    with pytest.raises(pbconv.PbconvError, match="last"):
        model.run({"x": [1, 2, 2], "y": [1, 2, 3]}, ["last"])


def test_variables_with_the_same_attrs_stay_apart():
    g = Sketch()
    held = [g.add("VariableV2", dtype=FLOAT, shape=ShapeAttr(())) for _ in range(2)]
    writes = [g.add("Assign", name, float(i), T=FLOAT) for i, name in enumerate(held)]
    model = pbconv.load(g.proto())
    model.run({}, writes)
    assert list(model.run({}, held).values()) == [0, 1]
