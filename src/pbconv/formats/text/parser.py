"""The grammar of text format, in any layout. It keeps its own stack, and does not recurse."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from google.protobuf import message_factory

from pbconv.base.errors import did_you_mean
from pbconv.base.limits import check_time
from pbconv.formats.detect import skip_blank
from pbconv.formats.text.faults import Fault, TooDeep, expected, position
from pbconv.formats.text.fields import Field, expanded_type, fields_of
from pbconv.formats.text.nodes import NodeReader
from pbconv.formats.text.scalars import BadWord
from pbconv.formats.text.values import read_repeats, read_values
from pbconv.formats.wire import varint
from pbconv.proto.graph_pb2 import NodeDef

# The usual statements, each in one match: the end of a block, its start, or a plain value.
_USUAL = re.compile(
    rb"\s*(?:([}>])|([a-z]\w*)(?::? ?([{<])"
    rb'|: ?(?:"([ !#-\[\]-~]*)"(?=\s*[\w}>,;])|(-?[\w.][\w.+-]*))))'
)
_END, _START, _STRING, _WORD = 1, 3, 4, 5
_NAME = re.compile(rb"[A-Za-z_]\w*")
_TYPE_URL = re.compile(rb"\[\s*([\w./%~-]*/([\w.]+))\s*\]")
_LARGE = 2**14
_LONGEST_REMEMBERED = 512
_MOST_REMEMBERED = 2**13
_CLOSERS = {b"{": b"}", b"<": b">"}

BlockKey = tuple[Field, int, bytes]
"""A block's field, how much deeper it may nest, and its text."""
KnownBlocks = dict[BlockKey, bytes]


