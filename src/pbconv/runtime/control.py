"""Calls, branches and loops over library functions: kernels that run plans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

import numpy as np

from pbconv import dtypes
from pbconv.dtypes import Array
from pbconv.errors import PbconvError
from pbconv.graph import FuncRef, Node
from pbconv.infer.calls import CASES, IFS, LOOP_INDEX, WHILES, branches, check_call
from pbconv.infer.forward import Inference
from pbconv.ops import inputs
from pbconv.ops.facts import Fact
from pbconv.ops.registry import Kernel
from pbconv.runtime.cache import ShapeCache
from pbconv.runtime.plan import Plan
from pbconv.runtime.run import current_run
from pbconv.schema.functions import Functions, Instance

_scalar_index = inputs.converter("int", "the index")


class Planner(Protocol):
    functions: Functions

    def plan(self, instance: Instance, args: Sequence[Fact]) -> Plan: ...


def control_kernel(planner: Planner, node: Node, facts: Sequence[Fact]) -> Kernel | None:
    """A function is planned only when it is first reached, for the shapes that it then gets."""
    if callee := planner.functions.callee(node):
        return _call(planner, callee, facts)
    if node.op in IFS or node.op in CASES:
        calls = [_call(planner, branch, facts[1:]) for branch in branches(node)]
        choose = _truth if node.op in IFS else _scalar_index

        def branch(selector: Array, *args: Array) -> list[Array]:
            index = choose(selector)
            return calls[index if 0 <= index < len(calls) else -1](*args)

        return branch
    if node.op in WHILES:
        return _while(planner, node, facts)
    return _for(planner, node, facts[3:]) if node.op == "For" else None


def function_caller(planner: Planner) -> Callable[[FuncRef, Sequence[Array]], list[Array]]:
    """For the kernels of ops that take a function, such as XlaReduce."""
    calls: dict[Instance, Callable[..., list[Array]]] = {}

    def call(ref: FuncRef, args: Sequence[Array]) -> list[Array]:
        instance = planner.functions.instance(ref)
        facts = [Fact(dtypes.from_numpy(arg.dtype)) for arg in args]
        check_call(instance, [fact.dtype for fact in facts], instance.function.result_dtypes)
        if instance not in calls:
            calls[instance] = _call(planner, ref, facts)
        return calls[instance](*args)

    return call


def _call(planner: Planner, ref: FuncRef, facts: Sequence[Fact]) -> Callable[..., list[Array]]:
    instance = planner.functions.instance(ref)
    plans = ShapeCache(facts, lambda actual: planner.plan(instance, actual))

    def call(*args: Array) -> list[Array]:
        with current_run.get() as run:
            return plans.get(args)(args, run)

    return call


def _while(planner: Planner, node: Node, facts: Sequence[Fact]) -> Kernel:
    cond, body = (planner.functions.instance(node.attrs[name]) for name in ("cond", "body"))
    check_call(cond, [fact.dtype for fact in facts], [None])

    def plan_loop(actual: list[Fact]) -> tuple[Plan, Callable[[], Plan]]:
        steady = Inference(planner.functions).calls.loop_variables(node.attrs["body"], actual)
        return planner.plan(cond, steady), cache(lambda: planner.plan(body, steady))

    plans = ShapeCache(facts, plan_loop)

    def loop(*args: Array) -> Sequence[Array]:
        values: Sequence[Array] = args
        with current_run.get() as run:
            test, step = plans.get(args)
            while _truth(test(values, run)[0]):
                run.take_step()
                values = step()(values, run)
        return values

    return loop


def _for(planner: Planner, node: Node, facts: Sequence[Fact]) -> Kernel:
    body = node.attrs["body"]

    def plan_loop(actual: list[Fact]) -> Plan:
        steady = Inference(planner.functions).calls.loop_variables(body, actual, [LOOP_INDEX])
        return planner.plan(planner.functions.instance(body), [LOOP_INDEX, *steady])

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


def _truth(value: Array) -> bool:
    """A scalar is true if it is not zero or empty, and any other tensor if it has elements."""
    return bool(value.size if value.ndim else value.item())
