"""What JAX spells out, as the one op that TensorFlow has for it.

Each assumes floats, and that it may round otherwise than the spelling does. Layer norms, GELU and
batch norms are left to the passes that find them in any graph, once their parts are TensorFlow's.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.loading.stablehlo.draft import Draft, number, shortcut
from pbconv.rewrite.builder import Value

PRODUCTS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "MatMul")
_ERFC_OPS: dict[str, Any] = {
    **{"AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide},
    **{"Neg": np.negative, "Abs": np.abs, "Exp": np.exp, "Less": np.less, "SelectV2": np.where},
}
_ERFC_BRANCHES = 4
_DEEPEST_ERFC = 64


def _beside(values: list[Value], wanted: float) -> Value | None:
    """Of two floats, the one beside this number."""
    for x, other in zip(values, values[::-1]):
        if number(other) == wanted and x.dtype.kind == "float":
            return x
    return None


def _first(b: Draft, x: Value | None, op: str) -> Value | None:
    """The first input of the node that makes `x`, if it has this op."""
    return next(iter(b.made_by(x, op)), None) if x is not None else None


def _reduced(b: Draft, y: Value, op: str, x: Value) -> list[int]:
    """The axes along which `y` is this reduction of `x`, if it is and keeps them."""
    inputs = b.made_by(y, op)
    if not inputs or inputs[0].ref != x.ref or y.rank != x.rank or inputs[1].constant is None:
        return []
    return list(inputs[1].constant.tolist())


def _along(b: Draft, op: str, x: Value, axis: int) -> Value:
    result: Value = b.op(op, x.moveaxis(axis, -1))
    return result.moveaxis(-1, axis)


@shortcut("Maximum")
def _relu(b: Draft, x: Value, y: Value) -> Value | None:
    if (kept := _beside([x, y], -math.inf)) is not None:
        return kept
    if (kept := _beside([x, y], 0)) is None:
        return None
    return b.Relu(kept) if (variance := _variance(b, kept)) is None else variance


def _variance(b: Draft, x: Value) -> Value | None:
    """Flax takes a variance as max(0, mean(x²) - mean(x)²)."""
    terms = b.made_by(x, "Sub")
    squares = _first(b, terms[0], "Mean") if terms else None
    if squares is not None:
        roots, means = b.made_by(squares, "Mul"), b.made_by(terms[1], "Mul")
        if roots and means and roots[0].ref == roots[1].ref and means[0].ref == means[1].ref:
            axes = _reduced(b, means[0], "Mean", roots[0])
            if axes and axes == _reduced(b, terms[0], "Mean", squares):
                return b.Mean(b.SquaredDifference(roots[0], means[0]), axes, keep_dims=True)
    return None


@shortcut("Minimum")
def _relu6(b: Draft, x: Value, y: Value) -> Value | None:
    source = _first(b, _beside([x, y], 6), "Relu")
    return None if source is None else b.Relu6(source)


@shortcut("AddV2")
def _bias(b: Draft, x: Value, y: Value) -> Value | None:
    if y.fact.shape and y.rank == 1 and y.shape[0] and b.node_of(x).op in PRODUCTS:
        return b.BiasAdd(x, y) if x.shape[-1:] == y.shape else None
    return None


@shortcut("RealDiv")
def _sigmoid(b: Draft, x: Value, y: Value) -> Value | None:
    """1 / (1 + exp(-x))."""
    growth = _beside(b.made_by(y, "AddV2"), 1) if number(x) == 1 else None
    source = _first(b, _first(b, growth, "Exp"), "Neg")
    return None if source is None else b.Sigmoid(source)


@shortcut("RealDiv")
def _mean(b: Draft, x: Value, count: Value) -> Value | None:
    inputs = b.made_by(x, "Sum")
    if not inputs or x.dtype.kind != "float" or (axes := inputs[1].constant) is None:
        return None
    sizes = [inputs[0].shape[axis] or math.nan for axis in axes]
    keeps = b.node_of(x).attrs["keep_dims"]
    return b.Mean(*inputs, keep_dims=keeps) if number(count) == math.prod(sizes) else None


def _shifted(b: Draft, shifted: Value | None, total: Value) -> tuple[Value, int] | None:
    """x and the axis, if `shifted` is x - max(x) and `total` the sum of its exponential."""
    terms = b.made_by(shifted, "Sub") if shifted is not None else []
    growth = _first(b, total, "Sum")
    if not terms or growth is None or terms[0].dtype.kind != "float":
        return None
    assert shifted is not None
    axes = _reduced(b, terms[1], "Max", terms[0])
    is_same = [x.ref for x in b.made_by(growth, "Exp")] == [shifted.ref]
    if is_same and len(axes) == 1 and axes == _reduced(b, total, "Sum", growth):
        return terms[0], axes[0]
    return None


@shortcut("RealDiv")
def _softmax(b: Draft, x: Value, total: Value) -> Value | None:
    found = _shifted(b, _first(b, x, "Exp"), total)
    return found and _along(b, "Softmax", *found)


@shortcut("Sub")
def _log_softmax(b: Draft, x: Value, y: Value) -> Value | None:
    total = _first(b, y, "Log")
    found = None if total is None else _shifted(b, x, total)
    return found and _along(b, "LogSoftmax", *found)


@shortcut("SelectV2", "LogicalAnd")
def _decided(b: Draft, condition: Value, *choices: Value) -> Value | None:
    """A constant scalar chooses, unless the other choice would broadcast the chosen one."""
    if len(choices) == 1:
        return choices[0] if number(condition) else condition if number(choices[0]) else None
    if (known := number(condition)) is None:
        return None
    chosen, other = choices if known else choices[::-1]
    return chosen if other.fact.shape == () else None


@shortcut("SelectV2")
def _elu(b: Draft, condition: Value, x: Value, other: Value) -> Value | None:
    """where(x > 0, x, expm1(where(x > 0, 0, x)))."""
    compared = b.made_by(condition, "Greater")
    if not compared or compared[0].ref != x.ref or number(compared[1]) != 0:
        return None
    scaled = _beside(b.made_by(other, "Mul"), 1)
    safe = _first(b, other if scaled is None else scaled, "Expm1")
    choices = [] if safe is None else b.made_by(safe, "SelectV2")
    if choices and (choices[0].ref, number(choices[1]), choices[2].ref) == (
        condition.ref,
        0,
        x.ref,
    ):
        return b.Elu(x)
    return None


@shortcut("SelectV2")
def _softplus(b: Draft, is_nan: Value, unchanged: Value, total: Value) -> Value | None:
    """logaddexp(x, 0): max(x, 0) + log1p(exp(-|x - 0|)), and x + 0 where x - 0 is NaN."""
    terms, x = b.made_by(total, "AddV2"), _beside(b.made_by(unchanged, "AddV2"), 0)
    if x is None or not terms or b.node_of(terms[1]).op != "Log1p":
        return None
    expected = b.NotEqual(x - 0, x - 0), b.Relu(x) + b.Log1p(b.Exp(-b.Abs(x - 0)))
    return b.Softplus(x) if [y.ref for y in expected] == [is_nan.ref, total.ref] else None


@shortcut("SelectV2")
def _erfc(b: Draft, condition: Value, near: Value, far: Value) -> Value | None:
    """JAX has XLA's polynomials for erfc: where(|x| < 1, 1 - erf(x), ...), in four branches.

    Their coefficients vary with the type and the version, so they are checked by their values.
    """
    compared = b.made_by(condition, "Less")
    x = _first(b, compared[0], "Abs") if compared and number(compared[1]) == 1 else None
    if x is None or x.dtype.kind != "float" or not b.made_by(far, "SelectV2"):
        return None
    points = np.linspace(-9, 9, 1153)
    known: dict[Any, Array] = {x.ref: points}
    ops: Counter[str] = Counter()

    def values(y: Value, depth: int) -> Array:
        if y.ref not in known:
            op = b.node_of(y).op
            if op not in _ERFC_OPS or not depth:
                ops["other"] += number(y) is None
                return np.array(number(y) or 0.0)
            ops[op] += 1
            known[y.ref] = _ERFC_OPS[op](*(values(z, depth - 1) for z in b.made_by(y, op)))
        return known[y.ref]

    with np.errstate(all="ignore"):
        found = np.where(*(values(y, _DEEPEST_ERFC) for y in (condition, near, far)))
    if (ops["other"], ops["Less"], ops["SelectV2"]) != (0, _ERFC_BRANCHES, _ERFC_BRANCHES - 1):
        return None
    return b.Erfc(x) if np.allclose(found, list(map(math.erfc, points)), 2e-6, 0) else None
