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
from pbconv.verify.trials import Trials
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
    result = pbconv.optimize(g.wire(), outputs=["fixed", "flat"])
    assert result.caveats == ["fixed depends on no input"]
    assert result.unverified.startswith("flat was the same, or empty, for every input")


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


def detector():
    """It finds nothing in generated inputs."""
    g = Sketch()
    x = g.feed("x", FLOAT, (None, 4))
    g.add("Relu", g.add("Sub", x, 1000.0), name="scores")
    g.add("Where", g.add("Greater", x, 1000.0), name="boxes")
    g.add("Shape", x, name="size")
    return g.wire()


def test_an_output_that_never_varies_is_not_verified():
    assert pbconv.optimize(detector()).unverified.startswith("scores, boxes was the same, or empty")
    assert "all zeros" in pbconv.optimize(detector(), feeds={"x": np.ones((1, 4))}).unverified
    assert pbconv.optimize(detector(), feeds={"x": [[0, 2000, 0, 0]]}).unverified is None


def test_a_stub_is_not_verified():
    g = Sketch()
    g.call("zeros", g.feed("x", FLOAT, (4,)), name="y")
    stub = float_function("zeros", lambda body, _: body.const(np.zeros(4)))
    assert "stub" in pbconv.freeze(g.wire(stub)).unverified


def test_the_items_of_a_batch_differ_in_scale_offset_and_length():
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT, (4, 500)), name="y")
    g.add("Neg", g.feed("mask", INT, (4, 500)), name="z")
    seen = []
    verify(part(g), lambda feeds: seen.append(feeds) or [-feeds["x"], -feeds["mask"]])
    for feeds in seen:
        x, mask = feeds["x"], feeds["mask"]
        assert np.ptp(x[0]) > 1.9 * np.ptp(x[1:], axis=1).max()
        assert (x[1:].min(axis=1) > x.min() + 0.04 * np.ptp(x)).all()
        assert len({np.flatnonzero(row).max(initial=0) for row in mask}) > 2


def test_an_endless_loop_is_given_up(monkeypatch):
    monkeypatch.setattr("pbconv.verify.coverage._MOST_STEPS", 50)
    g = Sketch()
    x = g.feed("x", FLOAT)
    g.tf1_loop("loop", [x], [g.const(5.0)], lambda x, n: g.add("Less", x, n), lambda x, _: [x])
    unverified = pbconv.optimize(g.wire()).unverified
    assert "took 50 steps" in unverified and unverified.endswith("Give real inputs with --feed")


def test_a_loop_may_step_through_an_input_but_not_double_it_for_ever(monkeypatch):
    monkeypatch.setattr("pbconv.verify.coverage._MOST_STEPS", 50)
    monkeypatch.setattr("pbconv.verify.coverage._MOST_VALUES", 2**16)

    def unverified(step):
        g = Sketch()
        starts = [g.const(0), g.feed("x", FLOAT, (100,))]
        g.tf1_loop(
            "loop",
            starts,
            [g.const(100), g.const(1), g.const(0)],
            lambda i, x, n, *_: g.add("Less", i, n),
            lambda i, x, n, one, zero: [g.add("AddV2", i, one), step(g, x, zero)],
        )
        whole = part(g)
        return verify(whole, whole.expected).unverified

    assert unverified(lambda g, x, _: g.add("Neg", x)) is None
    assert "grew to" in unverified(lambda g, x, axis: g.add("ConcatV2", x, x, axis))


def test_items_that_affect_each_other_are_tried_in_numbers():
    g = Sketch()
    g.add("Cumsum", g.feed("x", FLOAT, (None, 2)), 0, name="y")

    def of_neighbours(feeds):
        return [(x := feeds["x"]) + np.concatenate([0 * x[:1], x[:-1]])]

    with pytest.raises(Disagreement, match=r"x \[19,2\]"):
        verify(part(g), of_neighbours)


@pytest.mark.parametrize(("shape", "helps"), [((2,), False), ((None,), True)])
def test_a_refusal_says_which_flag_could_help(shape, helps):
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT, shape), name="y")
    with pytest.raises(Disagreement, match=r"Generated inputs: x \[.*--feed") as caught:
        verify(part(g), lambda feeds: [feeds["x"]])
    assert ("--input-shape" in str(caught.value)) == helps


def shapes_tried(g, **options):
    seen = []
    original = part(g, **options)

    def candidate(feeds):
        seen.append([x.shape for x in feeds.values()])
        return original.expected(feeds)

    assert verify(original, candidate).unverified is None
    return seen


def test_generated_sizes_leave_no_result_empty():
    g = Sketch()
    window = {"strides": (1, 320, 1, 1), "padding": "VALID"}
    g.add("Conv2D", g.feed("x", FLOAT, (None, None, 1, 1)), np.ones((400, 1, 1, 2)), **window)
    assert [shapes[0][:2] for shapes in shapes_tried(g)] == [(1, 400), (2, 801), (1, 400)]


def test_a_sound_is_long_enough_for_a_count_of_frames_that_is_clipped_at_zero():
    g = Sketch()
    x = g.feed("x", FLOAT, (1, None))
    frames = g.add("Maximum", g.add("FloorDiv", g.add("Size", x), 400), 0)
    g.add("GatherV2", x, g.add("Range", 0, frames, 1), 1, name="y")
    assert shapes_tried(g)[0][0][1] >= 400


def test_the_inputs_of_a_decoder_with_a_cache_are_small_and_fit():
    g = Sketch()
    cache = g.feed("cache", FLOAT, (6, 2, None, 12, None, 64))
    new, mask = g.feed("new", FLOAT, (None, None)), g.feed("mask", FLOAT, (None, None))
    past = g.add("Sum", cache, [0, 1, 3, 5])
    g.add("Mul", g.add("ConcatV2", past, new, 1), mask, name="y")
    seen = shapes_tried(g)
    assert len({(cache[2], cache[4]) for cache, _, _ in seen}) == 2
    for cache, new, mask in seen:
        assert mask == (cache[2], cache[4] + new[1]) and math.prod(cache) <= 2**18


def test_dimensions_of_one_name_have_one_size():
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT, (None, None, None)), name="y")
    seen = [shape for (shape,) in shapes_tried(g, input_shapes={"x": ("b", "n", "n")})]
    assert len(set(seen)) == 2 and all(rows == columns for _, rows, columns in seen)
    assert any(rows != columns for ((_, rows, columns),) in shapes_tried(g))


@pytest.mark.parametrize("sets_the_size", [True, False])
def test_a_generated_divisor_does_not_enlarge_an_image(sets_the_size):
    g = Sketch()
    x, divisor = g.feed("x", FLOAT, (1, 8, 8, 1)), g.feed("divisor", FLOAT, ())
    if sets_the_size:
        size = g.add("Cast", g.add("RealDiv", np.float32([24, 24]), divisor), DstT=INT)
    else:
        x = g.add("RealDiv", x, divisor)
        size = g.add("Slice", g.add("Shape", x), [1], [2])
    g.add("ResizeBilinear", x, size, name="y")
    trials = Trials(part_of(open_model(g.proto())), {})
    feeds = trials.feeds(next(trials.first()), seed=0)
    assert (feeds["divisor"] > 1) == sets_the_size
