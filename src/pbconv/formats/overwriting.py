"""No command replaces a file that it reads, except a single graph file that it rewrites in place.

Readers call `protect` and writers call `check_replaceable`. A file is known by its inode, so a link
or another spelling of its path makes no difference.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from pbconv.base.errors import PbconvError, printable

FileId = tuple[int, int]


@dataclass
class _Inputs:
    may_rewrite: bool
    """Whether the next graph that is read may be rewritten in place."""
    files: set[FileId] = field(default_factory=set)
    graph: FileId | None = None


_inputs: ContextVar[_Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs(*, in_place: bool = False) -> Iterator[None]:
    """The span of one command. `in_place` is for those that read a graph and write a graph."""
    token = _inputs.set(_inputs.get() or _Inputs(in_place))
    try:
        yield
    finally:
        _inputs.reset(token)


def protect(path: str | os.PathLike[str], *, is_companion: bool = False) -> None:
    """A companion, such as a checkpoint's shard, shows that the model is not a single file."""
    if (inputs := _inputs.get()) and (file := _identity(path)):
        inputs.files.add(file)
        if is_companion:
            inputs.graph = None


def allow_rewriting(path: str | os.PathLike[str] | None) -> None:
    """Called for each model that is read, with its path if it is a plain graph file."""
    if (inputs := _inputs.get()) and inputs.may_rewrite:
        inputs.may_rewrite = False
        inputs.graph = None if path is None else _identity(path)


def check_replaceable(path: str | os.PathLike[str]) -> None:
    if (inputs := _inputs.get()) and (file := _identity(path)) in inputs.files:
        if file == inputs.graph:
            return
        message = f"the result would replace {path}, which this command reads; save it elsewhere"
        raise PbconvError(printable(message))


def _identity(path: str | os.PathLike[str]) -> FileId | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    # Some network drives have no inodes.
    return found.st_dev, found.st_ino or hash(os.path.normcase(os.path.realpath(path)))
