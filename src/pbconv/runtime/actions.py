"""A node's kernel, wrapped as an action on slots."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from pbconv.base import limits, memory, shapes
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
        inputs = _reader(reads)

        def action(slots: Slots) -> None:
            slots[out] = asarray(kernel(*inputs(slots)), dtype)

    return action


def _reader(reads: Sequence[int]) -> Callable[[Slots], Sequence[Array]]:
    if len(reads) > 1:
        return itemgetter(*reads)
    return itemgetter(slice(reads[0], reads[0] + 1) if reads else slice(0))


def many_outputs(
    kernel: Kernel, reads: Sequence[int], writes: Sequence[int], facts: Sequence[Fact]
) -> Action:
    outputs = [(slot, _storage(fact)) for slot, fact in zip(writes, facts)]
    inputs, asarray = _reader(reads), np.asarray

    def action(slots: Slots) -> None:
        results = kernel(*inputs(slots))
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
    """Put the actual inputs to the op's rule first: planning did not know enough of them.

    That is done once for each set of the shapes, and small values, unknown at planning.
    """
    read = values_read(op, node, facts)
    unsized = [index for index, fact in enumerate(facts) if not shapes.is_static(fact.shape)]
    accepted: set[Hashable] = set()
    large: dict[Hashable, int] = {}

    def accept(values: Sequence[Array], key: Hashable) -> None:
        if key in large:
            return memory.announce(large[key])
        actual = [
            fact if fact.is_ref else Fact.of(value, fact.dtype)
            for value, fact in zip(values, facts)
        ]
        size = check_sizes(apply_rule(op, node, actual))
        memory.announce(size)
        if len(accepted) + len(large) >= _MOST_ACCEPTED:
            accepted.clear()
            large.clear()
        if key is not None and size < memory.SMALL:
            accepted.add(key)
        elif key is not None:
            large[key] = size

    def by_one_shape(*values: Array) -> Any:
        if (key := values[unsized[0]].shape) not in accepted:
            accept(values, key)
        return kernel(*values)

    def by_shapes_and_values(*values: Array) -> Any:
        parts: list[Hashable] = []
        for index in unsized:
            parts.append(values[index].shape)
        for index in read:
            value = values[index]
            if value.size > _MOST_KEYED_VALUES or value.dtype.hasobject:
                accept(values, None)
                return kernel(*values)
            parts.append(value.tobytes())
        if (key := tuple(parts)) not in accepted:
            accept(values, key)
        return kernel(*values)

    return by_one_shape if len(unsized) == 1 and not read else by_shapes_and_values


def check_sizes(facts: Sequence[Fact]) -> int:
    """Gives the bytes of those whose size is known."""
    size = 0
    for fact in facts:
        if fact.dtype and shapes.is_static(fact.shape) and not fact.is_ref:
            size += limits.check_tensor(fact.shape, fact.dtype.itemsize)
    return size


def announcing(kernel: Kernel, size: int) -> Kernel:
    """Make sure first that the machine has room for outputs of that many bytes."""

    def announced(*values: Array) -> Any:
        memory.announce(size)
        return kernel(*values)

    return kernel if size < memory.SMALL else announced


def failing(error: Exception) -> Kernel:
    """For a node that cannot work, which is no error until it is reached."""

    kind, args = type(error), error.args  # Its traceback would keep all of planning alive.

    def fail(*_: Array) -> None:
        raise kind(*args)

    return fail
