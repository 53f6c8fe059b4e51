"""Where in a text file each diagnostic belongs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from pbconv.base.errors import Diagnostic
from pbconv.formats.document import Document
from pbconv.formats.text.faults import pointed_at, positions
from pbconv.formats.text.fields import fields_of
from pbconv.formats.text.matching import source_of
from pbconv.formats.text.original import Saved
from pbconv.formats.text.splicing import map_entry
from pbconv.formats.text.tree import Entry, Tree
from pbconv.proto.graph_pb2 import GraphDef, NodeDef

ATTR = fields_of(NodeDef.DESCRIPTOR)[b"attr"]
_OF_THE_KEY = ("unknown-attr", "duplicate-attr", "output-shapes")
_OF_AN_INPUT = ("dangling-input", "output-index", "input-dtype", "cycle")


class Outline:
    """The blocks of one graph's nodes and functions. The function None is the graph."""

    def __init__(self, document: Document, graph_def: GraphDef | None = None) -> None:
        """`graph_def` says which of a SavedModel's graphs is meant, if not the first."""
        self.tree = Tree(Saved.of_document(document).text)
        graphs = document.graphs()
        index = next((at for at, graph in enumerate(graphs) if graph is graph_def), 0)
        blocks = [self.tree.root]
        if document.kind == "SavedModel":
            blocks = self.tree.within(blocks[0], b"meta_graphs")[index : index + 1]
        if document.kind != "GraphDef":
            blocks = self.tree.within(blocks[0], b"graph_def")
        self._fields = [entry for block in blocks for entry in self.tree.fields(block)]
        self._graph_def = graphs[index]
        self._attrs: dict[Entry, dict[str, list[Entry]]] = {}
        self._known_values: dict[Entry, dict[str, int]] = {}

    def stored(self) -> Iterator[tuple[str | None, NodeDef, Entry]]:
        for node, block in zip(self._graph_def.node, self.tree.values(self._fields, b"node")):
            yield None, node, block
        for name, (function, outer) in self._functions.items():
            for node, block in zip(function.node_def, self.tree.within(outer, b"node_def")):
                yield name, node, block

    def attrs(self, node: Entry) -> dict[str, list[Entry]]:
        if node not in self._attrs:
            found = self._attrs[node] = {}
            for entry in self.tree.within(node, b"attr"):
                key = map_entry(self.tree, ATTR, entry, key_only=True).key
                found.setdefault(key, []).append(entry)
        return self._attrs[node]

    def nodes(self, problem: Diagnostic) -> list[tuple[NodeDef, Entry]]:
        """Those with the name that the problem gives."""
        return self._nodes.get((problem.function, problem.node), [])

    def located(self, problems: list[Diagnostic]) -> list[Diagnostic]:
        text = self.tree.text
        repeats: dict[tuple[str | None, str | None], int] = defaultdict(int)
        offsets = []
        for problem in problems:
            if nodes := self.nodes(problem):
                which = 0
                if problem.code == "duplicate-name":
                    repeats[problem.function, problem.node] += 1
                    which = min(repeats[problem.function, problem.node], len(nodes) - 1)
                offsets.append(self._offsets(problem, *nodes[which]))
            elif problem.function in self._functions:  # Such as of a function's argument.
                offsets.append([self._functions[problem.function][1].start] * 2)
            else:
                offsets.append([])
        places = positions(text, {at for pair in offsets for at in pair})

        def placed(problem: Diagnostic, start: int, culprit: int) -> Diagnostic:
            shown, caret = pointed_at(text, culprit)
            number = str(places[culprit]["line"])
            excerpt = f"{number} | {shown}\n{' ' * len(number)} | {caret}"
            return replace(problem, **places[start], excerpt=excerpt)

        return [placed(p, *pair) if pair else p for p, pair in zip(problems, offsets)]

    def _offsets(self, problem: Diagnostic, node: NodeDef, block: Entry) -> list[int]:
        """Where the attr or else the node starts, and where the caret goes."""
        within = self.tree.within
        if problem.attr is not None and problem.attr in node.attr:
            attr = self.attrs(block)[problem.attr][-1]
            path = (b"key",) if problem.code in _OF_THE_KEY else (b"value",)
            culprit = next(iter(within(attr, *path)), attr)
            while self.tree.is_block(culprit) and (inner := next(self.tree.fields(culprit), None)):
                culprit = inner
            return [attr.start, culprit.value]
        words = ["op:" if problem.code.endswith("-op") else "name:"]
        if problem.code in _OF_AN_INPUT:
            words[:0] = [f"input:{word}" for word in problem.message.replace(",", " ").split()]
        if problem.code == "input-order":
            words[:0] = ["control:"]
        known = self._values(node, block)
        return [block.start, next((known[word] for word in words if word in known), block.start)]

    def _values(self, node: NodeDef, block: Entry) -> dict[str, int]:
        """Where its name, its op, its first control input and each input by name are."""
        if block not in self._known_values:
            fields = list(self.tree.fields(block))
            found = {f"{e.name.decode()}:": e.value for e in fields if e.name in (b"name", b"op")}
            for edge, entry in zip(node.input, self.tree.values(fields, b"input")):
                keys = [f"input:{edge}", f"input:{source_of(edge)}"]
                for key in keys + ["control:"] * edge.startswith("^"):
                    found.setdefault(key, entry.value)
            self._known_values[block] = found
        return self._known_values[block]

    @cached_property
    def _functions(self) -> dict[str, tuple[Any, Entry]]:
        """Of two functions with one name, the last counts."""
        blocks = [
            block
            for library in self.tree.values(self._fields, b"library")
            for block in self.tree.within(library, b"function")
        ]
        return {f.signature.name: (f, b) for f, b in zip(self._graph_def.library.function, blocks)}

    @cached_property
    def _nodes(self) -> dict[tuple[str | None, str | None], list[tuple[NodeDef, Entry]]]:
        found: dict[tuple[str | None, str | None], list[tuple[NodeDef, Entry]]] = {}
        for function, node, block in self.stored():
            found.setdefault((function, node.name), []).append((node, block))
        return found


def locate(
    document: Document, diagnostics: Iterable[Diagnostic], outline: Outline | None = None
) -> list[Diagnostic]:
    """The diagnostics with their file and, for text, the line and column of their attr or node."""
    if document.mlir:
        return document.mlir.located(diagnostics, document.name)
    found = [replace(diagnostic, file=document.name) for diagnostic in diagnostics]
    if not document.is_text_format or not any(d.node is not None or d.function for d in found):
        return found
    return (outline or Outline(document)).located(found)
