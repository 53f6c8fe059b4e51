"""From the operations of one function to its nodes, which have no names yet."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pbconv.base import shapes
from pbconv.base.limits import check_time, current
from pbconv.formats.mlir.node_attrs import AFTER, attrs_for, storable
from pbconv.formats.mlir.operations import Argument, Operation, Parser, Region, Use, foreign_op
from pbconv.formats.mlir.scanning import Inexpressible
from pbconv.formats.mlir.types import CONTROL, TOKEN, Type
from pbconv.formats.text.faults import Fault
from pbconv.graph import FuncRef
from pbconv.schema import opdefs

_BRANCHING = {"tf.IfRegion": "If", "tf.CaseRegion": "Case", "tf.WhileRegion": "While"}
_COST_OF_ARGUMENT = 5
"""In inlined nodes."""
_HANDLES = ("resource", "handle")
_TWINNED = ("If", "Case", "While")
_ROUTING = {name: name for name in ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "LoopCond")}
_ROUTING |= {"ControlTrigger": "ControlTrigger", "NextIteration.Source": "NextIteration"}


@dataclass(eq=False)
class NodeDraft:
    """A node in the making."""

    op: str
    at: int
    body: FunctionBody
    types: list[Type] = field(default_factory=list)
    inputs: list[SsaValue] = field(default_factory=list)
    controls: list[NodeDraft] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    attr_places: dict[str, int] = field(default_factory=dict)
    device: str = ""
    hint: str = ""
    """The name that its location gives it."""
    name: str = ""


@dataclass(frozen=True)
class SsaValue:
    draft: NodeDraft
    port: int
    type: Type = field(compare=False)


@dataclass(eq=False)
class FunctionBody:
    name: str
    at: int
    args: list[NodeDraft] = field(default_factory=list)
    nodes: list[NodeDraft] = field(default_factory=list)
    results: list[SsaValue] = field(default_factory=list)
    awaited: list[NodeDraft] = field(default_factory=list)
    """What must run whether or not the results need it."""
    attrs: dict[str, Any] = field(default_factory=dict)
    captured: list[SsaValue] = field(default_factory=list)
    """Of a region: the values from around it, which are its last arguments."""

    def add(self, op: str, at: int, **fields: Any) -> NodeDraft:
        self.nodes.append(NodeDraft(op, at, self, **fields))
        return self.nodes[-1]


@dataclass
class Module:
    """What the functions of one module share."""

    parser: Parser
    defined: Container[str]
    new_name: Callable[[str], str]
    bodies: list[FunctionBody] = field(default_factory=list)
    mismatches: list[tuple[int, str]] = field(default_factory=list)
    """Where a value's declared type differs from its real one."""
    added_args: int = 0
    """Each region of an op gets all the values that any takes, so these can multiply."""

    def compare(self, value: SsaValue, declared: Type, at: int, what: str) -> None:
        has = value.type
        if has.dtype is not declared.dtype or not shapes.compatible(has.shape, declared.shape):
            self.mismatches.append((at, f"{what} is declared as {declared}, but it is a {has}"))


def has_effect(op: str) -> bool:
    """Whether its place among other such ops matters. Making a variable's handle has no effect."""
    if (op_def := opdefs.find(op)) is None:
        return True
    gives_handle = any(arg.is_ref or arg.name.endswith(_HANDLES) for arg in op_def.outputs)
    if gives_handle and not op_def.inputs:
        return False
    return op_def.stateful or any(arg.is_ref for arg in op_def.inputs)


