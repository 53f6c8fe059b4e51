"""State across runs. What one run does is held to TensorFlow by the recorded cases."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sketches import Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.graph import FuncRef, ShapeAttr

FLOAT = "attr { key: 'dtype' value { type: DT_FLOAT } }"
VECTOR = FLOAT + " attr { key: 'shape' value { shape { dim { size: 2 } } } }"
REFERENCE = f"""
node {{ name: 'v' op: 'VariableV2' {VECTOR} }}
node {{ name: 'set' op: 'Assign' input: ['v', 'x'] }}
node {{ name: 'add' op: 'AssignAdd' input: ['v', 'x'] }}
node {{ name: 'get' op: 'Identity' input: 'v' }}
"""
RESOURCE = f"""
node {{ name: 'v' op: 'VarHandleOp' {VECTOR} }}
node {{ name: 'set' op: 'AssignVariableOp' input: ['v', 'x'] }}
node {{ name: 'add' op: 'AssignAddVariableOp' input: ['v', 'x'] }}
node {{ name: 'get' op: 'ReadVariableOp' input: 'v' {FLOAT} }}
"""


def load(text):
    return pbconv.load(f"node {{ name: 'x' op: 'Placeholder' {FLOAT} }} {text}".encode())


@pytest.fixture(params=[REFERENCE, RESOURCE], ids=["reference", "resource"])
def model(request):
    model = load(request.param)
    model.run({"x": [1, 2]}, ["set"])
    return model


def value_of(model):
    return model.run({}, ["get"])["get"]


def test_a_plan_sees_later_writes(model):
    assert value_of(model).tolist() == [1, 2]
    for total in ([2, 3], [3, 4]):
        model.run({"x": [1, 1]}, ["add"])
        assert value_of(model).tolist() == total


def test_a_variable_shares_no_memory_with_the_caller(model):
    x = np.zeros(2, np.float32)
    model.run({"x": x}, ["set"])
    x += 1
    for holder in (model, pickle.loads(pickle.dumps(model))):
        value_of(holder)[:] = 9
        assert value_of(holder).tolist() == [0, 0]


def test_threads_lose_no_update(model):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.run({"x": [1, 1]}, ["add"]), range(200)))
    assert value_of(model).tolist() == [201, 202]


def test_a_value_must_fit_the_declared_shape(model):
    with pytest.raises(pbconv.PbconvError, match="shape"):
        model.run({"x": [1, 2, 3]}, ["set"])


def test_an_update_of_a_frozen_variable_is_not_stored():
    one = "attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 1 } } }"
    model = load(
        f"node {{ name: 'v' op: 'Const' {one} }}"
        "node { name: 'y' op: 'AssignSub' input: ['v', 'x'] }"
    )
    assert [model.run({"x": 3}, ["y"])["y"] for _ in range(2)] == [-2, -2]


def test_only_the_variables_that_a_run_writes_stay_variables():
    model = load(f"""{RESOURCE}
    node {{ name: 'w' op: 'VarHandleOp' {VECTOR} }}
    node {{ name: 'set_w' op: 'AssignVariableOp' input: ['w', 'x'] }}
    node {{ name: 'get_w' op: 'ReadVariableOp' input: 'w' {FLOAT} }}
    node {{ name: 'alias' op: 'Identity' input: 'v' }}
    node {{ name: 'step' op: 'AssignAddVariableOp' input: ['alias', 'get_w'] }}
    node {{ name: 'after' op: 'ReadVariableOp' input: ['v', '^step'] {FLOAT} }}
    """)
    model.run({"x": [1, 2]}, ["set", "set_w"])
    ran = []
    assert model._run({}, ["after"], lambda node, *_: ran.append(node.name))["after"][1] == 4
    assert "after" in ran and "get_w" not in ran
    model.run({"x": [0, 10]}, ["set_w"])
    assert model.run({}, ["after"])["after"].tolist() == [2, 14]


def test_a_variable_that_travels_in_a_list_is_no_constant():
    body = Sketch()
    scalar = body.const(np.zeros(0, int))
    handle = body.add(
        "TensorListGetItem", body.arg(dtypes.VARIANT), 0, scalar, element_dtype=dtypes.RESOURCE
    )
    written = body.add("AssignAddVariableOp", handle, 1.0)
    bump = body.function("bump", [body.const(0.0, after=[written])], [dtypes.FLOAT32])
    g = Sketch()
    v = g.add("VarHandleOp", dtype=dtypes.FLOAT32, shape=ShapeAttr(()), shared_name="v")
    start = g.add("AssignVariableOp", v, 0.0)
    empty = g.add("EmptyTensorList", g.const(np.zeros(0, int)), -1, element_dtype=dtypes.RESOURCE)
    held = g.add("TensorListPushBack", empty, v, element_dtype=dtypes.RESOURCE)
    call = g.add(
        "StatefulPartitionedCall",
        held,
        f=FuncRef("bump"),
        Tin=(dtypes.VARIANT,),
        Tout=(dtypes.FLOAT32,),
    )
    y = g.add("ReadVariableOp", v, dtype=dtypes.FLOAT32, after=[call])
    model = g.load(bump)
    model.run({}, [start])
    assert [model.run({}, [y])[y] for _ in range(3)] == [1, 2, 3]
