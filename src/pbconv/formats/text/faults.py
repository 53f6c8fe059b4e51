"""Syntax errors, and how they are shown."""

from __future__ import annotations

import re
import unicodedata

from pbconv.base.errors import printable

_CONTEXT = 60
_HINTS = {
    rb"//|/\*": "comments start with #",
    rb"<{7}|={7}|>{7}": "this looks like an unresolved merge conflict",
    rb"=": "write name: value",
    rb"\xe2\x80[\x98-\x9f]": 'replace curly quotes with straight ones (")',
}


class Fault(Exception):
    """What is wrong at one offset of the text."""

    def __init__(self, at: int, message: str) -> None:
        super().__init__(message)
        self.at = at

    def render(self, text: bytes, name: str) -> str:
        """The position and the message, then the line with a caret under the place."""
        line, column = position(text, self.at)
        start = text.rfind(b"\n", 0, self.at) + 1
        before = _visible(text[max(start, self.at - 4 * _CONTEXT) : self.at])
        after = _visible(text[self.at : self.at + 4 * _CONTEXT].partition(b"\n")[0].rstrip(b"\r"))
        before = before if len(before) <= _CONTEXT else f"...{before[-_CONTEXT:]}"
        after = after if len(after) <= _CONTEXT else f"{after[:_CONTEXT]}..."
        width = len(before) + sum(unicodedata.east_asian_width(c) in "WF" for c in before)
        heading = printable(f"{name}:{line}:{column}: {self}")
        return f"{heading}\n  {before}{after}\n  {' ' * width}^"


class TooDeep(Fault):
    """Messages nest past the limit."""


def position(text: bytes, at: int) -> tuple[int, int]:
    """The line and the column, in characters, both from 1."""
    start = text.rfind(b"\n", 0, at) + 1
    return text.count(b"\n", 0, start) + 1, len(text[start:at].decode(errors="replace")) + 1


def expected(what: str, text: bytes, at: int) -> Fault:
    if at >= len(text):
        message = f"expected {what}, but the file ends here; it may have been cut short"
        return Fault(len(text.rstrip()), message)
    hint = next((f"; {h}" for key, h in _HINTS.items() if re.match(key, text[at : at + 7])), "")
    return Fault(at, f"expected {what}, but found {_describe(text[at : at + 40])}{hint}")


def _describe(rest: bytes) -> str:
    if word := re.match(rb"[\w.+-]+", rest):
        return repr(word[0].decode())
    char = rest.decode(errors="surrogateescape")[0]
    if char in "\"'":
        return "a string"
    if "!" <= char <= "~":
        return repr(char)
    if "\udc80" <= char <= "\udcff":
        return f"the byte 0x{rest[0]:02X}, which is not UTF-8"
    code = f"U+{ord(char):04X} {unicodedata.name(char, '')}".strip()
    return f"{char} ({code})" if char.isprintable() else f"an invisible character ({code})"


def _visible(part: bytes) -> str:
    return printable(part.decode(errors="replace").replace("\t", " "))
