"""Ops that move elements. A bad index is clamped, or its update dropped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.decompose.array.slicing import bounds_of, sliced_axes
from pbconv.exporters.stablehlo.elementwise import keeping_nan
from pbconv.exporters.stablehlo.tape import HLO, NUMBERS, REALS, HloValue, Tape, axes
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, Vector

_SCATTERS = {"Add": "add", "Max": "maximum", "Min": "minimum"}


@HLO.lowering("Reshape", "Squeeze", "ExpandDims")
def reshape(out: Tape, x: HloValue, *, results: Sequence[Fact]) -> HloValue:
    return out.reshape(x, results[0].shape)


@HLO.lowering("BroadcastTo")
def broadcast(out: Tape, x: HloValue, *, results: Sequence[Fact]) -> HloValue:
    assert shapes.is_static(results[0].shape)
    return out.broadcast(x, results[0].shape)


@HLO.lowering("Range")
def arange(
    out: Tape, start: HloValue, _: Fact, delta: HloValue, *, results: Sequence[Fact]
) -> HloValue:
    assert shapes.is_static(results[0].shape)
    steps = out.arithmetic("multiply", out.iota(start.dtype, results[0].shape, 0), delta)
    return out.arithmetic("add", steps, start)


@HLO.lowering("Transpose")
def transpose(out: Tape, x: HloValue, order: Vector, *, results: Sequence[Fact]) -> HloValue:
    permutation = axes(axis % x.rank for axis in order)
    return out.op("transpose", [x], shape=results[0].shape, permutation=permutation)


@HLO.lowering("ConcatV2")
def concat(out: Tape, values: list[HloValue], axis: Ints, *, results: Sequence[Fact]) -> HloValue:
    dimension = f"{axis[0] % values[0].rank} : i64"
    return out.op("concatenate", values, shape=results[0].shape, dimension=dimension)


@HLO.lowering("ReverseV2")
def reverse(out: Tape, x: HloValue, chosen: Vector) -> HloValue:
    if not chosen or not x.rank:
        return x
    return out.op("reverse", [x], dimensions=axes(axis % x.rank for axis in chosen))


@HLO.lowering("PadV2")
def pad(out: Tape, x: HloValue, paddings: Array, value: HloValue) -> HloValue:
    return out.pad(x, value, paddings.tolist())


@HLO.lowering("StridedSlice")
def strided_slice(
    out: Tape,
    x: HloValue,
    begin: Vector,
    end: Vector,
    strides: Vector,
    *,
    node: Node,
    results: Sequence[Fact],
) -> HloValue:
    spans = [range(size) for size in x.shape]
    for kind, place, axis in sliced_axes(x.rank, len(begin), node):
        if kind == "shrink":
            spans[axis] = spans[axis][begin[place] :][:1]
        elif kind == "range":
            spans[axis] = spans[axis][
                bounds_of(node, place, begin[place], end[place], strides[place])
            ]
    rising = out.slice(x, [span if span.step > 0 else span[::-1] for span in spans])
    falling = tuple(axis for axis, span in enumerate(spans) if span.step < 0)
    return out.reshape(reverse(out, rising, falling), results[0].shape)


def _scalars(out: Tape, vector: HloValue) -> list[HloValue]:
    return [
        out.reshape(out.slice(vector, [range(at, at + 1)]), ()) for at in range(vector.shape[0])
    ]


@HLO.lowering("Slice", when=lambda x, begin: not begin.constant)
@HLO.lowering("XlaDynamicSlice")
def dynamic_slice(out: Tape, x: HloValue, begin: HloValue, *, results: Sequence[Fact]) -> HloValue:
    shape = results[0].shape
    assert shapes.is_static(shape)
    return out.op("dynamic_slice", [x, *_scalars(out, begin)], shape=shape, slice_sizes=axes(shape))


@HLO.lowering("XlaDynamicUpdateSlice")
def dynamic_update(out: Tape, x: HloValue, update: HloValue, begin: HloValue) -> HloValue:
    return out.op("dynamic_update_slice", [x, update, *_scalars(out, begin)])


def dimension_numbers(kind: str, **fields: int | Sequence[int]) -> str:
    """An attr such as `#stablehlo.gather<...>`, without its empty lists."""
    parts = [
        f"{name} = {value if isinstance(value, int) else list(value)}"
        for name, value in fields.items()
        if isinstance(value, int) or len(value)
    ]
    return f"#stablehlo.{kind}<{', '.join(parts)}>"


def gathered(
    out: Tape, x: HloValue, indices: HloValue, sizes: Sequence[int], result: Fact, **numbers: Any
) -> HloValue:
    if 0 in x.shape:
        return out.number(0, x.dtype, out.new(x.dtype, result.shape).shape)
    return out.op(
        "gather",
        [x, indices],
        shape=result.shape,
        dimension_numbers=dimension_numbers("gather", **numbers),
        slice_sizes=axes(sizes),
    )


@HLO.lowering("GatherV2", when=lambda *, batch_dims: not batch_dims)
def gather(
    out: Tape, x: HloValue, indices: HloValue, axis: int, *, results: Sequence[Fact]
) -> HloValue:
    axis %= x.rank
    return gathered(
        out,
        x,
        indices,
        [*x.shape[:axis], 1, *x.shape[axis + 1 :]],
        results[0],
        offset_dims=[*range(axis), *range(axis + indices.rank, x.rank + indices.rank - 1)],
        collapsed_slice_dims=[axis],
        start_index_map=[axis],
        index_vector_dim=indices.rank,
    )


def _is_plain_scatter(x: Fact, indices: Fact, *, bad_indices_policy: str) -> bool:
    return len(indices.shape or ()) > 1 and bad_indices_policy != "IGNORE"


def _is_single(x: Fact, indices: Fact, *, bad_indices_policy: str) -> bool:
    """Of updates to one place, XLA does not say which wins."""
    is_plain = _is_plain_scatter(x, indices, bad_indices_policy=bad_indices_policy)
    return is_plain and shapes.size((indices.shape or ())[:-1]) == 1


@HLO.lowering("TensorScatterUpdate", when=_is_single)
def update_one(out: Tape, x: HloValue, indices: HloValue, updates: HloValue) -> HloValue:
    depth = indices.shape[-1]
    starts = _scalars(out, out.reshape(indices, (depth,)))
    starts += [out.number(0, indices.dtype)] * (x.rank - depth)
    block = out.reshape(updates, (1,) * depth + x.shape[depth:])
    return out.op("dynamic_update_slice", [x, block, *starts])


@HLO.lowering("TensorScatterAdd", types=NUMBERS, when=_is_plain_scatter)
@HLO.lowering("TensorScatterMax", "TensorScatterMin", types=REALS, when=_is_plain_scatter)
def scatter(
    out: Tape, x: HloValue, indices: HloValue, updates: HloValue, *, node: Node
) -> HloValue:
    if 0 in updates.shape:
        return x
    depth = indices.shape[-1]
    numbers = dimension_numbers(
        "scatter",
        update_window_dims=range(indices.rank - 1, updates.rank),
        inserted_window_dims=range(depth),
        scatter_dims_to_operand_dims=range(depth),
        index_vector_dim=indices.rank - 1,
    )
    name = _SCATTERS[node.op.removeprefix("TensorScatter")]
    if name == "add" or x.dtype.kind != "float":
        combine = out.combiner(name, x.dtype)
    else:
        scalars = [HloValue("", x.dtype, ())] * 2
        combine = out.region(scalars, lambda inner, old, new: keeping_nan(inner, name, old, new))
    return out.op(
        "scatter", [x, indices, updates], regions=[combine], scatter_dimension_numbers=numbers
    )
