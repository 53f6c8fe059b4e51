"""The driver of rewrites: one sweep over a function, from its inputs to its results.

A rule is shown a node whose producers are already rewritten. It may add nodes, and returns the
node's replacement, which keeps its name and so its users. To remove a node it returns an Identity.
The editor deletes what falls out of use, and keeps what that stood for in control flow and in the
order of side effects, so that a rule need only be right about values.

What a TF1 reference holds depends on when it is read. So no rule is tried on a node that reads
one, and no rule is shown such a node as another's producer. The same holds for a node whose kernel
is a user's. A rule that raises `Declined`, as the builder does for such an op, has not matched.
"""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pbconv.base import limits
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.graph.order import MERGES, SWITCHES, TF1_CONTROL_FLOW, ancestors
from pbconv.graph.subgraph import PLACEHOLDERS
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import USER_OPS
from pbconv.rewrite.nodes import Declined
from pbconv.rewrite.sizes import bytes_in_file
from pbconv.schema import opdefs

if TYPE_CHECKING:
    from pbconv.rewrite.builder import Value

Rewrite = Callable[[Node, "Editor"], Node | None]
_INPUTS = PLACEHOLDERS | {"_Arg"}
# Stateful, but nothing is lost when one is not run.
_WITHOUT_EFFECTS = _INPUTS | {"Const", "RandomUniform"}
_BYPASSED = frozenset({"Identity", "IdentityN", "NoOp"})
_MOST_SPLICED_CONTROLS = 8
_NODE_BYTES = 64  # About what a file saves when a node goes.
_SPARE_FILE_BYTES = 2**16


@dataclass(frozen=True)
class Rule:
    name: str
    ops: tuple[str, ...]
    """The ops that it is tried on; none means all."""
    rewrite: Rewrite
    after: tuple[str, ...] = ()
    """It cannot fire until the sweep has passed a node with one of these ops."""
    needs_constant: bool = False
    """It cannot fire unless an input of the node, or its first output, is constant."""

    def __post_init__(self) -> None:
        opdefs.check_names({*self.ops, *self.after} - {FUSED}, f"rule {self.name}")


def rule(
    *ops: str, after: Sequence[str] = (), needs_constant: bool = False
) -> Callable[[Rewrite], Rule]:
    return lambda rewrite: Rule(rewrite.__name__, ops, rewrite, tuple(after), needs_constant)


