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
from pbconv.formats.reading import Document, message_of, read_document

TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".prototxt", ".textproto", ".txtpb", ".txt")

Follow = Callable[[Iterable[bytes]], AbstractContextManager[Iterable[bytes]]]
"""Gives back the pieces of the text, say with a progress bar."""


def write_graph(graph_def: Any, path: PathLike, *, like: Any = None) -> None:
    """Write a GraphDef, MetaGraphDef or SavedModel message. A failure leaves the old file whole.

    It is text if `path` is `-`, for stdout, or has a suffix such as .pbtxt, and else binary.
    There is a warning if text cannot hold all of it.

    like: the text file that the graph came from. Its comments and layout are kept, and only the
    fields that differ are written anew. There is a warning if comments go with their nodes.
    """
    message = message_of(graph_def)
    if not message_kind(message):
        raise PbconvError(f"expected a GraphDef to write, but got {type(message).__name__}")
    if not names_text(path):
        write_binary(message, path)
        return
    if like is not None and (original := read_document(like)).is_text_format:
        losses = write_spliced(graph_def, path, original)
    else:
        losses = write_text(message, path)
    for loss in losses:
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


def write_spliced(source: Any, path: PathLike, original: Document) -> list[str]:
    """Write the text of `original`, with only those fields changed in which `source` differs.

    `source` is a message or a `Rewritten`. Gives a sentence for each thing that was lost.
    """
    from pbconv.formats.text.original import Saved, spliced

    losses, renamed = [], None
    if message_kind(source):
        message = read_document(source).message  # It may be one of TensorFlow's classes.
    else:
        (message, losses), renamed = source.in_place_of(original), source.renamed
    if (kind := message_kind(message)) not in (original.kind, "GraphDef"):
        raise PbconvError(
            printable(f"cannot write a {kind} like {original.name}, a {original.kind}")
        )
    saved = Saved.of_document(original)
    text, more = spliced(original, saved.text, message, renamed=renamed)
    with atomic_write(path) as stream:
        stream.write(text if str(path) == "-" else saved.encoded(text))
    return losses + more
