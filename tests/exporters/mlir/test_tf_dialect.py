"""TensorFlow's own parser checks the output in tools/check_mlir.py."""

import random
from contextlib import suppress
from math import inf

import pytest
import recordings
from sketches import BOOL, FLOAT, INT, STRING, Sketch, float_function

import pbconv
from pbconv import PbconvError, UnsupportedError
from pbconv.api.diff import compare
from pbconv.base.dtypes import UINT8
from pbconv.exporters.mlir.tf_dialect import to_mlir
from pbconv.loading.opening import open_model
from pbconv.passes.control_flow.functional import ROUTING


def with_inputs(flag=False):
    sketch = Sketch()
    sketch.feed("x", FLOAT, (None, 4, 4, 3))
    if flag:
        sketch.feed("flag", BOOL)
    return sketch


def mlir(sketch, *functions):
    return to_mlir(open_model(sketch.wire(*functions)))


def test_a_convolution_has_normalized_attrs_and_inferred_types():
    sketch = with_inputs()
    sketch.add("Conv2D", "x", "w", name="y", T=FLOAT, strides=(1, 2, 2, 1), padding="SAME")
    sketch.stored("w", [1, 1, 3, 8], float_val=[0.5])
    x, w, y = "tensor<?x4x4x3xf32>", "tensor<1x1x3x8xf32>", "tensor<?x2x2x8xf32>"
    assert mlir(sketch).splitlines() == [
        "module attributes {tf.versions = {producer = 2000 : i32}} {",
        f"  func.func @main(%arg0: {x}) -> {y} attributes "
        '{tf.entry_function = {inputs = "x", outputs = "y"}} {',
        f'    %0 = "tf.Const"() {{value = dense<5.0e-01> : {w}}} : () -> {w} loc("w")',
        '    %1 = "tf.Conv2D"(%arg0, %0) {data_format = "NHWC", dilations = [1, 1, 1, 1], '
        'explicit_paddings = [], padding = "SAME", strides = [1, 2, 2, 1], '
        f'use_cudnn_on_gpu = true}} : ({x}, {w}) -> {y} loc("y")',
        f"    func.return %1 : {y}",
        "  }",
        "}",
    ]


@pytest.mark.parametrize(
    ("dtype", "sizes", "values", "expected"),
    [
        (INT, [2, 2], {"int_val": [1, -2, 3]}, "dense<[[1, -2], [3, 3]]> : tensor<2x2xi32>"),
        (UINT8, [101], {"int_val": [1, 255]}, f'dense<"0x01{"FF" * 100}"> : tensor<101xui8>'),
        (FLOAT, [2], {"float_val": [inf, -0.0]}, "dense<[0x7F800000, -0.0e+00]> : tensor<2xf32>"),
        (FLOAT, [10**12], {}, f"dense<0.0e+00> : tensor<{10**12}xf32>"),
        (FLOAT, [0], {}, "dense<> : tensor<0xf32>"),
        (BOOL, [], {"bool_val": [True]}, "dense<true> : tensor<i1>"),
        (STRING, [], {"string_val": [b'a"\n']}, r'dense<"a\22\0A"> : tensor<!tf_type.string>'),
    ],
)
def test_constants(dtype, sizes, values, expected):
    sketch = Sketch()
    sketch.stored("c", sizes, dtype, **values)
    assert f"{{value = {expected}}}" in mlir(sketch)


def test_outputs_of_one_node_are_numbered():
    sketch = with_inputs()
    sketch.add("Unpack", "x", name="parts", T=FLOAT, num=3, axis=-1)
    sketch.add("Relu", "parts:2", T=FLOAT)
    text = mlir(sketch)
    assert '%0:3 = "tf.Unpack"(%arg0) {axis = -1 : i64}' in text
    assert '"tf.Relu"(%0#2)' in text


