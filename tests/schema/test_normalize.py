import numpy as np
import pytest
from sketches import FLOAT, INT, STRING, Sketch

from pbconv.base import dtypes
from pbconv.formats.graphdef import decode_graph
from pbconv.graph import ShapeAttr, Tensor
from pbconv.graph.attrs import NO_VALUE
from pbconv.schema.normalize import normalize


def with_image():
    sketch = Sketch()
    sketch.feed("x", FLOAT, (1, 4, 4, 1))
    return sketch


def normalized(sketch, **options):
    return normalize(decode_graph(sketch.proto(**options)))


def conv(sketch=None, **changes):
    attrs = {"T": FLOAT, "strides": (1, 1, 1, 1), "padding": "SAME"} | changes
    sketch = sketch or with_image()
    sketch.add("Conv2D", "x", "x", name="y", **{k: v for k, v in attrs.items() if v is not None})
    return sketch


def test_defaults_and_output_types_are_filled_in():
    result = normalized(conv())
    y = result.graph.nodes["y"]
    assert (result.problems, result.broken) == ([], set())
    assert y.attrs["data_format"] == "NHWC"
    assert y.attrs["dilations"] == (1, 1, 1, 1)
    assert y.dtypes == (dtypes.FLOAT32,)


def test_nodes_are_sorted_and_normalizing_again_changes_nothing():
    sketch = conv(Sketch())
    sketch.feed("x", FLOAT, (1, 4, 4, 1))
    once = normalized(sketch).graph
    assert list(once.nodes) == ["x", "y"]
    assert normalize(once).graph.nodes["y"].attrs == once.nodes["y"].attrs


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"strides": None}, "missing-attr", "list(int)"),
        ({"padding": None}, "missing-attr", "'SAME', 'VALID'"),
        ({"padding": "same"}, "attr-value", "'SAME'"),
        ({"padding": 1}, "attr-type", "the int 1"),
        ({"padding": NO_VALUE}, "attr-type", "no value"),
        ({"strides": 1}, "attr-type", "list(int)"),
        ({"strides": (1.0,)}, "attr-type", "list(int)"),
        ({"strides": (1, 1.0)}, "attr-type", "mixed"),
        ({"use_cudnn_on_gpu": 1}, "attr-type", "bool"),
        ({"T": STRING}, "attr-value", "float32"),
        ({"strides": (1, 1)}, "window", "4 positive values"),
        ({"strides": (2, 1, 1, 1)}, "window", "1 for the batch"),
        ({"dilations": ()}, "window", "4 positive values"),
        ({"explicit_paddings": (0,) * 8}, "window", "must be empty"),
    ],
)
def test_a_bad_attr_is_named(changes, code, words):
    result = normalized(conv(**changes))
    (problem,) = result.problems
    assert (problem.code, problem.node, problem.attr) == (code, "y", *changes)
    assert words in problem.message
    assert result.broken == {"y"}


def test_every_problem_of_a_node_is_reported():
    found = normalized(conv(padding="x", data_format=1, strides=None)).problems
    assert {problem.attr for problem in found} == {"padding", "data_format", "strides"}


def test_an_unknown_attr_is_a_warning_with_a_suggestion():
    result = normalized(conv(dilation=(1, 2, 2, 1), _private=1))
    (problem,) = result.problems
    assert (problem.code, problem.severity, result.broken) == ("unknown-attr", "warning", set())
    assert "'dilations'" in problem.message


def test_types_and_lengths_are_inferred_from_the_inputs():
    sketch = with_image()
    sketch.add("AddN", "x", "x", "x", name="y")
    result = normalized(sketch)
    assert result.graph.nodes["y"].attrs == {"N": 3, "T": dtypes.FLOAT32}
    assert {(p.code, p.severity) for p in result.problems} == {("inferred-attr", "warning")}


@pytest.mark.parametrize(("producer", "expected"), [(0, None), (21, None), (22, ())])
def test_an_empty_placeholder_shape_depends_on_the_producer(producer, expected):
    sketch = Sketch()
    sketch.feed("x", FLOAT, ())
    nodes = normalized(sketch, producer=producer).graph.nodes
    assert nodes["x"].attrs["shape"] == ShapeAttr(expected)


@pytest.mark.parametrize(("producer", "codes"), [(6, []), (7, ["retired-op"])])
def test_an_op_is_retired_by_producer(producer, codes):
    sketch = with_image()
    sketch.add("TopK", "x", T=FLOAT, k=1)
    found = normalized(sketch, producer=producer).problems
    assert [problem.code for problem in found] == codes


@pytest.mark.parametrize(
    ("build", "code"),
    [
        (lambda s: s.add("AddN", T=FLOAT, N=0), "attr-value"),
        (lambda s: s.add("AddN", "x", T=FLOAT, N=2**62), "input-count"),
        (lambda s: s.add("Unpack", "x", T=FLOAT, num=2**62), "attr-value"),
        (lambda s: s.feed("y", dtypes.from_enum(0)), "attr-value"),
        (lambda s: s.feed("y", FLOAT, (-2,)), "attr-value"),
        (lambda s: s.stored("y", [-1]), "bad-tensor"),
        (lambda s: s.stored("y", [2], tensor_content=b"abc"), "bad-tensor"),
        (lambda s: s.add("Const", dtype=INT, value=Tensor(np.float32(0))), "bad-tensor"),
        (lambda s: s.add("NoOp", after=["gone"]), "dangling-input"),
        (lambda s: s.add("Relu", "y", name="y", T=FLOAT), "cycle"),
    ],
)
def test_impossible_nodes(build, code):
    build(sketch := with_image())
    assert [problem.code for problem in normalized(sketch).problems] == [code]


def test_a_problem_does_not_spread_to_the_users_of_its_node():
    sketch = with_image()
    sketch.add("Relu", sketch.add("Rleu", "x", name="y"), T=FLOAT)
    assert normalized(sketch).broken == {"y"}


def test_a_loop_through_next_iteration_is_no_cycle():
    sketch = with_image()
    entered = sketch.add("Enter", "x", T=FLOAT, frame_name="loop")
    merged = sketch.add("Merge", entered, "next", T=FLOAT, N=2)
    sketch.add("NextIteration", merged, name="next", T=FLOAT)
    assert normalized(sketch).problems == []


def test_a_long_chain_needs_no_recursion():
    sketch = Sketch()
    for i in range(3000):
        sketch.add("Relu", f"n{i + 1}", name=f"n{i}", T=FLOAT)
    sketch.feed("n3000", FLOAT)
    assert next(iter(normalized(sketch).graph.nodes)) == "n3000"
