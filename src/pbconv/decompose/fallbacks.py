"""Decompositions that are tried on any op, after its own: in a wider type, a lower rank, ..."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.decompose.driver import decomposition
from pbconv.decompose.sizes import broadcast_sizes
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


def result_of(node: Node, arrays: Sequence[Array]) -> Array:
    """What the node's kernel gives for other inputs."""
    op = registry.find(node.op)
    assert op
    try:
        return evaluate(op, node, list(map(Fact.of, arrays)), arrays)[0]
    except PbconvError as error:
        raise Declined(str(error)) from None


def require_wide(x: Value) -> None:
    """For a decomposition of several steps: `in_a_wider_type` then rounds only once."""
    require(not x.dtype.is_narrow_float, f"{x.dtype} would be rounded at every step")


def _flat(inputs: Sequence[Any]) -> list[Value]:
    return [x for item in inputs for x in (item if isinstance(item, list) else [item])]


@decomposition(priority=3)
def in_a_wider_type(b: Builder, *inputs: Value, node: Node, results: Sequence[Fact]) -> list[Value]:
    """Narrow floats are rounded once, at the end, and narrow integers wrap around as before."""
    op_def, op = opdefs.get(node.op), registry.find(node.op)
    require(op and not op_def.stateful and not any(node.function_refs()), "it has state or calls")
    require(node.op not in _OF_THEIR_TYPE and "Quantize" not in node.op, "its type matters")
    values = _flat(inputs)
    facts = [*results, *(x.fact for x in values)]
    require(all(fact.dtype and fact.dtype.kind != "handle" for fact in facts), "it has handles")
    if node.op in ("Cumsum", "Cumprod"):
        require(not values[0].dtype.is_narrow_float, "TensorFlow rounds each of its steps")
    args = opdefs.spread(op_def.inputs, node.attrs)
    wider = {arg.type_attr: _WIDER.get(x.dtype) for arg, x in zip(args, values) if arg.type_attr}
    wider = {name: dtype for name, dtype in wider.items() if dtype}
    require(wider, "there is no wider type")
    for name, dtype in wider.items():
        require(dtype in (op_def.attrs[name].allowed or [dtype]), f"it does not take {dtype}")
    widened = [x.astype(wider.get(arg.type_attr) or x.dtype) for arg, x in zip(args, values)]
    made = b.add(node.replace(name=f"{node.name}/wide", attrs={**node.attrs, **wider}), widened)
    if node.op in ("Max", "Min") and values[0].dtype.is_integer:  # Over no elements.
        span = np.iinfo(values[0].dtype.numpy)
        made = [b.Maximum(made[0], span.min) if node.op == "Max" else b.Minimum(made[0], span.max)]
    return [x.astype(fact.dtype or x.dtype) for x, fact in zip(made, results)]


@decomposition(priority=2)
def as_vectors(b: Builder, *inputs: Value, node: Node, results: Sequence[Fact]) -> Value:
    """An elementwise op of high rank, on operands that are broadcast and flattened."""
    op, values = registry.find(node.op), _flat(inputs)
    is_elementwise = op and (op.elementwise or node.op in ("Equal", "NotEqual"))
    require(is_elementwise and len(results) == 1 and len(values) > 1, "it does not broadcast")
    require(node.attrs.get("incompatible_shape_error", True), "its shapes need not fit")
    require(max(x.rank for x in values) > 1, "its operands are vectors already")
    tensors = [x for x in values if x.rank]
    sizes = broadcast_sizes(b, *(x.sizes for x in tensors))

    def flat(x: Value) -> Value:
        return (x.broadcast_to(sizes) if len(tensors) > 1 else x).reshape([math.prod(sizes)])

    vectors = [flat(x) if x.rank else x for x in values]
    return b.add(node.replace(name=f"{node.name}/flat"), vectors)[0].reshape(sizes)


@decomposition(priority=1)
def as_bits(b: Builder, *inputs: Value, node: Node, results: Sequence[Fact]) -> list[Value]:
    """An op that only moves elements can move them as integers of the same size."""
    op, op_def = registry.find(node.op), opdefs.get(node.op)
    moves = _MOVING_BITS.get(node.op) or (op.moves if op else ())
    require(
        moves and results and results[0].dtype in _BITS, "it does not just move 64-bit elements"
    )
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
    moves = op.moves if op else ()
    require(moves and op_def.gives_one, "it does not just move elements")
    require(node.op not in ("GatherV2", "Reshape", "ConcatV2"), "a lookup needs this very op")
    require(shapes.is_static(results[0].shape), "its result has dynamic dimensions")
    require((shapes.size(results[0].shape) or 0) <= _MOST_LOOKED_UP, "its result is too large")
    args = opdefs.spread(op_def.inputs, node.attrs)
    arrays, sources, count = [], [], 1
    for arg, x in zip(args, _flat(inputs)):
        if op_def.inputs.index(arg) in moves:
            require(x.dtype.kind not in ("handle", "string"), f"its elements are {x.dtype}")
            size = math.prod(x.dims)
            require(size <= _MOST_LOOKED_UP, "its input is too large")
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
