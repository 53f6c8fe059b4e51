"""A node's kernel, wrapped as an action on slots."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import dereference
from pbconv.kernel.registry import Kernel, Op
from pbconv.kernel.rules import apply_rule, values_read
from pbconv.runtime.plan import DEAD, Action, Slots

_MOST_KEYED_VALUES = 16
_MOST_ACCEPTED = 256


def single_output(kernel: Kernel, reads: Sequence[int], out: int, fact: Fact) -> Action:
    dtype, asarray = _storage(fact), np.asarray
    if len(reads) == 1:
        (a,) = reads

        def action(slots: Slots) -> None:
            slots[out] = asarray(kernel(slots[a]), dtype)

    elif len(reads) == 2:
        a, b = reads

        def action(slots: Slots) -> None:
            slots[out] = asarray(kernel(slots[a], slots[b]), dtype)

    else:

        def action(slots: Slots) -> None:
            slots[out] = asarray(kernel(*[slots[slot] for slot in reads]), dtype)

    return action


def many_outputs(
    kernel: Kernel, reads: Sequence[int], writes: Sequence[int], facts: Sequence[Fact]
) -> Action:
    outputs = [(slot, _storage(fact)) for slot, fact in zip(writes, facts)]
    asarray = np.asarray

    def action(slots: Slots) -> None:
        results = kernel(*[slots[slot] for slot in reads])
        if not outputs:
            slots[writes[0]] = None
            return
        for (slot, dtype), result in zip(outputs, results, strict=True):
            slots[slot] = asarray(result, dtype)

    return action


def _storage(fact: Fact) -> Any:
    return object if fact.is_ref else fact.dtype and fact.dtype.numpy


def unless_dead(action: Action, watched: Sequence[int], writes: Sequence[int]) -> Action:
    def conditional(slots: Slots) -> None:
        for slot in watched:
            if slots[slot] is DEAD:
                for out in writes:
                    slots[out] = DEAD
                return
        action(slots)

    return conditional


def dereferencing(kernel: Kernel, which: Sequence[bool]) -> Kernel:
    """Read TF1 variables at the moment of use, as TensorFlow does."""
    return lambda *values: kernel(
        *[dereference(v) if read and v is not DEAD else v for v, read in zip(values, which)]
    )


def guarded(kernel: Kernel, op: Op, node: Node, facts: Sequence[Fact]) -> Kernel:
    """Put the actual inputs to the op's rule first: planning did not know enough of them."""
    read = values_read(op, node, facts)
    accepted: set[Hashable] = set()

    def checked(*values: Array) -> Any:
        key: Hashable = tuple([value.shape for value in values])
        for index in read:
            value = values[index]
            if value.size > _MOST_KEYED_VALUES or value.dtype.hasobject:
                key = None
                break
            key = (key, value.tobytes())
        if key not in accepted:
            actual = [
                fact if fact.is_ref else Fact.of(value, fact.dtype)
                for value, fact in zip(values, facts)
            ]
            check_sizes(apply_rule(op, node, actual))
            if len(accepted) >= _MOST_ACCEPTED:
                accepted.clear()
            if key:
                accepted.add(key)
        return kernel(*values)

    return checked


def check_sizes(facts: Sequence[Fact]) -> None:
    for fact in facts:
        if fact.dtype and shapes.is_static(fact.shape) and not fact.is_ref:
            limits.check_tensor(fact.shape, fact.dtype.itemsize)


def failing(error: Exception) -> Kernel:
    """For a node that cannot work, which is no error until it is reached."""

    kind, args = type(error), error.args  # Its traceback would keep all of planning alive.

    def fail(*_: Array) -> None:
        raise kind(*args)

    return fail
