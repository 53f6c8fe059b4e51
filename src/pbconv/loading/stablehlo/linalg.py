"""Fourier transforms, linear systems, and the LAPACK routines that JAX calls on a CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base.dtypes import INT32
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.elementwise import parts, widened
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.table import Op, dtype_of, translation
from pbconv.rewrite.builder import Value, require


@translation("fft")
def fourier(b: Draft, op: Op, x: Operand) -> Any:
    kind, lengths = op.attrs["fft_type"], op.ints("fft_length")
    name = kind if len(lengths) == 1 else f"{kind}{len(lengths)}D"
    if 0 in x.shape:
        return Operand.of(b.constant(0, op.dtype), op.shape, ())
    if kind in ("FFT", "IFFT"):
        return b.op(name, x.dense())
    return b.op(name, x.dense(), lengths, **{"Tcomplex" if kind == "RFFT" else "Treal": op.dtype})


def _transposed(x: Value) -> Value:
    return x.moveaxis(-1, -2)


def _conjugate(b: Draft, x: Value) -> Value:
    return b.Conj(x) if x.dtype.kind == "complex" else x


def _adjoint(b: Draft, x: Value) -> Value:
    return _conjugate(b, _transposed(x))


def _solved(
    b: Draft, a: Value, rhs: Value, *, is_left: bool, is_lower: bool, is_unit: bool, turn: str
) -> Value:
    """`turn` is LAPACK's letter for what is done to `a` first: N, T or C."""
    matrix, wide = widened(a), widened(rhs)
    if is_unit:
        places = b.Range(0, a.size(-1), 1)
        matrix = b.where(b.Equal(places, places.expand(1)), 1, matrix)
    matrix = _conjugate(b, matrix) if turn == "C" else matrix
    if (turn != "N") == is_left:
        matrix, is_lower = _transposed(matrix), not is_lower
    solution = b.MatrixTriangularSolve(
        matrix, wide if is_left else _transposed(wide), lower=is_lower
    )
    return (solution if is_left else _transposed(solution)).astype(rhs.dtype)


@translation("triangular_solve")
def triangular_solve(b: Draft, op: Op, a: Operand, rhs: Operand) -> Value:
    attrs, turns = op.attrs, {"NO_TRANSPOSE": "N", "TRANSPOSE": "T", "ADJOINT": "C"}
    flags = {"is_left": "left_side", "is_lower": "lower", "is_unit": "unit_diagonal"}
    given = {flag: attrs[name] for flag, name in flags.items()}
    return _solved(b, a.dense(), rhs.dense(), turn=turns[attrs["transpose_a"]], **given)


def _letter(op: Op, name: str) -> str:
    return chr(op.attrs[name])


@translation("@lapack_trsm_ffi")
def lapack_solve(b: Draft, op: Op, a: Operand, rhs: Operand, alpha: Operand | None = None) -> Value:
    flags = {"is_left": ("side", "L"), "is_lower": ("uplo", "L"), "is_unit": ("diag", "U")}
    given = {flag: _letter(op, name) == letter for flag, (name, letter) in flags.items()}
    scaled = rhs.dense() if alpha is None else rhs.dense() * alpha.dense()
    return _solved(b, a.dense(), scaled, turn=_letter(op, "trans_x"), **given)


def _factor(b: Draft, a: Value, is_lower: bool) -> Value:
    factor = b.Cholesky(widened(a if is_lower else _adjoint(b, a))).astype(a.dtype)
    return factor if is_lower else _adjoint(b, factor)


@translation("cholesky")
def cholesky(b: Draft, op: Op, a: Operand) -> Value:
    return _factor(b, a.dense(), op.attrs.get("lower", False))


def _status(b: Draft, a: Operand) -> Operand:
    """LAPACK's info for each matrix, where it cannot fail."""
    return Operand.of(b.constant(0), a.sizes[:-2], ())


@translation("@lapack_potrf_ffi")
def lapack_cholesky(b: Draft, op: Op, a: Operand) -> list[Any]:
    """The other triangle stays as it was."""
    is_lower, value = _letter(op, "uplo") == "L", a.dense()
    factor, places = _factor(b, value, is_lower), b.Range(0, a.size(a.rank - 1), 1)
    is_written = places <= places.expand(1) if is_lower else places >= places.expand(1)
    # Where TensorFlow fails it gives NaN, or zeros for complex numbers.
    corner = factor[..., -1, -1]
    has_failed = b.Equal(corner, 0) | b.NotEqual(corner, corner)
    return [b.where(is_written, factor, value), has_failed.astype(INT32)]


def _magnitudes(b: Draft, x: Value) -> Any:
    """As LAPACK's choice of a pivot measures them."""
    return sum(map(b.Abs, parts(b, x))) if x.dtype.kind == "complex" else b.Abs(x)


