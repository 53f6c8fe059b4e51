"""What users' scripts rely on. It may grow, but what is there stays."""

import pytest
from click.testing import CliRunner
from command_line import DIGITS, MODEL, echo_graph
from describe_interface import RECORD, describe

from pbconv.cli import main


def test_names_flags_and_json_keys():
    recorded, found = set(RECORD.read_text(encoding="utf-8").splitlines()), set(describe())
    assert not recorded - found, "these are gone or changed, which breaks users' scripts"
    assert not found - recorded, "these are new: record them with `make interface`"


def exit_code(*args):
    return CliRunner().invoke(main, list(map(str, args))).exit_code


@pytest.mark.parametrize(
    ("code", "args"),
    [
        (0, ["check", MODEL]),
        (0, ["diff", MODEL, MODEL]),
        (1, ["diff", MODEL, "graph.pb"]),
        (1, ["run", MODEL]),
        (1, ["run", MODEL, "--random", "--expect", DIGITS / "digit.npz"]),
        (1, ["run", MODEL, "--random", "--max-file-bytes", 10]),
        *((1, [name, "gone.pb"]) for name in ("inspect", "run", "check")),
        *((1, [name, "gone.pb", "-"]) for name in ("convert", "draw", "freeze", "optimize")),
        (2, ["diff", MODEL, "gone.pb"]),
        (2, ["run", MODEL, "--no-such-flag"]),
        (2, ["inspect"]),
    ],
)
def test_exit_codes(code, args, tmp_path, monkeypatch):
    monkeypatch.chdir(echo_graph(tmp_path).parent)
    assert exit_code(*args) == code


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 70)])
def test_exit_codes_of_an_interrupt_and_a_bug(error, code, monkeypatch):
    def fail(*_args, **_kwargs):
        raise error

    monkeypatch.setattr("pbconv.cli.check.check", fail)
    assert exit_code("check", MODEL) == code
