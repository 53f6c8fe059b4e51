"""Writing a graph file."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from google.protobuf.message import EncodeError

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.detect import message_kind
from pbconv.formats.files import PathLike, atomic_write
from pbconv.formats.reading import message_of

TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".prototxt", ".textproto", ".txtpb", ".txt")

Follow = Callable[[Iterable[bytes]], AbstractContextManager[Iterable[bytes]]]
"""Gives back the pieces of the text, say with a progress bar."""


def write_graph(graph_def: Any, path: PathLike) -> None:
    """Write a GraphDef, MetaGraphDef or SavedModel message. A failure leaves the old file whole.

    It is text if `path` is `-`, for stdout, or has a suffix such as .pbtxt, and else binary.
    There is a warning if text cannot hold all of it.
    """
    graph_def = message_of(graph_def)
    if not message_kind(graph_def):
        raise PbconvError(f"expected a GraphDef to write, but got {type(graph_def).__name__}")
    if not names_text(path):
        write_binary(graph_def, path)
        return
    for loss in write_text(graph_def, path):
        warnings.warn(printable(f"{path}: {loss}"), stacklevel=2)


def names_text(path: PathLike) -> bool:
    return str(path) == "-" or Path(path).suffix.lower() in TEXT_SUFFIXES


def write_binary(message: Any, path: PathLike) -> None:
    try:
        data = message.SerializeToString(deterministic=True)
    except (EncodeError, ValueError):
        data = None
    if data is None or len(data) >= 2**31:
        raise PbconvError(printable(f"cannot write {path}: a protobuf file holds at most 2 GiB"))
    with atomic_write(path) as stream:
        stream.write(data)


def write_text(message: Any, path: PathLike, follow: Follow = nullcontext) -> list[str]:
    """Gives a sentence for each thing that text could not hold."""
    from pbconv.formats.text.printing import Printout

    printout = Printout(message)
    with atomic_write(path) as stream, follow(printout) as pieces:
        stream.writelines(pieces)
        return printout.losses()
