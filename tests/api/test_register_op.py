import subprocess
import sys

import numpy as np
import pytest
from sketches import FLOAT, Sketch

import pbconv
from pbconv import PbconvError
from pbconv.kernel import registry

INT = "value { type: DT_INT32 }"
GRAPH = f"""
node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' {INT} }} }}
node {{
  name: 'y' op: 'Shift' input: 'x'
  attr {{ key: 'T' {INT} }} attr {{ key: 'by' value {{ i: 2 }} }}
}}
""".encode()


pytestmark = pytest.mark.usefixtures("forget_kernels")


def run(*fetches, graph=GRAPH):
    return list(pbconv.load(graph).run({"x": [1, 2]}, fetches).values())


def test_a_custom_op_gets_its_inputs_and_attrs():
    with pytest.raises(pbconv.UnsupportedError, match="register_op"):
        run("y")

    @pbconv.register_op("Shift", outputs={"shifted": "T", "note": "string"})
    def shift(x, *, by, T, unset="none"):
        return x + by, f"{T} {unset}"

    shifted, note = run("y:0", "y:1")
    assert shifted.dtype == np.int32 and shifted.tolist() == [3, 4]
    assert note.item() == b"int32 none"


def test_a_custom_op_runs_inside_a_function():
    graph = f"""
    node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' {INT} }} }}
    node {{ name: 'y' op: 'f' input: 'x' }}
    library {{ function {{
      signature {{
        name: 'f' input_arg {{ name: 'a' type: DT_INT32 }} output_arg {{ name: 'b' type: DT_INT32 }}
      }}
      node_def {{ name: 'n' op: 'Pair' input: 'a' }}
      ret {{ key: 'b' value: 'n:second:0' }}
    }} }}
    """
    pbconv.register_op("Pair", {"first": "int32", "second": "int32"})(lambda x: (x, -x))
    assert run("y", graph=graph.encode())[0].tolist() == [-1, -2]


def test_an_op_of_tensorflow_gets_its_defaults():
    graph = GRAPH.replace(b"Shift", b"DebugNanCount")
    pbconv.register_op("DebugNanCount")(lambda x, **attrs: [attrs["gated_grpc"] is False])
    assert run("y", graph=graph)[0].tolist() == [1]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x: x / 3, "the kernel's output y must be int32"),
        (lambda x: x.sort(), "read-only"),
        (lambda x: 1 / 0, r"node y \(Shift\): division by zero"),
    ],
)
def test_a_faulty_kernel_is_reported_at_its_node(kernel, message):
    pbconv.register_op("Shift", outputs={"y": "int32"})(kernel)
    with pytest.raises(PbconvError, match=message):
        run("y")


@pytest.mark.parametrize(
    ("name", "outputs", "message"),
    [
        ("Switch", None, "graph's structure"),
        ("ReadVariableOp", None, "gets only arrays"),
        ("Shift", None, "names and types of its outputs"),
        ("DebugNanCount", {"y": "int64"}, "leave `outputs` out"),
    ],
)
def test_a_wrong_registration_is_refused(name, outputs, message):
    with pytest.raises(PbconvError, match=message):
        pbconv.register_op(name, outputs)


def test_a_kernel_outranks_one_that_pbconv_gained_later():
    program = f"""
import pbconv
pbconv.register_op("UnicodeScript")(lambda x: x + 1)
graph = {GRAPH.replace(b"Shift", b"UnicodeScript")!r}
assert pbconv.load(graph).run({{"x": [65]}}, ["y"])["y"].tolist() == [66]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def replace(monkeypatch):
    def register(op, kernel):
        monkeypatch.setitem(registry._ops, op, registry.find(op))
        monkeypatch.setitem(registry.USER_OPS, op, registry.find(op))
        pbconv.register_op(op)(kernel)

    return register


def network():
    """Each of its ops is one that some rewrite folds, fuses, renames or makes."""
    g, rng = Sketch(), np.random.default_rng(0)
    x = g.feed("x", FLOAT, (1, 4, 32, 32))
    window = {"strides": (1, 1, 1, 1), "padding": "SAME", "data_format": "NCHW"}
    y = g.add("Conv2D", x, rng.normal(size=(1, 1, 4, 4)), **window)
    y = g.add("Relu", g.add("Add", g.add("Mul", y, 2.0), 0.0))
    y = g.add("AddV2", g.add("Mul", y, g.add("Sigmoid", y)), g.add("AddV2", 1.0, 5.0))
    count = g.add("Cast", g.add("AddV2", g.add("Size", x), 1), DstT=FLOAT)
    g.add("Sub", y, count, name="y")
    return g, {"x": rng.normal(size=(1, 4, 32, 32))}


@pytest.mark.parametrize(
    ("op", "kernel", "is_used"),
    [
        ("Relu", np.cos, True),
        ("Sigmoid", np.cos, True),
        ("Mul", np.subtract, True),
        ("Add", lambda x, y: x + 1, True),
        ("AddV2", np.maximum, True),
        ("Size", lambda x: 3, True),
        ("Conv2D", lambda x, filters: -x, True),
        ("Transpose", lambda x, order: x, False),
        ("BiasAdd", lambda x, bias: x, False),
    ],
)
def test_a_kernel_wins_for_a_common_op_and_no_rewrite_touches_or_makes_it(
    replace, op, kernel, is_used
):
    g, feeds = network()
    own = g.load().run(feeds)["y"]
    replace(op, lambda *inputs: kernel(*inputs))
    plain = g.load(optimize=False).run(feeds)["y"]
    assert np.allclose(plain, own, 1e-6, 1e-3) != is_used
    optimized = pbconv.optimize(g.proto()).graph_def
    for model in (g.load(), pbconv.load(optimized)):
        np.testing.assert_allclose(model.run(feeds)["y"], plain, 1e-6, 1e-3)


def test_a_node_with_a_users_kernel_is_not_exported(replace, tmp_path):
    pytest.importorskip("onnxruntime")
    replace("Relu", lambda x: x)
    with pytest.raises(pbconv.UnsupportedError, match="register_op"):
        pbconv.export(network()[0].proto(), tmp_path / "model.onnx")
