"""Syntax errors, and how they are shown."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from pbconv.base.errors import PbconvError, printable
from pbconv.graph.attrs import to_text

_CONTEXT = 60
_HINTS = {
    rb"//|/\*": "comments start with #",
    rb"<{7}|={7}|>{7}": "this looks like an unresolved merge conflict",
    rb"=": "write name: value",
    rb"\xe2\x80[\x98-\x9f]": 'replace curly quotes with straight ones (")',
}


class Fault(Exception):
    """What is wrong at one offset of the text."""

    def __init__(self, at: int, message: str, word: bytes = b"") -> None:
        """`word` is what the one at the offset should be, if only its letter case is wrong."""
        super().__init__(message)
        self.at, self.word = at, word

    def render(self, text: bytes, name: str) -> str:
        """The position and the message, then the line with a caret under the place."""
        line, column = position(text, self.at)
        shown, caret = pointed_at(text, self.at)
        heading = printable(f"{name}:{line}:{column}: {self}")
        return f"{heading}\n  {shown}\n  {caret}"


class TooDeep(Fault):
    """Messages nest past the limit."""


class SyntaxFailure(PbconvError):
    """A `Fault` as the user gets it, with what it takes to correct the text and read it again."""

    at = 0
    word = text = b""
    name = ""
    message_class: Any = None


def pointed_at(text: bytes, at: int) -> tuple[str, str]:
    """The line around an offset, cut short if it is long, and a line with a caret under it."""
    before = _visible(re.split(rb"[\r\n]", text[max(at - 4 * _CONTEXT, 0) : at])[-1])
    after = _visible(re.split(rb"[\r\n]", text[at : at + 4 * _CONTEXT])[0])
    before = before if len(before) <= _CONTEXT else f"...{before[-_CONTEXT:]}"
    after = after if len(after) <= _CONTEXT else f"{after[:_CONTEXT]}..."
    width = len(before) + sum(unicodedata.east_asian_width(c) in "WF" for c in before)
    return before + after, f"{' ' * width}^"


def position(text: bytes, at: int) -> tuple[int, int]:
    """The line and the column, in characters, both from 1."""
    start = line_start(text, 0, at)
    return count_lines(text, 0, start) + 1, len(to_text(text[start:at])) + 1


def positions(text: bytes, offsets: set[int]) -> dict[int, dict[str, Any]]:
    """The line and column of each offset, in one pass."""
    places = {}
    line, column, last = 1, 1, 0
    for at in sorted(offsets):
        if line_ends := count_lines(text, last, at):
            line += line_ends
            column, last = 1, line_start(text, last, at)
        column += len(to_text(text[last:at]))
        last = at
        places[at] = {"line": line, "column": column}
    return places


def line_start(text: bytes, start: int, end: int) -> int:
    """The offset after the last line end in the range, or 0 if it has none."""
    return max(text.rfind(b"\n", start, end), text.rfind(b"\r", start, end)) + 1


def count_lines(text: bytes, start: int, end: int) -> int:
    """The line ends in the range: LF, CRLF or CR."""
    lf, cr, both = (text.count(mark, start, end) for mark in (b"\n", b"\r", b"\r\n"))
    return lf + cr - both


def expected(what: str, text: bytes, at: int) -> Fault:
    if at >= len(text):
        message = f"expected {what}, but the file ends here; it may have been cut short"
        return Fault(len(text.rstrip()), message)
    hint = next((f"; {h}" for key, h in _HINTS.items() if re.match(key, text[at : at + 7])), "")
    return Fault(at, f"expected {what}, but found {_describe(text[at : at + 40])}{hint}")


def _describe(rest: bytes) -> str:
    if word := re.match(rb"[\w.+-]+", rest):
        return repr(word[0].decode())
    char = to_text(rest)[0]
    if char in "\"'":
        return "a string"
    if "!" <= char <= "~":
        return repr(char)
    if "\udc80" <= char <= "\udcff":
        return f"the byte 0x{rest[0]:02X}, which is not UTF-8"
    code = f"U+{ord(char):04X} {unicodedata.name(char, '')}".strip()
    return f"{char} ({code})" if char.isprintable() else f"an invisible character ({code})"


def _visible(part: bytes) -> str:
    return printable(to_text(part).replace("\t", " "))
