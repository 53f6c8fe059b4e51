"""Node, Graph and Function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pbconv.base.dtypes import DType
from pbconv.base.errors import Diagnostic
from pbconv.graph.attrs import FuncRef


class Ref(NamedTuple):
    """One output of a node."""

    node: str
    port: int = 0

    @classmethod
    def parse(cls, name: str) -> Ref:
        if ":" not in name:
            return tuple.__new__(cls, (name, 0))  # Half the time of `cls(name)`.
        node, _, port = name.rpartition(":")
        if port.isascii() and port.isdigit() and len(port) < 10:
            return cls(node, int(port))
        return cls(name)

    def __str__(self) -> str:
        return f"{self.node}:{self.port}" if self.port else self.node


@dataclass(slots=True, eq=False)
class Node:
    """Never changed once made: stages share nodes, and `replace` gives an altered copy.

    Nodes that are alike usually share one `attrs`, so its identity is a cheap key for a memo.
    """

    name: str
    op: str
    inputs: tuple[Ref, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    controls: tuple[str, ...] = ()
    device: str = ""
    dtypes: tuple[DType | None, ...] | None = None
    """The outputs' types, which the normalizer sets if it can count the outputs."""
    origin: Node | None = None
    """The node of the user's graph that a pass has made this one from. Errors name that one."""

    def replace(self, **changes: Any) -> Node:
        node = Node(
            self.name,
            self.op,
            self.inputs,
            self.attrs,
            self.controls,
            self.device,
            self.dtypes,
            self.origin,
        )
        for name, value in changes.items():
            setattr(node, name, value)
        return node

    def reading(self, inputs: tuple[Ref, ...], controls: tuple[str, ...]) -> Node:
        """As `replace`, for passes that go over every node."""
        return Node(
            self.name, self.op, inputs, self.attrs, controls, self.device, self.dtypes, self.origin
        )

    def sources(self) -> list[str]:
        """Names of the nodes that this one waits for, by data or by control."""
        names = [ref.node for ref in self.inputs]
        names += self.controls
        return names

    def function_refs(self) -> Iterator[FuncRef]:
        for value in self.attrs.values():
            if type(value) is FuncRef:
                if value.name:
                    yield value
            elif type(value) is tuple and value and type(value[0]) is FuncRef:
                yield from value

    def may_call(self) -> list[str]:
        """The names to look for in the library: an op can be a function too."""
        return [self.op, *(ref.name for ref in self.function_refs())]

    def problem(self, code: str, message: str, attr: str | None = None) -> Diagnostic:
        node = self.origin or self
        return Diagnostic(code, message, node.name, node.op, attr)

    def warning(self, code: str, message: str, attr: str | None = None) -> Diagnostic:
        return Diagnostic(code, message, self.name, self.op, attr, severity="warning")


@dataclass(eq=False)
class Graph:
    nodes: dict[str, Node]
    functions: Mapping[str, Function] = field(default_factory=dict)
    producer: int = 0
    duplicates: tuple[Node, ...] = ()
    """Nodes whose name an earlier node has taken."""

    def with_nodes(self, nodes: dict[str, Node]) -> Graph:
        return Graph(nodes, self.functions, self.producer, self.duplicates)


@dataclass(eq=False)
class Function:
    """A library function. Its arguments are `_Arg` nodes of its body."""

    name: str
    body: Graph
    args: tuple[str, ...]
    results: tuple[Ref, ...]
    result_names: tuple[str, ...]
    result_dtypes: tuple[Any, ...]
    """A DType for each result, or the AttrParameter that gives it."""
    control_results: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The attrs that a caller gives, with their defaults (None where there is none)."""

    @classmethod
    def of(cls, graph: Graph, results: Sequence[Ref] = ()) -> Function:
        """A whole graph as a nameless function without arguments."""
        return cls("", graph, (), tuple(results), tuple(map(str, results)), (None,) * len(results))
