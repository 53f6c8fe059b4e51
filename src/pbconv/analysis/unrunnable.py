"""Why a graph can run on no input at all, in pbconv or in TensorFlow."""

from __future__ import annotations

from pbconv.analysis.survey import Survey
from pbconv.base.errors import printable
from pbconv.graph.subgraph import VARIABLES
from pbconv.schema.op_sets import ASSIGNMENTS, TABLE_FILLERS


def why_unrunnable(survey: Survey) -> str | None:
    """Of a graph that is all needed. None does not mean that it runs."""
    for body in survey.bodies:
        for name, problem in body.inferred.problems.items():
            if body.always_runs(name):
                return str(problem)
    nodes = [node for _, node in survey.nodes()]
    setters = [node for node in nodes if node.op in ASSIGNMENTS or node.op in TABLE_FILLERS]
    targets = {node.inputs[0].node for node in setters if node.inputs}
    resources = [n for n in nodes if n.op in VARIABLES or n.op in ("HashTable", "HashTableV2")]
    # A handle that went through a function or a branch could be any resource's.
    if not targets <= {node.name for node in resources}:
        return None
    for node in resources:
        if node.name not in targets:
            return printable(
                f"nothing gives {node.name} ({node.op}) its values. "
                "Run `pbconv freeze` on the SavedModel or the checkpoint first"
            )
    return None
