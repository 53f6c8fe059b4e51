import pytest
from graph_text import FLOAT, INT, const, dims, graph, ints, node, placeholder

from pbconv import read_graph
from pbconv.base import dtypes
from pbconv.formats.graphdef import decode_graph
from pbconv.graph import ShapeAttr
from pbconv.schema.normalize import normalize

X = placeholder("x", 1, 4, 4, 1)


def normalized(*nodes, **options):
    return normalize(decode_graph(read_graph(graph(*nodes, **options))))


def conv(**changes):
    attrs = {"T": FLOAT, "strides": ints(1, 1, 1, 1), "padding": 's: "SAME"'} | changes
    return node("y", "Conv2D", "x", "x", **{k: v for k, v in attrs.items() if v is not None})


def test_defaults_and_output_types_are_filled_in():
    result = normalized(X, conv())
    y = result.graph.nodes["y"]
    assert (result.problems, result.broken) == ([], set())
    assert y.attrs["data_format"] == "NHWC"
    assert y.attrs["dilations"] == (1, 1, 1, 1)
    assert y.dtypes == (dtypes.FLOAT32,)


def test_nodes_are_sorted_and_normalizing_again_changes_nothing():
    once = normalized(conv(), X).graph
    assert list(once.nodes) == ["x", "y"]
    assert normalize(once).graph.nodes["y"].attrs == once.nodes["y"].attrs


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"strides": None}, "missing-attr", "list(int)"),
        ({"padding": None}, "missing-attr", "'SAME', 'VALID'"),
        ({"padding": 's: "same"'}, "attr-value", "'SAME'"),
        ({"padding": "i: 1"}, "attr-type", "the int 1"),
        ({"padding": ""}, "attr-type", "no value"),
        ({"strides": "i: 1"}, "attr-type", "list(int)"),
        ({"strides": "list { f: 1 }"}, "attr-type", "list(int)"),
        ({"strides": "list { i: 1 f: 1 }"}, "attr-type", "mixed"),
        ({"use_cudnn_on_gpu": "i: 1"}, "attr-type", "bool"),
        ({"T": "type: DT_STRING"}, "attr-value", "float32"),
        ({"strides": ints(1, 1)}, "window", "4 positive values"),
        ({"strides": ints(2, 1, 1, 1)}, "window", "1 for the batch"),
        ({"dilations": "list {}"}, "window", "4 positive values"),
        ({"explicit_paddings": ints(*[0] * 8)}, "window", "must be empty"),
    ],
)
def test_a_bad_attr_is_named(changes, code, words):
    result = normalized(X, conv(**changes))
    (problem,) = result.problems
    assert (problem.code, problem.node, problem.attr) == (code, "y", *changes)
    assert words in problem.message
    assert result.broken == {"y"}


def test_every_problem_of_a_node_is_reported():
    found = normalized(X, conv(padding='s: "x"', data_format="i: 1", strides=None)).problems
    assert {problem.attr for problem in found} == {"padding", "data_format", "strides"}


def test_an_unknown_attr_is_a_warning_with_a_suggestion():
    result = normalized(X, conv(dilation=ints(1, 2, 2, 1), _private="i: 1"))
    (problem,) = result.problems
    assert (problem.code, problem.severity, result.broken) == ("unknown-attr", "warning", set())
    assert "'dilations'" in problem.message


def test_types_and_lengths_are_inferred_from_the_inputs():
    result = normalized(X, node("y", "AddN", "x", "x", "x"))
    assert result.graph.nodes["y"].attrs == {"N": 3, "T": dtypes.FLOAT32}
    assert {(p.code, p.severity) for p in result.problems} == {("inferred-attr", "warning")}


@pytest.mark.parametrize(("producer", "expected"), [(0, None), (21, None), (22, ())])
def test_an_empty_placeholder_shape_depends_on_the_producer(producer, expected):
    nodes = normalized(placeholder("x"), producer=producer).graph.nodes
    assert nodes["x"].attrs["shape"] == ShapeAttr(expected)


@pytest.mark.parametrize(("producer", "codes"), [(6, []), (7, ["retired-op"])])
def test_an_op_is_retired_by_producer(producer, codes):
    found = normalized(X, node("y", "TopK", "x", T=FLOAT, k="i: 1"), producer=producer).problems
    assert [problem.code for problem in found] == codes


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (node("y", "AddN", T=FLOAT, N="i: 0"), "attr-value"),
        (node("y", "AddN", "x", T=FLOAT, N=f"i: {2**62}"), "input-count"),
        (node("y", "Unpack", "x", T=FLOAT, num=f"i: {2**62}"), "attr-value"),
        (node("y", "Placeholder", dtype="type: DT_INVALID"), "attr-value"),
        (node("y", "Placeholder", dtype=FLOAT, shape=f"shape {{ {dims(-2)} }}"), "attr-value"),
        (const("y", [-1]), "bad-tensor"),
        (const("y", [2], 'tensor_content: "abc"'), "bad-tensor"),
        (node("y", "Const", dtype=INT, value="tensor { dtype: DT_FLOAT }"), "bad-tensor"),
        (node("y", "NoOp", "^gone"), "dangling-input"),
        (node("y", "Relu", "y", T=FLOAT), "cycle"),
    ],
)
def test_impossible_nodes(text, code):
    assert [problem.code for problem in normalized(X, text).problems] == [code]


def test_a_problem_does_not_spread_to_the_users_of_its_node():
    assert normalized(X, node("y", "Rleu", "x"), node("z", "Relu", "y", T=FLOAT)).broken == {"y"}


def test_a_loop_through_next_iteration_is_no_cycle():
    result = normalized(
        X,
        node("enter", "Enter", "x", T=FLOAT, frame_name='s: "loop"'),
        node("merge", "Merge", "enter", "next", T=FLOAT, N="i: 2"),
        node("next", "NextIteration", "merge", T=FLOAT),
    )
    assert result.problems == []


def test_a_long_chain_needs_no_recursion():
    chain = [node(f"n{i}", "Relu", f"n{i + 1}", T=FLOAT) for i in range(3000)]
    assert next(iter(normalized(*chain, placeholder("n3000")).graph.nodes)) == "n3000"
