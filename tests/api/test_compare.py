import math
import re

import numpy as np
import pytest
from command_line import as_json, invoke, refusal
from exported import needs_runtime
from sketches import FLOAT, Sketch

import pbconv
from pbconv.exporters.saved_model import PREDICT, Interface, to_saved_model
from pbconv.graph import Ref
from pbconv.verify.loaders import Port
from pbconv.verify.pairing import layouts, paired
from pbconv.verify.tally import Tally

needs_runtime("onnx")
needs_runtime("tflite")


def unary(path, op, shape=(None, 4), names=("x", "y")):
    g = Sketch()
    g.add(op, g.feed(names[0], FLOAT, shape), name=names[1])
    return g.write(path)


def subtraction(path, first, second):
    g = Sketch()
    g.add("Sub", g.feed(first, FLOAT, (None, 2)), g.feed(second, FLOAT, (None, 2)), name="y")
    return g.write(path)


def tallied(*batches):
    tally = Tally("y")
    for found, expected in batches:
        tally.add(np.asarray(found), np.asarray(expected))
    return tally.result()


def test_a_tally_does_not_depend_on_the_batches():
    found, expected = np.float32([[[1, 2], [4, 3], [0, 8]], [[1, 2], [1, 7], [0, 8]]])
    whole = tallied((found, expected))
    assert whole == tallied((found[:1], expected[:1]), (found[1:], expected[1:]))
    assert (whole.largest, whole.error, whole.unequal, whole.top1) == (4, 0.5, 2, 2 / 3)
    assert (whole.typical, whole.typical_error) == (math.sqrt(25 / 6), math.sqrt(25 / 119))


@pytest.mark.parametrize(
    ("found", "expected", "error"),
    [
        ([np.nan, 1], [0.0, 1], math.inf),
        ([np.inf, 1], [-np.inf, 1], math.inf),
        ([np.nan, np.inf, 3], [np.nan, np.inf, 2], 0.5),
        ([1.0], [1.0, 1], math.inf),
        ([1.0], [0.0], math.inf),
        (np.int32([1, 2]), np.int64([1, 3]), 0.5),
        ([2**60], [2**60 + 1], 1),
        (np.float32(3), np.float16(2), 0.5),
        (np.zeros((0, 3)), np.zeros((0, 3)), 0),
    ],
)
def test_the_error_of_unusual_results(found, expected, error):
    assert tallied((found, expected)).error == error


def test_names_come_before_order_and_order_needs_equal_counts():
    def match(ours, theirs, **chosen):
        ports = ([Port(name, None, None) for name in side.split()] for side in (ours, theirs))
        pairs, by_order = paired(*ports, chosen, ())
        return {a.name: b.name for a, b in pairs.items()}, len(by_order)

    assert match("a/b c", "serving_default_c:0 A_b") == (
        {"a/b": "A_b", "c": "serving_default_c:0"},
        0,
    )
    assert match("a b c", "x a y") == ({"a": "a", "b": "x", "c": "y"}, 2)
    assert match("a b", "x") == ({}, 0)
    assert match("a b", "a b", a="b") == ({"a": "b", "b": "a"}, 1)


def test_the_sizes_that_are_known_decide_the_layout():
    assert layouts((None, None, None, 3), (None, 3, None, None)) == [(0, 3, 1, 2)]
    assert layouts((1, 3, 8, 9), (None, 8, 9, 3)) == [(0, 2, 3, 1)]
    assert layouts((1, 3, 3, 3), (1, 3, 3, 3))[0] == ()
    assert layouts((1, 4), (1, 5)) == []


def test_generated_inputs_have_both_signs(tmp_path):
    a, b = unary(tmp_path / "a.pb", "Relu"), unary(tmp_path / "b.pb", "Abs")
    assert "Different" in invoke("compare", a, b, code=1).stdout
    assert as_json("compare", a, b, "-i", "[[1, 2, 3, 4]]")["error"] == 0
    assert as_json("compare", a, b, "-i", "[[-1, 2, 3, 4]]", "--tolerance", 0.25)["error"] == 0.25


def test_a_match_by_order_is_said_and_can_be_overruled(tmp_path):
    a, b = subtraction(tmp_path / "a.pb", "p", "q"), subtraction(tmp_path / "b.pb", "r", "s")
    assert "input p is matched with r by order" in invoke("compare", a, b).stdout
    invoke("compare", a, b, "--pair", "p=s", code=1)
    assert "--pair p=t names neither" in refusal("compare", a, b, "--pair", "p=t", code=2)
    assert "neither is one" in refusal("compare", a, b, "--signature", "s", code=2)
    single = unary(tmp_path / "c.pb", "Neg", (None, 2))
    assert "input x of" in refusal("compare", a, single, code=2)


def test_nchw_against_a_fixed_batch_on_a_data_set(tmp_path):
    graph = unary(tmp_path / "a.pb", "Tanh", (None, 5, 4, 3))
    onnx, lite = tmp_path / "a.onnx", tmp_path / "a.tflite"
    pbconv.export(graph, onnx, channels_first=True, verify=False)
    pbconv.export(graph, lite, input_shapes={"x": (4, 5, 4, 3)}, verify=False)
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((6, 5, 4, 3), np.float32))
    done = pbconv.compare(lite, onnx, tmp_path / "x.npy")
    assert (done.agrees, done.rows, done.runs, done.outputs[0].values) == (True, 6, 2, 360)
    assert sum("NCHW" in note for note in done.notes) == 2
    assert pbconv.compare(onnx, graph).agrees


