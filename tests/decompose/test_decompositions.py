"""Each decomposition, on TensorFlow's recorded cases of its ops."""

from dataclasses import replace

import pytest
import recordings
from recorded_graphs import as_function, cases_with
from rewrites import assert_valid, function_of, ops_of, run
from sketches import FLOAT, Sketch

from pbconv.decompose.driver import all_decompositions, decompose
from pbconv.infer.forward import Inference
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions

WAYS = {}
for op, ways in all_decompositions().items():
    for way in ways:
        WAYS.setdefault(way, []).append(op)
# The others are of pbconv's own ops, which have no recorded cases and are tested with their passes.
OF_TENSORFLOW = {way: ops for way, ops in WAYS.items() if {*ops} & {"", *opdefs.names()}}
UNCOMMON = recordings.load("array/uncommon")
# No recorded case fits these. test_dynamic_shapes.py and TFLite's test_strings.py have them.
UNRECORDED = {"transpose_axis_by_axis", "floor_divide_by_estimates", "select_labels"}
MOST_CASES = 25
# These give only the outputs from this one on.
FIRST_OUTPUTS = {"as_whole_lstm": 6}


def infer(function):
    return Inference(Functions(function.body.functions)).graph(function.body, {})


def decomposed(function, way, ops):
    """With `way` used once on each node of `ops`, or None if it takes none of them."""
    nodes, inferred = function.body.nodes, infer(function)
    chosen = {name for name, node in nodes.items() if node.op in ops}
    new, _ = decompose(
        function,
        inferred,
        lambda node, *_: "tested" if node.name in chosen else None,
        lambda _: [way],
    )
    return None if new is function else new


def check(recording, way, ops):
    """Gives how many of the ways to feed the case were decomposed."""
    if way.__name__ in FIRST_OUTPUTS:
        ports = slice(FIRST_OUTPUTS[way.__name__], None)
        recording = replace(
            recording, fetches=recording.fetches[ports], results=recording.results[ports]
        )
    count = 0
    for fed, is_open in (("floats", False), ("all", False), ("leading", False), ("floats", True)):
        function, feeds = as_function(recording, fed, is_open)
        if new := decomposed(function, way, ops):
            count += 1
            assert_valid(new)
            feeds = {name: value for name, value in feeds.items() if name in new.body.nodes}
            for found, expected in zip(run(new, feeds), recording.results, strict=True):
                label = f"{recording.name} with {fed} fed"
                recordings.assert_close(found, expected, recording.tolerance, label)
    return count


@pytest.mark.parametrize(
    "way",
    [way for way in OF_TENSORFLOW if way.__name__ not in UNRECORDED],
    ids=lambda way: way.__name__,
)
def test_gives_tensorflows_results(way):
    ops = WAYS[way]
    if ops == [""]:
        used = sorted({op for case in cases_with() for op in case.ops()} - {"Const", "Placeholder"})
        cases = [(case, [op]) for op in used for case in cases_with(op, alone=True)[:2]]
    else:
        cases = [(case, [op]) for op in ops for case in cases_with(op)[:MOST_CASES]]
        cases += [(case, ops) for case in UNCOMMON if case.ops() & {*ops}]
    assert sum(check(case, way, chosen) for case, chosen in cases), "it takes none of its cases"


def limited_to(sketch, output, *taken):
    function = function_of(sketch, [output])
    allowed = {"Const", "Placeholder", *taken}
    return decompose(
        function, infer(function), lambda node, *_: None if node.op in allowed else "no such op"
    )


def softsign():
    sketch = Sketch()
    sketch.add("Softsign", sketch.feed("x", FLOAT, (3,)), name="y")
    return sketch


def test_goes_on_until_every_op_is_taken():
    new, refusals = limited_to(softsign(), "y", "AddV2", "RealDiv", "Mul", "Less", "SelectV2")
    assert not refusals
    assert ops_of(new) == {"Less": 1, "Mul": 1, "SelectV2": 1, "AddV2": 1, "RealDiv": 1}
    assert new.body.nodes["y"].op == "RealDiv"


def test_leaves_a_node_whole_if_a_part_is_not_taken():
    new, refusals = limited_to(softsign(), "y", "AddV2", "Abs")
    assert ops_of(new) == {"Softsign": 1}
    assert refusals == {
        "y": "no such op, and its decomposition needs RealDiv of float32[3], float32[3]"
    }


def test_ops_that_decompose_into_each_other_end():
    sketch = Sketch()
    sketch.add("Round", sketch.feed("x", FLOAT, (3,)), name="y")
    assert list(limited_to(sketch, "y")[1]) == ["y"]
