"""Patterns that are one class of characters, such as the punctuation that is stripped from text.

RE2's Python wrapper takes microseconds for each match. So RE2 is asked only which ASCII characters
the class has, and Python's own engine, which is linear on such a pattern, finds them.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

# Brackets with no bracket inside but an escaped one or a POSIX name, a shorthand, or a literal.
_ONE_CLASS = re.compile(
    rb"(?s)(\[(?!\^?\])(?:[^\\\[\]]|\\[^Q]|\[:[a-z]+:\]){1,200}\]|\\[dswDSW]|[\w ,;:!#-])(\+?)"
)
_MAY_MATCH_MORE = re.compile(rb"\[\^|\\[A-Zpx0-9]|[\x80-\xff]")


class CharacterClass(NamedTuple):
    members: bytes
    """Those of ASCII."""
    pattern: re.Pattern[bytes]
    is_ascii: bool
    """Whether it has no others, and so `pattern` is right for any text."""


def as_character_class(pattern: bytes, regex: Any) -> CharacterClass | None:
    """`regex` is the pattern as RE2 has compiled it."""
    if not (match := _ONE_CLASS.fullmatch(pattern)):
        return None
    members = bytes([code for code in range(128) if regex.fullmatch(bytes([code]))])
    if not members:
        return None
    listed = re.compile(b"[%b]%b" % (re.escape(members), match[2]))
    return CharacterClass(members, listed, not _MAY_MATCH_MORE.search(pattern))
