"""The files that go with a model. None may lie outside its folder."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from pbconv.base import limits
from pbconv.base.errors import PbconvError, printable
from pbconv.formats.files import read_bytes
from pbconv.formats.overwriting import protect


@dataclass(frozen=True)
class Fence:
    """Where the links among a model's files may lead: under `folders`, or anywhere if open."""

    folders: tuple[Path, ...]
    is_open: bool = False

    @classmethod
    def around(cls, file: Path) -> Fence:
        """The folder of a model's main file and, if that is a link, the one that really has it."""
        return cls((_real(file.parent), _real(file).parent), limits.current().follow_links)

    def file(self, path: Path) -> Path:
        """`path` with its links followed, if that is a plain file within the fence."""
        real = _real(path)
        if not self.is_open and not any(map(real.is_relative_to, self.folders)):
            raise PbconvError(
                printable(f"{path} leads out of {self.folders[0]}, ")
                + "and a model may use no file elsewhere; if you trust the link, give "
                "--follow-links or Limits(follow_links=True)"
            )
        if not os.path.isfile(real):
            fault = "is not a plain file" if os.path.exists(real) else "is missing"
            advice = "copy the model again, with all its files"
            raise PbconvError(printable(f"{path} {fault}; {advice}"))
        protect(real, is_companion=True)
        return real


def _real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError:
        raise PbconvError(printable(f"{path} is not a file's name")) from None


def named_within(folder: Path, name: str) -> Path:
    """The path that a model means by `name`, which must not spell a way out of `folder`."""
    path = folder / name
    if not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder)):
        raise PbconvError(printable(f"a model may read only the files in {folder}, not {path}"))
    return path


@dataclass(frozen=True)
class AssetFolder:
    """The `assets` of the SavedModel in `model_folder`, which is an absolute path."""

    model_folder: Path
    fence: Fence

    def path_of(self, filename: str) -> bytes:
        """What the graph is told of an asset."""
        return os.fsencode(self.model_folder / "assets" / filename)

    def read(self, path: bytes) -> bytes:
        # An asset that is not fed its path has just its name.
        file = named_within(self.model_folder / "assets", os.fsdecode(path))
        return read_bytes(self.fence.file(file))
