import json

import pytest
from click.testing import CliRunner
from sketches import Sketch

from pbconv.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = Sketch(), Sketch()
    a.add("LeakyRelu", a.const([1.0, 2.0], name="w"), name="y")
    a.add("NoOp", name="n")
    b.add("LeakyRelu", b.const([1.0, 2.5], name="w"), name="y", after=["w"], alpha=0.1)
    (tmp_path / "a").write_bytes(a.wire())
    (tmp_path / "b").write_bytes(b.wire())


def diff(*args):
    return CliRunner().invoke(main, ["diff", *args])


def test_the_same_models_print_nothing():
    result = diff("a", "a")
    assert (result.exit_code, result.output) == (0, "")


def test_each_change_gets_a_line():
    result = diff("a", "b")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "~ node w: value: 1 value of float32[2] changed, by at most 0.5",
        "~ node y: inputs: [w] -> [w, ^w]",
        "~ node y: alpha: 0.2 -> 0.1",
        "- node n (NoOp)",
    ]


def test_json():
    first = json.loads(diff("a", "b", "--json").stdout)["changes"][0]
    assert (first["name"], first["values_changed"], first["largest_difference"]) == ("w", 1, 0.5)


@pytest.mark.parametrize("args", [["a", "gone"], ["a"], ["-", "-"]])
def test_trouble_exits_with_2(args):
    assert diff(*args).exit_code == 2
