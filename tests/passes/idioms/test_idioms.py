"""Each spelling is recognized, and each near miss is left alone. `swept` compares the values."""

import numpy as np
import pytest
from rewrites import ops_of, swept
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.graph import Tensor
from pbconv.passes.idioms.activations import IDIOMS
from pbconv.passes.pipelines import SIMPLIFYING, TO_CHANNELS_LAST
from pbconv.report.op_list import supported_ops
from pbconv.schema.internal_ops import INTERNAL_OPS

RULES = (*SIMPLIFYING, *TO_CHANNELS_LAST, *IDIOMS)
ROW = np.array([0.5, -2, 3, 0.25])


class Formula(Sketch):
    """Ops are methods, and float constants have the type of the input `x`."""

    def __init__(self, shape=(None, 3, 4), dtype=FLOAT):
        super().__init__()
        self.dtype = dtype
        self.feed("x", dtype, shape)

    def __getattr__(self, op):
        return lambda *inputs, **attrs: self.add(op, *inputs, **attrs)

    def const(self, value, after=()):
        if np.asarray(value).dtype.kind != "f":
            return super().const(value, after)
        tensor = Tensor(np.asarray(value).astype(self.dtype.numpy))
        return self.add("Const", value=tensor, dtype=self.dtype)

    def ops(self, *outputs, **options):
        return ops_of(swept(self, outputs, RULES, **options))


def erf_gate(f, divisor=2**0.5, x="x"):
    return f.AddV2(1.0, f.Erf(f.RealDiv(x, divisor)))


def tanh_gate(f, cubic=0.044715, power=3.0):
    polynomial = f.AddV2("x", f.Mul(cubic, f.Pow("x", power)))
    return f.AddV2(1.0, f.Tanh(f.Mul((2 / np.pi) ** 0.5, polynomial)))


def fast_gate(f):
    polynomial = f.AddV2(1.0, f.Mul(f.Mul(0.044715, "x"), "x"))
    return f.AddV2(1.0, f.Tanh(f.Mul(f.Mul("x", (2 / np.pi) ** 0.5), polynomial)))


def keras_prelu(f, alpha=ROW):
    return f.AddV2(f.Relu("x"), f.Mul(alpha, f.Relu(f.Neg("x"))))


def moments(f, axis=-1, keep_dims=True):
    mean = f.Mean("x", [axis], keep_dims=keep_dims)
    squares = f.SquaredDifference("x", f.StopGradient(mean))
    return mean, f.AddV2(f.Mean(squares, [axis], keep_dims=keep_dims), 1e-3)


def by_moments(f, scale=ROW, **options):
    mean, variance = moments(f, **options)
    gain = f.Mul(f.Rsqrt(variance), scale)
    return f.AddV2(f.Mul("x", gain), f.Sub(ROW, f.Mul(mean, gain)))


def by_division(f):
    centred = f.Sub("x", f.Mean("x", -1, keep_dims=True))
    deviation = f.Sqrt(f.AddV2(f.Mean(f.Square(centred), 2, keep_dims=True), 1e-5))
    return f.RealDiv(centred, deviation)


