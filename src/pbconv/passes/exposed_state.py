"""Turning the variables that a run changes into pairs of inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from pbconv.base import dtypes
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.graph import Function, Node, Ref, ShapeAttr
from pbconv.graph.frames import find_frames
from pbconv.graph.subgraph import VARIABLES
from pbconv.infer.bodies import called
from pbconv.kernel import registry
from pbconv.kernel.state import State, Variable
from pbconv.passes.freezing import on_value
from pbconv.passes.variables import variable_of, writes_variables
from pbconv.rewrite.editor import as_identity
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions
from pbconv.schema.op_sets import ASSIGNMENTS

_UPDATES = {
    "AssignAdd": "AddV2",
    "AssignAddVariableOp": "AddV2",
    "AssignSub": "Sub",
    "AssignSubVariableOp": "Sub",
    "ScatterNdUpdate": "TensorScatterUpdate",
    "ResourceScatterNdUpdate": "TensorScatterUpdate",
    "ScatterNdAdd": "TensorScatterAdd",
    "ResourceScatterNdAdd": "TensorScatterAdd",
    "ScatterNdSub": "TensorScatterSub",
    "ResourceScatterNdSub": "TensorScatterSub",
}
_COPIES = ("Identity", "IdentityN")


class Exposed(NamedTuple):
    variable: Variable
    before: str
    """The placeholder for its value."""
    after: str
    """The node that gives its value at the end of the run."""


def expose_state(
    function: Function, functions: Functions, state: State, claim: Callable[[str], str]
) -> tuple[Function, list[Exposed]]:
    """Reads and writes take effect in the order of the nodes, which is how they run.

    The calls of `function` must be inlined. `claim` gives a free node name like the one asked for.
    """
    nodes = function.body.nodes
    handles = _handles(nodes, state)
    changed = _changed(nodes, handles, functions)
    if not changed:
        return function, []
    handles = {ref: variable for ref, variable in handles.items() if variable in changed}
    inputs = {variable: claim(f"state/{variable.name}") for variable in changed}
    new = {name: _placeholder(name, variable) for variable, name in inputs.items()}
    current = {variable: Ref(name) for variable, name in inputs.items()}

    for node in nodes.values():
        if node.op in VARIABLES and Ref(node.name) in handles:
            parts = [_as_value(node, handles[Ref(node.name)], current)]
        elif handles.keys().isdisjoint(node.inputs):
            parts = [node]
        else:
            parts = list(_on_values(node, handles, current, nodes))
        new |= {part.name: part for part in parts}

    exposed = []
    for variable, ref in current.items():
        name = claim(f"next_state/{variable.name}")
        new[name] = as_identity(Node(name, "", dtypes=(variable.dtype,)), [ref])
        exposed.append(Exposed(variable, inputs[variable], name))
    results = (*function.results, *(Ref(pair.after) for pair in exposed))
    return Function.of(function.body.with_nodes(new), results), exposed


def _handles(nodes: Mapping[str, Node], state: State) -> dict[Ref, Variable]:
    """The tensors that stand for a variable: its handle and the copies of that, or a reference."""
    found: dict[Ref, Variable] = {}
    for name, node in nodes.items():
        if node.op in VARIABLES:
            found[Ref(name)] = variable_of(node, state)
        elif node.op in _COPIES:
            for port, (ref, dtype) in enumerate(zip(node.inputs, node.dtypes or ())):
                if ref in found and dtype is dtypes.RESOURCE:
                    found[Ref(name, port)] = found[ref]
        elif _writes(node) and node.dtypes and node.inputs[0] in found:
            found[Ref(name)] = found[node.inputs[0]]
    return found


def _writes(node: Node) -> bool:
    op = registry.find(node.op)
    return bool(op and op.writes_variable)


def _changed(
    nodes: Mapping[str, Node], handles: Mapping[Ref, Variable], functions: Functions
) -> list[Variable]:
    conditional = find_frames(nodes).conditional
    changed = []
    for name, node in nodes.items():
        for ref in called(node, functions):
            for instance in functions.reachable(functions.instance(ref)):
                if writes_variables(instance.function.body.nodes.values()):
                    raise _inexpressible(node, "it changes a variable within a branch or a loop")
        if _writes(node):
            if name in conditional or node.inputs[0] not in handles:
                raise _inexpressible(node, "it changes a variable within a branch or a loop")
            if node.op not in _UPDATES and node.op not in ASSIGNMENTS:
                raise _inexpressible(node, "only assigning, adding and subtracting can be exposed")
            changed.append(handles[node.inputs[0]])
    return list(dict.fromkeys(changed))


def _placeholder(name: str, variable: Variable) -> Node:
    attrs = {"dtype": variable.dtype, "shape": ShapeAttr(variable.shape)}
    return Node(name, "Placeholder", attrs=attrs, dtypes=(variable.dtype,))


def _as_value(node: Node, variable: Variable, current: Mapping[Variable, Ref]) -> Node:
    return as_identity(node.replace(dtypes=(variable.dtype,)), [current[variable]])


def _on_values(
    node: Node,
    handles: Mapping[Ref, Variable],
    current: dict[Variable, Ref],
    names: Mapping[str, Node],
) -> Iterator[Node]:
    """A user of changing variables, as a user of their present values."""
    variable = handles.get(node.inputs[0])
    is_handle = [ref in handles and _is_resource(names, ref) for ref in node.inputs]
    values = tuple(current[handles[ref]] if ref in handles else ref for ref in node.inputs)
    op = registry.find(node.op)
    if variable and _writes(node):
        node = node.replace(dtypes=(variable.dtype,))
        current[variable] = Ref(node.name)
        if node.op in ASSIGNMENTS:
            yield as_identity(node, values[1:])
            return
        op_def = opdefs.get(_UPDATES[node.op])
        attrs = {key: node.attrs[key] for key in ("Tindices",) if key in node.attrs}
        attrs = {**op_def.defaults, **attrs, "T": variable.dtype}
        yield node.replace(op=_UPDATES[node.op], inputs=values, attrs=attrs)
    elif node.op in _COPIES:
        types = [
            handles[ref].dtype if ref in handles else dtype
            for ref, dtype in zip(node.inputs, node.dtypes or ())
        ]
        yield as_identity(node.replace(dtypes=tuple(types)), values)
    elif variable and (node.op == "IsVariableInitialized" or (op and op.reads_variable)):
        yield from on_value(node.replace(inputs=values), variable.dtype, names)
    elif any(is_handle):
        raise _inexpressible(node, "it takes the handle of a variable that the run changes")
    else:
        yield node.replace(inputs=values)


def _is_resource(nodes: Mapping[str, Node], ref: Ref) -> bool:
    return (nodes[ref.node].dtypes or ())[ref.port] is dtypes.RESOURCE


def _inexpressible(node: Node, cause: str) -> PbconvError:
    message = f"cannot expose the state of node {node.name} ({node.op}): {cause}"
    return UnsupportedError(printable(message))
