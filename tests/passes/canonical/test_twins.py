"""The canonical stage leaves one spelling, and users still see their own."""

import ast
import importlib
from pathlib import Path

import numpy as np
import pytest
import recordings
from recorded_graphs import as_function, cases_with
from rewrites import assert_valid, function_of, ops_of, run
from sketches import BOOL, FLOAT, STRING, Sketch

import pbconv
from pbconv.decompose.driver import superseded_ops
from pbconv.graph import ShapeAttr
from pbconv.graph.order import TF1_CONTROL_FLOW
from pbconv.passes import pipelines
from pbconv.passes.canonical.layout import CHANNELS_FIRST
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.twins import TWINS

PACKAGE = Path(pbconv.__file__).parent
NOT_CANONICAL = TWINS.keys() | superseded_ops()
ROW = np.array([0.5, 2, 3, 0.25])
WINDOW = {"strides": (1, 1, 1, 1), "padding": "SAME"}


def canonical(function):
    rewriter = Rewriter(function, keep={*function.body.nodes} & {r.node for r in function.results})
    pipelines.canonicalize(rewriter)
    assert_valid(rewriter.function)
    return rewriter.function


@pytest.mark.parametrize("op", sorted(TWINS))
def test_a_twin_becomes_canonical_and_gives_tensorflows_result(op):
    cases = [
        case for case in cases_with(op) if case.results and case.ops().isdisjoint(TF1_CONTROL_FLOW)
    ]
    cases = [case for case in cases if all(x.dtype != object for x in case.results)][:6]
    assert cases
    for case in cases:
        function, feeds = as_function(case, "all", False)
        after = canonical(function)
        for node in after.body.nodes.values():
            assert node.op not in NOT_CANONICAL
            assert node.attrs.get("data_format") not in CHANNELS_FIRST
            assert not node.controls
        feeds = {name: value for name, value in feeds.items() if name in after.body.nodes}
        for found, expected in zip(run(after, feeds), case.results, strict=True):
            recordings.assert_close(found, expected, case.tolerance, case.name)


def test_what_only_looks_like_a_twin_is_not_renamed():
    g = Sketch()
    text, x = g.feed("text", STRING, (2,)), g.feed("x", FLOAT, (2, 2))
    rows = g.add("Select", g.feed("rows", BOOL, (2,)), x, g.add("Neg", x), name="y")
    function = function_of(g, [g.add("Add", text, text), rows])
    after = canonical(function)
    assert ops_of(after) == {"Add": 1, "Neg": 1, "Reshape": 1, "SelectV2": 1}
    feeds = {"text": [b"a", b"b"], "x": [[1, 2], [3, 4]], "rows": [True, False]}
    assert run(after, feeds)[1].tolist() == [[1, 2], [-3, -4]]


def test_rules_and_patterns_name_canonical_ops_only():
    folders = ("passes/idioms", "passes/simplify", "tuned/passes")
    # These three run before the renaming, or after a run has the user's spelling back.
    paths = [path for folder in folders for path in (PACKAGE / folder).glob("*.py")]
    paths = [path for path in paths if path.stem not in ("branches", "items", "batching")]
    markers = set(pipelines.folding.drop_gradient_markers.ops)
    for path in paths:
        tree = ast.parse(path.read_bytes())
        prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [
            n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and id(n) not in prose
        ]
        words = {word for text in texts if isinstance(text, str) for word in text.split()}
        assert not words & NOT_CANONICAL - markers, path


def old_network(data_format="NHWC"):
    g = Sketch()
    x = g.feed("x", FLOAT, (None, 4, 4, 4))
    norm = {"is_training": False, "data_format": data_format}
    y = g.add("FusedBatchNorm", g.add("Tanh", x), ROW, ROW, ROW, ROW, name="norm", **norm)
    y = g.add("Add", g.add("Div", y, g.add("Exp", x)), y)
    y = g.add("BatchMatMul", y, g.add("Select", g.add("Less", x, 0.0), x, y))
    g.add("BiasAddV1", y, ROW, name="y")
    return g


