"""pbconv draw"""

from __future__ import annotations

import os
import shutil
import subprocess

import click

from pbconv.analysis.dataflow import dataflow
from pbconv.analysis.survey import Survey
from pbconv.base import limits
from pbconv.base.errors import PbconvError, printable
from pbconv.base.shapes import Ranked
from pbconv.cli import options
from pbconv.cli.output import note
from pbconv.formats.files import atomic_write
from pbconv.graph.attrs import to_text
from pbconv.loading.opening import open_model
from pbconv.report.dot import to_dot
from pbconv.report.scopes import gather

_FORMATS = {".svg": "svg", ".png": "png", ".dot": "dot", ".gv": "dot"}
# Graphviz takes minutes beyond this, for a picture that no one can read.
_MOST_RENDERED_LINES = 4000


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
def command(
    model: str,
    out: str,
    depth: int | None,
    around: str | None,
    input_shapes: dict[str, Ranked],
    signature: str | None,
    tags: str | None,
    checkpoint: str | None,
) -> None:
    """Draw a model, with the shapes of its tensors.

    OUT ends in .svg or .png, which need Graphviz, or in .dot. With - for OUT, it prints DOT.

    \b
    Examples:
      pbconv draw model.pb model.svg
      pbconv draw model.pb detail.png --around conv1/Conv2D
    """
    kind = "dot" if out == "-" else _FORMATS.get(os.path.splitext(out)[1].lower())
    if not kind:
        raise click.BadParameter(f"{out!r} must end in .svg, .png or .dot", param_hint="OUT")
    opened = open_model(model, signature=signature, tags=tags, checkpoint=checkpoint)
    flow = dataflow(Survey(opened, input_shapes), around)
    boxes = gather(flow, depth)
    source = to_dot(flow, boxes).encode()
    picture = source if kind == "dot" else _render(source, kind)
    with atomic_write(out) as stream:
        stream.write(picture)
    if out != "-":
        hint = "; --depth and --around show more" if len(boxes) < len(flow.nodes) else ""
        note(f"Wrote {out}: {len(flow.nodes):,} nodes in {len(boxes):,} boxes{hint}")


def _render(source: bytes, kind: str) -> bytes:
    program = shutil.which("dot")
    if not program:
        raise PbconvError(
            f"drawing {kind.upper()} needs Graphviz's dot program. Install it with `apt install "
            "graphviz`, `brew install graphviz` or `winget install graphviz`, or write a .dot file"
        )
    if (lines := source.count(b"\n")) > _MOST_RENDERED_LINES:
        raise PbconvError(
            f"about {lines:,} boxes and arrows are too many to lay out; "
            "draw fewer with --depth or --around, or write a .dot file"
        )
    arguments = [program, f"-T{kind}"]
    if kind == "png":
        arguments.append("-Gdpi=120")
    try:
        done = subprocess.run(
            arguments, input=source, capture_output=True, timeout=limits.current().timeout
        )
    except subprocess.TimeoutExpired:
        raise limits.current().exceeded("timeout", "Graphviz's time in seconds is up") from None
    if done.returncode or not done.stdout:
        reason = to_text(done.stderr).strip()[:300] or f"code {done.returncode}"
        raise PbconvError(printable(f"Graphviz failed: {reason}; try another --depth"))
    return done.stdout
