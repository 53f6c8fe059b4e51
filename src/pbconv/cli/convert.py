"""`pbconv convert`."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

import click

from pbconv.cli.options import PATH, Command, limit_options
from pbconv.cli.output import note, progress
from pbconv.formats import defaults, writing
from pbconv.formats.files import atomic_write
from pbconv.formats.reading import read_document

_BY_SUFFIX = {".pb": "pb", ".binpb": "pb", ".graphdef": "pb", ".meta": "pb", ".mlir": "mlir"}


@click.command("convert", cls=Command)
@click.argument("source", metavar="IN", type=PATH)
@click.argument("target", metavar="OUT", type=PATH)
@click.option(
    "--to",
    type=click.Choice(["pb", "pbtxt", "mlir"]),
    help="The format to write. Default: by OUT's suffix, and pbtxt for stdout.",
)
@click.option("--normalize", is_flag=True, help="Write out the attrs that are left to defaults.")
@click.option(
    "--strip-defaults",
    is_flag=True,
    help="Leave out attrs that have their default, so that an older TensorFlow can load the graph.",
)
@limit_options
def command(
    source: str, target: str, to: str | None, normalize: bool, strip_defaults: bool
) -> None:
    """Convert a graph between text and binary.

    A MetaGraphDef or SavedModel stays one. The graph need not be valid. `-` is stdin or stdout.

    \b
    Examples:
      pbconv convert model.pbtxt model.pb
      pbconv convert model.pb - | less
      pbconv convert new.pb old.pb --strip-defaults
    """
    to = to or _format_of(target)
    if normalize and strip_defaults:
        raise click.UsageError("--normalize and --strip-defaults undo each other; choose one")
    if to == "mlir" and (normalize or strip_defaults):
        raise click.UsageError("--normalize and --strip-defaults are for pb and pbtxt, not mlir")
    if to == "pb" and target == "-" and sys.stdout.isatty():
        raise click.UsageError("stdout is a terminal; redirect it, or use --to pbtxt")
    if to == "mlir":
        _write_mlir(source, target)
        return
    document = read_document(source)
    for graph_def in document.graphs():
        if normalize:
            defaults.add_defaults(graph_def)
        if strip_defaults:
            defaults.strip_defaults(graph_def)
    if to == "pb":
        writing.write_binary(document.message, target)
    elif target == "-":  # A bar would get mixed up with the text.
        _warn(writing.write_text(document.message, target))
    else:
        _warn(writing.write_text(document.message, target, partial(progress, label="Writing")))


def _format_of(target: str) -> str:
    to = "pbtxt" if writing.names_text(target) else _BY_SUFFIX.get(Path(target).suffix.lower())
    if not to:
        raise click.UsageError(
            f"cannot tell the format from the name {target!r}; "
            "end it in .pb, .pbtxt or .mlir, or use --to"
        )
    return to


def _write_mlir(source: str, target: str) -> None:
    from pbconv.loading import open_model
    from pbconv.report.mlir import to_mlir

    text = to_mlir(open_model(source))
    with atomic_write(target) as stream:
        stream.write(text.encode())


def _warn(losses: list[str]) -> None:
    for loss in losses:
        note(f"warning: {loss}")
