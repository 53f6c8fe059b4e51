"""Naming a body's nodes, and writing it as a graph or as a library function."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pbconv.formats.graphdef import encode_node
from pbconv.formats.mlir.bodies import FunctionBody, NodeDraft, SsaValue
from pbconv.formats.mlir.node_attrs import attrs_for, dtype_of, storable
from pbconv.formats.mlir.types import Type
from pbconv.graph import Node, Ref, ShapeAttr
from pbconv.graph.fresh_names import Names
from pbconv.graph.order import reachable
from pbconv.proto.graph_pb2 import FunctionDef, GraphDef
from pbconv.schema import opdefs

RESULT_NAMES = "tf._result_names"
CONTROL_RESULTS = "tf._control_results"
"""In pbconv's own MLIR, these two attrs keep what a `func.func` has no place for."""
_LONGEST_NAME = 1000


def strings(value: Any) -> list[str]:
    """Those of a list attr."""
    items = value if isinstance(value, tuple) else ()
    return [storable(item) for item in items if isinstance(item, str)]


def _legal(name: str) -> str:
    return re.sub(r"^[/>-]|[^A-Za-z0-9_./>-]", "_", name[:_LONGEST_NAME])


def _entry_names(body: FunctionBody, side: str) -> list[Ref | None]:
    entry = body.attrs.get("tf.entry_function")
    listed = entry.get(side) if isinstance(entry, dict) else None
    names = listed.split(",") if isinstance(listed, str) else []
    refs = (Ref.parse(name.strip()) for name in names)
    return [Ref(_legal(ref.node), ref.port) if ref.node else None for ref in refs]


def _add_joins(body: FunctionBody) -> None:
    """Add the NoOps that turn out to be waited for."""
    present = {*body.args, *body.nodes}
    awaited = [control for draft in body.nodes for control in draft.controls] + body.awaited
    for draft in awaited:  # It grows meanwhile.
        if draft not in present:
            present.add(draft)
            body.nodes.append(draft)
            awaited += draft.controls


def _name_the_rest(body: FunctionBody, names: Names) -> None:
    """First those with a location, so that no generated name takes theirs."""
    for draft in (*body.args, *body.nodes):
        if not draft.name and draft.hint:
            draft.name = names.new(_legal(draft.hint))
    for index, draft in enumerate(body.args):
        draft.name = draft.name or names.new(f"arg{index}")
    for draft in body.nodes:
        draft.name = draft.name or names.new(_legal(draft.op.lstrip("_")) or "node")
    present = {f"loc:@{draft.name}" for draft in (*body.args, *body.nodes)}
    for draft in body.nodes:
        # TensorFlow refuses a tie to a name that was lost with the locations.
        if not present.issuperset(strings(draft.attrs.get("_class"))):
            del draft.attrs["_class"]


def _node(draft: NodeDraft, refs: Mapping[SsaValue, Ref]) -> Node:
    inputs = tuple(refs.get(value) or Ref(value.draft.name, value.port) for value in draft.inputs)
    controls = tuple(dict.fromkeys(control.name for control in draft.controls))
    return Node(draft.name, draft.op, inputs, draft.attrs, controls, draft.device)


def _copy(body: FunctionBody, values: Sequence[SsaValue], name: str = "") -> NodeDraft:
    op, types = "Identity" if len(values) == 1 else "IdentityN", [value.type for value in values]
    attrs = attrs_for(op, {}, types, types, body.at)
    return body.add(op, body.at, types=types, inputs=list(values), attrs=attrs, name=name)


def _by_port(ports: Mapping[int, SsaValue], most: int) -> list[SsaValue]:
    """With any of them in the gaps."""
    filler = next(iter(ports.values()))
    return [ports.get(port, filler) for port in range(min(max(ports), most) + 1)]


