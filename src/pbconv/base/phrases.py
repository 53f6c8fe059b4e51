"""Small pieces of messages."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from pbconv.base import shapes

Key = TypeVar("Key")


def show_type(dtype: object, shape: shapes.NamedShape) -> str:
    return f"{dtype or '?'}{shapes.show(shape)}"


def abridged(items: Sequence[str], most: int) -> str:
    return ", ".join([*items[:most], "..."] if len(items) > most else items)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def amount(value: float, unit: str) -> str:
    """Three digits or so, with a decimal prefix: 14.2 MB."""
    for power, prefix in enumerate(("", "k", "M", "G", "T", "P")):
        if value < 999.5 * 1000**power:
            return f"{value / 1000**power:.3g} {prefix}{unit}"
    return f"over 1,000 P{unit}"


def natural_key(text: str) -> list[str | tuple[int, str]]:
    """Sorts dense_2 before dense_10."""
    parts = re.split(r"0*([0-9]+)", text)
    return [(len(part), part) if index % 2 else part for index, part in enumerate(parts)]


def distinct(names: Mapping[Key, str]) -> dict[Key, str]:
    """A name that comes again gets _1, _2 and so on, but never becomes another of the names."""
    taken, found = set(names.values()), {}
    repeats: dict[str, int] = {}
    for key, name in names.items():
        found[key] = name
        if name in repeats:
            while found[key] in taken:
                repeats[name] += 1
                found[key] = f"{name}_{repeats[name]}"
            taken.add(found[key])
        repeats.setdefault(name, 0)
    return found
