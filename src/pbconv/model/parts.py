"""The part of a model that a command works on: what lies between its inputs and its outputs."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pbconv.analysis.input_pipelines import takes_from_pipeline
from pbconv.analysis.survey import Survey, placeholder
from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, printable, raise_errors
from pbconv.base.limits import current
from pbconv.base.shapes import MAX_RANK, Ranked, Shape
from pbconv.graph import Function, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS, between, cut
from pbconv.kernel.state import State, Variable
from pbconv.loading.opening import Opened
from pbconv.model.model import WatchedModel, restored_state
from pbconv.rewrite.editor import as_constant
from pbconv.runtime.feeds import to_tensor
from pbconv.runtime.run import Observer
from pbconv.runtime.session import Options
from pbconv.schema.functions import normalize_function

Reference = Callable[[Mapping[str, Any], Observer | None], list[Array]]


@dataclass(frozen=True)
class End:
    """An input or an output of a part."""

    name: str
    """What users call it: a signature's key, or the name as they gave it."""
    old: str
    """Its tensor in the original."""
    new: Ref
    dtype: DType | None = None
    shape: Shape = None
    is_optional: bool = False
    variable: Variable | None = None
    """For exposed state, what stands for this end in the original, in place of `old`."""
    dim_names: tuple[str | None, ...] = ()
    """What the user calls its dimensions, if anything. Those of one name have one size."""


@dataclass(eq=False)
class Part:
    function: Function
    """Normalized. Its inputs are placeholders, and its results are the outputs in order."""
    inputs: list[End]
    outputs: list[End]
    survey: Survey
    """Of the original."""
    bound: dict[str, Array]
    """The tensors of the original that are constants here."""
    changes: Counter[str] = field(default_factory=Counter)
    initial_state: dict[str, Array] = field(default_factory=dict)
    """The saved value of each input that stands for a variable. Those inputs come last."""
    reference: Reference | None = None
    """Gives `expected`, where the part is meant to be more than one run of the original."""
    telling_batch: int | None = None
    """Where the batch was made dynamic, a size that the original does not take."""

    @cached_property
    def state(self) -> State:
        return restored_state(self.survey.opened)

    @cached_property
    def original(self) -> WatchedModel:
        """It runs node by node, so no rewrite affects the expected results."""
        return WatchedModel(self.survey.opened.graph, self.state, Options(False), current())

    @property
    def end_nodes(self) -> list[str]:
        """The nodes that every pass must keep."""
        return [end.new.node for end in (*self.inputs, *self.outputs)]

    def expected(self, feeds: Mapping[str, Any], observer: Observer | None = None) -> list[Array]:
        """The original's outputs, in order. `feeds` is keyed by the inputs' `name`."""
        if self.reference:
            return self.reference(feeds, observer)
        given = {}
        for end in self.inputs:
            if end.variable:
                end.variable.write(feeds[end.name].copy())
            elif end.name in feeds:
                given[end.old] = feeds[end.name]
        fetches = [end.old for end in self.outputs if not end.variable]
        results = self.original.run_watched(self.bound | given, fetches, observer)
        return [end.variable.read() if end.variable else results[end.old] for end in self.outputs]

    def input_named(self, name: str) -> End:
        """By any name that it has, in the original or here."""
        for end in self.inputs:
            if name == end.name:
                return end
        ref = self.survey.find(name)
        for end in self.inputs:
            if str(ref) == end.old or Ref.parse(name) == end.new:
                return end
        names = [end.name for end in self.inputs]
        raise PbconvError(printable(f"{name} is not one of the inputs, {names}"))

    def rename(self, names: Mapping[str, str]) -> None:
        """Give nodes new names, which must be free once all are given."""

        def moved(ref: Ref) -> Ref:
            return Ref(names.get(ref.node, ref.node), ref.port)

        body = self.function.body
        nodes = [
            node.replace(
                name=names.get(name, name),
                inputs=tuple(map(moved, node.inputs)),
                controls=tuple(names.get(control, control) for control in node.controls),
            )
            for name, node in body.nodes.items()
        ]
        self.function = dataclasses.replace(
            self.function,
            body=body.with_nodes({node.name: node for node in nodes}),
            results=tuple(map(moved, self.function.results)),
        )
        self.inputs = [dataclasses.replace(end, new=moved(end.new)) for end in self.inputs]
        self.outputs = [dataclasses.replace(end, new=moved(end.new)) for end in self.outputs]


