"""cuDNN's recurrent networks, whose weights are one flat vector.

A pass is one layer in one direction. The vector holds each pass's matrices: those of its gates for
the input, those for the state, and any projection. Then come each pass's biases, in that order too.
An LSTM's gates are input, forget, candidate and output; a GRU's are reset, update and candidate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.registry import op
from pbconv.ops.math.arithmetic import sigmoid
from pbconv.ops.math.matmul import multiply

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}
_SEEDS = ("seed", "seed2")
# `Network.of` reads these.
_DESCRIPTION = ("rnn_mode", "input_mode", "direction", "num_proj")
_OF_PARAMETERS = (*_DESCRIPTION, *_SEEDS, "dropout")


class Weights(NamedTuple):
    """Of one pass, with a block of rows for each gate. Arrays, or tensors of a graph."""

    w: Any
    r: Any
    input_bias: Any
    state_bias: Any
    projection: Any


@dataclass(frozen=True)
class Network:
    mode: str
    layers: int
    directions: int
    units: int
    features: int
    projected: int
    """The size of h where that is projected, or else 0."""

    @classmethod
    def of(cls, node: Node, layers: int, units: int, features: int) -> Network:
        attrs = node.attrs
        mode, projected = attrs["input_mode"], attrs.get("num_proj", 0)
        if min(layers, units, features) <= 0 or projected < 0:
            raise PbconvError(
                "the numbers of layers, units and input features must be positive, "
                f"but are {layers}, {units} and {features}"
            )
        if mode == "skip_input" or (mode == "auto_select" and features == units):
            raise UnsupportedError("a cuDNN network that skips its input weights is not supported")
        if projected and attrs["rnn_mode"] != "lstm":
            raise PbconvError("only an LSTM can have a projection")
        limits.check_tensor([layers], 2**10)  # For the lists that describe them.
        projected = 0 if projected == units else projected
        return cls(attrs["rnn_mode"], layers, directions_of(node), units, features, projected)

    @property
    def passes(self) -> int:
        return self.layers * self.directions

    @property
    def gates(self) -> int:
        return _GATES[self.mode]

    @property
    def width(self) -> int:
        return self.projected or self.units

    def taken_by(self, index: int) -> int:
        """The number of features that a pass is given."""
        return self.features if index < self.directions else self.directions * self.width

    def canonical_shapes(self) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
        """Of each gate's matrix, and of each gate's bias, in the vector's order."""
        matrices: list[tuple[int, ...]] = []
        for index in range(self.passes):
            for columns in (self.taken_by(index), self.width):
                matrices += [(self.units, columns)] * self.gates
            if self.projected:
                matrices.append((self.projected, self.units))
        return matrices, [(self.units,)] * (2 * self.gates * self.passes)

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for part in self.canonical_shapes() for shape in part)

    def check_params(self, params: Shape) -> None:
        shapes.same_dim(shapes.size(params), self.size, "the length of params and the one needed")

    def unpacked(self, params: Any) -> list[Weights]:
        rows, start = self.gates * self.units, 0

        def take(*shape: int) -> Any:
            nonlocal start
            first, start = start, start + math.prod(shape)
            return params[first:start].reshape(shape)

        matrices = []
        for index in range(self.passes):
            w, r = take(rows, self.taken_by(index)), take(rows, self.width)
            matrices.append((w, r, take(self.projected, self.units) if self.projected else None))
        return [Weights(w, r, take(rows), take(rows), projection) for w, r, projection in matrices]


def directions_of(node: Node) -> int:
    return 2 if node.attrs["direction"] == "bidirectional" else 1


def network_for(node: Node, x: Shape, h: Shape, c: Shape) -> Network | None:
    """The network that inputs of these shapes imply, if enough is known of them."""
    features = shapes.with_rank(x, 3, "input")[2]
    state = shapes.with_rank(h, 3, "input_h")
    passes = state[0 if node.attrs.get("time_major", True) else 1]
    layers = shapes.divide(passes, directions_of(node), "the number of initial states")
    units = shapes.with_rank(c, 3, "input_c")[2] if node.attrs["rnn_mode"] == "lstm" else state[2]
    if layers is None or units is None or features is None:
        return None
    if layers > 1 and node.attrs["is_training"] and node.attrs["dropout"]:
        raise UnsupportedError("dropout between cuDNN's layers is random; export it for inference")
    network = Network.of(node, layers, units, features)
    shapes.same_dim(state[2], network.width, "the sizes of input_h and of the network's output")
    return network


def _sequence_shapes(
    x: Shape, h: Shape, c: Shape, params: Shape, lengths: Shape = None, *, node: Node
) -> list[Shape]:
    if network := network_for(node, x, h, c):
        network.check_params(params)
    x, h = shapes.with_rank(x, 3, "input"), shapes.with_rank(h, 3, "input_h")
    axis = 1 if node.attrs.get("time_major", True) else 0
    batch = shapes.same_dim(x[axis], h[axis], "the batch sizes of input and input_h")
    shapes.merge(lengths, (batch,), "the shape of sequence_lengths and the batch size")
    if node.attrs["rnn_mode"] == "lstm":
        shapes.merge(c and c[:2], h[:2], "the leading sizes of input_c and input_h")
    else:
        c = ()
    output = (*x[:2], shapes.size([directions_of(node), h[2]]))
    return [output, h, c, (0,), (0,)][: len(node.dtypes or ())]