class GraphWriter:
    """The names of `tf.entry_function` come first. A copy takes one that its node cannot."""

    _MOST_PORTS = 1000

    def __init__(self, body: FunctionBody) -> None:
        self._body = body
        self._names = Names(())
        self.inputs: list[SsaValue] = [SsaValue(arg, 0, arg.types[0]) for arg in body.args]
        self.outputs: list[SsaValue] = list(body.results)

    def write(self, proto: GraphDef) -> None:
        body = self._body
        _add_joins(body)
        self._name_inputs()
        self._name_outputs()
        _name_the_rest(body, self._names)
        for draft in body.args:
            _make_placeholder(draft, proto.versions.producer)
        for draft in (*body.args, *body.nodes):
            encode_node(_node(draft, {}), proto.node.add())

    def _name_inputs(self) -> None:
        body = self._body
        groups: dict[str, dict[int, int]] = defaultdict(dict)
        for index, ref in zip(range(len(body.args)), _entry_names(body, "inputs")):
            if ref:
                groups[ref.node].setdefault(ref.port, index)
        moved: dict[SsaValue, SsaValue] = {}
        old_nodes = list(body.nodes)
        for name, places in groups.items():
            if max(places) == 0 or max(places) > self._MOST_PORTS:
                body.args[min(places.values())].name = self._names.new(name)
                continue
            # What was fed in the place of a node's outputs can still be fed by their names.
            ports = {port: self.inputs[index] for port, index in places.items()}
            copy = _copy(body, _by_port(ports, self._MOST_PORTS), self._names.new(name))
            for port, index in places.items():
                body.args[index].hint = f"{name}_{port}"
                moved[ports[port]] = self.inputs[index] = SsaValue(copy, port, ports[port].type)
        for draft in old_nodes if moved else ():
            draft.inputs = [moved.get(value, value) for value in draft.inputs]
        self.outputs = [moved.get(value, value) for value in self.outputs]

    def _name_outputs(self) -> None:
        body = self._body
        wanted = dict(enumerate(_entry_names(body, "outputs")))
        groups: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        """By name: each result's index and port. Results without one are alone."""
        claimed: dict[Ref, SsaValue] = {}
        for index, value in enumerate(self.outputs):
            ref = wanted.get(index)
            if ref and ref.port <= self._MOST_PORTS and claimed.setdefault(ref, value) == value:
                groups[ref.node, -1].append((index, ref.port))
            else:
                groups["", index].append((index, value.port))
        is_late = self._after_effects()
        for (name, _), members in groups.items():
            ports = {port: self.outputs[index] for index, port in members}
            draft = next(iter(ports.values())).draft
            is_whole = all((v.draft, v.port) == (draft, port) for port, v in ports.items())
            if is_whole and is_late(draft) and (not name or draft.name in ("", name)):
                draft.name = draft.name or (name and self._names.new(name))
                continue
            if not name:
                ports, members = {0: ports[members[0][1]]}, [(members[0][0], 0)]
            copy = _copy(body, _by_port(ports, self._MOST_PORTS), name and self._names.new(name))
            copy.controls = list(body.awaited)
            for index, port in members:
                self.outputs[index] = SsaValue(copy, port, ports[port].type)

    def _after_effects(self) -> Callable[[NodeDraft], bool]:
        """Tells whether a node waits for all that the function must run."""
        body = self._body
        if not body.awaited:
            return lambda _: True
        if len(body.awaited) > 1:
            body.awaited = [body.add("NoOp", body.at, controls=body.awaited)]
        users: dict[NodeDraft, list[NodeDraft]] = defaultdict(list)
        for draft in body.nodes:
            for source in (*(value.draft for value in draft.inputs), *draft.controls):
                users[source].append(draft)
        return reachable(body.awaited, users.__getitem__).__contains__


def _make_placeholder(draft: NodeDraft, producer: int) -> None:
    (declared,) = draft.types
    given = draft.attrs
    private = {name: value for name, value in given.items() if name.startswith("tf._")}
    # Until it was retired, only PlaceholderV2 could tell a scalar from an unknown shape.
    is_old = declared.shape == () and producer < opdefs.get("PlaceholderV2").retired - 1
    draft.op = "PlaceholderV2" if is_old else "Placeholder"
    draft.attrs = attrs_for(draft.op, private, [], [declared], draft.at)
    draft.attrs["shape"] = ShapeAttr(declared.shape)
    if isinstance(device := given.get("tf.device"), str):
        draft.device = storable(device)


def write_function(
    body: FunctionBody, proto: FunctionDef, outputs: Mapping[str, Sequence[str]]
) -> None:
    """`outputs` has the names of every function's results."""
    _add_joins(body)
    refs: dict[SsaValue, Ref] = {}
    own_args = len(body.args)
    for value in body.captured:
        body.args.append(NodeDraft("_Arg", body.at, body, [value.type]))
    for draft in body.args:
        # TensorFlow is strict about the names of arguments.
        draft.hint = draft.hint if re.fullmatch(r"[A-Za-z]\w*", draft.hint, re.ASCII) else ""
    _name_the_rest(body, Names(()))
    for value, arg in zip(body.captured, body.args[own_args:]):
        refs[value] = Ref(arg.name)
    drafts = {draft.name: draft for draft in body.nodes}

    def spell(ref: Ref) -> str:
        return _edge(drafts[ref.node], ref.port, outputs) if ref.node in drafts else ref.node

    signature = proto.signature
    signature.name = body.name
    for draft in body.args:
        signature.input_arg.add(name=draft.name, type=_enum(draft.types[0], draft.at))
    for name, value in zip(outputs[body.name], body.results):
        signature.output_arg.add(name=name, type=_enum(value.type, body.at))
        proto.ret[name] = spell(refs.get(value) or Ref(value.draft.name, value.port))
    told = [name for name in strings(body.attrs.get(CONTROL_RESULTS)) if name in drafts]
    for name in dict.fromkeys([*told, *(draft.name for draft in body.awaited)]):
        if name in drafts:
            signature.control_output.append(name)
            proto.control_ret[name] = name
    for draft in body.nodes:
        encode_node(_node(draft, refs), proto.node_def.add(), spell)
    signature.is_stateful = any(map(_is_stateful, body.nodes))


def _is_stateful(draft: NodeDraft) -> bool:
    return not (op_def := opdefs.find(draft.op)) or op_def.stateful


def result_names(body: FunctionBody) -> list[str]:
    told = strings(body.attrs.get(RESULT_NAMES))
    if len(set(told)) == len(told) == len(body.results):
        return told
    names = Names(draft.hint for draft in body.args)
    return [names.new(f"result{index}") for index in range(len(body.results))]


def _enum(declared: Type, at: int) -> Any:
    return dtype_of(declared, at).enum


def _edge(draft: NodeDraft, port: int, outputs: Mapping[str, Sequence[str]]) -> str:
    """As functions spell it, by the name of the output."""
    if op_def := opdefs.find(draft.op):
        start = 0
        for arg in op_def.outputs:
            length = arg.length({**op_def.defaults, **draft.attrs}) or 0
            if port < start + length:
                return f"{draft.name}:{arg.name}:{port - start}"
            start += length
    elif port < len(outputs.get(draft.op, ())):
        return f"{draft.name}:{outputs[draft.op][port]}:0"
    return f"{draft.name}:output:{port}"
