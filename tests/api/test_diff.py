import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from sketches import FLOAT, Sketch, float_function

from pbconv.api.diff import Change, compare
from pbconv.base import dtypes
from pbconv.graph import ShapeAttr
from pbconv.loading.opening import open_model

TESTDATA = Path(__file__).parents[2] / "testdata"


def changes(a, b):
    return list(compare(open_model(a), open_model(b)))


def content(*values):
    return {"tensor_content": np.float32(values).tobytes()}


def with_inputs():
    sketch = Sketch()
    sketch.feed("x", FLOAT, (2,))
    sketch.stored("w", [2], float_val=[1, 2])
    return sketch


def weight(shape, dtype=FLOAT, **fields):
    sketch = Sketch()
    sketch.stored("w", shape, dtype, **fields)
    return sketch.wire()


def test_spelling_does_not_count():
    a, b = with_inputs(), Sketch()
    a.add("LeakyRelu", "x", name="y", after=["w", "x"])
    spelt_out = {"T": FLOAT, "alpha": 0.2, "_output_shapes": (ShapeAttr((2,)),)}
    b.add("LeakyRelu", "x", name="y", after=["x", "w"], **spelt_out)
    b.stored("w", [2], **content(1, 2))
    b.feed("x", FLOAT, (2,))
    other = b.proto(producer=1000)
    other.node[0].input[0] = "x:0"
    assert changes(a.wire(), other) == []


def test_the_producer_counts_where_it_changes_the_meaning():
    sketch = Sketch()
    sketch.feed("x", FLOAT, ())
    (change,) = changes(sketch.wire(producer=21), sketch.wire(producer=22))
    assert (change.part, change.before, change.after) == ("shape", "[*]", "[]")


def test_nodes_added_removed_rewired_and_changed():
    a, b = with_inputs(), with_inputs()
    a.add("NoOp", name="old")
    a.add("LeakyRelu", a.add("Sub", "x", "w", name="y"), name="z")
    b.add("LeakyRelu", b.add("Div", "w", "x", name="y"), name="z", alpha=0.5, device="/cpu:0")
    b.add("Relu", "z", name="new")
    assert [(c.kind, c.name, c.part, c.after) for c in changes(a.wire(), b.wire())] == [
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
        ("float32", 3, {"float_val": [2]}, content(2, 2, 2), None),
        ("float32", 2, {}, content(0, 0), None),
        ("float32", 0, {}, {"float_val": [1]}, None),
        ("float32", 1, {"float_val": [math.nan]}, content(-math.nan), None),
        ("float32", 3, {"float_val": [1, 2]}, content(1.5, 2, 0), (2, 2.0)),
        ("float32", 1, {"float_val": [0]}, {"float_val": [-0.0]}, (1, 0.0)),
        ("float32", 1, {"float_val": [0]}, {"float_val": [math.inf]}, (1, math.inf)),
        ("float32", 10**12, {"float_val": [1, 2]}, {"float_val": [1, 2, 2]}, None),
        ("float32", 10**12, {"float_val": [1, 2]}, {"float_val": [1, 2, 5]}, (10**12 - 2, 3.0)),
        ("int64", 1, {"int64_val": [2**62]}, {"int64_val": [2**62 + 1]}, (1, 1.0)),
        ("int8", 1, {"int_val": [-128]}, {"int_val": [127]}, (1, 255.0)),
        ("bfloat16", 2, {"half_val": [0, 16256]}, {}, (1, 1.0)),
        ("complex64", 1, {"scomplex_val": [3, 4]}, {}, (1, 5.0)),
        ("string", 2, {"string_val": [b"", b"a"]}, {}, (1, None)),
        ("float32", 1, {"tensor_content": b"x"}, {"tensor_content": b"x"}, None),
        ("float32", 1, {"tensor_content": b"x"}, {"tensor_content": b"y"}, (None, None)),
    ],
)
def test_weights_are_compared_by_value(dtype, size, a, b, expected):
    found = changes(*(weight([size], dtypes.BY_NAME[dtype], **fields) for fields in (a, b)))
    differences = [(c.values_changed, c.largest_difference) for c in found]
    assert differences == ([expected] if expected else [])


def test_a_reshaped_weight_shows_both_shapes():
    (change,) = changes(weight([2], float_val=[1, 2]), weight([2, 1], float_val=[1, 2]))
    assert (change.before, change.after) == ("float32[2]", "float32[2,1]")


def test_functions_are_compared_too():
    def elu_unused(body, x):
        body.add("Elu", x, name="r")
        return x

    sketch = with_inputs()
    sketch.call("f", "x")
    a = sketch.wire(float_function("f", lambda body, x: body.add("Relu", x, name="r")))
    found = changes(a, sketch.wire(float_function("f", elu_unused), float_function("g")))
    assert [(c.subject, c.name, c.function, c.part) for c in found] == [
        ("function", "f", None, "outputs"),
        ("node", "r", "f", "op"),
        ("function", "g", None, None),
    ]


def test_a_duplicate_is_not_overlooked():
    once, twice = with_inputs().proto(), with_inputs().proto()
    twice.node.append(once.node[0])
    assert [change.kind for change in changes(once, twice)] == ["added"]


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
