"""What can be told of a graph without running it, however broken it is."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pbconv.analysis.input_pipelines import is_piped, piped_shape
from pbconv.analysis.names import Names, listed_names
from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.base.errors import PbconvError, printable
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import Function, Node, Ref, ShapeAttr
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS, between
from pbconv.kernel.facts import Fact
from pbconv.loading.opening import Opened
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.schema.normalize import normalize_alone

if TYPE_CHECKING:
    from pbconv.infer.bodies import InferredFunction


class Survey:
    """Each part is worked out when first asked for, so a plain run pays for no inference."""

    def __init__(self, opened: Opened, input_shapes: Mapping[str, Ranked] | None = None) -> None:
        self.opened = opened
        self.graph = opened.graph
        self.functions = Functions(self.graph.functions)
        self.names = Names(opened.graph, opened.signature, opened.variable_nodes)
        given = (input_shapes or {}).items()
        self.input_shapes = {name or self.only_input("the shape"): shape for name, shape in given}
        self._piped_shapes: dict[Ref, Shape] = {}
        if self.input_shapes:
            self._fix_shapes()

    def _fix_shapes(self) -> None:
        refs = {name: self.ref(name) for name in self.input_shapes}
        self.graph = self.names.graph_with(refs.values())
        fixed = {}
        for name, ref in refs.items():
            shape = self._merged(name, ref, self.input_shapes[name])
            if is_piped(self.graph.nodes[ref.node]):
                self._piped_shapes[ref] = shape
            else:
                fixed[ref.node] = self._placeholder(name, ref, shape)
        self.graph = self.graph.with_nodes(self.graph.nodes | fixed)
        self.__dict__.pop("bodies", None)

    @property
    def inputs(self) -> dict[str, str]:
        """Tensor names by the names that users give them."""
        return self.names.inputs

    @property
    def outputs(self) -> dict[str, str]:
        return self.names.outputs

    def holding(self, refs: Iterable[Ref]) -> Survey:
        """The survey whose own graph has these tensors, which may lie within functions."""
        return self if all(ref.node in self.graph.nodes for ref in refs) else self.expanded

    @cached_property
    def expanded(self) -> Survey:
        """With the calls inlined, where the graph is sound."""
        if self.names.expanded is self.names.graph:
            return self
        opened = dataclasses.replace(self.opened, graph=self.names.expanded)
        return Survey(opened, self.input_shapes)

    def only_input(self, what: str, fetched: Sequence[Ref] = ()) -> str:
        """The input that is meant where the user named none: the model's, or the fetches'."""
        if len(self.inputs) == 1:
            return next(iter(self.inputs))
        if fetched and len(needed := self.needed_inputs([], fetched)) == 1:
            return needed[0]
        found = "no inputs"
        if self.inputs:
            found = f"{len(self.inputs)} inputs ({listed_names(self.inputs)})"
        raise PbconvError(printable(f"the model has {found}, so write NAME= before {what}"))

    def find(self, name: str, *, is_output: bool = False) -> Ref | None:
        return self.names.find(name, is_output=is_output)

    def ref(self, name: str, *, is_output: bool = False) -> Ref:
        return self.names.ref(name, is_output=is_output)

    def fact(self, ref: Ref) -> Fact:
        node = self.graph.nodes.get(ref.node)
        if node and node.op in FEEDABLE and not ref.port:
            node = normalize_alone(self.graph, node.name)
            shape = node.attrs.get("shape")
            dims = shape.dims if isinstance(shape, ShapeAttr) else None
            if dims and any(dim is not None and dim < 0 for dim in dims):
                dims = None
            dtype = node.dtypes[0] if node.dtypes else None
            if dtype is None and node.inputs:  # Without the attr, it has its default's type.
                dtype = self.main.inferred[ref].dtype
            return Fact(dtype, dims)
        if node and is_piped(node):
            types = normalize_alone(self.graph, node.name).dtypes or ()
            shape = self._piped_shapes.get(ref, piped_shape(self.graph.nodes, ref))
            return Fact(types[ref.port] if ref.port < len(types) else None, shape)
        return self.holding([ref]).main.inferred[ref]

    def needed_inputs(self, fed: Sequence[Ref], fetched: Sequence[Ref]) -> list[str]:
        """What else must be fed to compute these tensors, by the names that users give them."""
        graph = self.holding([*fed, *fetched]).graph
        nodes = between(graph, fed, fetched).nodes
        if not any(node.op in PLACEHOLDERS or is_piped(node) for node in nodes.values()):
            return []
        # A signature's input may lie downstream of a placeholder, and then stands in for it.
        others = {ref: n for n in self.inputs if (ref := self.find(n)) and ref not in fed}
        nodes, used = between(graph, [*fed, *others], fetched)
        used |= {Ref(control) for name in nodes for control in graph.nodes[name].controls}
        rest = [name for name, node in nodes.items() if node.op in PLACEHOLDERS]
        return [name for ref, name in others.items() if ref in used] + rest

    @cached_property
    def bodies(self) -> list[InferredFunction]:
        """The main graph and then each function that it calls, normalized and inferred."""
        return list(self._inferred(normalize_function(Function.of(self.graph)), {}).values())

    def _inferred(self, root: Instance, fed: dict[str, Fact]) -> dict[Instance, InferredFunction]:
        from pbconv.infer.bodies import infer_bodies

        # Other signatures call the same functions, and would blur the shapes of this one.
        focus = self._between_ends if self.opened.signature and self.graph.functions else ()
        return infer_bodies(root, self.functions, focus, fed)

    @property
    def main(self) -> InferredFunction:
        return self.bodies[0]

    def nodes(self) -> Iterator[tuple[InferredFunction, Node]]:
        for body in self.bodies:
            for node in body.instance.function.body.nodes.values():
                yield body, node

    def takes_one_example(self) -> bool:
        """Whether no node refuses it or comes out empty, where only the batch size is unknown."""
        sized = self._for_one_example
        return bool(sized) and all(
            sized[body.instance].inferred.problems.keys() <= body.inferred.problems.keys()
            and _empty_tensors(sized[body.instance]) <= _empty_tensors(body)
            for body in self.bodies
        )

    @cached_property
    def _for_one_example(self) -> dict[Instance, InferredFunction]:
        """The bodies again, where an input's unknown first dimension is 1."""
        fed = {}
        for ref in map(Ref.parse, self.inputs.values()):
            fact, outputs = self.fact(ref), self.main.inferred.facts.get(ref.node, ())
            if fact.shape and fact.shape[0] is None and len(outputs) == 1:
                fed[ref.node] = Fact(fact.dtype, (1, *fact.shape[1:]))
        return self._inferred(self.main.instance, fed) if fed else {}

    def flops(self, body: InferredFunction, node: Node) -> int | None:
        """For one example, of the node itself, without the functions that it calls."""
        from pbconv.analysis.costs import flops

        body = self._for_one_example.get(body.instance, body)
        if node.name in body.instance.broken or node.name in body.inferred.problems:
            return None
        inputs = [body.inferred[ref].shape for ref in node.inputs]
        return flops(node, inputs, [fact.shape for fact in body.inferred.facts[node.name]])

    @cached_property
    def needed(self) -> list[tuple[InferredFunction, Node]]:
        """The nodes between the inputs and the outputs, or all if there are no outputs."""
        if not self.outputs:
            return list(self.nodes())
        main, kept = self.main.instance.function.body.nodes, self._between_ends
        found = [(self.main, node) for name, node in main.items() if name in kept]
        waiting = defaultdict(list)
        for body in self.bodies[1:]:
            waiting[body.instance.function.name].append(body)
        for _, node in found:  # It grows as functions are reached.
            for name in node.may_call():
                for body in waiting.pop(name, ()):
                    found.extend((body, n) for n in body.instance.function.body.nodes.values())
        return found

    @property
    def _between_ends(self) -> set[str]:
        fetched = [Ref.parse(tensor) for tensor in self.outputs.values()]
        fed = [ref for name in self.inputs if (ref := self.find(name))]
        return {*between(self.graph, fed, fetched).nodes, *(ref.node for ref in fed)}

    def _merged(self, name: str, ref: Ref, shape: Ranked) -> Shape:
        known = self.fact(ref).shape
        if not shapes.compatible(known, shape):
            raise PbconvError(
                f"input {printable(name)} has shape {shapes.show(known)}, "
                f"so --input-shape cannot make it {shapes.show(shape)}"
            )
        return shapes.merge(known, shape)

    def _placeholder(self, name: str, ref: Ref, shape: Shape) -> Node:
        node = self.graph.nodes[ref.node]
        if ref.port or (node.op not in FEEDABLE and len(self.main.inferred.facts[node.name]) != 1):
            message = f"--input-shape needs a node with one output, and {name} is not one"
            raise PbconvError(printable(message))
        return placeholder(node.name, self.fact(ref).dtype, shape, self.graph.producer)


def placeholder(name: str, dtype: DType | None, shape: Shape, producer: int) -> Node:
    # Until it was retired, only PlaceholderV2 could tell a scalar from an unknown shape.
    is_old = producer < opdefs.get("PlaceholderV2").retired
    op = "PlaceholderV2" if is_old and shape == () else "Placeholder"
    return Node(name, op, attrs={"dtype": dtype, "shape": ShapeAttr(shape)})


def _empty_tensors(body: InferredFunction) -> int:
    return sum(0 in (fact.shape or ()) for facts in body.inferred.facts.values() for fact in facts)
