"""Where each node and attr of a graph stands in the MLIR text that it was read from."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pbconv.base.errors import Diagnostic
from pbconv.formats.mlir.types import Type
from pbconv.formats.text.faults import positions
from pbconv.graph import Ref


@dataclass(frozen=True)
class Written:
    """What the text says of one node."""

    at: int
    attr_places: dict[str, int]
    types: Sequence[Type]


@dataclass
class Source:
    """One module of a file, which `// -----` separates from the next."""

    text: bytes
    start: int
    first_line: int
    nodes: dict[str | None, dict[str, Written]] = field(default_factory=dict)
    """By function, with None for the graph."""
    results: list[Ref] = field(default_factory=list)
    function_places: dict[str | None, int] = field(default_factory=dict)
    faults: list[tuple[int, Diagnostic]] = field(default_factory=list)
    """What is wrong with the text, though the graph does not show it."""

    def located(self, diagnostics: Iterable[Diagnostic], file: str) -> list[Diagnostic]:
        """These and the text's own faults, each with its line and column."""
        placed = [(self._offset(found), found) for found in diagnostics] + self.faults
        places = positions(self.text, {at for at, _ in placed})
        return [
            dataclasses.replace(
                found,
                file=file,
                line=places[at]["line"] + self.first_line - 1,
                column=places[at]["column"],
            )
            for at, found in placed
        ]

    def _offset(self, found: Diagnostic) -> int:
        if node := self.nodes.get(found.function, {}).get(found.node or ""):
            return node.attr_places.get(found.attr or "", node.at)
        return self.function_places.get(found.function, 0)
