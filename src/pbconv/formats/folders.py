"""The files that go with a model. None may lie outside its folder."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.files import read_bytes


def file_inside(folder: Path, path: Path) -> Path:
    """`path` with its links followed, if that is a plain file in `folder`."""
    try:
        real = Path(os.path.realpath(path))
    except ValueError:
        raise PbconvError(printable(f"{path} is not a file's name")) from None
    if not real.is_relative_to(os.path.realpath(folder)):
        raise PbconvError(
            printable(f"{path} leads out of {folder}, and a model may use no file elsewhere; ")
            + "if that is a link that you trust, put a copy of the file in its place"
        )
    if not os.path.isfile(real):
        fault = "is not a plain file" if os.path.exists(real) else "is missing"
        raise PbconvError(printable(f"{path} {fault}; copy the model again, with all its files"))
    return real


@dataclass(frozen=True)
class AssetFolder:
    """The `assets` of the SavedModel in `model_folder`, which is an absolute path."""

    model_folder: Path

    def path_of(self, filename: str) -> bytes:
        """What the graph is told of an asset."""
        return os.fsencode(self.model_folder / "assets" / filename)

    def read(self, path: bytes) -> bytes:
        assets = self.model_folder / "assets"
        # An asset that is not fed its path has just its name.
        file = assets / os.fsdecode(path)
        if not Path(os.path.normpath(file)).is_relative_to(assets):
            raise PbconvError(printable(f"a model may read only the files in {assets}, not {file}"))
        file_inside(assets, file)
        return read_bytes(file_inside(self.model_folder, file))
