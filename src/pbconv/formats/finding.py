"""Which model is meant by a folder, an archive, a path into an archive, or a checkpoint's name."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged
from pbconv.formats import detect, foreign
from pbconv.formats.checkpoint import locating
from pbconv.formats.files import os_errors_explained, read_head

if TYPE_CHECKING:
    from pbconv.formats.archives import Unpacked

_GRAPH_SUFFIXES = (".pb", ".binpb", ".graphdef", ".meta", ".mlir")
_TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".prototxt", ".textproto", ".txtpb")
_NOT_GRAPHS = ("fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb")
_MOST_FOLDERS = 1000
_MOST_LISTED = 20


@dataclass(frozen=True)
class Found:
    path: Path
    """The graph's file, or the prefix of a checkpoint that has no graph."""
    name: str
    is_checkpoint: bool = False
    unpacked: Unpacked | None = None


@dataclass(frozen=True)
class _Place:
    """A path on the disk, and what the user calls it. They differ within an archive."""

    path: Path
    name: str
    unpacked: Unpacked | None = None

    def found(self, path: Path, is_checkpoint: bool = False) -> Found:
        return Found(path, self.name_of(path), is_checkpoint, self.unpacked)

    def name_of(self, path: Path) -> str:
        if path == self.path:
            return self.name
        return os.path.normpath(os.path.join(self.name, os.path.relpath(path, self.path)))


def find_model(path: Path, name: str) -> Found:
    inner, unpacked = through_archive(path)
    if unpacked and inner == unpacked.folder:
        return _only_model(_Place(inner, name, unpacked), read_head(path, detect.HEAD))
    return _model_at(_Place(inner, name, unpacked))


def find_in_archive(stream: IO[bytes], name: str) -> Found:
    from pbconv.formats.archives import Unpacked

    head = stream.read(detect.HEAD)
    unpacked = Unpacked(stream, name)
    return _only_model(_Place(unpacked.folder, name, unpacked), head)


def find_checkpoint(path: Path) -> tuple[Path, Unpacked | None]:
    """The prefix of the checkpoint that `path` names, and what keeps its files."""
    inner, unpacked = through_archive(path)
    if not unpacked or inner != unpacked.folder:
        return locating.checkpoint_prefix(inner), unpacked
    prefixes = _checkpoints(_folders(inner))
    if not prefixes:
        raise PbconvError(printable(f"{path} holds no checkpoint"))
    return _the_one(prefixes, _Place(inner, str(path)), "checkpoints"), unpacked


def through_archive(path: Path) -> tuple[Path, Unpacked | None]:
    """Where `path` is once the archive that it names or leads into, if any, is unpacked."""
    archive = next(filter(os.path.exists, (path, *path.parents)), path)
    if not detect.is_packed(read_head(archive, detect.HEAD)):
        return path, None
    from pbconv.formats.archives import Unpacked, is_archive

    with os_errors_explained("read", archive), open(archive, "rb") as stream:
        if not is_archive(stream, str(archive)):
            return path, None
        unpacked = Unpacked(stream, str(archive))
    return unpacked.folder / path.relative_to(archive), unpacked


def _model_at(place: _Place) -> Found:
    path = place.path
    if os.path.isdir(path):
        if file := _saved_model(path):
            return place.found(file)
        if not os.path.isfile(path / "checkpoint"):
            metas = [file for file in _files(path) if file.suffix == ".meta"]
            if not metas:
                return _only_model(place)
            meta = _the_one(metas, place, "checkpoints")
            return place.found(meta)
    elif os.path.isfile(path) and not detect.may_be_checkpoint(path):
        return place.found(path)
    prefix = locating.checkpoint_prefix(path)
    if os.path.lexists(meta := Path(f"{prefix}.meta")):
        return place.found(meta)
    if os.path.isdir(path) and _models(_folders(path)):
        return _only_model(place)
    if locating.main_file(prefix):
        return place.found(prefix, is_checkpoint=True)
    if os.path.isdir(path) or path.name == "checkpoint":
        raise PbconvError(locating.why_missing(prefix))
    if place.unpacked and not os.path.exists(path):
        there = _contents(place.unpacked.folder)
        raise PbconvError(printable(f"{place.name} is not in the archive, which has {there}"))
    return place.found(path)


