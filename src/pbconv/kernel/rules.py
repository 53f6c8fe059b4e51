"""Calling a shape rule, and the rules that many families share.

A rule takes inputs and attrs as a kernel does, and may leave out trailing inputs. An input comes as
    Shape         its shape, None if the rank is unknown (also without an annotation)
    Ranked        its shape; the rule is skipped if the rank is unknown
    int, Ints...  its value; the rule is skipped if that is unknown, or gets None with `| None`
    Array         likewise
    PartialInts   as much of its value as is known
    Fact          all that is known
It returns a shape or a Fact for every output, or a list with one each, and raises PbconvError for
inputs that do not fit. Whatever it asked for and did not get before the run (`Fact` aside), it is
asked again with during the run, so every check on shapes is written once, here.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from pbconv.base import shapes
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel import inputs
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import PartialInts
from pbconv.kernel.parameters import Parameter, keyword_values, parameters_of
from pbconv.kernel.registry import Op
from pbconv.schema import opdefs

_SHAPES = ("", "Shape", "Ranked")
_SKIP = object()


def same(x: Shape) -> Shape:
    return x


def scalar() -> Shape:
    return ()


def broadcast(*operands: Shape) -> Shape:
    return reduce(shapes.broadcast, operands)


def identical(*operands: Shape) -> Shape:
    return reduce(shapes.merge, operands)


def forwarded(x: Fact) -> Fact:
    return x


def all_forwarded(values: list[Fact]) -> list[Fact]:
    return values


def requested_shape(shape: PartialInts) -> Shape:
    return shapes.non_negative(shape, "the shape")


def apply_rule(op: Op, node: Node, facts: Sequence[Fact]) -> tuple[Fact, ...]:
    types = node.dtypes or ()
    arguments = []
    for parameter, given in _pairs(op, node, facts):
        if isinstance(given, list):
            items = [_argument(parameter, fact) for fact in given]
            arguments.append(_SKIP if any(item is _SKIP for item in items) else items)
        else:
            arguments.append(_argument(parameter, given))
    result = None
    if not any(argument is _SKIP for argument in arguments):
        keywords = keyword_values(parameters_of(op.rule), node, None)
        try:
            result = op.rule(*arguments, **keywords)
        except (ArithmeticError, LookupError, ValueError) as error:
            # Rules leave it to Python to refuse a zero divisor, or a missing axis or entry.
            raise PbconvError(f"the inputs and attrs do not fit: {error}") from error
    results = result if isinstance(result, list) else [result] * len(types)
    return tuple(
        [
            item if isinstance(item, Fact) else Fact(dtype, item)
            for item, dtype in zip(results, types, strict=True)
        ]
    )


def is_decided(op: Op, node: Node, facts: Sequence[Fact]) -> bool:
    """Whether `facts` tell the rule all that it asks, so that the run need not ask it again."""
    if op.rule is same:
        return True
    for parameter, given in _pairs(op, node, facts):
        for fact in given if isinstance(given, list) else [given]:
            if parameter.kind in _SHAPES:
                if not shapes.is_static(fact.shape):
                    return False
            elif parameter.kind != "Fact" and fact.value is None:
                return False
    try:
        apply_rule(op, node, facts)
    except PbconvError:  # Inference passes over what is valid but unsupported; the run must not.
        return False
    return True


def values_read(op: Op, node: Node, facts: Sequence[Fact]) -> list[int]:
    """Which of the flat inputs the rule may look into, other than constants."""
    positions: Any = range(len(facts))
    return [
        index
        for parameter, given in _pairs(op, node, positions)
        for index in (given if isinstance(given, list) else [given])
        if parameter.kind not in _SHAPES and facts[index].constant is None
    ]


def _pairs(op: Op, node: Node, facts: Sequence[Fact]) -> zip[tuple[Parameter, Any]]:
    op_def = opdefs.get(node.op)
    given = opdefs.group(op_def.inputs, node.attrs, facts) if op_def.takes_lists else facts
    return zip(parameters_of(op.rule).for_inputs(len(given)), given)


def _argument(parameter: Parameter, fact: Fact) -> Any:
    name, kind, optional = parameter
    if kind in _SHAPES:
        return _SKIP if fact.shape is None and kind == "Ranked" else fact.shape
    if kind == "Fact":
        return fact
    if kind != "Array":
        inputs.check_rank(kind, name, fact)
    if kind == "PartialInts":
        return inputs.partial_ints(fact)
    if (value := fact.value) is None:
        return None if optional else _SKIP
    return value if kind == "Array" else inputs.converter(kind, name)(value)
