"""The options and the report of the commands that rewrite a graph."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pbconv.cli.options import PATH, json_option, stacked
from pbconv.cli.output import note, print_json, print_lines
from pbconv.cli.targets import format_of, write_as
from pbconv.report.text import table

if TYPE_CHECKING:
    from pbconv.api.rewriting import Rewritten

_OTHER_FORMATS = (".onnx", ".tflite", ".h5", ".keras", ".json", ".npz")


def _check_target(_context: object, _param: object, path: str) -> str:
    if (suffix := Path(path).suffix.lower()) in _OTHER_FORMATS:
        raise click.BadParameter(f"pbconv writes .pb, .pbtxt or .mlir, not {suffix}")
    return path


target_argument = click.argument("target", metavar="OUT", type=PATH, callback=_check_target)

rewrite_options = stacked(
    click.option(
        "-i",
        "--input",
        "inputs",
        multiple=True,
        metavar="NAME",
        help="Cut the graph here. Repeatable.",
    ),
    click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        metavar="NAME",
        help="Keep this tensor. Repeatable.",
    ),
    click.option(
        "--feed",
        "feeds",
        multiple=True,
        metavar="[NAME=]VALUE",
        help="Verify with this input, given as for `run -i`, instead of a random one. Repeatable.",
    ),
    click.option(
        "--bind",
        multiple=True,
        metavar="NAME=VALUE",
        help="Make a placeholder a constant. Repeatable.",
    ),
    json_option,
)
"""Gives the command `inputs`, `outputs`, `feeds`, `bind` and `as_json`."""


def deliver(result: Rewritten, path: str, as_json: bool) -> None:
    """Write the graph, and say what changed."""
    write_as(format_of(path) or "pb", result.graph_def, path)
    if result.unverified:
        hint = "; give real inputs with --feed" * ("random inputs" in result.unverified)
        note(f"warning: the result is unverified: {result.unverified}{hint}")
    if path == "-":
        return
    if as_json:
        print_json({key: value for key, value in vars(result).items() if key != "graph_def"})
        return
    print_lines(
        [
            f"Wrote {path}: {result.nodes_before:,} nodes became {result.nodes_after:,}",
            *table(result.changes.items(), indent="  "),
            f"Inputs: {', '.join(result.inputs) or 'none'}",
            f"Outputs: {', '.join(result.outputs)}",
            "Unverified" if result.unverified else "Verified: it gives the original's results",
        ]
    )