class _Candidates(dict[tuple[str, bool], list[Rule]]):
    """The rules worth trying on a node, by its op and by whether it has to do with a constant."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = sorted(rules, key=lambda found: bool(found.ops))
        self.awaited_ops = {op for found in rules for op in found.after}

    def meet(self, op: str) -> None:
        self.awaited_ops.remove(op)
        self.clear()

    def __missing__(self, key: tuple[str, bool]) -> list[Rule]:
        op, has_constant = key
        self[key] = [
            found
            for found in self._rules
            if (op in found.ops or not found.ops)
            and (has_constant or not found.needs_constant)
            and not (found.after and self.awaited_ops.issuperset(found.after))
        ]
        return self[key]


class Editor:
    def __init__(
        self,
        function: Function,
        inference: Inference,
        inferred: Inferred,
        rules: Sequence[Rule],
        *,
        keep: Collection[str] = (),
        drop_identities: bool = True,
        compact: bool = False,
    ) -> None:
        """`inferred` is kept up to date. The nodes named in `keep` stay, whatever they become.

        `compact` is for a graph that will be written, and so must not grow.
        """
        self.nodes: dict[str, Node] = {}
        self.applied: Counter[str] = Counter()
        self.seen: dict[Hashable, list[Node]] = defaultdict(list)
        """For a rule that compares nodes with earlier ones."""
        self.is_compact = compact
        self._function = function
        self._inference = inference
        self._inferred = inferred
        self._keep = keep
        self._drop_identities = drop_identities
        self._rules = _Candidates(rules)
        self._plain_ops = {*_WITHOUT_EFFECTS}

        body = function.body.nodes.values()
        used = [ref for node in body for ref in node.inputs]
        used += function.results
        self._uses = defaultdict(int, Counter(used))
        self._users = defaultdict(int, Counter([ref.node for ref in used]))
        self._awaited = {name for node in body for name in node.controls}
        self._awaited.update(function.control_results)
        # Nodes at or after a side effect or TF1 control flow: when and whether they run matters.
        self._pinned: set[str] = set()
        self._forwarded: dict[Ref, Ref] = {}
        self._spliced: dict[str, Sequence[str]] = {}
        self._newly_constant: set[str] = set()
        self._added_inputs: set[Ref] = set()
        self._readers: set[str] = set()  # Of TF1 references.
        self._spare_bytes = _SPARE_FILE_BYTES
        self._stems: dict[str, str] = {}
        self._serial = 0

    def run(self) -> Function:
        function, forwarded = self._function, self._forwarded.keys()
        with np.errstate(all="ignore"):  # A rule checks what it computes.
            for node in function.body.nodes.values():
                limits.check_time()
                self._added_inputs.clear()
                if node.controls or not forwarded.isdisjoint(node.inputs):
                    node = self._rewired(node)
                self._visit(node)
        results = tuple(self._forwarded.get(ref, ref) for ref in function.results)
        controls = self._live_controls(function.control_results)
        roots = [*function.args, *self._keep, *controls, *(ref.node for ref in results)]
        needed = ancestors(self.nodes, roots)
        nodes = self.nodes
        if len(needed) < len(nodes):
            nodes = {name: node for name, node in nodes.items() if name in needed}
        body = function.body.with_nodes(nodes)
        return dataclasses.replace(function, body=body, results=results, control_results=controls)

    def fact(self, ref: Ref) -> Fact:
        try:
            return self._inferred.facts[ref.node][ref.port]
        except LookupError:
            return self._inferred[ref]

    def constant(self, ref: Ref) -> Array | None:
        tensor = self._inferred[ref].constant
        try:
            return tensor.array() if tensor else None
        except PbconvError:  # The run reports it, if the node is reached.
            return None

    def affords(self, added_bytes: int, replaced: Sequence[Ref]) -> bool:
        """Whether new constants of this size may take the place of these uses of old ones."""
        if not self.is_compact or added_bytes <= _NODE_BYTES:
            return True
        gone = [ref for ref, count in Counter(replaced).items() if self._uses[ref] <= count]
        tensors = [self._inferred[ref].constant for ref in gone if ref.node not in self._keep]
        growth = added_bytes - sum(bytes_in_file(tensor) for tensor in tensors if tensor)
        if growth > self._spare_bytes:
            return False
        self._spare_bytes -= growth
        return True

    def uses(self, ref: Ref) -> int:
        return self._uses[ref]

    def producer(self, ref: Ref, *ops: str) -> Node | None:
        """The sound node that makes `ref`, if its op is one of `ops`."""
        node = self.nodes.get(ref.node)
        if node is None or node.op not in ops or ref.node in self._inferred.problems:
            return None
        return None if ref.node in self._readers or node.op in USER_OPS else node

    def absorbable(self, ref: Ref, *ops: str) -> Node | None:
        """As `producer`, if the node would go when this one use of it does."""
        node = self.producer(ref, *ops)
        return node if node and self._users[node.name] == 1 and self._may_go(node) else None

    def go_with(self, user: Node, nodes: Iterable[Node]) -> bool:
        """Whether `nodes` would all go if `user` did, because they serve only it and each other."""
        inner = {node.name: node for node in nodes}
        uses = Counter(ref.node for node in (user, *inner.values()) for ref in node.inputs)
        return all(
            uses[name] == self._users[name] and self._may_go(node) for name, node in inner.items()
        )

    def value(self, ref: Ref, near: Node, dtype: DType | None = None) -> Value:
        """`ref`, to build on. The new nodes are named after `near`, and live where `ref` does.

        If an unknown op makes `ref`, its type is taken to be `dtype`, or else that of `near`.
        """
        from pbconv.rewrite.builder import Builder, Value  # Many runs build no node.

        stem = self._stems.get(near.name, near.name)

        def place(node: Node, _: Sequence[Fact]) -> list[tuple[Ref, Fact]]:
            if node.op == "Const":
                refs = [self.add_constant(node.attrs["value"].array(), ref, node.attrs["dtype"])]
            else:
                own = node.name.removeprefix(stem)  # Or names would grow along a chain.
                refs = self.add_outputs(node.replace(name=stem.removesuffix(own) + own))
            return [(output, self.fact(output)) for output in refs]

        fact = self.fact(ref)
        if fact.dtype is None:
            fact = dataclasses.replace(fact, dtype=dtype or near.attrs.get("T"))
        return Value(Builder(stem, place), ref, fact)

    def replacement(self, old: Node, op: str, *inputs: Ref, **attrs: Any) -> Node:
        """A node of `op` for a rule to return in the place of `old`."""
        values = [self.value(ref, old) for ref in inputs]
        return values[0].builder.node(op, *values, **attrs)

    def add_node(self, node: Node, fact: Fact | None = None) -> Ref:
        """Add `node` under a new name like its own. `fact` spares inferring its one output."""
        return self.add_outputs(node, fact)[0]

    def add_outputs(self, node: Node, fact: Fact | None = None) -> list[Ref]:
        """As `add_node`, for all its outputs. If it is folded, each is of another node."""
        node = node.replace(name=self._new_name(node.name))
        self._count(node.inputs, 1)
        self._added_inputs.update(node.inputs)
        if fact:
            self._inferred.facts[node.name] = (fact,)
        else:
            self._inference.update(node, self._inferred)
        self._visit(node)
        outputs = [Ref(node.name, port) for port in range(len(node.dtypes or ()) or 1)]
        return [self._forwarded.get(output, output) for output in outputs]

    def add_constant(self, value: Array, like: Ref, dtype: DType | None = None) -> Ref:
        """Add a constant that is alive whenever, and in whichever TF1 loop, `like` is."""
        node = as_constant(Node(like.node, ""), Tensor(value, dtype))
        controls = (self._anchor(like),) if like.node in self._pinned else ()
        return self.add_node(node.replace(controls=controls), Fact.of(value, dtype))

    def _visit(self, node: Node) -> None:
        name = node.name
        if self._newly_constant and node.op not in MERGES and opdefs.find(node.op):  # noqa: SIM102
            if any(ref.node in self._newly_constant for ref in node.inputs):
                self._reinfer(node)
        while found := self._first_rewrite(node):
            node = self._swap(node, found)
        may_drop = node.op in _BYPASSED and self._drop_identities and name not in self._keep
        if may_drop and self._bypass(node):
            self.applied["drop_identities"] += 1
            return
        self.nodes[name] = node
        if node.op in self._rules.awaited_ops:
            self._rules.meet(node.op)
        is_plain = (node.op in self._plain_ops and name not in self._readers) or self._is_plain(
            node
        )
        if not is_plain or node.controls or self._follows_pinned(node):
            self._pinned.add(name)

    def _first_rewrite(self, node: Node) -> Node | None:
        inferred = self._inferred
        outputs = inferred.facts.get(node.name)
        has_constant = bool(outputs and outputs[0].constant)
        for fact in inferred.inputs_of(node):
            if fact.constant:
                has_constant = True
            if fact.is_ref:
                self._readers.add(node.name)
        if node.name in inferred.problems or node.name in self._readers or node.op in USER_OPS:
            return None
        for found in self._rules[node.op, has_constant]:
            try:
                replacement = found.rewrite(node, self)
            except Declined:
                continue
            if replacement:
                self.applied[found.name] += 1
                return replacement
        return None

    def _follows_pinned(self, node: Node) -> bool:
        return bool(self._pinned) and not self._pinned.isdisjoint(node.sources())

    def _reinfer(self, node: Node) -> None:
        self._inference.update(node, self._inferred)
        if any(fact.constant for fact in self._inferred.facts[node.name]):
            self._newly_constant.add(node.name)

    def _is_plain(self, node: Node) -> bool:
        """Whether the node does nothing but compute its outputs."""
        if node.op in _WITHOUT_EFFECTS:
            return True
        if node.op in TF1_CONTROL_FLOW or node.op in ("LoopCond", "ControlTrigger"):
            return False
        if op := registry.find(node.op) if opdefs.find(node.op) else None:
            is_plain = is_pure(op, self._inferred.inputs_of(node))
            if is_plain and not op.reads_variable:
                self._plain_ops.add(node.op)
            return is_plain
        return node.op == FUSED

    def _may_go(self, node: Node) -> bool:
        if node.name in self._keep or node.op in _INPUTS or node.name in self._inferred.problems:
            return False
        if node.name not in self._pinned:
            return True
        return node.name not in self._awaited and self._is_plain(node)

    def _swap(self, old: Node, new: Node) -> Node:
        self._count(new.inputs, 1)
        controls = list(old.controls)
        pending = list(old.inputs)
        while pending:
            ref = pending.pop()
            self._count([ref], -1)
            source = self.nodes[ref.node]
            if not self._users[ref.node] and self._may_go(source):
                del self.nodes[ref.node], self._inferred.facts[ref.node]
                pending += source.inputs
                controls += source.controls
            elif ref.node in self._pinned and ref not in (*new.inputs, *self._added_inputs):
                controls.append(self._anchor(ref))
        new = new.replace(name=old.name, controls=tuple(dict.fromkeys(controls)))
        new.device = new.device or old.device
        if new.op == "Const" or new.op == "IdentityN":
            self._reinfer(new)
        return new

    def _anchor(self, ref: Ref) -> str:
        """A node that a control edge can wait for in place of a data edge from `ref`."""
        source = self.nodes[ref.node]
        name = ref.node
        if source.op in SWITCHES:  # A control edge cannot tell a Switch's outputs apart.
            name = self._new_name(f"{name}/taken")
            dtype = source.attrs["T"]
            self.nodes[name] = Node(name, "Identity", (ref,), {"T": dtype}, dtypes=(dtype,))
            self._inference.update(self.nodes[name], self._inferred)
            self._count([ref], 1)
            self._pinned.add(name)
        self._awaited.add(name)
        return name

    def _bypass(self, node: Node) -> bool:
        """Send the users of an Identity or a NoOp to its sources, if that changes nothing."""
        if node.op == "NoOp" and len(node.controls) <= _MOST_SPLICED_CONTROLS:
            self._spliced[node.name] = node.controls
            return True
        if node.op == "NoOp" or node.controls:
            return False
        sources = [ref.node for ref in node.inputs]
        if len(sources) > 1 and not self._pinned.isdisjoint(sources):
            return False
        if node.name in self._readers:
            return False
        if node.name in self._awaited:
            if any(self.nodes[source].op in SWITCHES for source in sources):
                return False
            self._awaited.update(sources)
        self._spliced[node.name] = sources
        for port, source in enumerate(node.inputs):
            output = Ref(node.name, port)
            self._forwarded[output] = source
            self._count([source], self._uses[output] - 1)
        return True

    def _rewired(self, node: Node) -> Node:
        inputs = tuple(map(self._forwarded.get, node.inputs, node.inputs))
        return node.reading(inputs, node.controls and self._live_controls(node.controls))

    def _live_controls(self, controls: Iterable[str]) -> tuple[str, ...]:
        """Waiting for a plain node is no use if it is trivial, or is computed anyway."""
        return tuple(
            dict.fromkeys(
                name
                for control in controls
                for name in self._spliced.get(control, (control,))
                if name in self._pinned
                or (name in self.nodes and self.nodes[name].inputs and not self._users[name])
            )
        )

    def _count(self, refs: Iterable[Ref], change: int) -> None:
        for ref in refs:
            self._uses[ref] += change
            self._users[ref.node] += change

    def _new_name(self, like: str) -> str:
        stem = self._stems.get(like, like)  # Or names would grow along a chain of rewrites.
        while True:
            self._serial += 1
            name = f"{stem}_{self._serial}"
            if name not in self._function.body.nodes and name not in self._inferred.facts:
                self._stems[name] = stem
                return name


FUSED = "<fused>"
"""The op of a node that only the runtime makes. Its attr `kernel` computes its one output."""


def as_constant(node: Node, value: Tensor) -> Node:
    attrs = {"dtype": value.dtype, "value": value}
    return node.replace(op="Const", inputs=(), attrs=attrs, dtypes=(value.dtype,))


def as_identity(node: Node, sources: Sequence[Ref]) -> Node:
    """`node` as a mere copy of `sources`, one for each output."""
    types = node.dtypes or ()
    op, attr = ("Identity", types[0]) if len(sources) == 1 else ("IdentityN", types)
    return node.replace(op=op, inputs=tuple(sources), attrs={"T": attr})
