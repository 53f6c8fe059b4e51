"""Adding and removing the fields of a text, in the style of the text around them.

A field that has its lines to itself owns the comment after it, and the comment lines directly
above it. Those that open the file belong to the file.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from pbconv.formats.text.layout import INDENT, formatted, on_one_line
from pbconv.formats.text.tree import Entry, Tree, count_comments, newline_of

_END_OF_LINE = re.compile(rb"[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n|\Z)")
_BLANK_LINE = re.compile(rb"[ \t]*(?:\r\n|\r|\n)")
_SPACES = re.compile(rb"[ \t]*")
_FIRST_ATTR = re.compile(rb"\battr:? ?\{([ \t]*\w)?")


class Edit(NamedTuple):
    """`text` takes the place of the bytes from `start` to `end`."""

    start: int
    end: int
    text: bytes = b""


def merged(edits: Iterable[Edit]) -> list[Edit]:
    """In order, and with those that touch or overlap made one."""
    groups: list[tuple[int, list[bytes]]] = []
    ends: list[int] = []
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        if ends and start <= ends[-1]:
            groups[-1][1].append(text)
            ends[-1] = max(end, ends[-1])
        else:
            groups.append((start, [text]))
            ends.append(end)
    return [Edit(start, end, b"".join(texts)) for (start, texts), end in zip(groups, ends)]


def edited(text: bytes, edits: Iterable[Edit]) -> bytes:
    pieces: list[bytes | memoryview] = []
    whole, at = memoryview(text), 0
    for edit in merged(edits):
        pieces += whole[at : edit.start], edit.text
        at = edit.end
    return b"".join([*pieces, whole[at:]]) if pieces else text


def comments_removed(text: bytes, edits: Iterable[Edit]) -> int:
    return sum(count_comments(text, *e[:2]) - count_comments(e.text) for e in merged(edits))


class _Margin(NamedTuple):
    """What is in front of an entry that starts its line."""

    top: int
    """Where its own comments start, or else its line."""
    indent: bytes
    follows_blank: bool


class Editor:
    """Gives edits, and changes nothing."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.text = tree, tree.text
        self._newline = newline_of(tree.text)

    def indent_of(self, fields: Iterable[Entry], outer: bytes | None) -> bytes:
        """Of the fields of a block whose own indent is `outer`, which is None for the root."""
        margin = next(filter(None, map(self._margin, fields)), None)
        return margin.indent if margin else b"" if outer is None else outer + INDENT

    def move(self, entry: Entry, place: Entry) -> list[Edit]:
        """Put one scalar, with its comments, where another is. That one must be moved too."""
        above, trailing = (self.text[slice(*span)] for span in self._comments(entry))
        to_above, to_trailing = self._comments(place)
        if above and not self._margin(place):
            above = self._newline + above
        if trailing and not self._own_line(place):
            trailing += self._newline
        value = Edit(place.value, place.end, self.text[entry.value : entry.end])
        return [Edit(*to_above, above), value, Edit(*to_trailing, trailing)]

    def _comments(self, entry: Entry) -> tuple[tuple[int, int], tuple[int, int]]:
        """The spans of those above it and of the one after it."""
        margin, rest = self._margin(entry), self._own_line(entry)
        above = (margin.top, entry.start - len(margin.indent)) if margin else (entry.start,) * 2
        return above, (entry.after, entry.after + (len(rest[0].rstrip(b"\r\n")) if rest else 0))

    def _own_line(self, entry: Entry) -> re.Match[bytes] | None:
        """The rest of its line, unless it shares a line with other fields."""
        return _END_OF_LINE.match(self.text, entry.after) if self._margin(entry) else None

    def remove(self, entry: Entry) -> Edit:
        text = self.text
        margin, rest = self._margin(entry), _END_OF_LINE.match(text, entry.after)
        if margin and rest:
            blank = margin.follows_blank and _BLANK_LINE.match(text, rest.end())
            return Edit(margin.top, (blank or rest).end())
        if rest or (entry.is_item and entry.after == entry.end):
            gap = text[entry.before : entry.start]
            return Edit(entry.before + len(gap.rstrip(b" \t")), entry.after)
        spaces = _SPACES.match(text, entry.after)
        assert spaces
        return Edit(entry.start, spaces.end())

    def insert_before(self, anchor: Entry, block: Entry, fields: bytes) -> Edit:
        """`fields` are as the printer writes them."""
        if not (margin := self._margin(anchor)):
            return Edit(anchor.start, anchor.start, on_one_line(block.name, fields) + b" ")
        lines = self._lines(fields, margin.indent, anchor)
        if margin.follows_blank and margin.top and self.tree.is_block(anchor):
            lines += self._newline
        return Edit(margin.top, margin.top, lines)

    def insert_after(
        self, anchor: Entry | None, block: Entry, fields: bytes, indent: bytes
    ) -> Edit:
        """With no anchor, at the start of the block."""
        at = anchor.after if anchor else block.value + 1
        if at == 0:
            return self.insert_before(next(self.tree.fields(block)), block, fields)
        if not (rest := _END_OF_LINE.match(self.text, at)):
            pad = b"" if self.text[at : at + 1].isspace() else b" "
            return Edit(at, at, b" " + on_one_line(block.name, fields) + pad)
        start = b"" if rest[0].endswith((b"\n", b"\r")) else self._newline
        return Edit(rest.end(), rest.end(), start + self._lines(fields, indent, anchor))

    def insert_items(self, anchor: Entry, values: Sequence[bytes], is_after: bool) -> list[Edit]:
        """Beside an item that has a line of its own, they get one too."""
        listed, margin, rest = b", ".join(values), self._margin(anchor), self._own_line(anchor)
        if margin and rest and is_after:
            line = margin.indent + listed + self._newline
            return [Edit(anchor.end, anchor.end, b","), Edit(rest.end(), rest.end(), line)]
        if margin and rest:
            return [Edit(margin.top, margin.top, margin.indent + listed + b"," + self._newline)]
        if is_after:
            return [Edit(anchor.end, anchor.end, b", " + listed)]
        return [Edit(anchor.start, anchor.start, listed + b", ")]

    def _lines(self, fields: bytes, indent: bytes, neighbour: Entry | None) -> bytes:
        is_compact = self._is_compact
        if neighbour and neighbour.name == b"attr":
            is_compact = self._newline not in self.text[neighbour.start : neighbour.end]
        return formatted(fields, is_compact, indent, self._newline)

    @cached_property
    def _is_compact(self) -> bool:
        """A text with no attr at all was not printed by TensorFlow."""
        first = _FIRST_ATTR.search(self.text)
        return not first or bool(first[1])

    def _margin(self, entry: Entry) -> _Margin | None:
        *lines, indent = (self.text[entry.before : entry.start] + b".").splitlines(keepends=True)
        if not lines and entry.before:
            return None
        line_start = top = entry.start - len(indent) + 1
        above = lines[1 if entry.before else 0 :]
        while above and above[-1].strip():
            top -= len(above.pop())
        if top == 0:
            return _Margin(line_start, indent[:-1], not lines)
        return _Margin(top, indent[:-1], bool(above))
