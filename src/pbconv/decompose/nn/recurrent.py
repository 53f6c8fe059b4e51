"""Whole cells as arithmetic, and sequences of them step by step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.decompose.driver import decomposition
from pbconv.decompose.scan import scan
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require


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


@decomposition("BlockLSTM", "BlockLSTMV2", priority=1)
def as_whole_lstm(
    b: Builder,
    steps: Value,
    x: Value,
    cs: Value,
    h: Value,
    w: Value,
    _wci: Value,
    _wcf: Value,
    _wco: Value,
    bias: Value,
    *,
    use_peephole: bool,
    cell_clip: float,
    node: Node,
) -> list[Value | None]:
    """Gives only h. `unrolled_lstm_cells` gives the gates and cell states too."""
    require(not use_peephole and cell_clip <= 0, "it has peepholes or clips its cells")
    cells = bias.dim(0) // 4
    blocks = [_gate_order(node).index(gate) for gate in "iofc"]
    columns = np.arange(4 * cells).reshape(4, cells)[blocks].ravel()
    extra = np.repeat([0, 0, _forget_bias(node), 0], cells)
    rows, biases = w.take(columns, 1).transpose([1, 0]), b.concat([bias.take(columns), extra], 0)
    features = w.dim(0) - cells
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


def _from_inputs(b: Builder, x: Value, w: Value, bias: Value) -> Any:
    return b.BatchMatMulV2(x, w.transpose([1, 0])) + bias


@decomposition("_Lstm")
def lstm_steps(
    b: Builder, x: Value, w: Value, r: Value, biases: Value, h: Value, c: Value
) -> list[Value]:
    def step(
        b: Builder, old: list[Value], items: list[Value], fixed: list[Value]
    ) -> tuple[Value, list[Value]]:
        i, o, f, candidate = b.Split(1, items[0] + b.MatMul(old[0], fixed[0]), num_split=4)
        c = b.Sigmoid(f) * old[1] + b.Sigmoid(i) * b.Tanh(candidate)
        h = b.Sigmoid(o) * b.Tanh(c)
        return h, [h, c]

    input_bias, state_bias = b.Split(0, biases, num_split=2)
    given = _from_inputs(b, x, w, input_bias + state_bias)
    y, last = scan(b, step, [h, c], [given], [r.transpose([1, 0])])
    return [y, *last]


@decomposition("_Gru")
def gru_steps(
    b: Builder, x: Value, w: Value, r: Value, biases: Value, h: Value, *, linear_before_reset: bool
) -> list[Value]:
    def step(
        b: Builder, old: list[Value], items: list[Value], fixed: list[Value]
    ) -> tuple[Value, list[Value]]:
        def from_state(state: Value, gate: int) -> Any:
            return b.MatMul(state, fixed[gate]) + fixed[3 + gate]

        (h,), parts = old, b.Split(1, items[0], num_split=3)
        update, reset = (b.Sigmoid(parts[gate] + from_state(h, gate)) for gate in (0, 1))
        recalled = reset * from_state(h, 2) if linear_before_reset else from_state(reset * h, 2)
        h = update * h + (1 - update) * b.Tanh(parts[2] + recalled)
        return h, [h]

    input_bias, state_bias = b.Split(0, biases, num_split=2)
    weights = b.Split(1, r.transpose([1, 0]), num_split=3)
    shifts = b.Split(0, state_bias, num_split=3)
    y, last = scan(b, step, [h], [_from_inputs(b, x, w, input_bias)], [*weights, *shifts])
    return [y, *last]
