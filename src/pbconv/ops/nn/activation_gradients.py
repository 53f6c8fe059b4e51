"""The gradients of activations, which saliency maps compute at inference time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.kernel.registry import op
from pbconv.kernel.rules import identical

_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473768

# Each takes the gradient, and the activation's input or output.
_OF_LAYERS: dict[str, Callable[[Array, Array], Any]] = {
    "ReluGrad": lambda dy, x: dy * (x > 0),
    "Relu6Grad": lambda dy, x: dy * ((x > 0) & (x < 6)),
    "EluGrad": lambda dy, y: np.where(y < 0, dy * (y + 1), dy),
    "SeluGrad": lambda dy, y: dy * np.where(y < 0, y + _SELU_FLOOR, _SELU_SCALE),
    "SoftplusGrad": lambda dy, x: dy / (np.exp(-x) + 1),
    "SoftsignGrad": lambda dy, x: dy / np.square(abs(x) + 1),
}
# Each takes the function's output, and the gradient.
_OF_FUNCTIONS: dict[str, Callable[[Array, Array], Any]] = {
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "SqrtGrad": lambda y, dy: np.where(dy == 0, 0, 0.5 * dy / np.conj(y)),
    "RsqrtGrad": lambda y, dy: np.where(dy == 0, 0, -0.5 * dy * np.conj(y * y * y)),
    "ReciprocalGrad": lambda y, dy: np.where(dy == 0, 0, -dy * np.conj(y * y)),
}

for _name, _kernel in (_OF_LAYERS | _OF_FUNCTIONS).items():
    op(_name, shape=identical, widen=True)(_kernel)


@op("LeakyReluGrad", shape=identical, widen=True)
def leaky_relu_gradient(dy: Array, x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, dy, dy * alpha)
