"""The files that a path, a folder or a pattern stands for, and what kind each is."""

from __future__ import annotations

import glob
import gzip
import io
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, AnyStr, NamedTuple, cast
from urllib.parse import unquote

from pbconv.base import limits
from pbconv.base.errors import LimitError, PbconvError, printable
from pbconv.base.phrases import counted, natural_key
from pbconv.data.images import IMAGE_SUFFIXES
from pbconv.formats.files import os_errors_explained, read_head
from pbconv.formats.overwriting import protect
from pbconv.formats.records import HEADER_BYTES, record_size

_SUFFIXES = {
    "CSV": (".csv", ".tsv"),
    "JSON": (".jsonl", ".ndjson"),
    "Parquet": (".parquet", ".pq"),
    "TFRecord": (".tfrecord", ".tfrecords", ".tfrec", ".record"),
    "NumPy": (".npy", ".npz"),
    "image": IMAGE_SUFFIXES,
    "audio": (".wav", ".flac", ".mp3", ".ogg", ".opus", ".aiff", ".aif"),
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
_KNOWN = f"--each reads {', '.join(found[0] for found in _SUFFIXES.values())} and similar files"
# A folder's own notes and settings have these, so they count only if they are asked for.
_IF_NAMED = {".txt": "CSV", ".json": "JSON"}
_SHARD = re.compile(r"-\d+-of-\d+$")
_WORKING_FOLDERS = ("_temporary", "_spark_metadata", "__MACOSX")
_GZIP = b"\x1f\x8b"
MEDIA = ("image", "audio")
SAMPLE_ROWS, SAMPLE_CHARACTERS = 1000, 2**22
"""The start of a file, which shows its columns and how it writes numbers."""

Progress = Callable[[], float]
"""Tells what share of a file has been read."""


class File(NamedTuple):
    name: str
    """As it is shown."""
    path: str
    """Absolute, for another process."""
    kind: str

    @property
    def suffix(self) -> str:
        return Path(_SHARD.sub("", self.name.lower().removesuffix(".gz"))).suffix

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that Hive, Spark and pandas put in the path, as in city=Oslo/part-0.csv."""
        pairs = [
            map(unquote, part.split("=", 1)) for part in Path(self.name).parent.parts if "=" in part
        ]
        return {key: None if x == "__HIVE_DEFAULT_PARTITION__" else x for key, x in pairs}


def find_files(
    sources: Sequence[str],
    left_out: Counter[str],
    results_among: Callable[[Sequence[str]], Container[str]] = lambda _: (),
) -> list[File]:
    """In natural order. What is no data is counted in `left_out`, by the reason.

    results_among: tells which of a folder's files an earlier run of this command wrote.
    """
    files = []
    for source in map(os.path.expanduser, sources):
        is_file, is_folder = os.path.isfile(source), os.path.isdir(source)
        pattern = os.path.join(glob.escape(source), "**") if is_folder else source
        names = [source] if is_file else sorted(_matches(pattern, left_out), key=natural_key)
        if not names and not is_folder:
            raise PbconvError(printable(f"there is no file or folder {source}"))
        own = {os.path.realpath(name) for name in names if not os.path.islink(name)}
        found, results = [], () if is_file else results_among(names)
        for name in names:
            if name in results:
                left_out["results of an earlier run"] += 1
                continue
            protect(name)
            file = File(name, os.path.abspath(name), "")
            if os.path.islink(name) and os.path.realpath(name) in own:
                left_out["links to files that are read anyway"] += 1
            elif kind := _kind_of(file, is_named=not is_folder and not source.endswith("*")):
                found.append(file._replace(kind=kind))
            elif file.suffix in _IF_NAMED:
                left_out[f"{file.suffix} files, read only if SOURCE ends in {file.suffix}"] += 1
            else:
                what = "folders" if os.path.isdir(name) else f"{file.suffix} files".strip()
                left_out[f"{what} that are no known kind of data file"] += 1
        if not found:
            fault = f"cannot tell what {source} holds" if is_file else f"{source} has no data files"
            raise PbconvError(printable(f"{fault}; {_KNOWN}"))
        files += found
    return files


def check_one_kind(files: Sequence[File]) -> None:
    counts = Counter(file.kind for file in files)
    if len(counts) > 1 and counts.keys() & MEDIA:
        listed = " and ".join(counted(count, f"{kind} file") for kind, count in counts.items())
        hint = f"choose one kind with a pattern, such as 'FOLDER/*{files[-1].suffix}'"
        raise PbconvError(printable(f"the data has {listed}; {hint}"))


def _matches(pattern: str, left_out: Counter[str]) -> Iterator[str]:
    """`glob` would follow a link's loop for `**`, and pass over a folder that it cannot read."""
    if not (parts := re.fullmatch(r"(|.*?[/\\])\*\*(?:[/\\](.*))?", pattern)):
        yield from glob.glob(pattern)
        return
    for top in glob.glob(parts[1]) if parts[1] else [""]:
        for folder, files in _walk(top, os.path.realpath(top), set(), left_out):
            if parts[2] not in (None, "", "*"):
                yield from _matches(os.path.join(glob.escape(folder), parts[2]), left_out)
                continue
            shown = [os.path.join(folder, name) for name in files if not name.startswith(".")]
            left_out["hidden files"] += len(files) - len(shown)
            yield from shown


def _walk(
    folder: str, top: str, seen: set[Path], left_out: Counter[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each folder once, with the names of its files."""
    with os_errors_explained("read", folder or "."):
        entries = sorted(os.scandir(folder or "."), key=lambda entry: entry.name)
    yield folder, [entry.name for entry in entries if not os.path.isdir(entry)]
    for entry in filter(os.path.isdir, entries):
        real = Path(os.path.realpath(entry))
        is_loop = entry.is_symlink() and (real.is_relative_to(top) or real in Path(top).parents)
        if entry.name.startswith(".") or entry.name in _WORKING_FOLDERS:
            left_out["hidden or temporary folders"] += 1
        elif is_loop or real in seen:
            left_out["links to folders that would give the same rows again"] += 1
        else:
            seen.add(real)
            yield from _walk(os.path.join(folder, entry.name), top, seen, left_out)


def _kind_of(file: File, is_named: bool) -> str | None:
    if os.path.exists(file.path) and not os.path.isfile(file.path):
        return None
    if kind := _KINDS.get(file.suffix) or (_IF_NAMED.get(file.suffix) if is_named else None):
        return kind
    with suppress(PbconvError), opened(file) as (stream, _):  # Records often have no suffix.
        if ".tfevents." not in file.name and record_size(stream.read(HEADER_BYTES)) is not None:
            return "TFRecord"
    return None


@contextmanager
def opened(file: File) -> Iterator[tuple[IO[bytes], Progress]]:
    """Its bytes, unzipped."""
    with os_errors_explained("read", file.name), open(file.path, "rb") as raw:
        size = os.path.getsize(file.path) or 1
        head = read_head(file.path, HEADER_BYTES)
        is_zipped = head.startswith(_GZIP) and record_size(head) is None
        stream = cast("IO[bytes]", gzip.GzipFile(fileobj=raw)) if is_zipped else raw
        try:
            yield stream, lambda: min(raw.tell() / size, 1)
        except (EOFError, zlib.error) as error:
            raise PbconvError(printable(f"{file.name} is damaged: {error}")) from None


@contextmanager
def opened_as_text(file: File) -> Iterator[tuple[IO[str], Progress]]:
    with opened(file) as (stream, progress):
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        try:
            yield io.TextIOWrapper(stream, encoding, newline=""), progress
        except UnicodeError:
            message = f"{file.name} is not UTF-8 text; save it again as UTF-8"
            raise PbconvError(printable(message)) from None


def longest_row() -> int:
    """In characters. Parsed, a row takes many times its size."""
    most = limits.current().file_bytes
    return max(most // 256, min(most, 2**20))


def too_long(file: File) -> LimitError:
    what = f"{file.name} has a row of more than {longest_row():,} characters"
    hint = "the limit is 1/256 of --max-file-bytes or Limits(file_bytes=...)"
    return LimitError(printable(f"{what}; {hint}"))


def lines_of(text: IO[str], file: File) -> Iterator[str]:
    most, read = longest_row(), text.readline
    while line := read(most + 1):
        if len(line) > most:
            raise too_long(file)
        yield line


def some(rows: Iterator[AnyStr], count: int, characters: int = 2**24) -> list[AnyStr]:
    """The next `count`, or fewer if they are wide."""
    found = []
    for row in islice(rows, count):
        found.append(row)
        if (characters := characters - len(row)) < 0:
            break
    return found
