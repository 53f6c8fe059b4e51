"""An LSTM or a GRU over a whole sequence, as ONNX defines them for one forward direction.

x is [steps, batch, features]. w and r have a block of rows for each gate, and b holds the biases
that go with w and then those that go with r. The outputs are every step's h, and the last states.
"""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.math.arithmetic import sigmoid
from pbconv.ops.math.matmul import multiply


def _over_steps(x: Shape, w: Shape, r: Shape, b: Shape, *states: Shape) -> list[Shape]:
    steps, batch, features = shapes.with_rank(x, 3, "x")
    cells = shapes.with_rank(r, 2, "r")[1]
    rows = shapes.size((2 + len(states), cells))
    for given, needed in ((w, (rows, features)), (r, (rows, cells)), (b, (rows and 2 * rows,))):
        shapes.merge(given, needed, "the shape of the weights and the one needed")
    state: Shape = (batch, cells)
    for given in states:
        state = shapes.merge(given, state, "the shape of a state and the one needed")
    return [(steps, *(state or ())), *[state] * len(states)]


@op("_Lstm", shape=_over_steps, widen=True)
def lstm(x: Array, w: Array, r: Array, b: Array, h: Array, c: Array) -> tuple[Array, ...]:
    """The gates are input, output, forget and candidate."""
    input_bias, state_bias = np.split(b, 2)
    y = np.empty((len(x), *h.shape), x.dtype)
    for step, given in enumerate(multiply(x, w.T) + input_bias + state_bias):
        i, o, f, candidate = np.split(given + h @ r.T, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(candidate)
        y[step] = h = sigmoid(o) * np.tanh(c)
    return y, h, c


@op("_Gru", shape=_over_steps, widen=True)
def gru(
    x: Array, w: Array, r: Array, b: Array, h: Array, *, linear_before_reset: bool
) -> tuple[Array, ...]:
    """The gates are update, reset and candidate."""
    input_bias, state_bias = np.split(b, 2)
    weights, shifts = np.split(r, 3), np.split(state_bias, 3)

    def from_state(state: Array, gate: int) -> Array:
        result: Array = state @ weights[gate].T + shifts[gate]
        return result

    y = np.empty((len(x), *h.shape), x.dtype)
    for step, given in enumerate(multiply(x, w.T) + input_bias):
        parts = np.split(given, 3, axis=1)
        update, reset = (sigmoid(parts[gate] + from_state(h, gate)) for gate in (0, 1))
        recalled = reset * from_state(h, 2) if linear_before_reset else from_state(reset * h, 2)
        y[step] = h = update * h + (1 - update) * np.tanh(parts[2] + recalled)
    return y, h
