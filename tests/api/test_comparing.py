import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from graph_text import FLOAT, call, const, function, graph, inner, node, placeholder

from pbconv import read_graph
from pbconv.api.comparing import Change, compare
from pbconv.loading.opening import open_model

TESTDATA = Path(__file__).parents[2] / "testdata"
X, W = placeholder("x", 2), const("w", [2], "float_val: [1, 2]")


def changes(a, b):
    return list(compare(open_model(a), open_model(b)))


def content(*values):
    return 'tensor_content: "{}"'.format(
        "".join(f"\\{b:03o}" for b in np.float32(values).tobytes())
    )


def test_spelling_does_not_count():
    a = graph(X, W, node("y", "LeakyRelu", "x", "^w", "^x"))
    shapes = "list { shape { dim { size: 2 } } }"
    y = node("y", "LeakyRelu", "x:0", "^x", "^w", T=FLOAT, alpha="f: 0.2", _output_shapes=shapes)
    b = graph(y, const("w", [2], content(1, 2)), X, producer=1000)
    assert changes(a, read_graph(b).SerializeToString()) == []


def test_the_producer_counts_where_it_changes_the_meaning():
    (change,) = changes(graph(placeholder("x"), producer=21), graph(placeholder("x"), producer=22))
    assert (change.part, change.before, change.after) == ("shape", "[*]", "[]")


def test_nodes_added_removed_rewired_and_changed():
    a = graph(X, W, node("old", "NoOp"), node("y", "Sub", "x", "w"), node("z", "LeakyRelu", "y"))
    z = node("z", "LeakyRelu", "y", alpha="f: 0.5", extra='device: "/cpu:0"')
    b = graph(X, W, node("y", "Div", "w", "x"), z, node("new", "Relu", "z"))
    assert [(c.kind, c.name, c.part, c.after) for c in changes(a, b)] == [
        ("removed", "old", None, None),
        ("changed", "y", "op", "Div"),
        ("rewired", "y", "inputs", "[w, x]"),
        ("changed", "z", "device", "'/cpu:0'"),
        ("changed", "z", "alpha", "0.5"),
        ("added", "new", None, "Relu"),
    ]


@pytest.mark.parametrize(
    ("dtype", "size", "a", "b", "expected"),
    [
        ("FLOAT", 3, "float_val: 2", content(2, 2, 2), None),
        ("FLOAT", 2, "", content(0, 0), None),
        ("FLOAT", 0, "", "float_val: 1", None),
        ("FLOAT", 1, "float_val: nan", content(-math.nan), None),
        ("FLOAT", 3, "float_val: [1, 2]", content(1.5, 2, 0), (2, 2.0)),
        ("FLOAT", 1, "float_val: 0", "float_val: -0.0", (1, 0.0)),
        ("FLOAT", 1, "float_val: 0", "float_val: inf", (1, math.inf)),
        ("FLOAT", 10**12, "float_val: [1, 2]", "float_val: [1, 2, 2]", None),
        ("FLOAT", 10**12, "float_val: [1, 2]", "float_val: [1, 2, 5]", (10**12 - 2, 3.0)),
        ("INT64", 1, f"int64_val: {2**62}", f"int64_val: {2**62 + 1}", (1, 1.0)),
        ("INT8", 1, "int_val: -128", "int_val: 127", (1, 255.0)),
        ("BFLOAT16", 2, "half_val: [0, 16256]", "", (1, 1.0)),
        ("COMPLEX64", 1, "scomplex_val: [3, 4]", "", (1, 5.0)),
        ("STRING", 2, 'string_val: ["", "a"]', "", (1, None)),
        ("FLOAT", 1, 'tensor_content: "x"', 'tensor_content: "x"', None),
        ("FLOAT", 1, 'tensor_content: "x"', 'tensor_content: "y"', (None, None)),
    ],
)
def test_weights_are_compared_by_value(dtype, size, a, b, expected):
    found = changes(*(graph(const("w", [size], values, f"DT_{dtype}")) for values in (a, b)))
    assert [(c.values_changed, c.largest_difference) for c in found] == [expected] * bool(expected)


def test_a_reshaped_weight_shows_both_shapes():
    (change,) = changes(graph(W), graph(const("w", [2, 1], "float_val: [1, 2]")))
    assert (change.before, change.after) == ("float32[2]", "float32[2,1]")


def test_functions_are_compared_too():
    def calling(op, result, *others):
        body = inner("r", op, "x", T=FLOAT)
        return graph(X, call("y", "f", "x"), functions=[function("f", body, result), *others])

    found = changes(calling("Relu", "r:activations:0"), calling("Elu", "x", function("g", "", "x")))
    assert [(c.subject, c.name, c.function, c.part) for c in found] == [
        ("function", "f", None, "outputs"),
        ("node", "r", "f", "op"),
        ("function", "g", None, None),
    ]


def test_a_duplicate_is_not_overlooked():
    assert [change.kind for change in changes(graph(X), graph(X, X))] == ["added"]


def test_variables_and_assets_count(tmp_path):
    model = TESTDATA / "saved/tables"
    copy = shutil.copytree(model, tmp_path / "model")
    assert changes(model, copy) == []
    asset = next(copy.glob("assets/*"))
    asset.write_bytes(b"other\n")
    assert changes(model, copy) == [Change("changed", "asset", asset.name)]
    model = TESTDATA / "saved/keras_model"
    copy = shutil.copytree(model, tmp_path / "bare", ignore=shutil.ignore_patterns("variables"))
    assert {(c.kind, c.subject) for c in changes(model, copy)} == {("removed", "variable")}
