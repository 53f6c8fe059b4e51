"""Inference through calls, branches and loops over library functions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import reduce

from pbconv.base import dtypes, limits
from pbconv.base.errors import PbconvError
from pbconv.graph import FuncRef, Node
from pbconv.kernel.facts import Fact
from pbconv.ops.state.branching import truth
from pbconv.schema.functions import Functions, Instance

IFS = frozenset({"If", "StatelessIf"})
CASES = frozenset({"Case", "StatelessCase"})
WHILES = frozenset({"While", "StatelessWhile"})
LOOP_INDEX = Fact(dtypes.INT32, ())
MOST_SPECIALIZED = 8
"""How often one function is inferred, or planned, for particular values of its arguments."""
_DEEPEST = 40


class Calls:
    def __init__(
        self, functions: Functions, infer: Callable[[Calls, Instance, Sequence[Fact]], list[Fact]]
    ) -> None:
        self.functions = functions
        self._infer = infer
        self._known: dict[Hashable, list[Fact]] = {}
        self._times: Counter[Instance] = Counter()
        self._active: set[Instance] = set()
        self._nodes_left = limits.current().inlined_nodes // 10

    def outputs(self, node: Node, inputs: Sequence[Fact]) -> tuple[Fact, ...] | None:
        """The facts of a node that runs functions, or None for any other node."""
        types, instance = node.dtypes or (), self.functions.instance
        if callee := self.functions.callee(node):
            return tuple(self.results(instance(callee), inputs, types))
        if node.op in IFS or node.op in CASES:
            options = [self.results(instance(ref), inputs[1:], types) for ref in branches(node)]
            if (selector := inputs[0].value) is not None and not selector.ndim:
                index = truth(selector) if node.op in IFS else selector.item()
                return tuple(options[index if 0 <= index < len(options) else -1])
            return tuple(reduce(Fact.either, facts) for facts in zip(*options))
        if node.op in WHILES:
            check_call(instance(node.attrs["cond"]), types, [None])
            return tuple(self.loop_variables(instance(node.attrs["body"]), inputs))
        if node.op == "For":
            body = instance(node.attrs["body"])
            return tuple(self.loop_variables(body, inputs[3:], [LOOP_INDEX]))
        return None

    def loop_variables(
        self, body: Instance, initial: Sequence[Fact], leading: Sequence[Fact] = ()
    ) -> list[Fact]:
        """Facts that hold before and after every iteration."""
        facts = list(initial)
        types = [fact.dtype for fact in facts]
        while True:
            after = self.results(body, [*leading, *facts], types)
            widened = [old.either(new) for old, new in zip(facts, after)]
            if all(old.key() == new.key() for old, new in zip(facts, widened)):
                return widened
            facts = widened

    def results(
        self, instance: Instance, args: Sequence[Fact], types: Sequence[dtypes.DType | None]
    ) -> list[Fact]:
        check_call(instance, [fact.dtype for fact in args], types)
        key = (instance, *(fact.key() for fact in args))
        if key not in self._known and self._times[instance] >= MOST_SPECIALIZED:
            args = [fact.without_value() for fact in args]
            key = (instance, *(fact.key() for fact in args))
        if key not in self._known:
            # Recursion, and nesting that multiplies, are cut off: knowing nothing is always right.
            if instance in self._active or len(self._active) > _DEEPEST or self._nodes_left < 0:
                return [Fact(dtype) for dtype in types]
            self._nodes_left -= len(instance.function.body.nodes)
            self._times[instance] += 1
            self._active.add(instance)
            try:
                self._known[key] = self._infer(self, instance, args)
            finally:
                self._active.remove(instance)
        return [fact if fact.dtype else Fact(t) for fact, t in zip(self._known[key], types)]


def branches(node: Node) -> Sequence[FuncRef]:
    """In the order of the index that chooses among them."""
    if node.op in IFS:
        return node.attrs["else_branch"], node.attrs["then_branch"]
    found: Sequence[FuncRef] = node.attrs["branches"]
    return found


def check_call(
    instance: Instance, args: Sequence[dtypes.DType | None], results: Sequence[dtypes.DType | None]
) -> None:
    """Raise unless the function takes and gives these types; None matches any."""
    function = instance.function
    takes = [function.body.nodes[name].attrs["T"] for name in function.args]
    for verb, has, needed in (("takes", takes, args), ("returns", function.result_dtypes, results)):
        if len(has) != len(needed) or any(a and b and a is not b for a, b in zip(has, needed)):
            wanted = ", ".join(str(dtype or "any") for dtype in needed)
            raise PbconvError(
                f"function {function.name} {verb} {list(has)}, but this node needs [{wanted}]"
            )
