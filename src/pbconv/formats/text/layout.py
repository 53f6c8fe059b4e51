"""The layout that `fmt` gives a text. Only white space changes, unless it is to be compact."""

from __future__ import annotations

import re
from itertools import groupby

from pbconv.base.collector import collector_paused
from pbconv.base.limits import check_time
from pbconv.formats.detect import skip_blank
from pbconv.formats.text.tree import SMALL, Entry, Tree, count_comments, newline_of

INDENT = b"  "

_LINE_END = re.compile(rb"[\r\n]")
_NOT_ONLY_NUMBERS = re.compile(rb"""[{<"'#]""")
_NODES = (b"node", b"node_def")
_MOST_REMEMBERED = 2**12

_Known = dict[tuple[bytes, bytes, bool, bytes], list[bytes]]


@collector_paused()
def formatted(
    text: bytes, compact: bool = False, indent: bytes = b"", newline: bytes | None = None
) -> bytes:
    """`text` must be one that the reader accepts."""
    layout = _Layout(text, newline or newline_of(text), compact, {})
    pieces = layout.lines(layout.tree.root, indent, False)
    pieces[0] = pieces[0].lstrip(b"\r\n")
    return b"".join([*pieces, layout.newline])


def on_one_line(block_name: bytes, fields: bytes) -> bytes:
    """Some fields of a block, as `--compact` writes them. They must have no comments."""
    layout = _Layout(b"%b {%b}" % (block_name or b"root", fields), b"\n", True, {})
    (block,) = layout.tree.fields(layout.tree.root)
    return layout.block(block, b"", True)[2:-2]


def _frame(piece: bytes) -> tuple[bytes | None, list[bytes]]:
    """The piece with its strings emptied, and its parts between quotes, if quotes show them."""
    parts = piece.split(b'"')
    frame = b'""'.join(parts[::2])
    if b"#" in frame or b"'" in frame or (b"\\" in piece and b'\\"' in piece):
        return None, []
    return frame, parts


