import shutil

import numpy as np
import pytest
from command_line import DIGITS, MODEL, as_json, invoke
from sketches import FLOAT, Sketch

import pbconv

HOSTILE = "<script>alert(1)</script>\x1b[2J"


def test_reprs_are_short_however_large_the_model():
    g = Sketch()
    for index in range(300):
        g.add("Mul", g.feed(f"{'x' * 300}{index}", FLOAT), np.arange(1000.0))
    for shown in (g.load(), pbconv.optimize(g.wire(), outputs=list(g.nodes)[2::3])):
        assert len(repr(shown)) < 1200
    assert len(g.load()._repr_html_()) < 20_000


def test_names_stay_text_in_html():
    g = Sketch()
    g.add("Neg", g.feed(HOSTILE, FLOAT))
    for shown in (g.load(), pbconv.inspect(g.wire())):
        html = shown._repr_html_()
        assert "&lt;script&gt;" in html and "<script" not in html
        assert "\x1b" not in html + repr(shown)


def test_inspect_gives_what_the_command_does():
    summary = pbconv.inspect(MODEL)
    assert summary == as_json("inspect", MODEL)
    assert f"{summary!r}\n" == invoke("inspect", MODEL).stdout


def test_a_drawing_shows_inline(monkeypatch):
    drawing = pbconv.draw(MODEL, around="conv1/Relu")
    assert drawing.dot == invoke("draw", MODEL, "-", "--around", "conv1/Relu").stdout
    if shutil.which("dot"):
        assert "<svg" in drawing._repr_mimebundle_()["image/svg+xml"]
    monkeypatch.setenv("PATH", "")
    assert "Graphviz" in drawing._repr_mimebundle_()["text/plain"]


def test_an_image_is_fitted_to_its_input():
    pytest.importorskip("PIL")
    (spec,) = pbconv.load(MODEL).inputs
    plain = pbconv.load_image(DIGITS / "digit.png", spec)
    scaled = pbconv.load_image(DIGITS / "digit.png", spec, mean=10, scale=[0.5])
    assert (plain.shape, plain.dtype) == ((1, 8, 8, 1), np.float32)
    np.testing.assert_array_equal(scaled, (plain - 10) / 2)


def test_a_result_stands_for_its_graph(tmp_path):
    result = pbconv.optimize(MODEL)
    pbconv.write_graph(result, tmp_path / "out.pb")
    assert pbconv.read_graph(tmp_path / "out.pb") == result.graph_def == pbconv.read_graph(result)
    assert pbconv.load(result).outputs == pbconv.load(MODEL).outputs
