"""A loop over the steps of sequences, for decompositions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pbconv.base import dtypes
from pbconv.graph import FuncRef, Node, Ref
from pbconv.graph.fresh_names import Names
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import Builder, Declined, Value
from pbconv.rewrite.library import GrowingLibrary
from pbconv.rewrite.nodes import argument
from pbconv.schema.functions import Functions

Step = Callable[[Builder, list[Value], list[Value], list[Value]], tuple[Value, list[Value]]]
"""From the states, one item of each sequence and the fixed values, to an output and new states.

It may use no other tensor. Its output has the first state's shape and type.
"""

_MOST_UNROLLED = 8


def scan(
    b: Builder,
    step: Step,
    states: Sequence[Value],
    sequences: Sequence[Value],
    fixed: Sequence[Value] = (),
) -> tuple[Value, list[Value]]:
    """The outputs of all steps stacked, and the last states."""
    count = sequences[0].size(0)
    if isinstance(count, int) and 0 < count <= _MOST_UNROLLED:
        outputs, current = [], list(states)
        for index in range(count):
            output, current = step(b, current, [x[index] for x in sequences], list(fixed))
            outputs.append(output)
        return b.Pack(outputs), current

    shape, dtype = b.vector(states[0].sizes), states[0].dtype
    try:
        empty = b.TensorListReserve(shape, count, element_dtype=dtype)
    except Declined:  # The target has no lists.
        empty = b.full([count, *states[0].sizes], 0, dtype)
    is_list = empty.dtype is dtypes.VARIANT

    def body(inner: Builder, index: Value, end: Value, made: Value, *rest: Value) -> list[Value]:
        current, invariants = list(rest[: len(states)]), list(rest[len(states) :])
        items = [x.take(index) for x in invariants[: len(sequences)]]
        output, current = step(inner, current, items, invariants[len(sequences) :])
        if is_list:
            made = inner.TensorListSetItem(made, index, output)
        else:
            made = inner.TensorScatterUpdate(made, index.reshape([1, 1]), output.expand(0))
        return [index + 1, end, made, *current, *invariants]

    assert b.library is not None
    initial = [b.constant(0), b.constant(count, dtypes.INT32), empty, *states, *sequences, *fixed]
    cond = _function(b.library, "scan_cond", initial, lambda _, index, end, *rest: [index < end])
    last = b.StatelessWhile(
        initial, cond=cond, body=_function(b.library, "scan_body", initial, body)
    )
    stacked = b.TensorListStack(last[2], shape, element_dtype=dtype) if is_list else last[2]
    return stacked.reshape([count, *states[0].sizes]), last[3 : 3 + len(states)]


def _function(
    library: GrowingLibrary, stem: str, like: Sequence[Value], build: Callable[..., list[Value]]
) -> FuncRef:
    """A new function, whose arguments have the types and shapes of `like`."""
    nodes: dict[str, Node] = {}
    names, inferred, inference = Names(()), Inferred(), Inference(Functions(library))

    def place(node: Node, _: Sequence[Fact]) -> list[tuple[Ref, Fact]]:
        node = node.replace(name=names.new(node.name))
        nodes[node.name] = node
        inference.update(node, inferred)
        if problem := inferred.problems.get(node.name):
            raise Declined(f"replacing it with {node.op} fails: {problem.message}")
        return [(Ref(node.name, port), fact) for port, fact in enumerate(inferred.facts[node.name])]

    builder, args = Builder("step", place, library), []
    for index, value in enumerate(like):
        name, fact = f"arg{index}", value.fact.without_value()
        nodes[name] = argument(name, value.dtype, index)
        inferred.facts[name] = (fact,)
        args.append(Value(builder, Ref(name), fact))
    results = [value.ref for value in build(builder, *args)]
    return library.define(stem, nodes, [value.ref.node for value in args], results)
