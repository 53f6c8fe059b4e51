"""Decomposing ops into simpler ones, until a target takes them all.

An op may have several decompositions. They are tried by priority, and the first is kept whose own
ops can in turn be taken. A node for which none works stays as it is.
"""

from __future__ import annotations

import dataclasses
import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from pbconv.base import limits, shapes
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.graph.order import TF1_CONTROL_FLOW, ancestors
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import evaluate, is_pure
from pbconv.kernel.facts import Fact
from pbconv.rewrite.arguments import arguments_for, as_outputs, check_signature
from pbconv.rewrite.builder import Builder, Declined, Value
from pbconv.rewrite.editor import as_constant, as_identity
from pbconv.rewrite.library import GrowingLibrary
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions

Decomposition = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=Decomposition)
Objection = Callable[[Node, Sequence[Fact], Sequence[Fact]], str | None]
"""Why a back end does not take a node with these inputs and outputs, or None if it does."""
Outputs = Sequence[tuple[Ref, Fact]]

_PACKAGE = "pbconv.decompose"
_ANY_OP = ""
_DEEPEST = 12
_MOST_NODES = 50_000
_MOST_FOLDED_BYTES = 2**20

_registered: dict[str, list[tuple[int, Decomposition]]] = defaultdict(list)
_superseded: set[str] = set()


def decomposition(*ops: str, priority: int = 0) -> Callable[[Decorated], Decorated]:
    """Register a decomposition of `ops`, or with none, a fallback for any op.

    The function takes a Builder, and then what `pbconv.rewrite.arguments` describes. It
    returns a Value for each output, or None for one that it cannot give, and raises `Declined` for
    a node that it does not cover. A higher `priority` is tried first; no two of an op may be equal.
    """

    def register(function: Decorated) -> Decorated:
        check_signature(function, ops)
        for op in ops or (_ANY_OP,):
            _registered[op].append((priority, function))
        return function

    return register


def superseded(*ops: str) -> Callable[[Decorated], Decorated]:
    """As `decomposition`, for ops that the canonical stage replaces whatever the target."""
    _superseded.update(ops)
    return decomposition(*ops)


def superseded_ops() -> frozenset[str]:
    all_decompositions()
    return frozenset(_superseded)


@cache
def all_decompositions() -> dict[str, list[Decomposition]]:
    for module in pkgutil.walk_packages(importlib.import_module(_PACKAGE).__path__, f"{_PACKAGE}."):
        importlib.import_module(module.name)
    return {
        op: [way for _, way in sorted(ways, key=lambda entry: -entry[0])]
        for op, ways in _registered.items()
    }


def decompositions_of(op: str) -> list[Decomposition]:
    found = all_decompositions()
    return [*found.get(op, ()), *found[_ANY_OP]]


def decompose(
    function: Function,
    inferred: Inferred,
    objection: Objection,
    ways: Callable[[str], Sequence[Decomposition]] = decompositions_of,
) -> tuple[Function, dict[str, str]]:
    """The function with only nodes that are taken, and by name why each of the others is not.

    `inferred` is kept up to date, and every node's name still stands for its values.
    """
    driver = _Driver(function, inferred, objection, ways)
    for node in function.body.nodes.values():
        driver.visit(node)
    if not driver.changed:
        return function, driver.refusals
    used = [source for node in function.body.nodes.values() for source in node.sources()]
    ends = function.body.nodes.keys() - used
    results = (ref.node for ref in function.results)
    needed = ancestors(driver.nodes, [*ends, *results, *function.args, *function.control_results])
    body = function.body.with_nodes({k: v for k, v in driver.nodes.items() if k in needed})
    if driver.library.added:
        body = dataclasses.replace(body, functions=driver.library)
    refusals = {name: why for name, why in driver.refusals.items() if name in needed}
    return dataclasses.replace(function, body=body), refusals


class _NeedsOp(Declined):
    """A decomposition made a node that the target does not take, and that cannot be decomposed."""


