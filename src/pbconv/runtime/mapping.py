"""Applying a library function of scalars to whole arrays, for ops such as XlaReduce."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import LimitError, PbconvError
from pbconv.graph import FuncRef, Node
from pbconv.infer.calls import check_call
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import Kernel
from pbconv.runtime.control import Planning, call
from pbconv.schema.functions import Instance

_PASSIVE = frozenset({"_Arg", "Identity", "IdentityN", "NoOp"})


class Mapper:
    """A function made of elementwise ops runs once on the arrays, any other once per element."""

    def __init__(self, planner: Planning) -> None:
        self._planner = planner
        self._made: dict[Instance, tuple[Kernel, bool]] = {}

    def __call__(
        self, ref: FuncRef, types: Sequence[np.dtype[Any]], args: Sequence[Array]
    ) -> list[Array]:
        functions = self._planner.functions
        instance = functions.instance(ref)
        given = [dtypes.from_numpy(arg.dtype) for arg in args]
        check_call(instance, given, list(map(dtypes.from_numpy, types)))
        if instance not in self._made:
            bodies = [found.function.body for found in functions.reachable(instance)]
            self._made[instance] = (
                call(self._planner, list(map(Fact, given)), instance),
                all(self._is_elementwise(n) for body in bodies for n in body.nodes.values()),
            )
        kernel, is_elementwise = self._made[instance]
        shape = args[0].shape
        if is_elementwise:
            try:
                return [np.broadcast_to(result, shape) for result in kernel(*args)]
            except LimitError:
                raise
            except PbconvError:  # Some ops, like AddN, do not broadcast the function's constants.
                pass
        results = [np.empty(shape, dtype) for dtype in types]
        for at in np.ndindex(shape):
            for result, value in zip(results, kernel(*[arg[(*at, ...)] for arg in args])):
                shapes.with_rank(value.shape, 0, f"the result of function {ref.name}")
                result[at] = value
        return results

    def _is_elementwise(self, node: Node) -> bool:
        if node.op == "Const":
            return not node.attrs["value"].shape
        if node.op in _PASSIVE or self._planner.functions.callee(node):
            return True
        op = registry.find(node.op)
        return op is not None and op.elementwise
