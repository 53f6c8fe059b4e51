"""The values of shape tensors, and of what is computed from them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.errors import PbconvError
from pbconv.infer.symbolic.expressions import (
    Size,
    by_batch,
    highest,
    lowest,
    maximum,
    minimum,
    product,
    symbols_of,
    weight,
)
from pbconv.infer.symbolic.site import MOST_VALUES, Operand, Site
from pbconv.infer.symbolic.tensors import Obstacle, Traced
from pbconv.kernel.binding import evaluate
from pbconv.kernel.registry import Op
from pbconv.schema import opdefs

_INTEGERS = (dtypes.INT32, dtypes.INT64)
_HEAVIEST_PRODUCT = 2000


def _is_positive(size: Size) -> int | None:
    return 1 if lowest(size) > 0 else 0 if highest(size) <= 0 else None


def _differs(a: Size, b: Size) -> int | None:
    return 0 if a == b else _is_positive(a - b) or _is_positive(b - a) or None


def _divided(a: Size, b: Size) -> Size | None:
    return a // b if lowest(a) >= 0 and lowest(b) > 0 else None


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "FloorDiv": lambda a, b: a // b if b != 0 else None,
    "FloorMod": lambda a, b: a % b if b != 0 else None,
    "Div": _divided,
    "TruncateDiv": _divided,
    "Maximum": maximum,
    "Minimum": minimum,
    "Cast": lambda a: a,
    "Less": lambda a, b: _is_positive(b - a),
    "Greater": lambda a, b: _is_positive(a - b),
    "LessEqual": lambda a, b: _is_positive(b - a + 1),
    "GreaterEqual": lambda a, b: _is_positive(a - b + 1),
    "NotEqual": _differs,
    "Equal": lambda a, b: {0: 1, 1: 0, None: None}[_differs(a, b)],
}
_SELECTS = ("Select", "SelectV2")


def with_values(site: Site, op: Op, outputs: list[Traced]) -> list[Traced]:
    """`outputs`, with their elements where those follow from the inputs' elements."""
    if not outputs or not all(map(_is_small, outputs)) or outputs[0].fact.constant:
        return outputs
    if not any(x.traced.values and not x.traced.fact.constant for x in site.operands):
        return outputs
    found: Sequence[Sequence[Size | None]] | None = None
    if op.moves:
        found = _moved(site, op)
    elif op.elementwise or op.name in ("Equal", "NotEqual", "Select"):
        found = _computed(site, outputs[0])
    elif op.name in ("Prod", "Sum") and shapes.size(outputs[0].fact.shape) == 1:
        values = site.operands[0].traced.values
        if values and outputs[0].fact.dtype in _INTEGERS and all(map(_is_exact, values)):
            is_light = math.prod(weight(value) // 2 + 1 for value in values) < _HEAVIEST_PRODUCT
            found = [[product(values) if op.name == "Prod" else sum(values)]] if is_light else None
    if found is None:
        return outputs
    blames = [x.traced.batch for x in site.operands if isinstance(x.traced.batch, Obstacle)]
    blame = max(blames, key=lambda obstacle: bool(obstacle.node), default=None)
    return [
        site.made(port, output.shape, blame, values)
        for port, (output, values) in enumerate(zip(outputs, found))
    ]


def _is_small(traced: Traced) -> bool:
    shape = traced.fact.shape
    return shapes.is_static(shape) and 0 < math.prod(shape) <= MOST_VALUES


def _is_exact(value: Size | None) -> bool:
    """Arithmetic on sizes is taken not to overflow. That on data may."""
    return value is not None and all(symbol.least >= 0 for symbol in symbols_of(value))


def _elements(operand: Operand) -> list[Size | None] | None:
    """None stands for one that is unknown, but the same for every batch."""
    traced = operand.traced
    if traced.values is not None:
        return list(traced.values)
    is_plain = traced.batch is None and _is_small(traced)
    return [None] * (shapes.size(traced.fact.shape) or 0) if is_plain else None


def _moved(site: Site, op: Op) -> list[list[Size | None]] | None:
    """Run the kernel on the elements' serial numbers."""
    args = opdefs.get(op.name).inputs
    pool: list[Size | None] = [None]  # For an op that fills gaps with zeros.
    arrays = []
    for arg, operand in zip(opdefs.spread(args, site.attrs), site.operands):
        fact = operand.traced.fact
        if args.index(arg) not in op.moves and fact.value is not None:
            arrays.append(fact.value)
            continue
        elements = _elements(operand) if args.index(arg) in op.moves else None
        if elements is None or not shapes.is_static(fact.shape):
            return None
        arrays.append(np.arange(len(pool), len(pool) + len(elements)).reshape(fact.shape))
        pool += elements
    node = site.node.replace(dtypes=(dtypes.INT64,) * len(site.facts))
    try:
        results = evaluate(op, node, [x.traced.fact.without_value() for x in site.operands], arrays)
    except PbconvError:
        return None
    return [[pool[serial] for serial in result.flat] for result in results]


def _computed(site: Site, output: Traced) -> list[list[Size | None]] | None:
    name, shape = site.node.op, output.fact.shape
    columns = []
    for operand in site.operands:
        elements, own = _elements(operand), operand.traced.fact.shape
        if elements is None or not shapes.is_static(own) or not shapes.is_static(shape):
            return None
        if (name == "Select" and own not in ((), shape)) or shapes.broadcast(own, shape) != shape:
            return None
        columns.append(np.broadcast_to(np.array(elements, object).reshape(own), shape).flat)
    on_integers = all(x.traced.fact.dtype in _INTEGERS for x in site.operands)
    is_covered = on_integers and (name != "Cast" or output.fact.dtype in _INTEGERS)
    results: list[Size | None] = []
    for index, row in enumerate(zip(*columns)):
        value = None
        if name in _SELECTS and isinstance(row[0], int):
            value = row[1] if row[0] else row[2]
        elif is_covered and name in _ARITHMETIC and None not in row:
            is_safe = name in ("Maximum", "Minimum") or all(map(_is_exact, row))
            value = _ARITHMETIC[name](*row) if is_safe else None
        if value is None and any(map(by_batch, row)):
            value = site.unknown(("computed", index), varies=True, least=-math.inf)
        results.append(value)
    return [results]
