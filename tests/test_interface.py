"""What users' scripts rely on. It may grow, but what is there stays."""

import re

import pytest
from click.testing import CliRunner
from command_line import DIGITS, MODEL, echo_graph
from describe_interface import RECORD, describe

from pbconv.cli import main

# The positional and the keyword-only parameters of a signature.
PARTS = r"\((.*?)(?:(?:, )?\*, (.*))?\)$"


def extends(new, old):
    """Whether every call that fits the signature `old` means the same by `new`."""
    if new == f"{old}...":  # A flag that may now be repeated.
        return True
    if "(" not in old or new.partition("(")[0] != old.partition("(")[0]:
        return False
    (places, keywords), (old_places, old_keywords) = (
        [part.split(", ") if part else [] for part in re.findall(PARTS, line)[0]]
        for line in (new, old)
    )
    added = {*places[len(old_places) :], *keywords} - {*old_keywords}
    is_kept = places[: len(old_places)] == old_places and {*old_keywords} <= {*keywords}
    return is_kept and all("=" in parameter for parameter in added)


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("f(a, c=0, *, d=(), b=1)", True),
        ("f(a, c, *, b=1)", False),
        ("f(c=0, a=0, *, b=1)", False),
        ("f(a, *, b=2)", False),
        ("f(a)", False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(new, is_compatible):
    assert extends(new, "f(a, *, b=1)") == is_compatible


def test_names_flags_and_json_keys():
    recorded, found = set(RECORD.read_text(encoding="utf-8").splitlines()), set(describe())
    gone = [old for old in recorded - found if not any(extends(new, old) for new in found)]
    assert not gone, "these are gone or changed, which breaks users' scripts"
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
