"""int8 for ONNX: float ops between QuantizeLinear and DequantizeLinear, which runtimes fuse.

Activations are stored as uint8, 128 higher. As int8, ONNX Runtime on x86 would leave each layer
float whose input or output has two readers.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import FLOAT32, INT8, UINT8, Array, DType
from pbconv.exporters.int8 import network as rules
from pbconv.exporters.int8.grids import Grid, Scaled, by_channel, holds_ids, is_mask, is_usable
from pbconv.exporters.int8.network import Int8Layer, Kind, Layer, Network, Plan, Rule
from pbconv.exporters.onnx.pruning import drop_unread
from pbconv.exporters.onnx.tape import OnnxValue, Step, Tape
from pbconv.exporters.program import MARK

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_RULES = {
    name: rule
    for rule, names in [
        (rules.PRODUCT, " ".join(_PRODUCTS)),
        (rules.LINEAR, "Add Sub ReduceMean ReduceSum GlobalAveragePool BatchNormalization"),
        (rules.LINEAR, "LeakyRelu PRelu HardSwish HardSigmoid Elu Gelu Abs Neg"),
        (rules.MULTIPLYING, "Mul"),
        (rules.LOSSY, "LayerNormalization Div Sqrt Reciprocal Pow Exp Erf"),
        (rules.SOFTMAX, "Softmax"),
        (rules.SIGMOID, "Sigmoid"),
        (rules.TANH, "Tanh"),
        (rules.LOG_PROBABILITY, "LogSoftmax"),
        (rules.AVERAGING, "AveragePool Resize"),
        (rules.READING, "Shape Size ArgMax ArgMin"),
        (rules.MOVING, "Identity Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Pad"),
        (rules.MOVING, "Slice Gather GatherND Split Concat DepthToSpace SpaceToDepth"),
        (rules.MOVING, "MaxPool GlobalMaxPool ReduceMax ReduceMin Max Min Relu Clip"),
    ]
    for name in names.split()
}
# Their other float inputs are settings, which stay as they are.
_ONE_OPERAND = ("Resize", "Pad", "Pow", "BatchNormalization", "LayerNormalization", "PRelu")
_LEAST_SHRUNK = 1024


class _Steps:
    """Writes steps as they are given, with short names, since there are very many."""

    def __init__(self, out: Tape) -> None:
        self._out = out
        self._stored: dict[Hashable, list[tuple[Array, OnnxValue]]] = defaultdict(list)
        self.steps: list[Step] = []

    def add(self, op: str, inputs: Sequence[OnnxValue], y: OnnxValue, **attrs: Any) -> OnnxValue:
        name = f"{op[0].lower()}{len(self.steps)}"
        y.step = Step(op, [*inputs], attrs, name, self._out.node, [y])
        self.steps.append(y.step)
        return y

    def new(self, like: OnnxValue, dtype: DType = FLOAT32) -> OnnxValue:
        return OnnxValue(self._out, dtype, like.shape)

    def stored(self, array: Array) -> OnnxValue:
        """Equal arrays are stored once."""
        alike = self._stored[
            array.dtype, array.shape, array.flat[:: array.size // 61 + 1].tobytes()
        ]
        if not (found := [x for other, x in alike if np.array_equal(array, other)]):
            alike.append((array, self._out.array(array)))
        return found[0] if found else alike[-1][1]

    def expanded(self, scaled: Scaled) -> OnnxValue:
        levels, scales, axis = scaled
        scales = scales if scales.size > 1 else scales.reshape(())
        parts = [levels, scales]
        if levels.dtype == np.int8:  # ONNX Runtime fuses a Gemm only if it has zero points.
            parts.append(np.zeros(scales.shape, np.int8))
        inputs = list(map(self.stored, parts))
        attrs = {"axis": axis} if scales.ndim else {}
        return self.add("DequantizeLinear", inputs, self.new(inputs[0]), **attrs)


class Writer:
    def __init__(self, out: Tape) -> None:
        self._out = out
        self._new = _Steps(out)
        self._chains: dict[Step, tuple[Layer, list[Step]]] = {}
        """By its last step, a layer and all its steps."""
        self._levels: dict[tuple[OnnxValue, Grid], OnnxValue] = {}
        self._views: dict[tuple[OnnxValue, Grid], OnnxValue] = {}
        body = out.body
        inputs, outputs = (
            [x if _is_float(x) else None for x in xs] for xs in (body.inputs, body.outputs)
        )
        self.network = Network(inputs, outputs)
        readers: dict[OnnxValue, list[Step | None]] = defaultdict(list)
        for x in body.outputs:
            readers[x].append(None)
        for step in body.steps:
            for x in step.reads():
                readers[x].append(step)
        outer, fused = {*body.inputs, *(y for step in body.steps for y in step.outputs)}, set()
        for step in body.steps:
            is_weights = step.op == "Transpose" and _constant(step.outputs[0]) is not None
            if step not in fused and not is_weights and (layer := _layer(step, outer)):
                chain = _fused(layer, step, readers)
                self._chains[chain[-1]] = layer, chain
                fused.update(chain)
        self.network.layers = [self._chains[step][0] for step in body.steps if step in self._chains]
        operands = (x for layer in self.network.layers for x in layer.inputs)
        self.network.constants = {x: a for x in operands if (a := _constant(x)) is not None}

    def write(self, plan: Plan, exposed: Sequence[OnnxValue] = ()) -> None:
        """`exposed` become further outputs, as flat floats.

        A float tensor stays the same object, so float steps and inner graphs need no change.
        """
        body, new = self._out.body, self._new
        for at, x in enumerate(body.inputs):
            if grid := plan.grids.get(x):
                body.inputs[at] = new.new(x, INT8)
                given = self._convert("DequantizeLinear", body.inputs[at], grid, new.new(x), INT8)
                self._dequantize(self._quantize(given, grid), grid, x)
        chains = [found for found in self._chains.values() if found[0] in plan.layers]
        waiting = {step for _, chain in chains for step in chain}
        for step in body.steps:
            if step not in waiting:
                new.steps.append(step)
            elif step in self._chains:
                layer, chain = self._chains[step]
                self._write_int8(layer, chain, plan.layers[layer])
        for at, y in enumerate(body.outputs if plan.has_int8_ends else ()):
            if grid := plan.grids.get(y):
                body.outputs[at] = self._convert("QuantizeLinear", y, grid, new.new(y, INT8), INT8)
        for x in exposed:
            flat = OnnxValue(self._out, FLOAT32, (None,))
            body.outputs.append(new.add("Reshape", [x, self._out.ints([-1])], flat))
        body.steps = new.steps
        drop_unread(body)

    def _write_int8(self, layer: Layer, chain: list[Step], made: Int8Layer) -> None:
        first, new, grid = chain[0], self._new, made.output
        if first.op == MARK:
            self._dequantize(self._as_int8(layer.inputs[0], grid), grid, layer.outputs[0])
            return
        views = {x: self._view(x, grid) for x, grid in zip(layer.inputs, made.inputs)}
        first.inputs = [x and views.get(x, x) for x in first.inputs]
        for place, scaled in ((1, made.weights), (2, made.bias)):
            if scaled:
                first.inputs[place] = new.expanded(scaled)
        clips = grid.zero_point == -128 and grid.high <= (layer.bound or 0) + grid.scale / 2
        if clips and len(chain) > 1:  # Quantizing does the ReLU's work.
            chain = chain[:-1]
        elif chain[-1].op == "Clip" and layer.bound and grid.high <= layer.bound:
            # ONNX Runtime drops a Clip whose grid starts less than 1e-7 below 0.
            chain[-1].op, chain[-1].inputs = "Relu", chain[-1].inputs[:1]
        new.steps += chain
        if layer.outputs:
            chain[-1].outputs = list(map(new.new, layer.outputs))
            for raw, y in zip(chain[-1].outputs, layer.outputs):
                raw.step = chain[-1]
                self._dequantize(self._quantize(raw, grid), grid, y)

    def _convert(self, op: str, x: OnnxValue, grid: Grid, y: OnnxValue, stored: DType) -> OnnxValue:
        zero = self._out.array(grid.zero_point + 128 * (stored is UINT8), stored)
        return self._new.add(op, [x, self._out.array(grid.scale, FLOAT32), zero], y)

    def _quantize(self, x: OnnxValue, grid: Grid) -> OnnxValue:
        return self._convert("QuantizeLinear", x, grid, self._new.new(x, UINT8), UINT8)

    def _dequantize(self, levels: OnnxValue, grid: Grid, y: OnnxValue) -> OnnxValue:
        self._levels[y, grid], self._views[y, grid] = levels, y
        return self._convert("DequantizeLinear", levels, grid, y, UINT8)

    def _as_int8(self, x: OnnxValue, grid: Grid) -> OnnxValue:
        if (x, grid) in self._levels:
            return self._levels[x, grid]
        if (values := _constant(x)) is None:
            return self._levels.setdefault((x, grid), self._quantize(x, grid))
        return self._new.stored(np.asarray(grid.levels(values).astype(np.int16) + 128, np.uint8))

    def _view(self, x: OnnxValue, grid: Grid) -> OnnxValue:
        """`x` as the result of a DequantizeLinear with this grid."""
        if (x, grid) not in self._views:
            self._views[x, grid] = self._dequantize(self._as_int8(x, grid), grid, self._new.new(x))
        return self._views[x, grid]


def _is_float(x: OnnxValue | None) -> bool:
    return x is not None and x.dtype is FLOAT32 and not x.is_sequence


def _constant(x: OnnxValue) -> Array | None:
    """Tied weights are stored once, and transposed."""
    if (turn := x.made_by("Transpose")) and (array := turn.input(0).array) is not None:
        return array.transpose(turn.attrs["perm"])
    return x.array


def _weights_axis(step: Step) -> int | None:
    """That of the output channels, if the step is a product with weights that can have such."""
    weights = _constant(step.input(1)) if step.op in _PRODUCTS else None
    if weights is None or (step.op == "MatMul" and weights.ndim != 2):
        return None
    if step.op == "ConvTranspose" and step.attrs.get("group", 1) > 1:
        return None
    return 0 if step.op == "Conv" or step.attrs.get("transB") else 1


def _layer(step: Step, outer: set[OnnxValue]) -> Layer | None:
    reads = [x for x in step.reads() if x in outer or x in step.inputs]
    inputs, outputs = (list(filter(_is_float, xs)) for xs in (reads, step.outputs))
    if not (inputs or outputs):
        return None
    layer = Layer(step.op, step.node.name, _RULES.get(step.op, rules.FLOAT), inputs, outputs)
    layer.bound = _bound(step)
    if step.op == MARK:
        scale, zero_point = inputs.pop().array.tolist()  # type: ignore[union-attr]
        layer.rule = Rule(Kind.MARK, Grid(scale, int(zero_point)))
    elif (axis := _weights_axis(step)) is not None:
        layer.inputs, layer.weights, layer.axis = inputs[:1], _constant(inputs[1]), axis
        layer.bias = inputs[2].array if len(inputs) > 2 else None
        if len(inputs) > 2 and (layer.bias is None or layer.bias.ndim != 1):
            layer.rule = rules.FLOAT
    elif step.op in _PRODUCTS and step.op != "MatMul":
        layer.rule = rules.FLOAT
    elif step.op in _ONE_OPERAND or layer.bound:
        is_plain = all(x.array is not None for x in inputs[1:]) and _is_float(step.inputs[0])
        if step.op == "Pad" and is_plain and any(x.array for x in inputs[1:]):
            return layer  # Its fill value needs a place on the grid.
        layer.inputs, layer.rule = (inputs[:1], layer.rule) if is_plain else (inputs, rules.FLOAT)
    elif step.op == "Div" and inputs[1].array is not None and np.abs(inputs[1].array).min() > 0:
        layer.inputs, layer.rule = inputs[:1], rules.LINEAR._replace(finest=lambda _: 0)
    elif all(x.array is not None and x.array.size < _LEAST_SHRUNK for x in inputs):
        layer.rule = layer.rule._replace(is_lossy=True)
    return layer


def _bound(step: Step) -> float | None:
    """If it is a ReLU, the largest value that it lets through."""
    if step.op == "Clip" and [x and x.array for x in step.inputs[1:]] == [0, 6]:
        return 6.0
    return math.inf if step.op == "Relu" else None


def _fused(layer: Layer, first: Step, readers: dict[OnnxValue, list[Step | None]]) -> list[Step]:
    """A product or a sum takes in a bias and a ReLU, if nothing else reads what is between."""
    chain = [first]

    def following() -> Step | None:
        found = readers[chain[-1].outputs[0]]
        return found[0] if len(found) == 1 else None

    if first.op in (*_PRODUCTS, "Add", "Sub", "Mul", "BatchNormalization"):
        add = following() if first.op == "MatMul" and layer.weights is not None else None
        biases = [x.array for x in add.inputs if x and x.array is not None] if add else []
        if add and add.op == "Add" and biases and not is_mask(biases[0]):
            chain.append(add)
        if (relu := following()) and (bound := _bound(relu)):
            chain.append(relu)
            layer.bound = bound
        layer.outputs, layer.name = list(chain[-1].outputs), chain[-1].node.name
    return chain


def shrink(out: Tape, to: str) -> None:
    """Store large weights as "float16" or "int8". Runtimes compute with them as float32.

    Weights with a value that the smaller type cannot hold stay as they are.
    """
    new, expanded = _Steps(out), dict[OnnxValue, OnnxValue]()
    steps = [step for body in out.body.nested() for step in body.steps]
    for step in steps:
        for place, x in enumerate(step.inputs if step.op != "DequantizeLinear" else ()):
            if not x or x in expanded or x.dtype is not FLOAT32:
                continue
            if x.array is None or x.array.size < _LEAST_SHRUNK or not is_usable(x.array):
                continue
            if holds_ids(x.array):
                continue
            if to == "float16" and np.abs(x.array).max() <= np.finfo(np.float16).max:
                small = new.stored(x.array.astype(np.float16))
                expanded[x] = new.add("Cast", [small], new.new(x), to=1)
            elif to == "int8" and x.rank > 1 and (axis := _channels(step, place)) is not None:
                expanded[x] = new.expanded(by_channel(x.array, axis % x.rank))
    for step in steps:
        step.inputs = [x and expanded.get(x, x) for x in step.inputs]
    out.body.steps[:0] = new.steps


def _channels(step: Step, place: int) -> int | None:
    """The axis for the scales, if this input is the step's weights."""
    if step.op in ("Gather", "Transpose"):
        return 0 if place == 0 else None
    if step.op in ("LSTM", "GRU"):
        return 1 if place in (1, 2) else None
    return (
        {"Conv": 0, "ConvTranspose": 1, "Gemm": 1, "MatMul": -1}.get(step.op)
        if place == 1
        else None
    )
