"""Plans that use a crew of threads: for a batch in parts, or for bands and branches."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from pbconv.base import crew
from pbconv.base.dtypes import Array
from pbconv.runtime.pacing import Pace
from pbconv.runtime.plan import Block, Plan
from pbconv.runtime.run import Run
from pbconv.tuned.passes.batching import Batch

# A part is as large as it can be while its tensors stay in the cache.
_MOST_PART_VALUES = 2**20
_LEAST_LATE_ITEMS = 4
_MOST_PACED_SHAPES = 256

Runnable = Callable[[Sequence[Array], Run], list[Array]]


def with_crew(plan: Runnable, observed: Runnable) -> Runnable:
    """`observed` gives the same results step by step, for a run with an observer."""
    pace_for = lru_cache(_MOST_PACED_SHAPES)(lambda *_: Pace())

    def together(args: Sequence[Array], run: Run) -> list[Array]:
        if run.observer:
            with crew.engaged():
                return observed(args, run)
        with pace_for(*[arg.shape for arg in args]).engaged():
            return plan(args, run)

    return together


class SplitPlan:
    """A network's early tensors are large and its late weights are, so the early steps take few
    items at a time, and the late ones enough to be worth reading the weights for.
    """

    def __init__(self, plan: Plan, batch: Batch, rest: Runnable | None = None) -> None:
        """`rest` runs afterwards on the whole batch, with the arguments and `plan`'s results."""
        self._plan, self._batch, self._rest = plan, batch, rest
        self._pace = Pace()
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
        with crew.engaged() if run.observer else self._pace.engaged():
            results = self._plan(args, run) if run.observer else self._in_parts(args, run)
        return self._rest([*args, *results], run) if self._rest else results

    def _in_parts(self, args: Sequence[Array], run: Run) -> list[Array]:
        size = self._batch.size
        workers = min(crew.hands(), size)
        parts = crew.spans(size, workers * math.ceil(size / (workers * self._late_items)))
        results: list[list[Array]] = [[] for _ in parts]

        def run_part(index: int, part: slice) -> None:
            results[index] = self._run(args, range(size)[part], run)

        crew.share([partial(run_part, *numbered) for numbered in enumerate(parts)])
        return [np.concatenate(pieces) for pieces in zip(*results)]

    def _run(self, args: Sequence[Array], part: range, run: Run) -> list[Array]:
        def slots_for(items: range) -> list[Array]:
            flags, span = self._batch.args, slice(items.start, items.stop)
            given = [x[span] if is_batched else x for x, is_batched in zip(args, flags)]
            return given + self._plan.initial[len(args) :]

        pieces = []
        for few in crew.spans(len(part), math.ceil(len(part) / self._early_items)):
            pieces.append(slots_for(part[few]))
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
