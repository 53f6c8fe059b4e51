"""A VALID window over a dynamic axis, which may turn out shorter than the window.

TensorFlow then gives no rows. LiteRT's default delegate computes one, and may write it past the
end of its buffer. So the input is padded, and the rows that this adds are cut off again.
"""

from __future__ import annotations

from collections import defaultdict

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


def _extra_rows(op: Op, axis: int, maker: Op | None, users: list[Op]) -> int:
    """0 if the input is long enough in every run that TensorFlow completes."""
    (span, stride), x = _window(op, axis), op.inputs[0]
    if x is None or span == 1 or x.shape[axis] is not None:
        return 0
    paddings = maker.inputs[1] if maker and maker.name in ("PAD", "PADV2", "MIRROR_PAD") else None
    if paddings and paddings.data is not None and paddings.data[axis].sum() >= span - 1:
        return 0
    # TensorFlow refuses an input that is two strides short of the window.
    if any(span >= 2 * step for span, step in (_window(user, axis) for user in users)):
        return 0
    return min(stride, 2)


def guard_short_inputs(tape: Tape) -> None:
    makers: dict[LiteTensor | None, Op] = {x: op for op in tape.ops for x in op.outputs}
    users: dict[LiteTensor | None, list[Op]] = defaultdict(list)
    for op in tape.ops:
        users[op.inputs[0]].append(op)
    ops, tape.ops = tape.ops, []
    for op in ops:
        x, y = op.inputs[0], op.outputs[0]
        extra = [_extra_rows(op, axis, makers.get(x), users[y]) for axis in _AXES]
        if not any(extra):
            tape.ops.append(op)
            continue
        cells = [rows * _window(op, axis)[1] for axis, rows in zip(_AXES, extra)]
        padded = tape.op("PAD", [x, tape.ints([[before, 0] for before in (0, *cells, 0)])])
        longer = tape.op(op.name, [padded, *op.inputs[1:]], None, y.shape, **op.options)
        bounds = map(tape.ints, ([0, *extra, 0], [0] * 4, [1] * 4))
        tape.ops.append(Op("STRIDED_SLICE", [longer, *bounds], [y], {"endMask": 0b1111}))
