"""pbconv's own fused ops as plain arithmetic, for a target that lacks them."""

from __future__ import annotations

import math
from typing import Any

from pbconv.decompose.driver import decomposition
from pbconv.decompose.nn.batch_norms import widened
from pbconv.rewrite.builder import Builder, Value
from pbconv.schema.internal_ops import GELU_CUBIC, GELU_SLOPE


@decomposition("_Swish")
def swish(b: Builder, x: Value) -> Any:
    return x * b.Sigmoid(x)


@decomposition("_Gelu")
def gelu(b: Builder, x: Value, *, approximate: bool) -> Any:
    if approximate:
        step = b.Tanh((x + x * x * x * GELU_CUBIC) * GELU_SLOPE)
    else:
        step = b.Erf(x * math.sqrt(0.5))
    return x * 0.5 * (step + 1)


@decomposition("_PRelu")
def prelu(b: Builder, x: Value, alpha: Value) -> Value:
    return b.where(x > 0, x, x * alpha)


@decomposition("_LayerNorm")
def layer_norm(b: Builder, x: Value, scale: Value, offset: Value, *, epsilon: float) -> Any:
    wide = widened(x)
    centred = wide - b.Mean(wide, [-1], keep_dims=True)
    variance = b.Mean(centred * centred, [-1], keep_dims=True)
    return (centred * b.Rsqrt(variance + epsilon)).astype(x.dtype) * scale + offset
