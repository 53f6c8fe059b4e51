"""A shortcut for nodes that are laid out as a printer does it.

Apart from their names and inputs, most nodes repeat one another, so each distinct attr is parsed
once. The layout only suggests where to cut. Every piece starts a line and must parse on its own,
and if one does not, the node is left to the general parser. So the result is always the same.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from pbconv.base.limits import check_time
from pbconv.formats.text.faults import Fault
from pbconv.formats.text.fields import Field, fields_of
from pbconv.formats.wire import varint
from pbconv.proto.graph_pb2 import NodeDef

Part = tuple[bytes, int]
"""Wire bytes, and the bits of the fields that they set."""

_PLAIN = rb"[ !#-\[\]-~]"
_HEAD = (
    rb'\s*%b \{(\r?\n *)  name: "(PLAIN+)"'
    rb'\1  op: "(PLAIN+)"((?:\1  input: "PLAIN*"){0,4096})(?=\r?\n)'
).replace(b"PLAIN", _PLAIN)
_LONGEST_TAIL = 2**13
_MOST_REMEMBERED = 2**22


class NodeReader:
    def __init__(self, text: bytes, parse: Callable[[bytes, int], Part]) -> None:
        self._text = text
        self._parse = parse
        self._known: dict[int, dict[bytes, Part]] = {}
        self._remembered = 0

    def read(self, field: Field, at: int, most_depth: int, out: bytearray) -> int:
        """Append the nodes that follow `at` for as long as they fit, and give where they end."""
        if most_depth < 0:
            return at
        text, node_tag = self._text, field.tag
        head = re.compile(_HEAD % field.name.encode()).match
        known = self._known.setdefault(most_depth, {})
        name_field, op_field, input_field = map(
            fields_of(NodeDef.DESCRIPTOR).__getitem__, (b"name", b"op", b"input")
        )
        name_tag, op_tag, input_tag = name_field.tag, op_field.tag, input_field.tag
        head_bits = name_field.bit | op_field.bit
        while match := head(text, at):
            check_time()
            indent, name, op, inputs = match.groups()
            start = match.end()
            end = text.find(indent + b"}", start, start + _LONGEST_TAIL)
            if end < 0:
                break
            tail = text[start:end]
            part = known.get(tail) or self._learn(tail, indent + b"  attr {", most_depth)
            if not part or part[1] & head_bits:
                break
            record = [name_tag, varint(len(name)), name, op_tag, varint(len(op)), op]
            for source in inputs.split(b'"')[1::2]:
                record += input_tag, varint(len(source)), source
            record.append(part[0])
            payload = b"".join(record)
            out += node_tag + varint(len(payload)) + payload
            at = end + len(indent) + 1
        return at

    def _learn(self, tail: bytes, attr_start: bytes, most_depth: int) -> Part | None:
        known = self._known[most_depth]
        if self._remembered > _MOST_REMEMBERED:
            known.clear()
            self._remembered = 0
        first, *attrs = tail.split(attr_start)
        records, seen = [], 0
        for piece in (first, *(attr_start + attr for attr in attrs)):
            if piece not in known:
                try:
                    known[piece] = self._parse(piece, most_depth)
                except Fault:
                    return None
                self._remembered += len(piece)
            record, bits = known[piece]
            if seen & bits:
                return None
            records.append(record)
            seen |= bits
        self._remembered += len(tail)
        known[tail] = part = b"".join(records), seen
        return part
