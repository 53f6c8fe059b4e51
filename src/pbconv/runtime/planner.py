"""The stages from a normalized function to its plan."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.errors import PbconvError
from pbconv.graph import Node
from pbconv.infer.forward import Inference, Inferred
from pbconv.ops import registry
from pbconv.ops.binding import bind
from pbconv.ops.facts import Fact
from pbconv.ops.registry import Kernel
from pbconv.ops.rules import is_decided
from pbconv.ops.state import State
from pbconv.passes.editor import Editor
from pbconv.passes.inline import inline_calls
from pbconv.passes.standard import STANDARD_RULES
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
        function = instance.function
        if self.optimize:
            function = inline_calls(function, self.functions)
            if not self.writes_variables:
                function = settle_variables(function, self.state)
        inference = Inference(self.functions)
        inferred = inference.graph(function.body, dict(zip(function.args, args)))
        if self.optimize:
            function = Editor(function, inference, inferred, STANDARD_RULES).run()
        return schedule(function, inferred, lambda node, facts: self._kernel(node, facts, inferred))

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
