"""The options and the report of the commands that rewrite a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import click
import numpy as np

from pbconv.base.dtypes import Array
from pbconv.cli.options import PATH, json_option, stacked
from pbconv.cli.output import note, print_json, print_lines
from pbconv.cli.targets import graph_format, write_as
from pbconv.formats.document import Document
from pbconv.formats.writing import write_spliced
from pbconv.report.text import table

if TYPE_CHECKING:
    from pbconv.api.rewriting import Rewritten
    from pbconv.verify.verifier import Verification

_BULKY = ("graph_def", "initial_state", "renamed", "is_cut")


def _check_target(_context: object, _param: object, path: str) -> str:
    graph_format(path)
    return path


target_argument = click.argument("target", metavar="OUT", type=PATH, callback=_check_target)

rewrite_options = stacked(
    click.option(
        "-i",
        "--input",
        "inputs",
        multiple=True,
        metavar="NAME",
        help="Make this tensor an input, and drop what computes it. Repeatable.",
    ),
    click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        metavar="NAME",
        help="Make this tensor an output. Repeatable.",
    ),
    click.option(
        "--feed",
        "feeds",
        multiple=True,
        metavar="[NAME=]VALUE",
        help="Verify with this input instead of a generated one; as for `run -i`. Repeatable.",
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

expose_state_option = click.option(
    "--expose-state",
    is_flag=True,
    help="Give each variable that a run changes an input and an output.",
)


def deliver(
    result: Rewritten,
    path: str,
    as_json: bool,
    is_lossy: bool = False,
    original: Document | None = None,
) -> None:
    """Write the graph, and say what changed. Text keeps the comments and layout of `original`."""
    to = graph_format(path) or "pb"
    if to == "pbtxt" and original and original.is_text_format:
        for loss in write_spliced(result, path, original):
            note(f"warning: {loss}")
    else:
        write_as(to, result.graph_def, path)
    warn_if_unverified(result)
    if path == "-":
        return
    if as_json:
        print_json({key: value for key, value in vars(result).items() if key not in _BULKY})
        return
    print_lines(
        [
            f"Wrote {path}: {result.nodes_before:,} nodes became {result.nodes_after:,}",
            *table(result.changes.items(), indent="  "),
            f"Inputs: {', '.join(result.inputs) or 'none'}",
            f"Outputs: {', '.join(result.outputs)}",
            *state_lines(result.initial_state),
            *verdict(result, is_lossy),
        ]
    )


def state_lines(initial: Mapping[str, Array]) -> Iterator[str]:
    if not initial:
        return
    yield "State: feed each next_state/NAME back as state/NAME, and start from"
    for name, value in initial.items():
        distinct = np.unique(value)
        start = f"all {distinct[0]}" if distinct.size == 1 else "the variable's saved value"
        yield f"  {name}: {start}"


def warn_if_unverified(found: Rewritten | Verification) -> None:
    if found.unverified:
        note(f"warning: the result is unverified: {found.unverified}")


def verdict(found: Rewritten | Verification, is_lossy: bool = False) -> Iterator[str]:
    """What was compared, and what that does not show."""
    if found.unverified:
        yield "Unverified"
        return
    if found.tried:
        yield f"Tried: {'; '.join(found.tried)}"
    if is_lossy:
        yield f"Lossy: it differs by up to {found.error:.2g} of an output's largest value"
    else:
        yield "Verified: it gives the original's results"
    yield from (f"  but {caveat}" for caveat in found.caveats)
