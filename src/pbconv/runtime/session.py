"""A graph with its state, and the plans that have been made for it."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pbconv.base import blas, limits, shapes
from pbconv.base.collector import collector_paused
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError, printable, raise_errors
from pbconv.graph import Graph, Node, Ref
from pbconv.graph.subgraph import PLACEHOLDERS, extract
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle
from pbconv.kernel.state import State, Variable
from pbconv.passes.variables import writes_variables
from pbconv.runtime.cache import ShapeCache
from pbconv.runtime.run import Observer, Run, current_run
from pbconv.schema import opdefs
from pbconv.schema.foreign_ops import origin_of
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.schema.internal_ops import INTERNAL_OPS

if TYPE_CHECKING:
    from pbconv.runtime.planner import Planner

ENGINES = ("numpy", "onnxruntime")
_UNBOUNDED = nullcontext()


@dataclass(frozen=True)
class Options:
    optimize: bool = True
    threads: int | None = None
    engine: str = "numpy"
    provider: str | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and (type(self.threads) is not int or self.threads < 1):
            raise PbconvError(f"threads must be a positive int or None, not {self.threads!r}")
        if self.engine not in ENGINES:
            raise PbconvError(f"engine must be 'numpy' or 'onnxruntime', not {self.engine!r}")
        if self.provider is not None and self.engine == "numpy":
            raise PbconvError("a provider is for ONNX Runtime, so give --engine onnxruntime too")


class Session:
    def __init__(self, graph: Graph, state: State, options: Options) -> None:
        self.graph = graph
        self.state = state
        self.options = options
        self.functions = Functions(graph.functions)

    @collector_paused()
    def prepare(
        self, feeds: Mapping[Ref, DType], fetches: Sequence[Ref], targets: Sequence[str] = ()
    ) -> Callee:
        """Check that the fetches can be computed from the feeds, and give the way to do so."""
        instance = normalize_function(extract(self.graph, feeds, fetches, targets))
        reachable = list(self.functions.reachable(instance))
        raise_errors(p for found in reachable for p in found.problems if p.code != "unknown-op")
        nodes = [node for found in reachable for node in found.function.body.nodes.values()]
        _check_supported(nodes, self.graph.functions)
        _warn_if_outdated(reachable)
        _check_fed(instance.function.body.nodes.values())
        planner = self._planner(writes_variables(nodes))
        return Callee(self, planner, instance, [Fact(dtype) for dtype in feeds.values()])

    def _planner(self, writes_variables: bool) -> Planner:
        from pbconv.runtime.planner import Planner  # With all the passes, which only a run needs.

        return Planner(self.functions, self.state, self.options.optimize, writes_variables)


class Callee:
    """One set of feeds and fetches. Any number of threads may call it at once."""

    def __init__(
        self, session: Session, planner: Planner, instance: Instance, args: Sequence[Fact]
    ) -> None:
        self._planner = planner
        self._session = session
        self._instance = instance
        self._args = args
        self._reset()

    def _reset(self) -> None:
        epoch = self._session.state.epoch
        self._plans = ShapeCache(self._args, partial(self._planner.plan_main, self._instance))
        self._epoch = epoch

    def __call__(self, args: Sequence[Array], observer: Observer | None = None) -> list[Array]:
        """`args` must be read-only and of the declared types. The results are the caller's own."""
        if self._epoch != self._session.state.epoch:
            self._reset()
        run = Run(limits.current(), observer)
        token = current_run.set(run)
        try:
            threads = self._session.options.threads
            with np.errstate(all="ignore"), blas.bounded(threads) if threads else _UNBOUNDED:
                results = self._plans.get(args)(args, run)
        finally:
            current_run.reset(token)
        return list(map(_owned, results, self._instance.function.result_names))


def _owned(value: Array, name: str) -> Array:
    if value.dtype == object and value.shape == () and isinstance(value.item(), Variable):
        value = value.item().read()
    if value.dtype == object and value.size and isinstance(value.item(0), Handle):
        kind = type(value.item(0)).__name__
        raise UnsupportedError(printable(f"cannot fetch {name}: it is a {kind}, not an array"))
    # Feeds, constants and variables are read-only, and reused buffers are reached through views.
    return value if value.base is None and value.flags.writeable else value.copy()


def _check_supported(nodes: Iterable[Node], functions: Container[str]) -> None:
    by_op = defaultdict(list)
    for node in nodes:
        if node.op not in INTERNAL_OPS or node.dtypes is None:  # Else a pass has made it.
            by_op[node.op].append(node)
    missing = [
        op
        for op in sorted(by_op)
        if (op not in functions or opdefs.find(op)) and not registry.is_supported(op)
    ]
    if missing:
        listed = ", ".join(f"{op} ({_some(by_op[op])})" for op in missing)
        sentences = [
            f"pbconv cannot run these ops: {listed}",
            *filter(None, (origin_of(op, by_op[op][0].attrs) for op in missing)),
            "Feed the tensors that they make, fetch others, or add a kernel with register_op",
        ]
        raise UnsupportedError(printable(". ".join(sentences)))


def _warn_if_outdated(instances: Iterable[Instance]) -> None:
    """Once for each kind of fault that TensorFlow refuses and pbconv tolerates."""
    problems = {found.code: found for instance in instances for found in instance.problems}
    for code in ("retired-op", "input-dtype"):
        if found := problems.get(code):
            message = f"TensorFlow refuses node {found.node} ({found.op}): {found.message}"
            warnings.warn(printable(message), stacklevel=2)


def _some(nodes: Sequence[Node]) -> str:
    first = f"node {nodes[0].name}"
    return first if len(nodes) == 1 else f"{first} and {len(nodes) - 1} more"


def _check_fed(nodes: Iterable[Node]) -> None:
    missing = [
        f"{node.name} ({node.attrs['dtype']}{shapes.show(node.attrs['shape'].dims)})"
        for node in nodes
        if node.op in PLACEHOLDERS
    ]
    if missing:
        raise PbconvError(printable(f"these inputs need a value: {', '.join(missing)}"))
