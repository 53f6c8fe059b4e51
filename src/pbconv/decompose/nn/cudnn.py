"""cuDNN's networks, one layer and one direction at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base.dtypes import DType
from pbconv.decompose.driver import decomposition
from pbconv.decompose.nn.batch_norms import widened
from pbconv.decompose.scan import scan
from pbconv.graph import Node
from pbconv.ops.nn.cudnn import Network, Weights, canonical_parts, network_for
from pbconv.rewrite.builder import Builder, Declined, Value, require

_VERSIONS = ("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
# Which of cuDNN's gates each gate of _Lstm and _Gru is.
_GATE_ORDERS = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}

Forward = Callable[
    [Builder, Network, Weights, Value, list[Value], Value | None], tuple[Value, list[Value]]
]
"""From a pass's input, its states and which steps are live, to its output and last states."""


@decomposition("CudnnRNN", "CudnnRNNV2", priority=1)
def as_whole_layers(b: Builder, *inputs: Value, node: Node) -> list[Value]:
    require(node.attrs["rnn_mode"] in _GATE_ORDERS, "it is neither an LSTM nor a GRU")
    return _network(b, node, _whole_layer, *inputs)


@decomposition(*_VERSIONS)
def as_loops(b: Builder, *inputs: Value, node: Node) -> list[Value]:
    return _network(b, node, _looped_layer, *inputs)


def _network(
    b: Builder,
    node: Node,
    forward: Forward,
    x: Value,
    h: Value,
    c: Value,
    params: Value,
    lengths: Value | None = None,
) -> list[Value]:
    network = network_for(node, x.fact.shape, h.fact.shape, c.fact.shape)
    if network is None:
        raise Declined("it needs the numbers of its layers, units and input features")

    def relaid(sequence: Value, *states: Value) -> list[Value]:
        """From batch-major to time-major, or back. As in the kernel, states are only reshaped."""
        if node.attrs.get("time_major", True):
            return [sequence, *states]
        reshaped = [state.reshape([state.size(axis) for axis in (1, 0, 2)]) for state in states]
        return [sequence.transpose([1, 0, 2]), *reshaped]

    dtype = x.dtype
    x, *initial = relaid(*map(widened, [x, h, c] if network.mode == "lstm" else [x, h]))
    live = None if lengths is None else (b.arange(x.size(0)).expand(1) < lengths).expand(2)
    weights, last = network.unpacked(widened(params).reshape([network.size])), []
    for first in range(0, network.passes, network.directions):
        outputs = []
        for index in range(first, first + network.directions):

            def turned(sequence: Any, is_backward: bool = index > first) -> Any:
                is_turned = is_backward and sequence is not None
                return b.ReverseV2(sequence, [0]) if is_turned else sequence

            states = [state[index] for state in initial]
            y, states = forward(b, network, weights[index], turned(x), states, turned(live))
            outputs.append(turned(y))
            last.append(states)
        x = b.concat(outputs, 2)
    results = [part.astype(dtype) for part in relaid(x, *map(b.Pack, zip(*last)))]
    if network.mode != "lstm":
        results.append(b.constant(0, dtype))
    return results + [b.constant([], scratch) for scratch in (node.dtypes or ())[3:]]


def _whole_layer(
    b: Builder, network: Network, weights: Weights, x: Value, states: list[Value], _: Value | None
) -> tuple[Value, list[Value]]:
    blocks = np.arange(network.gates * network.units, dtype=np.int32).reshape(network.gates, -1)
    rows = blocks[_GATE_ORDERS[network.mode]].ravel()
    w, r, *biases = (part.take(rows) for part in weights[:4])
    if network.mode == "lstm":
        y, *states = b.op("_Lstm", x, w, r, b.concat(biases, 0), *states)
    else:
        y, *states = b.op("_Gru", x, w, r, b.concat(biases, 0), *states, linear_before_reset=True)
    return y, states


def _looped_layer(
    b: Builder,
    network: Network,
    weights: Weights,
    x: Value,
    states: list[Value],
    live: Value | None,
) -> tuple[Value, list[Value]]:
    def step(
        b: Builder, old: list[Value], items: list[Value], fixed: list[Value]
    ) -> tuple[Value, list[Value]]:
        recalled = b.BiasAdd(b.MatMul(old[0], fixed[0]), fixed[1])
        new = _cell(b, network.mode, items[0], recalled, old)
        if network.projected:
            new[0] = b.MatMul(new[0], fixed[2])
        if live is None:
            return new[0], new
        return b.where(items[1], new[0], 0), [b.where(items[1], *pair) for pair in zip(new, old)]

    given = b.BatchMatMulV2(x, weights.w.transpose([1, 0])) + weights.input_bias
    fixed = [weights.r.transpose([1, 0]), weights.state_bias]
    if network.projected:
        fixed.append(weights.projection.transpose([1, 0]))
    return scan(b, step, states, [given] if live is None else [given, live], fixed)


def _cell(b: Builder, mode: str, given: Value, recalled: Value, old: list[Value]) -> list[Value]:
    if mode == "lstm":
        i, f, candidate, o = b.Split(1, given + recalled, num_split=4)
        c = b.Sigmoid(f) * old[1] + b.Sigmoid(i) * b.Tanh(candidate)
        return [b.Sigmoid(o) * b.Tanh(c), c]
    if mode == "gru":
        from_input, from_state = (b.Split(1, part, num_split=3) for part in (given, recalled))
        reset, update = (b.Sigmoid(from_input[gate] + from_state[gate]) for gate in (0, 1))
        candidate = b.Tanh(from_input[2] + reset * from_state[2])
        return [update * old[0] + (1 - update) * candidate]
    return [b.op("Tanh" if mode == "rnn_tanh" else "Relu", given + recalled)]


@decomposition("CudnnRNNParamsSize")
def params_size(
    b: Builder, layers: Value, units: int, features: int, *, S: DType, node: Node
) -> Value:
    first, both = (Network.of(node, count, units, features).size for count in (1, 2))
    return (first + (layers.astype(S) - 1) * (both - first)).reshape([1])


@decomposition("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2")
def pack(
    b: Builder,
    layers: Value,
    units: Value,
    features: Value,
    weights: list[Value],
    biases: list[Value],
) -> Value:
    return b.concat([part.reshape([-1]) for part in (*weights, *biases)], 0)


@decomposition("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2")
def unpack(
    b: Builder, layers: int, units: int, features: int, params: Value, *, node: Node
) -> list[Value]:
    return canonical_parts(Network.of(node, layers, units, features), params.reshape([-1]))
