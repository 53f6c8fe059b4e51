"""pbconv draw"""

from __future__ import annotations

from typing import Any

import click

from pbconv.api.draw import draw
from pbconv.cli import options
from pbconv.cli.output import note
from pbconv.report.pictures import kind_of


@click.command("draw", cls=options.Command)
@click.argument("model", type=options.PATH)
@click.argument("out", type=options.PATH)
@click.option(
    "--depth",
    type=click.IntRange(min=1),
    metavar="N",
    help="Show N levels of name scopes. Default: as many as fit.",
)
@click.option("--around", metavar="NODE", help="Draw only the nodes near this one.")
@options.input_shape_option
@options.model_options
@options.limit_options
def command(model: str, out: str, **choices: Any) -> None:
    """Draw a model, with the shapes of its tensors.

    OUT ends in .svg or .png, which need Graphviz, or in .dot. With - for OUT, it prints DOT.

    \b
    Examples:
      pbconv draw model.pb model.svg
      pbconv draw model.pb detail.png --around conv1/Conv2D
    """
    if not kind_of(out):
        raise click.BadParameter(f"{out!r} must end in .svg, .png or .dot", param_hint="OUT")
    drawing = draw(model, **choices)
    drawing.save(out)
    if out != "-":
        hint = "; --depth and --around show more" if drawing.boxes < drawing.nodes else ""
        note(f"Wrote {out}: {drawing.nodes:,} nodes in {drawing.boxes:,} boxes{hint}")
