"""Writing a file that has others beside it: all of them, or none."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.files import PathLike, os_errors_explained


@contextmanager
def draft_folder(path: PathLike) -> Iterator[Path]:
    """Give a path of the same name in a new folder, whose files move to `path` if all is well."""
    target = Path(os.path.realpath(path))
    with os_errors_explained("write", path):
        folder = tempfile.TemporaryDirectory(prefix=".pbconv-", dir=target.parent)
    with folder:
        draft = Path(folder.name, target.name)
        yield draft
        with os_errors_explained("write", path):
            # The main file comes last, so that it never names a file that is not there yet.
            for file in sorted(draft.parent.iterdir(), key=draft.__eq__):
                os.replace(file, target.with_name(file.name))


@contextmanager
def draft_contents(path: PathLike) -> Iterator[Path]:
    """Give a new folder, whose files move into the folder `path` if all is well."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_dir():
        raise PbconvError(printable(f"cannot write the folder {path}: a file has that name"))
    with os_errors_explained("write", path):
        beside = next(place for place in (target, *target.parents) if place.exists())
        folder = tempfile.TemporaryDirectory(prefix=".pbconv-", dir=beside)
    with folder:
        yield (draft := Path(folder.name))
        with os_errors_explained("write", path):
            for file in filter(Path.is_file, sorted(draft.rglob("*"))):
                moved = target / file.relative_to(draft)
                moved.parent.mkdir(parents=True, exist_ok=True)
                os.replace(file, moved)
