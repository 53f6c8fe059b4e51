"""`fmt`: a text graph in the standard layout."""

from __future__ import annotations

from typing import Any

from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied
from pbconv.formats.detect import is_packed
from pbconv.formats.reading import Document, read_document
from pbconv.formats.text.layout import formatted
from pbconv.formats.text.original import Saved, verified


def fmt(source: Any, *, compact: bool = False, limits: Limits | None = None) -> bytes:
    """The formatted content of a text graph, in its own encoding. No file is changed.

    source: a path, or the file's bytes.
    compact: put each attr on one line, with its lists in brackets.
    """
    with applied(limits):
        saved, text = before_and_after(read_document(source), source, compact)
        return saved.encoded(text)


def before_and_after(document: Document, source: Any, compact: bool) -> tuple[Saved, bytes]:
    if not document.is_text_format:
        what = document.form or ("MLIR module" if document.mlir else f"binary {document.kind}")
        raise PbconvError(printable(f"{document.name} is a {what}; fmt is for .pbtxt files"))
    is_content = isinstance(source, bytes) and not is_packed(source)
    saved = Saved.of(source) if is_content else Saved.of_document(document)
    text = formatted(saved.text, compact)
    if text != saved.text:
        verified(text, document.message, document.name)
    return saved, text
