"""The tensor that a user means by a name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from pbconv.analysis.input_pipelines import with_pipelines
from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.base.phrases import abridged
from pbconv.graph import Graph, Ref
from pbconv.graph.endpoints import likely_inputs, likely_outputs
from pbconv.graph.order import ancestors
from pbconv.loading.opening import Signature

_MOST_LISTED = 10


class Names:
    """A name is tried as each of these in turn:

    1. a key of the signature;
    2. a variable, if it is fetched, or a tensor of the main graph;
    3. a tensor within a called function, as CALL/NODE;
    4. the end of one such name, from a slash on, among the tensors that the signature uses.
    """

    def __init__(
        self,
        graph: Graph,
        signature: Signature | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.graph = graph
        self.variables = variables or {}
        """Their nodes, by their real names."""
        self.signature = signature

    @cached_property
    def inputs(self) -> dict[str, str]:
        """Tensor names by the names that users give them."""
        if self.signature:
            return self.signature.inputs
        return {name: name for name in with_pipelines(self.graph, likely_inputs(self.graph))}

    @cached_property
    def outputs(self) -> dict[str, str]:
        if self.signature:
            return self.signature.outputs
        return {name: name for name in likely_outputs(self.graph)}

    def find(self, name: str, *, is_output: bool = False) -> Ref | None:
        found = self._matches(name, is_output)
        return found[0] if len(found) == 1 else None

    def ref(self, name: str, *, is_output: bool = False) -> Ref:
        """As `find`, with an error that says what to write instead."""
        if not isinstance(name, str):
            raise PbconvError(f"a tensor's name must be a str, not {type(name).__name__}")
        found = self._matches(name, is_output)
        if len(found) == 1:
            return found[0]
        if found:
            choices = abridged([str(ref) for ref in found], _MOST_LISTED)
            raise PbconvError(printable(f"{name!r} matches the end of several names: {choices}"))
        raise PbconvError(printable(self._why_missing(self._unkeyed(name, is_output))))

    def shortest(self, calls: Sequence[str], node: str) -> str:
        """A name for a function's node, with as few of the calls that lead to it as will do."""
        whole = Ref("/".join([*calls, node]))
        names = ("/".join([*calls[start:], node]) for start in reversed(range(len(calls) + 1)))
        return next((name for name in names if self.find(name, is_output=True) == whole), node)

    def graph_with(self, refs: Iterable[Ref]) -> Graph:
        """The graph that has all of these as its own tensors."""
        if all(ref.node in self.graph.nodes for ref in refs):
            return self.graph
        return self.expanded

    @cached_property
    def expanded(self) -> Graph:
        """The main graph, with the bodies of the functions that the signature calls."""
        if not self.graph.functions:
            return self.graph
        from pbconv.passes.inner_tensors import expanded

        return expanded(self.graph, self._used(self.graph))

    def _used(self, graph: Graph) -> set[str]:
        if not self.signature:
            return set(graph.nodes)
        ends = [*self.inputs.values(), *self.outputs.values()]
        return ancestors(graph.nodes, [Ref.parse(tensor).node for tensor in ends])

    def _unkeyed(self, name: str, is_output: bool) -> str:
        keys = self.signature.tensors(is_fed=not is_output) if self.signature else {}
        return keys.get(name, name)

    def _matches(self, name: str, is_output: bool) -> list[Ref]:
        tensor = self._unkeyed(name, is_output)
        if is_output and tensor == name and name in self.variables:
            # The node of that name may be a copy that only the saver uses.
            node = self.graph.nodes.get(name)
            if node is None or node.op == "VarHandleOp":
                return [Ref(self.variables[name])]
        readings = Ref.parse(tensor), Ref(tensor)
        for ref in readings:
            if ref.node in self.graph.nodes:
                return [ref]
        ref = readings[0]
        if tensor != name:  # The signature names a tensor that is missing.
            return []
        if ref.node in self.expanded.nodes:
            return [ref]
        alike = self._by_last_part.get(ref.node.rpartition("/")[2], ())
        return [Ref(node, ref.port) for node in alike if node.endswith(f"/{ref.node}")]

    @cached_property
    def _by_last_part(self) -> Mapping[str, list[str]]:
        used = self._used(self.graph)
        found = defaultdict(list)
        for name in self.expanded.nodes:
            if name in used or name not in self.graph.nodes:
                found[name.rpartition("/")[2]].append(name)
        return found

    def _why_missing(self, name: str) -> str:
        node = Ref.parse(name).node
        if self.graph.functions:
            from pbconv.passes.inner_tensors import enclosing_node

            if outer := enclosing_node(self.expanded, node):
                return (
                    f"{name} is inside {outer.name} ({outer.op}), where a run may compute it "
                    f"many times or never. Name an input or output of {outer.name}; "
                    "`pbconv run --save-all` shows its last value"
                )
        known = dict.fromkeys([*self.inputs, *self.outputs, *self.expanded.nodes])
        hint = did_you_mean(node, known) or (
            f"; its inputs are {listed_names(self.inputs)}, "
            f"its outputs {listed_names(self.outputs)}, and `pbconv inspect --nodes` lists the rest"
        )
        return f"the graph has no tensor {name[:200]!r}{hint}"


def listed_names(names: Iterable[str]) -> str:
    return abridged(list(names), _MOST_LISTED) or "none"
