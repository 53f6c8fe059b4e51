"""tools/check_functional.py has TensorFlow run the same forms."""

import random
from collections import Counter
from functools import partial

import numpy as np
import pytest
import recordings
from sketches import BOOL, FLOAT, INT, Sketch

import pbconv
from pbconv import PbconvError, UnsupportedError
from pbconv.api.rewriting import to_graph_def
from pbconv.formats.graphdef import decode_graph
from pbconv.graph import Function, Ref, ShapeAttr
from pbconv.graph.order import TF1_CONTROL_FLOW
from pbconv.passes.control_flow.functional import to_functional
from pbconv.passes.control_flow.lists import lists_to_tensors
from pbconv.rewrite.library import added_functions
from pbconv.schema.functions import normalize_function


def rewritten(proto, outputs, *passes):
    """The new GraphDef, and how many nodes of each op it has."""
    results = list(map(Ref.parse, outputs))
    function = normalize_function(Function.of(decode_graph(proto), results)).function
    for make in passes or [to_functional]:
        function = make(function)
    assert list(function.results) == results
    new = to_graph_def(function.body, proto, added_functions(function))
    bodies = [new.node, *(found.node_def for found in new.library.function)]
    ops = Counter(node.op.removeprefix("Stateless") for nodes in bodies for node in nodes)
    assert TF1_CONTROL_FLOW.isdisjoint(ops)
    return new, ops


def same_results(sketch, outputs, all_feeds, *passes):
    new, ops = rewritten(sketch.proto(), outputs, *passes)
    models = sketch.load(optimize=False), pbconv.load(new, optimize=False)
    for feeds in all_feeds:
        before, after = (model.run(feeds, outputs) for model in models)
        for name in outputs:
            recordings.assert_close(after[name], before[name], name=name)
    return ops


def cond(sketch, pred, values, then, otherwise):
    """The branches take `values` and give as many results."""
    switches = [sketch.add("Switch", value, pred) for value in values]
    no, yes = ([sketch.add("Identity", f"{s}:{port}") for s in switches] for port in (0, 1))
    return [sketch.add("Merge", *pair) for pair in zip(otherwise(*no), then(*yes))]


def counted(sketch, count, initial, invariants, step):
    """`step` takes the counter, the variables and the invariants."""

    def body(i, *others):
        return [sketch.add("AddV2", i, sketch.const(1, after=[i])), *step(i, *others[:-1])]

    def test(i, *others):
        return sketch.add("Less", i, others[-1])

    frame, zero = f"loop{len(sketch.nodes)}", sketch.add("ZerosLike", count)
    return sketch.tf1_loop(frame, [zero, *initial], [*invariants, count], test, body)[1:]


def with_inputs():
    sketch = Sketch()
    sketch.feed("x", FLOAT, (2,))
    sketch.feed("n", INT)
    sketch.feed("p", BOOL)
    sketch.feed("q", BOOL)
    return sketch


FEEDS = [
    {"x": [1, -2], "n": n, "p": p, "q": q}
    for n, p, q in [(0, True, True), (1, False, True), (2, True, False), (3, False, False)]
]


def program(sketch, chance, depth, x, n, p, q):
    """Gives new values for the four. Predicates are often used again within their branches."""
    kind = chance.choice(["cond", "loop", "both"]) if depth else "leaf"
    inner = partial(program, sketch, chance, chance.randrange(depth) if depth else 0)
    if kind == "leaf":
        number = sketch.const([chance.random(), 2], after=[sketch.add("Identity", x)])
        x = chance.choice([x, number, sketch.add(chance.choice(["AddV2", "Mul"]), x, number)])
        return x, n, *chance.choice([(p, q), (q, p), (sketch.add("LogicalNot", p), q)])
    if kind == "cond":
        return cond(sketch, chance.choice([p, q]), [x, n, p, q], inner, inner)
    if kind == "both":
        return inner(*inner(x, n, p, q))

    def step(i, x, p, q):
        x, _, p, _ = inner(x, i, p, sketch.add("Identity", q, after=[i]))
        return x, p

    x, p = counted(sketch, n, [x, p], [q], step)
    return x, n, p, q


@pytest.mark.parametrize("seed", range(25))
def test_random_nests(seed):
    sketch = with_inputs()
    x, _, p, _ = program(sketch, random.Random(seed), 5, "x", "n", "p", "q")
    same_results(sketch, [x, p], FEEDS)


