"""The builder of the functions that a module becomes.

Equal nodes are made once, so two values are the same if their refs are. A loop or a branch may use
any earlier value, and takes it as an argument when it is closed. Unused nodes go then too.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pbconv.base import limits, shapes
from pbconv.base.dtypes import BOOL, VARIANT, DType
from pbconv.base.errors import PbconvError, TimeUpError
from pbconv.base.shapes import Shape
from pbconv.graph import FuncRef, Node, Ref, Tensor
from pbconv.graph.fresh_names import Names
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import evaluate, is_pure
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import Builder, Declined, Value
from pbconv.rewrite.editor import as_constant
from pbconv.rewrite.library import GrowingLibrary
from pbconv.rewrite.nodes import argument, has_effect
from pbconv.rewrite.sizes import bytes_in_memory
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions

Shortcut: TypeAlias = "Callable[..., Value | None]"
Step: TypeAlias = "Callable[[list[Value]], Sequence[Value]]"
_SMALL_BYTES = 2**10
_FOLDED_BYTES = 2**16

_shortcuts: dict[str, list[Shortcut]] = defaultdict(list)


def shortcut(*ops: str) -> Callable[[Shortcut], Shortcut]:
    """Register a function of the Draft and a node's inputs, which may give a value in its place."""

    def register(function: Shortcut) -> Shortcut:
        for op in ops:
            _shortcuts[op].append(function)
        return function

    return register


@dataclass
class _OpenFunction:
    args: list[Value] = field(default_factory=list)
    results: list[Ref] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    made: dict[Hashable, Node] = field(default_factory=dict)
    unrefined: dict[str, tuple[Fact, ...]] = field(default_factory=dict)
    """What a branch learns of an outer value's shape holds only within it."""


