"""ONNX's own checks of a model, and the names of the sizes that it leaves open."""

from __future__ import annotations

from collections.abc import Mapping

from pbconv.base.errors import UnsupportedError, printable
from pbconv.exporters.onnx.encoding import described
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.library import compiled, messages

_AXIS_NAMES = {2: ("batch", "length"), 3: ("batch", "length", "features")}
_IMAGE_AXES = ("batch", "height", "width", "channels")
# An output's size is named after an input's if it follows it at both of these sizes.
_PROBES = (1009, 1_000_003)


def finish(model: messages.ModelProto, weights: Mapping[str, Value], channels_first: bool) -> None:
    """Name the open sizes, and check the model. Its weights are only declared for that."""
    _name_inputs(model.graph, channels_first)
    bare = messages.ModelProto()
    bare.CopyFrom(model)
    bare.graph.input.extend(described(name, x.dtype, x.shape) for name, x in weights.items())
    _name_outputs(model.graph, bare)
    del bare.graph.output[:]
    bare.graph.output.extend(model.graph.output)
    try:
        compiled.checker.check_model(bare.SerializeToString(), True)
    except (compiled.checker.ValidationError, compiled.shape_inference.InferenceError) as error:
        reason = printable(str(error).strip().splitlines()[0])
        raise UnsupportedError(f"ONNX's checker refuses what pbconv made: {reason}") from None


def _dims(end: messages.ValueInfoProto) -> list[messages.TensorShapeProto.Dimension]:
    return list(end.type.tensor_type.shape.dim)


def _name_inputs(graph: messages.GraphProto, channels_first: bool) -> None:
    """No name is used twice: ONNX Runtime would take the sizes to be equal, and share memory."""
    taken = set()
    for end in graph.input:
        dims = _dims(end)
        names = _AXIS_NAMES.get(len(dims), ("batch",))
        if len(dims) == 4:
            names = tuple(_IMAGE_AXES[at] for at in ((0, 3, 1, 2) if channels_first else range(4)))
        for axis, dim in enumerate(dims):
            if not dim.HasField("dim_value"):
                name = names[axis] if axis < len(names) else f"size_{axis}"
                dim.dim_param = f"{end.name}_{name}" if name in taken else name
                taken.add(name)


def _name_outputs(graph: messages.GraphProto, bare: messages.ModelProto) -> None:
    is_open = any(dim.dim_param for end in graph.input for dim in _dims(end))
    has_ranks = all(end.type.tensor_type.HasField("shape") for end in graph.output)
    probed = [_probed(bare, size) for size in _PROBES] if is_open or not has_ranks else []
    for at, end in enumerate(graph.output):
        if not end.type.tensor_type.HasField("shape"):
            found = probed[0][at]
            if found is None:
                raise UnsupportedError(
                    printable(f"ONNX needs the rank of each output, and that of {end.name} is not known")
                )
            end.type.tensor_type.shape.SetInParent()
            end.type.tensor_type.shape.dim.extend(messages.TensorShapeProto.Dimension() for _ in found)
        for axis, dim in enumerate(_dims(end)):
            if not dim.HasField("dim_value"):
                follows = {(probe[at] or {}).get(axis) for probe in probed}
                name = follows.pop() if len(follows) == 1 else None
                dim.dim_param = name or f"{end.name}_size_{axis}"


def _probed(bare: messages.ModelProto, size: int) -> list[dict[int, str | None] | None]:
    """For each axis of each output, the input's open size that it has when those are large.

    All inputs get the same size on the same axis, since they are often added up.
    """
    probe = messages.ModelProto()
    probe.CopyFrom(bare)
    owners: dict[int, list[str]] = {}
    for end in probe.graph.input:
        for axis, dim in enumerate(_dims(end)):
            if dim.dim_param:
                owners.setdefault(size + 4 * axis, []).append(dim.dim_param)
                dim.dim_value = size + 4 * axis
    for end in probe.graph.output:
        end.type.tensor_type.ClearField("shape")
    # With values followed through shape arithmetic, and without stopping at an error.
    inferred = compiled.shape_inference.infer_shapes(probe.SerializeToString(), False, False, True)
    outputs = messages.ModelProto.FromString(inferred).graph.output
    names = {size: found[0] for size, found in owners.items() if len(found) == 1}
    return [
        {axis: names.get(dim.dim_value) for axis, dim in enumerate(_dims(end))}
        if end.type.tensor_type.HasField("shape")
        else None
        for end in outputs
    ]
