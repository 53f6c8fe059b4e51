"""The graph that is being checked, with what several rules need to know of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from pbconv.base.errors import Diagnostic
from pbconv.formats.text.positions import Outline
from pbconv.graph import Function, Node
from pbconv.graph.order import reachable
from pbconv.infer.bodies import InferredFunction, infer_bodies
from pbconv.loading.opening import Opened
from pbconv.proto.graph_pb2 import NodeDef
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.schema.legacy import REFUSED_BY_TENSORFLOW


class Subject:
    def __init__(self, opened: Opened, is_as_written: bool = True) -> None:
        """`is_as_written` is false once the message has changed, and the text is out of date."""
        self.disputed: set[tuple[str | None, str | None]] = set()
        """The nodes whose text gives one attr two values, which no fix may choose between."""
        self._doubts: dict[tuple[str | None, bool], set[str]] = {}
        self.opened, self.graph = opened, opened.graph
        self.functions = Functions(self.graph.functions)
        self._has_text = is_as_written and opened.document.is_text_format
        self._instances: dict[str | None, Instance] = {}

    @cached_property
    def outline(self) -> Outline | None:
        return Outline(self.opened.document, self.opened.graph_def) if self._has_text else None

    def instance(self, function: str | None = None) -> Instance:
        """The whole of a function, or of the graph, normalized."""
        if function not in self._instances:
            body = Function.of(self.graph) if function is None else self.graph.functions[function]
            self._instances[function] = normalize_function(body)
        return self._instances[function]

    @cached_property
    def bodies(self) -> dict[Instance, InferredFunction]:
        return infer_bodies(self.instance(), self.functions)

    @cached_property
    def called(self) -> set[str]:
        return {found.function.name for found in self.bodies if found is not self.instance()}

    def normalized(self, problem: Diagnostic) -> Node:
        return self.instance(problem.function).function.body.nodes[problem.node or ""]

    def stored(self, problem: Diagnostic) -> NodeDef | None:
        """The problem's node as the file has it, unless that is in doubt."""
        place = problem.function, problem.node
        return None if place in self.disputed else self._stored.get(place)

    def in_doubt(self, function: str | None, of_types: bool) -> set[str]:
        """The nodes whose types, or else shapes, may change once other mistakes are fixed."""
        if (function, of_types) not in self._doubts:
            written = self.graph if function is None else self.graph.functions[function].body
            broken = self.instance(function).broken
            faulty, readers = [], defaultdict(list)
            for name, node in written.nodes.items():
                op_def, is_disputed = opdefs.find(node.op), (function, name) in self.disputed
                typed_by = {arg.type_attr for arg in op_def.outputs} if op_def else set()
                if of_types and not is_disputed and all(a in node.attrs for a in typed_by if a):
                    continue
                unknown = node.attrs.keys() - op_def.attrs.keys() if op_def else ()
                if name in broken or is_disputed or any(a[:1] != "_" for a in unknown):
                    faulty.append(name)
                for ref in node.inputs:
                    readers[ref.node].append(name)
            self._doubts[function, of_types] = set(reachable(faulty, lambda name: readers[name]))
        return self._doubts[function, of_types]

    @cached_property
    def _stored(self) -> dict[tuple[str | None, str | None], NodeDef | None]:
        graph_def = self.opened.graph_def
        functions = {f.signature.name: f.node_def for f in graph_def.library.function}
        found: dict[tuple[str | None, str | None], NodeDef | None] = {}
        for function, nodes in [(None, graph_def.node), *functions.items()]:
            for node in nodes:
                found[function, node.name] = None if (function, node.name) in found else node
        return found

    def graph_problems(self) -> Iterator[Diagnostic]:
        """What the normalizer and inference find."""
        root = self.instance()
        yield from map(_as_in_tensorflow, root.problems)
        # A function has an instance for each set of attr values, and they may share a problem.
        found: dict[Diagnostic, None] = {}
        for instance, body in self.bodies.items():
            name = None if instance is root else instance.function.name
            if instance.function.parameters:
                found |= dict.fromkeys(map(_as_in_tensorflow, instance.problems))
            for node, problem in body.inferred.problems.items():
                problem = replace(problem, function=name)
                found[problem if body.always_runs(node) else excused(problem, "if it runs")] = None
        yield from found
        for name, function in self.graph.functions.items():
            if not function.parameters:
                unused = name not in self.called
                for problem in map(_as_in_tensorflow, self.instance(name).problems):
                    yield excused(problem, "if the function is called") if unused else problem


def _as_in_tensorflow(problem: Diagnostic) -> Diagnostic:
    return replace(problem, severity="error") if problem.code in REFUSED_BY_TENSORFLOW else problem


def excused(problem: Diagnostic, condition: str) -> Diagnostic:
    if problem.severity == "warning":
        return problem
    return replace(problem, severity="warning", message=f"{condition}: {problem.message}")
