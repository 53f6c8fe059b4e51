import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from command_line import MODEL, calling_graph, invoke, refusal
from sketches import FLOAT, Sketch

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def titles(*args):
    return re.findall(r"^(?:n|out)\d+ \[label=.*?<b>(.*?)</b>", dot(*args), re.MULTILINE)


def dot(model, *flags):
    return invoke("draw", model, "-", *flags).stdout.replace("\N{MULTIPLICATION SIGN}", "x")


def blocks(folder, count):
    sketch = Sketch()
    name = sketch.feed("x", FLOAT, (None, 2))
    for block in range(count):
        for layer in ("expand", "mix", "project"):
            weights = sketch.const(np.ones((2, 2)), name=f"w{block}{layer}")
            name = sketch.add("MatMul", name, weights, name=f"net/block_{block}_{layer}/MatMul")
    return sketch.write(folder)


def test_weights_are_folded_and_edges_have_shapes():
    source = dot(MODEL)
    assert "weights 3x3x8x16" in source
    assert " [batch, 4, 4, 8] " in source
    assert "Const" not in source
    assert " 5x10 " in dot(MODEL, "--input-shape", "5,8,8,1")


def test_depth():
    expected = ["image", "scaled", "conv1", "conv2", "dense", "probabilities", "probabilities"]
    assert titles(MODEL, "--depth", 1) == expected
    assert {"conv1/Relu", "conv2/Relu"} <= set(titles(MODEL, "--depth", 2))


def test_scopes_collapse_to_fit(tmp_path):
    assert len(titles(blocks(tmp_path, 2))) == 2 + 6
    assert titles(blocks(tmp_path, 20))[1:-1] == [f"block_{number}" for number in range(20)]


def test_around(tmp_path):
    path, center = blocks(tmp_path, 20), "net/block_10_mix/MatMul"
    source = dot(path, "--around", center)
    assert source.count("penwidth") == 1
    assert "block_9" in source
    assert "block_19" not in source
    assert dot(path, "--around", "block_10_mix/MatMul") == source
    assert center in refusal("draw", path, "-", "--around", "net/block_10_mix/Matmul")


def test_calls_are_opened(tmp_path):
    assert dot(calling_graph(tmp_path), "--depth", 2).count("AddV2") == 2


@needs_graphviz
def test_names_stay_text(tmp_path):
    names = ['"]; a -> b [', '<img src="x"/>&lt;', "\\N\\", "\x1b[2J", " "]
    sketch = Sketch()
    last = sketch.feed("x", FLOAT, None)
    for name in names:
        last = sketch.add("Cos", last, name=name)
    invoke("draw", sketch.write(tmp_path), out := tmp_path / "out.svg", "--depth", 9)
    texts = [element.text for element in ElementTree.parse(out).iterfind(".//{*}text")]
    assert {'"]; a -> b [', "\\N\\", "\\x1b[2J"} <= set(texts)
    assert any(text.endswith(">&lt;") for text in texts)


@needs_graphviz
def test_png(tmp_path):
    invoke("draw", blocks(tmp_path, 20), out := tmp_path / "out.PNG")
    assert out.read_bytes().startswith(b"\x89PNG")


def test_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install graphviz" in refusal("draw", MODEL, tmp_path / "out.svg")
    invoke("draw", MODEL, tmp_path / "out.dot")
    assert [path.name for path in tmp_path.iterdir()] == ["out.dot"]
    assert ".svg, .png or .dot" in refusal("draw", MODEL, "out.jpg", code=2)
