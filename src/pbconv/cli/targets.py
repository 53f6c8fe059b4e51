"""Writing the graph that a command made, in the format that OUT asks for."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from pbconv.cli.output import note, progress
from pbconv.formats import writing
from pbconv.formats.files import atomic_write
from pbconv.formats.targets import EXPORTED, format_of

_FOREIGN_SUFFIXES = (".h5", ".keras", ".json")


def graph_format(target: str) -> str | None:
    """Which of "pb", "pbtxt" and "mlir" a name asks for. It must not ask for something else."""
    to = format_of(target)
    if to in EXPORTED:
        raise click.BadParameter(
            f"this command writes a graph as .pb, .pbtxt or .mlir; "
            f"for {to}, use `pbconv export MODEL {target}`",
            param_hint="OUT",
        )
    if target.lower().endswith(_FOREIGN_SUFFIXES):
        suffix = target[target.rindex(".") :]
        raise click.BadParameter(
            f"pbconv writes .pb, .pbtxt or .mlir, not {suffix}", param_hint="OUT"
        )
    return to


def write_as(to: str, source: Any, target: str, signature: str | None = None) -> None:
    """`source` is a message, or for MLIR whatever `load` takes."""
    if to == "mlir":
        _write_mlir(source, target, signature)
    elif to == "pb":
        writing.write_binary(source, target)
    elif target == "-":  # A bar would get mixed up with the text.
        _warn(writing.write_text(source, target))
    else:
        _warn(writing.write_text(source, target, partial(progress, label="Writing")))


def _write_mlir(source: Any, target: str, signature: str | None) -> None:
    from pbconv.exporters.mlir.tf_dialect import to_mlir
    from pbconv.loading.opening import open_model

    text = to_mlir(open_model(source, signature=signature))
    with atomic_write(target) as stream:
        stream.write(text.encode())


def _warn(losses: list[str]) -> None:
    for loss in losses:
        note(f"warning: {loss}")
