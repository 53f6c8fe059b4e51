"""Variables that a model's outputs need, and to which nothing gives a value."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from pbconv.base.errors import Diagnostic, PbconvError
from pbconv.base.phrases import abridged
from pbconv.checks.rule import Rule
from pbconv.checks.subject import Subject
from pbconv.graph import Ref
from pbconv.graph.order import ancestors
from pbconv.graph.subgraph import VARIABLES
from pbconv.kernel.state import resource_key
from pbconv.loading.variable_sources import find_sources, resources_under, sound_variables
from pbconv.schema.op_sets import ASSIGNMENTS

_NOT_FROZEN = "the graph is not frozen, so it runs only with --checkpoint"


def _find_unrestored(subject: Subject) -> Iterator[Diagnostic]:
    """One problem for them all. It is an error only where the outputs are not a guess."""
    opened, graph = subject.opened, subject.graph
    if opened.missing_checkpoint or not any(n.op in VARIABLES for n in graph.nodes.values()):
        return
    declared = [name for found in opened.signatures.values() for name in found.outputs.values()]
    outputs = declared or opened.outputs().values()
    needed = ancestors(graph.nodes, [Ref.parse(name).node for name in outputs])
    nodes = [node for name, node in graph.nodes.items() if name in needed]
    variables = sound_variables(graph, nodes)
    assigned = {node.inputs[0].node for node in nodes if node.op in ASSIGNMENTS and node.inputs}
    given: set[Hashable] = {resource_key(variables[name]) for name in assigned & variables.keys()}
    given |= resources_under(graph, opened.init_ops)
    cause = _NOT_FROZEN
    try:
        sources = opened.weights and find_sources(opened, opened.weights)
    except PbconvError as error:
        yield Diagnostic("bad-checkpoint", str(error))
        return
    if sources:
        given |= sources.restored(graph)
        cause = sources.why_unrestored
    missing = [node for node in variables.values() if resource_key(node) not in given]
    if missing:
        others = abridged([node.name for node in missing[1:]], 5)
        also = f", nor {others}" if others else ""
        message = f"the outputs need this variable, and nothing restores it{also}: {cause}"
        if declared:
            yield missing[0].problem("unrestored-variable", message)
        else:
            yield missing[0].warning("unrestored-variable", message)


RULES = [
    Rule(
        "unrestored-variable",
        "error",
        "The outputs need a variable that nothing restores.",
        """A GraphDef holds no values for its variables. Name the checkpoint with --checkpoint, or
        make one file of both with `pbconv freeze`. This is a warning where no signature says
        what the outputs are.""",
        "The graph.pbtxt of a training run, without its checkpoint.",
        find=_find_unrestored,
    ),
]
