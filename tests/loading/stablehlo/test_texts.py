"""Files of StableHLO and MHLO, with the ops that JAX does not write. XLA gives the results."""

import re

import numpy as np
import pytest

import pbconv

pytest.importorskip("jax")

import jax
from jax_programs import assert_alike

X = np.array([[1.5, -2, 0.25], [4, -0.5, 3]], np.float32)
ADD = "^bb0(%a: f, %b: f): %s = hlo.add %a, %b : f\nhlo.return %s : f"


def module(result, body, given="2x3xf32", dialect="stablehlo"):
    """From %x to %y. Types are short: f and i are scalars, and [2x3xf32] is a tensor."""
    text = f"func.func @main(%x: [{given}]) -> [{result}] {{\n{body}\nreturn %y : [{result}]\n}}"
    text = re.sub(r"\[((?:[\d?]+x)*(?:f|i|ui)\d+)\]", r"tensor<\1>", text)
    text = re.sub(r"(?<=[ (])([fi])(?=[,)\n ])(?!, o)", r"tensor<\g<1>32>", text)
    return text.replace("hlo.", f"{dialect}.").replace("#hlo<", f"#{dialect}<")


def run(text, x=X, **options):
    (result,) = pbconv.load(text.encode(), **options).run({"arg0": x}).values()
    return result


def in_xla(text):
    device = jax.devices("cpu")[0]
    return np.asarray(
        device.client.compile_and_load(text, [device]).execute([jax.device_put(X)])[0]
    )


MODULES = {
    "if": module(
        "2x3xf32",
        """%z = hlo.constant dense<0.0> : f
        %t = hlo.reduce(%x init: %z) applies hlo.add across dimensions = [0, 1]
          : ([2x3xf32], f) -> f
        %c = hlo.compare GT, %t, %z : (f, f) -> [i1]
        %y = "hlo.if"(%c) ({ %n = hlo.negate %x : [2x3xf32]
          hlo.return %n : [2x3xf32] }, { hlo.return %x : [2x3xf32] }) : ([i1]) -> [2x3xf32]""",
    ),
    "map, tuple and dot": module(
        "2x2xf32",
        f"""%m = "hlo.map"(%x, %x) ({{ {ADD} }}) {{dimensions = array<i64: 0, 1>}}
          : ([2x3xf32], [2x3xf32]) -> [2x3xf32]
        %p = hlo.tuple %x, %m : tuple<[2x3xf32], [2x3xf32]>
        %g = hlo.get_tuple_element %p[1] : (tuple<[2x3xf32], [2x3xf32]>) -> [2x3xf32]
        %t = hlo.transpose %x, dims = [1, 0] : ([2x3xf32]) -> [3x2xf32]
        %y = hlo.dot %g, %t : ([2x3xf32], [3x2xf32]) -> [2x2xf32]""",
    ),
    "batch norms": module(
        "2x3xf32",
        """%s = hlo.constant dense<[1.0, 2.0, 3.0]> : [3xf32]
        %t:3 = "hlo.batch_norm_training"(%x, %s, %s) {epsilon = 0.1 : f32, feature_index = 1}
          : ([2x3xf32], [3xf32], [3xf32]) -> ([2x3xf32], [3xf32], [3xf32])
        %g:3 = "hlo.batch_norm_grad"(%x, %s, %t#1, %t#2, %t#0)
          {epsilon = 0.1 : f32, feature_index = 1}
          : ([2x3xf32], [3xf32], [3xf32], [3xf32], [2x3xf32]) -> ([2x3xf32], [3xf32], [3xf32])
        %y = "hlo.batch_norm_inference"(%g#0, %g#1, %g#2, %s, %s)
          {epsilon = 0.1 : f32, feature_index = 1}
          : ([2x3xf32], [3xf32], [3xf32], [3xf32], [3xf32]) -> [2x3xf32]""",
    ),
    "a comparator without keys": module(
        "2x3xf32",
        """%y = "hlo.sort"(%x) ({ ^bb0(%a: f, %b: f): %d = hlo.subtract %a, %b : f
          %z = hlo.constant dense<0.0> : f
          %c = hlo.compare GT, %d, %z : (f, f) -> [i1]
          hlo.return %c : [i1] }) {dimension = 1, is_stable = true} : ([2x3xf32]) -> [2x3xf32]""",
    ),
    "a scatter with any body": module(
        "2x3xf32",
        """%i = hlo.constant dense<[1, 1]> : [2xi32]
        %y = "hlo.scatter"(%x, %i, %x) ({ ^bb0(%a: f, %b: f): %p = hlo.multiply %a, %b : f
          %s = hlo.add %p, %a : f
          hlo.return %s : f }) {scatter_dimension_numbers = #hlo.scatter<update_window_dims = [1],
            inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
          : ([2x3xf32], [2xi32], [2x3xf32]) -> [2x3xf32]""",
    ),
    "a reversed window": module(
        "2x2x3xf32",
        """%r = hlo.reshape %x : ([2x3xf32]) -> [2x1x3xf32]
        %y = hlo.convolution(%r, %r) dim_numbers = [b,f,0]x[o,i,0]->[b,f,0],
          window = {pad = [[1, 1]], reverse = [true]}
          {batch_group_count = 1, feature_group_count = 1}
          : ([2x1x3xf32], [2x1x3xf32]) -> [2x2x3xf32]""",
    ),
    "powers of integers": module(
        "2x3xi32",
        """%i = hlo.convert %x : ([2x3xf32]) -> [2x3xi32]
        %e = hlo.constant dense<[[-3, -1, 0], [17, 2, 3]]> : [2x3xi32]
        %y = hlo.power %i, %e : [2x3xi32]""",
    ),
    "cholesky": module(
        "1xf32",
        """%g = hlo.dot_general %x, %x, contracting_dims = [1] x [1]
          : ([2x3xf32], [2x3xf32]) -> [2x2xf32]
        %c = hlo.cholesky %g, lower = false : [2x2xf32]
        %s = hlo.slice %c [0:1, 1:2] : ([2x2xf32]) -> [1x1xf32]
        %y = hlo.reshape %s : ([1x1xf32]) -> [1xf32]""",
    ),
}


