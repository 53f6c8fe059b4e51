"""A plan is a fixed list of steps over numbered slots. Each run has its own slots."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pbconv.base.dtypes import Array
from pbconv.base.errors import at_node
from pbconv.base.limits import check_time
from pbconv.graph import Node
from pbconv.runtime.run import Run

Slots = list[Any]
Action = Callable[[Slots], None]
DEAD: Any = object()
"""The value of a tensor on the untaken side of a Switch."""


@dataclass(slots=True)
class Step:
    node: Node
    action: Action
    reads: Sequence[int]
    """The data inputs, then whatever else it looks at."""
    writes: Sequence[int]
    is_visible: bool = True
    """Whether an observer is told of it."""


def failure(node: Node, error: Exception) -> Exception:
    """`error`, reported for the user's node. A fused one goes by its kernel's label."""
    node = node.origin or node
    return at_node(node.name, getattr(node.attrs.get("kernel"), "label", node.op), error)


class Block:
    """Steps that run in order, each freeing the slots that nothing later needs."""

    def __init__(self, steps: Sequence[Step], kept: set[int]) -> None:
        self.steps = steps
        due = {slot for step in steps for slot in step.writes} - kept
        self._program: list[tuple[Action, tuple[int, ...]]] = []
        for step in reversed(steps):
            done = due.intersection(step.reads)
            if not due.isdisjoint(step.writes):
                done |= due.intersection(step.writes)
            due -= done
            self._program.append((step.action, tuple(done)))
        self._program.reverse()

    def execute(self, slots: Slots, run: Run) -> None:
        if run.is_watched:
            return self._execute_watched(slots, run)
        try:
            for action, done in self._program:
                action(slots)
                for slot in done:
                    slots[slot] = None
        except Exception as error:
            node = next(step.node for step in self.steps if step.action is action)
            raise failure(node, error) from error

    def _execute_watched(self, slots: Slots, run: Run) -> None:
        for step, (action, done) in zip(self.steps, self._program):
            node = step.node
            try:
                start = time.perf_counter()
                action(slots)
                seconds = time.perf_counter() - start
                check_time()
                if run.live:
                    run.live.add([slots[slot] for slot in step.writes])
            except Exception as error:
                raise failure(node, error) from error
            if run.observer and step.is_visible and slots[step.writes[0]] is not DEAD:
                inputs = [slots[slot] for slot in step.reads[: len(node.inputs)]]
                outputs = [slots[slot] for slot in step.writes[: len(node.dtypes or ())]]
                run.observer(node, inputs, outputs, seconds, run.depth)
                for slot, value in zip(step.writes, outputs):
                    slots[slot] = value
            for slot in done:
                slots[slot] = None


@dataclass
class Plan:
    initial: Slots
    """Constants in their slots. The arguments take the first slots."""
    block: Block
    results: Sequence[int]

    def __call__(self, args: Sequence[Array], run: Run) -> list[Array]:
        slots = self.initial.copy()
        slots[: len(args)] = args
        self.block.execute(slots, run)
        return [slots[slot] for slot in self.results]
