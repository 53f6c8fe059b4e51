"""Hostile graphs are refused, and merely large ones are not."""

import subprocess
import sys

import fuzz_graphs
import numpy as np
import pytest
from command_line import invoke, refusal
from graph_text import FLOAT, INT, const, graph, node, placeholder

import pbconv
from pbconv import Limits

HUGE = 10**6


def integers(name, *values, sizes=None):
    return const(name, sizes or [len(values)], f"int_val: {list(values)}", "DT_INT32")


ONE, IMAGE = const("one", values="float_val: 1"), const("image", [1, 2, 2, 1], "float_val: 1")
BOMBS = {
    "Const": [const("big", [HUGE, HUGE], "float_val: 1"), node("y", "Neg", "big", T=FLOAT)],
    "Fill": [ONE, integers("n", HUGE, HUGE), node("y", "Fill", "n", "one", T=FLOAT)],
    "Tile": [IMAGE, integers("n", 1, HUGE, HUGE, 1), node("y", "Tile", "image", "n", T=FLOAT)],
    "Pad": [IMAGE, integers("n", HUGE, sizes=[4, 2]), node("y", "Pad", "image", "n", T=FLOAT)],
    "Broadcast": [
        const("row", [HUGE], "float_val: 1"),
        const("column", [HUGE, 1], "float_val: 2"),
        node("y", "AddV2", "row", "column", T=FLOAT),
    ],
    "Resize": [IMAGE, integers("n", HUGE, HUGE), node("y", "ResizeBilinear", "image", "n", T=FLOAT)],
    "Window": [
        IMAGE,
        node(
            "y",
            "MaxPool",
            "image",
            ksize=f"list {{ i: [1, {HUGE}, {HUGE}, 1] }}",
            strides="list { i: [1, 1, 1, 1] }",
            padding='s: "SAME"',
        ),
    ],
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_huge_tensor_is_refused_but_can_be_looked_at(name, tmp_path):
    (path := tmp_path / "bomb.pbtxt").write_bytes(graph(*BOMBS[name]))
    assert "--max-tensor-bytes" in refusal("run", path)
    for command in ("inspect", "check"):
        invoke(command, path)
    assert "unverified" in invoke("optimize", path, tmp_path / "out.pb").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_running_out_of_memory_below_the_limit_is_a_message(tmp_path):
    nodes = [ONE, integers("n", 40_000, 40_000), node("f", "Fill", "n", "one", T=FLOAT)]
    (path := tmp_path / "big.pbtxt").write_bytes(graph(*nodes, node("y", "Exp", "f", T=FLOAT)))
    capped = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))"
    command = [sys.executable, "-c", f"{capped}; import pbconv.cli; pbconv.cli.main()", "run", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "out of memory" in done.stderr and "Traceback" not in done.stderr


def test_limits_can_be_changed():
    wire = graph(placeholder("x", -1), node("y", "Neg", "x", T=FLOAT))
    with pytest.raises(pbconv.PbconvError, match="tensor_bytes"):
        pbconv.load(wire, limits=Limits(tensor_bytes=39)).run({"x": np.ones(10)})
    assert pbconv.load(wire, limits=Limits(tensor_bytes=40)).run({"x": np.ones(10)})["y"][0] == -1


def check_all_commands(nodes, expected, folder):
    (path := folder / "large.pbtxt").write_bytes(graph(placeholder("x", 2), *nodes))
    invoke("inspect", path)
    assert "Verified" in invoke("optimize", path, folder / "out.pb").stdout
    assert pbconv.load(path).run({"x": [1, 2]})["y"].tolist() == expected


def test_a_chain_far_longer_than_the_recursion_limit(tmp_path):
    names = ["x", *map(str, range(5999)), "y"]
    ops = ("Neg", "Identity", "Neg")
    nodes = [node(b, ops[i % 3], a, T=FLOAT) for i, (a, b) in enumerate(zip(names, names[1:]))]
    check_all_commands(nodes[::-1], [1, 2], tmp_path)


def test_a_concat_of_ten_thousand(tmp_path):
    axis = const("axis", values="int_val: 0", dtype="DT_INT32")
    joined = node("y", "ConcatV2", *["x"] * 10_000, "axis", T=FLOAT, N="i: 10000", Tidx=INT)
    check_all_commands([axis, joined], [1, 2] * 10_000, tmp_path)


def test_damaged_graphs_and_tensors_give_a_result_or_an_error():
    assert 0 < fuzz_graphs.fuzz_tensors(3000) < 3000
    assert 0 < fuzz_graphs.fuzz_graphs(1500) < 1500