@pytest.mark.parametrize("name", MODULES)
def test_results_are_xlas(name):
    assert_alike(run(MODULES[name]), in_xla(MODULES[name]))


def test_mhlo_is_read_too():
    body = """%p = "hlo.transpose"(%x) {permutation = dense<[1, 0]> : [2xi64]}
      : ([2x3xf32]) -> [3x2xf32]
    %c = hlo.copy %p : [3x2xf32]
    %y = hlo.compare GE, %c, %p : ([3x2xf32], [3x2xf32]) -> [3x2xi1]"""
    assert run(module("3x2xi1", body, dialect="mhlo")).tolist() == [[True] * 2] * 3


def test_a_dynamic_size_may_be_broadcast_from_one():
    body = """%s = hlo.constant dense<[2, 3]> : [2xi32]
    %y = hlo.dynamic_broadcast_in_dim %x, %s, dims = [0, 1] : ([?x3xf32], [2xi32]) -> [?x3xf32]"""
    text = module("?x3xf32", body, given="?x3xf32")
    assert run(text, X[:1]).tolist() == [X[0].tolist()] * 2


def test_a_size_that_a_branch_declares_holds_only_there():
    body = """%n = hlo.get_dimension_size %x, dim = 0 : ([?x3xf32]) -> i
    %k = hlo.constant dense<5> : i
    %c = hlo.compare EQ, %n, %k : (i, i) -> [i1]
    %a = hlo.abs %x : [?x3xf32]
    %u = "hlo.if"(%c) ({ %r = hlo.convert %a : ([?x3xf32]) -> [5x3xf32]
      hlo.return %k : i }, { hlo.return %n : i }) : ([i1]) -> i
    %b = hlo.negate %a : [?x3xf32]
    %y = hlo.get_dimension_size %b, dim = 0 : ([?x3xf32]) -> i"""
    assert run(module("i32", body, given="?x3xf32")) == 2


def test_our_own_export_reads_back(tmp_path):
    source, x = "testdata/digits/model.pbtxt", np.load("testdata/digits/digit.npy")
    original = pbconv.load(source)
    name = original.inputs[0].name
    pbconv.export(source, tmp_path / "a.mlir", input_shapes={name: x.shape}, verify=False)
    expected, found = original.run({name: x}), pbconv.load(tmp_path / "a.mlir").run({name: x})
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        assert_alike(found[key], value)
    assert pbconv.check(tmp_path / "a.mlir") == []


def test_a_signature_picks_the_function():
    other = module("2x3xf32", "%y = hlo.negate %x : [2x3xf32]").replace("@main", "@other")
    text = module("2x3xf32", "%y = hlo.abs %x : [2x3xf32]") + other
    assert run(text, signature="other").tolist() == (-X).tolist()


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("%y = hlo.abs %z : [2x3xf32]", pbconv.PbconvError, ":2:20: use of undeclared"),
        (
            "%y = hlo.custom_call @mine(%x) : ([2x3xf32]) -> [2x3xf32]",
            pbconv.UnsupportedError,
            "custom call mine: pbconv has no translation",
        ),
        (
            "%i = hlo.iota dim = 0 : [4294967298xf32]\n%y = hlo.abs %x : [2x3xf32]",
            pbconv.UnsupportedError,
            "int32 cannot hold the size of an axis",
        ),
        (
            "%r = hlo.replica_id : [ui32]\n%y = hlo.abs %x : [2x3xf32]",
            pbconv.UnsupportedError,
            "stablehlo.replica_id: pbconv has no translation",
        ),
        (
            '%a = hlo.abs %x : [2x3xf32]\n%y = "tf.Neg"(%a) : ([2x3xf32]) -> [2x3xf32]',
            pbconv.UnsupportedError,
            "cannot be in a module that has ops of the tf dialect",
        ),
        (
            "%a = hlo.abs %x : [2x3xf32]\n%y = call @main(%a) : ([2x3xf32]) -> [2x3xf32]",
            pbconv.PbconvError,
            "--max-call-depth",
        ),
    ],
)
def test_refusals_name_the_cause(body, kind, message):
    with pytest.raises(kind, match=message):
        run(module("2x3xf32", body))
