import gzip
import json
import shutil
from pathlib import Path

import pytest
from command_line import as_json, invoke, refusal

import pbconv
from pbconv.api.explain import explain
from pbconv.api.fix import fix
from pbconv.checks.rule import FLOAT_T, X, attr, node
from pbconv.checks.rules import RULES

EXAMPLES = Path(__file__).parents[2] / "testdata/examples"
SAME = attr("padding", 's: "SAME"')
KSIZE = attr("ksize", "list { i: [1, 2, 2, 1] }")
STRIDES = attr("strides", "list { i: [1, 2, 2, 1] }")
HALF_STRIDES = attr("strides", "list { i: [2, 3] }")
NCHW = attr("data_format", 's: "NCHW"')
INDEX = node("Placeholder", attr("dtype", "type: DT_INT32"), name="i", inputs=()) + "\n"
DOUBLE = INDEX.replace("DT_INT32", "DT_DOUBLE")
AXIS = attr("value", "tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } } }")


def pool(*attrs):
    return node("MaxPool", FLOAT_T, *attrs)


def shapes(*sizes):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return attr("_output_shapes", f"list {{ shape {{ {dims} }} }}")


def pads(*cells):
    return attr("explicit_paddings", f"list {{ i: {list(cells)} }}")


def groups(*names):
    return attr("_class", f"list {{ s: {json.dumps([f'loc:@{name}' for name in names])} }}")


def pack(*attrs):
    return node("Pack", *attrs, FLOAT_T, inputs=("x", "x"))


def in_function(text):
    body = text.replace("node {", "node_def {", 1)
    return f'library {{ function {{ signature {{ name: "f" input_arg {{ name: "x" type: 1 }} }}\n{body} }} }}'  # noqa: E501


def listed(name, *lines):
    return attr(name, "\n".join(["list {", *lines, "}"]))


def relu(*lines):
    return node("Relu", *lines, FLOAT_T, inputs=())


def size_of_x(name):
    return node("Size", FLOAT_T, attr(name, "type: DT_INT64"), name="n") + "\n"