def old_cases(*families):
    for family in families:
        for case in recordings.load(f"state/{family}"):
            if case.results and not case.name.startswith("ref_") and "-0." in case.name:
                yield pytest.param(case, id=case.name)


@pytest.mark.parametrize("case", list(old_cases("control_flow", "tensor_arrays", "lists")))
def test_recorded_cases(case):
    proto, feeds = recordings.variant(case, "fed", random.Random(case.name))
    for passes in ([to_functional], [to_functional, lists_to_tensors]):
        model = pbconv.load(rewritten(proto, case.fetches, *passes)[0], optimize=False)
        results = model.run(feeds, case.fetches)
        for name, expected in zip(case.fetches, case.results):
            recordings.assert_close(results[name], expected, case.tolerance, name)


def test_one_cond_is_one_if_though_an_earlier_one_feeds_only_part_of_it():
    sketch = with_inputs()

    def negated(*values):
        return [sketch.add("Neg", value) for value in values]

    (first,) = cond(sketch, "q", ["x"], negated, lambda x: [x])
    results = cond(sketch, "p", ["x", first], negated, lambda *same: same)
    ops = same_results(sketch, [*results, f"{first}:1"], FEEDS)
    assert (ops["If"], ops["Neg"]) == (2, 3)


def test_a_dead_result_still_fails():
    sketch = with_inputs()
    sketch.add("Neg", sketch.add("Switch", "x", "p", name="gate") + ":1", name="y")
    model = pbconv.load(rewritten(sketch.proto(), ["y", "gate:1"])[0])
    assert model.run({"x": [1, 2], "p": True}, ["y", "gate:1"])["y"].tolist() == [-1, -2]
    with pytest.raises(PbconvError, match="branch that was not taken"):
        model.run({"x": [1, 2], "p": False}, ["y"])


def test_an_assertion_runs_only_in_its_branch():
    sketch = with_inputs()

    def checked(x, q):
        return [sketch.add("Identity", x, after=[sketch.add("Assert", q, x)])]

    (y,) = cond(sketch, "p", ["x", "q"], checked, lambda x, _: [x])
    model = pbconv.load(rewritten(sketch.proto(), [y])[0])
    model.run({"x": [1, 2], "p": False, "q": False}, [y])
    with pytest.raises(PbconvError, match="Assert"):
        model.run({"x": [1, 2], "p": True, "q": False}, [y])


def test_a_called_function_is_converted_too():
    body = Sketch()
    x, three = body.arg(FLOAT), body.const(3)
    (y,) = counted(body, three, [x], [], lambda _, x: [body.add("AddV2", x, x)])
    sketch = with_inputs()
    sketch.call("f", "x", name="y")
    new, ops = rewritten(sketch.proto(body.function("f", [y], [FLOAT])), ["y"])
    assert ops["While"] == 1
    assert pbconv.load(new).run({"x": [1, 2]}, ["y"])["y"].tolist() == [8, 16]


def test_an_update_that_freezing_left_becomes_arithmetic():
    sketch = with_inputs()

    def update(mean, x):
        return [sketch.add("AssignSub", mean, x)]

    results = cond(sketch, "p", [sketch.const([3.0, 4.0]), "x"], update, lambda _, x: [x])
    assert "AssignSub" not in same_results(sketch, results, FEEDS)


def unrelated_sides(sketch):
    sides = [sketch.add("Switch", "x", pred) for pred in "pq"]
    return sketch.add("Merge", *sides, name="culprit")


def random_in_condition_and_body(sketch):
    def test(x):
        shape = sketch.const(np.zeros(0, int), after=[x])
        return sketch.add(
            "Less", x, sketch.add("RandomUniform", shape, name="culprit", dtype=FLOAT)
        )

    def body(x):
        return [sketch.add("AddV2", x, "culprit")]

    return sketch.tf1_loop("f", [sketch.const(0.0)], [], test, body)[0]


def assignment_in_branch(sketch):
    variable = sketch.add("VariableV2", dtype=FLOAT, shape=ShapeAttr((2,)))

    def assign(x):
        return [sketch.add("Assign", variable, x, name="culprit")]

    return cond(sketch, "p", ["x"], assign, lambda x: [x])[0]


