import re
import shutil
from pathlib import Path

import pytest
import recordings
from sketches import BOOL, FLOAT, INT, STRING, Sketch, float_function

import pbconv
from pbconv.base.dtypes import INT64
from pbconv.checks.rules import RULES
from pbconv.proto.saved_model_pb2 import MetaGraphDef
from pbconv.schema.foreign_ops import CONTRIB_OPS

ROOT = Path(__file__).parents[2]
MISFIT = float_function("misfit", lambda body, x: body.add("MatMul", x, x))
SAME = float_function("same")
FLOATS = (FLOAT,)


def with_input():
    sketch = Sketch()
    sketch.feed("x", FLOAT, (2, 3))
    return sketch


def meta_graph(sketch, output="y:0", restore=""):
    meta = MetaGraphDef(graph_def=sketch.proto())
    meta.signature_def["serving_default"].outputs["out"].name = output
    meta.saver_def.restore_op_name = restore
    return meta


def summary(source):
    return [(found.severity, found.code) for found in pbconv.check(source)]


def text(sketch):
    return sketch.stored("text", (), STRING)


POOL = {"T": FLOAT, "ksize": (2, 1, 1, 1), "strides": (1, 1, 1, 1), "padding": "SAME"}
ERRORS = {
    "unknown-op": lambda s: s.add("Rleu", "x"),
    "retired-op": lambda s: s.add("TopK", "x", T=FLOAT, k=1),
    "duplicate-name": lambda s: s.nodes.update(again=s.nodes["x"]),
    "node-name": lambda s: s.add("NoOp", name="a b"),
    "dangling-input": lambda s: s.add("Relu", "z", T=FLOAT),
    "output-index": lambda s: s.add("Relu", "x:1", T=FLOAT),
    "input-count": lambda s: s.add("Relu", "x", "x", T=FLOAT),
    "input-dtype": lambda s: s.add("Relu", "x", T=INT),
    "input-order": lambda s: s.add("Relu", "^x", "x", T=FLOAT),
    "cycle": lambda s: s.add("Relu", "y", name="y", T=FLOAT),
    "frame": lambda s: s.add("Exit", "x", T=FLOAT),
    "missing-attr": lambda s: s.add("Cast", "x", SrcT=FLOAT),
    "attr-type": lambda s: s.add("LeakyRelu", "x", alpha=1),
    "attr-value": lambda s: s.add("BiasAdd", "x", "x", T=FLOAT, data_format="nhwc"),
    "window": lambda s: s.add("MaxPool", "x", **POOL),
    "bad-tensor": lambda s: s.stored("y", [2], tensor_content=b"abc"),
    "missing-function": lambda s: s.call("gone", "x"),
    "shape": lambda s: s.add("MatMul", "x", "x", T=FLOAT),
}
WARNINGS = {
    "unknown-attr": lambda s: s.add("Relu", "x", T=FLOAT, alpha=1.0),
    "inferred-attr": lambda s: s.add("Relu", "x"),
    "colocation": lambda s: s.add("NoOp", _class=("loc:@gone",)),
    "node-name": lambda s: s.add("NoOp", name="_y"),
    "file-access": lambda s: s.add("ReadFile", text(s)),
    "runs-python": lambda s: s.add("PyFunc", "x", Tin=FLOATS, Tout=FLOATS, token="f"),
    "network-access": lambda s: s.add("RpcClient", text(s), s.stored("ms", (), INT64)),
}


@pytest.mark.parametrize(
    ("severity", "code", "build"),
    [
        pytest.param(severity, code, build, id=f"{severity}-{code}")
        for severity, builds in (("error", ERRORS), ("warning", WARNINGS))
        for code, build in builds.items()
    ],
)
def test_each_problem_is_found_alone(severity, code, build):
    build(sketch := with_input())
    assert summary(sketch.wire()) == [(severity, code)]


def test_the_docs_list_every_code():
    made = r"(?:problem|warning|Diagnostic)\(\s*|return |: \(\s*"
    sources = [path.read_text("utf-8") for path in (ROOT / "src/pbconv").rglob("*.py")]
    pattern = rf'(?:problem|warning|Diagnostic)\(\s*"([a-z-]+)",|(?:{made})"([a-z]+-[a-z]+)",'
    codes = {a or b for text in sources for a, b in re.findall(pattern, text)}
    page = (ROOT / "docs/diagnostics.md").read_text("utf-8")
    listed = dict(re.findall(r"(?m)^\| `([a-z-]+)` \| (error|warning) ", page))
    assert listed == {code: rule.severity for code, rule in RULES.items()}
    assert RULES.keys() >= codes >= ERRORS.keys() | WARNINGS.keys()


