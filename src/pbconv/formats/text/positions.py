"""Where in a text file each diagnostic belongs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pbconv.base.errors import Diagnostic
from pbconv.formats.detect import as_utf8
from pbconv.formats.files import read_bytes
from pbconv.formats.reading import Document
from pbconv.formats.text.faults import Fault, count_lines, line_start
from pbconv.formats.text.fields import Field
from pbconv.formats.text.parser import Parser
from pbconv.formats.text.reader import most_depth
from pbconv.graph.attrs import to_text
from pbconv.proto.graph_pb2 import GraphDef, NodeDef

_OUTLINE = {"meta_graphs", "graph_def", "library", "function", "node", "node_def", "attr"}

Subject = tuple[str | None, str | None]
"""A function, a node, or a node within a function."""


@dataclass
class _Block:
    name: str
    start: int
    children: list[_Block] = field(default_factory=list)
    attrs: dict[str, int] = field(default_factory=dict)

    def within(self, *path: str) -> list[_Block]:
        blocks = [self]
        for name in path:
            blocks = [child for block in blocks for child in block.children if child.name == name]
        return blocks


class _Outliner(Parser):
    """Notes where the graphs, functions, nodes and attrs start, and keeps none of their bytes."""

    def outline(self) -> _Block:
        self._open_blocks: dict[int, _Block] = {}
        self.parse()
        return self._open_blocks.get(0, _Block("", 0))

    def _read_nodes(self, field: Field, at: int) -> int:
        return at

    def _recall(self, field: Field, at: int, start: int, brace: int) -> int:
        return 0

    def _add_block(self, field: Field, start: int, payload: bytearray) -> None:
        depth = len(self._stack)
        block = self._open_blocks.pop(depth + 1, None) or _Block("", 0)
        if field.name in _OUTLINE:
            parent = self._open_blocks.setdefault(depth, _Block("", 0))
            if field.message is NodeDef.AttrEntry.DESCRIPTOR:
                parent.attrs[NodeDef.AttrEntry.FromString(bytes(payload)).key] = start
            else:
                block.name, block.start = field.name, start
                parent.children.append(block)


def locate(
    document: Document, diagnostics: Iterable[Diagnostic], graph_def: GraphDef | None = None
) -> list[Diagnostic]:
    """The diagnostics with their file and, for text, the line and column of their attr or node.

    `graph_def` says which of a SavedModel's graphs they are about, if not the first.
    """
    if document.mlir:
        return document.mlir.located(diagnostics, document.name)
    found = [replace(diagnostic, file=document.name) for diagnostic in diagnostics]
    if document.encoding != "text" or not any(d.node is not None or d.function for d in found):
        return found
    text = document.text or as_utf8(read_bytes(document.path or ""))
    try:
        outline = _Outliner(text, document.message.DESCRIPTOR, most_depth()).outline()
    except Fault:  # The file has changed since it was read.
        return found
    blocks: dict[Subject, list[_Block]] = {}
    for subject, block in _subjects(document, outline, graph_def):
        blocks.setdefault(subject, []).append(block)
    later = {subject: iter(same_name[1:]) for subject, same_name in blocks.items()}
    offsets: list[int | None] = []
    for diagnostic in found:
        subject = diagnostic.function, diagnostic.node
        if subject not in blocks:  # Such as a function's argument.
            subject = diagnostic.function, None
        if subject not in blocks:
            offsets.append(None)
            continue
        block = blocks[subject][0]
        if diagnostic.code.startswith("duplicate-"):
            block = next(later[subject], block)
        offsets.append(block.attrs.get(diagnostic.attr or "", block.start))
    places = positions(text, {at for at in offsets if at is not None})
    return [d if at is None else replace(d, **places[at]) for d, at in zip(found, offsets)]


def _subjects(
    document: Document, outline: _Block, wanted: GraphDef | None
) -> Iterator[tuple[Subject, _Block]]:
    path = {"GraphDef": (), "MetaGraphDef": ("graph_def",), "SavedModel": ("meta_graphs",)}
    graphs = document.graphs()
    index = graphs.index(wanted) if len(graphs) > 1 and wanted in graphs else 0
    for outer in outline.within(*path[document.kind])[index : index + 1]:
        inner = ("graph_def",) if document.kind == "SavedModel" else ()
        for node, block in zip(graphs[index].node, outer.within(*inner, "node")):
            yield (None, node.name), block
        functions = outer.within(*inner, "library", "function")
        # Of two functions with one name, the last counts.
        named = {
            f.signature.name: (f, b) for f, b in zip(graphs[index].library.function, functions)
        }
        for name, (function, function_block) in named.items():
            yield (name, None), function_block
            for node, block in zip(function.node_def, function_block.within("node_def")):
                yield (name, node.name), block


def positions(text: bytes, offsets: set[int]) -> dict[int, dict[str, Any]]:
    """The line and column of each offset, in one pass."""
    places = {}
    line, column, last = 1, 1, 0
    for at in sorted(offsets):
        if line_ends := count_lines(text, last, at):
            line += line_ends
            column, last = 1, line_start(text, last, at)
        column += len(to_text(text[last:at]))
        last = at
        places[at] = {"line": line, "column": column}
    return places