def listed(names: Iterable[str] | None) -> list[str]:
    """One name stands for a list of it, not for its letters."""
    return [names] if isinstance(names, str) else list(names or ())


def part_of(
    opened: Opened,
    *,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    bind: Mapping[str, Any] | None = None,
    input_shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    keep_optional: bool = True,
) -> Part:
    """Cut a model. The inputs are those given, in order, and then any others that it needs.

    Without `keep_optional`, a placeholder with a default becomes a plain one if it is among the
    inputs given or the model's own, and else stands for its default.
    """
    survey = Survey(opened)
    given, wanted = listed(inputs), listed(outputs)
    is_whole = not (given or wanted)
    wanted = wanted or _default_outputs(survey)
    fetched = [survey.ref(name, is_output=True) for name in wanted]
    bound = {survey.ref(name): (name, value) for name, value in (bind or {}).items()}
    fed = _named_inputs(survey, given, bound)
    survey = survey.holding([*fed, *fetched, *bound])

    constants = {ref.node: _constant(survey, ref, *pair) for ref, pair in bound.items()}
    graph = survey.graph.with_nodes(survey.graph.nodes | constants)

    def is_optional(ref: Ref) -> bool:
        node = graph.nodes[ref.node]
        return _has_default(node) and not takes_from_pipeline(node, graph)

    declared: dict[Ref, str] = {}
    for name in survey.inputs:
        ref = survey.ref(name)
        is_left_alone = given and is_optional(ref) and not opened.signature
        if ref not in fed and ref not in bound and not is_left_alone:
            declared.setdefault(ref, name)
    used = between(graph, [*fed, *declared], fetched).used
    keeps_unused = is_whole and opened.signature
    fed |= {ref: name for ref, name in declared.items() if keeps_unused or ref in used}
    optional = [ref for ref in fed if keep_optional and is_optional(ref)]
    needed = between(graph, fed.keys() - optional, [*fetched, *optional]).nodes
    for name, node in needed.items():
        if node.op in PLACEHOLDERS or (keep_optional and _has_default(node)):
            fed.setdefault(Ref(name), name)
    optional = [ref for ref in fed if keep_optional and is_optional(ref)]

    sized = _shapes_by_input(survey, fed, input_shapes or {})
    ends = [_input(survey, ref, name, sized.get(ref), ref in optional) for ref, name in fed.items()]
    placeholders = {ref: _placeholder(survey, end) for ref, end in zip(fed, ends)}
    function, names = cut(graph, placeholders, fetched)
    instance = normalize_function(function)
    raise_errors(found for found in instance.problems if found.code != "unknown-op")
    function = instance.function
    if not keep_optional:
        function = _with_defaults(function)
    return Part(
        function,
        [dataclasses.replace(end, new=Ref(names[ref])) for ref, end in zip(fed, ends)],
        [End(name, str(old), new) for name, old, new in zip(wanted, fetched, function.results)],
        survey,
        {name: node.attrs["value"].array() for name, node in constants.items()},
    )


def _default_outputs(survey: Survey) -> list[str]:
    opened = survey.opened
    if opened.signatures and not opened.signature:
        keys = printable(", ".join(opened.signatures))
        raise PbconvError(f"the model has no default signature; choose one of {keys}")
    if not survey.outputs:
        raise PbconvError("the graph has no likely outputs; name them with -o")
    return list(survey.outputs)


def _named_inputs(survey: Survey, given: Sequence[str], bound: Iterable[Ref]) -> dict[Ref, str]:
    signature = survey.opened.signature
    keys = {Ref.parse(name): key for key, name in signature.inputs.items()} if signature else {}
    constants = {ref.node for ref in bound}
    fed: dict[Ref, str] = {}
    for name in given:
        ref = survey.ref(name)
        if ref.node in constants:
            raise PbconvError(printable(f"{ref.node} is bound, so it cannot be an input too"))
        fed.setdefault(ref, keys.get(ref, name))
    return fed


