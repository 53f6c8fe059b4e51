"""The shapes that a file declares for its inputs and outputs, and ONNX's own check of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from pbconv.base import shapes
from pbconv.base.errors import UnsupportedError, printable
from pbconv.exporters.onnx.encoding import described
from pbconv.exporters.onnx.tape import OnnxValue
from pbconv.exporters.program import Program
from pbconv.formats import onnx_library
from pbconv.graph import Ref
from pbconv.proto import onnx_pb2 as onnx
from pbconv.schema.functions import Functions

Names = Sequence[int | str | None] | None


def dimension_names(program: Program) -> list[Names]:
    """For each input and then each output. ONNX Runtime takes sizes of one name to be equal."""
    main = program.main
    if not program.source or all(shapes.is_static(fact.shape) for fact in main.args):
        return [None] * (len(main.args) + len(main.results))
    from pbconv.infer.symbolic.dims import infer_dims

    args = main.function.args
    source = dataclasses.replace(program.source, args=args)
    given = {arg: program.dim_names.get(name, ()) for arg, name in zip(args, program.inputs)}
    dims = infer_dims(source, Functions(source.body.functions), main.args, names=given)
    return [dims.names(ref) for ref in (*map(Ref, args), *source.results)]


def finish(model: onnx.ModelProto, weights: Mapping[str, OnnxValue], names: list[Names]) -> None:
    """Name the dynamic dimensions, and check the model. Its weights are only declared for that."""
    graph, bare = model.graph, onnx.ModelProto()
    bare.CopyFrom(model)
    bare.graph.input.extend(described(name, x.dtype, x.shape) for name, x in weights.items())
    if not all(map(_has_rank, graph.output)):
        bare = onnx.ModelProto.FromString(onnx_library.with_shapes(bare.SerializeToString()))
        for end, inferred in zip(graph.output, bare.graph.output):
            if not _has_rank(inferred):
                reason = f"ONNX needs the rank of each output, and that of {end.name} is not known"
                raise UnsupportedError(printable(reason))
            end.CopyFrom(inferred)
    for end, found in zip((*graph.input, *graph.output), names):
        for axis, dim in enumerate(end.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value"):
                name = found[axis] if found else None
                dim.dim_param = name if isinstance(name, str) else f"{end.name}_size_{axis}"
    if complaint := onnx_library.complaint(bare.SerializeToString()):
        reason = printable(complaint.strip().splitlines()[0])
        raise UnsupportedError(f"ONNX's checker rejects the exported file: {reason}")


def _has_rank(end: onnx.ValueInfoProto) -> bool:
    return end.type.tensor_type.HasField("shape")
