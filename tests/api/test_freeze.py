import json

import numpy as np
import pytest
from click.testing import CliRunner
from saved import SAVED, STATELESS, assert_recorded, copy_of, recorded
from sketches import BOOL, FLOAT, Sketch

import pbconv
from pbconv import PbconvError
from pbconv.cli import main
from pbconv.graph import ShapeAttr
from pbconv.proto.saved_model_pb2 import MetaGraphDef


def ops_of(graph):
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return {node.op for nodes in bodies for node in nodes}


@pytest.mark.parametrize("name", STATELESS)
def test_the_frozen_graph_gives_the_recorded_results(name):
    frozen = pbconv.freeze(SAVED / name)
    assert frozen.unverified is None
    words = ("Var", "Resource", "Call", "Restore", "TextFile")
    assert [op for op in ops_of(frozen.graph_def) if any(word in op for word in words)] == []
    assert_recorded(pbconv.load(frozen.graph_def), name, {"x": "x_1"})


def test_a_frozen_graph_with_tables_freezes_again():
    once = pbconv.freeze(SAVED / "tables").graph_def
    assert_recorded(pbconv.load(pbconv.freeze(once).graph_def), "tables")


def test_a_part_is_cut_out():
    frozen = pbconv.freeze(SAVED / "checkpoint", inputs=["matmul"], outputs=["y"])
    assert (frozen.inputs, frozen.changes["freeze_variables"]) == (["matmul"], 2)
    frozen = pbconv.freeze(SAVED / "same_names", outputs=["label"], feeds={"x": [[1, 2, 3]]})
    assert (frozen.inputs, frozen.outputs, frozen.unverified) == (["x"], ["label"], None)


def test_a_stateful_model_is_explained():
    with pytest.raises(PbconvError, match=r"stateful: .* changes variable total"):
        pbconv.freeze(SAVED / "counter")


def test_a_model_too_large_for_one_file_is_explained(monkeypatch):
    monkeypatch.setattr("pbconv.api.rewriting._MOST_BYTES", 1000)
    with pytest.raises(PbconvError, match="at most 2 GB"):
        pbconv.freeze(SAVED / "checkpoint")


def test_a_graph_without_weights_is_explained():
    with pytest.raises(PbconvError, match="has no value"):
        pbconv.freeze(SAVED / "checkpoint/graph.pb")


def test_binding_the_training_flag_drops_the_update(tmp_path):
    path = copy_of("checkpoint", tmp_path) / "model.ckpt-5.meta"
    meta = MetaGraphDef.FromString(path.read_bytes())
    add = meta.graph_def.node.add
    flag = add(name="training", op="Placeholder")
    flag.attr["dtype"].type = pbconv.base.dtypes.BOOL.enum
    add(name="switch", op="RefSwitch", input=["a", "training"])
    add(name="update", op="AssignSub", input=["switch:1", "b"])
    add(name="z", op="Merge", input=["switch:0", "update"])
    path.write_bytes(meta.SerializeToString())
    with pytest.raises(PbconvError, match="--bind"):
        pbconv.freeze(path, outputs=["z"])
    frozen = pbconv.freeze(path, outputs=["z"], bind={"training": False})
    expected = pbconv.load(path).run({}, ["a"])["a"]
    np.testing.assert_array_equal(pbconv.load(frozen.graph_def).run({}, ["z"])["z"], expected)


def test_the_command_writes_only_what_it_can_freeze(tmp_path):
    target = tmp_path / "frozen.pb"
    result = CliRunner().invoke(main, ["freeze", str(SAVED / "counter"), str(target)])
    assert result.exit_code == 1 and "stateful" in result.stderr and not target.exists()
    result = CliRunner().invoke(main, ["freeze", str(SAVED / "loops"), str(target), "--json"])
    assert json.loads(result.stdout)["outputs"] == list(recorded("loops", "out"))
    assert_recorded(pbconv.load(target), "loops")


def streamed(frozen, steps):
    """The model's own outputs for each step, with the state fed back."""
    model, state = pbconv.load(frozen.graph_def), frozen.initial_state
    for feeds in steps:
        results = model.run(feeds | state, frozen.outputs)
        state = {name: results.pop(f"next_{name}") for name in state}
        yield results


def test_exposed_state_streams_as_the_original_does():
    frozen = pbconv.freeze(SAVED / "counter", expose_state=True)
    assert frozen.unverified is None and frozen.inputs[-1] == "state/total"
    assert not any("Variable" in op for op in ops_of(frozen.graph_def))
    original, steps = pbconv.load(SAVED / "counter"), [recorded("counter", "in")] * 3
    for feeds, results in zip(steps, streamed(frozen, steps)):
        np.testing.assert_equal(results, original.run(feeds))


def test_references_are_exposed_in_the_order_of_their_writes():
    g = Sketch()
    total = g.add("VariableV2", name="total", dtype=FLOAT, shape=ShapeAttr((2,)))
    before = g.add("Neg", total)
    added = g.add("AssignAdd", total, g.feed("x", FLOAT, (2,)), after=[before])
    g.add("AddV2", before, g.add("ScatterNdUpdate", added, [[0]], [7.0]), name="y")
    frozen = pbconv.freeze(g.wire(), outputs=["y"], expose_state=True)
    results = pbconv.load(frozen.graph_def).run(
        {"x": [1, 2], "state/total": [10, 20]}, frozen.outputs
    )
    assert [x.tolist() for x in results.values()] == [[-3, 2], [7, 22]]
    assert frozen.unverified is None


def test_state_that_changes_in_a_branch_is_refused():
    g = Sketch()
    total = g.add("VariableV2", name="total", dtype=FLOAT, shape=ShapeAttr(()))
    switch = g.add("Switch", g.feed("x", FLOAT), g.feed("flag", BOOL))
    g.add("Merge", switch, g.add("AssignAdd", total, f"{switch}:1"), name="y")
    with pytest.raises(pbconv.UnsupportedError, match="within a branch"):
        pbconv.freeze(g.wire(), outputs=["y"], expose_state=True)


def test_a_write_that_no_output_reads_is_dropped(tmp_path):
    """Keras 3 advances the seed of an LSTM's dropout in each call, and never uses it."""
    path = copy_of("checkpoint", tmp_path) / "model.ckpt-5.meta"
    meta = MetaGraphDef.FromString(path.read_bytes())
    add = meta.graph_def.node.add
    add(name="step", op="AssignAdd", input=["a", "b"])
    add(name="apart", op="Neg", input=["b", "^step"])
    add(name="reading", op="Neg", input=["a", "^step"])
    path.write_bytes(meta.SerializeToString())
    frozen = pbconv.freeze(path, outputs=["apart"])
    assert (frozen.unverified, frozen.changes["drop_unread_writes"]) == (None, 1)
    assert "AssignAdd" not in ops_of(frozen.graph_def)
    with pytest.raises(PbconvError, match="stateful"):
        pbconv.freeze(path, outputs=["reading"])