def test_functions_get_their_callers_types_and_names_of_their_own():
    relu = float_function("main", lambda body, x: body.add("Relu", x))
    sketch = with_inputs(flag=True)
    sketch.choose("flag", "x", "main", "same-1")
    text = mlir(sketch, relu, float_function("same-1"))
    assert '{else_branch = @"same-1", is_stateless = true, then_branch = @main_1}' in text
    assert "func.func private @main_1(%arg0: tensor<?x4x4x3xf32>)" in text


def test_a_tf1_loop_becomes_a_while_whose_shapes_may_change():
    sketch = Sketch()

    def is_short(x):
        return sketch.add("Less", sketch.add("Size", x), sketch.const(5, after=[x]))

    def doubled(x):
        return [sketch.add("ConcatV2", x, x, sketch.const(0, after=[x]))]

    (y,) = sketch.tf1_loop("f", [sketch.const([1])], [], is_short, doubled)
    text = mlir(sketch)
    assert "shape_invariant} : (tensor<1xi32>) -> tensor<?xi32>" in text
    assert pbconv.load(text.encode()).run({})[y].tolist() == [1] * 8


def test_tf1_control_flow_without_a_functional_form_is_refused_by_name():
    sketch = with_inputs(flag=True)
    sides = [sketch.add("Switch", "x", flag) for flag in ("flag", sketch.feed("other", BOOL))]
    sketch.add("Merge", *sides, name="join")
    with pytest.raises(UnsupportedError, match=r"node join \(Merge\)"):
        mlir(sketch)


def test_an_op_that_the_dialect_does_not_register_keeps_its_type_attrs():
    sketch = with_inputs()
    sketch.add("BesselJ0", sketch.add("Neg", "x"))
    text = mlir(sketch)
    assert '"tf.BesselJ0"(%0) {T = f32}' in text
    assert '"tf.Neg"(%arg0) :' in text


def test_a_lists_type_says_what_it_declares_and_zeros_like_it_say_the_same():
    sketch = with_inputs()
    made = sketch.add("TensorListFromTensor", "x", [-1, -1, 3])
    sketch.add("TensorListLength", sketch.add("ZerosLike", made))
    spelt = "tensor<!tf_type.variant<tensor<?x?x3xf32>>>"
    assert f'"tf.ZerosLike"(%1) : ({spelt}) -> {spelt}' in mlir(sketch)


def test_what_only_the_kernels_take_is_refused():
    sketch = with_inputs()
    sketch.add("SplitV", "x", [2, 2], [1], name="halves", num_split=2, Tlen=INT)
    with pytest.raises(UnsupportedError, match=r"halves .* needs a scalar for the axis"):
        mlir(sketch)


def changes_on_reading_back(proto):
    opened = open_model(proto)
    return list(compare(opened, open_model(to_mlir(opened).encode())))


def test_control_edges_devices_and_names_read_back():
    sketch = with_inputs(flag=True)
    noise = [sketch.add("RandomUniform", [3], dtype=FLOAT, device="/gpu:0") for _ in range(2)]
    check = sketch.add("Assert", "flag", "x", _note="kept")
    x = sketch.add("AddV2", "x", sketch.add("Mul", *noise), after=[check, "flag"])
    sketch.call("f", sketch.choose("flag", x, "f", "f"))
    relu = float_function("f", lambda body, x: body.add("Relu", x))
    assert not changes_on_reading_back(sketch.proto(relu))


@pytest.mark.parametrize("family", recordings.families())
def test_recorded_cases_read_back(family):
    for case in recordings.load(family)[::25]:
        if case.results and ROUTING.isdisjoint(case.ops()):
            proto, _ = recordings.variant(case, "mixed", random.Random(0))
            with suppress(UnsupportedError):
                changes = changes_on_reading_back(proto)
                # What the outputs do not need is not written.
                assert all(change.kind == "removed" for change in changes), case.name


@pytest.mark.parametrize("broken", [("Rleu", "x"), ("MatMul", "x", "x")])
def test_a_broken_graph_is_refused(broken):
    sketch = with_inputs()
    sketch.add(*broken, name="y")
    with pytest.raises(PbconvError, match=r"error\[.*\]: y "):
        mlir(sketch)
