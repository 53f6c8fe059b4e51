"""A cursor in MLIR's text. Every pattern is tried at the cursor alone, so reading is linear."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pbconv.formats.text.faults import Fault, TooDeep
from pbconv.formats.text.reader import most_depth
from pbconv.graph.attrs import to_text

Item = TypeVar("Item")

QUOTED = rb'"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"'
STRING = re.compile(QUOTED)
WORD = re.compile(rb"[A-Za-z_][\w$.]*")
INTEGER = re.compile(rb"\d{1,19}(?!\d)")
# Bounded, because the regex engine keeps a record for every repetition of a group.
BLANK = re.compile(rb"\s*(?://[^\r\n]*\s*){0,1000}")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_BRACKET = re.compile(QUOTED + rb'|->|[<>"]')
_NEXT = re.compile(rb"[%@^#!]?[\w$.]{1,40}|[\xc0-\xff][\x80-\xbf]{0,3}|.", re.DOTALL)


class Inexpressible(Fault):
    """The text is valid MLIR, but no GraphDef says the same."""


class Scanner:
    """The cursor always rests on the next token."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.depth = 0
        self.deepest = 0
        self._most_depth = most_depth()
        self.at = 0
        self.move(0)

    def move(self, at: int) -> None:
        while (blank := BLANK.match(self.text, at)) and blank.end() > at:
            at = blank.end()
            if not self.text.startswith(b"//", at):
                break
        self.at = at

    @property
    def is_done(self) -> bool:
        return self.at >= len(self.text)

    def sees(self, token: bytes | tuple[bytes, ...]) -> bool:
        return self.text.startswith(token, self.at)

    def skips(self, token: bytes) -> bool:
        if not self.text.startswith(token, self.at):
            return False
        self.move(self.at + len(token))
        return True

    def word(self) -> bytes:
        """The bare word at the cursor, which stays where it is."""
        found = WORD.match(self.text, self.at)
        return found[0] if found else b""

    def skips_word(self, word: bytes) -> bool:
        return self.word() == word and self.skips(word)

    def need(self, token: bytes) -> None:
        if not self.skips(token):
            raise self.expected(repr(token.decode()))

    def take(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if found := pattern.match(self.text, self.at):
            self.move(found.end())
        return found

    def demand(self, pattern: re.Pattern[bytes], what: str) -> re.Match[bytes]:
        if found := self.take(pattern):
            return found
        raise self.expected(what)

    def integer(self) -> int:
        return int(self.demand(INTEGER, "a number")[0])

    def string(self) -> str:
        at = self.at
        return to_text(unquoted(self.demand(STRING, "a string")[0], at))

    def name(self, what: str) -> str:
        """Bare or in quotes."""
        return self.string() if self.sees(b'"') else self.demand(WORD, what)[0].decode()

    def items(self, read: Callable[[], Item], closing: bytes) -> list[Item]:
        """Separated by commas, after the opening bracket and through the closing one."""
        found: list[Item] = []
        with self.nested():
            while not self.skips(closing):
                if found and not self.skips(b","):
                    raise self.expected(f"',' or {closing.decode()!r}")
                found.append(read())
        return found

    def skip_to_closing_angle(self) -> None:
        """From within angle brackets to after them."""
        start, depth = self.at, 1
        for found in _BRACKET.finditer(self.text, start):
            if found[0] == b'"':
                raise Fault(found.start(), "this string does not end on its line")
            depth += {b"<": 1, b">": -1}.get(found[0], 0)
            if not depth:
                self.move(found.end())
                return
        raise Fault(start, "the '<' before this is never closed")

    def reach(self, depth: int) -> None:
        self.deepest = max(self.deepest, depth)
        if depth > self._most_depth:
            raise TooDeep(self.at, f"brackets are nested {depth} deep")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        self.reach(self.depth)
        yield
        self.depth -= 1

    def expected(self, what: str) -> Fault:
        if not (found := _NEXT.match(self.text, self.at)):
            message = f"expected {what}, but the text ends here; it may have been cut short"
            return Fault(len(self.text.rstrip()), message)
        if found[0] == b'"':
            is_closed = STRING.match(self.text, self.at)
            shown = "a string" if is_closed else "a string that does not end on its line"
        else:
            shown = repr(to_text(found[0]))
        return Fault(self.at, f"expected {what}, but found {shown}")


def unquoted(literal: bytes, at: int) -> bytes:
    def unescaped(escape: re.Match[bytes]) -> bytes:
        if len(escape[1]) == 2:
            return bytes([int(escape[1], 16)])
        if escape[1] not in _ESCAPED:
            message = r"a string's escapes are \n, \t, \", \\ and two hex digits"
            raise Fault(at + 1 + escape.start(), message)
        return _ESCAPED[escape[1]]

    return _ESCAPE.sub(unescaped, literal[1:-1])
