"""Variables that a run cannot change, treated as constants."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from pbconv.errors import PbconvError
from pbconv.graph import Function, Node, Tensor
from pbconv.ops import registry
from pbconv.ops.binding import bind
from pbconv.ops.handles import box
from pbconv.ops.state import State, Variable
from pbconv.passes.editor import as_constant

VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
# These take a reference without writing to it, so a constant in its place would change them.
_NEED_THE_VARIABLE = ("IsVariableInitialized",)


def writes_variables(nodes: Iterable[Node]) -> bool:
    return any(
        name in _NEED_THE_VARIABLE or ((op := registry.find(name)) and op.writes_variable)
        for name in {node.op for node in nodes}
    )


def settle_variables(function: Function, state: State) -> Function:
    """Valid only if nothing in the run writes to a variable, and only until `state.epoch` moves."""
    nodes = function.body.nodes
    settled = {
        name: constant
        for name, node in nodes.items()
        if node.op in VARIABLES and (constant := _settled(node, state))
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