class _Layout:
    """`in_attr` says throughout that the text is to be compact, and that this is within an attr."""

    def __init__(self, text: bytes, newline: bytes, compact: bool, known: _Known) -> None:
        self.text, self.tree = text, Tree(text)
        self.newline, self.compact = newline, compact
        self._known = known

    def lines(self, block: Entry, indent: bytes, in_attr: bool) -> list[bytes]:
        """The inside of a block, a field to a line, up to its last line's end."""
        text, last = self.text, block.value + 1
        pieces: list[bytes] = []
        usual = self.newline + indent
        tidy: set[bytes | None] = set()
        fields = self.tree.fields(block, runs=True)
        while entry := next(fields, None):
            gap = text[last : entry.start]
            if last == 0:
                gap = b"\n" + gap
            if gap != usual:
                gap = self._broken(gap, indent, is_first=not pieces)
            pieces += gap, (laid := self._field(entry, indent, in_attr))
            last = entry.after
            if entry.name not in _NODES or not text.startswith(laid, entry.start):
                continue
            if len(laid) <= SMALL and len(tidy) < _MOST_REMEMBERED:
                tidy.add(_frame(usual + laid)[0])
            if (end := self._tidy_nodes(last, usual, tidy)) > last:
                pieces.append(text[last:end])
                last, fields = end, self.tree.fields(block._replace(value=end - 1), runs=True)
        return [*pieces, self._comments(text[last : block.end - 1], indent, not pieces)[0]]

    def _tidy_nodes(self, at: int, usual: bytes, tidy: set[bytes | None]) -> int:
        """Skip the nodes that are laid out as earlier ones were. It is quicker than the tree."""
        text, closing = self.text, usual + b"}"
        following = closing + usual + b"node"
        while (end := text.find(closing, at, at + SMALL)) > 0 and text.startswith(following, end):
            frame = _frame(text[at : end + len(closing)])[0]
            if not frame or frame not in tidy:
                break
            at = end + len(closing)
        check_time()
        return at

    def block(self, entry: Entry, indent: bytes, in_attr: bool) -> bytes:
        opener, closer = (
            self.text[entry.value : entry.value + 1],
            self.text[entry.end - 1 : entry.end],
        )
        if self._spans_lines(entry, in_attr):
            inside = self.lines(entry, indent + INDENT, in_attr)
            return b"".join([opener, *inside, self.newline, indent, closer])
        words = []
        for name, group in groupby(self.tree.fields(entry, runs=True), lambda field: field.name):
            fields = list(group)
            is_repeated = entry.name == b"list" or name.endswith(b"_val")
            if in_attr and is_repeated and (listed := self._as_list(fields)):
                words.append(listed)
            else:
                words += [self._field(field, indent, in_attr) for field in fields]
        return b" ".join([opener, *words, closer]) if words else opener + closer

    def _spans_lines(self, entry: Entry, in_attr: bool) -> bool:
        if in_attr:
            return count_comments(self.text, entry.value, entry.end) > 0
        return _LINE_END.search(self.text, entry.value, entry.end) is not None

    def _as_list(self, fields: list[Entry]) -> bytes | None:
        """Several scalars of one name, in brackets."""
        if len(fields) == 1:
            return None
        values = []
        for field in fields:
            if field.run_gap:
                values += self.text[field.start : field.end].split()[1::2]
                continue
            for item in self.tree.values([field], field.name):
                if self.tree.is_block(item):
                    return None
                values.append(self._scalar(item, b"", True))
        return b"%b: [%b]" % (fields[0].name, b", ".join(values)) if values else None

    def _field(self, entry: Entry, indent: bytes, in_attr: bool) -> bytes:
        text, name = self.text, entry.name
        if entry.run_gap:
            return text[entry.start : entry.end].replace(entry.run_gap, self.newline + indent)
        in_attr = in_attr or (self.compact and name == b"attr")
        deeper = indent + INDENT
        head = text[entry.start : entry.value]
        if b"#" in head:
            name_end = entry.start + len(name)
            colon = skip_blank(text, name_end)
            head = b"".join(name.split())
            if colon < entry.value:
                head += self._joint(text[name_end:colon], deeper, b"") + b":"
                name_end = colon + 1
            head += self._joint(text[name_end : entry.value], deeper, b" ")
        elif head:
            head = b"".join(head.split()) + b" "
        if self.tree.is_block(entry):
            value = self._recalled(entry, indent, in_attr)
        elif self.tree.is_list(entry):
            value = self._list(entry, indent, in_attr)
        else:
            value = self._scalar(entry, deeper, in_attr)
        if entry.after == entry.end:
            return head + value
        gap, separator = text[entry.end : entry.after - 1], text[entry.after - 1 : entry.after]
        return head + value + self._joint(gap, deeper, b"") + separator

    def _recalled(self, entry: Entry, indent: bytes, in_attr: bool) -> bytes:
        """Apart from their strings most nodes repeat one another, and are laid out once."""
        if entry.end - entry.value > SMALL:
            return self.block(entry, indent, in_attr)
        piece = self.text[entry.value : entry.end]
        frame, parts = _frame(piece)
        frame = frame or piece
        key = entry.name, indent, in_attr, frame
        if not (known := self._known.get(key)):
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            alone = Entry(entry.name, 0, 0, 0, len(frame), len(frame))
            laid = _Layout(frame, self.newline, self.compact, self._known).block(
                alone, indent, in_attr
            )
            known = self._known[key] = laid.split(b'"')[::2] if parts else [laid]
        if not parts:
            return known[0]
        parts[::2] = known
        return b'"'.join(parts)

    def _list(self, entry: Entry, indent: bytes, in_attr: bool) -> bytes:
        """Its lines break where they did, since they may be the rows of a matrix."""
        text, deeper = self.text, indent + INDENT
        keeps_lines = self._spans_lines(entry, in_attr)
        if not keeps_lines and not _NOT_ONLY_NUMBERS.search(text, entry.value, entry.end):
            return b"".join(text[entry.value : entry.end].split()).replace(b",", b", ")
        pieces, last, margin = [b"["], entry.value + 1, indent
        for item in self.tree.items(entry):
            gap, is_first = text[last : item.start], len(pieces) == 1
            if keeps_lines and _LINE_END.search(gap):
                margin = deeper
                pieces.append(self._broken(gap, deeper, is_first))
            elif not is_first:
                pieces.append(b" ")
            pieces.append(self._field(item, margin, in_attr))
            last = item.after
        gap = text[last : entry.end - 1]
        if keeps_lines and _LINE_END.search(gap):
            pieces += self._comments(gap, deeper, len(pieces) == 1)[0], self.newline, indent
        return b"".join([*pieces, b"]"])

    def _scalar(self, entry: Entry, indent: bytes, in_attr: bool) -> bytes:
        """Adjacent strings keep their lines."""
        text, last, pieces = self.text, entry.value, []
        is_string = text[last] in b"\"'"
        for start, end in self.tree.words(entry):
            gap = text[last:start]
            if is_string and not in_attr and _LINE_END.search(gap):
                pieces.append(self._broken(gap, indent, True))
            elif pieces:
                pieces.append(self._joint(gap, indent, b" " if is_string else b""))
            pieces.append(text[start:end])
            last = end
        return b"".join(pieces)

    def _joint(self, gap: bytes, indent: bytes, plain: bytes) -> bytes:
        """Within a field, only a comment breaks the line."""
        return self._broken(gap, indent, True) if b"#" in gap else plain

    def _broken(self, gap: bytes, indent: bytes, is_first: bool) -> bytes:
        comments, ends_blank = self._comments(gap, indent, is_first)
        return comments + self.newline * (1 + ends_blank) + indent

    def _comments(self, gap: bytes, indent: bytes, is_first: bool) -> tuple[bytes, bool]:
        """Also says whether a blank line follows them. None is kept at the start of a block."""
        trailing, *lines = [line.strip() for line in (gap + b" ").splitlines()]
        pieces = [INDENT, trailing] if trailing else []
        is_blank = False
        for number, line in enumerate(lines, 1):
            if line:
                pieces += self.newline * (1 + is_blank), indent, line
                is_blank = is_first = False
            elif number < len(lines):
                is_blank = not is_first
        return b"".join(pieces), is_blank
