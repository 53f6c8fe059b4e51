"""Running a batch in parts: on several cores, and within the cache.

Handing work to a Python thread takes as long as a small op. So one item runs on one thread and
leaves the cores to BLAS, and a batch is dealt out whole, with BLAS held to one core.
"""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from pbconv.base import blas, workspace
from pbconv.base.dtypes import Array
from pbconv.runtime.plan import Block, Plan
from pbconv.runtime.run import Run
from pbconv.tuned.passes.batching import Batch

# A part is as large as it can be while its tensors stay in the cache.
_MOST_PART_VALUES = 2**20
_LEAST_LATE_ITEMS = 4


class SplitPlan:
    """A network's early tensors are large and its late weights are, so the early steps take few
    items at a time, and the late ones enough to be worth reading the weights for.
    """

    def __init__(self, plan: Plan, batch: Batch, rest: Plan | None = None) -> None:
        """`rest` runs afterwards on the whole batch, with the arguments and `plan`'s results."""
        self._plan, self._batch, self._rest = plan, batch, rest
        steps = plan.block.steps
        sizes = [batch.item_values.get(step.node.name, 0) for step in steps]
        large = [i for i, size in enumerate(sizes) if size * _LEAST_LATE_ITEMS > _MOST_PART_VALUES]
        cut = max(large, default=-1) + 1
        self._early_items = _items_in_cache(sizes)
        self._late_items = _items_in_cache(sizes[cut:])
        needed = {*plan.results, *(slot for step in steps[cut:] for slot in step.reads)}
        self._handed_over = {
            slot: step.node.name in batch.item_values
            for step in steps[:cut]
            for slot in needed.intersection(step.writes)
        }
        self._early = Block(steps[:cut], needed)
        self._late = Block(steps[cut:], set(plan.results))

    def __call__(self, args: Sequence[Array], run: Run) -> list[Array]:
        results = self._plan(args, run) if run.observer else self._in_parts(args, run)
        return self._rest([*args, *results], run) if self._rest else results

    def _in_parts(self, args: Sequence[Array], run: Run) -> list[Array]:
        size = self._batch.size
        workers = min(blas.usable_cores(), size)
        rounds = math.ceil(size / (workers * self._late_items))
        parts = _parts(size, workers * rounds)
        with blas.bounded(1):
            results = _map(lambda part: self._run(args, part, run), parts, workers)
        return [np.concatenate(pieces) for pieces in zip(*results)]

    def _run(self, args: Sequence[Array], part: range, run: Run) -> list[Array]:
        def slots_for(items: range) -> list[Array]:
            flags, span = self._batch.args, slice(items.start, items.stop)
            given = [x[span] if is_batched else x for x, is_batched in zip(args, flags)]
            return given + self._plan.initial[len(args) :]

        pieces = []
        for few in _parts(len(part), math.ceil(len(part) / self._early_items)):
            pieces.append(slots_for(part[few.start : few.stop]))
            self._early.execute(pieces[-1], run)
        slots = slots_for(part)
        for slot, is_batched in self._handed_over.items():
            values = [piece[slot] for piece in pieces]
            slots[slot] = np.concatenate(values) if is_batched and len(values) > 1 else values[0]
        pieces.clear()
        self._late.execute(slots, run)
        return [np.array(slots[slot]) for slot in self._plan.results]


def _items_in_cache(item_values: Sequence[int]) -> int:
    largest = max([1, *item_values])
    return max(_MOST_PART_VALUES // largest, 1)


def _parts(size: int, count: int) -> list[range]:
    count = min(count, size)
    return [range(*ends) for ends in pairwise(size * i // count for i in range(count + 1))]


def _map(
    function: Callable[[range], list[Array]], parts: Sequence[range], workers: int
) -> list[list[Array]]:
    """The calling thread is one of the workers, and a failure cancels what has not begun.

    The pool lasts for one call, so no forked process inherits it.
    """
    if workers == 1:
        return list(map(function, parts))
    from concurrent.futures import ThreadPoolExecutor

    def assist(part: range) -> list[Array]:
        with blas.bounded(1), workspace.borrowed(), np.errstate(all="ignore"):
            return function(part)

    pool = ThreadPoolExecutor(workers - 1)
    try:
        futures = [pool.submit(contextvars.copy_context().run, assist, part) for part in parts[1:]]
        own = {0: function(parts[0])}
        for index, future in enumerate(futures, 1):
            if future.cancel():  # No other thread has begun it.
                own[index] = function(parts[index])
            elif future.done():
                future.result()
        return [own[i] if i in own else futures[i - 1].result() for i in range(len(parts))]
    finally:
        pool.shutdown(cancel_futures=True)