HEIGHT_AND_WIDTH = "i: 1  # height", "i: 2  # width"
FIXES = {
    "order, with comments": (
        relu("# Wait.", 'input: "^x"', 'input: "x"  # data'),
        relu('input: "x"  # data', "# Wait.", 'input: "^x"'),
    ),
    "order, in brackets": (
        relu("input: [", '"^x",  # wait', '"x"  # data', "]"),
        relu("input: [", '"x",  # data', '"^x"  # wait', "]"),
    ),
    "order, in a function": tuple(
        in_function(node("Relu", FLOAT_T, inputs=edges)) for edges in [("^x", "x"), ("x", "^x")]
    ),
    "strides, with comments": (
        pool(KSIZE, SAME, listed("strides", *HEIGHT_AND_WIDTH)),
        pool(KSIZE, SAME, listed("strides", "i: 1", *HEIGHT_AND_WIDTH, "i: 1")),
    ),
    "strides, in brackets": (
        pool(KSIZE, SAME, listed("strides", "i: [", "# height", "2,", "1  # width", "]")),
        pool(
            KSIZE, SAME, listed("strides", "i: [", "1,", "# height", "2,", "1,  # width", "1", "]")
        ),
    ),
    "T after a misspelt type": (
        size_of_x("outtype") + node("Neg", inputs=("n",)),
        size_of_x("out_type") + node("Neg", attr("T", "type: DT_INT64"), inputs=("n",)),
    ),
    "op": (node("RELU", FLOAT_T), node("Relu", FLOAT_T)),
    "value": (pool(KSIZE, STRIDES, SAME.replace("SAME", "Same")), pool(KSIZE, STRIDES, SAME)),
    "enum": (node("Relu", FLOAT_T.replace("DT_FLOAT", "dt_float")), node("Relu", FLOAT_T)),
    "attr": (pool(KSIZE, STRIDES.replace("des", "de"), SAME), pool(KSIZE, STRIDES, SAME)),
    "attr's case": (node("Relu", FLOAT_T.replace('"T"', '"t"')), node("Relu", FLOAT_T)),
    "T": (node("Relu"), node("Relu", FLOAT_T)),
    "N": (pack(), pack(attr("N", "i: 2"))),
    "T with a default": (
        DOUBLE + node("LeakyRelu", inputs=("i",)),
        DOUBLE + node("LeakyRelu", attr("T", "type: DT_DOUBLE"), inputs=("i",)),
    ),
    "strides": (
        pool(KSIZE, HALF_STRIDES, SAME),
        pool(KSIZE, HALF_STRIDES.replace("2, 3", "1, 2, 3, 1"), SAME),
    ),
    "strides, channels first": (
        pool(KSIZE.replace("2, 2, 1", "1, 2, 2"), HALF_STRIDES, SAME, NCHW.replace("NC", "nc")),
        pool(KSIZE.replace("2, 2, 1", "1, 2, 2"), HALF_STRIDES.replace("2", "1, 1, 2"), SAME, NCHW),
    ),
    "zeros": (pool(KSIZE, pads(*[0] * 8), STRIDES, SAME), pool(KSIZE, STRIDES, SAME)),
    "order": (node("Relu", FLOAT_T, inputs=("^x", "x")), node("Relu", FLOAT_T, inputs=("x", "^x"))),
    "colocation": (node("Relu", groups("gone"), FLOAT_T), node("Relu", FLOAT_T)),
    "one colocation": (
        node("Relu", groups("x", "gone"), FLOAT_T),
        node("Relu", groups("x"), FLOAT_T),
    ),
    "shapes": (
        node("Relu", FLOAT_T, shapes(1, 8, 8, 3)),
        node("Relu", FLOAT_T, shapes(1, 4, 4, 3)),
    ),
    "twice": (node("Relu", FLOAT_T, f"{FLOAT_T}  # why"), node("Relu", f"{FLOAT_T}  # why")),
    "in a function": (in_function(node("relu")), in_function(node("Relu", FLOAT_T))),
}
UNCLEAR = {
    "two misspelt values": node("LeakyRelu", attr("alhpa", "f: 0.1"), attr("alhpa", "f: 0.3")),
    "two paddings": pool(KSIZE, STRIDES, SAME, pads(0, 0, 1, 1, 1, 1, 0, 0), pads(*[0] * 8)),
    "two layouts": pool(KSIZE, HALF_STRIDES, SAME, NCHW, NCHW.replace("NCHW", "NHWC")),
    "T after an unknown attr": size_of_x("dtype") + node("Neg", inputs=("n",)),
    "shapes after an unknown attr": node("Squeeze", FLOAT_T, attr("axis", "i: 3"), shapes(1, 4, 4)),
    "perhaps a function": node("relu", FLOAT_T) + in_function("").replace('"f"', '"ReLU"'),
    "another op": node("Rleu", FLOAT_T),
    "another value": pool(KSIZE, STRIDES, SAME.replace("SAME", "SAM")),
    "two attrs are near": node("MatMul", FLOAT_T, attr("transpose_c", "b: true")),
    "the attr is there": pool(KSIZE, STRIDES, HALF_STRIDES.replace("des", "de"), SAME),
    "of another type": node("LeakyRelu", FLOAT_T, attr("alhpa", 's: "a"')),
    "inputs disagree": INDEX + node("AddV2", inputs=("x", "i")),
    "a type that the op lacks": INDEX + node("Softmax", inputs=("i",)),
    "a wrong T": node("Relu", attr("T", "type: DT_INT32")),
    "unknown layout": pool(KSIZE, HALF_STRIDES, SAME, NCHW.replace("NCHW", "first")),
    "perhaps a layout": pool(KSIZE, HALF_STRIDES, SAME, NCHW.replace("data_format", "layout")),
    "three strides": pool(KSIZE, HALF_STRIDES.replace("2", "1, 2"), SAME),
    "real padding": pool(KSIZE, STRIDES, SAME, pads(0, 0, 1, 1, 1, 1, 0, 0)),
    "two values": pool(KSIZE, STRIDES, SAME, SAME.replace("SAME", "VALID")),
    "which node": node("Relu", FLOAT_T) + node("Relu", FLOAT_T, inputs=("^x", "x")),
}
MISSED_BY_KERNELS = {
    "shape": node("Const", attr("dtype", "type: DT_INT32"), AXIS, name="i", inputs=())
    + node("ConcatV2", FLOAT_T, attr("N", "i: 2"), inputs=("x", "x", "i")),
    "input-dtype": node("Assign", FLOAT_T, inputs=("x", "x")),
    "attr-type": node("Relu", FLOAT_T, attr("_class", 's: "loc:@x"')),
    "attr-value": X.replace('"x"', '"y"').replace("{ dim [", "{ unknown_rank: true dim ["),
    "output-shapes": node("Relu", FLOAT_T, attr("_output_shapes", "list {}")),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.pbtxt"


def codes(source):
    return {found.code for found in pbconv.check(source)}


@pytest.mark.parametrize("name", FIXES)
def test_a_mistake_is_fixed_and_nothing_else_changes(path, name):
    wrong, right = (X + text for text in FIXES[name])
    path.write_bytes(wrong.encode())
    invoke("check", "--strict", path, code=1)
    assert invoke("check", "--strict", "--fix", path).stderr.startswith("Fixed ")
    assert path.read_bytes().decode() == right


@pytest.mark.parametrize("name", sorted(FIXES.keys() - {"enum", "twice"}))
def test_so_it_is_in_binary(tmp_path, name):
    wrong, right = (pbconv.read_graph((X + text).encode()) for text in FIXES[name])
    pbconv.write_graph(wrong, path := tmp_path / "graph.pb")
    assert fix(path)
    assert pbconv.read_graph(path) == right


@pytest.mark.parametrize("name", FIXES)
def test_the_ranges_in_json_make_the_same_repair(path, name):
    text, right = (f"{X}# é\n{part}".replace("\n", "\r\n") for part in FIXES[name])
    for _ in range(3):
        path.write_bytes(text.encode())
        report = as_json("check", "--strict", path, code=int(text != right))
        edits = [
            e for found in report["diagnostics"] if found["fix"] for e in found["fix"]["edits"]
        ]
        lines = text.splitlines(keepends=True)
        for edit in sorted(edits, key=lambda e: (e["line"], e["column"]), reverse=True):
            start, end = (
                len("".join(lines[: edit[f"{side}line"] - 1])) + edit[f"{side}column"] - 1
                for side in ("", "end_")
            )
            text = text[:start] + edit["text"] + text[end:]
    assert text == right


@pytest.mark.parametrize("name", UNCLEAR)
def test_what_has_no_one_repair_is_reported_and_left(path, name):
    path.write_text(text := X + UNCLEAR[name])
    invoke("check", "--strict", "--fix", path, code=1)
    assert path.read_text() == text


@pytest.mark.parametrize("code", MISSED_BY_KERNELS)
def test_what_only_the_importer_refuses(code):
    assert codes((X + MISSED_BY_KERNELS[code]).encode()) == {code}


def test_recorded_shapes_must_agree_with_one_another(path):
    x = X.replace("{ size: 1 }", "{ size: -1 }")
    first = node("Relu", FLOAT_T, shapes(2, 4, 4, 3), name="a")
    path.write_text(x + first + node("Relu", FLOAT_T, shapes(2, -1, 4, 3), inputs=("a",)))
    assert codes(path) == set()
    path.write_text(x + first + node("Relu", FLOAT_T, shapes(5, 4, 4, 3), inputs=("a",)))
    assert [found.fix.message for found in fix(path)] == ["set _output_shapes to [?,4,4,3]"]


@pytest.mark.parametrize("code", [c for c, r in RULES.items() if r.example.startswith("node {")])
def test_each_example_breaks_its_rule(path, code):
    rule = RULES[code]
    path.write_text(X + rule.example)
    version = ["--for-tensorflow", "1.13"] * (code in ("too-new", "no-cpu-kernel"))
    report = as_json("check", "--strict", *version, path, code=1)
    assert code in {found["code"] for found in report["diagnostics"]}
    assert invoke("check", "--explain", code).stdout == explain(code) + "\n"


def test_an_unknown_code_gets_a_hint():
    assert "'window'" in refusal("check", "--explain", "windows", code=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_the_encoding_and_line_ends_stay(path, encoding):
    wrong, right = (f"# é\n{X}{text}".replace("\n", "\r\n") for text in FIXES["T"])
    path.write_bytes(wrong.replace("DT_FLOAT", "DT_Float").encode(encoding))
    assert len(fix(path)) == 2
    assert path.read_bytes() == right.encode(encoding)


def test_a_file_that_would_still_not_parse_is_left(path):
    path.write_text(text := X + FIXES["enum"][0] + " }")
    assert "expected a field of GraphDef" in invoke("check", "--fix", path, code=1).stdout
    assert path.read_text() == text


@pytest.mark.parametrize("name", ["T", "enum"])
def test_a_compressed_file_is_left(tmp_path, name):
    (path := tmp_path / "g.pbtxt.gz").write_bytes(
        data := gzip.compress((X + FIXES[name][0]).encode())
    )
    invoke("check", "--fix", path, code=1)
    assert path.read_bytes() == data


def test_each_graph_of_a_saved_model_is_fixed(tmp_path):
    def saved(text):
        meta = 'meta_graphs {{ meta_info_def {{ tags: "{}" }}  # kept\ngraph_def {{\n{} }} }}\n'
        return "".join(meta.format(tag, X + text) for tag in ("serve", "other"))

    (path := tmp_path / "saved_model.pbtxt").write_text(saved(node("relu", FLOAT_T, FLOAT_T)))
    assert len(fix(tmp_path)) == 4
    assert path.read_text() == saved(node("Relu", FLOAT_T))


def test_the_example_runs_once_it_is_fixed(tmp_path):
    path = shutil.copy(EXAMPLES / "edges.pbtxt", tmp_path)
    fix(path)
    columns = [[[[float(column)] for column in range(8)]] * 8]
    assert pbconv.load(path).run({"image": columns})["edges"][0, 0, 0, 0] == 8


def test_the_caret_is_under_the_value():
    lines = invoke("check", EXAMPLES / "broken.pbtxt", code=1).stdout.splitlines()
    assert lines[1].index('"same"') == lines[2].index("^")
    assert lines[4].index('"pool1"') == lines[5].index("^")
