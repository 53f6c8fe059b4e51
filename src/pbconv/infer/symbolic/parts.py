"""Whether one node of a plan for given shapes can run on a part of the batch at a time."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.graph import Node
from pbconv.infer.symbolic.equations import Equations
from pbconv.infer.symbolic.site import Scope, Site
from pbconv.infer.symbolic.steps import explained
from pbconv.infer.symbolic.tensors import Batched, Traced
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact


def keeps_first_axis(
    node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact], flags: Sequence[bool], items: int
) -> bool:
    """The inputs with a flag list the items along their first axis, and so must all outputs."""
    equations = Equations()
    batch = equations.batch = equations.symbol("batch", 1, by_batch=True, is_input=True)
    scope = Scope(equations, is_certain=False)

    def traced(fact: Fact, is_batched: bool = True) -> Traced:
        if not is_batched or not fact.shape:
            return Site(scope, Node(str(id(fact)), ""), [], [fact]).made(0, None, None)
        rows, *others = (size or 0 for size in fact.shape)
        shape = (batch.size * (rows // items), *others)
        return Traced(Fact(fact.dtype, (None, *others)), shape, Batched(0))

    wanted = [traced(fact) for fact in outputs]
    site = Site(scope, node, [*map(traced, inputs, flags)], [x.fact for x in wanted])
    found = explained(site, registry.find(node.op)) or ()
    return [(x.shape, x.batch) for x in found] == [(x.shape, Batched(0)) for x in wanted]
