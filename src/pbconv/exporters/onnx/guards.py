"""Guards against ONNX Runtime's own results, added only where a model would show the difference.

Whether it would depends on what reads a value, so this runs on the finished graph.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from pbconv.base.dtypes import BOOL, INT64, Array
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.folding import ELEMENTWISE
from pbconv.exporters.onnx.tape import OnnxGraph, OnnxValue, Step, Tape

Guard = Callable[[Step], OnnxValue]
"""Writes a step's result in another way."""
_Test = Callable[[Step], bool]

_STEEP = {"Log", "Sqrt", "Reciprocal", "Acos", "Asin", "Acosh", "Atanh"}
_ROUNDING = {"Floor", "Ceil", "Round", "Sign", "Mod"}
_COMPARING = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_RANKING = {"ArgMax", "ArgMin", "TopK"}
_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_POOLS = {"MaxPool", "AveragePool"}
# An error of 1e-7 in their input is lost in the rounding of their result.
_ABSORBING = {"Sigmoid", "Exp", "Softmax", "LogSoftmax", "LayerNormalization", "LSTM", "GRU"}
_KEEPING_PIXELS = {"BatchNormalization", "Transpose", "Squeeze", "Unsqueeze"}
_TINY = 1e-3


def add_guards(out: Tape) -> None:
    steps = [step for body in out.body.nested() for step in body.steps]
    ops, sources = {step.op for step in steps}, _sources(out.body)
    guards: dict[Step, Guard] = {}
    for op, shows, hides, guard in _INEXACT:
        if op in ops:
            found = _reaching(filter(shows, steps), hides, sources)
            guards |= {step: guard for step in found if step.op == op and _is_inexact(step)}
    if short := list(filter(_short_axes, steps)):
        # No convolution or pool takes an empty image. So a convolution that leads to one fails
        # with or without its guard, while a pool would give a row too many.
        windows = [step for step in steps if step.op in ("Conv", "GlobalAveragePool", *_POOLS)]
        failing = _reaching(windows, _may_fill, sources)
        guards |= {step: _trimmed for step in short if step.op != "Conv" or step not in failing}
    if guards:
        out.rewrite(lambda step: guards[step](step) if step in guards else None)


def guard_outputs(out: Tape, op: str, outputs: Iterable[OnnxValue]) -> None:
    """For outputs whose readers are outside this graph, and may show the error of `op`."""
    hides, guard = next(row[2:] for row in _INEXACT if row[0] == op)
    reader = Step("Identity", [*outputs], {}, "", out.node)
    steps = _reaching([reader], hides, _sources(out.body))
    if found := {step for step in steps if step.op == op and _is_inexact(step)}:
        out.rewrite(lambda step: guard(step) if step in found else None)


def _sources(main: OnnxGraph) -> dict[OnnxValue, list[OnnxValue]]:
    """For what enters or leaves a loop or a branch, the values that it may be."""
    found: dict[OnnxValue, list[OnnxValue]] = defaultdict(list)
    for step in (step for body in main.nested() for step in body.steps):
        for body in step.bodies():
            results = body.outputs[step.op == "Loop" :]
            for x, result in zip(step.outputs, results):
                found[x].append(result)
            for x, variable, first in zip(step.outputs, body.inputs[2:], step.inputs[2:]):
                found[x] += [first] if first else []
                found[variable] = found[x]
    return found


def _reaching(
    readers: Iterable[Step], stop: _Test, sources: dict[OnnxValue, list[OnnxValue]]
) -> set[Step]:
    """The steps whose float results flow into `readers`, with no step that stops them between."""
    todo = [x for step in readers for x in step.inputs if x]
    seen: set[OnnxValue] = set()
    while todo:
        x = todo.pop()
        if x not in seen and x.dtype.kind == "float":
            seen.add(x)
            if x in sources:
                todo += sources[x]
            elif x.step and not stop(x.step):
                todo += filter(None, x.step.inputs)
    return {x.step for x in seen if x.step}


def _constants(step: Step) -> list[Array]:
    return [x.array for x in step.inputs if x and x.array is not None and x.array.size]


def _is_steep(step: Step) -> bool:
    """Near 0, or where its domain ends."""
    if step.op == "Pow":
        return (power := step.input(1).array) is None or bool((power < 1).any())
    if step.op == "Div":  # Not by a constant, nor by a count.
        return step.input(1).array is None and not step.input(1).made_by("Cast")
    return step.op in _STEEP


def _rounds(step: Step) -> bool:
    return step.op in _ROUNDING or (step.op == "Cast" and step.outputs[0].dtype.kind != "float")


def _shows_small_sigmoids(step: Step) -> bool:
    if step.op in _COMPARING:
        return all(abs(bound).min() < _TINY for bound in _constants(step))
    if step.op == "NonMaxSuppression":
        return (least := step.input(4).array) is None or bool(least.min() < _TINY)
    is_truth = step.op == "Cast" and step.outputs[0].dtype is BOOL
    return _is_steep(step) or is_truth or step.op in {"Sign", "Ceil", *_RANKING}


