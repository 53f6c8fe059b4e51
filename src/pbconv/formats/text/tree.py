"""The lossless syntax tree: where each field lies in a text that the reader has accepted.

The tree holds offsets, so comments, blank lines and spellings stay in the text between and within
its entries. A block is divided into its fields only when they are asked for.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from pbconv.base.limits import check_time
from pbconv.formats.detect import skip_blank

SMALL = 2**13
"""A block of up to this many bytes is usually skipped in one match."""

_DEEPEST_MATCH = 8
_OPENERS, _CLOSERS, _QUOTES = b"{<[", b"}>]", b"\"'"
_HASH, _BACKSLASH = b"#\\"
_SPACE = re.compile(rb"\s*")
_HEAD = re.compile(rb"(\w+)\b(?:\s*:)?\s*(?=[^\s#:])")
_NAME = re.compile(rb"\w+|\[[^\]]*\]")
_WORD = re.compile(rb"[\w.+-]+")
_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_MARK = re.compile(rb"""[][{}<>"'#]""")
_STRING_OR_COMMENT = re.compile(rb"""["'#]""")
_RUN = re.compile(rb"(\w+): [\w.+-]+(\r?\n[ \t]*)(?:\1: [\w.+-]+\2){6,1024}(?=\1:)")


class Entry(NamedTuple):
    """A field with its value, or one item of a `[list]`. The numbers are offsets, in order."""

    name: bytes
    before: int
    """Where the white space and comments in front of it start."""
    start: int
    value: int
    end: int
    after: int
    """Past the `,` or `;` that follows, if one does."""
    run_gap: bytes = b""
    """If it stands for many lines of `name: number`, what is between two of them."""

    @property
    def is_item(self) -> bool:
        return self.start == self.value


class Tree:
    def __init__(self, text: bytes) -> None:
        self.text = text
        self.root = Entry(b"", -1, -2, -1, len(text) + 1, len(text) + 1)
        """The whole text, as a block whose braces lie just outside it."""
        self._large_ends: dict[int, int] = {}

    def is_block(self, entry: Entry) -> bool:
        return self.text[entry.value] in b"{<"

    def is_list(self, entry: Entry) -> bool:
        return self.text[entry.value] in b"["

    def fields(self, block: Entry, runs: bool = False) -> Iterator[Entry]:
        """With `runs`, a tensor's values come up to a thousand lines to an entry."""
        text, before = self.text, block.value + 1
        at = self._next(before)
        while at < block.end - 1:
            check_time()
            if head := _HEAD.match(text, at):
                name, value = head[1], head.end()
            else:
                name = text[at : _end(_NAME, text, at)]
                value = self._next(at + len(name))
                value = self._next(value + 1) if text.startswith(b":", value) else value
            if runs and name.endswith(b"_val") and (run := _RUN.match(text, at)):
                end = run.end() - len(run[2])
                yield Entry(name, before, at, value, end, end, run[2])
                before, at = end, run.end()
                continue
            entry, at = self._entry(name, before, at, value)
            before = entry.after
            yield entry

    def items(self, listed: Entry) -> Iterator[Entry]:
        before = listed.value + 1
        at = self._next(before)
        while at < listed.end - 1:
            check_time()
            entry, at = self._entry(listed.name, before, at, at)
            before = entry.after
            yield entry

    def values(self, fields: Iterable[Entry], name: bytes) -> list[Entry]:
        """An entry for each value of one field, be it in a list or not."""
        found: list[Entry] = []
        for entry in fields:
            if entry.name == name:
                found += self.items(entry) if self.is_list(entry) else [entry]
        return found

    def within(self, block: Entry, *path: bytes) -> list[Entry]:
        found = [block]
        for name in path:
            found = [entry for outer in found for entry in self.values(self.fields(outer), name)]
        return found

    def words(self, entry: Entry) -> Iterator[tuple[int, int]]:
        """The spans of a scalar's parts: adjacent strings, or a sign and a number apart."""
        at = entry.value
        while at < entry.end:
            is_string = self.text[at] in _QUOTES
            end = _string_end(self.text, at) if is_string else _end(_WORD, self.text, at)
            yield at, end
            at = self._next(end)

    def _entry(self, name: bytes, before: int, start: int, value: int) -> tuple[Entry, int]:
        """Also gives where the next one starts."""
        text = self.text
        if text[value] in _OPENERS:
            end = self._block_end(value)
        elif text[value] in _QUOTES:
            end = _string_end(text, value)
            while text.startswith((b'"', b"'"), more := self._next(end)):
                end = _string_end(text, more)
        elif text[value : (end := _end(_WORD, text, value))] == b"-":
            end = _end(_WORD, text, self._next(end))
        following = self._next(end)
        if text.startswith((b",", b";"), following):
            return Entry(name, before, start, value, end, following + 1), self._next(following + 1)
        return Entry(name, before, start, value, end, end), following

    def _next(self, at: int) -> int:
        at = _end(_SPACE, self.text, at)
        return skip_blank(self.text, at) if self.text.startswith(b"#", at) else at

    def _block_end(self, start: int) -> int:
        if known := self._large_ends.get(start):
            return known
        text, small, at = self.text, _small_block().match, start
        opened: list[int] = []
        while True:
            if text[at] in _OPENERS:
                if match := small(text, at, at + SMALL):
                    at = match.end()
                else:
                    opened.append(at)
                    at += 1
            elif text[at] in _CLOSERS:
                at += 1
                self._large_ends[opened.pop()] = at
            else:
                at = _string_or_comment_end(text, at)
            if not opened:
                return at
            check_time()
            mark = _MARK.search(text, at)
            assert mark
            at = mark.start()


def count_comments(text: bytes, start: int = 0, end: int = sys.maxsize) -> int:
    """In a range that does not start within a string or a comment."""
    count, end = 0, text.rfind(b"#", start, end) + 1
    while mark := _STRING_OR_COMMENT.search(text, start, end):
        count += text[mark.start()] == _HASH
        start = _string_or_comment_end(text, mark.start())
    return count


def newline_of(text: bytes) -> bytes:
    """The line end that the text uses: its first, if it mixes them."""
    if (first := text.find(b"\n")) < 0:
        return b"\r" if b"\r" in text else b"\n"
    return b"\r\n" if text.endswith(b"\r", 0, first) else b"\n"


def _end(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    match = pattern.match(text, at)
    assert match
    return match.end()


def _string_or_comment_end(text: bytes, at: int) -> int:
    return _end(_REST_OF_LINE, text, at) if text[at] == _HASH else _string_end(text, at)


def _string_end(text: bytes, at: int) -> int:
    quote = text[at]
    while True:
        at = text.index(quote, at + 1)
        back = at - 1
        while text[back] == _BACKSLASH:
            back -= 1
        if (at - back) % 2:
            return at + 1


@cache
def _small_block() -> re.Pattern[bytes]:
    """Repetitions of groups are bounded, because the regex engine keeps a record for each."""
    string = rb"""(?:"[^"\\]*(?:\\.[^"\\]*){0,128}"|'[^'\\]*(?:\\.[^'\\]*){0,128}')"""
    # Giving characters back never helps, and costs time. Python 3.10 cannot be told so.
    plain = rb"""[^][{}<>"'#]*""" + (b"+" if sys.version_info >= (3, 11) else b"")
    block = rb"(?!)"
    for _ in range(_DEEPEST_MATCH):
        inner = rb"%b|%b|#[^\r\n]*[\r\n]" % (block, string)
        block = rb"[{<[]%b(?:(?:%b)%b){0,256}[]}>]" % (plain, inner, plain)
    return re.compile(block)
