"""A VALID window over a dynamic axis, which may turn out shorter than the window.

TensorFlow then gives no rows. LiteRT's default delegate computes one, and may write it past the
end of its buffer. So the input is padded, and the rows that this adds are cut off again.
That costs two copies, so a chain of windows has it only near its end, where the tensors are small.
"""

from __future__ import annotations

import dataclasses
from collections import Counter

from pbconv.exporters.tflite.tape import LiteTensor, Op, Tape

_POOLS = ("MAX_POOL_2D", "AVERAGE_POOL_2D")
_WINDOWED = (*_POOLS, "CONV_2D", "DEPTHWISE_CONV_2D")
_AXES = {1: ("H", "filterHeight"), 2: ("W", "filterWidth")}


def _window(op: Op, axis: int) -> tuple[int, int]:
    """The span and the stride along `axis`. An op with no VALID window has a span of 1."""
    if op.name not in _WINDOWED or op.options["padding"] != "VALID":
        return 1, 1
    letter, size = _AXES[axis]
    filters = op.inputs[-1 if op.name in _POOLS else 1]
    assert filters
    taps = op.options[size] if op.name in _POOLS else filters.shape[axis] or 1
    gap = op.options.get(f"dilation{letter}Factor", 1)
    return (taps - 1) * gap + 1, op.options[f"stride{letter}"]


def _needless(tape: Tape, axis: int) -> set[LiteTensor | None]:
    """The tensors in which one row in the place of none would change no result."""
    uses = Counter([*tape.outputs, *(x for op in tape.ops for x in op.inputs)])
    never_empty: set[LiteTensor | None] = set()
    shortened: set[LiteTensor | None] = set()
    for op in reversed(tape.ops):
        if op.name in _WINDOWED:
            (span, stride), x, y = _window(op, axis), op.inputs[0], op.outputs[0]
            # TensorFlow refuses an input that is two strides short of the window.
            if span >= 2 * stride or y in never_empty:
                never_empty.add(x)
            # A longer window makes no rows of one, as it does of none.
            if uses[x] == 1 and (span > 1 or y in shortened):
                shortened.add(x)
    return never_empty | shortened


def _extra_rows(op: Op, axis: int, maker: Op | None) -> int:
    """0 if the input is always long enough."""
    (span, stride), x = _window(op, axis), op.inputs[0]
    if x is None or span == 1 or x.shape[axis] is not None:
        return 0
    paddings = maker.inputs[1] if maker and maker.name in ("PAD", "PADV2", "MIRROR_PAD") else None
    if paddings and paddings.data is not None and paddings.data[axis].sum() >= span - 1:
        return 0
    return min(stride, 2)


def guard_short_inputs(tape: Tape) -> None:
    makers: dict[LiteTensor | None, Op] = {x: op for op in tape.ops for x in op.outputs}
    needless = {axis: _needless(tape, axis) for axis in _AXES}
    ops, tape.ops = tape.ops, []
    for op in ops:
        x, y = op.inputs[0], op.outputs[0]
        extra = [0 if y in needless[at] else _extra_rows(op, at, makers.get(x)) for at in _AXES]
        if x is None or not any(extra):
            tape.ops.append(op)
            continue
        cells = [rows * _window(op, axis)[1] for axis, rows in zip(_AXES, extra)]
        paddings = tape.ints([[before, 0] for before in (0, *cells, 0)])
        bounds = map(tape.ints, ([0, *extra, 0], [0] * 4, [1] * 4))
        padded, longer = (dataclasses.replace(z, name="") for z in (x, y))  # With any int8 scales.
        tape.ops += [
            Op("PAD", [x, paddings], [padded]),
            Op(op.name, [padded, *op.inputs[1:]], [longer], op.options),
            Op("STRIDED_SLICE", [longer, *bounds], [y], {"endMask": 0b1111}),
        ]
