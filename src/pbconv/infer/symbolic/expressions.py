"""Sizes as polynomials over symbols, floor divisions, minima and maxima.

Each expression has one normal form, so `==` proves two sizes equal. `!=` proves nothing.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, TypeAlias

Size: TypeAlias = "int | Expr"
Atom: TypeAlias = "Symbol | Compound"
Product: TypeAlias = "tuple[Atom, ...]"
Interval = tuple[float, float]

_MOST_TERMS = 100


@dataclass(eq=False)
class Symbol:
    """An integer that is the same wherever it occurs in one run, or in one turn of a loop."""

    serial: int
    least: float = 0
    most: float = math.inf
    name: str = ""
    is_input: bool = False
    in_loop: bool = False
    by_batch: bool = False
    """It may depend on how many items the batch has, or on what they hold."""

    def __hash__(self) -> int:
        return self.serial

    def __str__(self) -> str:
        return self.name or f"s{self.serial}"

    @cached_property
    def size(self) -> Expr:
        return Expr({(self,): 1})


@dataclass(frozen=True)
class Compound:
    kind: Literal["//", "max", "min"]
    operands: tuple[Size, ...]

    def __hash__(self) -> int:
        return self.serial

    @cached_property
    def serial(self) -> int:
        return hash((ord(self.kind[1]), self.operands))

    @cached_property
    def intervals(self) -> dict[tuple[Interval, ...], Interval]:
        """By its symbols' bounds. Without this memo, each level of nesting doubles the work."""
        return {}

    def __str__(self) -> str:
        if self.kind == "//":
            return " // ".join(_bracketed(operand) for operand in self.operands)
        operands = sorted(map(str, self.operands), key=lambda text: (text.isdigit(), text))
        return f"{self.kind}({', '.join(operands)})"


