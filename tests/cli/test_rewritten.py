import pytest
from command_line import MODEL, as_json, invoke, refusal
from saved import SAVED
from sketches import STRING, Sketch

BOTH = pytest.mark.parametrize("command", ["freeze", "optimize"])


@pytest.mark.parametrize(
    ("name", "held"),
    [("out.mlir", b'"tf.Conv2D"'), ("out.pbtxt", b'op: "Conv2D"'), ("out", b"\x12\x06Conv2D")],
)
@BOTH
def test_the_suffix_picks_the_format(tmp_path, command, name, held):
    invoke(command, MODEL, tmp_path / name)
    assert held in (tmp_path / name).read_bytes()


@BOTH
def test_a_graph_is_not_written_under_the_suffix_of_another_format(tmp_path, command):
    assert "not .h5" in refusal(command, MODEL, tmp_path / "out.h5", code=2)
    for name in ("out.onnx", "out.tflite", "saved_model.pb"):
        assert "pbconv export" in refusal(command, MODEL, tmp_path / name, code=2)
        assert "pbconv export" in refusal("convert", MODEL, tmp_path / name, code=2)
    assert not list(tmp_path.iterdir())


@BOTH
def test_a_graph_that_refuses_random_inputs_asks_for_real_ones(tmp_path, command):
    sketch = Sketch()
    first = sketch.add("Substr", sketch.feed("x", STRING), 0, 3)
    sketch.add("StringToNumber", first, name="y")
    args = (command, sketch.write(tmp_path), tmp_path / "out.pb")
    assert "--feed" in invoke(*args).stderr
    assert "Verified" in invoke(*args, "--feed", '"1.5"').stdout


def test_both_count_the_nodes_of_functions(tmp_path):
    frozen = as_json("freeze", SAVED / "keras_model", tmp_path / "frozen.pb")
    optimized = as_json("optimize", tmp_path / "frozen.pb", tmp_path / "out.pb")
    assert optimized["nodes_before"] == frozen["nodes_after"]
