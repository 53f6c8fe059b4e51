"""Hostile graphs are refused, and merely large ones are not."""

import re
import subprocess
import sys

import fuzz_graphs
import numpy as np
import pytest
from command_line import DIGITS, invoke, refusal
from hostile import BOMBS, chain, concat
from sketches import FLOAT, Sketch

import pbconv
from pbconv import Limits


@pytest.mark.parametrize("name", BOMBS)
def test_a_huge_tensor_is_refused_but_can_be_looked_at(name, tmp_path):
    pbconv.write_graph(BOMBS[name](), path := tmp_path / "bomb.pbtxt")
    assert "--max-tensor-bytes" in refusal("run", path)
    for command in ("inspect", "check"):
        invoke(command, path)
    assert "unverified" in invoke("optimize", path, tmp_path / "out.pb").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_running_out_of_memory_below_the_limit_is_a_message(tmp_path):
    sketch = Sketch()
    sketch.add("Exp", sketch.add("Fill", [40_000, 40_000], 1.0), name="y")
    path = sketch.write(tmp_path)
    capped = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))"
    command = [sys.executable, "-c", f"{capped}; import pbconv.cli; pbconv.cli.main()", "run", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "out of memory" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["load", "check", "read_graph", "optimize", "freeze"])
def test_all_that_read_a_model_take_limits(name):
    with pytest.raises(pbconv.PbconvError, match="file_bytes"):
        getattr(pbconv, name)(chain(3).SerializeToString(), limits=Limits(file_bytes=10))


def test_limits_can_be_changed():
    sketch = Sketch()
    sketch.add("Neg", sketch.feed("x", FLOAT, (None,)), name="y")
    wire = sketch.wire()
    with pytest.raises(pbconv.PbconvError, match="tensor_bytes"):
        pbconv.load(wire, limits=Limits(tensor_bytes=39)).run({"x": np.ones(10)})
    assert pbconv.load(wire, limits=Limits(tensor_bytes=40)).run({"x": np.ones(10)})["y"][0] == -1


@pytest.mark.parametrize(
    ("make", "size", "expected"), [(chain, 6000, [1, 2]), (concat, 10_000, [1, 2] * 10_000)]
)
def test_graphs_far_larger_than_the_recursion_limit(make, size, expected, tmp_path):
    pbconv.write_graph(make(size), path := tmp_path / "large.pbtxt")
    invoke("inspect", path)
    assert "Verified" in invoke("optimize", path, tmp_path / "out.pb").stdout
    assert pbconv.load(path).run({"x": [1, 2]})["y"].tolist() == expected


@pytest.mark.filterwarnings("ignore:TensorFlow refuses")
def test_damaged_graphs_and_tensors_give_a_result_or_an_error():
    assert 0 < fuzz_graphs.fuzz_tensors(3000) < 3000
    assert 0 < fuzz_graphs.fuzz_graphs(1500) < 1500


def test_the_manual_has_every_limit_and_its_example_runs(monkeypatch):
    monkeypatch.chdir(root := DIGITS.parent.parent)
    page = (root / "docs/safety.md").read_text(encoding="utf-8")
    for name, default in vars(Limits()).items():
        shown = default and (f"{default >> 30} GiB" if "bytes" in name else f"{default:,}")
        shown = "The free memory[^|]*" if name == "live_bytes" else shown
        assert re.search(rf"\| {shown} \| `--(max-)?{name.replace('_', '-')}` \| `{name}` \|", page)
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names := {})
    assert names["model"].inputs[0].name == "image"
