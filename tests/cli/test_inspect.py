import shlex

import numpy as np
import pytest
from command_line import MODEL, as_json, calling_graph, echo_graph, invoke, refusal
from saved import SAVED, copy_of
from sketches import FLOAT, Sketch

from pbconv.base import dtypes
from pbconv.graph import ShapeAttr
from pbconv.loading.opening import open_model


def test_summary():
    summary = as_json("inspect", MODEL)
    assert (summary["kind"], summary["encoding"]) == ("GraphDef", "text")
    assert [
        (t["name"], t["dtype"], t["shape"]) for t in summary["inputs"] + summary["outputs"]
    ] == [
        ("image", "float32", [None, 8, 8, 1]),
        ("probabilities", "float32", [None, 10]),
    ]
    parameters = 3 * 3 * 8 + 8 + 3 * 3 * 8 * 16 + 16 + 64 * 10 + 10
    assert (summary["parameters"], summary["parameter_bytes"]) == (parameters, 4 * parameters)
    assert summary["ops"]["Conv2D"] == 2
    assert summary["flops"] == sum(
        n["flops"] for n in as_json("inspect", MODEL, "--nodes")["nodes"]
    )
    assert "1,898 parameters (7.59 kB)" in invoke("inspect", MODEL).stdout


@pytest.mark.parametrize("name", ["x", "a b; $(rm) `c` 'd'", "-x", "a=b"])
@pytest.mark.parametrize("shape", [None, (), (None, None, None, 3)])
def test_the_run_line_runs(tmp_path, name, shape):
    (folder := tmp_path / "modèle 1").mkdir()
    sketch = Sketch()
    sketch.add("Neg", sketch.feed(name, FLOAT, shape), name=f"{name}/out")
    program, *args = shlex.split(as_json("inspect", sketch.write(folder))["run"])
    assert program == "pbconv"
    assert list(as_json(*args)["outputs"]) == [f"{name}/out"]


def test_the_run_line_keeps_the_tags():
    line = as_json("inspect", SAVED / "tf1_text", "--tags", "serve, ")["run"]
    _, *args = shlex.split(line)
    assert args[args.index("--tags") + 1] == "serve, "
    assert as_json(*args)["outputs"]


def test_the_run_line_finds_a_shape_that_fits(tmp_path):
    sketch = Sketch()
    inputs = sketch.feed("x", FLOAT, None), sketch.const(np.ones((3, 3, 1, 2)), name="w")
    sketch.add("Conv2D", *inputs, name="y", strides=(1, 1, 1, 1), padding="SAME")
    assert "x=1,64,64,1" in as_json("inspect", sketch.write(tmp_path))["run"]


def test_a_broken_graph(tmp_path):
    sketch = Sketch()
    sketch.add("Conv2D", "b", "missing", name="a")
    sketch.add("Einsum", "a", name="b")
    sketch.add("NoSuchOp", "b:7", name="odd", after=["gone"])
    proto = sketch.proto()
    proto.node.add(name="b", op="Const")
    proto.node.add(op="Placeholder")
    (path := tmp_path / "graph.pb").write_bytes(proto.SerializeToString())
    summary = as_json("inspect", path)
    assert summary["unsupported_ops"] == ["NoSuchOp"]
    assert summary["broken_nodes"] == 4
    assert "pbconv check" in invoke("inspect", path).stdout
    assert "missing" in invoke("inspect", path, "--nodes").stdout
    assert "its input missing is not in the graph" in invoke("inspect", path, "--node", "a").stdout
    assert invoke("draw", path, "-").stdout.startswith("digraph")


def test_a_huge_constant_is_not_expanded(tmp_path):
    sketch = Sketch()
    sketch.add("Neg", sketch.stored("huge", (10**6, 10**6), float_val=[2]), name="y")
    path = sketch.write(tmp_path)
    assert as_json("inspect", path)["parameter_bytes"] == 4 * 10**12
    (weights,) = as_json("inspect", path, "--node", "huge")["nodes"][0]["weights"]
    assert (weights["mean"], weights["std"], weights["zeros"]) == (2, 0, 0)
    assert "--max-tensor-bytes" in refusal("run", path)


def test_nodes_show_only_the_attrs_that_are_set():
    first, _ = as_json("inspect", MODEL, "--nodes", "conv?/conv2d")["nodes"]
    assert first["attrs"] == {"T": "float32", "padding": "SAME", "strides": [1, 1, 1, 1]}
    assert (first["parameters"], first["flops"]) == (72, 2 * 8 * 8 * 72)
    assert invoke("inspect", "--nodes", MODEL).stdout == invoke("inspect", MODEL, "--nodes").stdout
    assert "'Softmax'" in refusal("inspect", MODEL, "--nodes", "Softmix")


def test_input_shape():
    (node,) = as_json("inspect", MODEL, "--nodes", "Softmax", "--input-shape", "5,8,8,1")["nodes"]
    assert node["outputs"][0]["shape"] == [5, 10]
    assert "[?,8,8,1]" in refusal("inspect", MODEL, "--input-shape", "image=1,9,9,1")
    assert "'image'" in refusal("inspect", MODEL, "--input-shape", "imag=1,8,8,1")
    assert "NAME=1,224" in refusal("inspect", MODEL, "--input-shape", "big", code=2)


