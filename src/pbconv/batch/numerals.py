"""Numbers as people write them in a table."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from decimal import Decimal

_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_PLAIN = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,9})?|inf|infinity|nan)")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9][0-9]{0,2}([, '\u2019][0-9]{3})+(\.[0-9]*)?"),
    ",": re.compile(r"[-+]?[1-9][0-9]{0,2}([. '\u2019][0-9]{3})+(,[0-9]*)?"),
}
_TYPESET = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " "})
_MARK_NAMES = {".": "point", ",": "comma"}


def read_truth(text: str) -> bool:
    if (found := _TRUTHS.get(text.strip().lower())) is None:
        raise ValueError(f"{quoted(text)} is not true or false")
    return found


def read_number(text: str, decimal_mark: str | None) -> int | float:
    """A whole number is exact, however it is written. Without a mark, either may be meant."""
    readings = _readings(text)
    if decimal_mark is None and "," in text and is_ambiguous(text):
        raise ValueError(
            f"the comma in {quoted(text)} may mark decimals or thousands; "
            "save the numbers with a decimal point and no thousands separators"
        )
    plain = readings.get(decimal_mark) if decimal_mark else next(iter(readings.values()), None)
    if plain is None and readings and decimal_mark:
        mark = _MARK_NAMES[decimal_mark]
        raise ValueError(f"{quoted(text)} is not a number with a decimal {mark}, as the others are")
    if plain is None:
        raise ValueError(f"{quoted(text)} is not a number")
    if math.isinf(number := float(plain)) and "inf" not in plain:
        raise ValueError(f"{quoted(text)} is too large")
    if 2**53 <= abs(number) <= 2**64 and (exact := Decimal(plain)) == int(exact):
        return int(exact)
    return number


def _readings(text: str) -> dict[str, str]:
    """The number as Python writes it, for each decimal mark with which it is one."""
    text = text.translate(_TYPESET).strip().lower()
    found = {}
    for mark, other in (".,", ",."):
        if _GROUPED[mark].fullmatch(text):
            found[mark] = re.sub(f"[^-+0-9{mark}]", "", text).replace(mark, ".")
        elif other not in text and _PLAIN.fullmatch(plain := text.replace(mark, ".")):
            found[mark] = plain
    return found


def is_ambiguous(text: str) -> bool:
    """1,234 and 1.234 are each a thousand times more in one country than in another."""
    return len(set(_readings(text).values())) > 1


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """That of the first cell which can be read in only one way."""
    for cell in cells:
        if len(readings := _readings(cell)) == 1:
            return next(iter(readings))
    return None


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
