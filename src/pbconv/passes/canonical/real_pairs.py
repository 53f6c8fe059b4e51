"""Complex tensors as pairs of real ones, for a target that has none.

A complex tensor that comes in, goes out or crosses into a loop stays as it is.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.decompose.driver import decompose
from pbconv.graph import Node, Ref
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import Builder, Declined, Value, require
from pbconv.rewrite.passes import Rewriter, graph_pass
from pbconv.schema import opdefs

# A transform is a product with a matrix of this size squared.
_LONGEST_TRANSFORM = 4096
# Besides those that only move elements, these treat the two parts alike and apart.
_LINEAR = frozenset(
    {
        *("AddV2", "AddN", "Sub", "Neg", "BiasAdd", "Sum", "Mean", "Cumsum", "Identity"),
        *("SelectV2", "Pad", "PadV2", "MirrorPad", "ZerosLike", "UnsortedSegmentSum"),
    }
)
# By op: its kind, and over how many axes it goes.
_TRANSFORMS = {
    kind + suffix: (kind, rank)
    for kind in ("FFT", "IFFT", "RFFT", "IRFFT")
    for rank, suffix in enumerate(("", "2D", "3D"), 1)
}
_MEASURES = ("Shape", "Size", "Rank")


class Pair(NamedTuple):
    real: Value
    imag: Value


@graph_pass
def to_real_pairs(rewriter: Rewriter) -> None:
    pairs: dict[Ref, Pair] = {}

    def objection(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str | None:
        is_new = node.name not in rewriter.function.body.nodes
        if is_new or node.op == "Const" or not any(map(_is_complex, (*inputs, *outputs))):
            return None
        return "it is complex"

    def in_parts(b: Builder, *inputs: Value, node: Node) -> list[Value]:
        flat = [x for item in inputs for x in (item if isinstance(item, list) else [item])]
        made = _real_form(b, node, [_parts(b, x, pairs) for x in flat])
        pairs.update((Ref(node.name, port), z) for port, z in enumerate(made) if type(z) is Pair)
        return [
            b.op("Complex", *z, Tout=dtype) if isinstance(z, Pair) else z
            for z, dtype in zip(made, node.dtypes or ())
        ]

    function, inferred = rewriter.function, rewriter.inferred
    rewriter.function, _ = decompose(function, inferred, objection, lambda _: [in_parts])


def _is_complex(fact: Fact) -> bool:
    return fact.dtype is not None and fact.dtype.kind == "complex"


def _part_type(dtype: DType) -> DType:
    return dtypes.FLOAT32 if dtype is dtypes.COMPLEX64 else dtypes.FLOAT64


def _parts(b: Builder, x: Value, pairs: dict[Ref, Pair]) -> Any:
    if not _is_complex(x.fact):
        return x
    if x.constant is not None:
        return Pair(b.constant(x.constant.real), b.constant(x.constant.imag))
    require(x.ref in pairs, "")
    return Pair(*(dataclasses.replace(part, builder=b) for part in pairs[x.ref]))


def _real_form(b: Builder, node: Node, inputs: list[Any]) -> Sequence[Value | Pair]:
    op = registry.find(node.op)
    if node.op in _FORMULAS:
        return [_FORMULAS[node.op](b, *inputs)]
    if node.op == "Cast":
        return [_cast(b, inputs[0], node.attrs["DstT"])]
    if node.op in _TRANSFORMS:
        return [_transformed(b, node.op, *inputs)]
    if node.op in _MEASURES:
        return _on_part(b, node, inputs, 0)
    require(node.op in _LINEAR or (op and op.moves), "")
    return list(map(Pair, *(_on_part(b, node, inputs, part) for part in (0, 1))))


def _on_part(b: Builder, node: Node, inputs: list[Any], part: int) -> list[Value]:
    declared = opdefs.get(node.op).attrs
    types = {
        name: _part_type(value)
        for name, value in node.attrs.items()
        if name in declared and isinstance(value, DType) and value.kind == "complex"
    }
    real = node.replace(name=f"{node.name}/{Pair._fields[part]}", attrs={**node.attrs, **types})
    return b.add(real, [x[part] if isinstance(x, Pair) else x for x in inputs])


def _cast(b: Builder, x: Value | Pair, dtype: DType) -> Value | Pair:
    if dtype.kind != "complex":
        return x[0].astype(dtype)
    real, imag = x if isinstance(x, Pair) else (x, b.ZerosLike(x))
    return Pair(real.astype(_part_type(dtype)), imag.astype(_part_type(dtype)))


def _joined(b: Builder, real: Value, imag: Value) -> Pair:
    if None in real.shape or real.shape != imag.shape:
        real, imag = real + b.ZerosLike(imag), imag + b.ZerosLike(real)
    return Pair(real, imag)


def _times(z: Pair, w: Pair) -> Pair:
    return Pair(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _scaled(b: Builder, z: Pair) -> tuple[Pair, Value]:
    """`z` over its larger part, whose square neither overflows nor vanishes, and that part."""
    size = b.Maximum(b.Abs(z.real), b.Abs(z.imag))
    scale = b.where((size > 0) & b.IsFinite(size), size, 1)
    return Pair(z.real / scale, z.imag / scale), scale


def _magnitude(b: Builder, z: Pair) -> Any:
    (real, imag), scale = _scaled(b, z)
    return b.Sqrt(real * real + imag * imag) * scale


def _quotient(b: Builder, z: Pair, w: Pair) -> Pair:
    (real, imag), scale = _scaled(b, w)
    divisor = (real * real + imag * imag) * scale
    return Pair(*(part / divisor for part in _times(z, Pair(real, -imag))))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "Complex": _joined,
    "Real": lambda b, z: z.real,
    "Imag": lambda b, z: z.imag,
    "Conj": lambda b, z: Pair(z.real, -z.imag),
    "ComplexAbs": _magnitude,
    "Angle": lambda b, z: b.Atan2(z.imag, z.real),
    "Mul": lambda b, z, w: _times(z, w),
    "Square": lambda b, z: _times(z, z),
    "RealDiv": _quotient,
    "Exp": lambda b, z: Pair(b.Exp(z.real) * b.Cos(z.imag), b.Exp(z.real) * b.Sin(z.imag)),
}


def _waves(length: int, rows: int, columns: int, is_inverse: bool) -> Array:
    require(0 < length <= _LONGEST_TRANSFORM, f"it is not from 1 to {_LONGEST_TRANSFORM} long")
    turns = np.outer(np.arange(rows), np.arange(columns)) % length / length
    waves: Array = (
        np.exp(2j * np.pi * turns) / length if is_inverse else np.exp(-2j * np.pi * turns)
    )
    return waves


def _product(b: Builder, x: Value, matrix: Array, axis: int) -> Value:
    """Along `axis`, of which only as much is read as the matrix has rows."""
    x = x.moveaxis(axis, -1)
    if x.shape[-1] != len(matrix):
        x = x[..., : len(matrix)]
    rows = x.reshape([-1, len(matrix)])
    made: Value = b.MatMul(rows, np.ascontiguousarray(matrix, x.dtype.numpy))
    return made.reshape([*x.sizes[:-1], matrix.shape[1]]).moveaxis(-1, axis)


def _complex_product(b: Builder, z: Pair, matrix: Array, axis: int) -> Pair:
    rr, ri, ir, ii = (_product(b, x, m, axis) for x in z for m in (matrix.real, matrix.imag))
    return Pair(rr - ii, ri + ir)


def _transformed(b: Builder, op: str, x: Any, given: Value | None = None) -> Value | Pair:
    kind, rank = _TRANSFORMS[op]
    is_inverse = kind in ("IFFT", "IRFFT")
    if given is None:
        lengths = [x.real.dim(axis) for axis in range(-rank, 0)]
    elif given.constant is None:
        raise Declined("its input fft_length must be a constant")
    else:
        lengths = given.constant.tolist()
    last, half = lengths[-1], lengths[-1] // 2 + 1
    if kind == "RFFT":
        waves = _waves(last, last, half, is_inverse=False)
        x = Pair(_product(b, x, waves.real, -1), _product(b, x, waves.imag, -1))
    for axis, length in zip(range(-rank, 0 if given is None else -1), lengths):
        x = _complex_product(b, x, _waves(length, length, length, is_inverse), axis)
    if kind != "IRFFT":
        return Pair(*x)
    # Each bin but the first and the middle one stands for its mirror image too.
    shares = np.where(2 * np.arange(half) % last == 0, 1, 2)[:, None]
    waves = _waves(last, half, last, is_inverse=True) * shares
    return _product(b, x.real, waves.real, -1) - _product(b, x.imag, waves.imag, -1)
