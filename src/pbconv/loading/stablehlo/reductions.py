"""Reductions. A body that TensorFlow has no op for is applied to whole slices at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import BOOL, INT32, DType
from pbconv.formats.mlir.operations import Region
from pbconv.loading.stablehlo.draft import Draft, number
from pbconv.loading.stablehlo.elementwise import converted, range_of, widened
from pbconv.loading.stablehlo.operands import Operand, mapped
from pbconv.loading.stablehlo.shaping import with_sizes
from pbconv.loading.stablehlo.sizes import are_known, product
from pbconv.loading.stablehlo.table import Op, Pointwise, dtype_of, translation
from pbconv.rewrite.builder import Value

_OF_NUMBERS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}
_OF_BOOLS = {"add": "Any", "or": "Any", "maximum": "Any"}
_OF_BOOLS |= {"multiply": "All", "and": "All", "minimum": "All"}
_MOST_IN_TURN = 16


def reduction_of(body: Region) -> str | None:
    """TensorFlow's reduction with this body, if there is one."""
    if len(body.operations) != 2 or len(body.arguments) != 2:
        return None
    op, end = body.operations
    if {use.name for use in op.operands} != {arg.name for arg in body.arguments}:
        return None
    if end.operands[0].name != op.results[0][0]:
        return None
    dtype, name = dtype_of(body.arguments[0].type), op.name.partition(".")[2]
    if dtype.kind == "complex" and name in ("maximum", "minimum"):
        return None
    return (_OF_BOOLS if dtype is BOOL else _OF_NUMBERS).get(name)


def is_identity(reduction: str | None, value: Value) -> bool:
    dtype = value.dtype
    least, most = -np.inf, np.inf
    if dtype.is_integer:
        least, most = range_of(dtype)
    identities = {"Sum": 0, "Prod": 1, "Any": 0, "All": 1, "Max": least, "Min": most}
    return reduction in identities and number(value) == identities[reduction]


def in_body_types(b: Draft, body: Region, operands: Sequence[Operand]) -> list[Operand]:
    """A body may compute in wider types than its op's operands have."""
    types = [dtype_of(arg.type) for arg in body.arguments]
    return [x.holding(converted(b, x.value, dtype)) for x, dtype in zip(operands, types)]


def reduced(b: Draft, reduction: str, x: Operand, axes: Sequence[int]) -> Operand:
    """The value keeps its axes, so a mean can meet what it is the mean of without a reshape."""
    x = x if all(axis in x.layout or x.shape[axis] == 1 for axis in axes) else x.filled()
    value, places = x.value, [place for place, axis in enumerate(x.layout) if axis in axes]
    if places:
        wide = widened(value) if reduction in ("Sum", "Prod") else value
        value = b.op(reduction, wide, places, keep_dims=True).astype(value.dtype)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    layout = tuple(kept.index(axis) if axis in kept else None for axis in x.layout)
    return Operand.of(value, [x.known_sizes[axis] for axis in kept], layout)


