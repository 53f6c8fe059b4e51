"""Floats whose last bit matters, because they reach a threshold such as a cast to an integer.

Runtimes trade that bit for speed. It goes unnoticed until `int(sqrt(441))` is 20.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pbconv.base import dtypes
from pbconv.decompose.driver import Decomposition, all_decompositions, decompose
from pbconv.graph import Function, Node, Ref
from pbconv.kernel import registry
from pbconv.rewrite.builder import Builder, Value
from pbconv.rewrite.passes import Rewriter, graph_pass

_THRESHOLDS = frozenset(
    {
        *("Floor", "Ceil", "Round", "Rint", "Sign", "Range", "Bucketize"),
        *("FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod", "LowerBound", "UpperBound"),
        *("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"),
    }
)
# These give NaN for a value just outside their domain.
_BOUNDED = frozenset({"Sqrt", "Rsqrt", "Pow", "Log", "Log1p", "Asin", "Acos", "Atanh"})
# On whole numbers and flat regions, these have results that a program can rely on exactly.
_EXACT = frozenset(
    {
        *("AddV2", "AddN", "BiasAdd", "Sub", "Mul", "RealDiv", "DivNoNan", "Reciprocal", "Neg"),
        *("Abs", "Square", "SquaredDifference", "Sqrt", "Rsqrt", "EuclideanNorm", "Range"),
        *("Maximum", "Minimum", "Relu", "Relu6", "ClipByValue", "SelectV2", "PadV2", "Cast"),
        *("Sum", "Mean", "Max", "Min", "MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D"),
        *("ResizeBilinear", "Floor", "Ceil", "Round", "Identity", "IdentityN", "Const", "_Arg"),
    }
)


def is_exact(node: Node) -> bool:
    op = registry.find(node.op)
    return node.op in _EXACT or bool(op and op.moves)


def _is_threshold(node: Node) -> bool:
    if node.op == "Cast":
        return node.attrs["DstT"].kind not in ("float", "complex")
    return node.op in _THRESHOLDS or any(node.function_refs())


def _sources(function: Function, ends: Iterable[Ref]) -> set[str]:
    """The nodes whose floats reach `ends` through exact ops alone."""
    found: set[str] = set()
    todo = list(ends)
    while todo:
        ref = todo.pop()
        node = function.body.nodes[ref.node]
        dtype = (node.dtypes or ())[ref.port]
        if node.name not in found and dtype and dtype.kind == "float":
            found.add(node.name)
            todo += node.inputs if is_exact(node) else ()
    return found


def _inputs_of(function: Function, chosen: Callable[[Node], bool]) -> list[Ref]:
    return [ref for node in function.body.nodes.values() if chosen(node) for ref in node.inputs]


def before_thresholds(function: Function) -> set[str]:
    """What enters or leaves a loop or a branch is assumed to reach a threshold there."""
    results = function.results if function.name else ()
    return _sources(function, [*results, *_inputs_of(function, _is_threshold)])


def _root_as_power(b: Builder, x: Value, *, node: Node) -> Any:
    root = b.Pow(x, 0.5)
    return root if node.op == "Sqrt" else 1 / root


def _wave_within_one(b: Builder, x: Value, *, node: Node) -> Any:
    return b.Maximum(b.Minimum(b.op(node.op, x), 1), -1)


_WAVES = ("Sin", "Cos")
# LiteRT multiplies by a reciprocal, or sums weighted pixels. The usual decompositions do not.
_AVERAGES = ("Mean", "AvgPool", "AvgPool3D", "ResizeBilinear", "EuclideanNorm")


@graph_pass
def avoid_inexact_litert_ops(rewriter: Rewriter) -> None:
    """Its roots and averages may be off in the last bit, and its sines may pass 1."""
    function = rewriter.function
    nodes, needed = function.body.nodes, before_thresholds(function)
    bounded = _sources(function, _inputs_of(function, lambda node: node.op in _BOUNDED))

    def objection(node: Node, *_: Any) -> str | None:
        if node.op in _WAVES:
            is_chosen = node.name in needed or node.name in bounded
        else:  # A new node is a part of a chosen one.
            is_needed = node.name in needed or node.name not in nodes
            is_chosen = is_needed and node.op in ("Sqrt", "Rsqrt", *_AVERAGES)
        return "it is inexact" if is_chosen and node.attrs["T"] is not dtypes.FLOAT64 else None

    def ways(op: str) -> Sequence[Decomposition]:
        if op in _AVERAGES:
            return all_decompositions()[op]
        return [_wave_within_one if op in _WAVES else _root_as_power]

    rewriter.function, _ = decompose(function, rewriter.inferred, objection, ways)
