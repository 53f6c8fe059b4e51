"""Older opsets. Lowerings write the newest form of each op, and this rewrites or refuses it."""

from __future__ import annotations

from pbconv.base import extras
from pbconv.base.dtypes import FLOAT32, FLOAT64
from pbconv.base.errors import PbconvError
from pbconv.exporters.onnx import tensors
from pbconv.exporters.onnx.encoding import described, empty_model
from pbconv.exporters.onnx.pruning import drop_unread
from pbconv.exporters.onnx.tape import OnnxValue, Step, Tape
from pbconv.exporters.program import Refusal, Refused
from pbconv.formats import onnx_library

OLDEST_OPSET, DEFAULT_OPSET = 11, 20
# By op: the attr that its second input once was, and the opset that made it an input.
_ONCE_ATTRS = {
    **dict.fromkeys(["Squeeze", "Unsqueeze", "ReduceSum"], ("axes", 13)),
    **{f"Reduce{name}": ("axes", 18) for name in ("L1", "Max", "Mean", "Min", "Prod")},
    "Split": ("split", 13),
}
_STRICT = {"LessOrEqual": "Less", "GreaterOrEqual": "Greater"}


def check_opset(opset: int) -> None:
    if opset >= OLDEST_OPSET and (opset <= DEFAULT_OPSET or runtime_has(opset)):
        return
    newest = DEFAULT_OPSET
    while runtime_has(newest + 1):
        newest += 1
    raise PbconvError(
        f"--opset must be from {OLDEST_OPSET} to {newest}, the newest that the installed "
        f"ONNX Runtime runs, but is {opset}"
    )


def runtime_has(opset: int) -> bool:
    """ONNX Runtime does not say which opsets it has, so it is given a model."""
    runtime = extras.require("onnxruntime", package="onnxruntime", extra="onnx")
    model = empty_model(opset)
    model.graph.input.append(described("x", FLOAT32, ()))
    model.graph.node.add(op_type="Identity", input=["x"], output=["y"])
    model.graph.output.append(described("y", FLOAT32, ()))
    try:
        runtime.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception:  # Its errors have no class in common.
        return False
    return opset in onnx_library.opsets_with([("Identity", [], [])])[0]


def fit_to_opset(out: Tape) -> None:
    if out.opset < 12:
        out.rewrite(_in_opset_11)
    drop_unread(out.body)
    if out.opset >= DEFAULT_OPSET:
        return
    usages = {step: _usage(step) for body in out.body.nested() for step in body.steps}
    distinct = list(set(usages.values()))
    having, refusals = dict(zip(distinct, onnx_library.opsets_with(distinct))), []
    for step, usage in usages.items():
        least = max(_first_form(step), out.opset)
        needed = next((opset for opset in having[usage] if opset >= least), out.opset)
        if needed > out.opset:
            reason = f"it needs ONNX's {step.op} as it is from opset {needed} on; raise --opset"
            refusals.append(Refusal(step.node, reason, step.node.name))
        else:
            _to_older_form(step, out)
    if refusals:
        raise Refused(refusals)


def _in_opset_11(step: Step) -> OnnxValue | None:
    if not (x := step.inputs[0]):
        return None
    if step.op in _STRICT:
        return x.tape.op(_STRICT[step.op], step.inputs) | x.equals(step.input(1))
    if step.op == "Clip" and x.dtype is FLOAT64:  # ONNX Runtime has no kernel for it.
        return tensors.minimum(tensors.maximum(x, step.input(1)), step.input(2))
    if step.op in ("Max", "Min", "Clip") and x.dtype.is_integer:
        for op, y in zip(["Max", "Min"] if step.op == "Clip" else [step.op], step.inputs[1:]):
            assert y
            x = tensors.where(x > y if op == "Max" else x < y, x, y)
        return x
    return None


def _to_older_form(step: Step, out: Tape) -> None:
    attr, since = _ONCE_ATTRS.get(step.op, ("", 0))
    if out.opset < since and len(step.inputs) > 1:
        values = step.input(1).array
        assert values is not None
        step.inputs, step.attrs = step.inputs[:1], {**step.attrs, attr: tuple(values.tolist())}
    elif step.op == "Resize" and out.opset < 13:
        step.inputs = [x or out.array([], FLOAT32) for x in step.inputs]


def _first_form(step: Step) -> int:
    """The first opset that has the step's attrs and inputs, whatever their types."""
    if step.op in _ONCE_ATTRS and any(x and x.array is None for x in step.inputs[1:]):
        return _ONCE_ATTRS[step.op][1]
    if step.op == "ScatterElements" and "reduction" in step.attrs:
        return 16 if step.attrs["reduction"] in ("add", "mul") else 18
    return OLDEST_OPSET


def _usage(step: Step) -> onnx_library.Usage:
    inputs = step.inputs[:1] if step.op in _ONCE_ATTRS else step.inputs
    types = tuple(_type_name(x) if x else None for x in inputs)
    return step.op, types, tuple(map(_type_name, step.outputs))


def _type_name(x: OnnxValue) -> str:
    name = {"float32": "float", "float64": "double"}.get(x.dtype.name, x.dtype.name)
    return f"seq(tensor({name}))" if x.is_sequence else f"tensor({name})"
