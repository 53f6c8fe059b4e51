"""Writing the graph that a command made, in the format that OUT asks for."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from pbconv.cli.output import note, progress
from pbconv.formats import writing
from pbconv.formats.files import atomic_write

_BY_SUFFIX = {".pb": "pb", ".binpb": "pb", ".graphdef": "pb", ".meta": "pb", ".mlir": "mlir"}


def format_of(target: str) -> str | None:
    return "pbtxt" if writing.names_text(target) else _BY_SUFFIX.get(Path(target).suffix.lower())


def write_as(to: str, source: Any, target: str) -> None:
    """`source` is a message, or for MLIR whatever `load` takes."""
    if to == "mlir":
        _write_mlir(source, target)
    elif to == "pb":
        writing.write_binary(source, target)
    elif target == "-":  # A bar would get mixed up with the text.
        _warn(writing.write_text(source, target))
    else:
        _warn(writing.write_text(source, target, partial(progress, label="Writing")))


def _write_mlir(source: Any, target: str) -> None:
    from pbconv.export.mlir.tf_dialect import to_mlir
    from pbconv.loading.opening import open_model

    text = to_mlir(open_model(source))
    with atomic_write(target) as stream:
        stream.write(text.encode())


def _warn(losses: list[str]) -> None:
    for loss in losses:
        note(f"warning: {loss}")
