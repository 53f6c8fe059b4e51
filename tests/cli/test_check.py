import json

import pytest
from click.testing import CliRunner
from graph_text import FLOAT, graph, node, placeholder

from pbconv.cli import main

X = placeholder("x")
FILES = {
    "good.pbtxt": graph(X),
    "odd.pbtxt": graph(X, node("y", "Relu", "x", T=FLOAT, alpha="f: 1")),
    "bad.pbtxt": graph(node("y\\033[2J", "Rleu")),
    "syntax.pbtxt": b'node {\n  nmae: "x"\n}\n',
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text)


def check(*args):
    return CliRunner().invoke(main, ["check", *args])


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["good.pbtxt", "--strict"], 0),
        (["odd.pbtxt"], 0),
        (["odd.pbtxt", "--strict"], 1),
        (["bad.pbtxt", "good.pbtxt"], 1),
        (["gone.pb"], 1),
        ([], 2),
    ],
)
def test_exit_codes(args, code):
    assert check(*args).exit_code == code


def test_it_goes_on_after_a_file_that_cannot_be_read():
    result = check("syntax.pbtxt", "gone.pb", "odd.pbtxt")
    syntax, shown, caret, gone, odd = result.stdout.splitlines()
    assert syntax.startswith("syntax.pbtxt:2:3: error[syntax]: ")
    assert shown.index("nmae") == caret.index("^")
    assert gone.startswith("gone.pb: error[unreadable]: ")
    assert odd.startswith("odd.pbtxt:7:3: warning[unknown-attr]: y (Relu): ")
    assert result.stderr == "2 errors, 1 warning in 3 models.\n"


def test_a_models_text_cannot_steer_the_terminal():
    assert "\033" not in check("bad.pbtxt").output


def test_json():
    report = json.loads(check("--json", "odd.pbtxt", "syntax.pbtxt").stdout)
    assert (report["errors"], report["warnings"]) == (1, 1)
    assert [(d["code"], d["file"], d["line"], d["attr"]) for d in report["diagnostics"]] == [
        ("unknown-attr", "odd.pbtxt", 7, "alpha"),
        ("syntax", "syntax.pbtxt", 2, None),
    ]
