"""The recorded cases of lists are run in test_functional.py."""

import numpy as np
import pytest
from sketches import BOOL, FLOAT, INT, VARIANT, Sketch

import pbconv
from pbconv.api.rewriting import to_graph_def
from pbconv.formats.graphdef import decode_graph
from pbconv.graph import FuncRef, Function, Ref
from pbconv.passes.control_flow.lists import lists_to_tensors
from pbconv.rewrite.library import added_functions
from pbconv.schema.functions import normalize_function

OF_FLOATS = {"element_dtype": FLOAT}


def converted(proto, *outputs):
    """The new model, and the ops on lists that it still has."""
    function = Function.of(decode_graph(proto), list(map(Ref.parse, outputs)))
    function = lists_to_tensors(normalize_function(function).function)
    new = to_graph_def(function.body, proto, added_functions(function))
    bodies = [new.node, *(found.node_def for found in new.library.function)]
    ops = {node.op for nodes in bodies for node in nodes}
    return pbconv.load(new), {op for op in ops if "TensorList" in op}


def mapping_functions():
    """A loop that negates each item, and keeps every version of its input as training does."""
    types = (INT, VARIANT, VARIANT, VARIANT)
    test, step = Sketch(), Sketch()
    i, source, _, _ = map(test.arg, types)
    going = test.add("Less", i, test.add("TensorListLength", source))
    i, source, target, history = map(step.arg, types)
    item = step.add("Neg", step.add("TensorListGetItem", source, i, -1, **OF_FLOATS))
    results = [step.add("AddV2", i, 1), source, step.add("TensorListSetItem", target, i, item)]
    results.append(step.add("TensorListPushBack", history, source))
    return test.function("test", [going], [BOOL]), step.function("step", results, types)


def add_mapping(sketch, x):
    source = sketch.add("TensorListFromTensor", x, -1)
    count = sketch.add("TensorListLength", source)
    target = sketch.add("TensorListReserve", -1, count, **OF_FLOATS)
    history = sketch.add("EmptyTensorList", -1, -1, element_dtype=VARIANT)
    functions = {"cond": FuncRef("test"), "body": FuncRef("step")}
    loop = sketch.add("StatelessWhile", 0, source, target, history, **functions)
    return sketch.add("TensorListStack", f"{loop}:2", -1, **OF_FLOATS)


@pytest.mark.parametrize("shape", [(4, 2, 3), (None, 2, 3), (4, None, 3), (None, None, None)])
def test_what_is_known_of_the_shapes_stays_known(shape):
    sketch = Sketch()
    y = add_mapping(sketch, sketch.feed("x", FLOAT, shape))
    model, left = converted(sketch.proto(*mapping_functions()), y)
    x = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    assert not left
    assert model.spec(y).shape == shape
    np.testing.assert_array_equal(model.run({"x": x}, [y])[y], -x)


def test_a_shared_function_gets_each_callers_shapes():
    sketch = Sketch()
    a, b = (add_mapping(sketch, sketch.const(np.ones(shape))) for shape in [(2, 3), (4,)])
    model, left = converted(sketch.proto(*mapping_functions()), a, b)
    assert not left
    assert [found.shape for found in model.run({}, [a, b]).values()] == [(2, 3), (4,)]


def two_items(sketch, first, second):
    made = sketch.add("TensorListReserve", -1, 2, **OF_FLOATS)
    for index, shape in enumerate([first, second]):
        made = sketch.add("TensorListSetItem", made, index, sketch.feed(f"x{index}", FLOAT, shape))
    return made


@pytest.mark.parametrize("shapes", [[(1,), (2,)], [(None,), (None,)], [None, None]])
def test_items_that_may_differ_stay_in_a_list(shapes):
    sketch = Sketch()
    y = sketch.add("TensorListGetItem", two_items(sketch, *shapes), 0, -1, **OF_FLOATS)
    model, left = converted(sketch.proto(), y)
    assert "TensorListSetItem" in left
    assert model.run({"x0": [1], "x1": [2, 3]}, [y])[y].tolist() == [1]


def test_unlike_items_that_are_stacked_still_fail():
    sketch = Sketch()
    y = sketch.add("TensorListStack", two_items(sketch, (None,), (None,)), -1, **OF_FLOATS)
    model, left = converted(sketch.proto(), y)
    assert not left
    with pytest.raises(pbconv.PbconvError):
        model.run({"x0": [1], "x1": [2, 3]}, [y])


def test_a_list_that_goes_elsewhere_stays():
    sketch = Sketch()
    made = two_items(sketch, (1,), (1,))
    y = sketch.add("TensorListStack", sketch.add("ZerosLike", made), -1, **OF_FLOATS)
    assert "TensorListSetItem" in converted(sketch.proto(), y)[1]
    assert "TensorListSetItem" in converted(sketch.proto(), made)[1]


def test_a_read_tells_the_shape_of_items_that_were_never_set():
    sketch = Sketch()
    made = sketch.add("TensorListReserve", [-1], 2, **OF_FLOATS)
    y = sketch.add("TensorListGetItem", made, 1, sketch.feed("shape", INT, (1,)), **OF_FLOATS)
    model, left = converted(sketch.proto(), y)
    assert not left
    assert model.run({"shape": [3]}, [y])[y].tolist() == [0, 0, 0]


def test_lists_that_share_their_blank_start_keep_their_own_shapes():
    sketch = Sketch()
    blank = sketch.add("TensorListReserve", -1, 1, **OF_FLOATS)
    stacks = []
    for shape in [(2, 3), (4,)]:
        filled = sketch.add("TensorListSetItem", blank, 0, sketch.const(np.ones(shape)))
        stacks.append(sketch.add("TensorListStack", filled, shape, **OF_FLOATS))
    model, left = converted(sketch.proto(), *stacks)
    assert not left
    assert [model.spec(name).shape for name in stacks] == [(1, 2, 3), (1, 4)]


def test_what_one_stack_asks_for_is_not_forced_on_other_items():
    sketch = Sketch()
    start = sketch.add("TensorListFromTensor", np.ones((1, 2)), -1)
    other = sketch.add("TensorListSetItem", start, 0, np.ones((3, 1)))
    y = sketch.add("TensorListStack", start, [2], **OF_FLOATS)
    z = sketch.add("TensorListGetItem", other, 0, -1, **OF_FLOATS)
    model, _ = converted(sketch.proto(), y, z)
    assert [found.shape for found in model.run({}, [y, z]).values()] == [(1, 2), (3, 1)]
