"""pbconv optimize"""

from __future__ import annotations

from collections.abc import Sequence

import click

from pbconv.api.optimize import PASSES, optimize
from pbconv.cli.options import PATH, Command, limit_options, release_option
from pbconv.cli.output import print_table
from pbconv.cli.rewritten import deliver, rewrite_options, target_argument
from pbconv.data.values import read_feeds
from pbconv.loading.opening import open_model


def _list_passes(context: click.Context, _param: object, wanted: bool) -> None:
    if wanted:
        print_table(PASSES.items())
        context.exit()


@click.command("optimize", cls=Command)
@click.argument("source", metavar="IN", type=PATH)
@target_argument
@rewrite_options
@click.option(
    "--layout",
    type=click.Choice(["NHWC"]),
    help="Make every op channels-last, so that any CPU runtime takes the graph.",
)
@click.option(
    "--functional",
    is_flag=True,
    help="Turn TF1 control flow into If and While, and TensorArrays into lists.",
)
@release_option("Write only ops and attrs that run in")
@click.option(
    "--skip",
    multiple=True,
    metavar="PASS",
    type=click.Choice(list(PASSES)),
    help="Leave out a pass. Repeatable.",
)
@click.option(
    "--list-passes",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_passes,
    help="List the passes and exit.",
)
@limit_options
def command(
    source: str,
    target: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    feeds: Sequence[str],
    as_json: bool,
    bind: Sequence[str],
    layout: str | None,
    functional: bool,
    for_tensorflow: str | None,
    skip: Sequence[str],
) -> None:
    """Simplify a frozen graph for inference.

    pbconv runs the old and the new graph on the same inputs, and writes OUT only if they agree.

    \b
    Example:
      pbconv optimize model.pb small.pb -o probs --bind is_training=false
    """
    opened = open_model(source)
    result = optimize(
        opened,
        inputs=inputs,
        outputs=outputs,
        bind=read_feeds(bind, opened),
        layout=layout,
        functional=functional,
        for_tensorflow=for_tensorflow,
        skip=skip,
        feeds=read_feeds(feeds, opened),
    )
    deliver(result, target, as_json, original=opened.document)
