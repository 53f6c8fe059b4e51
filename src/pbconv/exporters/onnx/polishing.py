"""Tidying a finished graph, where the choice of an op depends on what reads its output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.exporters.onnx.guards import add_guards
from pbconv.exporters.onnx.idioms import hard_activation
from pbconv.exporters.onnx.pruning import drop_unread
from pbconv.exporters.onnx.tape import SMALL, OnnxGraph, OnnxValue, Step, Tape


def polish(out: Tape) -> None:
    main = out.body
    drop_unread(main)
    for body in main.nested():
        for step in body.steps:
            step.inputs = [x and _beyond_identity(x) for x in step.inputs]
    if any(step.op == "Clip" for body in main.nested() for step in body.steps):
        out.rewrite(hard_activation)
    drop_unread(main)
    for body in main.nested():
        for step in body.steps:
            if step.op in ("MaxPool", "AveragePool"):
                _keep_padding_apart(step)
    add_guards(out)
    _share_weights(out)
    for body in main.nested():
        _own_outputs(body)


def _beyond_identity(x: OnnxValue) -> OnnxValue:
    return step.input(0) if (step := x.made_by("Identity")) else x


def _keep_padding_apart(pool: Step) -> None:
    """Older ONNX Runtimes wrongly make a Pad with 0 the pool's own padding. -0 stops that."""
    turn = pool.input(0).made_by("Transpose")
    pad = (turn or pool).input(0).made_by("Pad")
    if pad and not pad.attrs and (x := pad.input(0)).dtype.kind == "float":
        fill = pad.input(2).array if len(pad.inputs) > 2 else 0
        if fill == 0:
            pad.inputs[2:] = [x.tape.array(-0.0, x.dtype)]


def _share_weights(out: Tape) -> None:
    """Store equal weights once, also where one matrix is another transposed, as in tied embeddings.

    Runtimes fold the Transpose as they load the file.
    """
    stored: dict[Hashable, list[OnnxValue]] = defaultdict(list)
    shared: dict[OnnxValue, OnnxValue] = {}
    turns: list[Step] = []

    def key(array: Array) -> Hashable:
        return array.dtype, array.shape, array.flat[:: array.size // 61].tobytes()

    def equal_to(array: Array) -> OnnxValue | None:
        return next((x for x in stored[key(array)] if np.array_equal(array, x.array)), None)  # type: ignore[arg-type]

    def once(x: OnnxValue, reader: Step) -> OnnxValue:
        if x.array is None or x.array.size <= SMALL or x.dtype is dtypes.STRING:
            return x
        if twin := shared.get(x) or equal_to(x.array):
            shared[x] = twin
        elif x.rank == 2 and (twin := equal_to(x.array.T)):
            turns.append(Step("Transpose", [twin], {"perm": (1, 0)}, x.name, reader.node))
            turns[-1].outputs = [shared.setdefault(x, OnnxValue(out, x.dtype, x.shape, turns[-1]))]
        else:
            stored[key(x.array)].append(shared.setdefault(x, x))
        return shared[x]

    for body in out.body.nested():
        for step in body.steps:
            step.inputs = [x and once(x, step) for x in step.inputs]
    out.body.steps[:0] = turns


def _own_outputs(body: OnnxGraph) -> None:
    """ONNX wants each output to be a tensor of its own, which a step of this body makes."""
    unused = {x for step in body.steps for x in step.outputs}
    for at, x in enumerate(body.outputs):
        if x in unused:
            unused.remove(x)
            continue
        copy = Step("Identity", [x], {}, "Identity", x.step.node if x.step else x.tape.node)
        body.outputs[at] = OnnxValue(x.tape, x.dtype, x.shape, copy, is_sequence=x.is_sequence)
        copy.outputs.append(body.outputs[at])
        body.steps.append(copy)