@translation("@lapack_getrf_ffi")
def lapack_lu(b: Draft, op: Op, a: Operand) -> list[Any]:
    """By elimination in a loop: TensorFlow's Lu takes no matrix that is singular or not square."""
    *batch, height, width = a.sizes
    steps, axis = b.Minimum(height, width), len(batch)
    rows, columns = b.Range(0, height, 1), b.Range(0, width, 1)

    def eliminate(at: Value, x: Value, pivots: Value) -> list[Value]:
        candidates = b.where(rows >= at, _magnitudes(b, x.take(at, axis + 1)), -1)
        pivot = b.Maximum(b.ArgMax(candidates, axis, output_type=INT32), at).expand(-1)
        order = b.where(b.Equal(rows, at), pivot, b.where(b.Equal(rows, pivot), at, rows))
        x = b.GatherV2(x, order, axis, batch_dims=axis)
        row, column = x.take(at.expand(0), axis), x.take(at.expand(0), axis + 1)
        corner, is_below = row.take(at.expand(0), axis + 1), rows.expand(1) > at
        factors = column / b.where(b.Equal(corner, 0), 1, corner)
        x = b.where(is_below & (columns > at), x - factors * row, x)
        x = b.where(is_below & b.Equal(columns, at), factors, x)
        return [x, b.where(b.Equal(b.Range(0, steps, 1), at), pivot + 1, pivots)]

    packed, pivots = b.repeat(steps, eliminate, a.dense(), b.full([*batch, steps], 0, INT32))
    return [packed, pivots, _status(b, a)]


@translation("@lapack_syevd_ffi", "@lapack_heevd_ffi")
def lapack_eigen(b: Draft, op: Op, a: Operand) -> list[Any]:
    matrix = a.dense() if _letter(op, "uplo") == "L" else _adjoint(b, a.dense())
    values, vectors = b.SelfAdjointEigV2(matrix, compute_v=True)
    return [vectors, values.astype(dtype_of(op.results[1])), _status(b, a)]


@translation("@lapack_gesdd_ffi")
def lapack_svd(b: Draft, op: Op, a: Operand) -> list[Any]:
    """The first result is the space that LAPACK worked in."""
    mode = _letter(op, "mode")
    require(mode in "ASN", f"its mode is {mode}")
    values, *sides = b.Svd(a.dense(), compute_uv=mode != "N", full_matrices=mode == "A")
    if mode == "N":
        factors = [_unset(b, op, 2), _unset(b, op, 3)]
    else:
        factors = [Operand.of(sides[0]), Operand.of(_adjoint(b, sides[1]))]
    return [a, values.astype(dtype_of(op.results[1])), *factors, _status(b, a)]


def _unset(b: Draft, op: Op, index: int) -> Operand:
    declared = op.results[index]
    return Operand.of(b.constant(0, dtype_of(declared)), [n or 0 for n in declared.shape or ()], ())


def _reflected(b: Draft, x: Value, vector: Value, scale: Value) -> Value:
    """(I - scale v v*) x, for a column v."""
    return x - vector * scale * b.Sum(_conjugate(b, vector) * x, [-2], keep_dims=True)


@translation("@lapack_geqrf_ffi", "@Qr")
def lapack_qr(b: Draft, op: Op, a: Operand) -> list[Any]:
    """R, with Householder's vectors below it, and their scales. TensorFlow's Qr gives neither."""
    *batch, height, width = a.sizes
    steps, axis, dtype = b.Minimum(height, width), len(batch), a.value.dtype
    rows, columns = b.Range(0, height, 1).expand(1), b.Range(0, width, 1)

    def reflect(at: Value, x: Value, scales: Value) -> list[Value]:
        column = x.take(at.expand(0), axis + 1)
        corner, below = column.take(at.expand(0), axis), b.where(rows > at, column, 0)
        rest = b.Sum(below * _conjugate(b, below), [-2], keep_dims=True)
        norm = b.Sqrt(rest + corner * _conjugate(b, corner))
        is_done = b.Equal(rest, 0) & b.Equal(corner, _conjugate(b, corner))
        real = parts(b, corner)[0] if dtype.kind == "complex" else corner
        beta = b.where(is_done, corner, b.where(real < 0, norm, -norm))
        scale = b.where(is_done, 0, (beta - corner) / beta)
        vector = b.where(b.Equal(rows, at), 1, b.where(is_done, 0, below / (corner - beta)))
        packed = b.where(rows < at, column, b.where(b.Equal(rows, at), beta, vector))
        x = b.where(columns > at, _reflected(b, x, vector, _conjugate(b, scale)), x)
        scales = b.where(b.Equal(b.Range(0, steps, 1), at), scale[..., 0], scales)
        return [b.where(b.Equal(columns, at), packed, x), scales]

    return b.repeat(steps, reflect, a.dense(), b.full([*batch, steps], 0, dtype))


@translation("@lapack_orgqr_ffi", "@lapack_ungqr_ffi", "@ProductOfElementaryHouseholderReflectors")
def lapack_q(b: Draft, op: Op, a: Operand, scales: Operand) -> list[Any]:
    packed, factors, axis = a.dense(), scales.dense(), a.rank - 2
    rows, columns = b.Range(0, a.size(axis), 1).expand(1), b.Range(0, a.size(axis + 1), 1)
    steps = scales.size(axis)

    def reflect(step: Value, q: Value) -> Sequence[Value]:
        at = (steps - 1 - step).expand(0)
        vector = b.where(rows > at, packed.take(at, axis + 1), b.Equal(rows, at).astype(q.dtype))
        return [_reflected(b, q, vector, factors.take(at, axis).expand(-1))]

    identity = b.Equal(rows, columns).astype(packed.dtype).broadcast_to(a.sizes)
    return b.repeat(steps, reflect, identity)
