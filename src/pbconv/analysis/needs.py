"""What some outputs need of the inputs: which of them, in what shapes, and holding what."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from pbconv.analysis.consumers import Consumers, Place
from pbconv.analysis.input_pipelines import listed_shape
from pbconv.analysis.survey import Survey
from pbconv.base import shapes
from pbconv.base.shapes import Shape
from pbconv.graph import Ref
from pbconv.graph.subgraph import extract
from pbconv.schema.functions import normalize_function


class Needs:
    def __init__(self, survey: Survey, inputs: Sequence[str], fetched: Sequence[Ref]) -> None:
        """`inputs` are all that would be fed."""
        self._survey = survey
        self._refs = {name: survey.ref(name) for name in inputs}
        self._fetched = fetched

    @cached_property
    def consumers(self) -> Consumers:
        survey = self._survey
        feeds = {ref: survey.fact(ref).dtype for ref in self._refs.values()}
        function = extract(survey.expanded.graph, feeds, self._fetched)
        return Consumers(normalize_function(function), survey.functions)

    def place(self, name: str) -> Place:
        main = self.consumers.main
        args = dict(zip(dict.fromkeys(self._refs.values()), main.function.args))
        return Place(main, Ref(args[self._refs[name]]))

    def sizes(self, given: Mapping[str, Shape]) -> dict[str, tuple[int, ...]]:
        """A likely shape for each input. `given` has those that are settled."""
        known = {name: hinted_shape(self._survey, ref) for name, ref in self._refs.items()}
        known |= given
        if all(map(shapes.is_static, known.values())):
            return {name: shape for name, shape in known.items() if shapes.is_static(shape)}
        from pbconv.analysis.sizing import Sizer

        nodes = {name: self.place(name).ref.node for name in known}
        by_node = {nodes[name]: shape for name, shape in known.items()}
        found = next(Sizer(self.consumers.main, self.consumers.functions, by_node).candidates())
        return {name: found[node] for name, node in nodes.items()}


def hinted_shape(survey: Survey, ref: Ref) -> Shape:
    """What is known of a tensor, and what its signature and its `_output_shapes` add to that."""
    shape = survey.fact(ref).shape
    node = survey.holding([ref]).graph.nodes[ref.node]
    for hint in (_in_signature(survey, ref), listed_shape(node, "_output_shapes", ref.port)):
        if shapes.compatible(shape, hint):
            shape = shapes.merge(shape, hint)
    return shape


def _in_signature(survey: Survey, ref: Ref) -> Shape:
    meta, signature = survey.opened.meta_graph, survey.opened.signature
    if not meta or not signature or signature.key not in meta.signature_def:
        return None
    for info in meta.signature_def[signature.key].inputs.values():
        # Hand-made signatures leave the shape out, which would read as a scalar.
        if Ref.parse(info.name) == ref and info.tensor_shape.dim:
            return tuple(None if dim.size < 0 else dim.size for dim in info.tensor_shape.dim)
    return None