class _Driver:
    def __init__(
        self,
        function: Function,
        inferred: Inferred,
        objection: Objection,
        ways: Callable[[str], Sequence[Decomposition]],
    ) -> None:
        self.nodes: dict[str, Node] = {}
        self.refusals: dict[str, str] = {}
        self.changed = False
        self._inferred = inferred
        self.library = GrowingLibrary(function.body.functions, function.body.producer)
        self._inference = Inference(Functions(self.library))
        self._objection = objection
        self._ways = ways
        self._old = old = function.body.nodes
        self._used = {*function.results, *(ref for node in old.values() for ref in node.inputs)}
        self._has_frames = any(node.op in TF1_CONTROL_FLOW for node in old.values())
        self._serials: dict[str, int] = defaultdict(int)
        self._draft: list[Node] = []
        self._open: list[tuple[Hashable, Hashable]] = []
        self._stem = ""
        self._sharpened: set[str] = set()

    def visit(self, node: Node) -> None:
        limits.check_time()
        if not self._sharpened.isdisjoint(ref.node for ref in node.inputs):
            before = self._inferred.facts[node.name]
            self._inference.update(node, self._inferred)
            self._note_news(node.name, before)
        inputs = [self._inferred[ref] for ref in node.inputs]
        outputs = self._inferred.facts[node.name]
        if node.name in self._inferred.problems or not (
            why := self._objection(node, inputs, outputs)
        ):
            self.nodes[node.name] = node
            return
        self._draft, self._stem = [], node.name
        needed = [Ref(node.name, port) in self._used for port in range(len(outputs))]
        try:
            made = self._decomposed(node, inputs, outputs, why, needed)
        except Declined as error:
            self.nodes[node.name], self.refusals[node.name] = node, str(error)
        else:
            self.changed = True
            self.nodes |= {new.name: new for new in self._spliced(node, [ref for ref, _ in made])}
            self._inferred.facts[node.name] = tuple(
                fact if is_used else old for (_, fact), old, is_used in zip(made, outputs, needed)
            )
            self._note_news(node.name, outputs)

    def _note_news(self, name: str, before: Sequence[Fact]) -> None:
        """A decomposition may show sizes that its op's shape rule did not."""
        pairs = zip(before, self._inferred.facts[name])
        if not self._has_frames and any(
            old.shape != new.shape or bool(old.constant) != bool(new.constant) for old, new in pairs
        ):
            self._sharpened.add(name)

    def _spliced(self, node: Node, results: list[Ref]) -> Iterator[Node]:
        """The draft, which runs when `node` would have, and whose end takes its name."""
        draft, controls = self._draft, node.controls
        if self._has_frames and node.inputs:  # Constants must be in the node's loop and branch.
            dtype = self._inferred[node.inputs[0]].dtype
            anchor = Node(self._new_name(f"{node.name}/after"), "", dtypes=(dtype,))
            self._inference.update(anchor := as_identity(anchor, node.inputs[:1]), self._inferred)
            controls = (*controls, anchor.name)
            yield anchor
        if draft and results == [Ref(draft[-1].name)] and len(draft[-1].dtypes or ()) == 1:
            last = draft.pop().replace(name=node.name)
        elif results:
            types = tuple(self._inferred[ref].dtype for ref in results)
            last = as_identity(node.replace(dtypes=types), results)
        else:
            last = Node(node.name, "NoOp", dtypes=())
        for new in (*draft, last):
            yield new.replace(controls=controls, origin=node.origin or node)

    def _decomposed(
        self,
        node: Node,
        inputs: Sequence[Fact],
        outputs: Sequence[Fact],
        why: str,
        needed: Sequence[bool],
    ) -> Outputs:
        if not opdefs.find(node.op):
            raise Declined("pbconv does not know this op")
        # An op may lead to a plainer use of itself, but only once.
        kind = node.op, *[fact.dtype for fact in inputs[:1]]
        use = repr(node.attrs), *[(fact.dtype, fact.shape, bool(fact.constant)) for fact in inputs]
        alike = [other for open_kind, other in self._open if open_kind == kind]
        if use in alike or len(alike) > 1 or len(self._open) > _DEEPEST:
            raise Declined(why)
        if node.op in registry.USER_OPS:
            raise Declined(why)
        self._open.append((kind, use))
        builder = Builder(self._stem, self._place, self.library)
        values = [Value(builder, ref, fact) for ref, fact in zip(node.inputs, inputs)]
        start, reasons = len(self._draft), []
        try:
            for way in self._ways(node.op):
                try:
                    args, keywords = arguments_for(way, node, inputs, outputs, values.__getitem__)
                    made = as_outputs(way(builder, *args, **keywords))
                    return _checked(node, made, outputs, needed, builder)
                except UnsupportedError as error:
                    if way not in all_decompositions()[_ANY_OP]:
                        reasons.append(error)
                    del self._draft[start:]
        finally:
            self._open.pop()
        # An op that the target lacks says most. Else the last way is the most general one.
        telling = [error for error in reasons if isinstance(error, _NeedsOp)] or reasons[::-1]
        raise Declined(next((f"{why}, and {error}" for error in telling if str(error)), why))

    def _place(self, node: Node, inputs: Sequence[Fact]) -> Outputs:
        if len(self._draft) > _MOST_NODES:
            raise Declined("it would take too many nodes")
        node = node.replace(name=self._new_name(node.name), controls=())
        self._inference.update(node, self._inferred)
        if problem := self._inferred.problems.pop(node.name, None):
            raise Declined(f"replacing it with {node.op} fails: {problem.message}")
        outputs = self._inferred.facts[node.name]
        if node.op != "Const":
            if (tensors := _folded(node, inputs, outputs)) is not None:
                stand_in = Node(f"{self._stem}/Const", "")
                return [self._place(as_constant(stand_in, tensor), ())[0] for tensor in tensors]
            if self._objection(node, inputs, outputs):
                why = f"its decomposition needs {node.op} of {', '.join(map(_shown, inputs))}"
                try:
                    return self._decomposed(node, inputs, outputs, why, [True] * len(outputs))
                except Declined:
                    raise _NeedsOp(why) from None
        self._draft.append(node)
        return [(Ref(node.name, port), fact) for port, fact in enumerate(outputs)]

    def _new_name(self, stem: str) -> str:
        name = stem
        while name in self._inferred.facts or name in self._old:
            self._serials[stem] += 1
            name = f"{stem}_{self._serials[stem]}"
        return name