SPELLINGS = {
    "_Swish": [lambda f: f.Mul("x", f.Sigmoid("x")), lambda f: f.Mul(f.Sigmoid("x"), "x")],
    "_Gelu": [
        lambda f: f.Mul(f.Mul(0.5, "x"), erf_gate(f)),
        lambda f: f.Mul("x", f.Mul(0.5, erf_gate(f))),
        lambda f: f.RealDiv(f.Mul("x", erf_gate(f)), 2.0),
        lambda f: f.Mul(f.Mul(0.5, "x"), f.Erfc(f.Mul(f.Neg("x"), 0.5**0.5))),
        lambda f: f.Mul("x", f.Mul(0.5, tanh_gate(f))),
        lambda f: f.Mul(f.Mul(0.5, "x"), fast_gate(f)),
    ],
    "_PRelu": [
        keras_prelu,
        lambda f: f.Sub(f.Relu("x"), f.Mul(f.Relu(f.Neg("x")), 0.2)),
        lambda f: f.Sub(f.Relu("x"), f.Mul(0.2, f.Relu(f.Mul(-1.0, "x")))),
        lambda f: f.Add(f.Relu("x"), f.Mul(ROW, f.Neg(f.Relu(f.Neg("x"))))),
        lambda f: f.Add(f.Relu("x"), f.Mul(f.Mul(ROW, f.Sub("x", f.Abs("x"))), 0.5)),
        lambda f: f.Add(f.Mul(ROW, f.Minimum(0.0, "x")), f.Maximum(0.0, "x")),
        lambda f: f.Select(f.Greater("x", 0.0), "x", f.Mul(ROW, "x")),
        lambda f: f.SelectV2(f.Less("x", 0.0), f.Mul("x", ROW), "x"),
    ],
    "_LayerNorm": [by_moments, by_division, lambda f: f.Add(f.Mul(by_division(f), ROW), -ROW)],
}


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(FLOAT, 1e-5), (dtypes.FLOAT64, 1e-8), (dtypes.FLOAT16, 1e-2)]
)
@pytest.mark.parametrize(
    ("op", "spell"), [(op, spell) for op, spellings in SPELLINGS.items() for spell in spellings]
)
def test_a_spelling_becomes_its_op(op, spell, dtype, tolerance):
    f = Formula(dtype=dtype)
    assert f.ops(spell(f), tolerance=tolerance) == {op: 1}


