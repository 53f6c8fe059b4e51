"""Which constants and variables a node reads, and what they hold."""

from __future__ import annotations

import math
from typing import Any

from pbconv.analysis.costs import READS, weights
from pbconv.analysis.survey import Survey
from pbconv.base import dtypes
from pbconv.graph import Node, Tensor
from pbconv.infer.bodies import InferredFunction, called
from pbconv.kernel.state import State, Variable, resource_key
from pbconv.report.statistics import statistics

_LONGEST_READ = 8


class Weights:
    def __init__(self, survey: Survey, state: State | None = None) -> None:
        self._survey = survey
        self._state = state or State()
        # The variable behind each resource argument, by function; None where callers disagree.
        self._passed: dict[tuple[str, str], Node | None] = {}
        for body, node in survey.nodes():
            if node.name not in body.instance.broken:
                self._follow_calls(body, node)

    def holders(self, body: InferredFunction, node: Node) -> list[Node]:
        """The constants and variables with parameters that a node is, or reads."""
        names = [ref.node for ref in node.inputs] or [node.name]
        sources = (self._source(body, name) for name in names)
        return list({n.name: n for n in sources if n and weights(n)[0]}.values())

    def describe(self, holder: Node) -> dict[str, Any] | None:
        """None where the values are damaged or missing."""
        if isinstance(tensor := holder.attrs.get("value"), Tensor):
            if tensor.fault():
                return None
            dtype, shape, stored = tensor.dtype, tensor.shape, tensor.stored_values()
        else:
            variable = self._state.resources.get((Variable, resource_key(holder)))
            if not isinstance(variable, Variable) or variable.value is None:
                return None
            dtype, shape, stored = variable.dtype, variable.value.shape, variable.value.reshape(-1)
        figures = statistics(stored, math.prod(shape))
        return {"name": holder.name, "dtype": dtype, "shape": shape} | figures

    def _source(self, body: InferredFunction, name: str) -> Node | None:
        function = body.instance.function
        source = function.body.nodes.get(name)
        for _ in range(_LONGEST_READ):
            if source and source.op in READS and source.inputs:
                source = function.body.nodes.get(source.inputs[0].node)
        return source and self._passed.get((function.name, source.name), source)

    def _follow_calls(self, body: InferredFunction, node: Node) -> None:
        functions = self._survey.functions
        for ref in called(node, functions):
            args = callee.args if (callee := functions.library.get(ref.name)) else ()
            # A condition, an index or a loop's bounds come before the arguments.
            for arg, given in zip(reversed(args), reversed(node.inputs)):
                if body.inferred[given].dtype is dtypes.RESOURCE:
                    source = self._source(body, given.node)
                    if self._passed.setdefault((ref.name, arg), source) is not source:
                        self._passed[ref.name, arg] = None
