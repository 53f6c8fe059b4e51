"""XlaCallModule nodes: SavedModels, platforms, assertions, and modules that cannot be read."""

import sys
from pathlib import Path

import numpy as np
import pytest

import pbconv
from pbconv.formats.attr_values import encode_attr
from pbconv.formats.stablehlo import decoding
from pbconv.graph import ShapeAttr
from pbconv.loading.opening import open_model

pytest.importorskip("jax")

import jax
from jax_programs import assert_alike, export

FOLDER = Path(__file__).resolve().parents[3] / "testdata/jax"
MODEL, X, Y = FOLDER / "model", np.load(FOLDER / "x.npy"), np.load(FOLDER / "y.npy")
ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def run(graph, x=ROWS, **options):
    return pbconv.load(graph, **options).run({"x0": x}, ["y"])["y"]


def test_a_keras_model_runs_at_any_batch_size():
    model = pbconv.load(MODEL)
    for size in (1, 2):
        assert_alike(model.run({"x": X[:size]})["output_0"], Y[:size])


def test_a_frozen_model_needs_no_jaxlib(monkeypatch):
    """Keras assigns the batch norm's statistics to themselves, which must not stop freezing."""
    graph = pbconv.optimize(pbconv.freeze(MODEL)).graph_def
    names = [node.name for node in graph.node if node.op == "Conv2D"]
    assert len(names) == 1 and "/net/conv/" in names[0]
    filters = [node for node in graph.node if len(node.attr["value"].tensor.tensor_shape.dim) == 4]
    assert len(filters) == 1 and not graph.library.function
    monkeypatch.setitem(sys.modules, "jaxlib", None)
    assert_alike(pbconv.load(graph).run({"x": X}, ["output_0"])["output_0"], Y)


def test_a_variable_that_does_change_is_assigned():
    graph = export(lambda x: (x, x + 1), ROWS)
    graph.node[0].op = "ReadVariableOp"
    graph.node[0].input.append("v")
    for name, port in (("idle", 0), ("busy", 1)):
        copy = type(graph)()
        copy.CopyFrom(graph)
        copy.node.add(name=name, op="AssignVariableOp", input=["v", f"y:{port}"])
        op = open_model(copy).graph.nodes[name].op
        assert op == ("NoOp" if name == "idle" else "AssignVariableOp")


def test_without_jaxlib_a_model_opens_and_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxlib", None)
    assert pbconv.inspect(MODEL)["signatures"]
    with pytest.raises(pbconv.UnsupportedError, match=r"'stablehlo' extra.*pip install jax"):
        pbconv.load(MODEL).run({"x": X})


def test_shapes_and_assertions_are_checked():
    graph = export(lambda x: x.reshape(-1, 4), ROWS[:2], shapes=("2*n, _",))
    assert run(graph, ROWS[:2]).shape == (1, 4)
    with pytest.raises(pbconv.PbconvError, match=r"assertion failed: .*remainder 1 .*'n'"):
        run(export(lambda x: -x, ROWS[:2], shapes=("2*n, _",)))
    with pytest.raises(pbconv.PbconvError, match=r"\[2,3\]"):
        run(export(lambda x: x.ravel(), ROWS), ROWS.T)
    unchecked = export(lambda x: -x, ROWS[:2], shapes=("2*n, _",))
    unchecked.node[-1].attr["disabled_checks"].list.s.append(b"shape_assertions")
    assert run(unchecked).shape == (3, 2)


@pytest.mark.parametrize(("platforms", "sign"), [(("tpu", "cpu"), 1), (("cuda", "tpu"), -1)])
def test_the_cpus_branch_is_taken_or_else_the_first(platforms, sign):
    def function(x):
        return jax.lax.platform_dependent(
            x, cpu=lambda x: x, cuda=lambda x: -x, tpu=lambda x: 0 * x
        )

    assert run(export(function, ROWS, platforms=platforms)).tolist() == (sign * ROWS).tolist()


def test_an_unknown_custom_call_is_refused_by_name(tmp_path):
    graph = export(lambda x: jax.numpy.linalg.eigvals(x[:2]).real, ROWS)
    message = "custom call lapack_sgeev_ffi"
    with pytest.raises(pbconv.UnsupportedError, match=message):
        run(graph)
    with pytest.raises(pbconv.UnsupportedError, match=message):
        pbconv.export(graph, tmp_path / "a.onnx", outputs=["y"], input_shapes={"x0": (3, 2)})


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y: jax.lax.shift_right_logical(y, y), "no ops on the bits of int4"),
        (lambda y: jax.lax.reduce_max(y, (0,)), "no Max of int4"),
    ],
)
def test_what_tensorflow_lacks_for_a_type_is_refused(function, message):
    graph = export(lambda x: function(x.astype("int4")).astype("float32"), ROWS)
    with pytest.raises(pbconv.UnsupportedError, match=message):
        run(graph)


def test_damage_is_an_error_and_never_a_crash():
    graph = export(lambda x: (x @ x.T).cumsum(0), ROWS)
    stored = graph.node[-1].attr["module"]
    whole = stored.s
    stored.s = whole[: len(whole) // 2]
    with pytest.raises(pbconv.PbconvError, match="node y has an invalid StableHLO module"):
        run(graph)
    stored.s = whole[:20].replace(b"_v1.", b"_v9.") + whole[20:50]
    with pytest.raises(pbconv.UnsupportedError, match="upgrade it"):
        run(graph)
    stored.s = whole
    decoding._decoder._process.kill()
    assert run(graph).shape == (3, 3)


def test_a_child_that_dies_is_reported(monkeypatch):
    decoding._decoder.stop()
    monkeypatch.setattr(decoding, "_START", "raise SystemExit(9)")
    with pytest.raises(pbconv.PbconvError, match="jaxlib crashed"):
        pbconv.load(MODEL)


@pytest.mark.parametrize("limit", [{"file_bytes": 200}, {"inlined_nodes": 3}])
def test_limits_apply_to_the_module(limit):
    with pytest.raises(pbconv.PbconvError, match=f"StableHLO module.*{next(iter(limit))}"):
        run(export(jax.nn.softmax, ROWS), limits=pbconv.Limits(**limit))


def test_types_must_be_the_modules():
    graph = export(lambda x: -x, ROWS)
    graph.node[-1].attr["Tout"].list.type[0] = 3
    with pytest.raises(pbconv.PbconvError, match=r"main has \[float32\], but Tout is \[int32\]"):
        run(graph)


def test_an_assertion_outlives_freezing_and_optimizing():
    """Without it, the second input would be broadcast."""
    graph = export(lambda x, y: x + y, ROWS, ROWS, shapes=("n, _", "n, _"))
    graph = pbconv.optimize(pbconv.freeze(graph, outputs=["y"]).graph_def, outputs=["y"]).graph_def
    with pytest.raises(pbconv.PbconvError, match="assertion failed"):
        pbconv.load(graph).run({"x0": ROWS, "x1": ROWS[:1]}, ["y"])


def test_checks_that_must_pass_are_dropped():
    """They would keep a batch from being split among threads."""
    graph = export(lambda x: -x, ROWS, shapes=("n, _",))
    for shape, ops in (((3, 2), set()), ((None, None), {"EnsureShape", "Assert"})):
        graph.node[0].attr["shape"].Clear()
        encode_attr(ShapeAttr(shape), graph.node[0].attr["shape"])
        optimized = pbconv.optimize(graph, outputs=["y"], feeds={"x0": ROWS}).graph_def
        assert {node.op for node in optimized.node} & {"EnsureShape", "Assert"} == ops
