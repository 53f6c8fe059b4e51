import math

import numpy as np
import pytest
from sketches import BOOL, FLOAT, INT, Sketch, float_function

import pbconv
from pbconv import PbconvError
from pbconv.api.freeze import frozen_part
from pbconv.graph import ShapeAttr
from pbconv.loading.opening import open_model
from pbconv.model.parts import part_of
from pbconv.verify.verifier import Disagreement, verify


def part(sketch, *functions, **options):
    return part_of(open_model(sketch.wire(*functions)), **options)


def scaled():
    g = Sketch()
    rate = g.add("PlaceholderWithDefault", 2.0, name="rate", shape=ShapeAttr(()))
    product = g.add("Mul", g.feed("x", FLOAT, (None, 4)), rate)
    g.add("SelectV2", g.feed("flag", BOOL), g.add("Neg", product), product, name="y")
    return g


def right(x, flag, rate=2):
    return x * rate * (-1 if flag else 1)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x, **rest: right(np.abs(x), **rest),
        lambda x, **rest: right(np.clip(x, -20, 20), **rest),
        lambda x, **rest: right(x[:1], **rest),
        lambda x, flag, **rest: right(x, False, **rest),
        lambda x, flag, **_: right(x, flag),
        lambda x, flag, rate=3: right(x, flag, rate),
    ],
    ids=["signs", "scale", "sizes", "boolean", "optional fed", "optional unfed"],
)
def test_a_candidate_that_is_wrong_for_some_inputs_is_refused(wrong):
    with pytest.raises(Disagreement, match="output y") as caught:
        verify(part(scaled()), lambda feeds: [wrong(**feeds)])
    assert caught.value.output == "y" and "x" in caught.value.feeds


def test_what_was_tried_is_said():
    found = verify(part(scaled()), lambda feeds: [right(**feeds)])
    assert (found.unverified, found.caveats) == (None, [])
    assert found.tried == [
        "values from 0 to 1",
        "both signs in x [2,4]",
        "large values of both signs",
        "flag true",
        "rate fed",
    ]


def test_a_costly_model_is_run_twice(monkeypatch):
    monkeypatch.setattr("pbconv.verify.verifier._COSTLY", 10)
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT, (None, 4)), name="y")
    found = verify(part(g), lambda feeds: [-feeds["x"]])
    assert found.tried == ["values from 0 to 1", "large values of both signs in x [2,4]"]


def test_lossy_weights_report_their_error():
    def lossy(feeds):
        return [right(**feeds) * np.float32(1.02)]

    assert verify(part(scaled()), lossy, tolerance=math.inf).error == pytest.approx(0.02, 1e-3)
    with pytest.raises(Disagreement):
        verify(part(scaled()), lossy, tolerance=0.01)


def test_an_unreached_branch_is_named():
    functions = [float_function(op, lambda b, x, op=op: b.add(op, x)) for op in ("Neg", "Square")]
    functions[0].name, functions[1].name = "rare", "usual"
    for limit, caveats in ((1e6, ["no input reached the then branch of y"]), (-0.5, [])):
        g = Sketch()
        x = g.feed("x", FLOAT)
        g.choose(g.add("Greater", x, limit), x, "rare", "usual", name="y")
        assert pbconv.optimize(g.wire(*functions)).caveats == caveats

    g = Sketch()
    switch = g.add("Switch", g.feed("x", FLOAT), g.add("Greater", "x", 1e6))
    g.add("Merge", g.add("Neg", switch), g.add("Exp", f"{switch}:1", name="rare"), name="y")
    assert pbconv.optimize(g.wire()).caveats == ["no input reached the branch from rare into y"]


def test_outputs_that_say_nothing_are_named():
    g = Sketch()
    g.add("Neg", 1.0, name="fixed")
    g.add("Greater", g.feed("x", FLOAT), 1e6, name="flat")
    assert pbconv.optimize(g.wire(), outputs=["fixed", "flat"]).caveats == [
        "fixed depends on no input",
        "flat was the same for every input that was tried",
    ]


def test_inputs_outside_the_domain_do_not_count():
    g = Sketch()
    g.add("Relu", g.add("Sqrt", g.feed("x", FLOAT, (8,))), name="y")
    found = verify(part(g), lambda feeds: [np.sqrt(np.abs(feeds["x"]))])
    assert (found.unverified, found.tried) == (None, ["values from 0 to 1"])
    assert "both signs" in found.caveats[0]


def test_a_graph_that_cannot_run_is_not_written():
    g = Sketch()
    g.add("MatMul", g.feed("x", FLOAT, (1, 3)), np.ones((4, 2)), name="y")
    with pytest.raises(PbconvError, match="cannot run on any input"):
        pbconv.optimize(g.wire())
    g = Sketch()
    weight = g.add("VariableV2", name="w", dtype=FLOAT, shape=ShapeAttr(()))
    g.add("Mul", g.feed("x", FLOAT), weight, name="y")
    with pytest.raises(PbconvError, match="nothing gives w"):
        pbconv.optimize(g.wire())
    g = Sketch()
    g.add("GatherV2", [1.0, 2.0], g.feed("i", INT), 0, name="y")
    with pytest.raises(PbconvError, match="nothing is written"):
        pbconv.optimize(g.wire(), feeds={"i": 5})


@pytest.mark.parametrize("rewrite", [pbconv.optimize, pbconv.freeze])
def test_an_optional_switch_keeps_both_branches(rewrite):
    g = Sketch()
    flag = g.add("PlaceholderWithDefault", False, name="flag", shape=ShapeAttr(()))
    switch = g.add("Switch", g.feed("x", FLOAT), flag)
    g.add("Merge", g.add("Neg", switch), g.add("Square", f"{switch}:1"), name="y")
    for inputs in (None, ["x", "flag"]):
        result = rewrite(g.wire(), inputs=inputs)
        model = pbconv.load(result.graph_def)
        assert [model.run({"x": 3, **more})["y"] for more in ({}, {"flag": True})] == [-3, 9]
        assert result.tried[-1] == "flag true" and not result.caveats


def test_an_export_has_the_ends_that_it_is_given():
    g = scaled()
    g.const([1.0, 2.0], name="idle")
    opened = open_model(g.wire())
    given = ["idle:0", "flag", "x"]
    found = frozen_part(opened, inputs=given, outputs=["y", "x"], input_shapes={"x": (3, None)})
    assert [(end.name, end.shape) for end in found.inputs] == list(zip(given, [(2,), (), (3, 4)]))
    nodes = found.function.body.nodes
    assert [nodes[end.new.node].op for end in found.inputs] == ["Placeholder"] * 3
    assert [str(ref) for ref in found.function.results] == ["y", "x"]
    assert "PlaceholderWithDefault" not in {node.op for node in nodes.values()}
    found = frozen_part(opened, inputs=["rate"], outputs=["y"])
    assert [end.name for end in found.inputs] == ["rate", "x", "flag"]
    with pytest.raises(PbconvError, match="cannot be"):
        frozen_part(opened, outputs=["y"], input_shapes={"x": (3, 5)})
