"""Biases, activations, softmax and its cross entropies."""

from __future__ import annotations

from typing import Any

from pbconv.base import shapes
from pbconv.decompose.driver import decomposition
from pbconv.ops.nn.activations import SELU_ALPHA, SELU_SCALE
from pbconv.rewrite.builder import Builder, Value


@decomposition("BiasAdd")
def bias_add(b: Builder, x: Value, bias: Value, *, data_format: str) -> Value:
    if data_format == "NCHW":
        bias = bias.reshape([bias.size(0), *[1] * (x.rank - 2)])
    return x + bias


@decomposition("Relu")
def relu(b: Builder, x: Value) -> Any:
    return b.Maximum(x, 0)


@decomposition("Relu6")
def relu6(b: Builder, x: Value) -> Any:
    return b.Minimum(b.Maximum(x, 0), 6)


@decomposition("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float) -> Value:
    return b.where(x > 0, x, x * alpha)


@decomposition("Elu")
def elu(b: Builder, x: Value) -> Value:
    return b.where(x < 0, b.Expm1(x), x)


@decomposition("Selu")
def selu(b: Builder, x: Value) -> Value:
    return b.where(x < 0, b.Elu(x) * SELU_ALPHA, x) * SELU_SCALE


@decomposition("Sigmoid")
def sigmoid(b: Builder, x: Value) -> Any:
    return 1 / (b.Exp(-x) + 1)


@decomposition("Softplus")
def softplus(b: Builder, x: Value) -> Any:
    return b.Maximum(x, 0) + b.Log1p(b.Exp(-b.Abs(x)))


@decomposition("Softsign")
def softsign(b: Builder, x: Value) -> Any:
    return x / (b.Abs(x) + 1)


@decomposition("Softmax")
def softmax(b: Builder, logits: Value) -> Any:
    powers = b.Exp(logits - b.Max(logits, -1, keep_dims=True))
    return powers / b.Sum(powers, -1, keep_dims=True)


@decomposition("LogSoftmax")
def log_softmax(b: Builder, logits: Value) -> Any:
    shifted = logits - b.Max(logits, -1, keep_dims=True)
    return shifted - b.Log(b.Sum(b.Exp(shifted), -1, keep_dims=True))


@decomposition("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    if not shapes.is_static(logits.shape) or logits.shape != labels.shape:
        logits = logits + b.ZerosLike(labels)
    logs = b.LogSoftmax(logits)
    return [b.Sum(labels * -logs, -1), b.Exp(logs) - labels]


@decomposition("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    logs = b.LogSoftmax(logits)
    chosen = b.Equal(labels[:, None], b.arange(logits.size(1), labels.dtype))
    return [-b.Sum(b.where(chosen, logs, 0), -1), b.Exp(logs) - chosen.astype(logs.dtype)]


@decomposition("LRN")
def local_response_norm(
    b: Builder, x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Any:
    channels = x.dim(3)
    reach = max(min(depth_radius, channels - 1), 0)
    squares = b.Pad(x * x, [[0, 0], [0, 0], [0, 0], [reach, reach]])
    sums = b.AddN([squares[..., start : start + channels] for start in range(2 * reach + 1)])
    return x * b.Pow(sums * alpha + bias, -beta)


@decomposition("ReluGrad")
def relu_gradient(b: Builder, gradient: Value, x: Value) -> Value:
    return gradient * (x > 0).astype(x.dtype)


@decomposition("Relu6Grad")
def relu6_gradient(b: Builder, gradient: Value, x: Value) -> Value:
    return gradient * ((x > 0) & (x < 6)).astype(x.dtype)


@decomposition("LeakyReluGrad")
def leaky_relu_gradient(b: Builder, gradient: Value, x: Value, *, alpha: float) -> Value:
    return b.where(x > 0, gradient, gradient * alpha)


@decomposition("SigmoidGrad")
def sigmoid_gradient(b: Builder, y: Value, gradient: Value) -> Value:
    return gradient * b.Conj(y * (1 - y)) if y.dtype.kind == "complex" else gradient * y * (1 - y)


@decomposition("TanhGrad")
def tanh_gradient(b: Builder, y: Value, gradient: Value) -> Value:
    slope = 1 - y * y
    return gradient * (b.Conj(slope) if y.dtype.kind == "complex" else slope)