NEAR_MISSES = {
    "the gate of another tensor": lambda f: f.Mul("x", f.Sigmoid(f.Neg("x"))),
    "another factor": lambda f: f.Mul(f.Mul(0.4, "x"), erf_gate(f)),
    "a rough root": lambda f: f.Mul(f.Mul(0.5, "x"), erf_gate(f, 1.4142)),
    "a divisor of zero": lambda f: f.Mul(f.Mul(0.5, "x"), erf_gate(f, 0.0)),
    "the error of another tensor": lambda f: f.Mul(f.Mul(0.5, "x"), erf_gate(f, x=f.Abs("x"))),
    "a factor that adds axes": lambda f: f.Mul(f.Mul([[[[0.5]]]], "x"), erf_gate(f)),
    "another cubic": lambda f: f.Mul(f.Mul(0.5, "x"), tanh_gate(f, cubic=0.05)),
    "another power": lambda f: f.Mul(f.Mul(0.5, "x"), tanh_gate(f, power=2.0)),
    "an infinite slope": lambda f: keras_prelu(f, ROW * np.inf),
    "a doubled negative part": lambda f: f.Sub(f.Relu("x"), f.Relu(f.Mul(-2.0, "x"))),
    "a fed slope": lambda f: keras_prelu(f, f.feed("alpha", FLOAT, (4,))),
    "slopes that add axes": lambda f: keras_prelu(f, np.ones((2, 1, 1, 4))),
    "slopes along a dynamic axis": lambda f: keras_prelu(f, np.ones((7, 1, 4))),
    "a threshold": lambda f: f.Select(f.Greater("x", 1.0), "x", f.Mul(ROW, "x")),
    "the leak first": lambda f: f.Sub(f.Mul(ROW, f.Minimum("x", 0.0)), f.Relu("x")),
    "moments over another axis": lambda f: by_moments(f, axis=0),
    "moments that drop their axis": lambda f: by_moments(f, keep_dims=False),
    "a scale for each row": lambda f: by_moments(f, scale=ROW[:, None]),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_left_alone(name):
    f = Formula((4, 4) if "moments" in name or "row" in name else (None, 3, 4))
    assert not f.ops(NEAR_MISSES[name](f)).keys() & INTERNAL_OPS.keys()


@pytest.mark.parametrize("op", SPELLINGS)
def test_a_run_whose_inside_is_used_is_left_alone(op):
    f = Formula()
    y = SPELLINGS[op][0](f)
    inner = next(n.name for n in f.nodes.values() if n.op in ("Sigmoid", "Erf", "Relu", "Mean"))
    assert op not in f.ops(y, inner)


def test_a_layer_norm_needs_the_length_of_its_rows():
    f = Formula((2, 3, None))
    assert "_LayerNorm" not in f.ops(by_division(f))


def test_a_scale_after_the_offset_stays_outside_a_layer_norm():
    f = Formula()
    assert f.ops(f.Mul(f.Add(by_division(f), ROW), ROW)) == {"_LayerNorm": 1, "Mul": 1}


@pytest.mark.parametrize(
    ("change", "fires"),
    [
        ({}, True),
        ({"rows": [1, 3, 8, 1]}, False),
        ({"rows": [2, 3, 4, 1]}, False),
        ({"scale": 2.0}, False),
        ({"offset": 1.0}, False),
        ({"back": [3, 2, 4]}, False),
        ({"is_training": False}, False),
    ],
)
def test_a_layer_norm_through_a_batch_norm(change, fires):
    given = {"rows": [1, 6, 4, 1], "scale": 1.0, "offset": 0.0, "back": [2, 3, 4]} | change
    f = Formula((2, 3, 4))
    scale, offset = (f.Fill(given["rows"][1:2], given[name]) for name in ("scale", "offset"))
    attrs = {"data_format": "NCHW", "is_training": given.get("is_training", True)}
    norm = f.FusedBatchNormV3(f.Reshape("x", given["rows"]), scale, offset, offset, scale, **attrs)
    assert ("_LayerNorm" in f.ops(f.Reshape(norm, given["back"]))) == fires


def dilated(f, pads, crops, block=(2, 2), same_block=(2, 2), **attrs):
    attrs = {"strides": (1, 1, 1, 1), "padding": "VALID"} | attrs
    filters = np.random.default_rng(0).normal(size=(3, 3, 4, 2))
    product = f.Conv2D(f.SpaceToBatchND("x", block, pads), filters, **attrs)
    return f.BatchToSpaceND(product, same_block, crops)


@pytest.mark.parametrize(
    ("change", "fires"),
    [
        ({}, True),
        ({"crops": [[1, 0], [2, 3]]}, True),
        ({"crops": [[3, 1], [0, 1]]}, False),
        ({"same_block": (4, 1)}, False),
        ({"padding": "SAME"}, False),
        ({"strides": (1, 2, 2, 1)}, False),
        ({"dilations": (1, 2, 2, 1)}, False),
    ],
)
def test_a_dilated_convolution(change, fires):
    f = Formula((2, 9, 11, 4))
    y = dilated(f, **{"pads": [[2, 3], [2, 3]], "crops": [[0, 1], [0, 1]]} | change)
    assert (f.ops(y) == {"Conv2D": 1}) == fires


@pytest.mark.parametrize(("cropped", "fires"), [("extra", True), ("other", False)])
def test_a_dilation_whose_padding_is_computed(cropped, fires):
    f = Formula((2, None, 8, 4))
    extra, _ = f.feed("extra", INT), f.feed("other", INT)
    pads = f.Pack(f.Pack(2, f.AddV2(extra, 2)), [2, 2])
    y = dilated(f, pads, f.Pack(f.Pack(0, cropped), [0, 0]))
    assert (f.ops(y, feeds={"extra": 1, "other": 0}) == {"Conv2D": 1}) == fires


@pytest.mark.parametrize(("squeezed", "fires"), [(-3, True), (3, False)])
def test_a_dilation_along_lines(squeezed, fires):
    f = Formula((2, 9, 4))
    lines = f.ExpandDims(f.SpaceToBatchND("x", [3], [[6, 0]]), -3)
    product = f.Conv2D(lines, np.ones((1, 3, 4, 1)), strides=(1, 1, 1, 1), padding="VALID")
    y = f.BatchToSpaceND(f.Squeeze(product, squeeze_dims=(squeezed,)), [3], [[0, 0]])
    assert ("BatchToSpaceND" not in f.ops(y)) == fires


def test_users_neither_see_nor_use_the_named_ops():
    assert not {op["name"] for op in supported_ops()} & INTERNAL_OPS.keys()
    f = Formula()
    f._Swish("x", name="y", T=FLOAT)
    with pytest.raises(pbconv.PbconvError, match="_Swish"):
        f.load().run({"x": np.zeros((1, 3, 4))}, ["y"])


def test_optimize_writes_no_named_op():
    f = Formula()
    f.Mul("x", f.Sigmoid("x"), name="y", T=FLOAT)
    written = pbconv.optimize(f.wire(), outputs=["y"]).graph_def
    assert {node.op for node in written.node} == {"Placeholder", "Sigmoid", "Mul"}