def test_one_node(tmp_path):
    sketch = Sketch()
    values = np.array([[0, 1], [np.nan, 5]])
    read = sketch.add("Identity", sketch.const(values, name="w"), name="read")
    sketch.add(
        "Relu", sketch.add("MatMul", sketch.feed("x", FLOAT, (1, 2)), read, name="y"), name="z"
    )
    (node,) = as_json("inspect", sketch.write(tmp_path), "--node", "y")["nodes"]
    assert node["users"] == [{"name": "z", "op": "Relu"}]
    assert node["attrs"]["transpose_a"] is False
    (found,) = node["weights"]
    assert [found[key] for key in ("min", "max", "mean", "zeros", "non_finite")] == [0, 5, 2, 1, 1]
    assert found["std"] == pytest.approx(np.nanstd(values))


def test_functions(tmp_path):
    path = calling_graph(tmp_path)
    summary = as_json("inspect", path)
    assert (summary["flops"], summary["unsupported_ops"]) == (2 * 3, [])
    (node,) = as_json("inspect", path, "--node", "sum")["nodes"]
    assert (node["function"], node["outputs"][0]["shape"]) == ("twice", [None, 3])


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "flops"),
    [
        ("MatMul", [(5, 3), (5, 7)], {"transpose_a": True}, 2 * 3 * 5 * 7),
        ("BatchMatMulV2", [(4, 3, 5), (5, 7)], {}, 2 * 4 * 3 * 5 * 7),
        ("Einsum", [(2, 3, 5), (5, 7)], {"equation": "...k,kn->...n"}, 2 * 6 * 5 * 7),
        ("Conv2D", [(1, 8, 8, 4), (3, 3, 2, 6)], {"strides": (1, 2, 2, 1)}, 2 * 16 * 6 * 18),
        (
            "DepthwiseConv2dNative",
            [(1, 8, 8, 4), (3, 3, 4, 2)],
            {"strides": (1, 1, 1, 1)},
            2 * 512 * 9,
        ),
        ("AddV2", [(4, 1), (5,)], {}, 20),
        ("AddV2", [(4, None), ()], {}, None),
        ("Identity", [(4,)], {}, 0),
    ],
)
def test_flops(tmp_path, op, shapes, attrs, flops):
    sketch = Sketch()
    inputs = [sketch.feed(f"x{index}", FLOAT, shape) for index, shape in enumerate(shapes)]
    sketch.add(op, *inputs, name="y", **attrs, **{"padding": "SAME"} if "Conv" in op else {})
    assert as_json("inspect", sketch.write(tmp_path))["flops"] == flops


def test_a_long_chain(tmp_path):
    sketch = Sketch()
    name = sketch.feed("x", FLOAT, (2,))
    for index in range(3000):
        name = sketch.add("Neg", name, name=f"n{index}")
    assert as_json("inspect", path := sketch.write(tmp_path))["outputs"][0]["name"] == name
    assert invoke("draw", path, "-").stdout.endswith("}\n")


def test_usage(tmp_path):
    assert "MODEL" in refusal("inspect", code=2)
    assert "not both" in refusal("inspect", echo_graph(tmp_path), "--node", "x", "--nodes", code=2)


def test_a_name_scope_is_not_taken_for_a_mistyped_node():
    assert "conv1 is a name scope, which holds conv1/" in refusal(
        "inspect", MODEL, "--node", "conv1"
    )


def test_another_signature_does_not_blur_the_shapes_in_a_shared_function():
    args = ("inspect", SAVED / "keras_model", "--nodes", "functional/dense/MatMul")
    (node,) = as_json(*args, "--input-shape", "5,4,2")["nodes"]
    assert (node["outputs"][0]["shape"], node["flops"]) == ([5, 2], 2 * 5 * 3 * 2)


@pytest.mark.parametrize(
    ("model", "name", "key"),
    [
        ("checkpoint", "a", "b"),  # Its saver swaps the two names.
        ("keras_model", "functional/dense/MatMul", "variables/9/.ATTRIBUTES/VARIABLE_VALUE"),
        (
            "keras_model",
            "functional/gru/while/gru_cell/MatMul_1",
            "variables/1/.ATTRIBUTES/VARIABLE_VALUE",
        ),
    ],
)
def test_a_node_shows_the_variables_that_it_reads(model, name, key):
    (node,) = as_json("inspect", SAVED / model, "--node", name)["nodes"]
    value = open_model(SAVED / model).bundle.read(key.encode(), dtypes.FLOAT32)
    (weights,) = node["weights"]
    assert (node["parameters"], weights["shape"]) == (value.size, list(value.shape))
    assert (weights["min"], weights["max"]) == (value.min(), value.max())


def test_a_node_is_shown_without_its_weights_if_the_checkpoint_is_damaged(tmp_path):
    model = copy_of("keras_model", tmp_path)
    (model / "variables/variables.data-00000-of-00001").write_bytes(b"")
    (node,) = as_json("inspect", model, "--node", "functional/dense/MatMul")["nodes"]
    assert (node["parameters"], node["weights"]) == (6, [])


def test_the_run_line_feeds_what_an_input_pipeline_would(tmp_path):
    sketch = Sketch()
    iterator = sketch.feed("it", dtypes.RESOURCE)
    items = {"output_types": (FLOAT,), "output_shapes": (ShapeAttr(()),)}
    sketch.add("Neg", sketch.add("IteratorGetNext", iterator, name="next", **items), name="y")
    line = as_json("inspect", sketch.write(tmp_path))["run"]
    assert -1 < as_json(*shlex.split(line)[1:])["outputs"]["y"]["values"] < 0
