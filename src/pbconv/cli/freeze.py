"""pbconv freeze"""

from __future__ import annotations

from collections.abc import Sequence

import click

from pbconv.api.freeze import freeze
from pbconv.cli.options import PATH, Command, averages_option, limit_options, model_options
from pbconv.cli.rewritten import deliver, expose_state_option, rewrite_options, target_argument
from pbconv.data.values import read_feeds
from pbconv.loading.opening import open_model


@click.command("freeze", cls=Command)
@click.argument("source", metavar="MODEL", type=PATH)
@target_argument
@model_options
@averages_option
@rewrite_options
@expose_state_option
@limit_options
def command(
    source: str,
    target: str,
    signature: str | None,
    tags: str | None,
    checkpoint: str | None,
    moving_averages: bool,
    inputs: Sequence[str],
    outputs: Sequence[str],
    feeds: Sequence[str],
    as_json: bool,
    bind: Sequence[str],
    expose_state: bool,
) -> None:
    """Make one GraphDef of a SavedModel or a checkpoint.

    A signature's keys become the names of the inputs and outputs. pbconv runs the old and the new
    graph on the same inputs, and writes OUT only if the results agree.

    \b
    Examples:
      pbconv freeze saved_model/ frozen.pb
      pbconv freeze model.ckpt.meta frozen.pb -o logits
    """
    opened = open_model(
        source,
        signature=signature,
        tags=tags,
        checkpoint=checkpoint,
        moving_averages=moving_averages,
    )
    result = freeze(
        opened,
        inputs=inputs,
        outputs=outputs,
        bind=read_feeds(bind, opened),
        feeds=read_feeds(feeds, opened),
        expose_state=expose_state,
    )
    deliver(result, target, as_json)
