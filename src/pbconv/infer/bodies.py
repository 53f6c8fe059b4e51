"""Inference inside every function that a graph calls, each function once."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pbconv.base.errors import PbconvError
from pbconv.graph import FuncRef, Node, Ref
from pbconv.graph.frames import find_frames
from pbconv.graph.order import depth_first
from pbconv.infer.calls import CASES, IFS, LOOP_INDEX, WHILES
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.schema.functions import Functions, Instance

# Functions with attrs have an instance for each set of values, and nesting can multiply those.
_MOST_EXTRA_INSTANCES = 10_000


@dataclass
class InferredFunction:
    """A function with the facts that hold in all its calls."""

    instance: Instance
    inferred: Inferred
    always_called: bool
    """Whether some call of it is in no branch and no loop."""
    conditional: set[str]

    def always_runs(self, node: str) -> bool:
        return self.always_called and node not in self.conditional


def infer_bodies(
    root: Instance,
    functions: Functions,
    focus: Container[str] = (),
    fed: Mapping[str, Fact] | None = None,
) -> dict[Instance, InferredFunction]:
    """`root` and all that it calls, callers first.

    Where the nodes of `root` in `focus` lead to a function, other calls of it are disregarded.
    `fed` overrides the facts of nodes of `root`.
    """
    callees = _call_graph(root, functions)
    order, cycles = depth_first(callees)
    recursive = {callee for _, callee in cycles}
    inference = Inference(functions)
    args: dict[Instance, list[Fact]] = {}
    focused_args: dict[Instance, list[Fact]] = {}
    always_called = {root}
    bodies = {}
    for instance in reversed(order):
        function = instance.function
        facts = [] if instance in recursive else focused_args.get(instance, args.get(instance, []))
        given = {name: fact for name, fact in zip(function.args, facts) if fact.dtype}
        if instance is root and fed:
            given |= fed
        inferred = inference.graph(function.body, given, instance.broken)
        conditional = find_frames(function.body.nodes).conditional
        body = bodies[instance] = InferredFunction(
            instance, inferred, instance in always_called, conditional
        )
        for node, callee in _calls(instance, functions):
            passed = _passed(node, inferred, functions)
            if len(passed) != len(callee.function.args) or node.name in inferred.problems:
                passed = [Fact()] * len(callee.function.args)
            is_focused = node.name in focus if instance is root else instance in focused_args
            known = focused_args if is_focused else args
            known[callee] = list(map(Fact.either, known.get(callee, passed), passed))
            if functions.callee(node) and body.always_runs(node.name):
                always_called.add(callee)
    return bodies


def called(node: Node, functions: Functions) -> list[FuncRef]:
    """The functions that a sound node may run."""
    callee = functions.callee(node)
    return [callee] if callee else list(node.function_refs())


def _call_graph(root: Instance, functions: Functions) -> dict[Instance, list[Instance]]:
    callees: dict[Instance, list[Instance]] = {}
    pending = [root]
    while pending and len(callees) <= len(functions.library) + _MOST_EXTRA_INSTANCES:
        if (instance := pending.pop()) not in callees:
            callees[instance] = [callee for _, callee in _calls(instance, functions)]
            pending += callees[instance]
    return callees


def _calls(instance: Instance, functions: Functions) -> Iterator[tuple[Node, Instance]]:
    for node in instance.function.body.nodes.values():
        if node.name not in instance.broken:
            for ref in called(node, functions):
                try:
                    yield node, functions.instance(ref)
                except PbconvError:  # Inference reports it at the node.
                    continue


def _passed(node: Node, inferred: Inferred, functions: Functions) -> Sequence[Fact]:
    """What holds of the arguments whenever `node` calls one of its functions."""
    if node.op in WHILES or node.op == "For":
        variables = [inferred[Ref(node.name, port)] for port in range(len(node.dtypes or ()))]
        facts = variables if node.op in WHILES else [LOOP_INDEX, *variables]
    elif node.op in IFS or node.op in CASES:
        facts = [inferred[ref] for ref in node.inputs[1:]]
    else:
        facts = [inferred[ref] for ref in node.inputs if functions.callee(node)]
    return [Fact(fact.dtype, fact.shape) if fact.is_ref else fact for fact in facts]
