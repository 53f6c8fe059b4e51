"""Values on their way in, and optional inputs."""

import numpy as np
import pytest
from click.testing import CliRunner
from sketches import BOOL, FLOAT, INT, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.cli import main
from pbconv.data.values import read_feeds
from pbconv.graph import FuncRef, ShapeAttr
from pbconv.loading.opening import open_model
from pbconv.runtime.feeds import to_tensor

INT64, UINT64 = dtypes.BY_NAME["int64"], dtypes.BY_NAME["uint64"]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([2**63 + 1, 1], UINT64),
        ([[2**64 - 1], [0]], UINT64),
        ([2**62 + 1, 1.0], INT64),
        ([np.uint64(2**62 + 1), np.int64(-1)], INT64),
        ([], INT64),
    ],
)
def test_a_list_reaches_64_bit_integers_exactly(value, dtype):
    found = to_tensor(value, "x", dtype, None)
    assert found.dtype == dtype.numpy
    assert found.ravel().tolist() == [int(item) for item in np.array(value, object).ravel()]


@pytest.mark.parametrize("value", [[2**63, -1], [2**64], [0.5], [float("nan")], [None], 2**70])
@pytest.mark.parametrize("dtype", [INT64, UINT64])
def test_what_an_integer_cannot_hold_is_refused(value, dtype):
    with pytest.raises(pbconv.PbconvError, match="input x must be"):
        to_tensor(value, "x", dtype, None)


def test_an_optional_input_is_its_default_only_in_a_run_that_does_not_feed_it():
    g = Sketch()
    g.add("PlaceholderWithDefault", [2, 3], name="size", shape=ShapeAttr((2,)))
    g.add("Fill", "size", 1.0, name="y")
    g.add("Reshape", "y", [4], name="flat")
    assert not [found for found in pbconv.check(g.wire()) if found.severity == "error"]
    model = g.load()
    assert model.spec("y").shape == (None, None)
    assert model.run({}, ["y"])["y"].shape == (2, 3)
    assert model.run({"size": [1, 4]}, ["flat"])["flat"].shape == (4,)


def test_a_run_drops_the_branch_that_a_default_rules_out():
    g = Sketch()
    training = g.add("PlaceholderWithDefault", False, dtype=BOOL, shape=ShapeAttr(()))
    switch = g.add("Switch", g.feed("x", FLOAT), training)
    g.add("Merge", g.add("Neg", switch), f"{switch}:1", name="y")
    model, ran = g.load(), []
    assert model.run({"x": 2, training: True}, ["y"])["y"] == 2
    callee = model._session.prepare({pbconv.graph.Ref("x"): FLOAT}, [pbconv.graph.Ref("y")])
    assert callee([np.array(2, np.float32)], lambda node, *_: ran.append(node.op)) == [-2]
    assert "Merge" not in ran


@pytest.mark.parametrize("op", ["PartitionedCall", "While"])
def test_a_call_of_no_function_is_an_error(op):
    g, nothing = Sketch(), FuncRef("", {})
    attrs = {"cond": nothing, "body": nothing} if op == "While" else {"f": nothing, "Tout": (INT,)}
    g.add(op, g.feed("x", INT), name="y", **attrs)
    assert "missing-function" in [found.code for found in pbconv.check(g.wire())]
    with pytest.raises(pbconv.PbconvError, match="names no function"):
        g.load().run({"x": 1}, ["y"])


def test_json_reaches_64_bit_integers_exactly():
    g = Sketch()
    g.feed("x", UINT64, None)
    opened = open_model(g.wire())
    feeds = read_feeds(["x=[9223372036854775809, 1, 9007199254740993.0, 1e19]"], opened)
    assert feeds["x"].tolist() == [2**63 + 1, 1, 2**53 + 1, 10**19]
    with pytest.raises(pbconv.PbconvError, match="not a whole number"):
        read_feeds(["x=[9007199254740993.5]"], opened)


@pytest.mark.skipif(np.__version__.startswith("1."), reason="it holds 32 dimensions")
def test_strings_of_rank_33_are_fed_worked_on_and_saved(tmp_path):
    g = Sketch()
    g.add("StringUpper", g.feed("x", dtypes.STRING, None), name="y")
    (tmp_path / "graph.pb").write_bytes(g.wire())
    value, saved = "[" * 33 + '"ab"' + "]" * 33, tmp_path / "y.npz"
    arguments = ["run", str(tmp_path / "graph.pb"), "-i", f"x={value}", "--save", str(saved)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    with np.load(saved) as arrays:
        assert (arrays["y"].ndim, arrays["y"].item()) == (33, b"AB")
