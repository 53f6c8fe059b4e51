"""pbconv convert"""

from __future__ import annotations

import os
import sys

import click

from pbconv.cli.options import PATH, Command, limit_options
from pbconv.cli.output import note
from pbconv.cli.targets import graph_format, write_as
from pbconv.formats import defaults
from pbconv.formats.readable import spell_out_constants
from pbconv.formats.reading import read_document
from pbconv.formats.targets import format_of
from pbconv.formats.weightless import remove_weights
from pbconv.formats.writing import write_spliced

_STDIN = 0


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
@click.option("--readable", is_flag=True, help="Write small constants as numbers, not as bytes.")
@click.option(
    "--no-weights",
    is_flag=True,
    help="Make each large constant a placeholder, to read, draw or review the graph.",
)
@click.option(
    "--signature",
    metavar="NAME",
    help="The MLIR function to read as the graph, or the signature to write as MLIR.",
)
@limit_options
def command(
    source: str,
    target: str,
    to: str | None,
    normalize: bool,
    strip_defaults: bool,
    readable: bool,
    no_weights: bool,
    signature: str | None,
) -> None:
    """Convert a graph between text, binary and MLIR.

    A MetaGraphDef or SavedModel stays one. The graph need not be valid. `-` is stdin or stdout.
    From text to text, comments and layout stay.

    \b
    Examples:
      pbconv convert model.pbtxt model.pb
      pbconv convert model.pb - --no-weights | less
      pbconv convert new.pb old.pb --strip-defaults
    """
    # Of a SavedModel, this command makes one.
    is_saved_model = not to and format_of(target) == "saved-model"
    if not (to := "pb" if is_saved_model else to or graph_format(target)):
        raise click.UsageError(
            f"cannot tell the format from the name {target!r}; "
            "end it in .pb, .pbtxt or .mlir, or use --to"
        )
    if normalize and strip_defaults:
        raise click.UsageError("--normalize and --strip-defaults undo each other; choose one")
    if to == "mlir" and (normalize or strip_defaults or readable or no_weights):
        raise click.UsageError(
            "--normalize, --strip-defaults, --readable and --no-weights are for pb and pbtxt, "
            "not mlir"
        )
    if to == "pb" and target == "-" and sys.stdout.isatty():
        raise click.UsageError("stdout is a terminal; redirect it, or use --to pbtxt")
    if to == "mlir":
        write_as(to, source, target, signature)
        return
    document = read_document(source, function=signature)
    read = _STDIN if source == "-" else document.path or source
    if no_weights and os.path.exists(target) and os.path.samefile(read, target):
        raise click.UsageError("--no-weights would delete the weights of IN; name another OUT")
    if signature is not None and not document.mlir:
        raise click.UsageError(
            "--signature is for MLIR; to extract a signature, use `pbconv freeze`"
        )
    if is_saved_model and document.kind != "SavedModel":
        graph_format(target)
    is_spliced = to == "pbtxt" and document.is_text_format
    changed = read_document(document.message) if is_spliced else document
    for graph_def in changed.graphs():
        if normalize:
            defaults.add_defaults(graph_def)
        if strip_defaults:
            defaults.strip_defaults(graph_def)
        if readable:
            spell_out_constants(graph_def)
        if no_weights:
            remove_weights(graph_def)
    if not is_spliced:
        write_as(to, changed.message, target)
        return
    for loss in write_spliced(changed.message, target, document):
        note(f"warning: {loss}")
