"""Variables that a run cannot change, treated as constants.

A variable is known by its resource key, so all nodes that name it count as one. If the handle that
a write is given cannot be traced to its variable, no variable is settled.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Hashable, Iterable

from pbconv.base import dtypes
from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Node, Tensor
from pbconv.graph.order import MERGES, TF1_CONTROL_FLOW
from pbconv.graph.subgraph import VARIABLES
from pbconv.infer.bodies import called
from pbconv.kernel import registry
from pbconv.kernel.binding import bind
from pbconv.kernel.handles import box
from pbconv.kernel.state import State, Variable, resource_key
from pbconv.rewrite.editor import as_constant
from pbconv.schema.functions import Functions
from pbconv.schema.op_sets import TABLES

# These take a reference without writing to it, so a constant in its place would change them.
_NEED_THE_VARIABLE = ("IsVariableInitialized",)
_PASSING_ON = TF1_CONTROL_FLOW | {"Identity", "IdentityN", "RefIdentity", "Const"}


def writes_variables(nodes: Iterable[Node]) -> bool:
    return any(
        name in _NEED_THE_VARIABLE or ((op := registry.find(name)) and op.writes_variable)
        for name in {node.op for node in nodes}
    )


def settle_unwritten(main: Function, functions: Functions, state: State) -> Function:
    """In the outermost function of a run that writes to variables, settle those that it cannot."""
    nodes = main.body.nodes
    if any(node.attrs.get("element_dtype") is dtypes.RESOURCE for node in nodes.values()):
        return main  # A list may carry any handle to a function that writes.
    writing = {}
    for ref in {ref for node in nodes.values() for ref in called(node, functions)}:
        instances = functions.reachable(functions.instance(ref))
        inner = [node for found in instances for node in found.function.body.nodes.values()]
        if any(node.op in VARIABLES for node in inner):
            return main
        writing[ref] = writes_variables(inner)

    def handles(node: Node) -> list[str]:
        types = [(nodes[ref.node].dtypes or ())[ref.port :][:1] for ref in node.inputs]
        return [ref.node for ref, t in zip(node.inputs, types) if t in ((dtypes.RESOURCE,), ())]

    pending = [node.inputs[0].node for node in nodes.values() if writes_variables([node])]
    for node in nodes.values():
        if any(writing[ref] for ref in called(node, functions)):
            pending += handles(node)
    seen, written = set(), set()
    while pending:
        if (node := nodes[pending.pop()]) in seen:
            continue
        seen.add(node)
        if node.op in VARIABLES:
            written.add(resource_key(node))
        elif node.op in _PASSING_ON or writes_variables([node]):
            pending += [ref.node for ref in node.inputs[: None if _takes_many(node) else 1]]
        elif node.op not in TABLES:  # The handle could be any variable's.
            return main
    return settle_variables(main, state, written)


def _takes_many(node: Node) -> bool:
    return node.op in MERGES or node.op == "IdentityN"


def settle_variables(
    function: Function, state: State, written: Container[Hashable] = ()
) -> Function:
    """Valid only if the run writes to no others than `written`, and until `state.epoch` moves."""
    nodes = function.body.nodes
    settled = {
        name: constant
        for name, node in nodes.items()
        if node.op in VARIABLES
        and resource_key(node) not in written
        and (constant := _settled(node, state))
    }
    return dataclasses.replace(function, body=function.body.with_nodes(nodes | settled))


def variable_of(node: Node, state: State) -> Variable:
    """For a sound node whose op is one of `VARIABLES`."""
    op = registry.find(node.op)
    assert op
    variable: Variable = bind(op, node, (), state)()
    return variable


def _settled(node: Node, state: State) -> Node | None:
    assert node.dtypes
    try:
        variable = variable_of(node, state)
        if not variable.is_settled:
            return None
        value = variable.read()
    except PbconvError:
        return None
    held = box(variable) if node.op == "VarHandleOp" else value
    return as_constant(node, Tensor(held, node.dtypes[0]))
