"""Whole LSTM and GRU cells as single ops."""

from __future__ import annotations

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.products import matmul
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.graph import Node
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.ops.math.arithmetic import sigmoid
from pbconv.ops.math.matmul import multiply

_LSTM_OUTPUTS = 7


def _state_shape(x: Ranked, state: Shape) -> tuple[Ranked, Dim]:
    """The shape of the state, and the number of rows in the weights."""
    batch, cells = shapes.with_rank(state, 2, "the state")
    batch = shapes.same_dim(x[-2], batch, "the batch sizes of x and the state")
    return (batch, cells), shapes.total((x[-1], cells))


def _check_gates(weights: Shape, bias: Shape, rows: Dim, cells: Dim, gates: int) -> None:
    columns = shapes.size((gates, cells))
    shapes.merge(weights, (rows, columns), "the shape of the weights and the one needed")
    shapes.merge(bias, (columns,), "the shape of the bias and the one needed")


def _lstm_state(x: Ranked, cs: Shape, h: Shape, w: Shape, *vectors: Shape) -> Ranked:
    *peepholes, bias = vectors
    state, rows = _state_shape(x, shapes.merge(cs, h, "the shapes of cs_prev and h_prev"))
    _check_gates(w, bias, rows, state[1], 4)
    for peephole in peepholes:
        shapes.merge(peephole, state[1:], "the shape of the peephole weights and the one needed")
    return state


def _lstm_step(
    gates: list[Array], cs: Array, peepholes: list[Array], forget_bias: float, cell_clip: float
) -> tuple[Array, ...]:
    i, ci, f, o = gates
    if forget_bias:
        f = f + forget_bias
    if peepholes:
        i, f = i + cs * peepholes[0], f + cs * peepholes[1]
    i, ci, f = sigmoid(i), np.tanh(ci), sigmoid(f)
    cs = ci * i + cs * f
    if cell_clip > 0:
        cs = np.maximum(np.minimum(cs, cell_clip), -cell_clip)
    o = sigmoid(o + cs * peepholes[2] if peepholes else o)
    co = np.tanh(cs)
    return i, cs, f, o, ci, co, co * o


def _gates(joined: Array, order: tuple[int, ...]) -> list[Array]:
    cells = joined.shape[1] // len(order)
    return [joined[:, gate * cells : (gate + 1) * cells] for gate in order]


def _cell_shape(x: Shape, *others: Shape) -> Shape:
    state = _lstm_state(shapes.with_rank(x, 2, "x"), *others)
    if 0 in state:
        raise PbconvError(f"the state must not be empty, but has shape {shapes.show(state)}")
    return state


@op("LSTMBlockCell", shape=_cell_shape, widen=True, cost=costs.lstm)
def lstm_cell(
    x: Array,
    cs: Array,
    h: Array,
    w: Array,
    *vectors: Array,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> tuple[Array, ...]:
    *peepholes, bias = vectors
    gates = _gates(matmul(np.concatenate([x, h], 1), w) + bias, (0, 1, 2, 3))
    return _lstm_step(gates, cs, peepholes if use_peephole else [], forget_bias, cell_clip)


def _sequence_shape(steps: Shape, x: Shape, *others: Shape) -> Shape:
    shapes.with_rank(steps, 0, "seq_len_max")
    x = shapes.with_rank(x, 3, "x")
    return x[0], *_lstm_state(x, *others)


@op("BlockLSTM", "BlockLSTMV2", shape=_sequence_shape, widen=True, cost=costs.lstm)
def lstm_sequence(
    steps: int,
    x: Array,
    cs: Array,
    h: Array,
    w: Array,
    *vectors: Array,
    forget_bias: float = 0.0,
    cell_clip: float,
    use_peephole: bool,
    node: Node,
) -> list[Array]:
    if not 0 <= steps <= len(x):
        raise PbconvError(f"seq_len_max must be from 0 to the {len(x)} steps of x, but is {steps}")
    *peepholes, bias = vectors
    order = (0, 1, 2, 3) if node.op == "BlockLSTM" else (0, 2, 1, 3)
    _, batch, features = x.shape
    limits.check_tensor((steps, batch, len(bias)), x.itemsize)
    from_inputs = multiply(x[:steps], w[:features]) + bias
    outputs = [np.zeros((len(x), *h.shape), x.dtype) for _ in range(_LSTM_OUTPUTS)]
    for step in range(steps if h.size else 0):
        gates = _gates(from_inputs[step] + matmul(h, w[features:]), order)
        results = _lstm_step(gates, cs, peepholes if use_peephole else [], forget_bias, cell_clip)
        for output, result in zip(outputs, results):
            output[step] = result
        cs, h = results[1], results[-1]
    return outputs


def _gru_shape(x: Shape, h: Shape, w_ru: Shape, w_c: Shape, b_ru: Shape, b_c: Shape) -> Shape:
    state, rows = _state_shape(shapes.with_rank(x, 2, "x"), h)
    _check_gates(w_ru, b_ru, rows, state[1], 2)
    _check_gates(w_c, b_c, rows, state[1], 1)
    return state


@op("GRUBlockCell", shape=_gru_shape)
def gru_cell(
    x: Array, h: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array
) -> tuple[Array, ...]:
    reset, update = _gates(sigmoid(matmul(np.concatenate([x, h], 1), w_ru) + b_ru), (0, 1))
    candidate = np.tanh(matmul(np.concatenate([x, h * reset], 1), w_c) + b_c)
    return reset, update, candidate, update * (h - candidate) + candidate
