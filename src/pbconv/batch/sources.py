"""The files that a path, a folder or a pattern stands for, and what kind each is."""

from __future__ import annotations

import glob
import gzip
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import counted, natural_key
from pbconv.data.images import IMAGE_SUFFIXES
from pbconv.formats.files import os_errors_explained, read_head
from pbconv.formats.records import HEADER_BYTES, record_size

_SUFFIXES = {
    "CSV": (".csv", ".tsv"),
    "JSON Lines": (".jsonl", ".ndjson"),
    "Parquet": (".parquet", ".pq"),
    "TFRecord": (".tfrecord", ".tfrecords", ".tfrec", ".record"),
    "NumPy": (".npy", ".npz"),
    "image": IMAGE_SUFFIXES,
    "audio": (".wav", ".flac", ".mp3", ".ogg"),
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
# A folder's own notes and settings have these, so they count only if they are asked for.
_IF_NAMED = {".txt": "CSV", ".json": "JSON Lines"}
_SHARD = re.compile(r"-\d+-of-\d+$")
_GZIP = b"\x1f\x8b"
MEDIA = ("image", "audio")


class File(NamedTuple):
    name: str
    """As it is shown."""
    path: str
    """Absolute, for another process."""
    kind: str

    @property
    def suffix(self) -> str:
        return _suffix(self.name)


def _suffix(name: str) -> str:
    return Path(_SHARD.sub("", name.lower().removesuffix(".gz"))).suffix


def find_files(sources: Sequence[str], is_output: Callable[[str], bool]) -> list[File]:
    """In natural order. What an earlier run wrote among them is left out."""
    files = []
    for source in map(os.path.expanduser, sources):
        if os.path.isfile(source):
            files.append(_named_file(source, is_output))
            continue
        is_folder = os.path.isdir(source)
        pattern = os.path.join(glob.escape(source), "**") if is_folder else source
        names = sorted(glob.glob(pattern, recursive=True), key=natural_key)
        if not names:
            raise PbconvError(printable(f"there is no file or folder {source}"))
        if is_folder and is_output(os.path.join(source, "any.png")):
            raise _replacing(source)
        kinds = {
            name: _kind_of(name, is_named=not is_folder and not source.endswith("*"))
            for name in names
            if os.path.isfile(name) and not is_output(name)
        }
        found = [File(name, os.path.abspath(name), kind) for name, kind in kinds.items() if kind]
        if not found:
            raise PbconvError(printable(f"{source} has no data files; {_known_kinds()}"))
        files += found
    counts = Counter(file.kind for file in files)
    if len(counts) > 1 and counts.keys() & MEDIA:
        listed = " and ".join(counted(count, f"{kind} file") for kind, count in counts.items())
        hint = f"choose one kind with a pattern, such as 'FOLDER/*{files[-1].suffix}'"
        raise PbconvError(printable(f"{', '.join(sources)} has {listed}; {hint}"))
    return files


def _named_file(name: str, is_output: Callable[[str], bool]) -> File:
    if is_output(name):
        raise _replacing(name)
    if not (kind := _kind_of(name, is_named=True)):
        raise PbconvError(printable(f"cannot tell what {name} holds; {_known_kinds()}"))
    return File(name, os.path.abspath(name), kind)


def _replacing(name: str) -> PbconvError:
    return PbconvError(printable(f"the results would replace {name}; save them elsewhere"))


def _known_kinds() -> str:
    return f"--each reads {', '.join(suffixes[0] for suffixes in _SUFFIXES.values())} and their kin"


def _kind_of(name: str, is_named: bool) -> str | None:
    suffix = _suffix(name)
    if kind := _KINDS.get(suffix) or (_IF_NAMED.get(suffix) if is_named else None):
        return kind
    if ".tfevents." in name:
        return None
    try:  # Records often have no suffix.
        with opened(File(name, name, "")) as (stream, _):
            return None if record_size(stream.read(HEADER_BYTES)) is None else "TFRecord"
    except PbconvError:
        return None


@contextmanager
def opened(file: File) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """Its bytes, unzipped, and a function that tells what share of the file has been read."""
    with os_errors_explained("read", file.name), open(file.path, "rb") as raw:
        size = os.path.getsize(file.path) or 1
        head = read_head(file.path, HEADER_BYTES)
        is_zipped = head.startswith(_GZIP) and record_size(head) is None
        stream = cast("IO[bytes]", gzip.GzipFile(fileobj=raw)) if is_zipped else raw
        try:
            yield stream, lambda: min(raw.tell() / size, 1)
        except (EOFError, zlib.error) as error:
            raise PbconvError(printable(f"{file.name} is damaged: {error}")) from None
