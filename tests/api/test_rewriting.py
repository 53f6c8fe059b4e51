"""What `export`, `freeze` and `edit` once crashed on, or refused though nothing was wrong."""

import numpy as np
import pytest
from command_line import MODEL, invoke, refusal
from exported import needs_runtime
from sketches import BOOL, FLOAT, INT, STRING, VARIANT, Sketch, float_function

import pbconv
from pbconv.cli import main
from pbconv.graph import FuncRef, Graph
from pbconv.graph.endpoints import likely_outputs


@pytest.mark.parametrize("suffix", ["onnx", "tflite", "mlir"])
@pytest.mark.parametrize("place", ["last", "inner", "in a branch"])
def test_an_unknown_op_is_named(place, suffix, tmp_path):
    needs_runtime({"mlir": "stablehlo"}.get(suffix, suffix))
    g = Sketch()
    x = g.feed("x", FLOAT, (2,))
    functions = [float_function("f", lambda b, x: b.add("NobodysOp", x)), float_function("same")]
    if place == "in a branch":
        g.choose(g.feed("flag", BOOL), x, "f", "same")
    else:
        y = g.add("NobodysOp", x)
        if place == "inner":
            g.add("Relu", g.add("AddV2", y, x))
    with pytest.raises(pbconv.PbconvError, match="NobodysOp"):
        pbconv.export(g.wire(*functions), tmp_path / f"m.{suffix}")


def mapped():
    """As `tf.map_fn` leaves a graph: with an unread list, and an Identity for each variable."""
    g, cond, body = Sketch(), Sketch(), Sketch()
    x = g.feed("x", FLOAT, (2,))
    g.add("TensorListReserve", -1, 2, element_dtype=FLOAT, name="map/TensorArrayV2")
    rows = g.add("TensorListFromTensor", x, -1)
    types = (INT, VARIANT, FLOAT)
    g.add("StatelessWhile", 0, rows, x, name="loop", cond=FuncRef("cond"), body=FuncRef("body"))
    copies = [g.add("Identity", f"loop:{n}", name=f"loop/Identity_{n}") for n in range(3)]
    g.add("Identity", copies[2], name="y")
    step, *_ = map(cond.arg, types)
    count, rows, x = map(body.arg, types)
    return g.wire(
        cond.function("cond", [cond.add("Less", step, 2)], [BOOL]),
        body.function("body", [body.add("AddV2", count, 1), rows, body.add("Sin", x)], types),
    )


def test_what_a_loop_leaves_over_is_no_output(tmp_path):
    needs_runtime("onnx")
    assert pbconv.export(mapped(), tmp_path / "m.onnx").outputs == ["y"]
    with pytest.raises(pbconv.UnsupportedError, match="is a variant"):
        pbconv.export(mapped(), tmp_path / "m.onnx", outputs=["map/TensorArrayV2"])
    chained = pbconv.edit(mapped(), then=mapped(), connect={"y": "x"})
    assert (chained.outputs, chained.unverified) == (["y_1"], None)


def test_an_unused_exit_of_a_lowered_loop_is_no_output():
    g = Sketch()
    x = g.feed("x", FLOAT)
    exits = [g.add("Exit", x, name=f"while/exit/_{n}") for n in range(2)]
    g.add("Identity", exits[1], name="y")
    assert likely_outputs(Graph(g.nodes)) == ["y"]


@pytest.mark.parametrize("head_size", [2, 500])
def test_no_hint_cuts_off_a_layer(head_size, tmp_path):
    needs_runtime("tflite")
    g = Sketch()
    hidden = g.add("MatMul", g.feed("x", FLOAT, (1, 9)), np.ones((9, 9)))
    again = g.add("StringToNumber", g.add("AsString", hidden))
    g.add("MatMul", again, np.ones((9, head_size)))
    with pytest.raises(pbconv.UnsupportedError) as caught:
        pbconv.export(g.wire(), tmp_path / "m.tflite")
    assert "To export the rest" not in str(caught.value)


def test_no_hint_cuts_off_a_refused_node_that_holds_the_weights(tmp_path):
    needs_runtime("tflite")
    g = Sketch()
    words = g.add("StringToNumber", g.feed("x", STRING, (9,)))
    g.add("Softmax", g.add("Relu", g.add("Zeta", words, np.ones((9, 9)))))
    with pytest.raises(pbconv.UnsupportedError) as caught:
        pbconv.export(g.wire(), tmp_path / "m.tflite")
    assert "To export the rest" not in str(caught.value)


@pytest.mark.parametrize("name", main.list_commands(None))
def test_a_flag_with_one_value_cannot_be_given_twice(name):
    for param in main.get_command(None, name).params:
        flag = param.opts[-1]
        if flag.startswith("-") and not (param.multiple or param.is_flag):
            words = [flag, *"1" * param.nargs]
            assert "given twice" in refusal(name, MODEL, *words, *words, code=2)


def test_dimensions_can_be_named(tmp_path):
    needs_runtime("onnx")
    g = Sketch()
    g.add("Neg", g.feed("tokens", FLOAT, (None, None, 3)), name="y")
    words = "export", g.write(tmp_path), tmp_path / "m.onnx", "--input-shape"
    assert "Verified" in invoke(*words, "tokens=examples,max_length,3").stdout
    assert "so width is always 3" in refusal(*words, "tokens=?,?,width")
    assert "not like" in refusal(*words, "tokens=1,2 3", code=2)
