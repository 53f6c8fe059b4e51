"""Reading and writing whole files."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from pbconv.base import limits
from pbconv.base.errors import PbconvError, printable
from pbconv.formats.overwriting import check_replaceable, protect

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    """A file's content, within the limit on its size. `-` is stdin."""
    with os_errors_explained("read", path):
        if os.fspath(path) == "-":
            with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
                return read_stream(stream, path)
        if not os.path.isfile(path):
            with open(path, "rb") as stream:
                return read_stream(stream, path)
        protect(path)
        check_size(os.path.getsize(path), path)
        return Path(path).read_bytes()


def read_stream(stream: IO[bytes], name: object) -> bytes:
    """All that is left of `stream`, within the limit on a file's size."""
    data = io.BytesIO()  # It gives up its bytes without a copy.
    while chunk := stream.read(2**20):
        data.write(chunk)
        check_size(data.tell(), name)
    return data.getvalue()


def check_size(size: int, name: object) -> None:
    if size > limits.current().file_bytes:
        raise limits.current().exceeded("file_bytes", printable(f"{name} has {size:,} bytes"))


def read_head(path: PathLike, size: int) -> bytes:
    """The start of a plain file. Nothing for a folder, a pipe or a missing file."""
    if not os.path.isfile(path):
        return b""
    protect(path)
    with os_errors_explained("read", path), open(path, "rb") as file:
        return file.read(size)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` only if all goes well. `-` is stdout."""
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with os_errors_explained("write", path):
        if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe.
            with open(path, "wb") as stream:
                yield stream
            return
        check_replaceable(path)
        target = Path(os.path.realpath(path))
        draft = draft_in(target.parent)
        try:
            with open(draft, "xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            with suppress(FileNotFoundError):
                os.chmod(draft, target.stat().st_mode)
            check_replaceable(path)  # An asset, say, is read only when it is needed.
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def draft_in(folder: Path) -> Path:
    """A hidden name that nothing has."""
    return folder / f".pbconv-{os.urandom(6).hex()}.tmp"


@contextmanager
def os_errors_explained(verb: str, path: PathLike) -> Iterator[None]:
    if "\0" in os.fspath(path):
        raise PbconvError(printable(f"cannot {verb} {path}: a file's name cannot hold a NUL"))
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PbconvError(printable(f"cannot {verb} {path}: {error.strerror or error}")) from None
