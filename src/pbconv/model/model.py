"""`load` and `Model`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pbconv.analysis.names import Names
from pbconv.base.dtypes import RESOURCE, Array, DType
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied, current
from pbconv.base.phrases import abridged, show_type
from pbconv.base.shapes import NamedShape, Shape, is_static
from pbconv.graph import Graph, Ref, ShapeAttr
from pbconv.graph.subgraph import FEEDABLE
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.state import State
from pbconv.loading.opening import Opened, Signature, open_model
from pbconv.runtime.feeds import dtype_of, to_tensor
from pbconv.runtime.run import Observer
from pbconv.runtime.session import Callee, Options, Session
from pbconv.schema.normalize import Normalized, normalize, normalize_alone

if TYPE_CHECKING:
    from pbconv.analysis.dimensions import GraphDimensions

Kind = TypeVar("Kind", bound="Model")

_MOST_REQUESTS = 16


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any] | None
    """The dtype of the arrays that `run` takes and gives, or None if the graph does not say."""
    shape: Shape
    """None for an unknown rank, else a tuple with None for each unknown size."""

    @cached_property
    def dims(self) -> NamedShape:
        """`shape`, with a name or a formula for each size that the inputs' shapes decide."""
        find: Callable[[], NamedShape] | None = vars(self).pop("_find_dims", None)
        return find() if find else self.shape

    def __getstate__(self) -> dict[str, Any]:
        return {"dims": self.dims, **vars(self)}


@dataclass(frozen=True)
class _Request:
    callee: Callee
    feeds: Sequence[tuple[str, DType, Shape]]
    fetched: Sequence[str]


def _session_for(graph: Graph, state: State, options: Options) -> Session:
    if options.engine == "numpy":
        return Session(graph, state, options)
    from pbconv.engine.session import OnnxRuntimeSession

    return OnnxRuntimeSession(graph, state, options)


