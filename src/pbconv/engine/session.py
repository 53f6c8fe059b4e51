"""A session whose planner hands segments of each function to ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.base import blas
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.engine import partition, placement
from pbconv.engine.kernel import SegmentKernel
from pbconv.engine.providers import CPU, EngineError, find_provider
from pbconv.exporters.program import Refused
from pbconv.graph import Function, Graph, Node
from pbconv.graph.order import ENTERS, SWITCHES
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.kernel.state import State
from pbconv.passes import pipelines
from pbconv.passes.idioms.recurrences import unlist_sequences
from pbconv.rewrite.passes import Rewriter
from pbconv.runtime.planner import Planner
from pbconv.runtime.session import Options, Session
from pbconv.runtime.threads import Runnable
from pbconv.schema.functions import Functions, Instance, normalize_function

_LEAST_WORK, _LEAST_SHARED_WORK = 10**6, 10**7
"""The floating-point operations that repay a call of ONNX Runtime, and waking its threads."""
_MOST_ATTEMPTS = 4


class OnnxRuntimeSession(Session):
    def __init__(self, graph: Graph, state: State, options: Options) -> None:
        if not options.optimize:
            raise PbconvError(
                "--engine onnxruntime does not run node by node, so it does not go with "
                "--no-optimize, --save-all, --expect or --check-finite"
            )
        super().__init__(graph, state, options)
        self._provider = find_provider(options.provider)

    def _planner(self, writes_variables: bool) -> Planner:
        return _Planner(self.functions, self.state, writes_variables, self._provider)


class _Planner(Planner):
    def __init__(
        self, functions: Functions, state: State, writes_variables: bool, provider: str
    ) -> None:
        super().__init__(functions, state, True, writes_variables)
        self._provider = provider
        self._last: tuple[int, Sequence[Fact], Runnable] | None = None

    def plan_main(self, instance: Instance, args: Sequence[Fact]) -> Runnable:
        """Each plan holds its own copy of the weights, so all shapes after the first share one.

        Other providers gain too much from static shapes for that.
        """
        if self._last and self._last[0] == self.state.epoch and self._provider == CPU:
            _, known, plan = self._last
            widened = [old.either(new) for old, new in zip(known, args)]
            if [fact.key() for fact in widened] == [fact.key() for fact in known]:
                return plan
            if all(fact.shape is not None for fact in widened):
                args = widened
        self._last = self.state.epoch, args, super().plan_main(instance, args)
        return self._last[2]

    def _for_functional_form(self, instance: Instance) -> tuple[Planner, Instance] | None:
        """All that follows a Switch would stay in NumPy, so conditionals are converted too."""
        ops = {node.op for node in instance.function.body.nodes.values()}
        if ops.isdisjoint(ENTERS | SWITCHES) or ops.isdisjoint(placement.PRODUCTS):
            return None
        rewriter = Rewriter(instance.function)
        try:
            rewriter.run(pipelines.make_functional)
        except UnsupportedError:
            return None
        functions = Functions(rewriter.function.body.functions)
        planner = _Planner(functions, self.state, False, self._provider)
        return planner, normalize_function(rewriter.function)

    def _rewritten(self, instance: Instance, args: Sequence[Fact]) -> tuple[Function, Inferred]:
        rewriter = Rewriter(instance.function, self.functions, args)
        pipelines.before_partitioning(rewriter, self._settled)
        rewriter.function = partition.with_checks_as_targets(rewriter.function, rewriter.inferred)
        rewriter.sweep([unlist_sequences])  # Those edges may have kept a loop's lists.
        function = self._partitioned(rewriter.function, rewriter.inferred)
        return super()._rewritten(Instance(function, [], set()), args)

    def _partitioned(self, function: Function, inferred: Inferred) -> Function:
        """The nodes that the exporter refuses stay in NumPy, and the rest is cut anew."""
        sizes = placement.size_nodes(function, inferred)
        exportable = placement.exportable_nodes(function, inferred, sizes)
        if self._provider == CPU:
            exportable -= placement.narrow_layers(function, inferred)
        made: dict[tuple[str, ...], tuple[partition.Segment, SegmentKernel]] = {}
        for _ in range(_MOST_ATTEMPTS):
            chosen = _worthwhile(function, inferred, partition.groups(function, exportable))
            made = {members: made[members] for members in chosen if members in made}
            before = len(exportable)
            for members in [members for members in chosen if members not in made]:
                segment = partition.segment_of(function, inferred, members)
                if not (segment.inputs and segment.function.results):
                    continue
                threads = blas.usable_cores() if chosen[members] >= _LEAST_SHARED_WORK else 1
                try:
                    made[members] = segment, SegmentKernel(segment, sizes, self._provider, threads)
                except EngineError:
                    raise
                except Refused as error:
                    causes = [found for found in error.refusals if found.is_cause]
                    names = {name for x in causes for name in (x.outermost, x.node.name)}
                    exportable -= names.intersection(members) or set(members)
                except UnsupportedError:
                    exportable -= set(members)
            if len(exportable) == before:
                break
        return partition.with_kernels(function, inferred, made.values()) if made else function


def _worthwhile(
    function: Function, inferred: Inferred, groups: list[list[str]]
) -> dict[tuple[str, ...], int]:
    """With the work of each. A loop or a branch needs more to be worth it than the main graph."""
    nodes = function.body.nodes
    work = {(*group,): sum(_work(nodes[name], inferred) for name in group) for group in groups}
    chosen = {
        group: amount
        for group, amount in work.items()
        if amount >= _LEAST_WORK
        or (not function.name and any(nodes[name].op in placement.PRODUCTS for name in group))
    }
    if not chosen and not function.name and work:
        return dict([max(work.items(), key=lambda item: item[1])])
    return chosen


def _work(node: Node, inferred: Inferred) -> int:
    """A dynamic dimension is taken to be of a modest size."""
    op = registry.find(node.op)
    assert op
    given, made = (
        [tuple(32 if size is None else size for size in fact.shape or ()) for fact in facts]
        for facts in (inferred.inputs_of(node), inferred.facts[node.name])
    )
    return op.cost(node, given, made) or 0
