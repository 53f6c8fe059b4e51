"""One pass over a sorted graph, repeated only while a TF1 loop's facts still widen."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

from pbconv.base import dtypes, shapes
from pbconv.base.errors import Diagnostic, PbconvError, TimeUpError, UnsupportedError
from pbconv.base.limits import check_time
from pbconv.graph import Graph, Node, Ref
from pbconv.graph.order import MERGES, NEXT_ITERATIONS, SWITCHES, TF1_CONTROL_FLOW
from pbconv.infer.calls import Calls
from pbconv.infer.values import with_values
from pbconv.kernel import registry
from pbconv.kernel.binding import is_anonymous
from pbconv.kernel.facts import Fact
from pbconv.kernel.rules import apply_rule
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance

_UNKNOWN = Fact()
_MOST_SWEEPS = 30
_MOST_REMEMBERED_VALUES = 64


@dataclass
class Inferred:
    facts: dict[str, tuple[Fact, ...]] = field(default_factory=dict)
    problems: dict[str, Diagnostic] = field(default_factory=dict)
    """By node: why it must fail if it runs."""

    def __getitem__(self, ref: Ref) -> Fact:
        try:
            return self.facts[ref.node][ref.port]
        except LookupError:
            return _UNKNOWN

    def inputs_of(self, node: Node) -> list[Fact]:
        facts = self.facts
        try:
            return [facts[name][port] for name, port in node.inputs]
        except LookupError:
            return [self[ref] for ref in node.inputs]


class Inference:
    """Infers graphs that share one function library."""

    def __init__(self, functions: Functions, calls: Calls | None = None) -> None:
        self.calls = calls or Calls(functions, _results)
        self._plain_facts: dict[Hashable, Fact] = {}
        # The node is kept because its attrs' identity is in the key.
        self._known: dict[Hashable, tuple[Node, tuple[Fact, ...]]] = {}

    def graph(
        self, graph: Graph, given: Mapping[str, Fact], broken: Container[str] = ()
    ) -> Inferred:
        """Infer a normalized graph. `given` overrides the facts of nodes with one output."""
        inferred = Inferred()
        facts = inferred.facts
        nodes = graph.nodes
        loop_merges = {
            name: node
            for name, node in nodes.items()
            if node.op in MERGES
            and name not in broken
            and any(nodes[ref.node].op in NEXT_ITERATIONS for ref in node.inputs)
        }
        for name, node in nodes.items():
            if name in given:
                facts[name] = (given[name],)
            elif name in broken:
                facts[name] = _unknown_outputs(node)
            else:
                self.update(node, inferred)
                if name in loop_merges:
                    facts[name] = (facts[name][0].without_value(), facts[name][1])

        sweeps = 0
        while changed := _widen(loop_merges, inferred, give_up=sweeps >= _MOST_SWEEPS):
            sweeps += 1
            for name, node in nodes.items():
                if name in loop_merges or name in broken or name in given:
                    continue
                if any(ref.node in changed for ref in node.inputs):
                    self.update(node, inferred)
                    changed.add(name)
        return inferred

    def update(self, node: Node, inferred: Inferred) -> None:
        """Infer one sound node from the facts of its inputs."""
        check_time()
        if node.op in MERGES:
            inputs = [inferred[ref] for ref in node.inputs if ref.node in inferred.facts]
        else:
            inputs = inferred.inputs_of(node)
        inferred.problems.pop(node.name, None)
        key = (node.op, id(node.attrs), node.dtypes, *inputs)
        if known := self._known.get(key):
            inferred.facts[node.name] = known[1]
            return
        try:
            outputs = tuple(map(self._shared, self._outputs(node, inputs)))
            if is_anonymous(node.op) and not any(map(_is_heavy, (*inputs, *outputs))):
                self._known[key] = node, outputs
        except TimeUpError:
            raise
        except PbconvError as error:
            outputs = _unknown_outputs(node)
            if not isinstance(error, UnsupportedError):
                inferred.problems[node.name] = node.problem("shape", str(error))
        inferred.facts[node.name] = outputs

    def _shared(self, fact: Fact) -> Fact:
        """One object for each type and shape, so that nodes with such inputs look alike."""
        if fact.constant or fact.content or fact.is_ref or fact.items is not None:
            return fact
        return self._plain_facts.setdefault((fact.dtype, fact.shape), fact)

    def _outputs(self, node: Node, inputs: list[Fact]) -> tuple[Fact, ...]:
        if node.op == "_Arg":
            return _unknown_outputs(node)
        is_ref = bool(inputs) and inputs[0].is_ref
        if any(fact.is_ref for fact in inputs):
            inputs = [
                Fact(fact.dtype, fact.shape) if read else fact
                for fact, read in zip(inputs, dereferenced(node, inputs))
            ]
        if node.op in TF1_CONTROL_FLOW:
            return _routed(node, inputs)
        if (outputs := self.calls.outputs(node, inputs)) is not None:
            return outputs
        op = registry.find(node.op)
        if op is None:
            return _unknown_outputs(node)
        outputs = apply_rule(op, node, inputs)
        if node.op == "PlaceholderWithDefault":  # It may be fed, so its default says nothing.
            return outputs
        outputs = with_values(op, node, inputs, outputs)
        op_def = opdefs.get(node.op)
        # Freezing leaves reference ops on constants; those pass plain values on.
        if op_def.outputs and op_def.outputs[0].is_ref and (is_ref or not inputs):
            first = outputs[0]
            return (Fact(first.dtype, first.shape, is_ref=True), *outputs[1:])
        return outputs


def _is_heavy(fact: Fact) -> bool:
    """A memo must not keep weights alive that folding has done with."""
    return bool(fact.constant) and (shapes.size(fact.shape) or 0) > _MOST_REMEMBERED_VALUES


def _results(calls: Calls, instance: Instance, args: Sequence[Fact]) -> list[Fact]:
    function = instance.function
    given = dict(zip(function.args, args))
    inferred = Inference(calls.functions, calls).graph(function.body, given, instance.broken)
    results = [inferred[ref] for ref in function.results]
    return [Fact(fact.dtype, fact.shape) if fact.is_ref else fact for fact in results]


def dereferenced(node: Node, inputs: Sequence[Fact]) -> list[bool]:
    """For each input, whether it is a TF1 reference of which the node takes only the value."""
    op_def = opdefs.find(node.op)
    if op_def is None or op_def.is_open:
        return [fact.is_ref for fact in inputs]
    args = opdefs.spread(op_def.inputs, node.attrs)
    # A Merge of references and frozen values can only give values.
    mixed = node.op in MERGES and not all(fact.is_ref for fact in inputs)
    return [fact.is_ref and (mixed or not arg.is_ref) for fact, arg in zip(inputs, args)]


def _unknown_outputs(node: Node) -> tuple[Fact, ...]:
    return tuple([Fact(dtype) for dtype in node.dtypes or ()])


def _routed(node: Node, inputs: list[Fact]) -> tuple[Fact, ...]:
    """A fact after a Switch says what the tensor is if it is alive."""
    if node.op in MERGES:
        merged = reduce(Fact.either, inputs) if inputs else Fact(node.attrs["T"])
        return merged, Fact(dtypes.INT32, ())
    if node.op in SWITCHES and inputs[1].shape not in (None, ()):
        raise PbconvError(f"the predicate must be a scalar, but has shape {list(inputs[1].shape)}")
    return (inputs[0],) * len(node.dtypes or ())


def _widen(merges: Mapping[str, Node], inferred: Inferred, give_up: bool) -> set[str]:
    """Make each loop variable's fact hold for the next iteration too; name those that changed."""
    changed = set()
    for name, node in merges.items():
        old, index = inferred.facts[name]
        new = reduce(Fact.either, [inferred[ref] for ref in node.inputs], old)
        if give_up:
            new = Fact(new.dtype, is_ref=new.is_ref)
        if new.key() != old.key():
            inferred.facts[name] = (new, index)
            changed.add(name)
    return changed
