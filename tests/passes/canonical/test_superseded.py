"""Decompositions that no recorded case reaches, and the runtime's use of those of fused ops."""

import numpy as np
import pytest
from networks import Network, assert_same_as_plain, labels
from rewrites import assert_same_values, assert_valid, function_of, ops_of, random_feeds
from sketches import FLOAT, Sketch

from pbconv.base import dtypes
from pbconv.decompose.driver import decompose
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions

RNG = np.random.default_rng(0)


def without(ops, function):
    inferred = Rewriter(function, Functions({})).inferred
    plain, refusals = decompose(function, inferred, lambda n, *_: "no" if n.op in ops else None)
    assert not refusals
    assert_valid(plain)
    assert_same_values(function, plain, random_feeds(function))
    return plain


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "outputs"),
    [
        ("_Swish", [], {}, 1),
        ("_Gelu", [], {"approximate": False}, 1),
        ("_Gelu", [], {"approximate": True}, 1),
        ("_PRelu", [(4,)], {}, 1),
        ("_LayerNorm", [(4,), (4,)], {"epsilon": 0.1}, 1),
        ("_Lstm", [(12, 4), (12, 3), (24,), (2, 3), (2, 3)], {}, 3),
        ("_Gru", [(9, 4), (9, 3), (18,), (2, 3)], {"linear_before_reset": False}, 2),
        ("_Gru", [(9, 4), (9, 3), (18,), (2, 3)], {"linear_before_reset": True}, 2),
    ],
)
@pytest.mark.parametrize("steps", [5, None])
def test_a_named_op_is_spelt_out(op, shapes, attrs, outputs, steps):
    g = Sketch()
    weights = [RNG.normal(size=shape) for shape in shapes]
    g.add(op, g.feed("x", FLOAT, (steps, 2, 4)), *weights, name="y", **attrs)
    g.nodes["y"] = g.nodes["y"].replace(dtypes=(FLOAT,) * outputs)
    assert op not in ops_of(without({op}, function_of(g, [f"y:{n}" for n in range(outputs)])))


@pytest.mark.parametrize("op", ["BlockLSTM", "BlockLSTMV2"])
@pytest.mark.parametrize(("output", "is_whole"), [("y:6", True), ("y:1", False)])
def test_a_block_lstm_stays_one_op_if_only_h_is_used(op, output, is_whole):
    g = Sketch()
    steps = g.add("Cast", 3, DstT=dtypes.INT64)
    weights = [RNG.normal(size=n) for n in [(2, 3), (2, 3), (7, 12), 3, 3, 3, 12]]
    g.add(op, steps, g.feed("x", FLOAT, (5, 2, 4)), *weights, name="y", cell_clip=-1.0)
    assert ("_Lstm" in ops_of(without({op}, function_of(g, [output])))) == is_whole


@pytest.mark.parametrize(("step", "vectors"), [("BiasAdd", 1), ("FusedBatchNorm", 4)])
def test_a_fused_convolution_reaches_the_tuned_kernel(step, vectors):
    net = Network(0, (1, 8, 8, 4))
    args = [np.abs(net.values(4)) for _ in range(vectors)]
    attrs = {"strides": (1, 1, 1, 1), "padding": "SAME", "fused_ops": (step, "Relu")}
    attrs |= {"num_args": vectors, "TArgs": (FLOAT,) * vectors, "T": FLOAT}
    net.add("_FusedConv2D", "x", net.values(3, 3, 4, 4), *args, name="y", **attrs)
    feeds = {"x": net.values(*net.shape)}
    (label,) = labels(assert_same_as_plain(net, feeds, ["y"]), feeds, ["y"])
    assert label.startswith("Conv2D+") and label.endswith("+Relu")
