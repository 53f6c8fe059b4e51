"""Tidying a finished graph, where the choice of an op depends on what reads its output."""

from __future__ import annotations

from collections import Counter

from pbconv.base import dtypes
from pbconv.exporters.onnx import layout
from pbconv.exporters.onnx.graph import Body, Step, Value
from pbconv.exporters.onnx.guards import add_guards
from pbconv.exporters.onnx.pruning import drop_unread
from pbconv.exporters.onnx.tape import Tape


def polish(out: Tape) -> None:
    main = out.body
    drop_unread(main)
    for body in main.nested():
        for step in body.steps:
            step.inputs = [x and _beyond_identity(x) for x in step.inputs]
            if step.op == "Transpose":
                _as_reshape(step)
    drop_unread(main)
    readers = Counter(main.reads())
    for body in main.nested():
        local = set(body.steps)
        for step in body.steps:
            sources = [
                x.step if x and readers[x] == 1 and x.step in local else None for x in step.inputs
            ]
            if step.op == "Add":
                _add_bias(step, sources)
            elif step.op == "Conv" and sources[0]:
                _take_in_padding(step, sources[0], readers)
            elif step.op in ("MaxPool", "AveragePool"):
                _keep_padding_apart(step)
    drop_unread(main)
    add_guards(out)
    drop_unread(main)
    for body in main.nested():
        _own_outputs(body)


def _beyond_identity(x: Value) -> Value:
    return step.input(0) if (step := x.made_by("Identity")) else x


def _add_bias(add: Step, sources: list[Step | None]) -> None:
    """Add(Conv(x), constant) is a Conv with a bias, and Add(MatMul(a, b), constant) a Gemm."""
    for at, source in enumerate(sources):
        bias, shape = add.input(1 - at), add.input(at).shape
        if not source or len(source.inputs) != 2 or bias.array is None or not shape:
            continue
        if bias.array.ndim > len(shape) or len(shape) < 2 or bias.array.size != shape[1]:
            continue
        dims = (1,) * (len(shape) - bias.array.ndim) + bias.array.shape
        if dims[1] != shape[1]:
            continue
        if source.op in ("Conv", "ConvTranspose"):
            add.op, add.name = source.op, source.name
        elif source.op == "MatMul" and bias.dtype is dtypes.FLOAT32 and _has_matrices(source):
            add.op, add.name = "Gemm", source.name
        else:
            continue
        vector = bias.tape.array(bias.array.reshape(-1), bias.dtype)
        add.inputs, add.attrs = [*source.inputs, vector], source.attrs
        return


def _has_matrices(step: Step) -> bool:
    return all(x and x.shape is not None and len(x.shape) == 2 for x in step.inputs)


def _take_in_padding(conv: Step, source: Step, readers: Counter[Value]) -> None:
    """Zeros around the spatial axes become the convolution's padding, also across a Transpose."""
    reader = source if source.op == "Transpose" else conv
    pad = reader.input(0).made_by("Pad")
    if not pad or pad.attrs or len(pad.inputs) != 2 or "pads" not in conv.attrs:
        return
    cells = pad.input(1).array
    if cells is None or cells.min() < 0 or readers[pad.outputs[0]] > 1:
        return
    cells = cells.reshape(2, -1)[:, list(reader.attrs.get("perm") or range(cells.size // 2))]
    if cells[:, :2].any():
        return
    conv.attrs = conv.attrs | {"pads": tuple((cells[:, 2:].ravel() + conv.attrs["pads"]).tolist())}
    reader.inputs[0] = pad.input(0)
    if reader is source and (shape := pad.input(0).shape):
        source.outputs[0].shape = tuple(shape[axis] for axis in source.attrs["perm"])


def _keep_padding_apart(pool: Step) -> None:
    """Older ONNX Runtimes wrongly make a Pad with 0 the pool's own padding. -0 stops that."""
    pad = layout.untransposed(pool.input(0))[0].made_by("Pad")
    if pad and not pad.attrs and (x := pad.input(0)).dtype.kind == "float":
        fill = pad.input(2).array if len(pad.inputs) > 2 else 0
        if fill == 0:
            pad.inputs[2:] = [x.tape.array(-0.0, x.dtype)]


def _as_reshape(transpose: Step) -> None:
    """A Transpose that moves only sizes of 1 moves no elements."""
    source, shape = transpose.input(0), transpose.outputs[0].shape
    if source.shape is None or shape is None or shape.count(None) > 1 or 0 in shape:
        return
    moved = [axis for axis in transpose.attrs["perm"] if source.shape[axis] != 1]
    if moved == sorted(moved):
        while (
            earlier := source.made_by("Reshape")
            or source.made_by("Unsqueeze")
            or source.made_by("Squeeze")
        ):
            source = earlier.input(0)
        target = source.tape.ints(dim or -1 for dim in shape)
        transpose.op, transpose.inputs, transpose.attrs = "Reshape", [source, target], {}
        if source.shape == shape:
            transpose.op, transpose.inputs = "Identity", [source]


def _own_outputs(body: Body) -> None:
    """ONNX wants each output to be a tensor of its own, which a step of this body makes."""
    unused = {x for step in body.steps for x in step.outputs}
    for at, x in enumerate(body.outputs):
        if x in unused:
            unused.remove(x)
            continue
        body.steps.append(Step.like("Identity", [x], "Identity"))
        body.outputs[at] = body.steps[-1].outputs[0]
