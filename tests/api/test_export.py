"""What all targets share, shown with one of them."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from command_line import MODEL
from exported import needs_runtime, run_file
from networks import Network
from sketches import FLOAT, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.cli import main
from pbconv.exporters.table import Lowering
from pbconv.exporters.tflite.backend import LITE

needs_runtime("tflite")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def command(*words):
    return CliRunner().invoke(main, ["export", *map(str, words)])


def test_the_ends_are_those_given_in_their_order(path):
    sketch = Sketch()
    x, unused = sketch.feed("x", FLOAT, (2,)), sketch.feed("unused", FLOAT)
    scale = sketch.const([2.0, 3.0], name="scale")
    y = sketch.add("Mul", x, scale, name="y")
    done = pbconv.export(sketch.wire(), path, inputs=[scale, unused, x], outputs=[y, x, y])
    assert (done.inputs, done.unverified) == (["scale", "unused", "x"], None)
    results = run_file("tflite", path, *map(np.float32, ([4, 5], 0, [1, 2])))
    assert [value.tolist() for value in results] == [[4, 10], [1, 2], [4, 10]]


def test_a_difference_names_its_first_tensor_and_keeps_the_old_file(path, monkeypatch):
    wrong = Lowering(lambda out, x: out.op("COS", [x]), None, None)
    monkeypatch.setitem(LITE.lowerings, "Sin", [wrong])
    net = Network(0)
    net.add("Exp", net.add("Sin", net.add("Tanh", "x"), name="wave"), name="y")
    path.write_text("old")
    with pytest.raises(pbconv.PbconvError, match=r"first tensor that differs is wave \(Sin\)"):
        pbconv.export(net.wire(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
    assert pbconv.export(net.wire(), path, verify=False).unverified


def between_strings():
    sketch = Sketch()
    numbers = sketch.add("StringToNumber", sketch.feed("text", dtypes.STRING, (1, 9)), name="read")
    product = sketch.add("MatMul", numbers, np.ones((9, 9)), name="product")
    return sketch, product


def test_refusals_at_the_ends_say_how_to_export_the_rest(path):
    sketch, product = between_strings()
    sketch.add("AsString", product, name="written")
    with pytest.raises(pbconv.UnsupportedError) as refusal:
        pbconv.export(sketch.wire(), path)
    assert all(f"{name} (" in str(refusal.value) for name in ("read", "written"))
    assert "text (" not in str(refusal.value)  # A string input by itself can be written.
    assert str(refusal.value).endswith("add: -i read -o product")
    assert not list(path.parent.iterdir())
    assert not pbconv.export(sketch.wire(), path, inputs=["read"], outputs=["product"]).unverified


def test_a_refusal_in_the_middle_gives_no_flags(path):
    sketch, product = between_strings()
    again = sketch.add("StringToNumber", sketch.add("AsString", product))
    sketch.add("MatMul", again, np.ones((9, 9)))
    with pytest.raises(pbconv.UnsupportedError) as refusal:
        pbconv.export(sketch.wire(), path)
    assert "-o" not in str(refusal.value)


def test_the_command(path):
    assert "Verified" in command(MODEL, path).output
    assert "Lossy" in command(MODEL, path, "--weights", "int8").output
    assert "Unverified" in command(MODEL, path, "--no-verify").output
    assert json.loads(command(MODEL, path, "--json").stdout)["outputs"] == ["probabilities"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["model.bin"], "give --to"),
        (["-", "--to", "tflite"], "needs a path"),
        (["model.tflite", "--opset", 18], "--opset is for ONNX"),
        (["gone/model.tflite"], "cannot write gone/model.tflite"),
    ],
)
def test_mistakes(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = command(MODEL, *words)
    assert result.exit_code == 1 and message in result.output
