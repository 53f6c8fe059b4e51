"""The stages from a normalized function to its plan."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import cached_property

from pbconv.base import blas
from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Node
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import bind
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import Kernel
from pbconv.kernel.rules import is_decided
from pbconv.kernel.state import State
from pbconv.ops.state.branching import truth
from pbconv.passes.pipelines import for_numpy, with_functional_loops
from pbconv.passes.variables import settle_unwritten, settle_variables
from pbconv.rewrite.editor import FUSED
from pbconv.rewrite.passes import Rewriter
from pbconv.runtime.actions import guarded
from pbconv.runtime.branches import with_shared_branches
from pbconv.runtime.control import ControlKernels
from pbconv.runtime.mapping import Mapper
from pbconv.runtime.plan import Plan
from pbconv.runtime.remembering import remembering
from pbconv.runtime.run import current_run
from pbconv.runtime.schedule import schedule
from pbconv.runtime.shortcuts import Test, counting_test, quick_kernel
from pbconv.runtime.threads import Runnable, SplitPlan, with_crew
from pbconv.runtime.variable_layouts import lay_out_variables
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.tuned.passes.banding import gains_from_bands
from pbconv.tuned.passes.batching import cut_off_head


class Planner:
    """Makes the plans for one set of feeds and fetches. They work only while it is kept."""

    def __init__(
        self, functions: Functions, state: State, optimize: bool, writes_variables: bool = True
    ) -> None:
        self.writes_variables = writes_variables
        self.functions = functions
        self.state = state
        self.optimize = optimize
        self._control = ControlKernels(self)
        self._with_whiles: dict[Instance, tuple[Planner, Instance] | None] = {}

    def plan(self, instance: Instance, args: Sequence[Fact]) -> Plan:
        return self._scheduled(*self._rewritten(instance, args))

    def plan_test(self, instance: Instance, args: Sequence[Fact]) -> Test:
        """For a loop's condition."""
        function, inferred = self._rewritten(instance, args)
        if self.optimize and (test := counting_test(function, inferred)):
            return test
        plan = self._scheduled(function, inferred)
        return lambda values: truth(plan(values, current_run.get())[0])

    @collector_paused()
    def plan_main(self, instance: Instance, args: Sequence[Fact]) -> Runnable:
        """As `plan`, for the outermost function, whose batch may be split."""
        if self.optimize and not self.writes_variables:
            if instance not in self._with_whiles:
                self._with_whiles[instance] = self._for_functional_form(instance)
            if found := self._with_whiles[instance]:
                return found[0]._plan_in_parts(found[1], args)
        return self._plan_in_parts(instance, args)

    def _for_functional_form(self, instance: Instance) -> tuple[Planner, Instance] | None:
        """The loops' bodies are new functions, so they need a planner that knows of them."""
        if (function := with_functional_loops(instance.function)) is None:
            return None
        functions = Functions(function.body.functions)
        planner = Planner(functions, self.state, optimize=True, writes_variables=False)
        return planner, normalize_function(function)

    def _plan_in_parts(self, instance: Instance, args: Sequence[Fact]) -> Runnable:
        function, inferred = self._rewritten(instance, args)
        head, rest = cut_off_head(function, inferred) if self.optimize else (None, function)
        if head is None:
            return self._whole(rest or function, inferred)
        after = self._whole(rest, inferred) if rest else None
        return SplitPlan(self._scheduled(head.function, inferred), head.batch, after)

    def _whole(self, function: Function, inferred: Inferred) -> Runnable:
        plan = self._scheduled(function, inferred)
        if not self.optimize or not gains_from_bands(function, inferred, self.functions):
            return plan
        return with_crew(with_shared_branches(plan, inferred, blas.usable_cores()), plan)

    @cached_property
    def _mapper(self) -> Mapper:
        return Mapper(Planner(self.functions, self.state, optimize=False))

    def _rewritten(self, instance: Instance, args: Sequence[Fact]) -> tuple[Function, Inferred]:
        rewriter = Rewriter(instance.function, self.functions, args)
        if self.optimize:
            for_numpy(rewriter, self._settled)
        return rewriter.function, rewriter.inferred

    def _scheduled(self, function: Function, inferred: Inferred) -> Plan:
        return schedule(function, inferred, lambda node, facts: self._kernel(node, facts, inferred))

    def _settled(self, function: Function) -> Function:
        function = _with_defaults_taken(function)
        if not self.writes_variables:
            return settle_variables(lay_out_variables(function, self.state), self.state)
        return function if function.name else settle_unwritten(function, self.functions, self.state)

    def _kernel(self, node: Node, facts: Sequence[Fact], inferred: Inferred) -> tuple[Kernel, bool]:
        if problem := inferred.problems.get(node.name):
            raise PbconvError(problem.message)
        if node.op == FUSED:
            return node.attrs["kernel"], len(node.dtypes or ()) == 1
        if (
            kernel := self.optimize
            and node.op not in registry.USER_OPS
            and quick_kernel(node, facts)
        ):
            return kernel, opdefs.get(node.op).gives_one
        if kernel := self._control.kernel(node, facts):
            return kernel, False
        op = registry.find(node.op)
        assert op
        kernel = bind(op, node, facts, self.state, self._mapper)
        if not is_decided(op, node, facts):
            kernel = guarded(kernel, op, node, facts)
        gives_one = opdefs.get(node.op).gives_one
        if self.optimize and gives_one:
            kernel = remembering(kernel, op, facts, inferred.facts[node.name][0])
        return kernel, gives_one


def _with_defaults_taken(function: Function) -> Function:
    """What a run feeds is an argument by now, so an optional input that is left is its default."""
    nodes = function.body.nodes
    taken = {
        name: node.replace(
            op="EnsureShape", attrs={"T": node.attrs["dtype"], "shape": node.attrs["shape"]}
        )
        for name, node in nodes.items()
        if node.op == "PlaceholderWithDefault"
    }
    if not taken or "EnsureShape" in registry.USER_OPS:
        return function
    return dataclasses.replace(function, body=function.body.with_nodes({**nodes, **taken}))
