"""Finding a checkpoint from any of the ways in which people name one."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path, PurePath, PureWindowsPath
from typing import TYPE_CHECKING

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.detect import decoded, is_table
from pbconv.formats.files import PathLike, read_bytes
from pbconv.formats.folders import Fence

if TYPE_CHECKING:
    from pbconv.formats.checkpoint.store import Store

_SHARD = r"-[\d?]{5}-of-\d{5}"
_SUFFIX = re.compile(rf"(\.index|\.meta(\.gz)?|(\.data)?{_SHARD})$")
_MOST_PARTS = 64


def checkpoint_prefix(named: PathLike) -> Path:
    """From a prefix, one of the files, a SavedModel, or a folder with a `checkpoint` file."""
    path = Path(named)
    if os.path.lexists(f"{path}.index"):
        return path
    if path.name == "checkpoint" and os.path.isfile(path) and not is_table(path):
        path = path.parent
    if not os.path.isdir(path):
        return without_suffix(path)
    for prefix in (path / "variables" / "variables", path / "variables"):
        if main_file(prefix):
            return prefix
    if os.path.isfile(path / "checkpoint") and not is_table(path / "checkpoint"):
        return _latest(path / "checkpoint")
    prefixes = prefixes_in(path) or sorted(map(without_suffix, path.glob("*.meta")))
    if len(prefixes) != 1:
        names = [prefix.name for prefix in prefixes[:10]]
        what = f"several checkpoints; name one of {names}" if names else "no checkpoint"
        raise PbconvError(printable(f"{path} holds {what}"))
    return prefixes[0]


def without_suffix(path: Path) -> Path:
    return Path(_SUFFIX.sub("", str(path)))


def prefixes_in(folder: Path) -> list[Path]:
    return sorted({without_suffix(path) for path in folder.glob("*") if _lists_tensors(path)})


def _lists_tensors(path: Path) -> bool:
    return path.suffix == ".index" or is_table(path)


def main_file(prefix: Path) -> Path | None:
    """The index of the checkpoint at `prefix`, or the first file of a V1 checkpoint."""
    if os.path.lexists(index := Path(f"{prefix}.index")):
        return index
    return next(iter(_v1_files(prefix)), None)


def _v1_files(prefix: Path) -> list[Path]:
    if is_table(prefix):
        return [prefix]
    if "\0" in str(prefix):
        return []
    return sorted(map(Path, glob.glob(f"{glob.escape(str(prefix))}-?????-of-?????")))


def why_missing(prefix: Path) -> str:
    """Why there is no checkpoint to read at `prefix`, or nothing if there is one."""
    if main_file(prefix):
        return ""
    return printable(f"{prefix}.index is missing. Put it back, or name another with --checkpoint")


def open_checkpoint(prefix: Path, fence: Fence) -> Store:
    if not os.path.lexists(f"{prefix}.index") and (files := _v1_files(prefix)):
        from pbconv.formats.checkpoint.v1 import V1Checkpoint

        return V1Checkpoint(prefix, files, fence)
    from pbconv.formats.checkpoint.bundle import Bundle

    return Bundle(prefix, fence)


def _latest(state_file: Path) -> Path:
    """The checkpoint that the file names. It never lies outside the file's folder."""
    folder = state_file.parent
    stored = PureWindowsPath(_SUFFIX.sub("", _stored_path(state_file)))  # Takes either slash.
    if stored.name in ("", "..") or "\0" in str(stored):
        raise PbconvError(printable(f"{state_file} names no checkpoint; give the .index file"))
    parts = _plain_end(stored)
    if len(parts) == len(stored.parts):
        # Some savers wrote the path from their working directory, the folder's name included.
        starts = [0, *(at + 1 for at, part in enumerate(parts[:-1]) if part == _name_of(folder))]
    else:
        # It is a path on the machine that trained, so the longest end of it that is here counts.
        starts = list(range(len(parts)))
    choices = [folder.joinpath(*parts[start:]) for start in starts]
    present = [path for path in choices if main_file(path) or os.path.lexists(f"{path}.meta")]
    if present:
        return present[0]
    if len(stored.parts) == 1:
        return choices[0]
    advice = "name a .meta or .index file instead"
    raise PbconvError(
        printable(f"{state_file} names {stored.as_posix()}, which is not there; {advice}")
    )


def _name_of(folder: Path) -> str:
    return os.path.basename(os.path.abspath(folder))


def _plain_end(path: PurePath) -> list[str]:
    """The last parts of `path`, as far back as they are names."""
    parts: list[str] = []
    for part in reversed(path.parts[-_MOST_PARTS:]):
        if part in ("..", path.anchor) or PurePath(part).anchor:
            break
        parts.insert(0, part)
    return parts


def _stored_path(state_file: Path) -> str:
    from google.protobuf import text_format

    from pbconv.proto.checkpoint_pb2 import CheckpointState

    data, state = read_bytes(state_file), CheckpointState()
    try:
        text_format.Merge(decoded(data), state)  # As in TensorFlow, the last of a field counts.
    except (text_format.ParseError, ValueError, RecursionError):
        return ""
    return state.model_checkpoint_path
