"""What holds for all commands: help, colour, and ending cleanly."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner
from command_line import DIGITS, MODEL, as_json, invoke, refusal
from sketches import FLOAT, Sketch

import pbconv
from pbconv.cli import main

COMMANDS = ("inspect", "run", "check", "convert", "diff", "draw", "freeze", "optimize", "ops")
PBCONV = (sys.executable, "-m", "pbconv")
RUN = ("run", str(MODEL), "-i", str(DIGITS / "digit.npy"))
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and pipes")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    assert f"  pbconv {name}" in invoke(name, "--help").stdout.partition("Example")[2]


def test_version_and_unknown_commands():
    assert invoke("--version").stdout == f"pbconv {pbconv.__version__}\n"
    assert "'inspect'" in refusal("inspct", code=2)


@pytest.mark.parametrize(
    ("words", "offer"),
    [
        ("ins", "plain,inspect"),
        ("run m --check-", "plain,--check-finite"),
        ("run m -i d", "file,d"),
    ],
)
def test_completion(words, offer):
    env = {"_PBCONV_COMPLETE": "bash_complete", "COMP_WORDS": f"pbconv {words}"}
    env["COMP_CWORD"] = str(len(words.split()))
    assert CliRunner().invoke(main, env=env, prog_name="pbconv").stdout.split() == [offer]


@pytest.mark.parametrize(("no_color", "is_colored"), [("", True), ("1", False)])
def test_no_color(no_color, is_colored):
    result = CliRunner().invoke(main, ["run", "gone.pb"], env={"NO_COLOR": no_color}, color=True)
    assert ("\x1b[" in result.stderr) == is_colored


def test_escape_codes_in_names_stay_text(tmp_path):
    name = "a\x1b]0;title\x07\r\x9b\u202e"
    sketch = Sketch()
    sketch.add("Log", sketch.feed(name, FLOAT, (1,)), name=f"{name}y", note=name)
    sketch.add(name, name, name=f"{name}z")
    path = str(sketch.write(tmp_path))
    for args in (
        ["inspect", path],
        ["inspect", path, "--json"],
        ["inspect", path, "--nodes"],
        ["inspect", path, "--node", f"{name}y"],
        ["draw", path, "-"],
        ["run", path],
        ["run", path, "--random"],
        ["run", path, "--random", "-o", f"{name}y", "--profile"],
        ["run", path, "-i", "[0]", "-o", f"{name}y", "--check-finite"],
    ):
        output = CliRunner().invoke(main, args, env={"NO_COLOR": "1"}, color=True).output
        assert "title" in output
        assert output.replace("\n", "").isprintable(), args


def test_names_are_harmless_npz_keys(tmp_path):
    names = [
        "file",
        "allow_pickle",
        "../../up",
        "/root",
        "a/../../b",
        "C:\\c",
        "n\0l",
        "%41",
        "k.npy",
    ]
    sketch = Sketch()
    last = sketch.feed("x", FLOAT, None)
    for name in names:
        last = sketch.add("Neg", last, name=name)
    run = ("run", sketch.write(tmp_path), "-i", "1")
    invoke(*run, "--save-all", out := tmp_path / "all.npz")
    with zipfile.ZipFile(out) as archive:
        members = archive.namelist()
    assert len(set(members)) == len(names) + 1
    assert not any(m.startswith("/") or ".." in m or "\\" in m for m in members)
    assert np.load(out)["file"] == -1
    assert as_json(*run, "--expect", out)["comparison"]["compared"] == len(members)


def test_ctrl_c_leaves_files_whole(tmp_path, monkeypatch):
    def interrupt(*_args, **_kwargs):
        raise KeyboardInterrupt

    (out := tmp_path / "out.npz").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    assert refusal(*RUN, "--save", out, code=130) == "Error: interrupted\n"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix_only
def test_a_full_disk_leaves_files_whole(tmp_path):
    script = (
        "import resource, pbconv.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); "
        "pbconv.cli.main()"
    )
    (out := tmp_path / "out.npz").write_text("old")
    args = [sys.executable, "-B", "-c", script, *RUN, "--save-all", out]
    done = subprocess.run(args, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f"Error: cannot write {out}: File too large\n")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PBCONV, *RUN], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "Error: input or output failed: No space left on device\n"


@posix_only
def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PBCONV, *RUN], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_plain_run_imports_little():
    script = "import sys, pbconv.cli; pbconv.cli.main(standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, *RUN], text=True).split()
    heavy = {"PIL", "scipy", "ml_dtypes", "pbconv.report.trace", "pbconv.report.summary"}
    assert not heavy.intersection(loaded)
