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
_WORDS = ("true", "false", "na", "n/a", "#n/a", "null", "none", "-", "?")
EITHER_MARK = "?"
"""Like no decimal mark, but 1.234 is in doubt as well as 1,234."""
_MARK_NAMES = {".": "point", ",": "comma"}


def read_truth(text: str) -> bool:
    if (found := _TRUTHS.get(text.strip().lower())) is None:
        raise ValueError(f"{quoted(text)} is not true or false")
    return found


def read_number(text: str, decimal_mark: str | None) -> int | float:
    """A whole number is exact, however it is written. Without a mark, either may be meant."""
    if (word := text.strip().lower()) in ("true", "false"):
        return _TRUTHS[word]
    readings = _readings(text)
    is_in_doubt = decimal_mark == EITHER_MARK or (decimal_mark is None and "," in text)
    if is_in_doubt and len(set(readings.values())) > 1:
        raise ValueError(
            f"no number in the first rows shows whether {quoted(text)} has decimals or thousands; "
            "save the file with commas between cells, decimal points and no thousands separators"
        )
    decimal_mark = None if is_in_doubt else decimal_mark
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


def is_value(text: str) -> bool:
    """Whether a cell is a number, or a word that stands in a column of numbers."""
    return bool(_readings(text)) or text.strip().lower() in _WORDS


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """That of the first cell which can be read in only one way."""
    for cell in cells:
        if len(readings := _readings(cell)) == 1:
            return next(iter(readings))
    return None


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