class Draft(Builder):
    def __init__(self, library: GrowingLibrary) -> None:
        super().__init__("", self._placed, library)
        self.scope = ""
        """What the names of new nodes start with."""
        self.averages: dict[Ref, Callable[[Value], Value | None]] = {}
        """For each sum of windows, the AvgPool that it becomes with a divisor, if any."""
        self._functions = library
        self._nodes: dict[str, Node] = {}
        self._names = Names(())
        self._inferred = Inferred()
        self._inference = Inference(Functions(library))
        self._open: list[_OpenFunction] = []

    def node_of(self, value: Value) -> Node:
        return self._nodes[value.ref.node]

    def made_by(self, value: Value, *ops: str) -> list[Value]:
        """The inputs of the node that makes `value`, or nothing if its op is not among `ops`."""
        node = self.node_of(value)
        return list(map(self._value, node.inputs)) if node.op in ops else []

    def refined(self, value: Value, shape: Shape) -> Value:
        """`value`, which is known to have this shape."""
        facts = list(self._inferred.facts[value.ref.node])
        fact = facts[value.ref.port]
        if (merged := shapes.merge(fact.shape, shape)) != fact.shape:
            self._open[-1].unrefined.setdefault(value.ref.node, tuple(facts))
            facts[value.ref.port] = dataclasses.replace(fact, shape=merged)
            self._inferred.facts[value.ref.node] = tuple(facts)
        return self._value(value.ref)

    def unknowns(self, types: Sequence[DType]) -> list[Value]:
        """Scalars on which to try a region, to see what it builds. No result may use them."""
        return [self._argument(0, Fact(dtype, ())) for dtype in types]

    def function(self, stem: str, types: Sequence[DType], build: Step) -> FuncRef:
        body = self._body([Fact(dtype) for dtype in types], build)
        return self._closed(stem, body, [])

    def loop(
        self,
        goes_on: Callable[[list[Value]], Value],
        step: Step,
        initial: Sequence[Value],
        kept_shapes: Sequence[Shape] | None = None,
    ) -> list[Value]:
        """A While. The variables keep their initial shapes, or else `kept_shapes`."""
        scope, kept = self.scope, kept_shapes or [value.shape for value in initial]
        facts = [Fact(value.dtype, shape) for value, shape in zip(initial, kept)]
        test = self._body(facts, lambda args: [goes_on(args)])
        body = self._body(facts, lambda args: self._with_lists(test, step(args)))
        outer = self._outer([test, body])
        body.results += outer
        refs = [self._closed("while_cond", test, outer), self._closed("while_body", body, outer)]
        self.scope = scope
        inputs = [*initial, *map(self._value, outer)]
        rows = {
            at: self.vector(x.sizes[1:])
            for at, x in enumerate(initial)
            if x.dtype is not body.args[at].dtype
        }
        for at, row in rows.items():
            inputs[at] = self.TensorListFromTensor(initial[at], row)
        final = self.op(self._functions.op_for("While", refs), inputs, cond=refs[0], body=refs[1])
        for at, row in rows.items():
            final[at] = self.TensorListStack(final[at], row, element_dtype=initial[at].dtype)
        return list(map(self.refined, final, kept))

    def repeat(
        self, count: Any, step: Callable[..., Sequence[Value]], *initial: Value
    ) -> list[Value]:
        """The variables after `step(index, *variables)` has been taken `count` times."""
        return self.loop(
            lambda state: state[0] < count,
            lambda state: [state[0] + 1, *step(*state)],
            [self.constant(0), *initial],
        )[1:]

    def choice(self, selector: Value, branches: Sequence[Step]) -> list[Value]:
        """A Case, or for a bool an If, whose first branch is that for false."""
        scope, bodies = self.scope, [self._body([], branch) for branch in branches]
        outer = self._outer(bodies)
        refs = [self._closed("branch", body, outer) for body in bodies]
        attrs: dict[str, Any] = {"Tout": [self._inferred[ref].dtype for ref in bodies[0].results]}
        if selector.dtype is BOOL:
            op, attrs["else_branch"], attrs["then_branch"] = "If", *refs
        else:
            op, attrs["branches"] = "Case", refs
        self.scope = scope
        op = self._functions.op_for(op, refs)
        return list(self.op(op, selector, list(map(self._value, outer)), **attrs))

    def _value(self, ref: Ref) -> Value:
        return Value(self, ref, self._inferred[ref])

    def _argument(self, index: int, fact: Fact) -> Value:
        name = self._names.new("arg")
        self._nodes[name] = argument(name, fact.dtype, index)
        self._inferred.facts[name] = (fact,)
        return self._value(Ref(name))

    def _body(self, args: Sequence[Fact], build: Step) -> _OpenFunction:
        body = _OpenFunction(list(map(self._argument, itertools.count(), args)))
        self._open.append(body)
        body.results = [value.ref for value in build(body.args)]
        self._open.pop()
        for name in body.unrefined.keys() - set(body.names):
            self._inferred.facts[name] = body.unrefined[name]
        body.names = self._needed(body.names, body.results)
        for name in body.names:
            _check_types(self._nodes[name])
        return body

    def _needed(self, names: Sequence[str], results: Sequence[Ref]) -> list[str]:
        needed, kept = {ref.node for ref in results}, []
        for name in reversed(names):
            if name in needed or has_effect(self._nodes[name], self._functions):
                needed.update(self._nodes[name].sources())
                kept.append(name)
        return kept[::-1]

    def _with_lists(self, test: _OpenFunction, made: Sequence[Value]) -> list[Value]:
        """A variable that the open loop never reads, and sets one row of, becomes a TensorList.

        So a scan does not copy all its outputs at each step.
        """
        body, results, refs = self._open[-1], list(made), [x.ref for x in made]
        names = [*test.names, *self._needed(body.names, refs)]
        uses = Counter([*refs, *test.results, *(r for n in names for r in self._nodes[n].inputs)])
        for at, result in enumerate(made):
            inputs, arg = self.made_by(result, "TensorScatterUpdate"), body.args[at].ref
            if not inputs or inputs[0].ref != arg or inputs[1].shape != (1, 1):
                continue
            if (uses[arg], uses[result.ref], uses[test.args[at].ref]) == (1, 1, 0):
                for function in (test, body):
                    function.args[at] = self._argument(at, Fact(VARIANT, ()))
                index, row = inputs[1].reshape([]), self.Squeeze(inputs[2], squeeze_dims=[0])
                results[at] = self.TensorListSetItem(body.args[at], index, row)
        return results

    def _free(self, body: _OpenFunction) -> list[Ref]:
        own = {*body.names, *(value.ref.node for value in body.args)}
        used = [*(ref for name in body.names for ref in self._nodes[name].inputs), *body.results]
        return [ref for ref in dict.fromkeys(used) if ref.node not in own]

    def _outer(self, bodies: Sequence[_OpenFunction]) -> list[Ref]:
        """What the bodies must be given. A small constant is copied instead."""
        free = dict.fromkeys(ref for body in bodies for ref in self._free(body))
        return [
            ref
            for ref in free
            if self._nodes[ref.node].op != "Const"
            or bytes_in_memory([self._inferred[ref]]) > _SMALL_BYTES
        ]

    def _closed(self, stem: str, body: _OpenFunction, outer: Sequence[Ref]) -> FuncRef:
        nodes = {value.ref.node: self.node_of(value) for value in body.args}
        given: dict[Ref, Ref] = {}
        for ref in outer:
            name, dtype = self._names.new("outer"), self._inferred[ref].dtype
            nodes[name] = argument(name, dtype, len(nodes))
            given[ref] = Ref(name)
        args = list(nodes)
        for name in [*(ref.node for ref in self._free(body) if ref not in given), *body.names]:
            node = self._nodes[name]
            nodes[name] = node.replace(inputs=tuple(given.get(ref, ref) for ref in node.inputs))
        return self._functions.define(stem, nodes, args, [given.get(r, r) for r in body.results])

    def _placed(self, node: Node, inputs: Sequence[Fact]) -> list[tuple[Ref, Fact]]:
        for rule in _shortcuts.get(node.op, ()):
            if (found := rule(self, *map(self._value, node.inputs))) is not None:
                return [(found.ref, found.fact)]
        body, key = self._open[-1], _key(node)
        if key not in body.made or has_effect(node, self._functions):
            if len(self._nodes) > limits.current().inlined_nodes:
                raise limits.current().exceeded("inlined_nodes", "a StableHLO module expands")
            node = node.replace(name=self._names.new(f"{self.scope}/{node.op}".lstrip("/")))
            self._infer(node)
            if node.op != "Const" and (tensors := self._folded(node)):
                return [self._placed(as_constant(node, tensor), ())[0] for tensor in tensors]
            self._nodes[node.name] = body.made[key] = node
            body.names.append(node.name)
        name = body.made[key].name
        return [(Ref(name, port), fact) for port, fact in enumerate(self._inferred.facts[name])]

    def _infer(self, node: Node) -> None:
        if any(node.function_refs()):  # The module declares the shapes.
            self._inferred.facts[node.name] = tuple(map(Fact, node.dtypes or ()))
            return
        self._inference.update(node, self._inferred)
        if problem := self._inferred.problems.get(node.name):
            raise Declined(f"replacing it with {node.op} fails: {problem.message}")

    def _folded(self, node: Node) -> list[Tensor]:
        """The outputs, if they are small constants."""
        inputs, outputs = self._inferred.inputs_of(node), self._inferred.facts[node.name]
        op = registry.find(node.op)
        if not op or not is_pure(op, inputs) or VARIANT in (node.dtypes or ()):
            return []
        if all(fact.constant for fact in outputs):
            return [fact.constant for fact in outputs if fact.constant]
        arrays = [fact.constant.array() for fact in inputs if fact.constant]
        most = min(_FOLDED_BYTES, limits.current().tensor_bytes)
        if len(arrays) < len(inputs) or bytes_in_memory(outputs) > most:
            return []
        try:
            return list(map(Tensor, evaluate(op, node, inputs, arrays), node.dtypes or ()))
        except TimeUpError:
            raise
        except PbconvError:  # The run reports it, if the node is reached.
            return []


def _check_types(node: Node) -> None:
    for name, attr in opdefs.get(node.op).attrs.items():
        if attr.type == "type" and attr.allowed and node.attrs[name] not in attr.allowed:
            raise Declined(f"TensorFlow has no {node.op} of {node.attrs[name]}")


def _key(node: Node) -> Hashable:
    if node.op != "Const":
        return node.op, node.inputs, repr(sorted(node.attrs.items()))
    tensor: Tensor = node.attrs["value"]
    if (
        tensor.dtype.kind == "string"
        or bytes_in_memory([Fact(tensor.dtype, tensor.shape)]) > _SMALL_BYTES
    ):
        return tensor
    return tensor.dtype, tensor.shape, tensor.array().tobytes()


def number(value: Value) -> Any:
    """The Python number that a scalar constant is, or else None."""
    array = value.constant if value.fact.shape == () else None
    return None if array is None else array.item()
