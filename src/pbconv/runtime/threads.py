"""Using several cores.

Handing work to a Python thread takes as long as a small op. So one item runs on one thread and
leaves the cores to BLAS, and a batch is dealt out whole, with BLAS held to one core.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pbconv import blas, workspace
from pbconv.dtypes import Array
from pbconv.passes.batching import Batch
from pbconv.runtime.plan import Plan
from pbconv.runtime.run import Run

LEAST_SPLIT_VALUES = 2**19
# A part is as large as it can be while its tensors stay in the cache.
_MOST_PART_VALUES = 2**23


@dataclass
class SplitPlan:
    """Runs a plan on parts of a batch, in several threads."""

    plan: Plan
    batch: Batch

    def __call__(self, args: Sequence[Array], run: Run) -> list[Array]:
        if run.observer:
            return self.plan(args, run)
        size = self.batch.size
        workers = min(blas.usable_cores(), size)
        most = max(_MOST_PART_VALUES // self.batch.item_values, 1)
        count = min(workers * -(-size // (workers * most)), size)
        parts = [slice(size * i // count, size * (i + 1) // count) for i in range(count)]
        results: list[list[Array]] = [[]] * count
        failures: list[BaseException] = []
        waiting = iter(range(count))

        def work() -> None:
            try:
                for index in waiting:
                    if not failures:
                        given = [
                            x[parts[index]] if cut else x for x, cut in zip(args, self.batch.args)
                        ]
                        results[index] = [np.array(x) for x in self.plan(given, run)]
            except BaseException as error:
                failures.append(error)

        def assist() -> None:
            with workspace.borrowed(), np.errstate(all="ignore"):
                work()

        with blas.bounded(1):
            others = [
                threading.Thread(target=contextvars.copy_context().run, args=(assist,))
                for _ in range(workers - 1)
            ]
            for thread in others:
                thread.start()
            work()
            for thread in others:
                thread.join()
        if failures:
            raise failures[0]
        return [np.concatenate(pieces) for pieces in zip(*results)]
