"""The named ops that `passes.canonical.idioms` puts in the place of their many spellings."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.kernel.rules import broadcast, same
from pbconv.ops.math.arithmetic import sigmoid
from pbconv.ops.math.error_function import erfc
from pbconv.schema.internal_ops import GELU_CUBIC, GELU_SLOPE


@op("_Swish", shape=same, widen=True, elementwise=True)
def swish(x: Array) -> Array:
    result: Array = x * sigmoid(x)
    return result


@op("_Gelu", shape=same, widen=True, elementwise=True)
def gelu(x: Array, *, approximate: bool) -> Array:
    number = x.dtype.type
    if approximate:
        gate = number(1) + np.tanh(number(GELU_SLOPE) * (x + number(GELU_CUBIC) * x * x * x))
    else:
        gate = erfc(np.asarray(x * number(-math.sqrt(0.5))))
    result: Array = number(0.5) * x * gate
    return result


@op("_PRelu", shape=broadcast, widen=True, elementwise=True)
def prelu(x: Array, alpha: Array) -> Array:
    return np.where(x > 0, x, x * alpha)


def _normalized(x: Shape, scale: Shape, offset: Shape) -> Shape:
    shapes.min_rank(x, 1, "the input")
    for vector in (scale, offset):
        shapes.merge(vector, x[-1:] if x else (None,), "the last axis and the scale or offset")
    return x


@op("_LayerNorm", shape=_normalized, widen=True, cost=costs.per_input(7))
def layer_norm(x: Array, scale: Array, offset: Array, *, epsilon: float) -> Array:
    x = np.ascontiguousarray(x)  # NumPy sums pairwise only along contiguous values.
    count = x.shape[-1]
    result: Array = x - x.sum(-1, keepdims=True) / count
    variance = np.square(result).sum(-1, keepdims=True) / count
    result *= 1 / np.sqrt(variance + epsilon)
    result *= scale
    result += offset
    return result