def folded(
    b: Draft, combine: Pointwise, stacks: Sequence[Value], initial: Sequence[Value]
) -> list[Value]:
    """Reduce along the first axis, in order. A long one is halved by pairs of neighbours."""
    sizes, count = stacks[0].sizes[1:], stacks[0].size(0)

    def whole(values: Sequence[Value], *leading: int) -> list[Value]:
        return [x.broadcast_to([*leading, *sizes]) for x in values]

    if not are_known(count):
        states = [b.refined(x, stacks[0].shape[1:]) for x in whole(initial)]
        return b.repeat(
            count, lambda at, *state: whole(combine(*state, *(x.take(at) for x in stacks))), *states
        )
    while count > _MOST_IN_TURN:
        evens, odds = ([x[start : count // 2 * 2 : 2] for x in stacks] for start in (0, 1))
        pairs = whole(combine(*evens, *odds), count // 2)
        stacks = [b.concat([new, x[-1:]], 0) if count % 2 else new for new, x in zip(pairs, stacks)]
        count -= count // 2
    for at in range(count):
        initial = combine(*initial, *(x[at] for x in stacks))
    return whole(initial)


def reduced_by(
    b: Draft,
    op: Op,
    body: Region,
    inputs: Sequence[Operand],
    initial: Sequence[Operand],
    axes: Sequence[int],
) -> list[Any]:
    if reduction := reduction_of(body):
        total = reduced(b, reduction, inputs[0], axes)
        if is_identity(reduction, initial[0].dense()):
            return [total]
        return [mapped(lambda *pair: op.pointwise(body)(*pair)[0], initial[0], total)]
    kept = [axis for axis in range(inputs[0].rank) if axis not in axes]
    sizes = [product([inputs[0].size(axis) for axis in axes]), *map(inputs[0].size, kept)]
    stacks = [with_sizes(x.picked([*axes, *kept]), sizes).dense() for x in inputs]
    results = folded(b, op.pointwise(body), stacks, [x.dense() for x in initial])
    return [Operand.of(x, sizes[1:]) for x in results]


@translation("reduce")
def reduce(b: Draft, op: Op, *operands: Operand) -> list[Any]:
    (body,), axes = op.regions, sorted(op.ints("dimensions"))
    typed, count = in_body_types(b, body, operands), len(op.results)
    inputs, initial = typed[:count], typed[count:]
    if count == 2 and len(axes) == 1 and (found := _arg_extreme(b, op, inputs, initial, axes[0])):
        return found
    return reduced_by(b, op, body, inputs, initial, axes)


def _arg_extreme(
    b: Draft, op: Op, inputs: Sequence[Operand], initial: Sequence[Operand], axis: int
) -> list[Operand]:
    """JAX's argmax or argmin, if the op is one. Unlike TensorFlow's, it takes the first NaN."""
    x, indices = inputs
    dtype = x.value.dtype
    if dtype.kind not in ("float", "int", "uint") or x.shape[axis] in (0, 1):
        return []
    if not _counts(b, indices, axis) or number(initial[1].dense()) != 0:
        return []
    for reduction in ("Max", "Min"):
        if is_identity(reduction, initial[0].dense()) and _chooses(b, op, reduction, dtype):
            x = x.filled()
            place = x.layout.index(axis)
            found = b.op(f"Arg{reduction}", x.value, place, output_type=INT32)
            if dtype.kind == "float":
                nans = b.IsNan(x.value).astype(INT32)
                first = b.ArgMax(nans, place, output_type=INT32)
                found = b.where(b.Max(nans, [place]) > 0, first, found)
            best = reduced(b, reduction, x, [axis])
            layout = best.layout[:place] + best.layout[place + 1 :]
            return [best, Operand.of(found.astype(indices.value.dtype), best.known_sizes, layout)]
    return []


def _counts(b: Draft, indices: Operand, axis: int) -> bool:
    if indices.stored != [axis] or not indices.value.dtype.is_integer:
        return False
    value = indices.laid_out([axis])
    if (known := value.constant) is not None:
        return np.array_equal(known, np.arange(len(known)))
    is_wide = value.dtype.itemsize >= 4
    bounds = b.made_by(next(iter(b.made_by(value, "Cast")), value), "Range")
    return is_wide and list(map(number, bounds[::2])) == [0, 1]


def _chooses(b: Draft, op: Op, reduction: str, dtype: DType) -> bool:
    """Whether the body is JAX's. Equal nodes are made once, so it is built again and compared."""
    types = [dtype_of(arg.type) for arg in op.regions[0].arguments]
    x, i, y, j = args = b.unknowns(types)
    wins = (x > y if reduction == "Max" else x < y) | b.NotEqual(x, x)
    expected = b.where(wins, x, y), b.where(wins | (b.Equal(x, y) & (i < j)), i, j)
    return [v.ref for v in op.pointwise(op.regions[0])(*args)] == [v.ref for v in expected]


@translation("map")
def map_elements(b: Draft, op: Op, *operands: Operand) -> Value:
    (result,) = op.pointwise(op.regions[0])(*(x.dense() for x in operands))
    return result.broadcast_to(operands[0].sizes)


def _by_feature(op: Op, x: Operand, *vectors: Operand) -> list[Value]:
    axis = op.attrs["feature_index"]
    return [v.picked([0, *[None] * (x.rank - 1 - axis)]).dense() for v in vectors]


def _other_axes(op: Op, x: Operand) -> list[int]:
    return [axis for axis in range(x.rank) if axis != op.attrs["feature_index"]]


@translation("batch_norm_inference")
def batch_norm(b: Draft, op: Op, x: Operand, *vectors: Operand) -> Value:
    scale, offset, mean, variance = _by_feature(op, x, *vectors)
    return (x.dense() - mean) * (b.Rsqrt(variance + op.attrs["epsilon"]) * scale) + offset


@translation("batch_norm_training")
def batch_norm_training(b: Draft, op: Op, x: Operand, scale: Operand, offset: Operand) -> list[Any]:
    value, axes = x.dense(), _other_axes(op, x)
    variance = b.Mean(b.SquaredDifference(value, b.Mean(value, axes, keep_dims=True)), axes)
    moments = [Operand.of(b.Mean(value, axes)), Operand.of(variance)]
    return [batch_norm(b, op, x, scale, offset, *moments), *moments]


@translation("batch_norm_grad")
def batch_norm_gradient(b: Draft, op: Op, x: Operand, *others: Operand) -> list[Value]:
    scale, mean, variance = _by_feature(op, x, *others[:3])
    inverse, gradient = b.Rsqrt(variance + op.attrs["epsilon"]), others[3].dense()
    normal, axes = (x.dense() - mean) * inverse, _other_axes(op, x)
    shift, slope = (b.Mean(term, axes, keep_dims=True) for term in (gradient, gradient * normal))
    of_input = (gradient - shift - normal * slope) * (scale * inverse)
    return [of_input, b.Sum(gradient * normal, axes), b.Sum(gradient, axes)]
