import json

import pytest
from click.testing import CliRunner

from pbconv.cli import main

X = b'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'
ODD = b"""node { name: "y" op: "Relu" input: "x" attr { key: "T" value { type: DT_FLOAT } }
  attr { key: "alpha" value { f: 1 } } }
"""
FILES = {
    "good.pbtxt": X,
    "odd.pbtxt": X + ODD,
    "bad.pbtxt": rb'node { name: "y\033[2J" op: "Rleu" }',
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
    assert odd.startswith("odd.pbtxt:3:3: warning[unknown-attr]: y (Relu): ")
    assert result.stderr == "2 errors, 1 warning in 3 models.\n"


def test_a_models_text_cannot_steer_the_terminal():
    assert "\033" not in check("bad.pbtxt").output


def test_json():
    report = json.loads(check("--json", "odd.pbtxt", "syntax.pbtxt").stdout)
    assert (report["errors"], report["warnings"]) == (1, 1)
    assert [(d["code"], d["file"], d["line"], d["attr"]) for d in report["diagnostics"]] == [
        ("unknown-attr", "odd.pbtxt", 3, "alpha"),
        ("syntax", "syntax.pbtxt", 2, None),
    ]
