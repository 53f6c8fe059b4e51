import pickle

import numpy as np
import pytest
from networks import Network, assert_near, hands, layers
from sketches import FLOAT

from pbconv.base import blas, crew
from pbconv.base.errors import PbconvError
from pbconv.graph import ShapeAttr
from pbconv.kernel.state import Variable
from pbconv.runtime import variable_layouts
from pbconv.tuned import gemm, panels
from pbconv.tuned.passes import products


@pytest.fixture(autouse=True)
def _small_matrices_are_large(monkeypatch):
    for module in (products, variable_layouts):
        monkeypatch.setattr(module, "LEAST_LARGE_MATRIX", 24)
    monkeypatch.setattr(blas, "has_small_kernel", lambda: True)


@pytest.fixture(params=["columns", "panels"])
def _either_layout(request, monkeypatch):
    if request.param == "panels":
        monkeypatch.setattr(panels, "_WIDTH", 1)
        monkeypatch.setattr(panels, "_DEPTHS", [3, 2])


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
    held = variable_in(model).held
    return isinstance(held, panels.Panels) or not held.flags.c_contiguous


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
@pytest.mark.usefixtures("_either_layout")
def test_a_variable_with_another_use_stays(use):
    net = WithVariable((6, 6), (6, 6))
    assert not is_turned(net.checked(use(net)))


@pytest.mark.usefixtures("_either_layout")
def test_a_small_variable_stays():
    net = WithVariable((3, 4), (4, 5))
    assert not is_turned(net.checked(net.add("MatMul", "x", net.read)))


@pytest.mark.usefixtures("_either_layout")
def test_a_mapped_variable_stays():
    net = WithVariable((3, 6), (6, 6))
    y = net.add("MatMul", "x", net.read)
    model = net.checked(net.read)
    variable = variable_in(model)
    variable.swap(variable.value, np.frombuffer(net.matrix.tobytes(), "f").reshape(6, 6))
    assert_near(model.run(net.feeds, [y])[y], net.feeds["x"] @ net.matrix)
    assert not is_turned(model)


@pytest.mark.usefixtures("_either_layout")
def test_a_turned_variable_is_read_changed_and_copied_as_before():
    net = WithVariable((3, 6), (6, 5))
    y = net.add("MatMul", "x", net.read)
    rows = net.add("ResourceScatterAdd", net.handle, [1, 4], np.ones((2, 5), "f"), dtype=FLOAT)
    model = net.checked(y)
    assert is_turned(model)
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


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("equation", "given", "held"),
    [*((None, (rows, 768), (768, 192)) for rows in (0, 1, 41, 200)),
     ("abc,cde->abde", (2, 70, 128), (128, 4, 32)), ("abcd,cde->abe", (1, 5, 8, 64), (8, 64, 64))],
)  # fmt: skip
def test_panels_take_the_variable_s_place(equation, given, held, threads, monkeypatch):
    net = WithVariable(given, held)
    op, attrs = ("Einsum", {"equation": equation}) if equation else ("MatMul", {})
    y = net.add("Relu", net.add(op, "x", net.read, **attrs))
    monkeypatch.delattr(panels.Panels, "array")  # Neither planning nor a run may unpack them.
    with hands(threads):
        model = net.checked(y)
        (layer,) = layers(model, net.feeds, [y])
    assert layer.product.weights is variable_in(model).held


@pytest.mark.parametrize("guard", ["width", "depth", "faint", "processor"])
def test_what_gets_no_panels(guard, monkeypatch):
    taken, made = {"width": (128, 65), "depth": (389, 64)}.get(guard, (128, 64))
    monkeypatch.setattr(blas, "has_small_kernel", lambda: guard != "processor")
    if guard == "faint":
        monkeypatch.setattr(Network, "values", lambda _, *shape: np.full(shape, 1e-25, "f"))
    net = WithVariable((3, taken), (taken, made))
    assert isinstance(variable_in(net.checked(net.add("MatMul", "x", net.read))).held, np.ndarray)


def test_panels_serve_a_later_run_that_uses_them_otherwise():
    net = WithVariable((3, 128), (128, 128))
    y, turned = (net.add("MatMul", "x", net.read, transpose_b=flip) for flip in (False, True))
    unknown = net.add("MatMul", net.feed("any", FLOAT, None), net.read)
    model, x = net.checked(y, net.read), net.feeds["x"]
    assert isinstance(variable_in(model).held, panels.Panels)
    assert np.shares_memory(variable_in(model).read(), variable_in(model).read())
    assert_near(model.run(net.feeds, [turned])[turned], x @ net.matrix.T)
    assert_near(model.run({"any": x}, [unknown])[unknown], x @ net.matrix)
    with pytest.raises(PbconvError, match="MatMul"):
        model.run({"any": x.reshape(6, 64)}, [unknown])
