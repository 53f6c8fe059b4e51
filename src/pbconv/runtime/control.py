"""Calls, branches and loops over library functions: kernels that run plans."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Protocol

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.graph import Node
from pbconv.infer.calls import CASES, IFS, LOOP_INDEX, MOST_SPECIALIZED, WHILES, branches
from pbconv.infer.forward import Inference
from pbconv.kernel import inputs
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import Kernel
from pbconv.kernel.state import State
from pbconv.ops.state.branching import truth
from pbconv.runtime.cache import ShapeCache
from pbconv.runtime.plan import Plan
from pbconv.runtime.run import current_run
from pbconv.runtime.shortcuts import Test
from pbconv.schema.functions import Functions, Instance

_scalar_index = inputs.converter("int", "the index")


class Planning(Protocol):
    """What these kernels need of the planner that makes them."""

    functions: Functions
    state: State

    def plan(self, instance: Instance, args: Sequence[Fact]) -> Plan: ...

    def plan_test(self, instance: Instance, args: Sequence[Fact]) -> Test: ...


class ControlKernels:
    """A function is planned only when it is first reached, for the shapes that it then gets.

    Nodes that run the same functions share their plans, or nesting would multiply the planning.
    """

    def __init__(self, planner: Planning) -> None:
        self._planner: Planning = weakref.proxy(planner)  # It owns this, and outlives its plans.
        self._epoch = planner.state.epoch
        self._made: dict[Hashable, dict[Hashable, Kernel]] = defaultdict(dict)

    def kernel(self, node: Node, facts: Sequence[Fact]) -> Kernel | None:
        """None if `node` runs no function."""
        instance = self._planner.functions.instance
        if callee := self._planner.functions.callee(node):
            return self._shared(call, facts, instance(callee))
        if node.op in IFS or node.op in CASES:
            calls = [self._shared(call, facts[1:], instance(ref)) for ref in branches(node)]
            return _branch(truth if node.op in IFS else _scalar_index, calls)
        if node.op in WHILES:
            cond, body = instance(node.attrs["cond"]), instance(node.attrs["body"])
            return self._shared(_while, facts, cond, body)
        if node.op == "For":
            return self._shared(_for, facts[3:], instance(node.attrs["body"]))
        return None

    def _shared(
        self, make: Callable[..., Kernel], facts: Sequence[Fact], *instances: Instance
    ) -> Kernel:
        if self._epoch != self._planner.state.epoch:
            self._made, self._epoch = defaultdict(dict), self._planner.state.epoch
        made = self._made[make, instances]
        key = tuple([(fact.dtype, fact.constant) for fact in facts])
        if key not in made and len(made) >= MOST_SPECIALIZED:
            facts = [Fact(fact.dtype) for fact in facts]
            key = tuple([(fact.dtype, None) for fact in facts])
        if key not in made:
            made[key] = make(self._planner, facts, *instances)
        return made[key]


def call(planner: Planning, facts: Sequence[Fact], instance: Instance) -> Kernel:
    plans = ShapeCache(facts, lambda actual: planner.plan(instance, actual))

    def kernel(*args: Array) -> list[Array]:
        with current_run.get() as run:
            return plans.get(args)(args, run)

    return kernel


def _branch(choose: Callable[[Array], int], calls: Sequence[Kernel]) -> Kernel:
    def kernel(selector: Array, *args: Array) -> object:
        index = choose(selector)
        return calls[index if 0 <= index < len(calls) else -1](*args)

    return kernel


def _while(planner: Planning, facts: Sequence[Fact], cond: Instance, body: Instance) -> Kernel:
    def plan_loop(actual: list[Fact]) -> tuple[Test, Callable[[], Plan]]:
        steady = Inference(planner.functions).calls.loop_variables(body, actual)
        return planner.plan_test(cond, steady), cache(lambda: planner.plan(body, steady))

    plans = ShapeCache(facts, plan_loop)

    def loop(*args: Array) -> Sequence[Array]:
        values: Sequence[Array] = args
        with current_run.get() as run:
            test, step = plans.get(args)
            while test(values):
                run.take_step()
                values = step()(values, run)
        return values

    return loop


def _for(planner: Planning, facts: Sequence[Fact], body: Instance) -> Kernel:
    def plan_loop(actual: list[Fact]) -> Plan:
        steady = Inference(planner.functions).calls.loop_variables(body, actual, [LOOP_INDEX])
        return planner.plan(body, [LOOP_INDEX, *steady])

    plans = ShapeCache(facts, plan_loop)

    def loop(*args: Array) -> Sequence[Array]:
        start, limit, delta = map(_scalar_index, args[:3])
        if (limit - start) * delta <= 0 and start != limit:
            raise PbconvError(f"steps of {delta} never lead from {start} to {limit}")
        values: Sequence[Array] = args[3:]
        indices = range(start, limit, delta or 1)
        if indices:
            with current_run.get() as run:
                step = plans.get(values)
                for index in indices:
                    run.take_step()
                    values = step([np.array(index, np.int32), *values], run)
        return values

    return loop
