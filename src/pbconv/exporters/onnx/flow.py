"""Branches and loops, from Python functions that write their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pbconv.base import shapes
from pbconv.base.dtypes import BOOL, INT64
from pbconv.base.shapes import Shape
from pbconv.exporters.onnx import sizes
from pbconv.exporters.onnx.tape import OnnxGraph, OnnxValue, Tape


def branch(
    condition: OnnxValue,
    then: Callable[[], Sequence[OnnxValue]],
    otherwise: Callable[[], Sequence[OnnxValue]],
) -> list[OnnxValue]:
    out = condition.tape
    if condition.array is not None:
        return list(then() if condition.array.item() else otherwise())
    with out.subgraph() as first:
        first.outputs = list(then())
    with out.subgraph() as second:
        second.outputs = list(otherwise())
    pairs = list(zip(first.outputs, second.outputs))
    results = [(x.dtype, shapes.either(x.shape, y.shape)) for x, y in pairs]
    made = out.step("If", [condition], {"then_branch": first, "else_branch": second}, results)
    return _with_kinds(made, first.outputs)


def for_axis(
    axis: OnnxValue, rank: int, write: Callable[[int], OnnxValue], first: int = 0
) -> OnnxValue:
    """What `write` gives for an axis that is only known at run time: a branch for each."""
    if first >= rank - 1:
        return write(first)
    is_this = (sizes.as_scalar(axis) % rank).equals(first)
    return branch(
        is_this, lambda: [write(first)], lambda: [for_axis(axis, rank, write, first + 1)]
    )[0]


def loop(
    out: Tape,
    initial: Sequence[OnnxValue],
    body: Callable[..., Sequence[OnnxValue]],
    *,
    count: OnnxValue | None = None,
    going: OnnxValue | None = None,
    carried_shapes: Sequence[Shape] | None = None,
) -> list[OnnxValue]:
    """`body` takes the number of the turn and the variables. It gives the variables, and then
    any values to be stacked. With `going`, the condition for the first turn, it gives that for
    the next turn first. The variables keep their shapes unless `carried_shapes` says less.
    """
    if carried_shapes is None:
        carried_shapes = [x.shape for x in initial]
    with out.subgraph() as inner:
        turn, goes_on = out.input(INT64, ()), out.input(BOOL, ())
        variables = [out.input(x.dtype, s, x.is_sequence) for x, s in zip(initial, carried_shapes)]
        inner.outputs = list(body(turn, *variables))
        if going is None:
            inner.outputs.insert(0, goes_on)
    results = [(x.dtype, shape) for x, shape in zip(initial, carried_shapes)]
    results += [(x.dtype, _stacked(x.shape)) for x in _scanned(inner, len(initial))]
    limit = count and sizes.as_scalar(count)
    inputs = [limit, going or out.array(True), *initial]
    return _with_kinds(out.step("Loop", inputs, {"body": inner}, results), initial)


def _scanned(body: OnnxGraph, variables: int) -> list[OnnxValue]:
    return body.outputs[1 + variables :]


def _stacked(shape: Shape) -> Shape:
    return None if shape is None else (None, *shape)


def _with_kinds(values: list[OnnxValue], like: Sequence[OnnxValue]) -> list[OnnxValue]:
    for value, other in zip(values, like):
        value.is_sequence = other.is_sequence
    return values
