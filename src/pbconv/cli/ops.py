"""pbconv ops"""

from __future__ import annotations

import click

from pbconv.base.errors import PbconvError, did_you_mean
from pbconv.cli import options
from pbconv.cli.output import print_json, print_lines
from pbconv.report.op_list import supported_ops
from pbconv.report.op_signature import signature_lines, signature_of
from pbconv.schema import opdefs


@click.command("ops", cls=options.Command)
@click.argument("text", default="")
@options.json_option
def command(text: str, as_json: bool) -> None:
    """List the ops that pbconv runs, or those whose name contains TEXT.

    For an op's exact name, show its inputs, outputs and attrs, and a node to paste.

    \b
    Examples:
      pbconv ops
      pbconv ops Conv2D
      pbconv ops conv --json
    """
    everything = supported_ops()
    found = [op for op in everything if text.lower() in op["name"].lower()]
    op_def = opdefs.find(text)
    signature = op_def and signature_of(op_def)
    if not found and not signature:
        hint = did_you_mean(text, [op["name"] for op in everything])
        raise PbconvError(f"pbconv runs no op with {text!r} in its name{hint}")
    if as_json:
        print_json({"ops": found, "signature": signature})
    elif signature:
        print_lines(signature_lines(signature))
        if others := [op["name"] for op in found if op["name"] != text]:
            print_lines(["", f"Other ops with {text} in their name: {', '.join(others)}"])
    else:
        print_lines(op["name"] for op in found)
