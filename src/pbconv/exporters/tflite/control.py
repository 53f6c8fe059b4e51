"""Branches and loops, as subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import BOOL
from pbconv.exporters.program import Body, lower
from pbconv.exporters.tflite.tape import (
    LITE,
    MOVABLE,
    LiteTensor,
    Tape,
)
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import require


def _subgraph(
    name: str, like: Sequence[Fact], build: Callable[..., Any], may_pass: bool = False
) -> Tape:
    """`build` takes the subgraph's tape and a list of its inputs."""
    tape = Tape(name)
    tape.inputs = list(map(tape.new, like))
    tape.close(build(tape, tape.inputs), may_pass)
    return tape


def _truth(out: Tape, x: LiteTensor) -> LiteTensor:
    """TensorFlow takes a scalar for its value, and any other tensor for having elements."""
    require(shapes.is_static(x.shape), "the shape of its condition is not known")
    return LiteTensor.of(np.array(0 not in x.shape)) if x.rank else out.cast(x, BOOL)


def _chosen(
    out: Tape,
    condition: LiteTensor,
    args: Sequence[LiteTensor],
    results: Sequence[Fact],
    name: str,
    *branches: Callable[[Tape, Sequence[LiteTensor]], Sequence[LiteTensor]],
) -> list[LiteTensor]:
    like = [Fact(value.dtype, value.shape) for value in args]
    then, otherwise = (
        _subgraph(f"{name}/{label}", like, build)
        for label, build in zip(("then", "else"), branches)
    )
    inputs = [condition, *args]
    return out.several("IF", inputs, results, thenSubgraphIndex=then, elseSubgraphIndex=otherwise)


def _running(
    body: Body, skipped: int = 0
) -> Callable[[Tape, Sequence[LiteTensor]], Sequence[LiteTensor]]:
    return lambda tape, args: lower(LITE, tape, body, args[skipped:])


@LITE.lowering("If", "StatelessIf")
def branch(
    out: Tape,
    condition: LiteTensor,
    args: list[LiteTensor],
    *,
    bodies: Sequence[Body],
    node: Node,
    results: Sequence[Fact],
) -> list[LiteTensor]:
    otherwise, then = map(_running, bodies)
    return _chosen(out, _truth(out, condition), args, results, node.name, then, otherwise)


@LITE.lowering("Case", "StatelessCase")
def case(
    out: Tape,
    index: LiteTensor,
    args: list[LiteTensor],
    *,
    bodies: Sequence[Body],
    node: Node,
    results: Sequence[Fact],
) -> Sequence[LiteTensor]:
    """A chain of IFs. An index that names no branch takes the last."""

    def from_branch(number: int, tape: Tape, given: Sequence[LiteTensor]) -> Sequence[LiteTensor]:
        run = _running(bodies[number], skipped=1)
        if number == len(bodies) - 1:
            return run(tape, given)
        is_this = tape.op("EQUAL", [given[0], tape.ints(number)], BOOL)
        rest = partial(from_branch, number + 1)
        return _chosen(tape, is_this, given, results, f"{node.name}/{number}", run, rest)

    return from_branch(0, out, [index, *args])


def _growing_axis(start: LiteTensor, later: Fact) -> int | None:
    """The axis along which a variable that starts empty grows."""
    if 0 not in start.shape:
        return None
    shape = later.shape or ()
    fits = shape.count(None) == 1 and 0 not in shape and start.dtype in MOVABLE
    require(fits and start.rank <= 5, "it carries an empty tensor, on which LiteRT fails")
    return shape.index(None)


def _with_spare(out: Tape, x: LiteTensor, axis: int | None) -> LiteTensor:
    if axis is None:
        return x
    sizes = [1 if other == axis else size or 0 for other, size in enumerate(x.shape)]
    spare = LiteTensor.of(np.zeros(sizes, x.dtype.numpy))
    return (
        spare
        if x.shape[axis] == 0
        else out.op("CONCATENATION", [spare, x], None, x.shape, axis=axis)
    )


def _without_spare(out: Tape, x: LiteTensor, axis: int | None) -> LiteTensor:
    if axis is None:
        return x
    begin = out.ints([other == axis for other in range(x.rank)])
    return out.op("SLICE", [x, begin, out.ints([-1] * x.rank)])


@LITE.lowering("While", "StatelessWhile")
def loop(
    out: Tape,
    variables: list[LiteTensor],
    *,
    bodies: Sequence[Body],
    node: Node,
    results: Sequence[Fact],
) -> list[LiteTensor]:
    """WHILE cannot carry an empty tensor, so one that starts so gets a spare first row."""
    axes = list(map(_growing_axis, variables, results))

    def each(
        change: Callable[..., LiteTensor], tape: Tape, values: Sequence[LiteTensor]
    ) -> list[LiteTensor]:
        return [change(tape, value, axis) for value, axis in zip(values, axes)]

    def holds(tape: Tape, args: Sequence[LiteTensor]) -> list[LiteTensor]:
        return [_truth(tape, *lower(LITE, tape, bodies[0], each(_without_spare, tape, args)))]

    def advance(tape: Tape, args: Sequence[LiteTensor]) -> list[LiteTensor]:
        made = lower(LITE, tape, bodies[1], each(_without_spare, tape, args))
        return each(_with_spare, tape, made)

    graphs = {
        "condSubgraphIndex": _subgraph(f"{node.name}/cond", results, holds),
        "bodySubgraphIndex": _subgraph(f"{node.name}/body", results, advance, may_pass=True),
    }
    made = out.several("WHILE", each(_with_spare, out, variables), results, **graphs)
    return each(_without_spare, out, made)
