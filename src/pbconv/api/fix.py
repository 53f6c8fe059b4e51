"""`fix`: fixing, in place, the problems that have one clear repair."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace

from pbconv.api.check import chosen_graphs
from pbconv.base.errors import Diagnostic, Fix, PbconvError, printable
from pbconv.base.limits import Limits, applied
from pbconv.checks.fixing import fix_graph, fix_text
from pbconv.checks.subject import Subject
from pbconv.formats.files import PathLike, atomic_write, read_bytes
from pbconv.formats.reading import read_document
from pbconv.formats.text.faults import SyntaxFailure
from pbconv.formats.text.letter_case import corrected
from pbconv.formats.text.original import Saved, spliced
from pbconv.formats.writing import write_binary
from pbconv.loading.opening import Opened


def fix(
    path: PathLike,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    limits: Limits | None = None,
) -> list[Diagnostic]:
    """Fix a text or binary graph in place, and list what was fixed. `check` lists the rest.

    Text keeps its comments and layout. A file with nothing to fix is not written.
    """
    if not isinstance(path, str | os.PathLike):
        raise PbconvError(f"fix changes a file, so it takes a path, not {type(path).__name__}")
    if os.fspath(path) == "-":
        raise PbconvError("cannot fix stdin in place; save it to a file first")
    with applied(limits):
        try:
            graphs, fixed = chosen_graphs(path, signature, tags), []
        except SyntaxFailure as failure:
            fixed = _fix_syntax(path, failure)
            graphs = chosen_graphs(path, signature, tags)
        return fixed + _fix_graphs(graphs)


def _fix_syntax(path: PathLike, failure: SyntaxFailure) -> list[Diagnostic]:
    """The file is written only if it then parses."""
    if not failure.word or not os.path.isfile(path):
        raise failure
    saved = Saved.of(read_bytes(path))
    if saved.text != failure.text:  # It is compressed.
        raise failure
    text, words = corrected(failure)
    with atomic_write(path) as stream:
        stream.write(saved.encoded(text))
    return [
        Diagnostic("syntax", f"there is no value {was}", file=str(path), fix=Fix(f"write {now}"))
        for was, now in words
    ]


def _fix_graphs(graphs: list[Opened]) -> list[Diagnostic]:
    document = graphs[0].document
    if document.mlir or document.encoding == "json":
        return []
    original = replace(document, message=read_document(document.message).message)
    fixed, edits = [], []
    for subject in map(Subject, graphs):
        problems, removals = fix_text(subject)
        fixed += [*problems, *fix_graph(subject)]
        edits += removals
    if fixed and not document.is_text_format:
        write_binary(document.message, document.own_file())
    elif fixed:
        saved = Saved.of_document(document)
        text, losses = spliced(original, saved.text, document.message, edits)
        with atomic_write(document.own_file()) as stream:
            stream.write(saved.encoded(text))
        for loss in losses:
            warnings.warn(printable(f"{document.name}: {loss}"), stacklevel=3)
    return [replace(problem, file=document.name) for problem in fixed]
