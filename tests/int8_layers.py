"""Small graphs around each op that has an int8 form. They take `x`, of shape SHAPE."""

import numpy as np
from sketches import Sketch

from pbconv.base import dtypes

SHAPE = (None, 6, 6, 4)
_SAME = {"strides": (1, 1, 1, 1), "padding": "SAME"}
_POOL = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1), "padding": "VALID"}


def weights(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 0.3, shape).astype("f4")


def samples(count=8, seed=0, shape=SHAPE):
    return np.random.default_rng(seed).uniform(-1, 1, (count, *shape[1:])).astype("f4")


def conv(s, x, seed=0, filters=None, bias=None):
    filters = weights(3, 3, 4, 4, seed=seed) if filters is None else filters
    bias = weights(filters.shape[-1], seed=seed) if bias is None else bias
    return s.add("BiasAdd", s.add("Conv2D", x, filters, **_SAME), bias)


def dense(s, x):
    flat = s.add("Reshape", x, [-1, 144])
    return s.add("BiasAdd", s.add("MatMul", flat, weights(144, 5)), weights(5))


def layer_norm(s, x):
    centered = s.add("Sub", x, s.add("Mean", x, [-1], keep_dims=True))
    variance = s.add("Mean", s.add("Square", centered), [-1], keep_dims=True)
    return s.add("Mul", centered, s.add("Rsqrt", s.add("AddV2", variance, 1.0)))


def _op(op, *rest, **attrs):
    return lambda s, x: s.add(op, x, *rest, **attrs)


def _pair(op):
    return lambda s, x: s.add(op, x, conv(s, x, seed=1))


def _rank_5(op):
    return lambda s, x: s.add(op, s.add("Reshape", x, [-1, 6, 6, 2, 2]), weights(6, 1, 2, 1))


def _transposed(s, x):
    sizes = s.add("Mul", s.add("Shape", x), [1, 2, 2, 1])
    y = s.add(
        "Conv2DBackpropInput", sizes, weights(3, 3, 4, 4), x, strides=(1, 2, 2, 1), padding="SAME"
    )
    return s.add("Relu", s.add("BiasAdd", y, weights(4)))


def _hard_swish(s, x):
    return s.add("Mul", x, s.add("RealDiv", s.add("Relu6", s.add("AddV2", x, 3.0)), 6.0))


def _prelu(s, x):
    negative = s.add("Mul", s.add("Relu", s.add("Neg", x)), weights(4))
    return s.add("AddV2", s.add("Relu", x), negative)


_MARGINS = [[0, 0], [1, 2], [2, 1], [0, 0]]
LAYERS = {
    **{op: _op(op) for op in ("Relu", "Relu6", "Elu", "Abs", "Neg", "Square", "Exp")},
    **{op: _op(op) for op in ("Sigmoid", "Tanh", "Softmax", "LogSoftmax", "LeakyRelu")},
    **{op: _pair(op) for op in ("AddV2", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference")},
    **{op: _op(op, [1, 2]) for op in ("Mean", "Sum", "Max", "Min")},
    **{op: _op(op, **_POOL) for op in ("MaxPool", "AvgPool")},
    **{op: _op(op, [12, 12]) for op in ("ResizeBilinear", "ResizeNearestNeighbor")},
    **{op: _op(op, block_size=2) for op in ("SpaceToDepth", "DepthToSpace")},
    "dense": dense,
    "dense of rank 4": _op("BatchMatMulV2", weights(4, 7)),
    "product": lambda s, x: s.add("BatchMatMulV2", x, conv(s, x, seed=1), adj_y=True),
    "stacked weights": _op("BatchMatMulV2", weights(6, 4, 3)),
    "depthwise": _op("DepthwiseConv2dNative", weights(3, 3, 4, 2), **_SAME),
    "grouped": _op("Conv2D", weights(3, 3, 2, 4), **_SAME),
    "dilated": _op("Conv2D", weights(3, 3, 4, 4), dilations=(1, 2, 2, 1), **_SAME),
    "transposed": _transposed,
    "hard swish": _hard_swish,
    "swish": lambda s, x: s.add("Mul", x, s.add("Sigmoid", x)),
    "prelu": _prelu,
    "layer norm": layer_norm,
    "scale and shift": lambda s, x: s.add(
        "AddV2", s.add("Mul", s.add("Tanh", x), weights(4)), weights(4)
    ),
    "quotient": lambda s, x: s.add("RealDiv", s.add("Tanh", x), [0.5, 1.0, 2.0, -3.0]),
    "clip": lambda s, x: s.add("Minimum", s.add("Maximum", x, 0.5), 1.5),
    "concat": lambda s, x: s.add("ConcatV2", x, s.add("Sigmoid", x), conv(s, x, seed=1), 3),
    "concat of itself": lambda s, x: s.add("ConcatV2", x, x, 1),
    "pack": lambda s, x: s.add("Pack", x, s.add("Tanh", x), axis=1),
    "unpack": lambda s, x: s.add("Unpack", x, num=4, axis=3) + ":1",
    "split": lambda s, x: s.add("Split", 3, x, num_split=2) + ":1",
    "uneven split": lambda s, x: (
        s.add("SplitV", x, [1, 3], 3, num_split=2, Tlen=dtypes.INT32) + ":1"
    ),
    "Pad": _op("Pad", _MARGINS),
    "PadV2": _op("PadV2", _MARGINS, 9.0),
    "MirrorPad": _op("MirrorPad", _MARGINS, mode="REFLECT"),
    "Transpose": _op("Transpose", [0, 2, 3, 1]),
    "Tile": _op("Tile", [1, 2, 1, 1]),
    "ReverseV2": _op("ReverseV2", [1]),
    "Slice": _op("Slice", [0, 1, 1, 0], [-1, 2, 3, 4]),
    "StridedSlice": _op("StridedSlice", [0, 1], [0, 5], [1, 2], end_mask=1),
    "GatherV2": _op("GatherV2", [3, 0], 3),
    "SpaceToBatchND": _op("SpaceToBatchND", [2, 2], [[0, 0], [1, 1]]),
    "mean of rank 5": lambda s, x: s.add("Mean", s.add("Reshape", x, [-1, 6, 6, 2, 2]), [1, 3]),
    "maximum of rank 5": _rank_5("Maximum"),
}
"""Each follows a convolution, and can be all in int8."""


def graph(build, shape=SHAPE, dtype=dtypes.FLOAT32):
    """From `x` to `y`."""
    sketch = Sketch()
    sketch.add("Identity", build(sketch, sketch.feed("x", dtype, shape)), name="y")
    return sketch
