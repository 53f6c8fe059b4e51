"""Branches and loops, as subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import BOOL, INT32
from pbconv.exporters.program import Body, lower
from pbconv.exporters.tflite.tape import (
    LITE,
    MOVABLE,
    Handle,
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
    tensors = [x for x in args if not isinstance(x, Handle)]
    like = [Fact(value.dtype, value.shape) for value in tensors]

    def with_tables(build: Callable[..., Any], tape: Tape, given: Sequence[LiteTensor]) -> Any:
        rest = iter(given)
        return build(tape, [x if isinstance(x, Handle) else next(rest) for x in args])

    then, otherwise = (
        _subgraph(f"{name}/{label}", like, partial(with_tables, build))
        for label, build in zip(("then", "else"), branches)
    )
    inputs = [condition, *tensors]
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


def _flattened(out: Tape, x: LiteTensor) -> list[LiteTensor]:
    """The elements after a spare one, and the shape."""
    parts = [LiteTensor.of(np.zeros(1, x.dtype.numpy))]
    if 0 in x.shape:
        return [*parts, out.sizes(x)]
    parts.append(out.reshape(x, (None,)))
    return [out.op("CONCATENATION", parts, shape=(None,), axis=0), out.sizes(x)]


def _restored(out: Tape, flat: LiteTensor, sizes: LiteTensor, like: Fact) -> LiteTensor:
    elements = out.op("SLICE", [flat, out.ints([1]), out.ints([-1])])
    return out.op("RESHAPE", [elements, sizes], shape=like.shape)


@LITE.lowering("While", "StatelessWhile")
def loop(
    out: Tape,
    variables: list[LiteTensor],
    *,
    bodies: Sequence[Body],
    node: Node,
    results: Sequence[Fact],
) -> list[LiteTensor]:
    """WHILE cannot carry an empty tensor, so a variable that starts empty is carried flattened."""
    carried: list[Fact] = []
    for x, fact in zip(variables, results):
        if 0 in x.shape:
            require(x.dtype in MOVABLE, f"it carries an empty {x.dtype} tensor")
            carried += [Fact(x.dtype, (None,)), Fact(INT32, (x.rank,))]
        elif not isinstance(x, Handle):
            carried.append(fact)

    def packed(tape: Tape, values: Sequence[LiteTensor]) -> list[LiteTensor]:
        tensors = []
        for x, first in zip(values, variables):
            if isinstance(first, Handle):
                require(x is first, "it passes from one table to another")
            else:
                tensors += _flattened(tape, x) if 0 in first.shape else [x]
        return tensors

    def unpacked(tape: Tape, values: Sequence[LiteTensor]) -> list[LiteTensor]:
        rest = iter(values)

        def variable(first: LiteTensor, fact: Fact) -> LiteTensor:
            if 0 in first.shape:
                return _restored(tape, next(rest), next(rest), fact)
            return first if isinstance(first, Handle) else next(rest)

        return list(map(variable, variables, results))

    def holds(tape: Tape, args: Sequence[LiteTensor]) -> list[LiteTensor]:
        return [_truth(tape, *lower(LITE, tape, bodies[0], unpacked(tape, args)))]

    def advance(tape: Tape, args: Sequence[LiteTensor]) -> list[LiteTensor]:
        return packed(tape, lower(LITE, tape, bodies[1], unpacked(tape, args)))

    graphs = {
        "condSubgraphIndex": _subgraph(f"{node.name}/cond", carried, holds),
        "bodySubgraphIndex": _subgraph(f"{node.name}/body", carried, advance, may_pass=True),
    }
    return unpacked(out, out.several("WHILE", packed(out, variables), carried, **graphs))
