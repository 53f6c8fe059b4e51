"""Files and terminals as other systems make them, and a real Ctrl-C."""

import codecs
import os
import shutil
import signal
import subprocess
import sys

import hostile
import pytest
from command_line import DIGITS, MODEL, echo_graph, invoke
from sketches import FLOAT, Sketch

PBCONV = (sys.executable, "-m", "pbconv")


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_other_line_ends_a_bom_and_odd_paths(line_end, tmp_path):
    (folder := tmp_path / "mes données").mkdir()

    def rewritten(name, data):
        (folder / name).write_bytes(codecs.BOM_UTF8 + data.replace(b"\n", line_end))
        return folder / name

    image, labels = DIGITS / "digit.png", DIGITS / "labels.txt"
    clean = invoke("run", MODEL, "-i", image, "--labels", labels).stdout
    model = rewritten("le modèle.pbtxt", b"# A comment\n" + MODEL.read_bytes())
    labels = rewritten("les étiquettes.txt", labels.read_bytes())
    image = shutil.copy(image, folder / "un sept é.png")
    assert invoke("run", model, "-i", image, "--labels", labels).stdout == clean
    values, echo = rewritten("à lire.json", b"[1,\n2]\n"), echo_graph(folder)
    assert invoke("run", echo, "-i", values).stdout == invoke("run", echo, "-i", "[1,2]").stdout


def test_a_terminal_that_lacks_a_character(tmp_path):
    sketch = Sketch()
    sketch.add("Neg", sketch.feed("x", FLOAT, None), name="出")
    env = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    assert b"\\u51fa" in subprocess.check_output(
        [*PBCONV, "inspect", sketch.write(tmp_path)], env=env
    )


def test_a_run_needs_no_posix_module(tmp_path):
    script = (
        "import os, sys; "
        "sys.modules.update(dict.fromkeys('fcntl grp pwd resource termios'.split())); "
        "[vars(os).pop(name, 0) for name in 'fork fchmod getuid sched_getaffinity'.split()]; "
        "import pbconv.cli; pbconv.cli.main()"
    )
    saved, frozen = DIGITS.parent / "saved/keras_model", tmp_path / "frozen.pb"
    assert b"Verified" in subprocess.check_output(
        [sys.executable, "-c", script, "freeze", saved, frozen]
    )


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_an_endless_run(tmp_path):
    text = str(hostile.endless_while()).encode()
    (out := tmp_path / "out.npz").write_text("old")
    with subprocess.Popen(
        [
            *PBCONV,
            "run",
            "-",
            "--random",
            "--max-loop-steps",
            str(10**12),
            "--timeout",
            "60",
            "--save",
            out,
        ],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        # More than a pipe holds, so the command has begun when this returns.
        child.stdin.write(text + b"\n" * 2**21)
        child.stdin.close()
        child.send_signal(signal.SIGINT)
        assert (child.stderr.read(), child.wait()) == (b"Error: interrupted\n", 130)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
