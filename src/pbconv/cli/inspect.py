"""pbconv inspect"""

from __future__ import annotations

from typing import Any

import click

from pbconv.api.inspect import inspect, survey_of
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked
from pbconv.cli import options
from pbconv.cli.output import note, print_json, print_lines
from pbconv.kernel.state import State
from pbconv.loading.opening import Opened
from pbconv.model.model import restored_state
from pbconv.report.nodes import describe_node, list_nodes, node_lines, node_table
from pbconv.report.summary import summary_lines


@click.command("inspect", cls=options.Command)
@click.argument("model", type=options.PATH, required=False, metavar="MODEL")
@click.option(
    "--nodes",
    "pattern",
    is_flag=False,
    flag_value="*",
    metavar="[PATTERN]",
    help="List the nodes, or those whose name or op contains PATTERN. It may use * and ?.",
)
@click.option("--node", metavar="NAME", help="Show one node in full.")
@options.input_shape_option
@options.model_options
@options.json_option
@options.limit_options
def command(
    model: str | None,
    pattern: str | None,
    node: str | None,
    input_shapes: dict[str, Ranked],
    signature: str | None,
    tags: str | None,
    checkpoint: str | None,
    as_json: bool,
) -> None:
    """Show a model's inputs, outputs, ops and size, or its nodes.

    It works on any graph that parses, however broken, and on a checkpoint alone.

    \b
    Examples:
      pbconv inspect model.pb
      pbconv inspect model.pb --nodes Conv2D --input-shape 1,224,224,3
      pbconv inspect model.pb --node conv1/Conv2D
    """
    if model is None:
        if pattern in (None, "*"):
            raise click.MissingParameter(param_type="argument", param_hint="'MODEL'")
        model, pattern = str(pattern), "*"  # As in: inspect --nodes model.pb
    if pattern is not None and node is not None:
        raise click.UsageError("give --nodes or --node, not both")

    document: dict[str, Any]
    if node is None and pattern is None:
        document = inspect(
            model, signature=signature, tags=tags, checkpoint=checkpoint, input_shapes=input_shapes
        )
        lines = list(summary_lines(document))
    else:
        survey, _ = survey_of(model, signature, tags, checkpoint, input_shapes)
        if node is not None:
            records = describe_node(survey, node, _variables(survey.opened))
            lines = [line for record in records for line in ("", *node_lines(record))][1:]
        else:
            records = list_nodes(survey, str(pattern))
            lines = [] if as_json else list(node_table(records))
        document = {"nodes": records}

    if as_json:
        return print_json(document)
    print_lines(lines)
    if pattern is not None and not input_shapes and any(r["flops"] is None for r in records):
        note("Some FLOPs are unknown. --input-shape fixes the inputs' unknown dimensions.")


def _variables(opened: Opened) -> State:
    try:
        return restored_state(opened)
    except PbconvError as error:
        note(f"warning: the variables' values are left out: {error}")
        return State()
