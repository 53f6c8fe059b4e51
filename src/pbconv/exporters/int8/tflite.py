"""int8 for TensorFlow Lite: the ops themselves take and give quantized tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import FLOAT32
from pbconv.exporters.int8 import network as rules
from pbconv.exporters.int8.grids import Grid, Scaled
from pbconv.exporters.int8.network import Int8Layer, Kind, Layer, Network, Plan, Rule
from pbconv.exporters.int8.tflite_tuning import tune
from pbconv.exporters.program import MARK
from pbconv.exporters.tflite.fusion import BIASES
from pbconv.exporters.tflite.tape import ACTIVATION, LiteTensor, Op, Tape

# By op, the axis of its weights' output channels.
_CHANNELS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 0}
_BOUNDS = {"RELU": math.inf, "RELU6": 6.0}
_RULES = {
    name: rule
    for rule, names in [
        (rules.PRODUCT, f"BATCH_MATMUL {' '.join(_CHANNELS)}"),
        (rules.LINEAR, "ADD SUB MEAN RELU RELU6 LEAKY_RELU HARD_SWISH ELU GELU ABS"),
        # With the same scale on both sides, older kernels add up the zero points too.
        (rules.LINEAR._replace(finest=lambda s: s[0] * 1.01), "SUM"),
        (rules.MULTIPLYING, "MUL"),
        (rules.LINEAR._replace(finest=lambda s: max(s[0], s[0] * s[1]) / 64), "PRELU"),
        (rules.LOSSY._replace(finest=lambda s: max(s) ** 2 / 2048), "SQUARED_DIFFERENCE"),
        (rules.LOSSY, "RSQRT EXP"),
        (rules.SOFTMAX, "SOFTMAX"),
        (rules.SIGMOID, "LOGISTIC"),
        (rules.TANH, "TANH"),
        (rules.LOG_PROBABILITY, "LOG_SOFTMAX"),
        (rules.AVERAGING, "AVERAGE_POOL_2D RESIZE_BILINEAR"),
        (rules.READING, "SHAPE ARG_MAX ARG_MIN"),
        (rules.MOVING, "RESHAPE EXPAND_DIMS SQUEEZE TRANSPOSE BROADCAST_TO TILE REVERSE_V2"),
        (rules.MOVING, "SLICE STRIDED_SLICE GATHER GATHER_ND SPLIT SPLIT_V UNPACK"),
        (rules.MOVING, "CONCATENATION PACK PAD PADV2 MIRROR_PAD RESIZE_NEAREST_NEIGHBOR"),
        (rules.MOVING, "SPACE_TO_DEPTH DEPTH_TO_SPACE SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND"),
        (rules.MOVING, "MAX_POOL_2D REDUCE_MAX REDUCE_MIN MAXIMUM MINIMUM"),
    ]
    for name in names.split()
}
# Their int8 kernels abort on a higher rank.
_UP_TO_RANK_4 = frozenset({"ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU", "PAD", "PADV2"})
_LEAST_TABLE = 1024
_MOST_FACTOR = 128
# With a finer scale, 6 is out of reach, and its level overflows an int32.
_FINEST_FOR_RELU6 = 2.0**-24


class Writer:
    def __init__(self, tape: Tape) -> None:
        tune(tape)
        self._tape = tape
        self._layers: dict[Op, tuple[Layer, Op]] = {}
        """By op, its layer, and the op that it is in int8."""
        self._forms: dict[tuple[LiteTensor, Grid], LiteTensor] = {}
        self._only_int8: dict[LiteTensor, LiteTensor] = {}
        self._made: dict[LiteTensor, LiteTensor] = {}
        inputs, outputs = (
            [x if x.dtype is FLOAT32 else None for x in xs] for xs in (tape.inputs, tape.outputs)
        )
        self.network, name = Network(inputs, outputs), ""
        for op in tape.ops:
            if _floats([*op.inputs, *op.outputs]):
                name = next((x.name for x in op.outputs if x.name), name)
                layer = _layer(respelled := _respelled(op), name)
                self._layers[op] = layer, respelled
                self.network.layers.append(layer)
                self.network.constants |= {x: x.data for x in layer.inputs if x.data is not None}

    def write(self, plan: Plan, exposed: Sequence[LiteTensor] = ()) -> None:
        """`exposed` become further outputs, as floats."""
        tape = self._tape
        ops, tape.ops = tape.ops, []
        tape.inputs = [
            self._result(x, plan.grids[x]) if x in plan.grids else x for x in tape.inputs
        ]
        for op in ops:
            layer, respelled = self._layers.get(op, (None, op))
            if not layer or layer not in plan.layers:
                op.inputs = [x and self._as_float(x) for x in op.inputs]
                tape.ops.append(op)
            elif op.name == MARK:
                self._pass_on(layer, plan.layers[layer].output)
            else:
                self._write_int8(respelled, layer, plan.layers[layer])
        results, tape.outputs = tape.outputs, []
        for x in results:
            y = self._made[x] if plan.has_int8_ends and x in self._made else self._as_float(x)
            if y is not x and (y in tape.outputs or y in tape.inputs):
                y = tape.copy(y)
            y.name = x.name
            tape.outputs.append(y)
        tape.outputs += map(self._as_float, exposed)

    def _write_int8(self, op: Op, layer: Layer, made: Int8Layer) -> None:
        grids, inputs = iter(made.inputs), list(op.inputs)
        for place, x in enumerate(inputs):
            if made.weights and place == 1:
                inputs[place] = _constant(made.weights)
            elif made.bias and place == BIASES[op.name]:
                inputs[place] = _constant(made.bias)
            elif x and x.dtype is FLOAT32:
                inputs[place] = self._as_int8(x, next(grids))
        outputs = [self._result(y, made.output) if y in layer.outputs else y for y in op.outputs]
        name, options = op.name, dict(op.options)
        if layer.bound == 6 and made.output.scale < _FINEST_FOR_RELU6:
            name = "RELU" if name == "RELU6" else name
            options |= {ACTIVATION: "RELU"} if options else {}
        self._tape.ops.append(Op(name, inputs, outputs, options))

    def _pass_on(self, mark: Layer, grid: Grid) -> None:
        y, levels = mark.outputs[0], self._as_int8(mark.inputs[0], grid)
        self._forms[y, grid] = self._only_int8[y] = self._made[y] = levels

    def _result(self, x: LiteTensor, grid: Grid) -> LiteTensor:
        self._forms[x, grid] = self._only_int8[x] = self._made[x] = _like(x, grid)
        return self._made[x]

    def _as_int8(self, x: LiteTensor, grid: Grid) -> LiteTensor:
        if (x, grid) not in self._forms:
            made = self._forms[x, grid] = _like(x, grid)
            if x.data is not None:
                made.data = grid.levels(x.data)
            else:
                source = self._near(self._made[x], grid) if x in self._made else x
                self._tape.ops.append(Op("QUANTIZE", [source], [made]))
        return self._forms[x, grid]

    def _near(self, x: LiteTensor, goal: Grid) -> LiteTensor:
        """Kernels requantize wrongly by a very large or small factor, so it is done in steps."""
        assert x.scales is not None
        scale = float(x.scales[0])
        if scale > goal.scale * _MOST_FACTOR:
            step = Grid(scale / _MOST_FACTOR, goal.zero_point)
        elif scale < goal.scale / _MOST_FACTOR:
            step = Grid(scale * _MOST_FACTOR, x.zero_point)
        else:
            return x
        self._tape.ops.append(Op("QUANTIZE", [x], [y := _like(x, step)]))
        return self._near(y, goal)

    def _as_float(self, x: LiteTensor) -> LiteTensor:
        if levels := self._only_int8.pop(x, None):
            self._tape.ops.append(Op("DEQUANTIZE", [levels], [x]))
        return x


def _floats(tensors: Sequence[LiteTensor | None]) -> list[LiteTensor]:
    return [x for x in tensors if x and x.dtype is FLOAT32]


def _respelled(op: Op) -> Op:
    """As a MUL, where that has the int8 kernel."""
    x, y = op.inputs[0], op.inputs[-1]
    if not y or y.dtype is not FLOAT32:
        return op
    if op.name == "DIV" and y.data is not None and (np.abs(y.data) > 1e-30).all():
        y = LiteTensor.of(np.asarray(1 / y.data))
    elif op.name == "NEG":
        y = LiteTensor.of(np.array(-1, np.float32))
    elif op.name != "SQUARE":
        return op
    return Op("MUL", [x, y], op.outputs, op.options)


def _layer(op: Op, name: str) -> Layer:
    inputs, outputs = _floats(op.inputs), _floats(op.outputs)
    layer = Layer(op.name, name, _RULES.get(op.name, rules.FLOAT), inputs, outputs)
    layer.bound = _BOUNDS.get(op.options.get(ACTIVATION, op.name))
    if op.name == MARK:
        scale, zero_point = inputs.pop().data.tolist()  # type: ignore[union-attr]
        layer.rule = Rule(Kind.MARK, Grid(scale, int(zero_point)))
    elif op.name in _CHANNELS:
        weights, bias = op.inputs[1], (*op.inputs, None)[BIASES[op.name]]
        if weights and weights.data is not None and (not bias or bias.data is not None):
            layer.inputs = _floats([op.inputs[2 if op.name == "TRANSPOSE_CONV" else 0]])
            layer.weights, layer.axis = weights.data, _CHANNELS[op.name]
            layer.bias = bias.data if bias else None
        else:
            layer.rule = rules.FLOAT
    elif op.name in _UP_TO_RANK_4 and max(x.rank for x in (*inputs, *outputs)) > 4:
        layer.rule = rules.FLOAT
    elif all(x.data is not None and x.data.size < _LEAST_TABLE for x in inputs):
        layer.rule = layer.rule._replace(is_lossy=True)
    return layer


def _like(x: LiteTensor, grid: Grid) -> LiteTensor:
    scales = np.array([grid.scale], np.float32)
    return LiteTensor(dtypes.INT8, x.shape, x.name, scales=scales, zero_point=grid.zero_point)


def _constant(scaled: Scaled) -> LiteTensor:
    made = LiteTensor.of(scaled.levels)
    made.scales, made.scaled_axis = scaled.scales, scaled.axis if scaled.scales.size > 1 else 0
    return made
