"""Replacing calls by the bodies of their functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

from pbconv.base import limits
from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Node, Ref
from pbconv.graph.order import TF1_CONTROL_FLOW, unused_name
from pbconv.infer.calls import check_call
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance


def inline_calls(function: Function, functions: Functions) -> Function:
    """Expand the plain calls of a sound, normalized function, and keep it sorted.

    Each call's node stays, as an IdentityN of the results. Calls that are recursive, faulty or
    mixed with TF1 control flow are left as they are.
    """
    body = function.body
    if not any(map(functions.callee, body.nodes.values())) or _has_frames(function):
        return function
    inliner = _Inliner(functions, body.nodes)
    added = sum(inliner.size(node, ()) - 1 for node in body.nodes.values())
    if added > limits.current().inlined_nodes:
        raise limits.current().exceeded("inlined_nodes", f"the calls expand to {added:,} nodes")
    nodes = {new.name: new for node in body.nodes.values() for new in inliner.expanded(node, ())}
    return dataclasses.replace(function, body=body.with_nodes(nodes))


def _has_frames(function: Function) -> bool:
    return any(node.op in TF1_CONTROL_FLOW for node in function.body.nodes.values())


def _gives_reference(node: Node) -> bool:
    op_def = opdefs.find(node.op)
    return op_def is not None and any(arg.is_ref for arg in op_def.outputs)


def _may_touch_state(node: Node) -> bool:
    op_def = opdefs.find(node.op)
    return op_def is None or op_def.stateful


class _Inliner:
    def __init__(self, functions: Functions, nodes: Mapping[str, Node]) -> None:
        self._functions = functions
        self._taken = set(nodes)
        self._references = {name for name, node in nodes.items() if _gives_reference(node)}
        self._sizes: dict[Instance, int] = {}
        self._recursive: set[Instance] = set()

    def size(self, node: Node, callers: tuple[Instance, ...]) -> int:
        """How many nodes this one becomes. Finds the recursive functions on the way."""
        instance = self._inlinable(node)
        if instance is None:
            return 1
        if instance in callers:
            self._recursive.update(callers[callers.index(instance) :])
            return 1
        if len(callers) >= limits.current().call_depth:
            raise limits.current().exceeded("call_depth", "functions call one another too deeply")
        if instance not in self._sizes:
            inner = instance.function.body.nodes.values()
            self._sizes[instance] = 2 + sum(self.size(n, (*callers, instance)) for n in inner)
        return self._sizes[instance]

    def _inlinable(self, node: Node) -> Instance | None:
        callee = self._functions.callee(node)
        instance = callee and self._functions.instance(callee)
        if not instance or instance in self._recursive:
            return None
        if any(problem.severity == "error" for problem in instance.problems):
            return None
        try:
            check_call(instance, [None] * len(node.inputs), node.dtypes or ())
            if "Tin" in node.attrs:
                check_call(instance, node.attrs["Tin"], node.dtypes or ())
        except PbconvError:
            return None
        return None if _has_frames(instance.function) else instance

    def expanded(self, call: Node, callers: tuple[Instance, ...]) -> Iterator[Node]:
        instance = self._inlinable(call)
        if instance is None or instance in callers:
            yield call
            return
        function = instance.function
        names = {name: self._claim(f"{call.name}/{name}") for name in function.body.nodes}
        # The body starts only when the call's inputs, and so their side effects, are done.
        ready = self._claim(f"{call.name}/ready")
        yield Node(ready, "NoOp", controls=tuple(dict.fromkeys(call.sources())), dtypes=())
        args = dict(zip(function.args, call.inputs))
        for name, node in function.body.nodes.items():
            if name in args:
                waits = (ready,) if args[name].node in self._references else ()
                attrs = {"T": node.attrs["T"]}
                yield Node(names[name], "Identity", (args[name],), attrs, waits, dtypes=node.dtypes)
                continue
            inputs = tuple(Ref(names[ref.node], ref.port) for ref in node.inputs)
            controls = tuple(names[control] for control in node.controls)
            if name in function.control_results or _may_touch_state(node):
                controls += (ready,)
            renamed = node.replace(name=names[name], inputs=inputs, controls=controls)
            yield from self.expanded(renamed, (*callers, instance))
        results = tuple(Ref(names[ref.node], ref.port) for ref in function.results)
        effects = (ready, *(names[name] for name in function.control_results))
        op, attrs = ("IdentityN", {"T": call.dtypes}) if results else ("NoOp", {})
        yield call.replace(op=op, inputs=results, attrs=attrs, controls=effects)

    def _claim(self, name: str) -> str:
        name = unused_name(name, self._taken)
        self._taken.add(name)
        return name
