"""A back end's table: the ops that it takes as they are, and how it writes each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.graph import Node
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.rewrite.arguments import arguments_for, check_signature
from pbconv.rewrite.builder import Declined
from pbconv.schema import opdefs
from pbconv.schema.foreign_ops import origin_of

Decorated = TypeVar("Decorated", bound=Callable[..., Any])

FLOATS = (dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32, dtypes.FLOAT64)
SIGNED = (dtypes.INT8, dtypes.INT16, dtypes.INT32, dtypes.INT64)
UNSIGNED = (dtypes.UINT8, dtypes.UINT16, dtypes.UINT32, dtypes.UINT64)
INTEGERS = (*SIGNED, *UNSIGNED)
COMPLEX = (dtypes.COMPLEX64, dtypes.COMPLEX128)
# The walk itself passes these on.
WIRING = frozenset(
    {"Const", "Identity", "IdentityN", "NoOp", "Placeholder", "PlaceholderV2", "_Arg"}
)


class Lowering(NamedTuple):
    write: Callable[..., Any]
    types: Collection[DType] | None
    when: Callable[..., Any] | None


class Table:
    def __init__(self, name: str, holds: Callable[[Fact], str | None] = lambda _: None) -> None:
        """`holds` says why the target has no tensor like this one, or gives None if it has."""
        self.name = name
        self.holds = holds
        self.lowerings: dict[str, list[Lowering]] = defaultdict(list)

    def lowering(
        self,
        *ops: str,
        types: Collection[DType] | None = None,
        when: Callable[..., Any] | None = None,
    ) -> Callable[[Decorated], Decorated]:
        """Register a way to write `ops`. Of several, the first that fits is used.

        The function takes the back end's tape, and then what `pbconv.rewrite.arguments`
        describes. It returns a value for each output.

        types: what the op's main type may be: attr `T`, or else that of its first input or output.
        when: called like the function, but with no tape and with Facts for the tensors. It gives
            whether the node fits, or raises `Declined` to say why not.
        """

        def register(function: Decorated) -> Decorated:
            for taker in filter(None, (function, when)):
                check_signature(taker, ops)
            for op in ops:
                self.lowerings[op].append(Lowering(function, types, when))
            return function

        return register

    def same(self, types: Collection[DType] | None = None, **names: str) -> None:
        """Ops that the target has under these names, written by the tape's `op(name, inputs)`."""
        for op, name in names.items():
            self.lowering(op, types=types)(_renamed(name))

    def choose(self, node: Node, inputs: Sequence[Fact], results: Sequence[Fact]) -> Lowering:
        """Raises `Declined` if no lowering fits."""
        if node.op not in self.lowerings:
            raise Declined(f"{self.name} has no such op")
        for fact in (*(fact for fact in inputs if not fact.constant), *results):
            if why := self.holds(fact):
                raise Declined(why)
        dtype = main_type(node, inputs, results)
        why = f"{self.name} does not support this op for {dtype}"
        for found in self.lowerings[node.op]:
            if found.types is not None and dtype not in found.types:
                continue
            try:
                arguments_for(found.write, node, inputs, results, inputs.__getitem__)
                if found.when is None:
                    return found
                args, attrs = arguments_for(
                    found.when, node, inputs, results, inputs.__getitem__, leading=0
                )
                if found.when(*args, **attrs):
                    return found
                why = f"{self.name} does not support these attrs or shapes"
            except Declined as error:
                why = str(error)
        raise Declined(why)

    def objection(self, node: Node, inputs: Sequence[Fact], results: Sequence[Fact]) -> str | None:
        if node.op in WIRING:
            return None
        if node.op in registry.USER_OPS:
            return "its kernel is from register_op, and only pbconv can run that"
        if not opdefs.find(node.op) or opdefs.get(node.op).is_open:
            return "it is not one of TensorFlow's ops, or it is a call that cannot be inlined"
        if node.op == "XlaCallModule" and (why := origin_of(node.op, node.attrs)):
            return why
        try:
            self.choose(node, inputs, results)
        except Declined as error:
            return str(error)
        return None


def main_type(node: Node, inputs: Sequence[Fact], results: Sequence[Fact]) -> DType | None:
    if isinstance(declared := node.attrs.get("T"), DType):
        return declared
    return next((fact.dtype for fact in (*inputs, *results)), None)


def _renamed(name: str) -> Callable[..., Any]:
    def write(out, *inputs):  # type: ignore[no-untyped-def]  # Of the back end's own types.
        return out.op(name, list(inputs))

    return write
