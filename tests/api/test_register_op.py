import subprocess
import sys

import numpy as np
import pytest

import pbconv
from pbconv import PbconvError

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
        ("Relu", None, "cannot be replaced"),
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