def _only_model(place: _Place, head: bytes = b"") -> Found:
    """`head` is the start of the archive, if the place is one."""
    folders = _folders(place.path)
    if models := _models(folders):
        model = _the_one(models, place, "models")
        file = _saved_model(model) or model
        return place.found(file)
    if prefixes := _checkpoints(folders):
        prefix = _the_one(prefixes, place, "checkpoints")
        return place.found(prefix, is_checkpoint=True)
    if what := foreign.file_type(head):
        raise PbconvError(printable(f"{place.name} is {what}"))
    kind = "an archive" if head else "a folder"
    raise PbconvError(
        printable(
            f"{place.name} is {kind} without a saved_model.pb, a graph file or a checkpoint; "
            f"it has {_contents(place.path)}"
        )
    )


def _the_one(paths: list[Path], place: _Place, plural: str) -> Path:
    if len(paths) == 1:
        return paths[0]
    lines = [printable(f"{place.name} holds {len(paths)} {plural}; name one by its path:")]
    lines += [printable(place.name_of(path)) for path in paths[:_MOST_LISTED]]
    if len(paths) > _MOST_LISTED:
        lines.append("...")
    raise PbconvError("\n  ".join(lines))


def _contents(folder: Path) -> str:
    files = [file for inner in _folders(folder) for file in _files(inner)]
    return abridged([file.relative_to(folder).as_posix() for file in files], 10) or "no files"


def _saved_model(folder: Path) -> Path | None:
    """Its graph file. TensorFlow Serving's base folder stands for its highest version."""
    if file := _saved_model_file(folder):
        return file
    versions = [path for path in _entries(folder) if path.name.isdecimal()]
    versions.sort(key=lambda path: int(path.name), reverse=True)
    return next(filter(None, map(_saved_model_file, versions)), None)


def _saved_model_file(folder: Path) -> Path | None:
    return next(filter(os.path.exists, map(folder.joinpath, detect.SAVED_MODEL_FILES)), None)


def _entries(folder: Path) -> list[Path]:
    """Less what is hidden, and what macOS adds to an archive."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [folder / name for name in names if not name.startswith((".", "__MACOSX"))]


def _files(folder: Path) -> list[Path]:
    return list(filter(os.path.isfile, _entries(folder)))


def _folders(top: Path) -> list[Path]:
    """`top` and the folders under it, nearest first. None is a link, or within a SavedModel."""
    folders = [top]
    for folder in folders:
        if len(folders) < _MOST_FOLDERS and not _saved_model(folder):
            inner = filter(os.path.isdir, _entries(folder))
            folders += [path for path in inner if not os.path.islink(path)]
    return folders[:_MOST_FOLDERS]


def _models(folders: list[Path]) -> list[Path]:
    """Logs count only where there is nothing better."""
    models = []
    for folder in folders:
        models += [folder] if _saved_model(folder) else _graph_files(folder)
    return models or list(filter(None, map(_latest_log, folders)))


def _graph_files(folder: Path) -> list[Path]:
    graphs = list(filter(_is_graph_file, _files(folder)))
    metas = [file for file in graphs if file.suffix == ".meta"]
    if len(metas) > 1 and os.path.isfile(folder / "checkpoint"):
        latest = Path(f"{locating.checkpoint_prefix(folder)}.meta")
        return [file for file in graphs if file == latest or file not in metas]
    return graphs


def _is_graph_file(file: Path) -> bool:
    if file.suffix == ".json":
        return detect.is_tfjs(read_head(file, detect.HEAD))
    if file.suffix not in _TEXT_SUFFIXES:
        return (
            file.name.removesuffix(".gz").endswith(_GRAPH_SUFFIXES) and file.name not in _NOT_GRAPHS
        )
    try:
        return not foreign.config_type(detect.as_utf8(read_head(file, detect.HEAD)))
    except UnicodeDecodeError:
        return True


def _latest_log(folder: Path) -> Path | None:
    """The last event file that has a graph. Their names start with the time."""
    for file in reversed(_files(folder)):
        if "tfevents" in file.name and detect.is_event_log(read_head(file, detect.HEAD)):
            from pbconv.formats.events import last_graph

            with os_errors_explained("read", file), open(file, "rb") as stream:
                if last_graph(stream, str(file)):
                    return file
    return None


def _checkpoints(folders: list[Path]) -> list[Path]:
    prefixes = []
    for folder in folders:
        here = locating.prefixes_in(folder)
        if _saved_model_file(folder) or (here and os.path.isfile(folder / "checkpoint")):
            here = [locating.checkpoint_prefix(folder)]
        prefixes += here
    return list(dict.fromkeys(prefixes))