def _constant(survey: Survey, ref: Ref, name: str, value: Any) -> Node:
    node, fact = survey.graph.nodes[ref.node], survey.fact(ref)
    if fact.dtype is None or (
        node.op not in FEEDABLE and len(survey.main.inferred.facts[ref.node]) > 1
    ):
        raise PbconvError(printable(f"cannot bind {name}: it is not its node's one, typed output"))
    tensor = Tensor(to_tensor(value, name, fact.dtype, fact.shape), fact.dtype)
    return as_constant(Node(node.name, ""), tensor)


def _has_default(node: Node) -> bool:
    return node.op == "PlaceholderWithDefault"


def _shapes_by_input(
    survey: Survey, fed: Mapping[Ref, str], given: Mapping[str, Sequence[int | str | None]]
) -> dict[Ref, Sequence[int | str | None]]:
    found = {}
    for name, shape in given.items():
        if not name and len(fed) != 1:
            message = f"the inputs are {list(fed.values())}, so write NAME= before the shape"
            raise PbconvError(printable(message))
        ref = survey.ref(name) if name else next(iter(fed))
        if ref not in fed:
            message = f"{name} is given a shape, but the inputs are {list(fed.values())}"
            raise PbconvError(printable(message))
        found[ref] = shape
    return found


def checked_shape(name: str, shape: Any) -> Ranked:
    """A caller's sizes, in which None, -1 and a name stand for a dynamic dimension."""
    try:
        dims = [-1 if dim is None or _is_name(dim) else dim.__index__() for dim in shape]
    except (TypeError, AttributeError):
        dims = None
    if (
        dims is None
        or isinstance(shape, str)
        or len(dims) > MAX_RANK
        or any(dim < -1 for dim in dims)
    ):
        message = f"the shape of {name} must be like (1, 224, None, 3), not {shape!r}"
        raise PbconvError(printable(message))
    return tuple(None if dim == -1 else dim for dim in dims)


def _is_name(dim: object) -> bool:
    return isinstance(dim, str) and dim.isidentifier()


def _input(survey: Survey, ref: Ref, name: str, given: Any, is_optional: bool) -> End:
    shape = None if given is None else checked_shape(name, given)
    node, fact = survey.graph.nodes[ref.node], survey.fact(ref)
    if fact.dtype is None and node.op not in FEEDABLE:
        raise PbconvError(printable(f"cannot cut at {ref}: its type is not known"))
    if not shapes.compatible(fact.shape, shape):
        raise PbconvError(
            f"input {printable(name)} has shape {shapes.show(fact.shape)}, so it cannot be "
            f"{shapes.show(shape)}; `pbconv edit` changes a fixed size"
        )
    names = tuple(dim if _is_name(dim) else None for dim in (given if shape else ()))
    for dim, size in zip(names, fact.shape or ()):
        if dim and size is not None:
            raise PbconvError(
                printable(f"input {name} has shape {shapes.show(fact.shape)}, so {dim} is always ")
                + f"{size}; write that, or make the dimension dynamic with `pbconv edit`"
            )
    shape = shapes.merge(fact.shape, shape)
    return End(name, str(ref), ref, fact.dtype, shape, is_optional, dim_names=names)


def _placeholder(survey: Survey, end: End) -> Node:
    """The node that takes the place of an input's tensor."""
    node = survey.graph.nodes[end.new.node]
    is_as_declared = end.shape == survey.fact(end.new).shape
    if is_as_declared and (end.is_optional or node.op in PLACEHOLDERS):
        return node
    if end.is_optional:
        return node.replace(attrs={"dtype": end.dtype, "shape": ShapeAttr(end.shape)})
    return placeholder(node.name, end.dtype, end.shape, survey.graph.producer)


def _with_defaults(function: Function) -> Function:
    nodes = {
        name: node.replace(op="Identity", attrs={"T": node.attrs["dtype"]})
        for name, node in function.body.nodes.items()
        if _has_default(node)
    }
    return dataclasses.replace(function, body=function.body.with_nodes(function.body.nodes | nodes))
