"""Ways out for whole kinds of ops: a wider type, or looking up where each element goes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.decompose.driver import decomposition
from pbconv.graph import Node
from pbconv.kernel import registry
from pbconv.kernel.binding import evaluate
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import Builder, Declined, Value, require
from pbconv.schema import opdefs

_MOST_LOOKED_UP = 2**22
_WIDER = {
    **dict.fromkeys((dtypes.FLOAT16, dtypes.BFLOAT16), dtypes.FLOAT32),
    **dict.fromkeys((dtypes.BOOL, dtypes.INT8, dtypes.INT16), dtypes.INT32),
    **dict.fromkeys((dtypes.UINT8, dtypes.UINT16), dtypes.INT32),
    dtypes.UINT32: dtypes.INT64,
}
_BITS = dict.fromkeys((dtypes.FLOAT64, dtypes.UINT64, dtypes.COMPLEX64), dtypes.INT64)
_MOVING_BITS = {"SelectV2": (1, 2), "PadV2": (0, 2), "TensorScatterUpdate": (0, 2)}
# Their results depend on the type's width or range, and not only on the values.
_OF_THEIR_TYPE = frozenset(
    {
        *("Cast", "Bitcast", "LeftShift", "RightShift", "PopulationCount", "NextAfter"),
        *("UnsortedSegmentMax", "UnsortedSegmentMin", "SegmentMaxV2", "SegmentMinV2"),
        *("Dilation2D", "DecodeRaw", "AsString", "SegmentMean", "EuclideanNorm", "Range"),
    }
)
# By op, the inputs whose elements are only moved, where `@op` does not say.
_ALSO_MOVING = {
    **dict.fromkeys(("Diag", "DiagPart", "ExtractVolumePatches"), (0,)),
    **dict.fromkeys(("MatrixDiagV3", "TensorStridedSliceUpdate"), (0, 4)),
    "MatrixDiagPartV3": (0, 2),
    "MatrixSetDiagV3": (0, 1),
    "StridedSliceGrad": (4,),
}


def result_of(node: Node, arrays: Sequence[Array]) -> Array:
    """What the node's kernel gives for other inputs."""
    op = registry.find(node.op)
    assert op
    try:
        return evaluate(op, node, list(map(Fact.of, arrays)), arrays)[0]
    except PbconvError as error:
        raise Declined(str(error)) from None


def _flat(inputs: Sequence[Any]) -> list[Value]:
    return [x for item in inputs for x in (item if isinstance(item, list) else [item])]


@decomposition()
def in_a_wider_type(b: Builder, *inputs: Value, node: Node, results: Sequence[Fact]) -> list[Value]:
    """Narrow floats are rounded once, at the end, and narrow integers wrap around as before."""
    op_def, op = opdefs.get(node.op), registry.find(node.op)
    require(op and not op_def.stateful and not any(node.function_refs()), "")
    require(node.op not in _OF_THEIR_TYPE and "Quantize" not in node.op, "")
    require(all(fact.dtype and fact.dtype.kind != "handle" for fact in results), "")
    values = _flat(inputs)
    require(all(x.dtype.kind != "handle" for x in values), "")
    if node.op in ("Cumsum", "Cumprod"):
        require(not values[0].dtype.is_narrow_float, "")
    if node.op in ("Max", "Min") and values[0].dtype.is_integer:
        require(0 not in values[0].dims, "")
    args = opdefs.spread(op_def.inputs, node.attrs)
    wider = {arg.type_attr: _WIDER.get(x.dtype) for arg, x in zip(args, values) if arg.type_attr}
    wider = {name: dtype for name, dtype in wider.items() if dtype}
    require(wider, "")
    require(
        all(dtype in (op_def.attrs[name].allowed or [dtype]) for name, dtype in wider.items()), ""
    )
    widened = [x.astype(wider.get(arg.type_attr) or x.dtype) for arg, x in zip(args, values)]
    made = b.add(node.replace(name=f"{node.name}/wide", attrs={**node.attrs, **wider}), widened)
    return [x.astype(fact.dtype or x.dtype) for x, fact in zip(made, results)]


@decomposition()
def as_vectors(b: Builder, *inputs: Value, node: Node, results: Sequence[Fact]) -> Value:
    """An elementwise op on operands of one shape and one axis."""
    op, values = registry.find(node.op), _flat(inputs)
    require(op and (op.elementwise or node.op in ("Equal", "NotEqual")) and len(results) == 1, "")
    require(len(values) > 1 and node.attrs.get("incompatible_shape_error", True), "")
    dims = np.broadcast_shapes(*(x.dims for x in values))
    require(any(x.dims != dims for x in values) or len(dims) > 1, "")
    vectors = [x.broadcast_to(dims).reshape([math.prod(dims)]) for x in values]
    return b.add(node.replace(name=f"{node.name}/flat"), vectors)[0].reshape(dims)


@decomposition()
def as_bits(b: Builder, *inputs: Value, node: Node, results: Sequence[Fact]) -> list[Value]:
    """An op that only moves elements can move them as integers of the same size."""
    op, op_def = registry.find(node.op), opdefs.get(node.op)
    moves = _MOVING_BITS.get(node.op) or (op.moves if op else ())
    require(moves and results and results[0].dtype in _BITS, "")
    dtype = results[0].dtype
    assert dtype
    args = opdefs.spread(op_def.inputs, node.attrs)
    values = [
        b.Bitcast(x, type=_BITS[dtype]) if op_def.inputs.index(arg) in moves else x
        for arg, x in zip(args, _flat(inputs))
    ]
    attrs = {**node.attrs, op_def.inputs[moves[0]].type_attr: _BITS[dtype]}
    made = b.add(node.replace(name=f"{node.name}/bits", attrs=attrs), values)
    return [b.Bitcast(x, type=dtype) for x in made]


@decomposition()
def by_looking_up(b: Builder, *inputs: Value, node: Node, results: Sequence[Fact]) -> Value:
    """Run an op that only moves elements on their numbers, and gather by the result."""
    op, op_def = registry.find(node.op), opdefs.get(node.op)
    moves = _ALSO_MOVING.get(node.op) or (op.moves if op else ())
    require(moves and op_def.gives_one and node.op not in ("GatherV2", "Reshape", "ConcatV2"), "")
    require(shapes.is_static(results[0].shape), "")
    require((shapes.size(results[0].shape) or 0) <= _MOST_LOOKED_UP, "")
    args = opdefs.spread(op_def.inputs, node.attrs)
    arrays, sources, count = [], [], 1
    for arg, x in zip(args, _flat(inputs)):
        if op_def.inputs.index(arg) in moves:
            require(x.dtype.kind not in ("handle", "string"), "")
            size = math.prod(x.dims)
            require(size <= _MOST_LOOKED_UP, "")
            arrays.append(np.arange(count, count + size, dtype=np.int32).reshape(x.dims))
            sources.append(x.reshape([size]))
            count += size
        elif x.constant is None:
            raise Declined(f"its input {arg.name} must be a constant")
        else:
            arrays.append(x.constant)
    places = result_of(node.replace(dtypes=(dtypes.INT32,)), arrays)
    if places.all():
        places = places - 1
    else:
        sources.insert(0, b.constant([0], sources[0].dtype))
    return b.concat(sources, 0).take(places.reshape(-1)).reshape(places.shape)
