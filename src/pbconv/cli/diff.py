"""pbconv diff"""

from __future__ import annotations

import sys

import click

from pbconv.api.diff import Change, compare
from pbconv.base.phrases import counted
from pbconv.cli import options
from pbconv.cli.output import print_json, print_lines
from pbconv.loading.opening import open_model

_MARKS = {"added": "+", "removed": "-", "rewired": "~", "changed": "~"}


@click.command("diff", cls=options.Command, failure_code=2)
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@options.tags_option
@options.json_option
@options.limit_options
def command(a: str, b: str, tags: str | None, as_json: bool) -> None:
    """List the nodes, attrs and weights in which model B differs from model A.

    Text or binary, the order of nodes, default attrs and the encoding of tensors do not count.
    It exits with 0 if they are the same, 1 if they differ and 2 if one cannot be read.

    \b
    Examples:
      pbconv diff old.pb new.pbtxt
      pbconv diff model.ckpt-100 model.ckpt-200
      git show HEAD:model.pb | pbconv diff - model.pb
    """
    if a == b == "-":
        raise click.UsageError("only one of A and B can be read from stdin")
    old, new = (open_model(path, tags=tags, or_checkpoint=True) for path in (a, b))
    changes = list(compare(old, new))
    if as_json:
        print_json({"changes": changes})
    else:
        print_lines(map(_line, changes))
    if changes:
        sys.exit(1)


def _line(change: Change) -> str:
    within = f"function {change.function}: " if change.function else ""
    line = f"{_MARKS[change.kind]} {within}{change.subject} {change.name}"
    if change.kind in ("added", "removed"):
        what = change.before or change.after
        return f"{line} ({what})" if what else line
    line += f": {change.part}" if change.part else ""
    if change.values_changed:
        line += f": {counted(change.values_changed, 'value')} of {change.after} changed"
        largest = change.largest_difference
        return line if largest is None else f"{line}, by at most {largest:.6g}"
    if change.before == change.after:
        return f"{line}: its content changed"
    return f"{line}: {change.before or 'not set'} -> {change.after or 'not set'}"
