"""Writing a prepared function anew, node by node, for the passes that come after decomposing."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pbconv.graph import Function, Node, Ref
from pbconv.graph.fresh_names import Names
from pbconv.graph.order import ancestors
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import Builder
from pbconv.schema.functions import Functions


class Rebuilder:
    """Only new nodes are inferred. The others keep their facts, which may be finer than that."""

    def __init__(self, function: Function) -> None:
        self.nodes: dict[str, Node] = {}
        self.inferred = Inferred()
        self.b = Builder("", self._place)
        self._function = function
        self._names = Names(function.body.nodes)
        self._inference = Inference(Functions({}))

    def begin(self, node: Node) -> None:
        """New nodes are named after this one."""
        self.b = Builder(node.name, self._place)

    def finished(self, results: Sequence[Ref]) -> tuple[Function, Inferred]:
        old = self._function
        needed = ancestors(
            self.nodes, [*old.args, *old.control_results, *(x.node for x in results)]
        )
        body = old.body.with_nodes({k: v for k, v in self.nodes.items() if k in needed})
        return dataclasses.replace(old, body=body, results=tuple(results)), self.inferred

    def _place(self, node: Node, _: Sequence[Fact]) -> list[tuple[Ref, Fact]]:
        node = node.replace(name=self._names.new(node.name))
        self.nodes[node.name] = node
        self._inference.update(node, self.inferred)
        return [
            (Ref(node.name, at), fact) for at, fact in enumerate(self.inferred.facts[node.name])
        ]