class Model:
    """A loaded graph with its variables. Make one with `load`."""

    def __init__(
        self,
        graph: Graph,
        state: State,
        options: Options,
        limits: Limits,
        signature: Signature | None = None,
        signature_keys: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._graph = graph
        self._names = Names(graph, signature, variables)
        self._signature_keys = signature_keys
        self._limits = limits
        self._session = _session_for(graph, state, options)
        self._dimensions: GraphDimensions | None = None
        self._text_source: tuple[Path, int] | None = None
        """The text file that it came from, and which of that file's graphs it is."""
        # Caches of bound methods would be a cycle, and keep a dropped model's memory.
        this = weakref.proxy(self)
        self._request = lru_cache(_MOST_REQUESTS)(partial(Model._make_request, this))
        self._feed_type = lru_cache(1024)(partial(Model._find_feed_type, this))

    @property
    def inputs(self) -> list[TensorSpec]:
        return [self._spec(name, self._names.ref(name)) for name in self._names.inputs]

    @property
    def outputs(self) -> list[TensorSpec]:
        return [self.spec(name) for name in self._names.outputs]

    @property
    def weights(self) -> dict[str, Array]:
        """Read-only arrays by name: the variables as they are now, or else the constants."""
        from pbconv.analysis.parameters import named_weights

        with applied(self._limits):
            return named_weights(self._names, self._session.state)

    def spec(self, name: str) -> TensorSpec:
        """What can be inferred of a tensor without running the graph."""
        return self._spec(name, self._names.ref(name, is_output=True))

    def _spec(self, name: str, ref: Ref) -> TensorSpec:
        holder = self._holding([ref])
        holder._check_port(ref)
        fact = holder._inferred[ref]
        if fact.dtype is RESOURCE and fact.content:  # Fetching a variable gives its value.
            fact = fact.content
        spec = TensorSpec(name, fact.dtype.numpy if fact.dtype else None, fact.shape)
        if not is_static(fact.shape):  # Few callers want the names, so the others do not pay.
            vars(spec)["_find_dims"] = partial(self._named, ref, fact.shape)
        return spec

    def _named(self, ref: Ref, shape: Shape) -> NamedShape:
        from pbconv.analysis.dimensions import GraphDimensions

        fed = [self._names.ref(name) for name in self._names.inputs]
        fetched = [self._names.ref(name, is_output=True) for name in self._names.outputs]
        others = [] if ref in fed + fetched else [ref.node]
        with applied(self._limits):
            if others or self._dimensions is None:
                holder = self._holding([*fed, *fetched, ref])
                facts = {x: holder._inferred[x] for x in fed}
                found = GraphDimensions(
                    holder._graph, self._session.functions, facts, fetched, others
                )
                if others:
                    return found.named(ref, shape)
                self._dimensions = found
            return self._dimensions.named(ref, shape)

    def run(
        self, feeds: Mapping[str, Any] | None = None, fetches: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Compute `fetches`, by default `outputs`. A node with no outputs is run for its effect."""
        return self._run({} if feeds is None else feeds, fetches)

    def _run(
        self,
        feeds: Mapping[str, Any],
        fetches: Iterable[str] | None,
        observer: Observer | None = None,
    ) -> dict[str, Array]:
        if not isinstance(feeds, Mapping):
            names = ", ".join(map(repr, self._names.inputs))
            raise PbconvError(f"feeds must be a dict from names to values; the inputs are {names}")
        if fetches is None:
            if self._signature_keys and not self._names.signature:
                keys = printable(", ".join(self._signature_keys))
                raise PbconvError(f"the model has no default signature; choose one of {keys}")
            fetches = self._names.outputs
            if not fetches:
                raise PbconvError("the graph has no likely outputs; name the tensors to fetch")
        with applied(self._limits):
            fed = [
                (name, self._feed_type(name) or dtype_of(value, name))
                for name, value in feeds.items()
            ]
            wanted = (fetches,) if isinstance(fetches, str) else tuple(fetches)
            try:
                request = self._request(tuple(fed), wanted)
                args = [to_tensor(feeds[feed[0]], *feed) for feed in request.feeds]
                return dict(zip(request.fetched, request.callee(args, observer)))
            except PbconvError as error:
                if error._problems and self._text_source:
                    from pbconv.formats.pointing import point_at_lines

                    point_at_lines(error, *self._text_source)
                raise

    def _make_request(
        self, feeds: tuple[tuple[str, DType], ...], fetches: tuple[str, ...]
    ) -> _Request:
        fed: dict[Ref, DType] = {}
        for name, dtype in feeds:
            if (ref := self._names.ref(name)) in fed:
                raise PbconvError(printable(f"{ref} is fed twice, the second time as {name!r}"))
            fed[ref] = dtype
        refs = {name: self._names.ref(name, is_output=True) for name in fetches}
        holder = self._holding([*fed, *refs.values()])
        targets = [name for name, ref in refs.items() if holder._is_target(name, ref)]
        fetched = [name for name in refs if name not in targets]
        callee = holder._session.prepare(
            fed, [refs[name] for name in fetched], [refs[name].node for name in targets]
        )
        shapes = map(holder._declared_shape, fed)
        specs = [(name, dtype, shape) for (name, dtype), shape in zip(feeds, shapes)]
        return _Request(callee, specs, fetched)

    def _holding(self, refs: Iterable[Ref]) -> Model:
        """The model whose own graph has these tensors."""
        return self if self._names.graph_with(refs) is self._graph else self._expanded

    @cached_property
    def _expanded(self) -> Model:
        session = self._session
        return Model(self._names.expanded, session.state, session.options, self._limits)

    def _is_target(self, name: str, ref: Ref) -> bool:
        return ref.node.endswith(name) and normalize_alone(self._graph, ref.node).dtypes == ()

    def _find_feed_type(self, name: str) -> DType | None:
        ref = self._names.ref(name)
        return self._holding([ref])._type_of(ref)

    def _type_of(self, ref: Ref) -> DType | None:
        types = normalize_alone(self._graph, ref.node).dtypes
        if types is None or ref.port >= len(types) or types[ref.port] is None:
            self._check_port(ref)
            types = self._normalized.graph.nodes[ref.node].dtypes
        return types[ref.port] if types else None

    def _declared_shape(self, ref: Ref) -> Shape:
        node = normalize_alone(self._graph, ref.node)
        shape = node.attrs.get("shape") if node.op in FEEDABLE else None
        return shape.dims if isinstance(shape, ShapeAttr) else None

    def _check_port(self, ref: Ref) -> None:
        types = self._normalized.graph.nodes[ref.node].dtypes
        if types is not None and ref.port >= len(types):
            message = f"there is no {ref.node}:{ref.port}: the node has {len(types)} outputs"
            raise PbconvError(printable(message))

    @cached_property
    def _normalized(self) -> Normalized:
        return normalize(self._graph)

    @cached_property
    def _inferred(self) -> Inferred:
        with applied(self._limits):
            inference = Inference(self._session.functions)
            return inference.graph(self._normalized.graph, {}, self._normalized.broken)

    def __repr__(self) -> str:
        inputs, outputs = (
            abridged([repr(name[:80]) for name in names], 5) or "none"
            for names in (self._names.inputs, self._names.outputs)
        )
        return f"<Model: inputs {inputs}; outputs {outputs}>"

    def _repr_html_(self) -> str:
        from pbconv.report.html import html_table

        rows = []
        for side, names in (("input", self._names.inputs), ("output", self._names.outputs)):
            for name, tensor in names.items():
                fact = self._inferred[ref := Ref.parse(tensor)]
                rows.append([side, name, show_type(fact.dtype, self._named(ref, fact.shape))])
        signature = self._names.signature
        return html_table(f"Model, signature {signature.key}" if signature else "Model", rows)

    def __reduce__(self) -> tuple[Any, ...]:
        session = self._session
        names = self._names.signature, self._signature_keys, self._names.variables
        return Model, (self._graph, session.state, session.options, self._limits, *names)


class WatchedModel(Model):
    """A model whose runs pbconv's own tools can follow node by node."""

    @property
    def state(self) -> State:
        return self._session.state

    def run_watched(
        self, feeds: Mapping[str, Any], fetches: Iterable[str], observer: Observer | None
    ) -> dict[str, Array]:
        return self._run(feeds, fetches, observer)


def load(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: Any = None,
    moving_averages: bool = False,
    optimize: bool = True,
    threads: int | None = None,
    seed: int | None = None,
    limits: Limits | None = None,
    engine: str = "numpy",
    provider: str | None = None,
) -> Model:
    """Load a graph file, a folder, an archive, a checkpoint's `.meta`, bytes or a GraphDef.

    signature: the SavedModel signature whose keys name the inputs and outputs.
    tags: which of a SavedModel's graphs to use.
    checkpoint: where the variables are, if not beside the model.
    moving_averages: give each variable its moving average, where the checkpoint has one.
    engine: "onnxruntime" runs what it can in ONNX Runtime, and the rest in NumPy.
    provider: for that engine, an execution provider other than the CPU, such as "CUDA".
    """
    options = Options(optimize, threads, engine, provider)
    with applied(limits):
        opened = open_model(
            source,
            signature=signature,
            tags=tags,
            checkpoint=checkpoint,
            moving_averages=moving_averages,
        )
        return _made(Model, opened, options, seed)


def image_input(model: Model) -> TensorSpec:
    """The only input, with the number of channels that the graph needs."""
    from pbconv.analysis.channels import with_channels

    if len(inputs := model.inputs) != 1:
        raise PbconvError(f"the model has {len(inputs)} inputs; give one of `model.inputs`")
    ref = model._names.ref(inputs[0].name)
    fact = with_channels(model._names, ref, model._inferred[ref])
    return TensorSpec(inputs[0].name, inputs[0].dtype, fact.shape)


def model_of(opened: Opened, options: Options, seed: int | None = None) -> WatchedModel:
    return _made(WatchedModel, opened, options, seed)


def _made(kind: type[Kind], opened: Opened, options: Options, seed: int | None) -> Kind:
    """The limits now in force stay with the model."""
    state = restored_state(opened, seed)
    names = opened.signature, [*opened.signatures], opened.variable_nodes
    model, document = kind(opened.graph, state, options, current(), *names), opened.document
    if document.is_text_format and document.path and document.text is None:
        index = (at for at, graph in enumerate(document.graphs()) if graph is opened.graph_def)
        model._text_source = document.path, next(index, 0)
    return model


def restored_state(opened: Opened, seed: int | None = None) -> State:
    """With the variables restored and the tables filled."""
    state = State(seed)
    if opened.has_state:
        from pbconv.loading.restoring import restore

        restore(opened, state)
    return state
