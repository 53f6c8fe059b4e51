"""A shortcut for the nodes of a graph.

Apart from their names and inputs, most nodes repeat one another, so each distinct attr is parsed
once. Patterns only suggest where to cut. Every piece must parse on its own, and if one does not,
the node is left to the general parser. So the result is always the same.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from pbconv.base.limits import check_time
from pbconv.formats.text.faults import Fault
from pbconv.formats.text.fields import Field, fields_of
from pbconv.formats.wire import varint
from pbconv.proto.graph_pb2 import NodeDef

Part = tuple[bytes, int]
"""Wire bytes, and the bits of the fields that they set."""

_PLAIN = rb"[ !#-\[\]-~]"
_PRINTED_HEAD = (
    rb'\s*%b \{(\r?\n *)  name: "(PLAIN+)"'
    rb'\1  op: "(PLAIN+)"((?:\1  input: "PLAIN*"){0,4096})(?=\r?\n)'
).replace(b"PLAIN", _PLAIN)
_LONGEST_PIECE = 2**13
_MOST_REMEMBERED = 2**22
_DEEPEST_BLOCK = 6
# Without comments, escapes and single quotes, the last two double quotes enclose a string.
_IN_TEMPLATES = bytes(range(32, 127)).translate(None, b"#\\'") + b"\t\r\n"

# Repetitions are bounded, because the regex engine keeps a record for each.
_COMMENT = rb"#[^\r\n]*[\r\n]"
_GAP = rb"\s*(?:%b\s*){0,64}" % _COMMENT
_NAME = rb"""(?:"[ !#-&(-\[\]-~]+"|'[ !#-&(-\[\]-~]+')"""
_STRING = rb"""(?:"[^"\\\n]*(?:\\.[^"\\\n]*){0,512}"|'[^'\\\n]*(?:\\.[^'\\\n]*){0,512}')"""
_TEXT, _INPUTS, _OTHER = 3, 4, 5

_FIELDS = fields_of(NodeDef.DESCRIPTOR)
_NAME_TAG, _OP_TAG, _INPUT_TAG = (_FIELDS[name].tag for name in (b"name", b"op", b"input"))
_HEAD_BITS = _FIELDS[b"name"].bit | _FIELDS[b"op"].bit


@cache
def _heads(field: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """The start of a node as a printer writes it, and as anyone may."""
    name = field.encode()
    return re.compile(_PRINTED_HEAD % name), re.compile(rb"%b%b(?:\s*:)?\s*\{" % (_GAP, name))


@cache
def _statement() -> re.Pattern[bytes]:
    """The next field of a node in any layout, or the node's end. It is slow to compile."""
    block = rb"(?!)"
    for _ in range(_DEEPEST_BLOCK):
        inner = b"|".join([block, _STRING, _COMMENT])
        block = rb"""\{[^{}"'#]*(?:(?:%b)[^{}"'#]*){0,256}\}""" % inner
    fields = [
        rb"(name|op|input|device)\s*:\s*(%b)(?=%b[\w},;])" % (_NAME, _GAP),
        rb"input\s*:\s*\[\s*((?:%b(?:\s*,\s*%b){0,256}\s*)?)\]" % (_NAME, _NAME),
        rb"([a-z_]+(?:\s*:)?\s*%b)" % block,
    ]
    return re.compile(rb"%b(?:(\})|(?:%b)(?:\s*[,;])?)" % (_GAP, b"|".join(fields)))


class NodeReader:
    def __init__(self, text: bytes, parse: Callable[[bytes, int], Part]) -> None:
        self._text = text
        self._parse = parse
        self._most_depth = 0
        self._known: dict[bytes, Part] = {}
        self._remembered = 0

    def read(self, field: Field, at: int, most_depth: int, out: bytearray) -> int:
        """Append the nodes that follow `at` for as long as they fit, and give where they end."""
        if most_depth < 0:
            return at
        if most_depth != self._most_depth:
            self._most_depth = most_depth
            self._known.clear()
        text, node_tag = self._text, field.tag
        printed, typed = _heads(field.name)
        while True:
            check_time()
            if match := printed.match(text, at):
                found = self._printed(match)
            else:
                match = typed.match(text, at)
                found = match and self._typed(match.end())
            if not found:
                return at
            payload, at = found
            out += node_tag + varint(len(payload)) + payload

    def _printed(self, head: re.Match[bytes]) -> tuple[bytes, int] | None:
        """Its indentation shows where the node and its attrs end."""
        indent, name, op, inputs = head.groups()
        start = head.end()
        end = self._text.find(indent + b"}", start, start + _LONGEST_PIECE)
        if end < 0:
            return None
        tail = self._text[start:end]
        part = self._known.get(tail) or self._learn_tail(tail, indent + b"  attr {")
        if not part or part[1] & _HEAD_BITS:
            return None
        record = [_NAME_TAG, varint(len(name)), name, _OP_TAG, varint(len(op)), op]
        for source in inputs.split(b'"')[1::2]:
            record += _INPUT_TAG, varint(len(source)), source
        record.append(part[0])
        return b"".join(record), end + len(indent) + 1

    def _typed(self, at: int) -> tuple[bytes, int] | None:
        text, statement, known = self._text, _statement().match, self._known
        record: list[bytes] = []
        seen = 0
        last = at + _LONGEST_PIECE
        while match := statement(text, at, last):
            kind, at = match.lastindex, match.end()
            if kind == _OTHER:
                if not (part := known.get(match[_OTHER]) or self._learn(match[_OTHER])):
                    return None
                record.append(part[0])
                bits = part[1]
            elif kind == _TEXT:
                field, value = _FIELDS[match[2]], match[_TEXT][1:-1]
                record += field.tag, varint(len(value)), value
                bits = field.bit
            elif kind == _INPUTS:
                for source in match[_INPUTS].replace(b"'", b'"').split(b'"')[1::2]:
                    record += _INPUT_TAG, varint(len(source)), source
                continue
            else:
                return b"".join(record), at
            if seen & bits:
                return None
            seen |= bits
        return None

    def _learn_tail(self, tail: bytes, attr_start: bytes) -> Part | None:
        first, *attrs = tail.split(attr_start)
        records, seen = [], 0
        for piece in (first, *[attr_start + attr for attr in attrs]):
            part = self._known.get(piece) or self._learn(piece)
            if not part or seen & part[1]:
                return None
            records.append(part[0])
            seen |= part[1]
        return self._remember(tail, (b"".join(records), seen))

    def _learn(self, piece: bytes) -> Part | None:
        try:
            part = self._from_template(piece) or self._parse(piece, self._most_depth)
        except Fault:
            return None
        return self._remember(piece, part)

    def _from_template(self, piece: bytes) -> Part | None:
        """Many attrs differ only in their last string, as those that name a node or a function do.

        One with as many fillers in its place has the same wire bytes around them.
        """
        if piece.count(b'"') <= 2 or piece.translate(None, _IN_TEMPLATES):  # Two are its key's.
            return None
        before, value, after = piece.rsplit(b'"', 2)
        if not value or b"\n" in value or b"\r" in value:
            return None
        fillers = b"~" * len(value)
        template = b'"'.join([before, fillers, after])
        wire, bits = self._known.get(template) or self._remember(
            template, self._parse(template, self._most_depth)
        )
        if not 0 <= wire.find(fillers) == wire.rfind(fillers):
            return None
        return wire.replace(fillers, value), bits

    def _remember(self, piece: bytes, part: Part) -> Part:
        self._remembered += len(piece)
        if self._remembered > _MOST_REMEMBERED:
            self._known.clear()
            self._remembered = 0
        self._known[piece] = part
        return part