class Expr:
    """A sum of products of atoms that is not a constant. Never changed once made."""

    __slots__ = ("_hash", "by_batch", "symbols", "terms", "weight")

    def __init__(self, terms: Mapping[Product, int]) -> None:
        if len(terms) > _MOST_TERMS:
            raise OverflowError("the expression has too many terms")
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))
        self.symbols: frozenset[Symbol] = frozenset()
        self.weight = len(terms)
        for atom in (atom for atoms in terms for atom in atoms):
            self.weight += 1
            if isinstance(atom, Symbol):
                self.symbols |= {atom}
                continue
            for operand in atom.operands:
                self.symbols |= symbols_of(operand)
                self.weight += weight(operand)
        self.by_batch: bool = any(symbol.by_batch for symbol in self.symbols)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self._hash == other._hash and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        return _sum([*self.terms.items(), *terms_of(other).items()])

    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        return _sum(
            (tuple(sorted(a + b, key=hash)), m * n)
            for a, m in self.terms.items()
            for b, n in terms_of(other).items()
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __rsub__(self, other: Size) -> Size:
        return self * -1 + other

    def __floordiv__(self, other: Size) -> Size:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _quotient(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __repr__(self) -> str:
        rest, offset = _without_offset(self)
        if offset < 0 and (parts := _divided_by_number(atom_of(rest))):  # As a window's is written.
            return f"{_bracketed(parts[0] + (offset - 1) * parts[1])} // {parts[1]} + 1"
        text = ""
        in_order = sorted(
            self.terms.items(), key=lambda t: (not t[0], t[1] < 0, [*map(hash, t[0])])
        )
        for atoms, factor in in_order:
            words = [str(abs(factor))] * (abs(factor) != 1 or not atoms) + [*map(str, atoms)]
            if len(words) > 1 or (factor < 0 and not text):
                words = [f"({word})" if "//" in word else word for word in words]
            text += (" - " if factor < 0 else " + ") + " * ".join(words)
        return text[3:] if text[1] == "+" else f"-{text[3:]}"


def terms_of(size: Size) -> Mapping[Product, int]:
    return size.terms if isinstance(size, Expr) else {(): size}


def symbols_of(size: Size) -> frozenset[Symbol]:
    return size.symbols if isinstance(size, Expr) else frozenset()


def weight(size: Size) -> int:
    return size.weight if isinstance(size, Expr) else 0


def by_batch(size: Size | None) -> bool:
    return isinstance(size, Expr) and size.by_batch


def from_inputs(size: Size) -> bool:
    """Whether the inputs' shapes decide it."""
    return all(symbol.is_input for symbol in symbols_of(size))


def atom_of(size: Size) -> Atom | None:
    """The atom, if the size is nothing but one."""
    if isinstance(size, Expr) and len(size.terms) == 1:
        ((atoms, factor),) = size.terms.items()
        if factor == 1 and len(atoms) == 1:
            return atoms[0]
    return None


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    """The polynomial that gives `size` when multiplied by `divisor`, if there is one."""
    if divisor == 0:
        return None
    result: Size = 0
    atoms, factor = _leading(divisor)
    while size != 0:
        has, count = _leading(size)
        left = list(has)
        for atom in atoms:
            if atom not in left:
                return None
            left.remove(atom)
        if count % factor:
            return None
        step = _sum([(tuple(left), count // factor)])
        result, size = result + step, size - step * divisor
    return result


def maximum(*sizes: Size) -> Size:
    return _extreme("max", 1, sizes)


def minimum(*sizes: Size) -> Size:
    return _extreme("min", -1, sizes)


def substituted(size: Size, value: Callable[[Symbol], Size]) -> Size:
    """With each symbol replaced, and simplified by the bounds as they are now."""
    if isinstance(size, int):
        return size

    def replaced(atom: Atom) -> Size:
        if isinstance(atom, Symbol):
            return value(atom)
        operands = [substituted(operand, value) for operand in atom.operands]
        if atom.kind == "//":
            return _quotient(*operands)
        return maximum(*operands) if atom.kind == "max" else minimum(*operands)

    if atom := atom_of(size):
        return replaced(atom)
    return sum(factor * product(map(replaced, atoms)) for atoms, factor in size.terms.items())


def lowest(size: Size) -> float:
    """A lower bound."""
    if isinstance(size, int):
        return size
    terms = size.terms.items()
    bound = sum(reduce(_times, [(n, n), *map(_interval, atoms)])[0] for atoms, n in terms)
    if len(size.terms) - (() in size.terms) > 1 and size.weight < 24:
        # Terms may cancel, as in n - n // 2 and n - min(n, 8).
        for atoms, factor in size.terms.items():
            if len(atoms) == 1 and isinstance(atom := atoms[0], Compound):
                rest = size - Expr({atoms: factor})
                if parts := _divided_by_number(atom):
                    top, divisor = parts
                    scaled = lowest(rest * divisor + (top - (divisor - 1) * (factor > 0)) * factor)
                    return max(bound, -(-scaled // divisor)) if scaled > -math.inf else bound
                if atom.kind != "//":
                    pick = max if (atom.kind == "max") == (factor > 0) else min
                    return max(bound, pick(lowest(rest + x * factor) for x in atom.operands))
    return bound


def highest(size: Size) -> float:
    return -lowest(-size)


def _interval(atom: Atom) -> Interval:
    if isinstance(atom, Symbol):
        return atom.least, atom.most
    bounds = tuple((s.least, s.most) for operand in atom.operands for s in symbols_of(operand))
    if bounds not in atom.intervals:
        atom.intervals[bounds] = _compound_interval(atom)
    return atom.intervals[bounds]


def _compound_interval(atom: Compound) -> Interval:
    lows, highs = [*map(lowest, atom.operands)], [*map(highest, atom.operands)]
    if atom.kind != "//":
        pick = max if atom.kind == "max" else min
        return pick(lows), pick(highs)
    if isinstance(divisor := atom.operands[1], int) and divisor > 0:
        low, high = (end if math.isinf(end) else end // divisor for end in (lows[0], highs[0]))
        return low, high
    return (0, highs[0]) if min(lows) >= 0 else (-math.inf, math.inf)


def _times(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _sum(terms: Iterable[tuple[Product, int]]) -> Size:
    total: dict[Product, int] = defaultdict(int)
    for atoms, factor in terms:
        total[atoms] += factor
    kept = {atoms: factor for atoms, factor in total.items() if factor}
    return Expr(kept) if any(kept) else total[()]


def _leading(size: Size) -> tuple[Product, int]:
    return max(terms_of(size).items(), key=lambda term: (len(term[0]), [*map(hash, term[0])]))


def _quotient(size: Size, divisor: Size) -> Size:
    if isinstance(divisor, Expr) or divisor <= 0:
        if isinstance(size, int) and isinstance(divisor, int):
            return size // divisor
        exact = exact_quotient(size, divisor)
        return Expr({(Compound("//", (size, divisor)),): 1}) if exact is None else exact
    terms = terms_of(size).items()
    whole = _sum((atoms, factor // divisor) for atoms, factor in terms)
    rest, offset = _without_offset(_sum((atoms, factor % divisor) for atoms, factor in terms))
    if isinstance(rest, int):
        return whole
    if (common := math.gcd(divisor, *rest.terms.values())) > 1:
        return whole + _quotient(_quotient(rest, common) + offset // common, divisor // common)
    if inner := _divided_by_number(atom_of(rest)):
        return whole + _quotient(inner[0] + offset * inner[1], inner[1] * divisor)
    return whole + Expr({(Compound("//", (rest + offset, divisor)),): 1})


def _divided_by_number(atom: Atom | None) -> tuple[Size, int] | None:
    if isinstance(atom, Compound) and atom.kind == "//":
        top, divisor = atom.operands
        if isinstance(divisor, int) and divisor > 0:
            return top, divisor
    return None


def _without_offset(size: Size) -> tuple[Size, int]:
    offset = terms_of(size).get((), 0)
    return size - offset, offset


def _extreme(kind: Literal["max", "min"], sign: int, sizes: Iterable[Size]) -> Size:
    kept: list[Size] = []
    for size in sizes:
        atom = atom_of(size)
        for one in atom.operands if isinstance(atom, Compound) and atom.kind == kind else [size]:
            if not any(lowest((other - one) * sign) >= 0 for other in kept):
                kept = [other for other in kept if lowest((one - other) * sign) < 0] + [one]
    if len(kept) == 1:
        return kept[0]
    return Expr({(Compound(kind, tuple(sorted(kept, key=hash))),): 1})


def _bracketed(size: Size) -> str:
    is_plain = isinstance(size, int) or (atom_of(size) and "//" not in str(size))
    return str(size) if is_plain else f"({size})"