def test_no_graph_that_tensorflow_ran_has_an_error():
    graphs = {
        recording.name.split("-")[0]: recording.graph
        for family in recordings.families()
        for recording in recordings.load(family)
        if recording.results is not None and recording.ops().isdisjoint(CONTRIB_OPS)
    }
    errors = [
        str(d) for wire in graphs.values() for d in pbconv.check(wire) if d.severity == "error"
    ]
    # One case was frozen after TensorFlow had run it, and TensorFlow would refuse it now.
    assert {error.split(": ")[2] for error in errors} == {
        "cond/AssignSub/Switch (RefSwitch)",
        "cond/sub/Switch_1 (RefSwitch)",
    }


def test_text_problems_point_at_their_attr_or_node_in_file_order(tmp_path):
    sketch = Sketch()
    sketch.add("Relu", "gone", name="z", T=FLOAT)
    sketch.call("f", sketch.feed("x", FLOAT))
    leaky = float_function("f", lambda body, x: body.add("LeakyRelu", x, name="leak", alpha=1))
    path = sketch.write(tmp_path / "graph.pbtxt", leaky)
    lines = path.read_text().splitlines()
    first, second = pbconv.check(path)
    assert str(first).startswith(f"{path}:1:1: error[dangling-input]: z (Relu): ")
    assert (second.function, second.node, second.severity) == ("f", "leak", "error")
    assert lines[second.line - 1][second.column - 1 :] == "attr {"
    assert lines[second.line].strip() == 'key: "alpha"'


def test_binary_problems_have_no_position():
    ERRORS["cycle"](sketch := with_input())
    (found,) = pbconv.check(sketch.wire())
    assert (found.line, found.column) == (None, None)


def test_a_misfit_is_an_error_only_where_it_always_runs():
    calling, choosing, switching = with_input(), with_input(), with_input()
    calling.call("misfit", "x")
    assert summary(calling.wire(MISFIT, SAME)) == [("error", "shape")]
    choosing.choose(choosing.feed("flag", BOOL), "x", "misfit", "same")
    assert summary(choosing.wire(MISFIT, SAME)) == [("warning", "shape")]
    switched = switching.add("Switch", "x", switching.feed("flag", BOOL), T=FLOAT)
    switching.add("MatMul", switched, switched, T=FLOAT)
    assert summary(switching.wire()) == [("warning", "shape")]


def test_a_function_that_nothing_calls_gives_only_warnings():
    graph = with_input().proto(SAME)
    graph.library.function[0].node_def.add(name="r", op="Rleu")
    assert summary(graph) == [("warning", "unknown-op")]


def test_a_huge_constant_is_never_written_out():
    sketch = Sketch()
    sketch.add("Relu", sketch.stored("c", [10**6, 10**6], float_val=[1, 2]), T=FLOAT)
    assert summary(sketch.wire()) == []


def test_a_signature_must_name_tensors():
    assert summary(meta_graph(with_input(), "gone:0")) == [("error", "signature")]


@pytest.mark.parametrize(
    ("output_needs", "restore_needs", "expected"),
    [
        ((), (), []),
        (("save",), (), ["save"]),
        ((), ("save",), ["save"]),
        (("restore",), (), ["restore"]),
    ],
)
def test_the_saver_is_a_hazard_only_where_it_runs_unasked(output_needs, restore_needs, expected):
    sketch = with_input()
    saved = text(sketch), sketch.stored("names", [1], STRING), "names"
    sketch.add("SaveV2", *saved, "x", name="save", dtypes=FLOATS)
    sketch.add("RestoreV2", *saved, name="restore", dtypes=FLOATS)
    sketch.add("Relu", "x", name="y", after=output_needs, T=FLOAT)
    sketch.add("NoOp", name="restore_all", after=["restore", *restore_needs])
    found = pbconv.check(meta_graph(sketch, restore="restore_all"))
    assert [problem.node for problem in found if problem.code == "file-access"] == expected


def test_a_saved_models_checkpoint_is_verified(tmp_path):
    folder = shutil.copytree(ROOT / "testdata/saved/keras_model", tmp_path / "model")
    assert summary(folder) == []
    (shard,) = folder.glob("variables/*.data-*")
    shard.write_bytes(bytes(255 - byte for byte in shard.read_bytes()))
    assert set(summary(folder)) == {("error", "bad-checkpoint")}
    shutil.rmtree(folder / "variables")
    assert summary(folder) == [("warning", "missing-checkpoint")]


def test_a_file_that_cannot_be_read_raises(tmp_path):
    with pytest.raises(pbconv.PbconvError, match="gone"):
        pbconv.check(tmp_path / "gone.pb")
