"""Whether a plan is quicker with its crew's helpers or without them, found by timing its runs.

A hand-over costs far more on some machines than on others, and the other cores may be taken. Both
ways do the same jobs, so a result's bits do not depend on which is chosen.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from pbconv.base import crew

_KEPT_TIMES = 3
# The first run prepares the weights, and the second is the first that counts.
_FIRST_TRIAL = 3
_MOST_RUNS_BETWEEN_TRIALS = 64
# Runs vary by more than a small gain.
_LEAST_GAIN = 0.03


class Pace:
    """For runs that do equal work. Threads may use it at once, which only blurs the times."""

    def __init__(self) -> None:
        self._seconds = {way: deque[float](maxlen=_KEPT_TIMES) for way in (False, True)}
        self._is_alone = False
        self._runs = 0
        self._next_trial = self._gap = _FIRST_TRIAL

    @contextmanager
    def engaged(self) -> Iterator[None]:
        """As `crew.engaged`, in the quicker way. The other way is tried ever more seldom."""
        self._runs += 1
        is_trial = self._runs >= self._next_trial
        if is_trial:
            self._gap = min(4 * self._gap, _MOST_RUNS_BETWEEN_TRIALS)
            self._next_trial = self._runs + self._gap
        is_alone, start = self._is_alone != is_trial, perf_counter()
        with crew.engaged(is_alone):
            yield
        self._seconds[is_alone].append(perf_counter() - start)
        ours, other = (self._seconds[way] for way in (self._is_alone, not self._is_alone))
        if ours and other and min(other.copy()) < min(ours.copy()) * (1 - _LEAST_GAIN):
            # That may have been chance, so the way that has lost is soon tried again.
            self._is_alone = not self._is_alone
            self._gap, self._next_trial = _FIRST_TRIAL, self._runs + _FIRST_TRIAL
