"""Writing a file that has others beside it: all of them, or none."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.files import PathLike, draft_in, os_errors_explained
from pbconv.formats.overwriting import check_replaceable


@contextmanager
def draft_folder(path: PathLike) -> Iterator[Path]:
    """Give a path of the same name in a new folder, whose files move to `path` if all is well."""
    target = Path(os.path.realpath(path))
    check_replaceable(path)
    with _new_folder(target.parent, path) as folder:
        yield (draft := folder / target.name)
        # The main file comes last, so that it never names a file that is not there yet.
        files = sorted(folder.iterdir(), key=draft.__eq__)
        moves = {file: target.with_name(file.name) for file in files}
        for moved in moves.values():
            if os.path.lexists(moved) and not target.exists():  # So no earlier export wrote it.
                message = f"writing {path} would also replace {moved}; choose another name"
                raise PbconvError(printable(message))
        _move(moves, path)


@contextmanager
def draft_contents(path: PathLike) -> Iterator[Path]:
    """Give a new folder, whose files move into the folder `path` if all is well."""
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not os.path.isdir(target):
        raise PbconvError(printable(f"cannot write the folder {path}: a file has that name"))
    with _new_folder(next(filter(os.path.exists, (target, *target.parents))), path) as draft:
        yield draft
        files = filter(Path.is_file, sorted(draft.rglob("*")))
        _move({file: target / file.relative_to(draft) for file in files}, path)


@contextmanager
def _new_folder(parent: Path, path: PathLike) -> Iterator[Path]:
    """Not `tempfile`'s: those are private, and on Windows so are the files that leave them."""
    folder = draft_in(parent)
    try:
        with os_errors_explained("write", path):
            folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move(moves: Mapping[Path, Path], path: PathLike) -> None:
    for moved in moves.values():
        check_replaceable(moved)
    with os_errors_explained("write", path):
        for file, moved in moves.items():
            moved.parent.mkdir(parents=True, exist_ok=True)
            os.replace(file, moved)
