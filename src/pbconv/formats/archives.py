"""Unpacking zip and tar archives, and single compressed files, within the limit on size."""

from __future__ import annotations

import bz2
import errno
import gzip
import json
import lzma
import os
import shutil
import stat
import struct
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from pbconv.base.errors import LimitError, PbconvError, printable
from pbconv.formats import detect, wire
from pbconv.formats.files import check_size, read_stream

_MOST_MEMBERS = 20_000
_MOST_DEPTH = 64
_CHUNK_BYTES = 2**20
_ZIP = b"PK\x03\x04"
_TAR_MAGIC = slice(257, 262)
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
# All that the standard library raises on a damaged archive. Two say that a zip is encrypted, or
# compressed in an unknown way.
_DAMAGE = (
    *(OSError, EOFError, ValueError, OverflowError, IndexError, struct.error),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
    *(RuntimeError, NotImplementedError),
)
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_SCRATCH_PREFIX = "pbconv-"
_LAST_FIELD = 15  # A GraphDef, a MetaGraphDef and a SavedModel have none past 7 today.


class Unpacked:
    """An archive's files, in a temporary folder that lasts as long as this object."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._name = name
        self._bytes = 0
        self._links: dict[Path, Path] = {}
        with _damage_explained(name):
            scratch = tempfile.mkdtemp(prefix=_SCRATCH_PREFIX)
            weakref.finalize(self, _remove, scratch, os.getpid())
            # Messages about the files then show which archive they are from.
            self.folder = Path(scratch, Path(name).name.strip("<>.") or "archive")
            self.folder.mkdir()
            if _start(stream, len(_ZIP)) == _ZIP:
                self._unzip(stream)
            else:
                self._untar(stream)
            self._copy_links()

    def _unzip(self, stream: IO[bytes]) -> None:
        with zipfile.ZipFile(stream) as archive:
            for count, member in enumerate(archive.infolist()):
                path = self._place(member.filename, count)
                if member.filename.endswith(("/", "\\")):
                    continue
                with archive.open(member) as content:
                    if stat.S_ISLNK(member.external_attr >> 16):
                        self._add_link(path, path.parent, os.fsdecode(content.read(4096)))
                    else:
                        self._write(path, content)

    def _untar(self, stream: IO[bytes]) -> None:
        with tarfile.open(fileobj=_Bounded(_plain(stream), self._name), mode="r:") as archive:  # type: ignore[call-overload]
            for count, member in enumerate(archive):
                path = self._place(member.name, count)
                if member.size < 0:
                    raise ValueError(f"{member.name} has a negative size")
                if member.issym() or member.islnk():
                    base = path.parent if member.issym() else self.folder
                    self._add_link(path, base, member.linkname)
                elif member.isfile():
                    self._write(path, archive.extractfile(member))

    def _place(self, member: str, count: int) -> Path:
        if count >= _MOST_MEMBERS:
            raise LimitError(printable(f"{self._name} has over {_MOST_MEMBERS:,} files; unpack it"))
        windows = PureWindowsPath(member)  # It splits at either slash.
        has_drive = any(PureWindowsPath(part).drive for part in windows.parts)
        if windows.anchor or ".." in windows.parts or (has_drive and os.name == "nt"):
            raise self._escape(member)
        if len(windows.parts) > _MOST_DEPTH:
            raise ValueError(f"its folders nest over {_MOST_DEPTH} deep")
        return self.folder.joinpath(*windows.parts)

    def _add_link(self, path: Path, base: Path, target: str) -> None:
        self._links[path] = Path(os.path.normpath(base / PurePosixPath(target)))
        if not self._links[path].is_relative_to(self.folder):
            raise self._escape(f"{path.relative_to(self.folder)}, a link to {target},")

    def _copy_links(self) -> None:
        """No link is ever made, so that no later member can be written through one."""
        for path, target in self._links.items():
            if target.is_file() and not path.exists():
                with open(target, "rb") as content:
                    self._write(path, content)

    def _write(self, path: Path, content: IO[bytes]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            while chunk := content.read(_CHUNK_BYTES):
                self._bytes += len(chunk)
                check_size(self._bytes, f"{self._name}, unpacked so far,")
                file.write(chunk)

    def _escape(self, member: str) -> PbconvError:
        cause = f"its member {member} would lie outside the folder that it is unpacked in"
        return PbconvError(printable(f"{self._name} is refused: {cause}"))


class _Bounded:
    """A stream that a tar's headers cannot make give too much, at once or in all."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream = stream
        self._name = f"{name}, unpacked so far,"
        self.tell = stream.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 16 * _CHUNK_BYTES:
            raise ValueError("a header has an impossible size")
        check_size(self.tell(), self._name)
        return self._stream.read(size)

    def seek(self, offset: int) -> int:
        check_size(offset, self._name)
        return self._stream.seek(offset)


def is_archive(stream: IO[bytes], name: str) -> bool:
    """Whether a packed file has members, and is not just one compressed file."""
    with _damage_explained(name):
        if _start(stream, len(_ZIP)) == _ZIP:
            return True
        return _plain(stream).read(tarfile.BLOCKSIZE)[_TAR_MAGIC] == b"ustar"


def is_unpacked(path: Path) -> bool:
    """Whether it lies in one of the temporary folders that hold archives' files."""
    scratch = os.path.join(os.path.realpath(tempfile.gettempdir()), _SCRATCH_PREFIX)
    return str(path).startswith(scratch)


def decompressed(stream: IO[bytes], name: str) -> bytes:
    """A graph file's content. Of any other file just the start, which shows what is wrong."""
    with _damage_explained(name):
        head = _plain(stream).read(_CHUNK_BYTES)
        if len(head) == _CHUNK_BYTES and not _may_start_a_graph(head):
            return head
        return read_stream(_plain(stream), f"{name}, unpacked so far,")


def _may_start_a_graph(head: bytes) -> bool:
    text = head.decode(json.detect_encoding(head), "replace").encode()
    if detect.first_field(text) in detect.KIND_BY_FIELD or detect.is_event_log(head):
        return True
    if detect.is_mlir(text) or detect.is_tfjs(text):
        return True
    fields = list(islice(wire.records(head), most := 64))
    goes_on = len(fields) == most or (bool(fields) and fields[-1].end >= len(head))
    is_known = all(
        f.number <= _LAST_FIELD and f.wire_type in (wire.VARINT, wire.SIZED) for f in fields
    )
    return goes_on and is_known and not detect.is_text(head)


def _plain(stream: IO[bytes]) -> IO[bytes]:
    """From its start, with any compression undone."""
    head = _start(stream, tarfile.BLOCKSIZE)
    if head[_TAR_MAGIC] == b"ustar" or head[:2] not in _COMPRESSIONS:
        return stream
    plain: IO[bytes] = _COMPRESSIONS[head[:2]](stream)
    return plain


def _start(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves the files to its parent.
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _damage_explained(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            place = f"cannot unpack {name} into {tempfile.gettempdir()}: {error.strerror}"
            advice = "free some space, or set TMPDIR to another folder"
            raise PbconvError(printable(f"{place}; {advice}")) from None
        advice = "if it is cut short or damaged, download it again"
        raise PbconvError(printable(f"cannot unpack {name}: {error}; {advice}")) from None
