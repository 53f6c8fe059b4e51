"""Showing the lines of a text graph that an error is about."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.reading import read_document
from pbconv.formats.text.positions import Outline, locate


def point_at_lines(error: PbconvError, path: Path, graph_index: int) -> None:
    """Add to its message. A loaded model keeps no text, so this reads the file again."""
    with suppress(PbconvError):  # It may be gone by now.
        document = read_document(path)
        if not document.is_text_format or graph_index >= len(graphs := document.graphs()):
            return
        lines = [str(error)]
        for found in locate(document, error._problems, Outline(document, graphs[graph_index])):
            if found.excerpt:
                place = printable(f"at {found.file}:{found.line}:{found.column}")
                lines += place, *found.excerpt.split("\n")
        error.args, error._problems = ("\n  ".join(lines),), ()
