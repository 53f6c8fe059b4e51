"""Dynamic dimensions and the batch, for inputs and outputs as users name them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from pbconv.analysis.survey import Survey
from pbconv.graph import Ref
from pbconv.graph.subgraph import extract
from pbconv.infer.symbolic.dims import Dims, infer_dims
from pbconv.infer.symbolic.items import Independence, batch_axes, independence
from pbconv.kernel.facts import Fact
from pbconv.schema.functions import normalize_function


class Dimensions:
    def __init__(
        self,
        survey: Survey,
        inputs: Sequence[str],
        fetched: Sequence[Ref],
        given: Mapping[str, Fact] | None = None,
    ) -> None:
        """`inputs` are all that would be fed. `given` replaces what the graph says of some."""
        refs = {name: survey.ref(name) for name in inputs}
        facts = {ref: (given or {}).get(name) or survey.fact(ref) for name, ref in refs.items()}
        graph = survey.holding([*facts, *fetched]).graph
        function = extract(graph, {ref: fact.dtype for ref, fact in facts.items()}, fetched)
        instance = normalize_function(function)
        nodes = instance.function.body.nodes
        for name in instance.broken:  # The analysis gives up at a node without types.
            nodes[name] = nodes[name].replace(dtypes=None)
        self.function = instance.function
        self.functions = survey.functions
        self.args = list(facts.values())
        self._names = [*{ref: name for name, ref in refs.items()}.values()]

    @cached_property
    def dims(self) -> Dims:
        return infer_dims(self.function, self.functions, self.args, usual=True)

    def independence(self, axes: Mapping[str, int | None] | None = None) -> Independence:
        """`axes` has the batch axis of each input that has one. By default they are found."""
        found = batch_axes(self.args, self.dims) if axes is None else [*map(axes.get, self._names)]
        return independence(self.function, self.functions, self.args, found)
