"""Biases, activations, softmax and its cross entropies."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.math.totals import total

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
_LEAST_REPEATED_ROWS = 16
_MOST_FEW_CLASSES = 8
_LEAST_TRANSPOSED_VALUES = 2**9


def biased(x: Shape, bias: Shape, *, data_format: str = "NHWC") -> Shape:
    (length,) = shapes.with_rank(bias, 1, "the bias")
    shapes.min_rank(x, 2, "the input")
    if x is None:
        return None
    axis = 1 if data_format == "NCHW" else len(x) - 1
    channels = shapes.same_dim(x[axis], length, "the input's channels and the bias's length")
    return (*x[:axis], channels, *x[axis + 1 :])


def by_channel(vector: Array, rank: int, data_format: str) -> Array:
    """One value a channel, shaped to broadcast against an image."""
    return vector.reshape(len(vector), *(1,) * (rank - 2)) if data_format[1] == "C" else vector


def by_pixel(vector: Array, shape: tuple[int, ...], data_format: str) -> Array:
    """As `by_channel`, but repeated along a large image's row, to give NumPy a long inner loop."""
    if data_format[1] == "C" or len(shape) < 3 or math.prod(shape[:-2]) < _LEAST_REPEATED_ROWS:
        return by_channel(vector, len(shape), data_format)
    return vector[None].repeat(shape[-2], 0)


@op("BiasAdd", "BiasAddV1", shape=biased, images=[0], cost=costs.per_input(1))
def bias_add(x: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    return x + by_pixel(bias, x.shape, data_format)


@op("Relu", shape=same, elementwise=True)
def relu(x: Array) -> Array:
    return np.maximum(x, np.zeros((), x.dtype))


@op("Relu6", shape=same, widen=True, elementwise=True)
def relu6(x: Array) -> Array:
    return x.clip(x.dtype.type(0), x.dtype.type(6))


@op("LeakyRelu", shape=same, widen=True, elementwise=True)
def leaky_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, x, x * x.dtype.type(alpha))


@op("Elu", shape=same, widen=True, elementwise=True)
def elu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(x), x)


@op("Selu", shape=same, widen=True, elementwise=True)
def selu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(x) * SELU_ALPHA, x) * SELU_SCALE


@op("Softplus", shape=same, widen=True, elementwise=True)
def softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@op("Softsign", shape=same, widen=True, elementwise=True)
def softsign(x: Array) -> Array:
    return x / (np.abs(x) + 1)  # type: ignore[no-any-return]


def _over_last_axis(logits: Shape) -> Shape:
    shapes.min_rank(logits, 1, "the logits")
    return logits


def _shifted(logits: Array) -> Array:
    return logits - logits.max(-1, keepdims=True, initial=-np.inf)  # type: ignore[no-any-return]


def _has_short_rows(logits: Array) -> bool:
    """NumPy is then quicker with the classes first."""
    return 0 < logits.shape[-1] <= _MOST_FEW_CLASSES and logits.size >= _LEAST_TRANSPOSED_VALUES


@op("Softmax", shape=_over_last_axis, widen=True, cost=costs.per_input(5))
def softmax(logits: Array) -> Array:
    if _has_short_rows(logits):
        by_class = logits.reshape(-1, logits.shape[-1]).T.copy()
        by_class -= by_class.max(0)
        np.exp(by_class, out=by_class)
        by_class /= by_class.sum(0)
        return np.ascontiguousarray(by_class.T).reshape(logits.shape)
    powers = _shifted(logits)
    np.exp(powers, out=powers)
    powers /= total(powers, (-1,), keep_dims=True)
    return powers


@op("LogSoftmax", shape=_over_last_axis, widen=True, cost=costs.per_input(5))
def log_softmax(logits: Array) -> Array:
    shifted = _shifted(logits)
    shifted -= np.log(total(np.exp(shifted), (-1,), keep_dims=True))
    return shifted


def _loss_and_gradient(logits: Shape, labels: Shape) -> list[Shape]:
    both = shapes.with_rank(shapes.broadcast(logits, labels), 2, "logits with labels")
    return [both[:1], both]


@op("SoftmaxCrossEntropyWithLogits", shape=_loss_and_gradient, widen=True)
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    logs = log_softmax(np.broadcast_arrays(logits, labels)[0])
    return total(labels * -logs, (-1,)), np.exp(logs) - labels


def _sparse_loss_and_gradient(logits: Shape, labels: Shape) -> list[Shape]:
    rows, classes = shapes.with_rank(logits, 2, "the logits")
    (count,) = shapes.with_rank(labels, 1, "the labels")
    if classes == 0:
        raise PbconvError("the logits must have at least one class")
    rows = shapes.same_dim(rows, count, "the numbers of logit rows and of labels")
    return [(rows,), (rows, classes)]


@op("SparseSoftmaxCrossEntropyWithLogits", shape=_sparse_loss_and_gradient, widen=True)
def sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    if (outside := (labels < 0) | (labels >= logits.shape[1])).any():
        raise PbconvError(f"label {labels[outside][0]} is not in [0, {logits.shape[1]})")
    logs = log_softmax(logits)
    chosen = (np.arange(len(labels)), labels)
    gradient = np.exp(logs)
    gradient[chosen] -= 1
    return -logs[chosen], gradient
