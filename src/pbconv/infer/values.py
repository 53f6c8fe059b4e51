"""Small values, found by running kernels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.graph import Node
from pbconv.kernel.binding import evaluate, is_pure
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import partial_ints
from pbconv.kernel.registry import Op
from pbconv.schema import opdefs

_SMALL = 64


def with_values(
    op: Op, node: Node, inputs: Sequence[Fact], outputs: tuple[Fact, ...]
) -> tuple[Fact, ...]:
    """`outputs`, with their values or some of them if that takes little work."""
    if inputs and not any(fact.constant or fact.items for fact in inputs):
        return outputs
    if not outputs or not all(_is_small(fact) and not fact.constant for fact in outputs):
        return outputs
    if not all(map(_is_small, inputs)) or not is_pure(op, inputs):
        return outputs
    try:
        if all(fact.constant for fact in inputs):
            values = [fact.constant.array() for fact in inputs if fact.constant]
            results = evaluate(op, node, inputs, values)
            return tuple(Fact.of(value, fact.dtype) for value, fact in zip(results, outputs))
        if op.moves or op.elementwise:
            return _partly_known(op, node, inputs, outputs)
    except PbconvError:  # The run reports it, if the node is reached.
        pass
    return outputs


def _is_small(fact: Fact) -> bool:
    # Strings are small in number, but not always in bytes.
    if fact.dtype is None or (fact.dtype.kind in ("handle", "string") and not fact.constant):
        return False
    size = shapes.size(fact.shape) if shapes.is_static(fact.shape) else None
    return size is not None and size <= _SMALL and not fact.is_ref


def _partly_known(
    op: Op, node: Node, inputs: Sequence[Fact], outputs: tuple[Fact, ...]
) -> tuple[Fact, ...]:
    """Run the kernel on the values, with ones for the unknown, and track which are real."""
    if not all(f.dtype and f.dtype.name in ("int32", "int64") for f in (*inputs, *outputs)):
        return outputs
    args = opdefs.get(node.op).inputs
    moved = [args.index(arg) in op.moves for arg in opdefs.spread(args, node.attrs)]
    if op.moves and not all(is_moved or fact.constant for is_moved, fact in zip(moved, inputs)):
        return outputs
    values, known = zip(*map(_values_and_mask, inputs))
    unbound = [fact.without_value() for fact in inputs]
    if op.moves:
        arguments = [mask if m else value for m, value, mask in zip(moved, values, known)]
        masks = evaluate(op, node, unbound, arguments)
    else:
        masks = [np.minimum.reduce(np.broadcast_arrays(*known))]
    facts = []
    for value, mask, output in zip(evaluate(op, node, unbound, values), masks, outputs):
        assert output.dtype
        items = np.where(mask, value, np.array(None)).ravel().tolist()
        facts.append(Fact.of_items(items, value.shape, output.dtype))
    return tuple(facts)


def _values_and_mask(fact: Fact) -> tuple[Array, Array]:
    items = partial_ints(fact) or ()
    assert fact.dtype and shapes.is_static(fact.shape)
    values = np.array([1 if item is None else item for item in items], fact.dtype.numpy)
    mask = np.array([item is not None for item in items], fact.dtype.numpy)
    return values.reshape(fact.shape), mask.reshape(fact.shape)