def _step(mode: str, weights: Weights, given: Array, h: Array, c: Array) -> tuple[Array, Array]:
    recalled = h @ weights.r.T + weights.state_bias
    if mode == "lstm":
        i, f, candidate, o = np.split(given + recalled, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(candidate)
        h = sigmoid(o) * np.tanh(c)
        return h if weights.projection is None else h @ weights.projection.T, c
    if mode == "gru":
        gated = 2 * h.shape[1]
        reset, update = np.split(sigmoid(given[:, :gated] + recalled[:, :gated]), 2, 1)
        candidate = np.tanh(given[:, gated:] + reset * recalled[:, gated:])
        return update * h + (1 - update) * candidate, c
    return np.tanh(given + recalled) if mode == "rnn_tanh" else np.maximum(given + recalled, 0), c


def _run_pass(
    mode: str, weights: Weights, x: Array, h: Array, c: Array, lengths: Array, is_backward: bool
) -> tuple[Array, Array, Array]:
    """Past its length, an item keeps its state and gives zeros."""
    given = multiply(x, weights.w.T) + weights.input_bias
    y = np.zeros((len(x), *h.shape), x.dtype)
    steps, shortest = range(int(lengths.max(initial=0))), lengths.min(initial=len(x))
    for step in reversed(steps) if is_backward else steps:
        new_h, new_c = _step(mode, weights, given[step], h, c)
        if step < shortest:
            y[step], h, c = new_h, new_h, new_c
        else:
            live = (step < lengths)[:, None]
            y[step] = np.where(live, new_h, 0)
            h, c = np.where(live, new_h, h), np.where(live, new_c, c)
    return y, h, c


def _other_layout(state: Array) -> Array:
    """TensorFlow hands [batch, passes, units] to cuDNN as [passes, batch, units], unmoved."""
    return state.reshape(state.shape[1], state.shape[0], state.shape[2])


@op(
    *("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"),
    shape=_sequence_shapes,
    widen=True,
    ignores=[*_OF_PARAMETERS, "is_training"],
)
def cudnn_rnn(
    x: Array,
    h: Array,
    c: Array,
    params: Array,
    lengths: Array | None = None,
    *,
    rnn_mode: str,
    time_major: bool = True,
    node: Node,
) -> list[Array]:
    network = network_for(node, x.shape, h.shape, c.shape)
    assert network
    c = c if rnn_mode == "lstm" else h
    if not time_major:
        x, h, c = x.swapaxes(0, 1), _other_layout(h), _other_layout(c)
    if lengths is None:
        lengths = np.full(x.shape[1], len(x))
    if (outside := lengths[(lengths < 0) | (lengths > len(x))]).size:
        raise PbconvError(f"sequence_lengths must be in [0, {len(x)}], but one is {outside[0]}")
    weights, h, c = network.unpacked(params.reshape(-1)), h.copy(), c.copy()
    for first in range(0, network.passes, network.directions):
        outputs = []
        for index in range(first, first + network.directions):
            y, h[index], c[index] = _run_pass(
                rnn_mode, weights[index], x, h[index], c[index], lengths, index > first
            )
            outputs.append(y)
        x = np.concatenate(outputs, 2)
    if not time_major:
        x, h, c = x.swapaxes(0, 1), _other_layout(h), _other_layout(c)
    results = [x, h, c if rnn_mode == "lstm" else np.zeros(()), np.zeros(0), np.zeros(0)]
    return results[: len(node.dtypes or ())]


def _count_shape() -> Shape:
    return (1,)


@op("CudnnRNNParamsSize", shape=_count_shape, ignores=[*_OF_PARAMETERS, "T"])
def params_size(layers: int, units: int, features: int, *, node: Node) -> Array:
    return np.array([Network.of(node, layers, units, features).size])


def _packed_shape(
    layers: int, units: int, features: int, weights: list[Shape], biases: list[Shape], *, node: Node
) -> Shape:
    network = Network.of(node, layers, units, features)
    for given, needed in zip((weights, biases), network.canonical_shapes()):
        shapes.same_dim(len(given), len(needed), "the number of parts and the one needed")
        for part, shape in zip(given, needed):
            shapes.same_dim(shapes.size(part), math.prod(shape), "a part's size and the one needed")
    return (network.size,)


@op(
    *("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2"),
    shape=_packed_shape,
    ignores=_OF_PARAMETERS,
)
def pack(
    layers: int, units: int, features: int, weights: list[Array], biases: list[Array]
) -> Array:
    return np.concatenate([part.reshape(-1) for part in (*weights, *biases)])


def _part_shapes(
    layers: int, units: int, features: int, params: Shape, *, node: Node
) -> list[Shape]:
    network = Network.of(node, layers, units, features)
    network.check_params(params)
    matrices, biases = network.canonical_shapes()
    parts: list[Shape] = [*matrices, *biases]
    shapes.same_dim(len(node.dtypes or ()), len(parts), "the numbers of outputs and of parts")
    return parts


def canonical_parts(network: Network, params: Any) -> list[Any]:
    """`params` is a flat array, or a flat tensor of a graph."""
    matrices, biases = network.canonical_shapes()
    parts, start = [], 0
    for shape in (*matrices, *biases):
        parts.append(params[start : start + math.prod(shape)].reshape(shape))
        start += math.prod(shape)
    return parts


@op(
    *("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2"),
    shape=_part_shapes,
    ignores=_OF_PARAMETERS,
)
def unpack(layers: int, units: int, features: int, params: Array, *, node: Node) -> list[Array]:
    return canonical_parts(Network.of(node, layers, units, features), params.reshape(-1))
