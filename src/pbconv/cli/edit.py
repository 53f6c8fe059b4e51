"""pbconv edit"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click

from pbconv.analysis.survey import Survey
from pbconv.api.edit import edit
from pbconv.base.shapes import Ranked
from pbconv.cli.options import PATH, Command, input_shape_option, limit_options
from pbconv.cli.rewritten import deliver, rewrite_options, target_argument
from pbconv.data.values import read_feeds
from pbconv.graph.subgraph import FEEDABLE
from pbconv.loading.opening import Opened, open_model
from pbconv.model.input_shapes import with_input_shapes
from pbconv.passes.editing.weights import KINDS


def _pairs(_context: object, param: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        left, sign, right = text.rpartition("=")
        if not sign or not left:
            raise click.BadParameter(f"{text!r} is not like {param.metavar}")
        if left in found:
            raise click.BadParameter(f"{left!r} is given twice")
        found[left] = right
    return found


def _batch(text: str) -> int | str:
    if text in ("?", "-1", "None"):
        return "?"
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise ValueError(f"{text!r} is neither a positive number nor ?")
    return int(text)


@click.command("edit", cls=Command)
@click.argument("source", metavar="IN", type=PATH)
@target_argument
@click.option(
    "--rename",
    multiple=True,
    metavar="OLD=NEW",
    callback=_pairs,
    help="Rename a node, an input, an output or a scope. Repeatable.",
)
@click.option("--batch", type=_batch, metavar="N|?", help="Change the batch size; ? for any.")
@input_shape_option
@click.option("--weights", type=click.Choice(KINDS), help="Store the weights in fewer bits.")
@click.option("--then", type=PATH, metavar="OTHER", help="A graph to run after this one.")
@click.option(
    "--connect",
    multiple=True,
    metavar="OUT=IN",
    callback=_pairs,
    help="Feed a tensor of the first graph to an input of OTHER. Repeatable.",
)
@rewrite_options
@limit_options
def command(
    source: str,
    target: str,
    feeds: Sequence[str],
    bind: Sequence[str],
    as_json: bool,
    **edits: Any,
) -> None:
    """Rename, resize, shrink or chain a frozen graph.

    pbconv runs the old and the new graph on the same inputs, and writes OUT only if they agree.
    The error that --weights adds is only reported.

    \b
    Examples:
      pbconv edit model.pb any.pb --batch '?' --rename input_1=image
      pbconv edit model.pb small.pb --weights int8
      pbconv edit features.pb whole.pb --then head.pb --connect pooled=x
    """
    opened = open_model(source)
    values = (
        read_feeds(feeds, _resized(opened, edits["input_shapes"], edits["batch"])) if feeds else {}
    )
    result = edit(opened, bind=read_feeds(bind, opened), feeds=values, **edits)
    deliver(result, target, as_json, is_lossy=bool(edits["weights"]), original=opened.document)


def _resized(opened: Opened, input_shapes: Mapping[str, Ranked], batch: object) -> Opened:
    """What --feed's values must fit."""
    opened = with_input_shapes(opened, input_shapes, may_open=True)
    if batch is None:
        return opened
    survey = Survey(opened)
    any_batch = {}
    for name in survey.inputs:
        ref = survey.ref(name)
        if opened.graph.nodes[ref.node].op in FEEDABLE and (shape := survey.fact(ref).shape):
            any_batch[name] = (None, *shape[1:])
    return with_input_shapes(opened, any_batch, may_open=True)
