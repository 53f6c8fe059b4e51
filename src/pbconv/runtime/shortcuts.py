"""The small ops of a loop, whose time is all overhead, done with less of it.

Counting is in Python's own integers: NumPy takes several times as long on scalars.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.graph import Function, Node, Ref
from pbconv.graph.attrs import read_only
from pbconv.infer.forward import Inferred
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import USER_OPS, Kernel
from pbconv.schema.twins import TWINS

Test = Callable[[Sequence[Array]], Any]

_TRUTHS = (read_only(np.array(False)), read_only(np.array(True)))
_TESTS: dict[str, Callable[[int, int], bool]] = {
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "LogicalAnd": operator.and_,
}
_MOST_COUNT = 1024
_MOST_TESTS = 5


@cache
def _count(value: int) -> Array:
    return read_only(np.array(value, np.int32))


def _add(a: Array, b: Array) -> Array:
    total = a.item() + b.item()
    return _count(total) if 0 <= total <= _MOST_COUNT else np.add(a, b)


def _is_count(fact: Fact) -> bool:
    return fact.shape == () and fact.dtype in (dtypes.INT32, dtypes.BOOL) and not fact.is_ref


def quick_kernel(node: Node, facts: Sequence[Fact]) -> Kernel | None:
    if node.op == "Split":
        return _split(node.attrs["num_split"], *facts)
    if not all(map(_is_count, facts)):
        return None
    if test := _TESTS.get(node.op):
        return lambda a, b: _TRUTHS[test(a.item(), b.item())]
    return _add if TWINS.get(node.op, node.op) == "AddV2" else None


def _split(count: int, axis: Fact, whole: Fact) -> Kernel | None:
    if count < 2 or axis.value is None or not whole.shape:
        return None
    at = axis.value.item() % len(whole.shape)
    if not (size := (whole.shape[at] or 0) // count):
        return None
    before = (slice(None),) * at
    indices = [(*before, slice(start, start + size)) for start in range(0, count * size, size)]
    parts = operator.itemgetter(*indices)
    return lambda _, x: parts(x)


def counting_test(function: Function, inferred: Inferred) -> Test | None:
    """A loop's condition as a function of its variables, if it does nothing but compare counts."""
    nodes = function.body.nodes
    if function.control_results or inferred.problems:
        return None
    terms: dict[Ref, Test] = {}
    tests = 0
    for name, node in nodes.items():
        ref = Ref(name)
        if node.op == "_Arg" and name in function.args:
            if _is_count(inferred[ref]):
                terms[ref] = _variable(function.args.index(name))
        elif (
            node.op in USER_OPS or node.controls or not node.dtypes or not _is_count(inferred[ref])
        ):
            return None
        elif node.op == "Const":
            terms[ref] = _constant(node.attrs["value"].array().item())
        elif node.op in _TESTS and all(source in terms for source in node.inputs):
            terms[ref] = _applied(_TESTS[node.op], *(terms[source] for source in node.inputs))
            tests += 1
        else:
            return None
    # A shared term is computed once for each use, which more tests than these could multiply.
    return terms.get(function.results[0]) if tests <= _MOST_TESTS else None


def _variable(index: int) -> Test:
    return lambda values: values[index].item()


def _constant(value: int) -> Test:
    return lambda _: value


def _applied(test: Callable[[int, int], bool], left: Test, right: Test) -> Test:
    return lambda values: test(left(values), right(values))
