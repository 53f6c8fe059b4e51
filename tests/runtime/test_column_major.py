import pickle

import numpy as np
import pytest
from networks import Network, assert_near, hands, layers
from sketches import FLOAT

from pbconv.base import crew
from pbconv.graph import ShapeAttr
from pbconv.kernel.state import Variable
from pbconv.runtime import column_major
from pbconv.tuned import gemm
from pbconv.tuned.passes import products


@pytest.fixture(autouse=True)
def _small_matrices_are_large(monkeypatch):
    for module in (products, column_major):
        monkeypatch.setattr(module, "LEAST_LARGE_MATRIX", 24)


class WithVariable(Network):
    def __init__(self, given, held):
        super().__init__(0, given)
        self.matrix = self.values(*held)
        self.handle = self.add("VarHandleOp", dtype=FLOAT, shape=ShapeAttr(held), shared_name="w")
        self.restore = self.add("AssignVariableOp", self.handle, self.add("Neg", -self.matrix))
        self.read = self.add("Identity", self.add("ReadVariableOp", self.handle, dtype=FLOAT))
        self.feeds = {"x": self.values(*given)}

    def checked(self, *fetches):
        """The optimizing model, once it has given the plain one's results."""
        plain, model = self.load(optimize=False), self.load()
        for loaded in (plain, model):
            loaded.run({}, [self.restore])
        expected = plain.run(self.feeds, fetches)
        for name, value in model.run(self.feeds, fetches).items():
            assert_near(value, expected[name])
        return model


def variable_in(model):
    return model._session.state.resources[Variable, ("", "w")]


def is_turned(model):
    return not variable_in(model).value.flags.c_contiguous


@pytest.mark.parametrize(
    ("equation", "given", "held"),
    [(None, (3, 200), (200, 7)), ("abc,cde->abde", (2, 3, 6), (6, 2, 5)),
     ("abc,bcd->ad", (2, 3, 6), (3, 6, 5))],
)  # fmt: skip
def test_a_dense_layer_uses_the_variable_by_columns_in_place(equation, given, held):
    net = WithVariable(given, held)
    op, attrs = ("Einsum", {"equation": equation}) if equation else ("MatMul", {})
    model = net.checked(y := net.add(op, "x", net.read, **attrs))
    (layer,) = layers(model, net.feeds, [y])
    assert is_turned(model)
    assert np.shares_memory(layer.product.weights, variable_in(model).value)


@pytest.mark.parametrize(
    "use",
    [
        lambda net: net.add("MatMul", "x", net.read, transpose_b=True),
        lambda net: net.add("MatMul", net.read, "x"),
        lambda net: net.add("Einsum", "x", net.read, equation="ab,cb->ac"),
        lambda net: net.add("Einsum", "x", net.read, equation="ab,bc->ca"),
        lambda net: net.add("AddV2", net.add("MatMul", "x", net.read), net.read),
    ],
)
def test_a_variable_with_another_use_stays(use):
    net = WithVariable((6, 6), (6, 6))
    assert not is_turned(net.checked(use(net)))


def test_a_small_variable_stays():
    net = WithVariable((3, 4), (4, 5))
    assert not is_turned(net.checked(net.add("MatMul", "x", net.read)))


def test_a_mapped_variable_stays():
    net = WithVariable((3, 6), (6, 6))
    y = net.add("MatMul", "x", net.read)
    model = net.checked(net.read)
    variable = variable_in(model)
    variable.swap(variable.value, np.frombuffer(net.matrix.tobytes(), "f").reshape(6, 6))
    assert_near(model.run(net.feeds, [y])[y], net.feeds["x"] @ net.matrix)
    assert not is_turned(model)


def test_a_turned_variable_is_read_changed_and_copied_as_before():
    net = WithVariable((3, 6), (6, 5))
    y = net.add("MatMul", "x", net.read)
    rows = net.add("ResourceScatterAdd", net.handle, [1, 4], np.ones((2, 5), "f"), dtype=FLOAT)
    model = net.checked(y)
    for found in (*model.weights.values(), model.run({}, [net.read])[net.read]):
        assert found.flags.c_contiguous
        np.testing.assert_array_equal(found, net.matrix)
    changed = net.matrix + np.isin(range(6), [1, 4])[:, None]
    for loaded in (pickle.loads(pickle.dumps(model)), model):
        loaded.run({}, [rows])
        assert_near(loaded.run(net.feeds, [y])[y], net.feeds["x"] @ changed)


def test_a_value_that_a_run_has_replaced_is_not_swapped_back():
    net = WithVariable((3, 6), (6, 5))
    model = net.checked(net.read)
    variable = variable_in(model)
    old = variable.value
    variable.write(old + 1)
    variable.swap(old, np.asfortranarray(old))
    np.testing.assert_array_equal(variable.value, old + 1)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("rows", [2, 7, 64, 65])
def test_products_with_weights_by_columns(rows, threads):
    net = Network(rows)
    x, weights = net.values(rows, 700), np.asfortranarray(net.values(700, 900))
    weights[3, 5] = np.inf
    out = np.empty((rows, 900), "f")
    with hands(threads), crew.engaged(), np.errstate(all="ignore"):
        gemm.Weights(np.asarray, weights).multiplier(rows, 700, 900, may_copy=False)(x, out)
        assert_near(out, x @ weights)
