import io
import subprocess
import sys

import numpy as np
import pytest
from exported import needs_runtime
from sketches import FLOAT, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.verify import runtimes
from pbconv.verify.child import receive, send
from pbconv.verify.runtimes import RuntimeModel

needs_runtime("tflite")
ONE = [np.float32([1, 2])]
# A child whose runtime is a stand-in, which does as the file says.
PLANTED = """
import os, sys, time; sys.path[:] = sys.argv[1:]
from pbconv.verify import child
class Planted:
    def __init__(self, path): self.word = path.read_bytes()
    def run(self, args):
        print("last words", flush=True)
        if self.word == b"sleep": time.sleep(60)
        return args if self.word == b"echo" else os._exit(9)
child.LOADERS["tflite"] = Planted
child.serve()
"""


def negation():
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT, (2,)), name="y")
    return g


@pytest.fixture
def planted(monkeypatch, tmp_path):
    monkeypatch.setattr(runtimes, "_START", PLANTED)
    monkeypatch.setattr(runtimes, "_child", child := runtimes._Child())

    def model(word):
        (tmp_path / word).write_text(word)
        return RuntimeModel(tmp_path / word, "tflite")

    yield model
    child.stop()


def test_arrays_of_every_kind_pass_through_a_pipe():
    arrays = [
        np.array([[b"a\0", b""], [b"\n", b"\xff"]], object),
        np.array(b"alone", object),
        np.zeros((2, 0), np.int64),
        np.arange(6, dtype=np.complex64).reshape(2, 3).T,
        np.array(True),
        np.ones(3, dtypes.BFLOAT16.numpy),
    ]
    send(pipe := io.BytesIO(), {"a": 1}, arrays)
    fields, found = receive(io.BytesIO(pipe.getvalue()))
    assert fields == {"a": 1}
    assert [(x.dtype, x.shape, x.tolist()) for x in found] == [
        (x.dtype, x.shape, x.tolist()) for x in arrays
    ]
    with pytest.raises(EOFError):
        receive(io.BytesIO(pipe.getvalue()[:-1]))


def test_a_crash_or_a_hang_is_an_error_and_other_models_go_on(planted):
    with planted("echo") as echo, planted("crash") as crash, planted("sleep") as sleep:
        echo.run(ONE)
        with pytest.raises(pbconv.PbconvError, match=r"LiteRT crashed \(exit code 9\). last words"):
            crash.run(ONE)
        assert echo.run(ONE)[0].tolist() == [1, 2]
        with pytest.raises(pbconv.PbconvError, match="no result in"):
            sleep.run(ONE, seconds=0.1)


def test_a_crash_leaves_no_draft(planted, tmp_path):
    with pytest.raises(pbconv.PbconvError, match="LiteRT crashed"):
        pbconv.export(negation().wire(), tmp_path / "m.tflite")
    assert not list(tmp_path.iterdir())


def test_one_child_serves_all_files_and_outlives_their_errors(tmp_path):
    pbconv.export(negation().wire(), path := tmp_path / "m.tflite")
    process = runtimes._child._process
    (tmp_path / "bad").write_text("no model")
    with RuntimeModel(tmp_path / "bad", "tflite") as bad, RuntimeModel(path, "tflite") as good:
        with pytest.raises(pbconv.PbconvError, match="LiteRT says"):
            bad.run(ONE)
        assert good.run(ONE)[0].tolist() == [-1, -2]
    assert runtimes._child._process is process


def test_a_script_needs_no_main_guard_and_its_child_dies_with_it(tmp_path):
    negation().write(tmp_path)
    (tmp_path / "script.py").write_text(
        "import os, subprocess, pbconv; start = subprocess.Popen\n"
        # The child holds the script's stderr, so that `run` returns only once both have gone.
        "subprocess.Popen = lambda *args, **how: start(*args, **{**how, 'stderr': None})\n"
        "print(pbconv.export('graph.pb', 'm.tflite').unverified, flush=True)\n"
        "os._exit(0)\n"
    )
    command = [sys.executable, "script.py"]
    assert subprocess.run(
        command, cwd=tmp_path, capture_output=True, timeout=60
    ).stdout.split() == [b"None"]
