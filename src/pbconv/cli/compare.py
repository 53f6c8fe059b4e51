"""pbconv compare"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import click

from pbconv.api.compare import compare
from pbconv.base.dtypes import Array
from pbconv.base.phrases import counted
from pbconv.cli import options, run
from pbconv.cli.output import print_json, print_lines
from pbconv.data.images import Pixels
from pbconv.data.values import read_feeds
from pbconv.model.parts import Part
from pbconv.verify.tally import difference_lines

_AS_FOR_RUN = ("values", "input_shapes", "mean", "scale", "bgr", "crop", "batch", "columns")


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    parts = [text.partition("=") for text in texts]
    if not all(map(all, parts)):
        raise click.BadParameter("write two names with = between them", param_hint=flag)
    return {name: other for name, _, other in parts}


@click.command(
    "compare",
    cls=options.Command,
    failure_code=2,
    params=[param for param in run.command.params if param.name in _AS_FOR_RUN],
)
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@click.option(
    "--each",
    multiple=True,
    type=options.PATH,
    metavar="SOURCE",
    help="Compare on every item of a data set, as for `run --each`. Repeatable.",
)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    metavar="NAME",
    help="Compare only this output. Repeatable.",
)
@click.option(
    "--pair",
    "pairs",
    multiple=True,
    metavar="A_NAME=B_NAME",
    help="Match these two inputs, or outputs. Repeatable.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=1e-3,
    metavar="X",
    help="The difference to allow, as a share of an output's largest value. Default: 1e-3.",
)
@click.option("--signature", metavar="KEY", help="The signature of a SavedModel or a .tflite.")
@options.tags_option
@options.json_option
@options.limit_options
def command(
    a: str, b: str, each: Sequence[str], values: Sequence[str], as_json: bool, **flags: Any
) -> None:
    """Run two models on the same inputs, and show how far B's results are from A's.

    Either may be an .onnx or a .tflite file from any converter. Inputs that neither -i nor --each
    gives are generated. It exits with 0 if the results are within the tolerance, 1 if they are
    not, and 2 if the models cannot be compared.

    \b
    Examples:
      pbconv compare saved_model/ model.onnx
      pbconv compare model.pb int8.tflite --each photos/ --scale 1/255 --tolerance 0.05
    """
    if a == b == "-":
        raise click.UsageError("only one of A and B can be read from stdin")

    def feeds(part: Part) -> dict[str, Array]:
        pixels = Pixels.of(flags["mean"], flags["scale"], flags["bgr"], flags["crop"])
        return read_feeds(values, part.survey, pixels, has_image=bool(each))

    flags |= {"pairs": _pairs("--pair", flags["pairs"])}
    flags |= {"columns": _pairs("--column", flags["columns"])}
    done = compare(a, b, each or None, feeds=feeds, **flags)
    if as_json:
        print_json(done)
    else:
        used = "; ".join(done.tried) if done.rows is None else counted(done.rows, "row")
        verdict = "Same within" if done.agrees else f"Different: {done.error:.3g} is over"
        print_lines(
            [
                *(f"Note: {note}" for note in done.notes),
                f"Compared on {used}",
                *difference_lines(done.outputs),
                f"{verdict} the tolerance of {flags['tolerance']:g}",
            ]
        )
    if not done.agrees:
        sys.exit(1)