def input_in_branch(sketch):
    def optional(x):
        return [sketch.add("PlaceholderWithDefault", x, name="culprit", shape=ShapeAttr(None))]

    return cond(sketch, "p", ["x"], optional, lambda x: [x])[0]


def first_iteration_only(sketch):
    def body(x):
        return [sketch.add("AddV2", x, sketch.add("Enter", "n", frame_name="f"), name="culprit")]

    return sketch.tf1_loop("f", ["n"], [], lambda x: sketch.add("Less", x, x), body)[0]


@pytest.mark.parametrize(
    "build",
    [
        unrelated_sides,
        random_in_condition_and_body,
        assignment_in_branch,
        input_in_branch,
        first_iteration_only,
    ],
)
def test_a_graph_without_such_a_form_is_refused_by_name(build):
    sketch = with_inputs()
    output = build(sketch)
    with pytest.raises(
        UnsupportedError, match=r"node culprit .* cannot be converted to If and While"
    ):
        rewritten(sketch.proto(), [output])


class Array:
    def __init__(self, sketch, size, **attrs):
        self.sketch = sketch
        attrs = {"dtype": FLOAT, "element_shape": ShapeAttr((2,)), **attrs}
        self.handle = sketch.add("TensorArrayV3", size, **attrs)
        self.flow = f"{self.handle}:1"

    def write(self, index, value, flow, handle=None):
        return self.sketch.add("TensorArrayWriteV3", handle or self.handle, index, value, flow)

    def read(self, index, flow, after=()):
        return self.sketch.add(
            "TensorArrayReadV3", self.handle, index, flow, dtype=FLOAT, after=after
        )


def test_an_array_grows_in_a_loop():
    sketch = with_inputs()
    array = Array(sketch, 0, dynamic_size=True)

    def step(i, flow, handle, x):
        return [array.write(i, x, flow, handle)]

    (flow,) = counted(sketch, "n", [array.flow], [array.handle, "x"], step)
    size = sketch.add("TensorArraySizeV3", array.handle, flow)
    places = sketch.add("Range", 0, size, 1)
    rows = sketch.add("TensorArrayGatherV3", array.handle, places, flow, dtype=FLOAT)
    assert "TensorArrayV3" not in same_results(sketch, [rows], FEEDS)
    ops = same_results(sketch, [rows], FEEDS, to_functional, lists_to_tensors)
    assert not any(op.startswith("TensorList") for op in ops)


def read_with_an_older_flow(sketch, array):
    return array.read(0, array.flow, after=[array.write(0, "x", array.flow)])


def write_that_a_loop_does_not_pass_on(sketch, array):
    def step(i, x, handle, flow):
        return [sketch.add("Identity", x, after=[array.write(i, x, flow, handle)])]

    (x,) = counted(sketch, "n", ["x"], [array.handle, array.flow], step)
    return array.read(0, array.flow, after=[x])


def choice_of_an_older_flow(sketch, array):
    flows = [array.flow, array.write(0, "x", array.flow)]
    (flow,) = cond(sketch, "p", flows, lambda old, _: [old], lambda _, new: [new])
    return array.read(0, flow)


def flow_as_a_number(sketch, array):
    return sketch.add("Neg", array.write(0, "x", array.flow))


@pytest.mark.parametrize(
    "build",
    [
        read_with_an_older_flow,
        write_that_a_loop_does_not_pass_on,
        choice_of_an_older_flow,
        flow_as_a_number,
    ],
)
def test_an_array_whose_flow_does_not_tell_all_stays(build):
    sketch = with_inputs()
    output = build(sketch, Array(sketch, 3))
    assert same_results(sketch, [output], FEEDS[1:2])["TensorArrayV3"] == 1


def test_optimize_makes_the_form_on_request():
    sketch = with_inputs()
    (y,) = counted(sketch, "n", ["x"], [], lambda _, x: [sketch.add("AddV2", x, x)])
    made = pbconv.optimize(sketch.proto(), outputs=[y], functional=True)
    assert (made.unverified, made.changes["make_functional"]) == (None, 1)
    assert "StatelessWhile" in {node.op for node in made.graph_def.node}
    assert "Enter" in {node.op for node in pbconv.optimize(sketch.proto()).graph_def.node}
