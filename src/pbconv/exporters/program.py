"""A model that is ready for a back end, and the walk that writes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pbconv.base.errors import UnsupportedError
from pbconv.exporters.table import WIRING, Table
from pbconv.graph import Function, Node, Ref
from pbconv.infer.forward import Inferred
from pbconv.kernel.facts import Fact
from pbconv.passes.learned_ranges import LEARNED_GRID
from pbconv.rewrite.arguments import arguments_for, as_outputs

MARK = "<learned grid>"
"""A tape's op for a learned range, which quantizing removes. It takes x and [scale, zero point]."""
NO_RANGES = (
    "--int8 needs the ranges of the activations, and the model has learned none: give real inputs "
    "with --calibrate SOURCE, or use --weights int8, which needs no data"
)


class Refusal(NamedTuple):
    node: Node
    reason: str
    outermost: str
    """The node of the main graph that it is, or that it is within."""
    is_cause: bool = True
    """False if it follows from another refusal."""


class Refused(UnsupportedError):
    """What the target cannot express."""

    def __init__(self, refusals: Sequence[Refusal]) -> None:
        super().__init__(refusals)
        self.refusals = refusals


@dataclass(eq=False)
class Body:
    """A canonical function: sorted, with no control edges, and every node in the table."""

    function: Function
    inferred: Inferred
    callees: dict[str, list[Body]] = field(default_factory=dict)
    """By node: a While's condition and body, an If's else and then, or a Case's branches."""

    @property
    def args(self) -> list[Fact]:
        return [self.inferred[Ref(name)] for name in self.function.args]

    @property
    def results(self) -> list[Fact]:
        return [self.inferred[ref] for ref in self.function.results]

    def nested(self) -> Iterator[Body]:
        """This body and all within it."""
        yield self
        for bodies in self.callees.values():
            for body in bodies:
                yield from body.nested()


@dataclass
class Program:
    main: Body
    """Its arguments are the inputs."""
    inputs: list[str]
    outputs: list[str]
    """The names that the file gives its inputs and outputs."""
    signature: str = "serving_default"
    dim_names: dict[str, tuple[str | None, ...]] = field(default_factory=dict)
    """By input, the names that the user gave its dynamic dimensions."""
    source: Function | None = None
    """The frozen graph that it was prepared from, whose loops can still be inferred."""
    rewrite: Callable[[Any], None] | None = None
    """Quantizing's hook. It changes the main tape once its ops are fused, and may add outputs."""


@dataclass(frozen=True)
class Options:
    """What a user chooses. Each back end has only some of these."""

    opset: int | None = None
    channels_first: bool = False
    weights: str | None = None
    int8: bool = False
    int8_io: bool = False


class Tape(Protocol):
    """Where a back end writes one body. Its values are of a class of its own."""

    def constant(self, fact: Fact) -> Any:
        """The value of `fact.constant`. Only constants that a lowering takes are asked for."""

    def op(self, name: str, inputs: Sequence[Any], /) -> Any:
        """Write an op with one output."""

    def begin(self, node: Node) -> None:
        """Called before the node's lowering, and before its constants are asked for."""

    def finish(self, value: Any, fact: Fact) -> Any:
        """Called with each output of the lowering. Gives the value that later nodes get."""


def lower(table: Table, tape: Tape, body: Body, args: Sequence[Any]) -> list[Any]:
    """Write `body` on `tape`, and give its results.

    The lowering of an If, Case or While asks for the keyword `bodies`, and calls this for each.
    """
    function, inferred = body.function, body.inferred
    values = {Ref(name): value for name, value in zip(function.args, args, strict=True)}
    copies: dict[Ref, Ref] = {}
    refusals: list[Refusal] = []
    failed: set[str] = set()

    def value_of(ref: Ref) -> Any:
        ref = copies.get(ref, ref)
        if ref not in values:
            values[ref] = tape.constant(inferred[ref])
        return values[ref]

    for name, node in function.body.nodes.items():
        if any(ref.node in failed for ref in node.inputs):
            failed.add(name)
        elif grid := node.attrs.get(LEARNED_GRID):
            tape.begin(node)
            operands = [value_of(node.inputs[0]), tape.constant(Fact.of(np.array(grid, "f4")))]
            values[Ref(name)] = tape.finish(tape.op(MARK, operands), inferred[Ref(name)])
        elif node.op in WIRING:
            copies |= {Ref(name, i): copies.get(ref, ref) for i, ref in enumerate(node.inputs)}
        else:
            try:
                values |= _lowered(table, tape, body, node, value_of)
            except Refused as error:
                refusals += [found._replace(outermost=name) for found in error.refusals]
                failed.add(name)
            except UnsupportedError as error:
                refusals.append(Refusal(node.origin or node, str(error), name))
                failed.add(name)
    if refusals:
        raise Refused(refusals)
    return list(map(value_of, function.results))


def _lowered(table: Table, tape: Tape, body: Body, node: Node, value_of: Any) -> dict[Ref, Any]:
    inputs, results = [body.inferred[ref] for ref in node.inputs], body.inferred.facts[node.name]
    write = table.choose(node, inputs, results).write
    tape.begin(node)
    args, keywords = arguments_for(
        write, node, inputs, results, lambda place: value_of(node.inputs[place])
    )
    if node.name in body.callees:
        keywords["bodies"] = body.callees[node.name]
    made = as_outputs(write(tape, *args, **keywords))
    return {
        Ref(node.name, port): tape.finish(value, fact)
        for port, (value, fact) in enumerate(zip(made, results))
        if value is not None
    }
