"""Keeping LiteRT from overwriting a tensor that it still needs.

Its memory planner lets a reshape share its input's buffer, and lets some ops write over an input
that nothing else reads. It counts the readers of that input and of the first tensor in the buffer,
but not those of the tensors in between.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from pbconv.exporters.tflite.tape import LiteTensor, Op, Tape

_VIEWS = frozenset({"RESHAPE", "EXPAND_DIMS", "SQUEEZE", "BITCAST"})
_IN_PLACE = frozenset({"ADD", "SUB", "MUL", "DIV", "SOFTMAX", "DYNAMIC_UPDATE_SLICE"})


def separate(tape: Tape) -> None:
    """Copy where a view of such a tensor in between leads to an op that works in place."""
    uses = Counter([*tape.outputs, *(x for op in tape.ops for x in op.inputs)])
    sharing = {x for op in tape.ops if op.name in _VIEWS | _IN_PLACE for x in op.outputs}
    overwritten: dict[LiteTensor | None, bool] = defaultdict(bool)
    for op in reversed(tape.ops):
        if op.name in _IN_PLACE:
            overwritten.update(dict.fromkeys(op.inputs, True))
        elif op.name in _VIEWS and overwritten[op.outputs[0]]:
            overwritten[op.inputs[0]] = True
    ops, tape.ops = tape.ops, []
    for op in ops:
        x = op.inputs[0]
        if x and op.name in _VIEWS and x in sharing and uses[x] > 1 and overwritten[op.outputs[0]]:
            op = Op(op.name, [_copied(tape, x), *op.inputs[1:]], op.outputs, op.options)
        tape.ops.append(op)


def _copied(tape: Tape, x: LiteTensor) -> LiteTensor:
    if not x.rank:
        return tape.op("GATHER", [tape.reshape(x, (1,)), tape.ints(0)], shape=())
    copy = tape.transpose(x, range(x.rank))
    copy.scales, copy.zero_point = x.scales, x.zero_point
    return copy
