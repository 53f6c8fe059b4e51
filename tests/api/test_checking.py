import re
import shutil
from pathlib import Path

import pytest
import recordings
from graph_text import (
    BOOL,
    FLOAT,
    INT,
    call,
    choice,
    const,
    function,
    graph,
    inner,
    ints,
    node,
    placeholder,
)

import pbconv

ROOT = Path(__file__).parents[2]
X = placeholder("x", 2, 3)
NAME = const("name", dtype="DT_STRING")
MISFIT = function("misfit", inner("m", "MatMul", "x", "x", T=FLOAT), "m:product:0")
SAME = function("same", "", "x")
FLOATS = f"list {{ {FLOAT} }}"
SAVER = (
    NAME,
    const("names", [1], dtype="DT_STRING"),
    node("save", "SaveV2", "name", "names", "names", "x", dtypes=FLOATS),
    node("restore", "RestoreV2", "name", "names", "names", dtypes=FLOATS),
)


def meta_graph(nodes, output="y:0", restore=""):
    signature = f'value {{ outputs {{ key: "out" value {{ name: "{output}" }} }} }}'
    saver = f'saver_def {{ restore_op_name: "{restore}" }}' if restore else ""
    rest = f'}} signature_def {{ key: "serving_default" {signature} }} {saver}'
    return b"graph_def {\n" + graph(*nodes) + rest.encode()


def summary(source):
    return [(found.severity, found.code) for found in pbconv.check(source)]


POOL = {"T": FLOAT, "ksize": ints(2, 1, 1, 1), "strides": ints(1, 1, 1, 1), "padding": 's: "SAME"'}
ERRORS = {
    "unknown-op": node("y", "Rleu", "x"),
    "retired-op": node("y", "TopK", "x", T=FLOAT, k="i: 1"),
    "duplicate-name": X,
    "node-name": node("a b", "NoOp"),
    "dangling-input": node("y", "Relu", "z", T=FLOAT),
    "output-index": node("y", "Relu", "x:1", T=FLOAT),
    "input-count": node("y", "Relu", "x", "x", T=FLOAT),
    "input-dtype": node("y", "Relu", "x", T=INT),
    "input-order": node("y", "Relu", "^x", "x", T=FLOAT),
    "cycle": node("y", "Relu", "y", T=FLOAT),
    "frame": node("y", "Exit", "x", T=FLOAT),
    "missing-attr": node("y", "Cast", "x", SrcT=FLOAT),
    "attr-type": node("y", "LeakyRelu", "x", alpha="i: 1"),
    "attr-value": node("y", "BiasAdd", "x", "x", T=FLOAT, data_format='s: "nhwc"'),
    "window": node("y", "MaxPool", "x", **POOL),
    "bad-tensor": const("y", [2], 'tensor_content: "abc"'),
    "missing-function": call("y", "gone", "x"),
    "shape": node("y", "MatMul", "x", "x", T=FLOAT),
}
WARNINGS = {
    "unknown-attr": node("y", "Relu", "x", T=FLOAT, alpha="f: 1"),
    "inferred-attr": node("y", "Relu", "x"),
    "colocation": node("y", "NoOp", _class='list { s: "loc:@gone" }'),
    "node-name": node("_y", "NoOp"),
    "file-access": NAME + node("y", "ReadFile", "name"),
    "runs-python": node("y", "PyFunc", "x", Tin=FLOATS, Tout=FLOATS, token='s: "f"'),
    "network-access": NAME + const("ms", dtype="DT_INT64") + node("y", "RpcClient", "name", "ms"),
}


@pytest.mark.parametrize(
    ("severity", "code", "text"),
    [
        pytest.param(severity, code, text, id=f"{severity}-{code}")
        for severity, texts in (("error", ERRORS), ("warning", WARNINGS))
        for code, text in texts.items()
    ],
)
def test_each_problem_is_found_alone(severity, code, text):
    assert summary(graph(X, text)) == [(severity, code)]