def _checked(
    node: Node,
    made: Sequence[Value | None],
    outputs: Sequence[Fact],
    needed: Sequence[bool],
    builder: Builder,
) -> Outputs:
    """An output that is neither given nor used becomes an empty constant."""
    values = []
    for port, expected in enumerate(outputs):
        value = made[port] if port < len(made) else None
        if value is None and needed[port]:
            raise Declined(f"its output {port} is used")
        if value is not None:
            assert value.dtype is expected.dtype, f"{node.op}:{port} became {value.dtype}"
            assert shapes.compatible(value.fact.shape, expected.shape), f"{node.op}:{port}'s shape"
        values.append(builder.constant([], expected.dtype) if value is None else value)
    return [(value.ref, _sharpened(value.fact, fact)) for value, fact in zip(values, outputs)]


def _sharpened(fact: Fact, expected: Fact) -> Fact:
    if fact.constant or fact.shape == expected.shape:
        return fact
    return dataclasses.replace(fact, shape=shapes.merge(fact.shape, expected.shape))


def _folded(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> list[Tensor] | None:
    """The outputs, if they are constants and not much larger than the inputs."""
    op = registry.find(node.op)
    if not op or not outputs or not is_pure(op, inputs):
        return None
    if all(fact.constant for fact in outputs):
        return [fact.constant for fact in outputs if fact.constant]
    if not all(fact.constant for fact in inputs):
        return None
    most = max(_MOST_FOLDED_BYTES, 4 * _bytes(inputs))
    if _bytes(outputs) > min(most, limits.current().tensor_bytes):
        return None
    try:
        arrays = evaluate(op, node, inputs, [f.constant.array() for f in inputs if f.constant])
    except PbconvError as error:
        raise Declined(str(error)) from None
    return list(map(Tensor, arrays, node.dtypes or ()))


def _bytes(facts: Sequence[Fact]) -> float:
    sizes = [shapes.size(f.shape) if f.dtype and f.dtype.kind != "handle" else None for f in facts]
    if None in sizes:
        return float("inf")
    return sum((size or 0) * f.dtype.itemsize for size, f in zip(sizes, facts) if f.dtype)


def _shown(fact: Fact) -> str:
    return f"{fact.dtype}{shapes.show(fact.shape)}"
