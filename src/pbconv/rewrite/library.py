"""A function library that passes can add to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from pbconv.graph import FuncRef, Function, Graph, Node, Ref
from pbconv.graph.fresh_names import Names
from pbconv.rewrite.nodes import has_effect

_LONGEST_STEM = 80


class GrowingLibrary(Mapping[str, Function]):
    """The functions of `base`, which stays as it is, and those added or put in their place."""

    def __init__(self, base: Mapping[str, Function], producer: int) -> None:
        self.added: dict[str, Function] = {}
        if isinstance(base, GrowingLibrary):
            self.added.update(base.added)
            base = base._base
        self._base: Mapping[str, Function] = base
        self._producer = producer
        self._names = Names(self)

    def __getitem__(self, name: str) -> Function:
        return self.added[name] if name in self.added else self._base[name]

    def __contains__(self, name: object) -> bool:
        return name in self.added or name in self._base

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._base, *self.added]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def define(
        self, stem: str, nodes: dict[str, Node], args: Sequence[str], results: Sequence[Ref]
    ) -> FuncRef:
        """Add a function of sorted, normalized nodes, under a new name like `stem`."""
        # TensorFlow wants a letter first; an op's name has a capital there.
        stem = re.sub(r"\W", "_", stem.removeprefix("f_")[-_LONGEST_STEM:], flags=re.ASCII)
        name = self._names.new(f"f_{stem}")
        outputs = Names(nodes)
        self.added[name] = Function(
            name,
            Graph(nodes, self, self._producer),
            tuple(args),
            tuple(results),
            tuple(outputs.new(f"result{index}") for index in range(len(results))),
            tuple((nodes[ref.node].dtypes or ())[ref.port] for ref in results),
            tuple(node.name for node in nodes.values() if has_effect(node, self)),
        )
        return FuncRef(name)

    def op_for(self, op: str, functions: Sequence[FuncRef]) -> str:
        """If, Case or While, or its stateless twin if the added `functions` allow."""
        has_effects = any(self.added[ref.name].control_results for ref in functions)
        return op if has_effects else f"Stateless{op}"


def added_functions(function: Function) -> list[Function]:
    """The functions that passes have added to the library of `function`, or replaced in it."""
    library = function.body.functions
    return list(library.added.values()) if isinstance(library, GrowingLibrary) else []
