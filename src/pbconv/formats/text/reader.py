"""From text to a message."""

from __future__ import annotations

from typing import Any

from pbconv.base import limits
from pbconv.base.errors import LimitError, PbconvError, printable
from pbconv.formats.text.faults import Fault, SyntaxFailure, TooDeep
from pbconv.formats.text.parser import Parser

_PROTOBUF_DEPTH = 100


def most_depth() -> int:
    return min(limits.current().nesting_depth, _PROTOBUF_DEPTH)


def parse_text(text: bytes, message_class: Any, name: str) -> Any:
    """Parse UTF-8 `text`. Errors call it `name`."""
    try:
        serialized = bytes(Parser(text, message_class.DESCRIPTOR, most_depth()).parse())
    except TooDeep as fault:
        if most_depth() == _PROTOBUF_DEPTH:
            why = f"{fault}, past the limit of {_PROTOBUF_DEPTH}, which is all that protobuf reads"
        else:
            why = str(limits.current().exceeded("nesting_depth", str(fault)))
        raise LimitError(Fault(fault.at, why).render(text, name)) from None
    except Fault as fault:
        failure = SyntaxFailure(fault.render(text, name))
        if fault.word:
            failure.at, failure.word, failure.text = fault.at, fault.word, text
            failure.name, failure.message_class = name, message_class
        raise failure from None
    if len(serialized) >= 2**31:
        raise PbconvError(
            printable(f"{name} holds more than the 2 GiB that fit in a protobuf message")
        )
    return message_class.FromString(serialized)
