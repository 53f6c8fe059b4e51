"""The lowest version of each built-in op that serves, and the oldest runtime that has it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pbconv.base import dtypes
from pbconv.exporters.tflite.tape import (
    Op,
)

# By op, and by the type of its data: the version that first took that type.
_BY_TYPE: dict[str, dict[str, int]] = {
    "ABS": {"int32": 5},
    "ADD": {"int64": 4},
    "SUB": {"int64": 4},
    "MUL": {"int64": 5},
    "BROADCAST_TO": {"int8": 3, "int16": 3},
    "CAST": {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5, "bfloat16": 7},
    "CONCATENATION": {"int8": 2, "int16": 3},
    "EQUAL": {"string": 3},
    "NOT_EQUAL": {"string": 3},
    "SQUEEZE": {"string": 2},
    "TILE": {"string": 2},
    "DEQUANTIZE": {"int8": 2, "float16": 3},
    "GATHER": {"int8": 2, "bool": 3, "int16": 4},
    "PACK": {"int8": 2, "int16": 3},
    "RANGE": {"int64": 2},
    "REVERSE_V2": {"bool": 2, "int8": 3},
    "SLICE": {"int8": 2, "string": 3, "int16": 4},
    "SPLIT": {"int32": 3},
    "STRIDED_SLICE": {"int8": 2, "bool": 3, "string": 5},
    "TRANSPOSE": {"int8": 2, "bool": 3, "int16": 5},
}
# By op: the version that first computed on quantized int8, where the table above does not say.
_QUANTIZED = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "ABS", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"), 2),
    **dict.fromkeys(("RELU", "RELU6", "LOGISTIC", "TANH", "GELU", "EXP", "RSQRT"), 2),
    **dict.fromkeys(("SOFTMAX", "LOG_SOFTMAX", "ARG_MAX", "ARG_MIN", "BATCH_MATMUL"), 2),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "TRANSPOSE_CONV"), 2),
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD", "PADV2", "MIRROR_PAD"), 2),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SPLIT", "SPLIT_V"), 2),
    **dict.fromkeys(("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "UNPACK"), 2),
    **dict.fromkeys(("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), 2),
    **{"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4},
}
# By op: the version that first took a rank above 4.
_BY_HIGH_RANK = {"SLICE": 5, "STRIDED_SLICE": 4, "TRANSPOSE": 4, "PAD": 4, "PADV2": 4}
_BY_HIGH_BROADCAST = {"SUB": 3, "DIV": 2, "MAXIMUM": 3, "MINIMUM": 3}
_WITH_INT8_WEIGHTS = {"CONV_2D": 5, "DEPTHWISE_CONV_2D": 6, "FULLY_CONNECTED": 12}
# Runtimes are named by the minor number of their TensorFlow 2 release. Those before 2.13 load
# most files, but turn NaN into numbers and give some segment sums the wrong shape.
_OLDEST_SOUND = 13
# By op and version of it, the first runtime that has it, if that is a later one.
_FIRST_RUNTIME = {("RANGE", 2): 14, ("CAST", 7): 17, ("FULLY_CONNECTED", 12): 17}


def min_runtime_version(ops: Iterable[Op]) -> str:
    return f"2.{max([_OLDEST_SOUND, *(first for op in ops for first in _runtimes(op))])}.0"


def _runtimes(op: Op) -> Iterator[int]:
    """Some kernels were fixed or extended without a new version of their op."""
    yield _FIRST_RUNTIME.get((op.name, version_of(op)), 0)
    ranks = [x.rank for x in op.inputs if x]
    if op.name == "MUL" and max(ranks) > 4 and min(ranks) > 1:
        yield 17
    if op.name == "BITCAST" and None in op.outputs[0].shape:
        yield 21


def version_of(op: Op) -> int:
    return max(_demands(op), default=1)


def _demands(op: Op) -> Iterator[int]:
    name, options = op.name, op.options
    inputs = [x for x in op.inputs if x]
    if not (inputs and op.outputs):
        return
    x = inputs[1 if name == "SPLIT" else 0]
    for value in (x, *op.outputs) if name == "CAST" else [x]:
        yield _BY_TYPE.get(name, {}).get(value.dtype.name, 1)
    if max(value.rank for value in inputs) > 4:
        yield _BY_HIGH_RANK.get(name, 1)
        if name in _BY_HIGH_BROADCAST and x.shape != inputs[1].shape:
            yield _BY_HIGH_BROADCAST[name]
    if x.scales is not None or op.outputs[0].scales is not None:
        yield _QUANTIZED.get(name, 1)
    elif name in _WITH_INT8_WEIGHTS and inputs[1].dtype is dtypes.INT8:
        yield _WITH_INT8_WEIGHTS[name]
    match name:
        case "BROADCAST_TO":
            yield 2  # There is no version 1.
        case "DEQUANTIZE" if x.scales is not None and x.scales.size > 1:
            yield 5
        case "MUL" if x.scales is not None and _factor(op) >= 1:
            yield 3
        case "CONV_2D" if x.shape[3] != inputs[1].shape[3]:
            yield 6
        case "DEPTHWISE_CONV_2D" if any(key.startswith("dilation") for key in options):
            yield 2
        case "FULLY_CONNECTED" if options["keepNumDims"]:
            yield 5
        case "TRANSPOSE_CONV" if "fusedActivationFunction" in options:
            yield 4
        case "TRANSPOSE_CONV" if len(inputs) == 4:
            yield 3
        case "RESIZE_BILINEAR" if options["halfPixelCenters"]:
            yield 3
        case "RESIZE_NEAREST_NEIGHBOR" if options["halfPixelCenters"] or options["alignCorners"]:
            yield 3
        case "SPACE_TO_BATCH_ND" | "BATCH_TO_SPACE_ND" if x.rank != 4:
            yield 3
        case "TRANSPOSE" if x.rank > 5:
            yield 6


def _factor(op: Op) -> float:
    """What a quantized MUL scales the product of its integers by."""
    x, y, z = (t.scales[0] for t in (*op.inputs, *op.outputs) if t and t.scales is not None)
    return float(x) * float(y) / float(z)
