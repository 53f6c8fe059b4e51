"""Storing weights in fewer bits."""

from __future__ import annotations

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import FLOAT32, Array
from pbconv.exporters.int8.grids import holds_ids
from pbconv.exporters.tflite.fusion import BIASES
from pbconv.exporters.tflite.tape import (
    LiteTensor,
    Op,
    Tape,
)

# Smaller constants save little, and are often the sensitive ones.
_LEAST_SHRUNK = 1024
# By op whose kernel takes int8 weights as they are, their axis of output channels.
_HYBRID = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}
# By op that needs floats again, the place of its weights and their axis of channels.
_EXPANDED = {"GATHER": (0, 0), "BATCH_MATMUL": (1, -1), "TRANSPOSE_CONV": (1, 0)}


def shrink(tape: Tape, to: str) -> None:
    """Weights with a value that the smaller type cannot hold stay as they are."""
    expanded: dict[LiteTensor, LiteTensor] = {}
    expansions = []
    for op in tape.ops:
        for place, x in _chosen(op, to).items():
            assert x.data is not None
            if to == "int8" and place == 1 and _is_hybrid(op):
                op.inputs[1] = _quantized(x.data, _HYBRID[op.name])
                if op.name == "FULLY_CONNECTED":
                    op.options["asymmetricQuantizeInputs"] = True
            elif x in expanded:
                op.inputs[place] = expanded[x]
            elif small := _stored(x.data, to, op, place):
                op.inputs[place] = expanded[x] = LiteTensor(FLOAT32, x.shape)
                expansions.append(Op("DEQUANTIZE", [small], [expanded[x]]))
    tape.ops[:0] = expansions


def _chosen(op: Op, to: str) -> dict[int, LiteTensor]:
    """By place, the op's constants to shrink.

    A filter and its bias are float16 together or not at all: LiteRT 1.2 misreads a mixed pair.
    """
    largest = np.finfo(np.float16 if to == "float16" else np.float32).max
    floats = {at: x for at, x in enumerate(op.inputs) if x and x.dtype is FLOAT32}
    fitting = {
        at: x
        for at, x in floats.items()
        if x.data is not None and np.abs(x.data).max(initial=0) <= largest and not holds_ids(x.data)
    }
    large = {at: x for at, x in fitting.items() if (shapes.size(x.shape) or 0) >= _LEAST_SHRUNK}
    if to != "float16" or BIASES.get(op.name) not in floats:
        return large
    pair = 1, BIASES[op.name]
    return {at: fitting[at] for at in pair} if 1 in large and pair[1] in fitting else {}


def _is_hybrid(op: Op) -> bool:
    x, filters = op.inputs[:2]
    is_grouped = op.name == "CONV_2D" and x and filters and x.shape[-1] != filters.shape[-1]
    return op.name in _HYBRID and not is_grouped


def _stored(data: Array, to: str, op: Op, place: int) -> LiteTensor | None:
    if to == "float16":
        return LiteTensor.of(data.astype(np.float16))
    wanted, axis = _EXPANDED.get(op.name, (None, 0))
    return _quantized(data, axis % data.ndim) if place == wanted and data.ndim > 1 else None


def _quantized(data: Array, axis: int) -> LiteTensor:
    others = tuple(other for other in range(data.ndim) if other != axis)
    scales = np.abs(data).max(others, keepdims=True) / 127
    scales[scales < np.finfo(np.float32).tiny] = 1
    levels = np.rint(data / scales).astype(np.int8)
    return LiteTensor(dtypes.INT8, data.shape, data=levels, scales=scales.ravel(), scaled_axis=axis)
