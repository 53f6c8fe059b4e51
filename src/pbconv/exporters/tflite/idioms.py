"""Runs of arithmetic that TensorFlow Lite has one op for, which quantizes better.

The ops of a run stay for any other readers, and are pruned if they have none.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from pbconv.base.dtypes import FLOAT32
from pbconv.exporters.tflite.tape import ACTIVATION, LiteTensor, Op, Tape

Makers = Mapping[LiteTensor | None, Op]
_NOT_NEGATIVE = frozenset({"SQUARE", "SQUARED_DIFFERENCE", "ABS", "RELU", "RELU6"})
_KEEPING_SIGN = frozenset({"MEAN", "SUM", "RESHAPE", "EXPAND_DIMS"})
_DEEPEST = 6


def recognize_idioms(tape: Tape) -> None:
    makers: Makers = {x: op for op in tape.ops for x in op.outputs}
    for op in tape.ops:
        if op.name not in ("MUL", "DIV") or op.options or op.outputs[0].dtype is not FLOAT32:
            continue
        if x := _hard_swish_input(op, makers):
            op.name, op.inputs = "HARD_SWISH", [x]
        elif x := _rsqrt_input(op, makers):
            op.name, op.inputs = "RSQRT", [x]


def _scalar(x: LiteTensor | None) -> float | None:
    return float(x.data) if x and x.data is not None and not x.rank else None


def _factors(op: Op, makers: Makers, depth: int) -> tuple[float, list[LiteTensor | None]] | None:
    """A product as a number and tensors. With `depth`, an operand may be a product too."""
    x, y = op.inputs
    if op.name == "DIV":
        if not (divisor := _scalar(y)):
            return None
        number, operands = 1 / divisor, [x]
    else:
        number, operands = 1.0, [x, y]
    tensors: list[LiteTensor | None] = []
    for operand in operands:
        maker = makers.get(operand)
        is_product = depth and maker and maker.name in ("MUL", "DIV") and not maker.options
        inner = _factors(maker, makers, depth - 1) if maker and is_product else None
        if (value := _scalar(operand)) is not None:
            number *= value
        elif inner and any(_gated(factor, makers) for factor in inner[1]):
            number, tensors = number * inner[0], tensors + inner[1]
        else:
            tensors.append(operand)
    return number, tensors


def _gated(gate: LiteTensor | None, makers: Makers) -> LiteTensor | None:
    """The x of relu6(x + 3)."""
    op = makers.get(gate)
    if not op or op.name != "ADD" or op.options.get(ACTIVATION) != "RELU6":
        return None
    return next((x for x, y in (op.inputs, op.inputs[::-1]) if _scalar(y) == 3), None)


def _hard_swish_input(op: Op, makers: Makers) -> LiteTensor | None:
    """x * relu6(x + 3) / 6, in any order."""
    number, tensors = _factors(op, makers, 1) or (0, [])
    if len(tensors) != 2 or not math.isclose(number, 1 / 6, rel_tol=1e-6):
        return None
    return next((x for x, gate in (tensors, tensors[::-1]) if _gated(gate, makers) is x), None)


def _rsqrt_input(op: Op, makers: Makers) -> LiteTensor | None:
    """1 / sqrt(x), if x is positive. For 0, the default delegate's RSQRT gives NaN."""
    root = makers.get(op.inputs[1])
    if op.name != "DIV" or _scalar(op.inputs[0]) != 1 or not root or root.name != "SQRT":
        return None
    return root.inputs[0] if _least(root.inputs[0], makers, _DEEPEST) > 1e-30 else None


def _least(x: LiteTensor | None, makers: Makers, depth: int) -> float:
    """A lower bound of its values."""
    if x and x.data is not None:
        return float(x.data.min(initial=math.inf))
    if not depth or not (op := makers.get(x)):
        return -math.inf
    if op.name in _NOT_NEGATIVE or (op.name == "MUL" and op.inputs[0] is op.inputs[1]):
        return 0
    if op.name in _KEEPING_SIGN:
        return 0 if _least(op.inputs[0], makers, depth - 1) >= 0 else -math.inf
    if op.name in ("ADD", "MAXIMUM") and not op.options:
        first, second = (_least(y, makers, depth - 1) for y in op.inputs)
        return first + second if op.name == "ADD" else max(first, second)
    return -math.inf
