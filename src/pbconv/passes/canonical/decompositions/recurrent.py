"""Whole cells as arithmetic. A sequence of known length is unrolled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.graph import Node
from pbconv.passes.canonical.builder import Builder, Value, require
from pbconv.passes.canonical.decomposing import decomposition


def _gate_order(node: Node) -> str:
    return "ifco" if node.op == "BlockLSTMV2" else "icfo"


def _lstm_step(
    b: Builder, joined: Value, cs: Value, peepholes: Sequence[Value], node: Node
) -> list[Value]:
    gates = dict(zip(_gate_order(node), b.Split(1, joined, num_split=4)))
    i, ci, f, o = (gates[name] for name in "icfo")
    has_peepholes, clip = node.attrs["use_peephole"], node.attrs["cell_clip"]
    if forget_bias := _forget_bias(node):
        f = f + forget_bias
    if has_peepholes:
        i, f = i + cs * peepholes[0], f + cs * peepholes[1]
    i, ci, f = b.Sigmoid(i), b.Tanh(ci), b.Sigmoid(f)
    cs = ci * i + cs * f
    if clip > 0:
        cs = b.Maximum(b.Minimum(cs, clip), -clip)
    o = b.Sigmoid(o + cs * peepholes[2] if has_peepholes else o)
    co = b.Tanh(cs)
    return [i, cs, f, o, ci, co, co * o]


def _forget_bias(node: Node) -> float:
    return 0.0 if node.op == "BlockLSTMV2" else float(node.attrs["forget_bias"])


def _dense(b: Builder, parts: Sequence[Value], weights: Value, bias: Value) -> Any:
    return b.BiasAdd(b.MatMul(b.concat(parts, 1), weights), bias)


@decomposition("LSTMBlockCell")
def lstm_cell(
    b: Builder, x: Value, cs: Value, h: Value, w: Value, *vectors: Value, node: Node
) -> list[Value]:
    *peepholes, bias = vectors
    return _lstm_step(b, _dense(b, [x, h], w, bias), cs, peepholes, node)


@decomposition("GRUBlockCell")
def gru_cell(
    b: Builder, x: Value, h: Value, w_ru: Value, w_c: Value, b_ru: Value, b_c: Value
) -> list[Value]:
    reset, update = b.Split(1, b.Sigmoid(_dense(b, [x, h], w_ru, b_ru)), num_split=2)
    candidate = b.Tanh(_dense(b, [x, h * reset], w_c, b_c))
    return [reset, update, candidate, update * (h - candidate) + candidate]


@decomposition("BlockLSTM", "BlockLSTMV2")
def as_whole_lstm(
    b: Builder,
    steps: Value,
    x: Value,
    cs: Value,
    h: Value,
    w: Array,
    _wci: Value,
    _wcf: Value,
    _wco: Value,
    bias: Array,
    *,
    use_peephole: bool,
    cell_clip: float,
    node: Node,
) -> list[Value | None]:
    """Gives only h. The next way gives the gates and cell states too."""
    require(not use_peephole and cell_clip <= 0, "")
    cells = len(bias) // 4
    blocks = [_gate_order(node).index(gate) for gate in "iofc"]
    columns = np.arange(4 * cells).reshape(4, cells)[blocks].ravel()
    extra = np.repeat([0, 0, _forget_bias(node), 0], cells)
    rows, biases = w[:, columns].T, np.concatenate([bias[columns], extra])
    features = len(w) - cells
    y, _, _ = b.op("_Lstm", x, rows[:, :features], rows[:, features:], biases, h, cs)
    return [None] * 6 + [_zeroed_from(b, steps, y)]


@decomposition("BlockLSTM", "BlockLSTMV2")
def unrolled_lstm_cells(
    b: Builder, steps: Value, x: Value, cs: Value, h: Value, w: Value, *vectors: Value, node: Node
) -> list[Value]:
    require(x.dim(0), "it has no steps")
    *peepholes, bias = vectors
    taken = []
    for step in range(x.dim(0)):
        taken.append(_lstm_step(b, _dense(b, [x[step], h], w, bias), cs, peepholes, node))
        cs, h = taken[-1][1], taken[-1][-1]
    return [_zeroed_from(b, steps, b.Pack(output)) for output in zip(*taken)]


def _zeroed_from(b: Builder, steps: Value, sequence: Value) -> Value:
    if steps.constant is not None and steps.constant == sequence.shape[0]:
        return sequence
    is_taken = b.arange(sequence.size(0), steps.dtype) < steps
    return b.where(is_taken.reshape([-1, 1, 1]), sequence, 0)


def _from_inputs(b: Builder, x: Value, w: Value, bias: Value) -> list[Value]:
    require(x.dim(0), "it has no steps")
    product = b.BatchMatMulV2(x, w.transpose([1, 0])) + bias
    return list(b.Unpack(product, num=x.dim(0)))


@decomposition("_Lstm")
def unrolled_lstm(
    b: Builder, x: Value, w: Value, r: Value, biases: Value, h: Value, c: Value
) -> list[Value]:
    input_bias, state_bias = b.Split(0, biases, num_split=2)
    outputs = []
    for given in _from_inputs(b, x, w, input_bias + state_bias):
        i, o, f, candidate = b.Split(1, given + b.MatMul(h, r, transpose_b=True), num_split=4)
        c = b.Sigmoid(f) * c + b.Sigmoid(i) * b.Tanh(candidate)
        h = b.Sigmoid(o) * b.Tanh(c)
        outputs.append(h)
    return [b.Pack(outputs), h, c]


@decomposition("_Gru")
def unrolled_gru(
    b: Builder, x: Value, w: Value, r: Value, biases: Value, h: Value, *, linear_before_reset: bool
) -> list[Value]:
    input_bias, state_bias = b.Split(0, biases, num_split=2)
    weights, shifts = b.Split(0, r, num_split=3), b.Split(0, state_bias, num_split=3)

    def from_state(state: Value, gate: int) -> Any:
        return b.MatMul(state, weights[gate], transpose_b=True) + shifts[gate]

    outputs = []
    for given in _from_inputs(b, x, w, input_bias):
        parts = b.Split(1, given, num_split=3)
        update, reset = (b.Sigmoid(parts[gate] + from_state(h, gate)) for gate in (0, 1))
        recalled = reset * from_state(h, 2) if linear_before_reset else from_state(reset * h, 2)
        h = update * h + (1 - update) * b.Tanh(parts[2] + recalled)
        outputs.append(h)
    return [b.Pack(outputs), h]
