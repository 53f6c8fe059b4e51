"""How much work an untrusted model may ask for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from pbconv.base.errors import LimitError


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
    loop_steps: int = 1_000_000
    """Iterations of all loops, and function calls, in one run."""
    timeout: float | None = None
    """Seconds for one run, checked between ops."""

    def exceeded(self, name: str, what: str) -> LimitError:
        return LimitError(
            f"{what}, past the limit of {getattr(self, name):,}; "
            f"if that is intended, raise it with {flag_for(name)} or Limits({name}=...)"
        )


def flag_for(name: str) -> str:
    """The command line's name for one of the limits."""
    return "--timeout" if name == "timeout" else f"--max-{name.replace('_', '-')}"


_DEFAULTS = Limits()
_current = ContextVar("limits", default=_DEFAULTS)
current = _current.get


@contextmanager
def applied(limits: Limits | None) -> Iterator[Limits]:
    """Make `limits` the current ones. None keeps those already in force."""
    token = _current.set(limits or current())
    try:
        yield current()
    finally:
        _current.reset(token)


def check_tensor(shape: Sequence[int], itemsize: int) -> None:
    """Refuse to make a tensor that is too large. Call it before allocating."""
    size = math.prod(shape) * itemsize
    if size > current().tensor_bytes:
        what = f"a tensor of shape {list(shape)} takes {size:,} bytes"
        raise current().exceeded("tensor_bytes", what)
