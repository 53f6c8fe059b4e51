"""Ops that make tensors or move their elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base import limits
from pbconv.graph import Node, Tensor
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.operands import Operand, counting
from pbconv.loading.stablehlo.sizes import Size, are_known, items, reshaped, same
from pbconv.loading.stablehlo.table import Op, translation
from pbconv.rewrite.builder import require
from pbconv.rewrite.editor import as_constant


def given_sizes(b: Draft, op: Op, shape: Operand | None) -> list[Size]:
    """The result's sizes, of which `shape` gives the dynamic ones."""
    if shape is None or None not in op.shape:
        return list(op.shape)
    given = items(b, shape.dense())
    return [size if known is None else known for known, size in zip(op.shape, given)]


@translation("constant", "arith.constant", "chlo.constant")
def constant(b: Draft, op: Op) -> Any:
    tensor = op.attrs["value"]
    require(isinstance(tensor, Tensor), "it is no tensor")
    require(tensor.fault() is None, "its values were elided when it was printed")
    if len(values := tensor.stored_values()) == 1:
        return Operand.of(b.constant(values[0], tensor.dtype), tensor.shape, ())
    limits.check_tensor(tensor.shape, tensor.dtype.itemsize)
    return b.add(as_constant(Node("", ""), tensor), [])[0]


@translation("iota", "dynamic_iota")
def iota(b: Draft, op: Op, shape: Operand | None = None) -> Operand:
    indices = counting(b, op.attrs["iota_dimension"], given_sizes(b, op, shape))
    return indices.holding(indices.value.astype(op.dtype))


@translation("get_dimension_size")
def dimension_size(b: Draft, op: Op, x: Operand) -> Any:
    return b.constant(x.size(op.attrs["dimension"]))


@translation("broadcast")
def broadcast(b: Draft, op: Op, x: Operand) -> Operand:
    leading = op.ints("broadcast_sizes")
    return x.placed(range(len(leading), len(op.shape)), [*leading, *x.known_sizes])


@translation("broadcast_in_dim", "dynamic_broadcast_in_dim")
def broadcast_in_dim(b: Draft, op: Op, x: Operand, shape: Operand | None = None) -> Any:
    places, sizes = op.ints("broadcast_dimensions"), given_sizes(b, op, shape)
    if op.walk.is_from_jax or None not in x.shape:
        return x.placed(places, sizes)
    # A dynamic size may turn out to be 1.
    axes = [places.index(at) if at in places else None for at in range(len(sizes))]
    return x.picked(axes).dense().broadcast_to(sizes)


@translation("transpose")
def transpose(b: Draft, op: Op, x: Operand) -> Operand:
    return x.picked(op.ints("permutation"))


@translation("reshape", "dynamic_reshape")
def reshape(b: Draft, op: Op, x: Operand, shape: Operand | None = None) -> Operand:
    return with_sizes(x, given_sizes(b, op, shape))


def with_sizes(x: Operand, sizes: Sequence[Size]) -> Operand:
    old = [axis for axis in range(x.rank) if x.known_sizes[axis] != 1]
    new = [axis for axis, size in enumerate(sizes) if size != 1]
    pairs = [(x.known_sizes[before], sizes[after]) for before, after in zip(old, new)]
    unsure = [pair for pair in pairs if not same(*pair)]
    # With the other sizes equal and not zero, one dynamic size can only stay as it is.
    is_forced = len(unsure) == 1 and not any(map(are_known, unsure[0])) and 0 not in sizes
    if len(old) == len(new) and (not unsure or is_forced):
        places = dict(zip(old, new))
        return x.placed([places.get(axis) for axis in range(x.rank)], sizes)
    if not x.stored:
        return Operand.of(x.laid_out(()), sizes, ())
    whole = x.filled()
    value = whole.value if whole.stored == sorted(whole.stored) else whole.dense()
    return Operand.of(reshaped(value, sizes), sizes)


@translation("reverse")
def reverse(b: Draft, op: Op, x: Operand) -> Operand:
    return flipped(b, x, op.ints("dimensions"))


def flipped(b: Draft, x: Operand, axes: Sequence[int]) -> Operand:
    places = [place for place, axis in enumerate(x.layout) if axis in axes]
    return x.holding(b.ReverseV2(x.value, places)) if places else x


@translation("concatenate")
def concatenate(b: Draft, op: Op, *parts: Operand) -> Operand:
    return joined(b, parts, op.attrs["dimension"])


def joined(b: Draft, parts: Sequence[Operand], axis: int) -> Operand:
    """Parts that share a layout keep it."""
    parts = [x for x in parts if x.shape[axis] != 0] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if all(x.shape == (1,) for x in parts):  # As JAX makes every dynamic shape.
        return Operand.of(b.Pack([x.laid_out(()) for x in parts]))
    sizes = [None if at == axis else size for at, size in enumerate(parts[0].known_sizes)]
    layout = parts[0].layout
    is_full = len(parts[0].stored) == sum(size != 1 for size in parts[0].known_sizes)
    if is_full and axis in layout and all(x.layout == layout for x in parts):
        return Operand.of(b.concat([x.value for x in parts], layout.index(axis)), sizes, layout)
    return Operand.of(b.concat([x.dense() for x in parts], axis), sizes)


@translation("tuple")
def pack(b: Draft, op: Op, *members: Any) -> Any:
    return members


@translation("get_tuple_element")
def unpack(b: Draft, op: Op, members: Any) -> Any:
    return members[op.attrs["index"]]


@translation("optimization_barrier", "copy", "sdy.sharding_constraint", "sdy.reshard")
@translation("@Sharding", "@LayoutConstraint", "@annotate_device_placement")
def without_hint(b: Draft, op: Op, *operands: Any) -> Any:
    return list(operands)
