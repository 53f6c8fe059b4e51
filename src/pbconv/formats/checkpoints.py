"""Finding a checkpoint from any of the ways in which people name one."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.detect import TABLE_MAGIC
from pbconv.formats.files import PathLike, read_bytes
from pbconv.formats.folders import file_inside

_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")


def checkpoint_prefix(named: PathLike) -> Path:
    """From a prefix, one of the files, a SavedModel, or a folder with a `checkpoint` file."""
    path = Path(named)
    if os.path.lexists(f"{path}.index"):
        return path
    if path.name == "checkpoint" and os.path.isfile(path):
        path = path.parent
    if not os.path.isdir(path):
        return Path(_SUFFIX.sub("", str(path)))
    for prefix in (path / "variables" / "variables", path / "variables"):
        if os.path.lexists(f"{prefix}.index"):
            return prefix
    if os.path.lexists(path / "checkpoint"):
        return path / _latest(file_inside(path, path / "checkpoint"))
    indexes = sorted(found.stem for found in [*path.glob("*.index")] or path.glob("*.meta"))
    if len(indexes) != 1:
        what = f"several checkpoints; name one of {indexes[:10]}" if indexes else "no checkpoint"
        raise PbconvError(printable(f"{path} holds {what}"))
    return path / indexes[0]


def _latest(state_file: Path) -> str:
    """The stored path is often one on the machine that trained, so only its last part counts."""
    from google.protobuf import text_format

    from pbconv.proto.checkpoint_pb2 import CheckpointState

    try:
        state = text_format.Parse(read_bytes(state_file), CheckpointState())
    except (text_format.ParseError, ValueError):
        state = CheckpointState()
    name = re.split(r"[/\\]", state.model_checkpoint_path)[-1]
    if name in ("", ".", "..") or "\0" in name:
        raise PbconvError(printable(f"{state_file} names no checkpoint; give the .index file"))
    return name


def why_missing(prefix: Path) -> str:
    """Why there is no checkpoint to read at `prefix`, or nothing if there is one."""
    if os.path.lexists(f"{prefix}.index"):
        return ""
    shards = prefix.parent.glob("*-00000-of-?????")
    if _is_table(prefix) or any(path.name[:-15] == prefix.name for path in shards):
        return printable(
            f"{prefix} is a V1 checkpoint, from before TensorFlow 0.12, which pbconv cannot read. "
            "Restore it in TensorFlow and save it again with tf.compat.v1.train.Saver"
        )
    return printable(f"{prefix}.index is missing. Put it back, or name another with --checkpoint")


def _is_table(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            file.seek(-len(TABLE_MAGIC), os.SEEK_END)
            return file.read() == TABLE_MAGIC
    except OSError:
        return False
