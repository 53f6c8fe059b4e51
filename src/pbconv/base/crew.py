"""The threads that share one run's work, with BLAS held to one thread in each.

BLAS's own threads would leave all but the products to one core, and spin on the others meanwhile.
A run hands work over a hundred times, and `make bench-run` shows that bare queues do that sooner
than a standard pool. The threads last for one run, so no forked process inherits them.
"""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

import numpy as np

from pbconv.base import blas, workspace

Job = Callable[[], object]


class _Crew:
    def __init__(self, size: int, is_alone: bool) -> None:
        self.size = size
        self._is_alone = is_alone
        self._helpers: list[threading.Thread] = []
        self._calls: SimpleQueue[deque[Job] | None] = SimpleQueue()
        self._answers: SimpleQueue[BaseException | None] = SimpleQueue()

    def share(self, jobs: deque[Job]) -> None:
        """The caller works from the front and helpers from the back, so each keeps its cache."""
        called = 0 if self._is_alone else min(len(jobs), self.size) - 1
        while len(self._helpers) < called:
            # Ctrl-C can come between any two lines, and must leave no thread that blocks the exit.
            serve = contextvars.copy_context().run
            self._helpers.append(threading.Thread(target=serve, args=(self._serve,), daemon=True))
            self._helpers[-1].start()
        for _ in range(called):
            self._calls.put(jobs)
        own = _work(jobs, jobs.popleft)
        with suppress(Empty):  # No one waits for a helper that has not begun.
            while not self._calls.empty():
                self._calls.get_nowait()
                called -= 1
        for error in [own, *[self._answers.get() for _ in range(called)]]:
            if error is not None:
                try:
                    raise error
                finally:
                    del error, own  # Its traceback holds this frame.

    def _serve(self) -> None:
        with blas.bounded(1), workspace.borrowed(), np.errstate(all="ignore"):
            while (jobs := self._calls.get()) is not None:
                self._answers.put(_work(jobs, jobs.pop))

    def dismiss(self) -> None:
        for _ in self._helpers:
            self._calls.put(None)
        for helper in filter(threading.Thread.is_alive, self._helpers):
            helper.join()


def _work(jobs: deque[Job], take: Callable[[], Job]) -> BaseException | None:
    """A failure cancels what has not begun."""
    try:
        while jobs:
            try:
                job = take()
            except IndexError:  # Another thread took the last.
                break
            job()
    except BaseException as error:
        jobs.clear()
        return error
    return None


_idle: contextvars.ContextVar[_Crew | None] = contextvars.ContextVar("crew", default=None)


@contextmanager
def engaged(is_alone: bool = False) -> Iterator[None]:
    """Within this, `share` uses as many threads as BLAS could have.

    With `is_alone`, work is cut into the same jobs, but the caller does them all.
    """
    crew = _Crew(blas.usable_cores(), is_alone)
    token = _idle.set(crew)
    try:
        with blas.bounded(1):
            yield
    finally:
        _idle.reset(token)
        crew.dismiss()


def hands() -> int:
    """How many threads to cut work for. Inside a job, that is one."""
    crew = _idle.get()
    return crew.size if crew else 1


def share(jobs: Iterable[Job]) -> None:
    """Do them all, in any order."""
    crew = _idle.get()
    if crew is None:
        for job in jobs:
            job()
        return
    token = _idle.set(None)
    try:
        crew.share(deque(jobs))
    finally:
        _idle.reset(token)


def spans(size: int, count: int, step: int = 1) -> list[slice]:
    """At most that many even parts of a range, which start at multiples of `step`."""
    units = -(-size // step)
    count = min(count, units)
    ends = [min(-(-units * index // count) * step, size) for index in range(count + 1)]
    return list(map(slice, ends, ends[1:]))
