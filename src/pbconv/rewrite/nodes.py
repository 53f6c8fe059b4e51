"""Making normalized nodes, and refusing those that have no functional form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.base.errors import UnsupportedError, located, printable
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.kernel import registry
from pbconv.schema import opdefs
from pbconv.schema.normalize import signature


class Declined(UnsupportedError):
    """A rule, a decomposition or a lowering does not cover this node. The message says why."""


def refusal(node: Node, reason: str) -> Exception:
    message = f"node {node.name} ({node.op}) cannot be converted to If and While: {reason}"
    return located(UnsupportedError(printable(message)))


def make(
    name: str, op: str, inputs: Iterable[Ref] = (), controls: Iterable[str] = (), /, **given: Any
) -> Node:
    """Attrs that are left out get their defaults. It declines an op whose kernel is a user's."""
    op_def = opdefs.get(op)
    if op in registry.USER_OPS:
        raise Declined(f"it needs {op}, whose kernel is from register_op")
    attrs = {**op_def.defaults, **given}
    wrong = {attr for attr in attrs.keys() ^ op_def.attrs.keys() if attr[0] != "_"}
    assert not wrong, f"{op} has missing or unknown attrs: {sorted(wrong)}"
    waits = tuple(dict.fromkeys(controls))
    return Node(name, op, tuple(inputs), attrs, waits, "", output_types(op, attrs))


def output_types(op: str, attrs: Mapping[str, Any]) -> tuple[DType | None, ...]:
    types: list[DType | None] = []
    for arg in opdefs.get(op).outputs:
        if arg.type_list_attr:
            types += attrs[arg.type_list_attr]
        else:
            types += [arg.dtype or attrs[arg.type_attr]] * (arg.length(attrs) or 0)
    return tuple(types)


def constant(
    name: str, value: Any, dtype: DType = dtypes.INT32, controls: Iterable[str] = ()
) -> Node:
    tensor = Tensor(np.array(value, dtype.numpy), dtype)
    return make(name, "Const", (), controls, value=tensor, dtype=dtype)


def argument(name: str, dtype: DType | None, index: int) -> Node:
    return make(name, "_Arg", T=dtype, index=index)


def copy_of(
    name: str, sources: Sequence[Ref], types: Sequence[DType | None], controls: Iterable[str] = ()
) -> Node:
    """A node that only passes `sources` on."""
    if not sources:
        return make(name, "NoOp", (), controls)
    if len(sources) == 1:
        return make(name, "Identity", sources, controls, T=types[0])
    return make(name, "IdentityN", sources, controls, T=tuple(types))


def opened_switch(switch: Node, controls: Iterable[str] = ()) -> Node:
    """A Switch that gives its data on every side."""
    types = switch.dtypes or ()
    sources = [switch.inputs[0]] * len(types)
    return copy_of(switch.name, sources, types, [*switch.controls, *controls])


def has_effect(node: Node, library: Mapping[str, Function]) -> bool:
    """Whether it matters when, and how often, the node runs."""
    if node.op == "_Arg":
        return False
    op_def = signature(node.op, library)
    if op_def is None or op_def.is_open:
        return True
    return op_def.stateful or any(arg.is_ref for arg in op_def.inputs)
