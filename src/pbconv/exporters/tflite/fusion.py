"""Putting a bias and an activation into the op before them, and dropping what nothing reads."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from pbconv.base.dtypes import FLOAT32
from pbconv.exporters.tflite.idioms import recognize_idioms
from pbconv.exporters.tflite.tape import (
    ACTIVATION,
    LiteTensor,
    Op,
    Tape,
)

# By op, the place of its bias among the inputs.
BIASES = {
    "CONV_2D": 2,
    "DEPTHWISE_CONV_2D": 2,
    "CONV_3D": 2,
    "FULLY_CONNECTED": 2,
    "TRANSPOSE_CONV": 3,
}
_ACTIVATED = frozenset({*BIASES, "ADD", "SUB", "MUL", "DIV"})


def fuse(tape: Tape) -> None:
    """Each assumes that nothing else reads the tensor in between."""
    _prune(tape)
    uses = Counter([*tape.outputs, *(x for op in tape.ops for x in op.inputs)])
    makers: dict[LiteTensor | None, Op] = {}
    kept = []
    for op in tape.ops:
        for place, x in enumerate(op.inputs[:2]):
            chain = _sole_makers(x, makers, uses)
            if chain and _absorbs(chain, op, place):
                chain[0].outputs = op.outputs
                makers[op.outputs[0]] = chain[0]
                break
        else:
            kept.append(op)
            makers.update(dict.fromkeys(op.outputs, op))
    tape.ops = kept
    recognize_idioms(tape)
    _prune(tape)


def _sole_makers(
    x: LiteTensor | None, makers: dict[LiteTensor | None, Op], uses: Counter[Any]
) -> list[Op]:
    """The op that makes `x` for this one use, and if that is a reshape, the op before it too."""
    if x not in makers or uses[x] != 1:
        return []
    maker = makers[x]
    if maker.name == "RESHAPE":
        return [maker, *_sole_makers(maker.inputs[0], makers, uses)[:1]]
    return [maker]


def _absorbs(chain: list[Op], op: Op, place: int) -> bool:
    first = chain[-1]
    if op.name == "RESHAPE" and chain[0].name == "RESHAPE" and place == 0:
        is_constant = op.inputs[1] is not None and op.inputs[1].data is not None
        if is_constant:
            chain[0].inputs[1] = op.inputs[1]
        return is_constant
    if op.outputs[0].dtype is not FLOAT32 or ACTIVATION in first.options:
        return False
    if op.name in ("RELU", "RELU6") and first.name in _ACTIVATED:
        first.options[ACTIVATION] = op.name
        return True
    return op.name == "ADD" and first.name in BIASES and _takes_bias(chain, op.inputs[1 - place])


def _takes_bias(chain: list[Op], addend: LiteTensor | None) -> bool:
    """It must be a constant with one value for each channel, or one for all."""
    first, x = chain[-1], chain[0].outputs[0]
    channels = first.outputs[0].shape[-1]
    if addend is None or addend.data is None or channels is None or addend.rank > x.rank:
        return False
    if x.shape[-1:] != (channels,) or addend.data.size not in (1, *addend.shape[-1:]):
        return False
    if addend.data.size not in (1, channels):
        return False
    place = BIASES[first.name]
    old = first.inputs[place] if place < len(first.inputs) else None
    bias = np.broadcast_to(addend.data.ravel(), channels)
    first.inputs[place:] = [LiteTensor.of(bias if old is None else bias + old.data)]
    return True


def _prune(tape: Tape) -> None:
    needed: set[LiteTensor | None] = {*tape.outputs}
    kept = []
    for op in reversed(tape.ops):
        if not needed.isdisjoint(op.outputs):
            kept.append(op)
            needed.update(op.inputs)
    tape.ops = kept[::-1]