@pytest.mark.parametrize("options", [{}, {"layout": "NHWC", "skip": ["drop_identities"]}])
def test_optimize_writes_the_ops_and_attrs_that_the_graph_had(options):
    before = old_network("NCHW").proto()
    after = pbconv.optimize(before, outputs=["y", "norm"], **options).graph_def
    twins = [{n.op for n in graph.node} & TWINS.keys() for graph in (before, after)]
    assert twins[0] == twins[1]
    assert not {node.op for node in after.node} & set(TWINS.values())
    assert not any("U" in node.attr for node in after.node)
    assert not [found for found in pbconv.check(after) if found.severity == "error"]


def test_optimize_folds_old_spellings():
    g = Sketch()
    y = g.add("Conv2D", g.feed("x", FLOAT, (1, 4, 4, 4)), np.ones((1, 1, 4, 4)), **WINDOW)
    y = g.add("FusedBatchNorm", y, ROW, ROW, ROW, ROW, is_training=False)
    g.add("Add", g.add("Div", y, ROW), ROW, name="y")
    ops = {node.op for node in pbconv.optimize(g.proto()).graph_def.node}
    assert ops == {"Placeholder", "Const", "Conv2D", "BiasAdd"}


def test_a_run_refuses_what_the_twin_refuses_and_names_it():
    g = Sketch()
    x, y = (g.feed(name, FLOAT, (None, 2, 2)) for name in "xy")
    g.add("BatchMatMul", x, y, name="product")
    model = g.load()
    for size in range(2, 12):  # The later sizes share a plan that knows no batch size.
        with pytest.raises(pbconv.PbconvError, match=r"product \(BatchMatMul\)"):
            model.run({"x": np.ones((1, 2, 2)), "y": np.ones((size, 2, 2))})
        model.run({"x": np.ones((size, 2, 2)), "y": np.ones((size, 2, 2))})


def test_a_refused_export_names_the_users_node_and_op(tmp_path):
    pytest.importorskip("ai_edge_litert")
    g = Sketch()
    g.add("BatchCholesky", g.feed("x", FLOAT, (2, 2)), name="root")
    graph = g.proto()
    graph.versions.producer = 0
    with pytest.raises(pbconv.UnsupportedError, match=r"BatchCholesky.*root|root.*BatchCholesky"):
        pbconv.export(graph, tmp_path / "model.tflite")


def test_each_pass_can_be_dumped(tmp_path, monkeypatch):
    monkeypatch.setenv("PBCONV_DUMP", str(tmp_path / "passes"))
    old_network().load().run({"x": np.ones((1, 4, 4, 4))})
    paths = sorted((tmp_path / "passes").iterdir())
    ops = {p.stem.split("-")[2]: {node.op for node in pbconv.read_graph(p).node} for p in paths}
    assert "Add" in ops["flatten"] - ops["rename_twins"]
    assert "<fused>" in ops["fuse"]


@pytest.mark.parametrize(
    ("target", "table"), [("onnx", "ONNX"), ("tflite", "LITE"), ("stablehlo", "HLO")]
)
def test_a_target_lowers_canonical_ops_only(target, table):
    """Add of strings is no twin."""
    backend = importlib.import_module(f"pbconv.exporters.{target}.backend")
    assert getattr(backend, table).lowerings.keys() & NOT_CANONICAL <= {"Add"}


def test_a_sum_that_moves_to_another_layout_does_not_get_its_old_shape_back():
    g, shape, rng = Sketch(), (2, 3, 4, 5), np.random.default_rng(0)
    x = g.feed("x", FLOAT, shape)
    window = {"strides": (1, 1, 1, 1), "padding": "SAME", "data_format": "NCHW"}
    terms = [g.add("Conv2D", x, rng.normal(size=(1, 1, 3, 3)), **window) for _ in range(2)]
    g.add("AccumulateNV2", *terms, name="y", shape=ShapeAttr(shape))
    feeds = {"x": rng.normal(size=shape)}
    expected = g.load(optimize=False).run(feeds)["y"]
    for model in (g.load(), pbconv.load(pbconv.optimize(g.proto(), layout="NHWC").graph_def)):
        np.testing.assert_allclose(model.run(feeds)["y"], expected, 1e-5, 1e-5)
