"""The equalities and bounds that a graph puts on its sizes."""

from __future__ import annotations

import bisect
import math
from collections.abc import Hashable

from pbconv.infer.symbolic.expressions import (
    Compound,
    Expr,
    Size,
    Symbol,
    atom_of,
    exact_quotient,
    from_inputs,
    highest,
    lowest,
    substituted,
    terms_of,
)

_LARGEST_BOUND = 2**31


class Equations:
    """An equality that can be solved for a symbol replaces that symbol from then on."""

    def __init__(self) -> None:
        self.zero: dict[Size, None] = {}
        self.non_negative: dict[Size, None] = {}
        """The conditions on the inputs' sizes that no replacement or symbol's bounds express."""
        self.contradicted = False
        self.batch: Symbol | None = None
        """The number of items, where a batch is followed. It is never replaced."""
        self._symbols: dict[Hashable, Symbol] = {}
        self._solved: dict[Symbol, Size] = {}
        self._resolved: dict[Expr, Size] = {}

    def symbol(self, key: Hashable, least: float = 0, **traits: bool) -> Symbol:
        """The same one each time, so that a loop's analysis comes to rest."""
        key = (key, least, *traits.values())
        if key not in self._symbols:
            self._symbols[key] = Symbol(len(self._symbols) + 1, least, math.inf, "", **traits)
        return self._symbols[key]

    def resolve(self, size: Size) -> Size:
        if isinstance(size, int):
            return size
        if size not in self._resolved:
            try:
                self._resolved[size] = substituted(size, self._replacement)
            except (ArithmeticError, RecursionError):  # It is no less true as it is.
                self._resolved[size] = size
        return self._resolved[size]

    def _replacement(self, symbol: Symbol) -> Size:
        return self.resolve(self._solved[symbol]) if symbol in self._solved else symbol.size

    def equate(self, a: Size, b: Size) -> None:
        a, b = self.resolve(a), self.resolve(b)
        if a == b:
            return
        for one, other in ((a, b), (b, a)):
            atom = atom_of(one)
            if isinstance(atom, Compound) and atom.kind != "//" and other in atom.operands:
                for operand in atom.operands:
                    self.require(operand - other if atom.kind == "min" else other - operand)
                return
        difference = _reduced(a - b)
        if lowest(difference) > 0 or highest(difference) < 0:
            self.contradicted = True
        elif isinstance(difference, Expr) and (found := self._solution(difference)):
            symbol, solution = found
            self._solved[symbol] = solution
            self._resolved.clear()
            if symbol.least > -math.inf:
                self.require(solution - int(symbol.least))
            if symbol.most < math.inf:
                self.require(int(symbol.most) - solution)
        elif from_inputs(difference):
            self.zero[difference] = None

    def require(self, size: Size) -> None:
        """That it is not negative."""
        if lowest(size := self.resolve(size)) >= 0:
            return
        if isinstance(size, int) or highest(size) < 0:
            self.contradicted = True
        elif from_inputs(size) and not size.by_batch:
            if len(size.symbols) == 1:
                _narrow(next(iter(size.symbols)), size)
                self._resolved.clear()
            if lowest(size) < 0:
                self.non_negative[size] = None

    def _solution(self, difference: Expr) -> tuple[Symbol, Size] | None:
        options = []
        for symbol in difference.symbols:
            factor = difference.terms.get((symbol,), 0)
            solution = exact_quotient(symbol.size * factor - difference, factor)
            if solution is None or symbol is self.batch or symbol.in_loop:
                continue
            if isinstance(solution, Expr) and (
                symbol in solution.symbols
                or solution.by_batch > symbol.by_batch
                or symbol.is_input > from_inputs(solution)
                or any(other.in_loop for other in solution.symbols)
            ):
                continue
            subtracts = min(terms_of(solution).values()) < 0
            rank = (symbol.is_input, bool(symbol.name), subtracts, -symbol.serial)
            options.append((rank, symbol, solution))
        return min(options)[1:] if options else None


def _reduced(difference: Size) -> Size:
    """Without the factors that cannot be zero."""
    for atom in next(iter(terms_of(difference))):
        factor = Expr({(atom,): 1})
        if lowest(factor) > 0 and (rest := exact_quotient(difference, factor)) is not None:
            difference = rest
    return difference


def _narrow(symbol: Symbol, size: Size) -> None:
    """Cut off those values at both ends of the symbol's range that make `size` negative."""
    least, most = symbol.least, symbol.most
    values = range(int(least), int(min(most, _LARGEST_BOUND)) + 1)

    def may_hold(low: float, high: float) -> bool:
        symbol.least, symbol.most = low, high
        return highest(size) >= 0

    first, last = 0, len(values)
    if not may_hold(least, least):
        first = bisect.bisect(values, False, key=lambda high: may_hold(least, high))
    if not may_hold(values[-1], most):
        last = bisect.bisect(values, False, key=lambda low: not may_hold(low, most))
    symbol.least, symbol.most = least, most
    if first < last:
        symbol.least, symbol.most = values[first], most if last == len(values) else values[last - 1]