def test_the_docs_list_every_code():
    made = r"(?:problem|warning|Diagnostic)\(\s*|return |: \(\s*"
    sources = [path.read_text("utf-8") for path in (ROOT / "src/pbconv").rglob("*.py")]
    pattern = rf'(?:problem|warning|Diagnostic)\(\s*"([a-z-]+)",|(?:{made})"([a-z]+-[a-z]+)",'
    codes = {a or b for text in sources for a, b in re.findall(pattern, text)}
    page = (ROOT / "docs/diagnostics.md").read_text("utf-8")
    assert set(re.findall(r"(?m)^\| `([a-z-]+)` \| (?:error|warning)", page)) == codes
    assert codes >= ERRORS.keys() | WARNINGS.keys()


def test_no_graph_that_tensorflow_ran_has_an_error():
    graphs = {
        recording.name.split("-")[0]: recording.graph
        for family in recordings.families()
        for recording in recordings.load(family)
        if recording.results is not None
    }
    errors = [
        str(d) for wire in graphs.values() for d in pbconv.check(wire) if d.severity == "error"
    ]
    assert errors == []


def test_text_problems_point_at_their_attr_or_node_in_file_order(tmp_path):
    body = inner("leak", "LeakyRelu", "x", alpha="i: 1")
    nodes = node("z", "Relu", "gone", T=FLOAT), X, call("y", "f", "x")
    path = tmp_path / "graph.pbtxt"
    path.write_bytes(graph(*nodes, functions=[function("f", body, "leak:activations:0")]))
    lines = path.read_text().splitlines()
    first, second = pbconv.check(path)
    assert str(first).startswith(f"{path}:1:1: error[dangling-input]: z (Relu): ")
    assert (second.function, second.node, second.severity) == ("f", "leak", "error")
    assert lines[second.line - 1][second.column - 1 :].startswith('attr { key: "alpha"')


def test_binary_problems_have_no_position():
    (found,) = pbconv.check(pbconv.read_graph(graph(X, ERRORS["cycle"])).SerializeToString())
    assert (found.line, found.column) == (None, None)


def test_a_misfit_is_an_error_only_where_it_always_runs():
    flag = placeholder("flag", dtype=BOOL)
    functions = [MISFIT, SAME]
    assert summary(graph(X, call("y", "misfit", "x"), functions=functions)) == [("error", "shape")]
    branch = choice("y", "flag", "x", "misfit", "same")
    assert summary(graph(X, flag, branch, functions=functions)) == [("warning", "shape")]
    switched = node("s", "Switch", "x", "flag", T=FLOAT), node("y", "MatMul", "s", "s", T=FLOAT)
    assert summary(graph(X, flag, *switched)) == [("warning", "shape")]


def test_a_function_that_nothing_calls_gives_only_warnings():
    broken = function("f", inner("r", "Rleu", "x"), "x")
    assert summary(graph(X, functions=[broken])) == [("warning", "unknown-op")]


def test_a_huge_constant_is_never_written_out():
    huge = const("c", [10**6, 10**6], "float_val: [1, 2]")
    assert summary(graph(huge, node("y", "Relu", "c", T=FLOAT))) == []


def test_a_signature_must_name_tensors():
    assert summary(meta_graph([X], "gone:0")) == [("error", "signature")]


@pytest.mark.parametrize(
    ("output_needs", "restore_needs", "expected"),
    [
        ((), (), []),
        (("^save",), (), ["save"]),
        ((), ("^save",), ["save"]),
        (("^restore",), (), ["restore"]),
    ],
)
def test_the_saver_is_a_hazard_only_where_it_runs_unasked(output_needs, restore_needs, expected):
    y = node("y", "Relu", "x", *output_needs, T=FLOAT)
    restore_all = node("restore_all", "NoOp", "^restore", *restore_needs)
    found = pbconv.check(meta_graph([X, *SAVER, y, restore_all], restore="restore_all"))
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
