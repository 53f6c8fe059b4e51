"""Sizes for a function's inputs that meet the conditions which its graph puts on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from pbconv.infer.symbolic.dims import Dims
from pbconv.infer.symbolic.expressions import Size, Symbol, atom_of, substituted, symbols_of

_MOST_TRIALS = 20_000
_MOST_VALUES = 4096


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

    def value(size: Size) -> int:
        result = substituted(size, chosen.__getitem__)
        assert isinstance(result, int)
        return result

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