class BodyReader:
    """Outside a `tf_executor.graph`, and within an island, the order of side effects is kept."""

    def __init__(self, module: Module, body: FunctionBody, outer: BodyReader | None = None) -> None:
        self._module = module
        self._body = body
        self._scopes: list[dict[str, list[SsaValue]]] = outer._scopes if outer else []
        self._effects: list[NodeDraft] = []
        """Those with side effects that no other is known to wait for."""
        self._is_implied = False
        """Whether any of those was ordered by its place in the text."""
        self._by_hint: dict[str, NodeDraft] = {}

    def read(self, block: Region, terminator: str) -> FunctionBody:
        body = self._body
        with self._scope():
            for argument in block.arguments:
                self._define(argument.name, [self._argument(argument)], argument.at)
            body.results = self._block(block, terminator, body.at)
        if any(value.type in (CONTROL, TOKEN) for value in body.results):
            raise Fault(body.at, "a function cannot return a control token")
        if self._is_implied:
            body.awaited += self._effects
        self._module.bodies.append(body)
        return body

    def _argument(self, argument: Argument) -> SsaValue:
        hint = self._module.parser.name_at(argument.location)
        draft = NodeDraft("_Arg", argument.at, self._body, [argument.type], hint=hint)
        draft.attrs = argument.attrs
        self._body.args.append(draft)
        self._by_hint[hint] = draft
        return SsaValue(draft, 0, argument.type)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        self._scopes.append({})
        yield
        self._scopes.pop()

    def _define(self, name: str, values: list[SsaValue], at: int) -> None:
        if name in self._scopes[-1] and name not in ("", "%"):
            raise Fault(at, f"{name} is defined twice")
        self._scopes[-1][name] = values

    def _value(self, use: Use) -> SsaValue:
        values = next((scope[use.name] for scope in self._scopes[::-1] if use.name in scope), None)
        if values is None:
            raise Fault(use.at, f"{use.name} is not defined before this")
        if use.number >= len(values):
            raise Fault(use.at, f"{use.name} has {len(values)} results, so no #{use.number}")
        return values[use.number]

    def _operands(self, op: Operation) -> list[SsaValue]:
        values = list(map(self._value, op.operands))
        for use, value, declared in zip(op.operands, values, op.operand_types):
            if use.name != "%":
                self._module.compare(value, declared, use.at, use.name)
            if value.type in (CONTROL, TOKEN) and not op.name.startswith("tf_executor."):
                raise Fault(use.at, f"{op.name} takes tensors, but {use.name} is a token")
        for use, value in zip(op.operands, values):
            if value.type in (CONTROL, TOKEN) and value.draft.body is not self._body:
                raise Inexpressible(use.at, "a region cannot wait for a token from outside it")
        return values

    def _block(self, block: Region, terminator: str, at: int) -> list[SsaValue]:
        """Gives the terminator's operands. An executor's blocks may leave out an empty one."""
        operations = list(block.operations)
        end = operations.pop() if operations and operations[-1].name == terminator else None
        if end is None and not terminator.startswith("tf_executor."):
            raise Fault(operations[-1].at if operations else at, f"{terminator} must follow here")
        for op in operations:
            check_time()
            values = self._operation(op)
            if op.results and (named := sum(count for _, count in op.results)) != len(values):
                raise Fault(op.at, f"{op.name} has {len(values)} results, but {named} are named")
            start = 0
            for name, count in op.results:
                self._define(name, values[start : start + count], op.at)
                start += count
        return self._operands(end) if end else []

    def _operation(self, op: Operation) -> list[SsaValue]:
        if op.name in ("tf_executor.graph", "tf_executor.island"):
            if len(op.regions) != 1:
                raise Fault(op.at, f"{op.name} needs one region")
            return self._graph(op) if op.name == "tf_executor.graph" else self._island(op)
        if op.name in _BRANCHING:
            return self._with_regions(op)
        if op.regions:
            raise Inexpressible(op.at, f"no node stands for {op.name}, with its regions")
        if op.name in ("func.return", "tf.Yield", "tf_executor.yield", "tf_executor.fetch"):
            raise Fault(op.at, f"{op.name} cannot end a block here")
        if op.name.startswith("tf_executor."):
            return self._routing(op)
        attrs = dict(op.attrs)
        if op.name in ("func.call", "tf.LegacyCall"):
            name = self._callee(op, attrs)
        elif op.name == "arith.constant":
            name = "Const"
        elif op.name.startswith("tf."):
            name = storable(op.name.removeprefix("tf."))
        else:
            raise foreign_op(op.name, op.at)
        return self._ordered(self._node(name, op, attrs, self._operands(op)), op)

    def _callee(self, op: Operation, attrs: dict[str, Any]) -> str:
        """A function is called by its name, as an op is, unless that would be mistaken."""
        callee = attrs.pop("callee" if op.name == "func.call" else "f", None)
        if not isinstance(callee, FuncRef):
            raise Fault(op.at, f"{op.name} does not say which function it calls")
        if callee.name in self._module.defined and not opdefs.find(storable(callee.name)):
            return storable(callee.name)
        attrs["f"] = callee
        return "StatefulPartitionedCall"

    def _node(
        self, name: str, op: Operation, attrs: dict[str, Any], inputs: list[SsaValue]
    ) -> NodeDraft:
        if name in _TWINNED and attrs.get("is_stateless") is True:
            name = f"Stateless{name}"
        types = [found for found in op.result_types if found not in (CONTROL, TOKEN)]
        draft = self._body.add(name, op.at, types=types, inputs=inputs, attr_places=op.attr_places)
        draft.attrs = attrs_for(name, attrs, [value.type for value in inputs], types, op.at)
        if isinstance(device := attrs.get("device"), str):
            draft.device = storable(device)
        old_name = attrs.get("name") if "name" not in draft.attrs else None
        draft.hint = self._module.parser.name_at(op.location)
        if not draft.hint and isinstance(old_name, str):
            draft.hint = old_name
        return draft

    def _ordered(self, draft: NodeDraft, op: Operation) -> list[SsaValue]:
        after = op.attrs.get(AFTER) if op.location and op.location.is_bare else None
        is_told = isinstance(after, tuple) and all(
            isinstance(name, str) and name in self._by_hint for name in after
        )
        if is_told:
            draft.controls += [self._by_hint[name] for name in op.attrs[AFTER]]
        self._by_hint[draft.hint] = draft
        if has_effect(draft.op):
            if is_told and not self._is_implied:
                self._effects.append(draft)
            else:
                sources = {value.draft for value in draft.inputs}
                draft.controls += [effect for effect in self._effects if effect not in sources]
                self._effects, self._is_implied = [draft], True
        return [SsaValue(draft, port, found) for port, found in enumerate(draft.types)]

    def _graph(self, op: Operation) -> list[SsaValue]:
        """Its control edges say all there is to say of order, but for what is around it."""
        before, start = self._effects, len(self._body.nodes)
        with self._scope():
            fetched = self._block(op.regions[0], "tf_executor.fetch", op.at)
        if before:
            for draft in (found for found in self._body.nodes[start:] if has_effect(found.op)):
                draft.controls.append(self._joined(before, op.at))
                before = draft.controls[-1:]
        if awaited := [value.draft for value in fetched if value.type == CONTROL]:
            self._effects, self._is_implied = [*before, *awaited], True
        return [value for value in fetched if value.type != CONTROL]

    def _island(self, op: Operation) -> list[SsaValue]:
        awaited = [value.draft for value in self._operands(op)]
        around, start = (self._effects, self._is_implied), len(self._body.nodes)
        self._effects, self._is_implied = [], False
        with self._scope():
            values = self._block(op.regions[0], "tf_executor.yield", op.at)
        self._effects, self._is_implied = around
        own = self._body.nodes[start:]
        if len(own) == 1 and not own[0].hint:
            own[0].hint = self._module.parser.name_at(op.location)
        inside = set(own)
        for index, value in enumerate(values):
            if awaited and value.draft not in inside:  # It is passed on only when all is done.
                own.append(copy := copy_of(value, self._body, op.at))
                values[index] = SsaValue(copy, 0, value.type)
        if len(own) > 1 and len(awaited) > 1:
            awaited = [self._joined(awaited, op.at)]
        for draft in own:
            draft.controls += awaited
        return [*values, SsaValue(self._joined(own or awaited, op.at), 0, CONTROL)]

    def _joined(self, drafts: Sequence[NodeDraft], at: int) -> NodeDraft:
        """A node that waits for these. It is in the body only once something waits for it."""
        return (
            drafts[0] if len(drafts) == 1 else NodeDraft("NoOp", at, self._body, controls=[*drafts])
        )

    def _routing(self, op: Operation) -> list[SsaValue]:
        kind, operands = op.name.removeprefix("tf_executor."), self._operands(op)
        data = [value for value in operands if value.type not in (CONTROL, TOKEN)]
        controls = [value.draft for value in operands if value.type == CONTROL]
        if kind == "NextIteration.Sink":
            if not operands or operands[0].type != TOKEN:
                raise Fault(op.at, "a NextIteration.Sink needs the token of its Source first")
            operands[0].draft.inputs += data
            operands[0].draft.controls += controls
            return []
        if kind not in _ROUTING:
            raise foreign_op(op.name, op.at)
        name = _ROUTING[kind]
        if op.result_types and op.result_types[0].is_ref and opdefs.find(f"Ref{name}"):
            name = f"Ref{name}"
        draft = self._node(name, op, op.attrs, data)
        draft.controls += controls
        return [SsaValue(draft, port, found) for port, found in enumerate(op.result_types)]

    def _with_regions(self, op: Operation) -> list[SsaValue]:
        """Each region becomes a function, and all are passed what any takes from around it."""
        name, operands = _BRANCHING[op.name], self._operands(op)
        labels = {"If": ["then", "else"], "While": ["cond", "body"]}.get(name)
        labels = labels or [f"case{index}" for index in range(max(len(op.regions), 1))]
        if len(labels) != len(op.regions):
            raise Fault(op.at, f"{op.name} needs {len(labels)} regions")
        bodies = []
        for label, region in zip(labels, op.regions):
            told = op.attrs.get(f"_{label}_func_name")
            stem = told if isinstance(told, str) and told else f"{self._body.name[:60]}_{label}"
            body = FunctionBody(self._module.new_name(storable(stem)), op.at)
            bodies.append(BodyReader(self._module, body, self).read(region, "tf.Yield"))
        captured = list(dict.fromkeys(value for body in bodies for value in _foreign(body)))
        self._module.added_args += len(captured) * len(bodies)
        if self._module.added_args * _COST_OF_ARGUMENT > current().inlined_nodes:
            what = "the regions take too many values from around them"
            raise current().exceeded("inlined_nodes", what)
        for body in bodies:
            body.captured = captured
        functions = [FuncRef(body.name) for body in bodies]
        attrs = {key: value for key, value in op.attrs.items() if not key.endswith("_func_name")}
        count = len(op.result_types)
        if name == "While":
            cond, step = bodies
            if [value.draft for value in cond.results[1:]] not in ([], cond.args):
                raise Inexpressible(op.at, "a loop's condition cannot pass new values to its body")
            del cond.results[1:]
            step.results += captured
            op.result_types = op.result_types + [value.type for value in captured]
            attrs.update(cond=functions[0], body=functions[1])
        elif name == "If":
            attrs.update(then_branch=functions[0], else_branch=functions[1])
        else:
            attrs["branches"] = tuple(functions)
        return self._ordered(self._node(name, op, attrs, [*operands, *captured]), op)[:count]


def _foreign(body: FunctionBody) -> list[SsaValue]:
    used = [value for draft in body.nodes for value in draft.inputs] + body.results
    return [value for value in used if value.draft.body is not body]


def copy_of(value: SsaValue, body: FunctionBody, at: int) -> NodeDraft:
    attrs = attrs_for("Identity", {}, [value.type], [value.type], at)
    return body.add("Identity", at, types=[value.type], inputs=[value], attrs=attrs)