def test_int8_inputs_and_outputs_go_by_their_scales(tmp_path):
    import onnx.parser

    text = """<ir_version: 8, opset_import: ["": 13]>
    g (int8[N, 4] x) => (int8[N, 4] y) <float s = {0.25}, int8 z = {-8}, float t = {0.5}> {
        f = DequantizeLinear(x, s, z)  n = Neg(f)  y = QuantizeLinear(n, t, z) }"""
    onnx.save(onnx.parser.parse_model(text), file := tmp_path / "q.onnx")
    graph = unary(tmp_path / "a.pb", "Neg")
    assert pbconv.compare(graph, file, feeds={"x": [[1, -2, 3.5, 0]]}).error == 0
    assert 0 < pbconv.compare(graph, file).outputs[0].largest <= 0.375
    clipped = pbconv.compare(graph, file, feeds={"x": [[1, 2, 3, 99]]})
    assert not clipped.agrees
    assert "25.00% of the values for x lie outside -30 to 33.8" in clipped.notes[-1]


def test_a_graph_is_cut_where_the_file_was(tmp_path):
    g = Sketch()
    g.add("Exp", g.add("Neg", g.feed("x", FLOAT, (2,)), name="inner"), name="y")
    pbconv.export(graph := g.write(tmp_path), tmp_path / "a.onnx", outputs=["inner"], verify=False)
    assert [y.name for y in pbconv.compare(graph, tmp_path / "a.onnx").outputs] == ["inner"]


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    graph = unary(tmp_path / "a.pb", "Neg")
    (tmp_path / "bad.tflite").write_text("no model")
    for name in ("bad.tflite", "missing.onnx"):
        assert name in refusal("compare", graph, tmp_path / name, code=2)


def test_a_tflite_signature_is_run_by_its_keys(tmp_path):
    graph, lite = subtraction(tmp_path / "a.pb", "q", "p"), tmp_path / "a.tflite"
    pbconv.export(graph, lite, verify=False)
    done = pbconv.compare(lite, graph)
    assert (done.error, done.notes) == (0, [])
    assert "one of ['serving_default']" in refusal(
        "compare", graph, lite, "--signature", "s", code=2
    )


def test_the_int8_ends_of_a_tflite_file_go_by_their_scales(tmp_path):
    g = Sketch()
    weights = g.const(np.float32([[1, 0], [0, -2], [0.5, 0], [0, 0]]))
    g.add("MatMul", g.feed("x", FLOAT, (None, 4)), weights, name="y")
    graph, lite = g.write(tmp_path), tmp_path / "a.tflite"
    samples = np.repeat(np.linspace(-1, 3, 16, dtype=np.float32)[:, None], 4, axis=1)
    np.save(tmp_path / "x.npy", samples)
    pbconv.export(graph, lite, int8_io=True, calibrate=tmp_path / "x.npy", verify=False)
    for sides in (graph, lite), (lite, graph):
        done = pbconv.compare(*sides)
        assert 0 < done.outputs[0].largest < 0.1  # An output's step is 10.5 / 255.
        assert sum("is int8, with scale" in note for note in done.notes) == 2
        assert not any("clipped" in note for note in done.notes)
    clipped = pbconv.compare(graph, lite, feeds={"x": [[99, 0, 0, 0]]})
    assert not clipped.agrees
    assert "25.00% of the values for x lie outside" in clipped.notes[-1]


def two_signatures(folder, second_op):
    g = Sketch()
    ends = {
        "first": (g.feed("a", FLOAT, (None, 2)), "Neg"),
        "second": (g.feed("b", FLOAT, (None, 3)), second_op),
    }
    signatures = {
        key: Interface({"x": Ref(x)}, {"y": Ref(g.add(op, x))}, PREDICT)
        for key, (x, op) in ends.items()
    }
    folder.mkdir()
    saved = to_saved_model(g.proto(), signatures)
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    return folder


def test_the_same_one_of_several_signatures_runs_on_both_sides(tmp_path):
    saved, other = two_signatures(tmp_path / "a", "Abs"), two_signatures(tmp_path / "b", "Relu")
    pbconv.export(saved, lite := tmp_path / "a.tflite", signature=["first", "second"], verify=False)
    assert pbconv.compare(saved, lite, signature="second").error == 0
    assert pbconv.compare(other, lite, signature="first").error == 0
    assert not pbconv.compare(other, lite, signature="second").agrees
    assert not pbconv.compare(other, saved, signature="second").agrees
    for sides in (saved, lite), (saved, other):
        assert re.search("one of .*first.*second", refusal("compare", *sides, code=2))


@pytest.mark.parametrize(("low", "error"), [(-1e9, 2), (-1e4, 2), (-100, 0.04)])
def test_a_mask_does_not_hide_the_difference_beside_it(low, error):
    tally = Tally("y")
    tally.add(np.array([-1.0, -2, low]), np.array([1.0, 2, low]))
    assert tally.result().error == pytest.approx(error)
