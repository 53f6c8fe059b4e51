"""pbconv ops"""

from __future__ import annotations

import click

from pbconv.base.errors import PbconvError, did_you_mean
from pbconv.cli import options
from pbconv.cli.output import print_json, print_lines
from pbconv.report.op_list import supported_ops


@click.command("ops", cls=options.Command)
@click.argument("text", default="")
@options.json_option
def command(text: str, as_json: bool) -> None:
    """List the ops that pbconv runs, or those whose name holds TEXT.

    \b
    Examples:
      pbconv ops
      pbconv ops conv --json
    """
    everything = supported_ops()
    found = [op for op in everything if text.lower() in op["name"].lower()]
    if not found:
        hint = did_you_mean(text, [op["name"] for op in everything])
        raise PbconvError(f"pbconv runs no op with {text!r} in its name{hint}")
    if as_json:
        print_json({"ops": found})
    else:
        print_lines(op["name"] for op in found)