def _hides_small_errors(step: Step) -> bool:
    if step.op == "Mul":  # Swish: its small values are lost among its large ones.
        gate = step.input(1).made_by("Sigmoid")
        return bool(gate and gate.input(0) is step.input(0))
    bias = step.inputs[-1] if step.op == "Add" or len(step.inputs) == 3 else None
    if step.op in ("Add", *_PRODUCTS) and bias and bias.array is not None and bias.array.size > 1:
        return bool(np.median(abs(bias.array)) > _TINY)
    return step.op in _ABSORBING


def _is_inexact(step: Step) -> bool:
    return step.op != "Resize" or step.attrs.get("mode") == "linear"


def _sigmoid(step: Step) -> OnnxValue:
    """ONNX Runtime's is only right to within 1e-7, and 0 below that."""
    x = step.input(0)
    return x.tape.op("Reciprocal", [x.tape.op("Exp", [-x]) + 1])


def _tanh(step: Step) -> OnnxValue:
    """ONNX Runtime's may pass 1."""
    x = step.input(0)
    return x.tape.op("Clip", [x.tape.op("Tanh", [x]), -1, 1])


def _bilinear(step: Step) -> OnnxValue:
    """With TensorFlow's arithmetic, which keeps a flat region exactly as it is."""
    x, mode = step.input(0), step.attrs["coordinate_transformation_mode"]
    out, scales = x.tape, step.inputs[2]
    for axis in (3, 2):
        old = sizes.dim(x, axis)
        if scales:
            new = (old.cast(scales.dtype) * tensors.taken(scales, axis)).cast(INT64)
        else:
            new = sizes.entries(step.input(3), 4)[axis]
        places = tensors.source_pixels(old, new, mode == "align_corners", mode == "half_pixel")
        places = places - 0.5 if mode == "half_pixel" else places
        floor = out.op("Floor", [places])
        ends = tensors.maximum(floor, 0), out.op("Ceil", [places])
        low, high = (tensors.taken(x, tensors.minimum(v.cast(INT64), old - 1), axis) for v in ends)
        x = low + (high - low) * tensors.along(places - floor, axis, 4)
    return x


# Each op, the readers that would show its error, the steps that hide that again, and its guard.
_INEXACT: list[tuple[str, _Test, _Test, Guard]] = [
    ("Sigmoid", _shows_small_sigmoids, _hides_small_errors, _sigmoid),
    (
        "Tanh",
        lambda step: _is_steep(step) or _rounds(step),
        lambda step: step.op in _PRODUCTS | _ABSORBING,
        _tanh,
    ),
    (
        "Resize",
        lambda step: _is_steep(step) or _rounds(step) or step.op in _COMPARING,
        lambda step: step.op in {"ReduceMean", "ReduceSum", *_PRODUCTS, *_ABSORBING},
        _bilinear,
    ),
]


def _may_fill(step: Step) -> bool:
    """Whether its result may have pixels though an operand has none."""
    if step.op == "Concat":
        return bool(step.attrs["axis"] != 1)
    return step.op not in ELEMENTWISE and step.op not in _KEEPING_PIXELS


def _short_axes(step: Step) -> dict[int, int]:
    """The axes on which a window may be longer than its input, with how far it passes one cell."""
    if step.op not in ("Conv", *_POOLS) or "pads" not in step.attrs:
        return {}
    x, kernel, found = step.input(0), step.attrs["kernel_shape"], {}
    pads = np.reshape(step.attrs["pads"], (2, -1)).sum(0).tolist()
    cells = pad.input(1).array if (pad := x.made_by("Pad")) else None
    for at, dilation in enumerate(step.attrs.get("dilations") or [1] * len(kernel)):
        overhang, least = (kernel[at] - 1) * dilation - pads[at], x.shape and x.shape[at + 2]
        if not isinstance(least, int):
            least = 1 + (0 if cells is None else int(cells.reshape(2, -1)[:, at + 2].sum()))
        if overhang >= least and (step.op == "Conv" or step.attrs["strides"][at] > 1):
            found[at + 2] = overhang
    return found


def _trimmed(step: Step) -> OnnxValue:
    """Such a window gives no rows in TensorFlow. ONNX Runtime's pools give one; its Conv fails."""
    x, short, attrs = step.input(0), _short_axes(step), dict(step.attrs)
    if step.op == "Conv":
        pads = np.reshape(attrs["pads"], (2, -1))
        pads[1, [axis - 2 for axis in short]] += list(short.values())
        attrs["pads"] = pads.ravel().tolist()
    shape = tensors.changed(step.outputs[0].shape, short, [None] * len(short))
    whole = x.tape.op(step.op, step.inputs, attrs, shape=shape)
    strides = {axis: attrs["strides"][axis - 2] for axis in short}
    stops = [(sizes.dim(x, a) + (s - short[a] - 1)) / s for a, s in strides.items()]
    return tensors.sliced(whole, list(short), [0] * len(short), stops)
