"""The stages from a normalized function to its plan."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.errors import PbconvError
from pbconv.graph import Function, Node
from pbconv.infer.forward import Inferred
from pbconv.ops import registry
from pbconv.ops.binding import bind
from pbconv.ops.facts import Fact
from pbconv.ops.registry import Kernel
from pbconv.ops.rules import is_decided
from pbconv.ops.state import State
from pbconv.passes.standard import SIMPLIFYING, TO_CHANNELS_LAST, Rewriter
from pbconv.passes.variables import settle_variables
from pbconv.runtime.actions import guarded
from pbconv.runtime.control import ControlKernels
from pbconv.runtime.plan import Plan
from pbconv.runtime.schedule import schedule
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance


class Planner:
    def __init__(
        self, functions: Functions, state: State, optimize: bool, writes_variables: bool = True
    ) -> None:
        self.writes_variables = writes_variables
        self.functions = functions
        self.state = state
        self.optimize = optimize
        self._control = ControlKernels(self)

    def plan(self, instance: Instance, args: Sequence[Fact]) -> Plan:
        rewriter = Rewriter(instance.function, self.functions, args)
        if self.optimize:
            rewriter.flatten(self._settled)
            rewriter.sweep(SIMPLIFYING)
        inferred = rewriter.inferred
        return schedule(
            rewriter.function, inferred, lambda node, facts: self._kernel(node, facts, inferred)
        )

    def _settled(self, function: Function) -> Function:
        return function if self.writes_variables else settle_variables(function, self.state)

    def _kernel(self, node: Node, facts: Sequence[Fact], inferred: Inferred) -> tuple[Kernel, bool]:
        if problem := inferred.problems.get(node.name):
            raise PbconvError(problem.message)
        if kernel := self._control.kernel(node, facts):
            return kernel, False
        op = registry.find(node.op)
        assert op
        kernel = bind(op, node, facts, self.state)
        if not is_decided(op, node, facts):
            kernel = guarded(kernel, op, node, facts)
        return kernel, opdefs.get(node.op).gives_one
