"""Dynamic dimensions and the batch, for inputs and outputs as users name them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pbconv.base import shapes
from pbconv.base.shapes import NamedShape, Shape
from pbconv.graph import Graph, Ref
from pbconv.graph.subgraph import extract
from pbconv.kernel.facts import Fact
from pbconv.schema.functions import Functions, normalize_function

if TYPE_CHECKING:
    from pbconv.analysis.survey import Survey
    from pbconv.infer.symbolic.dims import Dims
    from pbconv.infer.symbolic.items import Independence

_MOST_NAMED_NODES = 20_000


class GraphDimensions:
    """Each part is worked out when first asked for."""

    def __init__(
        self,
        graph: Graph,
        functions: Functions,
        fed: Mapping[Ref, Fact],
        fetched: Sequence[Ref],
        others: Sequence[str] = (),
    ) -> None:
        """`others` are further nodes to describe. They put no conditions on the inputs."""
        function = extract(graph, {ref: fact.dtype for ref, fact in fed.items()}, fetched, others)
        instance = normalize_function(dataclasses.replace(function, control_results=()))
        nodes = instance.function.body.nodes
        for name in instance.broken & nodes.keys():
            nodes[name] = nodes[name].replace(dtypes=None)
        self.function = instance.function
        self.functions = functions
        self.args = list(fed.values())
        self._arg_of = dict(zip(fed, map(Ref, function.args)))
        self._proofs: dict[tuple[int | None, ...], Independence] = {}

    @cached_property
    def dims(self) -> Dims:
        from pbconv.infer.symbolic.dims import infer_dims

        axes = [0 if (fact.shape or ())[:1] == (None,) else None for fact in self.args]
        unknown = sum((fact.shape or ()).count(None) for fact in self.args)
        # Where nothing but a batch size is unknown, one walk also tells of its items.
        found = self._independence(axes) if unknown == axes.count(0) == 1 else None
        if found and found.proven and found.dims:
            return found.dims
        return infer_dims(self.function, self.functions, self.args, usual=True)

    def _independence(self, axes: Sequence[int | None]) -> Independence:
        from pbconv.infer.symbolic.items import independence

        if (key := tuple(axes)) not in self._proofs:
            self._proofs[key] = independence(self.function, self.functions, self.args, axes)
        return self._proofs[key]

    @cached_property
    def has_names(self) -> bool:
        is_dynamic = any(None in (fact.shape or ()) for fact in self.args)
        return is_dynamic and len(self.function.body.nodes) <= _MOST_NAMED_NODES

    def named(self, ref: Ref, shape: Shape) -> NamedShape:
        """A tensor's inferred `shape`, with what the inputs' sizes say in place of each None."""
        if shapes.is_static(shape) or not self.has_names:
            return shape
        names = self.dims.names(self._arg_of.get(ref, ref))
        if names is None or shape is None:
            return shape if names is None else names
        if len(names) != len(shape):
            return shape
        return tuple(name if size is None else size for size, name in zip(shape, names))


class Dimensions(GraphDimensions):
    def __init__(
        self,
        survey: Survey,
        inputs: Sequence[str],
        fetched: Sequence[Ref],
        given: Mapping[str, Fact] | None = None,
        others: Sequence[str] = (),
    ) -> None:
        """`inputs` are all that would be fed. `given` replaces what the graph says of some."""
        refs = {name: survey.ref(name) for name in inputs}
        facts = {ref: (given or {}).get(name) or survey.fact(ref) for name, ref in refs.items()}
        graph = survey.holding([*facts, *fetched, *map(Ref, others)]).graph
        super().__init__(graph, survey.functions, facts, fetched, others)
        self.names = [*{ref: name for name, ref in refs.items()}.values()]
        """Of the function's arguments."""

    @classmethod
    def of_model(cls, survey: Survey, others: Sequence[str] = ()) -> Dimensions:
        """Between all of a model's inputs and outputs, as far as they exist."""
        inputs = [name for name in survey.inputs if survey.find(name)]
        fetched = [ref for name in survey.outputs if (ref := survey.find(name, is_output=True))]
        return cls(survey, inputs, fetched, others=others)

    def independence(self, axes: Mapping[str, int | None] | None = None) -> Independence:
        """`axes` has the batch axis of each input that has one. By default they are found."""
        from pbconv.infer.symbolic.items import batch_axes

        found = batch_axes(self.args, self.dims) if axes is None else [*map(axes.get, self.names)]
        return self._independence(found)
