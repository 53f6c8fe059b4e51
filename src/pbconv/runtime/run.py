"""What one call of `run` has spent, and who is watching it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from pbconv.base import memory
from pbconv.base.dtypes import Array
from pbconv.base.limits import Limits, check_time
from pbconv.graph import Node
from pbconv.runtime.live import LiveTensors

Observer = Callable[[Node, Sequence[Array], list[Array], float, int], None]
"""Told of each node that ran: it, its inputs, its outputs, its seconds, and the call depth.

The arrays may be reused after the call, so it copies what it keeps. The seconds of a node that
runs functions include those of the nodes inside, which come first and one level deeper.
If it replaces an item of the outputs, the run goes on with that.
"""


class Run:
    __slots__ = ("depth", "is_watched", "limits", "live", "observer", "steps_left")

    def __init__(self, limits: Limits, observer: Observer | None = None) -> None:
        self.limits = limits
        self.observer = observer
        self.live = None if limits.live_bytes is None else LiveTensors(limits, limits.live_bytes)
        self.is_watched = bool(observer is not None or self.live or limits.timeout is not None)
        self.steps_left = limits.loop_steps
        self.depth = 0

    def take_step(self) -> None:
        """Count one iteration or call."""
        self.steps_left -= 1
        if self.steps_left < 0:
            raise self.limits.exceeded("loop_steps", "loops and calls are still taking steps")
        if not self.steps_left & 255:  # A loop may pile up small tensors in a list.
            memory.announce(256 * memory.SMALL)
        if self.is_watched:
            check_time()

    def __enter__(self) -> Run:
        """Go one function deeper."""
        if self.depth >= self.limits.call_depth:
            raise self.limits.exceeded("call_depth", "functions call one another too deeply")
        self.take_step()
        self.depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


current_run: ContextVar[Run] = ContextVar("run")
