"""Only reading a data set needs the `tables` extra, and the error says so."""

import subprocess
import sys
from pathlib import Path

import pytest

DIGITS = Path(__file__).parents[2] / "testdata" / "digits"
MODEL, DATA = DIGITS / "model.pbtxt", DIGITS / "batch.npz"


def without_pyarrow(code, *args, cwd):
    script = f"import sys; sys.modules['pyarrow'] = None; {code}"
    command = [sys.executable, "-c", script, *args]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    "args",
    [
        ["run", MODEL, "--each", DATA, "--save", "out.npz"],
        ["compare", MODEL, MODEL, "--each", DATA],
        ["export", MODEL, "out.tflite", "--calibrate", DATA, "--no-verify"],
    ],
    ids=lambda args: args[0],
)
def test_the_error_names_the_extra(args, tmp_path):
    done = without_pyarrow("import pbconv.cli; pbconv.cli.main()", *args, cwd=tmp_path)
    assert "'tables' extra" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_quantizing_with_learned_ranges_does_not_need_it(tmp_path):
    done = without_pyarrow("import pbconv.api.quantizing", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
