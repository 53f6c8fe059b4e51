"""ONNX's own checks of a model, and the names of the sizes that it leaves open."""

from __future__ import annotations

from collections.abc import Mapping

import onnx

from pbconv.base.errors import UnsupportedError, printable
from pbconv.exporters.onnx.encoding import described
from pbconv.exporters.onnx.tape import OnnxValue

_AXIS_NAMES = {2: ("batch", "length"), 3: ("batch", "length", "features")}
_IMAGE_AXES = ("batch", "height", "width", "channels")
# An output's size is named after an input's if it follows it at both of these sizes.
_PROBES = (1009, 1_000_003)
_Followed = dict[tuple[int, int | None], str]
"""By output and axis, the name of the input's size that it has. None for an axis: it has a rank."""
_UNKNOWN, _OTHER = "?", ""


def finish(model: onnx.ModelProto, weights: Mapping[str, OnnxValue], channels_first: bool) -> None:
    """Name the open sizes, and check the model. Its weights are only declared for that."""
    _name_inputs(model.graph, channels_first)
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    bare.graph.input.extend(described(name, x.dtype, x.shape) for name, x in weights.items())
    _name_outputs(model.graph, bare)
    del bare.graph.output[:]
    bare.graph.output.extend(model.graph.output)
    try:
        onnx.checker.check_model(bare.SerializeToString(), True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        reason = printable(str(error).strip().splitlines()[0])
        raise UnsupportedError(f"ONNX's checker refuses what pbconv made: {reason}") from None


def _dims(end: onnx.ValueInfoProto) -> list[onnx.TensorShapeProto.Dimension]:
    return list(end.type.tensor_type.shape.dim)


def _name_inputs(graph: onnx.GraphProto, channels_first: bool) -> None:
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


def _name_outputs(graph: onnx.GraphProto, bare: onnx.ModelProto) -> None:
    open_sizes = [dim.dim_param for end in graph.input for dim in _dims(end) if dim.dim_param]
    if all(_is_sized(end) for end in graph.output):
        return
    found = [_followed(bare, size, are_alike=False) for size in _PROBES]
    if len(open_sizes) > 1:
        # Inference may have stopped at inputs whose sizes must be equal.
        alike = [_followed(bare, size, are_alike=True) for size in _PROBES]
        for own, shared in zip(found, alike):
            own |= {key: name for key, name in shared.items() if own.get(key, _UNKNOWN) == _UNKNOWN}
    for at, end in enumerate(graph.output):
        shape = end.type.tensor_type.shape
        if not end.type.tensor_type.HasField("shape"):
            if (at, None) not in found[0]:
                reason = f"ONNX needs the rank of each output, and that of {end.name} is not known"
                raise UnsupportedError(printable(reason))
            shape.SetInParent()
            while (at, len(shape.dim)) in found[0]:
                shape.dim.add()
        for axis, dim in enumerate(shape.dim):
            if not dim.HasField("dim_value"):
                small, large = (names.get((at, axis)) for names in found)
                is_named = small == large and small in open_sizes
                dim.dim_param = small if small and is_named else f"{end.name}_size_{axis}"


def _is_sized(end: onnx.ValueInfoProto) -> bool:
    has_rank = end.type.tensor_type.HasField("shape")
    return has_rank and all(dim.HasField("dim_value") for dim in _dims(end))


def _followed(bare: onnx.ModelProto, size: int, are_alike: bool) -> _Followed:
    """Infer shapes with a number near `size` for each open one, and see where the numbers end up.

    are_alike: whether all inputs get the same number on the same axis.
    """
    probe = onnx.ModelProto()
    probe.CopyFrom(bare)
    names: dict[int, str] = {}
    for end in probe.graph.input:
        for axis, dim in enumerate(_dims(end)):
            if dim.dim_param:
                number = size + 4 * (axis if are_alike else len(names))
                names.setdefault(number, dim.dim_param)
                dim.dim_value = number
    for end in probe.graph.output:
        end.type.tensor_type.ClearField("shape")
    # With values followed through shape arithmetic, and without stopping at an error.
    inferred = onnx.shape_inference.infer_shapes(probe, False, False, True)
    found: _Followed = {}
    for at, end in enumerate(inferred.graph.output):
        if end.type.tensor_type.HasField("shape"):
            found[at, None] = _OTHER
        for axis, dim in enumerate(_dims(end)):
            found[at, axis] = names.get(dim.dim_value, _OTHER) if dim.dim_value else _UNKNOWN
    return found
