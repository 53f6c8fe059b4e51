"""Reading and writing whole files."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pbconv.base import limits
from pbconv.base.errors import PbconvError, printable

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    """A file's content, within the limit on its size. `-` is stdin."""
    most = limits.current().file_bytes
    data = bytearray()
    with os_errors_explained("read", path):
        if os.fspath(path) != "-" and os.path.isfile(path):
            if (size := os.path.getsize(path)) <= most:
                return Path(path).read_bytes()
        else:
            with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as f:
                while (size := len(data)) <= most and (chunk := f.read(2**20)):
                    data += chunk
    if size > most:
        raise limits.current().exceeded("file_bytes", printable(f"{path} has {size:,} bytes"))
    return bytes(data)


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
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".pbconv-{os.urandom(6).hex()}.tmp")
        try:
            with open(draft, "xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            with suppress(FileNotFoundError):
                os.chmod(draft, target.stat().st_mode)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)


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
