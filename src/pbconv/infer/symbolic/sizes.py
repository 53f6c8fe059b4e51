"""Sizes for a function's inputs that meet the conditions which its graph puts on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice

from pbconv.infer.symbolic.dims import Dims
from pbconv.infer.symbolic.expressions import Compound, Size, Symbol, atom_of, symbols_of, terms_of

_MOST_TRIALS = 20_000
_MOST_VALUES = 4096
_OPERATORS: dict[str, Callable[[int, int], int]] = {"//": operator.floordiv, "max": max, "min": min}


def fitting_sizes(
    dims: Dims, wanted: Callable[[int, int], int] = lambda arg, axis: 1
) -> list[tuple[int, ...] | None] | None:
    """A shape for each argument whose rank is known, such that no result is empty, or None.

    Each size that is free is as near as it can be to the one `wanted` for that argument and axis.
    An op without an axis rule sets no condition, so the shapes may still not fit.
    """
    equations, shapes, symbols = dims.equations, dims.input_shapes, dims.symbols
    wishes: dict[object, int] = {}
    for arg, shape in enumerate(shapes):
        for axis, size in enumerate(shape or ()):
            if isinstance(atom := atom_of(size), Symbol):
                wishes.setdefault(atom, wanted(arg, axis))
    # Each condition is tested as soon as its last symbol has a value.
    conditions: dict[Symbol, list[tuple[Size, bool]]] = {symbol: [] for symbol in symbols}
    for is_equality, sizes in enumerate((equations.non_negative, equations.zero)):
        for size in map(equations.resolve, sizes):
            if symbols_of(size):
                conditions[max(symbols_of(size), key=hash)].append((size, bool(is_equality)))
    chosen: dict[Symbol, int] = {}

    known: dict[Compound, int] = {}  # For this choice. A deep network's sizes share their parts.

    def value(size: Size) -> int:
        return sum(n * math.prod(map(atom_value, atoms)) for atoms, n in terms_of(size).items())

    def atom_value(atom: Symbol | Compound) -> int:
        if isinstance(atom, Symbol):
            return chosen[atom]
        if (found := known.get(atom)) is None:
            found = known[atom] = reduce(_OPERATORS[atom.kind], map(value, atom.operands))
        return found

    def holds(size: Size, is_equality: bool) -> bool:
        try:
            return value(size) == 0 if is_equality else value(size) >= 0
        except ZeroDivisionError:
            return False

    trials: list[Iterator[int]] = []
    for _ in range(_MOST_TRIALS + len(symbols)):
        if len(chosen) == len(symbols):
            return [None if shape is None else tuple(map(value, shape)) for shape in shapes]
        symbol = symbols[len(chosen)]
        if len(trials) == len(chosen):
            trials.append(islice(_nearest(symbol, wishes.get(symbol, 1)), _MOST_VALUES))
        if (trial := next(trials[-1], None)) is None:
            if not chosen:
                break
            trials.pop()
            chosen.popitem()
            continue
        chosen[symbol] = trial
        known.clear()
        if not all(holds(*condition) for condition in conditions[symbol]):
            chosen.popitem()
    return None


def _nearest(symbol: Symbol, wish: int) -> Iterator[int]:
    start = int(min(max(wish, symbol.least), symbol.most))
    yield start
    distance = 1
    while start + distance <= symbol.most or start - distance >= symbol.least:
        yield from (
            n for n in (start + distance, start - distance) if symbol.least <= n <= symbol.most
        )
        distance += 1
