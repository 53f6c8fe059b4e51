"""Graphs that TensorFlow no longer runs: they run, `check` reports them, `optimize` fixes them."""

import numpy as np
import pytest
import recordings
from recorded_graphs import cases_with, declared
from sketches import BOOL, FLOAT, INT, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.schema import opdefs
from pbconv.schema.legacy import is_outdated

OUTDATED = [op for op in (*opdefs.names(), "GatherTree", "Resampler") if is_outdated(op)]
# Placeholders are not operations, and the others have no counterpart that takes the same inputs.
LEFT = {"PlaceholderV2", "TensorArrayPack", "TensorArrayUnpack"}
X = np.float32([[1, 2], [3, 4]])


def ops_in(graph_def):
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    return {node.op for nodes in bodies for node in nodes}


def codes(source):
    found = pbconv.check(source)
    return {(item.severity, item.code) for item in found if item.code != "inferred-attr"}


@pytest.mark.parametrize("op", [op for op in OUTDATED if op not in LEFT and cases_with(op)])
def test_recorded_cases_are_upgraded(op):
    for case in [case for case in cases_with(op) if not case.ops() & LEFT][:4]:
        graph, feeds = declared(case)
        done = pbconv.optimize(graph, outputs=case.fetches, feeds=feeds)
        assert not any(map(is_outdated, ops_in(done.graph_def))), case.name
        assert not [found for found in pbconv.check(done.graph_def) if found.severity == "error"]
        assert b"_tpu_replicate" not in done.graph_def.SerializeToString()
        feeds = {name: feeds[name] for name in done.inputs}
        results = pbconv.load(done.graph_def).run(feeds, done.outputs)
        for name, expected in zip(done.outputs, case.results):
            recordings.assert_close(results[name], expected, case.tolerance, case.name)


def cudnn_gru(**attrs):
    sketch, rng = Sketch(), np.random.default_rng(0)
    x, h = sketch.feed("x", FLOAT, (None, None, 2)), sketch.feed("h", FLOAT, (2, None, 2))
    sketch.add("CudnnRNN", x, h, 0.0, rng.normal(size=72), name="y", rnn_mode="gru", **attrs)
    return sketch


def test_a_cudnn_network_takes_any_number_of_steps():
    sketch = cudnn_gru()
    assert codes(sketch.proto()) == {("warning", "not-on-cpu")}
    done = pbconv.optimize(sketch.proto(), outputs=["y"])
    assert "CudnnRNN" not in ops_in(done.graph_def)
    for steps in (0, 1, 13):
        feeds = {"x": np.ones((steps, 3, 2), np.float32), "h": np.ones((2, 3, 2), np.float32)}
        new, old = (m.run(feeds, ["y"])["y"] for m in (pbconv.load(done.graph_def), sketch.load()))
        recordings.assert_close(new, old)


@pytest.mark.parametrize("attrs", [{"dropout": 0.5}, {"input_mode": "skip_input"}])
def test_what_cudnn_does_otherwise_is_refused(attrs):
    feeds = dict.fromkeys("xh", np.ones((2, 1, 2), np.float32))
    with pytest.raises(pbconv.UnsupportedError):
        cudnn_gru(**attrs).load().run(feeds, ["y"])


def test_several_replicas_are_refused_and_left_alone():
    sketch = Sketch()
    sketch.add("TPUReplicatedInput", sketch.feed("x", FLOAT), "x", name="y")
    with pytest.raises(pbconv.UnsupportedError, match="2 replicas"):
        sketch.load().run({"x": 1}, ["y"])
    assert "TPUReplicatedInput" in ops_in(pbconv.optimize(sketch.proto()).graph_def)


def test_a_retired_batch_norm_runs_with_a_warning_and_is_folded():
    sketch = Sketch()
    x, window = sketch.feed("x", FLOAT, (1, 1, 2, 2)), {"strides": (1,) * 4, "padding": "VALID"}
    conv = sketch.add("Conv2D", x, X[None, None], **window)
    attrs = {"variance_epsilon": 0.0, "scale_after_normalization": True}
    statistics = [1.0, 2.0], [4.0, 4.0], [0.0, 1.0], [2.0, 4.0]
    sketch.add("BatchNormWithGlobalNormalization", conv, *statistics, name="y", **attrs)
    assert codes(sketch.proto()) == {("error", "retired-op")}
    with pytest.warns(UserWarning, match="retired"):
        y = sketch.load().run({"x": X[None, None]}, ["y"])["y"]
        done = pbconv.optimize(sketch.proto())
    assert y.tolist() == [[[[6, 17], [14, 41]]]]
    assert ops_in(done.graph_def) == {"Placeholder", "Const", "Conv2D", "BiasAdd"}


def half_frozen():
    sketch = Sketch()
    weights = sketch.const(X, name="weights")
    read = sketch.add("ReadVariableOp", weights, dtype=FLOAT)
    sketch.add("ResourceGather", weights, sketch.feed("row", INT), name="picked", dtype=FLOAT)
    handle = sketch.add("Enter", weights, T=dtypes.RESOURCE, frame_name="loop", is_constant=True)

    def cond(count, _total, end):
        return sketch.add("Less", count, end)

    def body(count, total, _end):
        inner = sketch.add("ReadVariableOp", handle, dtype=FLOAT, after=[count])
        one = sketch.const(1, after=[count])
        return sketch.add("AddV2", count, one), sketch.add("AddV2", total, inner)

    total = sketch.tf1_loop("loop", [0, read], [sketch.feed("count", INT)], cond, body)[1]
    sketch.add("Identity", total, name="total")
    switch = sketch.add("Switch", weights, sketch.feed("training", BOOL), T=dtypes.RESOURCE)
    sketch.add("AssignSubVariableOp", f"{switch}:1", X, dtype=FLOAT)
    return sketch


def test_half_frozen_variables_run_and_are_repaired():
    graph, feeds, outputs = half_frozen().proto(), {"count": 2, "row": 1}, ["total", "picked"]
    assert codes(graph) == {("error", "input-dtype")}
    with pytest.warns(UserWarning, match="freezing"):
        results = pbconv.load(graph).run(feeds, outputs)
        done = pbconv.optimize(graph, outputs=outputs, feeds=feeds)
    assert not codes(done.graph_def)
    for found in (results, pbconv.load(done.graph_def).run(feeds, outputs)):
        assert (found["total"].tolist(), found["picked"].tolist()) == ((3 * X).tolist(), [3, 4])


@pytest.mark.parametrize("is_constant", [False, True])
def test_only_a_constant_of_the_right_type_stands_for_a_variable(is_constant):
    sketch = Sketch()
    source = sketch.const(1) if is_constant else sketch.add("Neg", 1.0)
    sketch.add("ReadVariableOp", source, name="y", dtype=FLOAT)
    with pytest.raises(pbconv.PbconvError, match="must be resource"):
        sketch.load().run({}, ["y"])


@pytest.mark.parametrize(
    ("op", "origin"),
    [
        ("TRTEngineOp", "TensorRT"),
        ("SimpleMLInferenceOpWithHandle", "Decision Forests"),
        ("SentencepieceTokenizeOp", "SentencePiece"),
    ],
)
def test_a_missing_op_is_told_by_its_name(op, origin):
    sketch = Sketch()
    sketch.add(op, name="y")
    with pytest.raises(pbconv.UnsupportedError, match=origin):
        sketch.load().run({}, ["y"])