class Parser:
    """Turns the text of one message into its wire bytes."""

    def __init__(
        self, text: bytes, message: Any, most_depth: int, known: KnownBlocks | None = None
    ) -> None:
        self.text = text
        self.most_depth = most_depth
        self.seen = 0
        """The bits of the fields that the innermost open message has set."""
        self._message = message
        self._fields = fields_of(message)
        self._out = bytearray()
        self._stack: list[tuple[Any, ...]] = []
        self._no_separator_at = 0
        self._known: KnownBlocks = {} if known is None else known
        self._learning: dict[int, tuple[BlockKey, int]] = {}
        """For open blocks, by where they start: each one's key, and where that has it end."""
        self._nodes = NodeReader(text, partial(_parse_node_part, self._known))

    def parse(self) -> bytearray:
        text, usual, at = self.text, _USUAL.match, 0
        while at >= 0:
            match = usual(text, at)
            if not match:
                at = self._statement(at)
                continue
            kind = match.lastindex
            if kind == _END:
                at = self._close(match.end() - 1)
                continue
            field = self._fields.get(match[2])
            if not field or self.seen & field.bit or (kind == _START) != bool(field.message):
                at = self._statement(at)
            elif kind == _START:
                at = self._start(field, at, match)
            elif (kind == _STRING) != field.is_string:
                at = self._statement(at)
            else:
                try:
                    record = (
                        field.word_record(match[_WORD])
                        if kind == _WORD
                        else field.sized_record(match[_STRING])
                    )
                except BadWord:
                    at = self._statement(at)
                    continue
                self._out += record
                at = match.end()
                if field.repeated:
                    at = read_repeats(field, text, at, self._out)
                elif record != field.unset_record:
                    self.seen |= field.bit
        return self._out

    def _start(self, field: Field, at: int, match: re.Match[bytes]) -> int:
        check_time()
        if field.message is NodeDef.DESCRIPTOR and (end := self._read_nodes(field, at)) > at:
            return end
        start, brace = match.start(2), match.end() - 1
        return self._recall(field, at, start, brace) or self._open(field, start, brace)

    def _recall(self, field: Field, at: int, start: int, brace: int) -> int:
        """Take a short block that was met before, and give where it ends, or else 0.

        Its indentation suggests its end, and it is remembered only if it does end there.
        """
        closing = self.text[at:start] + b"}"
        end = self.text.find(closing, brace, brace + _LONGEST_REMEMBERED) + len(closing)
        if end <= len(closing) or b"\n" not in closing:
            return 0
        key = field, self.most_depth - len(self._stack), self.text[brace:end]
        if (payload := self._known.get(key)) is None:
            self._learning[start] = key, end
            return 0
        self._out += field.sized_record(payload)
        self.seen |= field.bit
        return end

    def _read_nodes(self, field: Field, at: int) -> int:
        return self._nodes.read(field, at, self.most_depth - len(self._stack) - 1, self._out)

    def _statement(self, after: int) -> int:
        """Read whatever comes next, or say what is wrong with it. Gives -1 at the end."""
        check_time()
        text = self.text
        at = skip_blank(text, after)
        char = text[at : at + 1]
        if not char and not self._stack:
            return -1
        if char in (b"}", b">", b""):
            return self._close(at)
        if char in b",;" and after != self._no_separator_at:
            self._no_separator_at = at + 1
            return at + 1
        if char == b"[" and self._message.full_name == "google.protobuf.Any":
            return self._open_any(at)
        name = _NAME.match(text, at)
        if not name:
            raise expected(f"a field of {self._message.name}", text, at)
        field = self._field(name[0], at)
        if field.message is NodeDef.DESCRIPTOR and (end := self._read_nodes(field, at)) > at:
            return end
        has_colon, value = self._after_name(name.end())
        if field.message:
            if not (field.repeated and text.startswith(b"[", value)):
                return self._open(field, at, value)
            first = skip_blank(text, value + 1)
            if text.startswith(b"]", first):
                return first + 1
            return self._open(field, first, first, in_list=True)
        if not has_colon:
            raise expected(f"':' after {field.name}", text, value)
        size = len(self._out)
        end = read_values(field, text, value, self._out)
        if bytes(self._out[size : size + 16]) != field.unset_record:
            self.seen |= field.bit
        return end

    def _after_name(self, at: int) -> tuple[bool, int]:
        """Whether there is a colon, and where the value starts."""
        at = skip_blank(self.text, at)
        if self.text.startswith(b":", at):
            return True, skip_blank(self.text, at + 1)
        return False, at

    def _field(self, name: bytes, at: int) -> Field:
        field = self._fields.get(name)
        if not field:
            raise self._unknown_field(name, at)
        if self.seen & field.bit:
            if oneof := field.descriptor.containing_oneof:
                members = ", ".join(member.name for member in oneof.fields)
                raise Fault(at, f"{self._message.name} takes only one of {members}, once")
            raise Fault(at, f"{field.name} is given twice in this {self._message.name}")
        return field

    def _unknown_field(self, name: bytes, at: int) -> Fault:
        if at + len(name) == len(self.text) and self._stack:
            return expected("the rest of a field", self.text, len(self.text))
        word, known = name[:80].decode(), [field.name for field in self._fields.values()]
        if any(name in fields_of(frame[0]) for frame in self._stack):
            hint = "; an enclosing message does, so a closing brace may be missing above"
        else:
            hint = did_you_mean(word.lower(), known) or f"; its fields are: {', '.join(known)}"
        return Fault(at, f"{self._message.name} has no field {word!r}{hint}")

    def _open(
        self, field: Field, start: int, brace: int, in_list: bool = False, message: Any = None
    ) -> int:
        closer = _CLOSERS.get(self.text[brace : brace + 1])
        if not closer:
            raise expected(f"'{{' to open {field.name}", self.text, brace)
        if len(self._stack) >= self.most_depth:
            raise TooDeep(brace, f"messages nest {len(self._stack) + 1} deep")
        outer = self._message, self._fields, self._out, self.seen | field.bit
        self._stack.append((*outer, field, start, closer, in_list))
        self._message = message or field.message
        self._fields, self._out, self.seen = fields_of(self._message), bytearray(), 0
        self._no_separator_at = brace + 1
        return brace + 1

    def _open_any(self, at: int) -> int:
        url = _TYPE_URL.match(self.text, at)
        if not url:
            raise expected("a type's URL, such as [type.googleapis.com/NAME]", self.text, at)
        message = expanded_type(url[2].decode())
        if not message:
            what = f"pbconv has no schema for {url[2][:200].decode()}"
            raise Fault(url.start(2), f"{what}; save the model in binary, where none is needed")
        type_url, value = self._field(b"type_url", at), self._field(b"value", at)
        self._out += type_url.sized_record(url[1])
        self.seen |= type_url.bit
        return self._open(value, at, self._after_name(url.end())[1], message=message)

    def _close(self, at: int) -> int:
        text, inner, payload = self.text, self._message, self._out
        if not self._stack:
            raise expected(f"a field of {inner.name}", text, at)
        frame = self._stack.pop()
        self._message, self._fields, out, self.seen, field, start, closer, in_list = frame
        if not text.startswith(closer, at):
            what = f"{closer.decode()!r} to close {field.name} of line {position(text, start)[0]}"
            raise expected(what, text, at)
        if not field.message:  # An Any's bytes are kept as they are, so make them canonical.
            parsed = message_factory.GetMessageClass(inner).FromString(bytes(payload))
            payload = bytearray(parsed.SerializeToString(deterministic=True))
        if (learning := self._learning.pop(start, None)) and learning[1] == at + 1:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            self._known[learning[0]] = bytes(payload)
        self._out = out
        self._add_block(field, start, payload)
        return self._next_in_list(field, at + 1) if in_list else at + 1

    def _add_block(self, field: Field, start: int, payload: bytearray) -> None:
        self._out += field.tag + varint(len(payload))
        if len(payload) < _LARGE or len(payload) < len(self._out):
            self._out += payload
        else:  # Moving a weight within its buffer costs less than filling a new one.
            payload[:0] = self._out
            self._out = payload

    def _next_in_list(self, field: Field, at: int) -> int:
        at = skip_blank(self.text, at)
        if self.text.startswith(b"]", at):
            return at + 1
        if not self.text.startswith(b",", at):
            raise expected("',' or ']'", self.text, at)
        at = skip_blank(self.text, at + 1)
        return self._open(field, at, at, in_list=True)


def _parse_node_part(known: KnownBlocks, text: bytes, most_depth: int) -> tuple[bytes, int]:
    parser = Parser(text, NodeDef.DESCRIPTOR, most_depth, known)
    return bytes(parser.parse()), parser.seen
