"""Branches and loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pbconv.base import dtypes
from pbconv.exporters.program import Body, lower
from pbconv.exporters.stablehlo.tape import HLO, HloValue, Tape
from pbconv.graph import Node
from pbconv.infer.calls import CASES
from pbconv.kernel.facts import Fact


def inlined(out: Tape, body: Body, like: Sequence[HloValue]) -> Tape:
    """A region that takes the body's arguments."""
    return out.region(like, lambda inner, *args: lower(HLO, inner, body, args))


def _truth(out: Tape, x: HloValue) -> HloValue:
    """TensorFlow takes a scalar for its value, and any other tensor for having elements."""
    return out.number(0 not in x.shape, dtypes.BOOL) if x.rank else out.convert(x, dtypes.BOOL)


@HLO.lowering("If", "StatelessIf", "Case", "StatelessCase")
def branch(
    out: Tape,
    selector: HloValue,
    args: list[HloValue],
    *,
    bodies: Sequence[Body],
    node: Node,
    results: Sequence[Fact],
) -> list[HloValue]:
    name = "case" if node.op in CASES else "if"
    if name == "if":
        selector, bodies = _truth(out, selector), bodies[::-1]
    regions = [out.region([], partial(lower, HLO, body=body, args=args)) for body in bodies]
    made = [out.new(fact.dtype, fact.shape) for fact in results]
    out.write(name, [selector], made, regions)
    return made


@HLO.lowering("While", "StatelessWhile")
def loop(out: Tape, variables: list[HloValue], *, bodies: Sequence[Body]) -> list[HloValue]:
    cond, step = bodies
    test = out.region(variables, lambda inner, *args: _truth(inner, *lower(HLO, inner, cond, args)))
    made = [out.new(value.dtype, value.shape) for value in variables]
    out.write("while", variables, made, [test, inlined(out, step, variables)])
    return made
