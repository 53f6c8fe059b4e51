"""How much work an untrusted model may ask for."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from pbconv.base.errors import LimitError, PbconvError, TimeUpError, UnsupportedError
from pbconv.base.shapes import MAX_RANK

_NUMPY_RANK = 32 if np.__version__.startswith("1.") else 64


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on reading and running a model. Going past one raises a `PbconvError`."""

    file_bytes: int = 8 * 2**30
    """Size of a graph file. Checkpoint shards are memory-mapped and do not count."""
    nesting_depth: int = 100
    """Messages within messages in a text file."""
    call_depth: int = 64
    """Functions, branches and loops running within one another."""
    inlined_nodes: int = 1_000_000
    """Nodes that expanding function calls may add to a graph."""
    tensor_bytes: int = 16 * 2**30
    """Size of one tensor."""
    live_bytes: int | None = None
    """Sum of the tensors that one run has made and still holds, checked between ops.

    By default, a run may use the memory that the machine has free.
    """
    loop_steps: int = 1_000_000
    """Iterations of all loops, and function calls, in one run."""
    timeout: float | None = None
    """Seconds for loading or rewriting a model, and for each run with its planning."""
    follow_links: bool = False
    """Whether the links among a model's files may lead anywhere."""

    def exceeded(self, name: str, what: str) -> LimitError:
        kind = TimeUpError if name == "timeout" else LimitError
        unit = " s" if name == "timeout" else ""
        return kind(
            f"{what}, past the limit of {getattr(self, name):,}{unit}; "
            f"if that is intended, raise it with {flag_for(name)} or Limits({name}=...)"
        )


def flag_for(name: str) -> str:
    """The command line's name for one of the limits."""
    start = "--" if name in ("timeout", "follow_links") else "--max-"
    return start + name.replace("_", "-")


@dataclass
class _Clock:
    deadline: float


_DEFAULTS = Limits()
_current = ContextVar("limits", default=_DEFAULTS)
_clock: ContextVar[_Clock | None] = ContextVar("clock", default=None)
current = _current.get


@contextmanager
def applied(limits: Limits | None) -> Iterator[Limits]:
    """Make `limits` the current ones, and start their clock. None keeps those already in force.

    All work on a model is done within this, so here a lack of memory becomes a PbconvError.
    """
    token = _current.set(limits or current())
    try:
        if limits and (limits.timeout is not None or _clock.get()):
            with _timed(limits.timeout):
                yield limits
        else:
            yield current()
    except MemoryError as error:
        raise PbconvError(f"out of memory: {str(error) or 'an allocation failed'}") from error
    finally:
        _current.reset(token)


@contextmanager
def _timed(seconds: float | None) -> Iterator[None]:
    """An outer clock stands still meanwhile, so a command may make any number of runs."""
    outer, start = _clock.get(), time.monotonic()
    token = _clock.set(None if seconds is None else _Clock(start + seconds))
    try:
        yield
    finally:
        _clock.reset(token)
        if outer:
            outer.deadline += time.monotonic() - start


def check_time() -> None:
    """Raise if the timeout has passed. It is cheap enough to call for each node."""
    clock = _clock.get()
    if clock and time.monotonic() > clock.deadline:
        raise current().exceeded("timeout", "the time ran out")


def seconds_left() -> float | None:
    """Until the timeout, if there is one."""
    clock = _clock.get()
    return clock.deadline - time.monotonic() if clock else None


def check_tensor(shape: Sequence[int], itemsize: int) -> int:
    """Refuse to make a tensor that is too large. Call it before allocating. Gives its bytes."""
    if len(shape) >= MAX_RANK:
        raise PbconvError(f"a tensor has {len(shape)} dimensions; it must have under {MAX_RANK}")
    if len(shape) > _NUMPY_RANK:
        raise UnsupportedError(
            f"a tensor has {len(shape)} dimensions, and NumPy holds no more than {_NUMPY_RANK}"
        )
    size, limits = math.prod(shape) * itemsize, current()
    if size > limits.tensor_bytes:
        name = "tensor_bytes"
    elif limits.live_bytes is not None and size > limits.live_bytes:
        name = "live_bytes"
    else:
        return size
    raise limits.exceeded(name, f"a tensor of shape {list(shape)} takes {size:,} bytes")
