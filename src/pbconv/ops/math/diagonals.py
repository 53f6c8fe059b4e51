"""Diagonals and bands of matrices."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.kernel.inputs import Ints
from pbconv.kernel.registry import op
from pbconv.ops.array.creation import fill, zeros

_MAIN = (0,)
_LEFT = "LEFT_LEFT"


def _doubled(diagonal: Ranked) -> Shape:
    shapes.min_rank(diagonal, 1, "the diagonal")
    return diagonal * 2


@op("Diag", shape=_doubled)
def diag(diagonal: Array) -> Array:
    return np.diag(diagonal.reshape(-1)).reshape(diagonal.shape * 2)


def _halved(x: Ranked) -> Shape:
    half = len(x) // 2
    if len(x) % 2:
        raise PbconvError(f"the input's rank must be even, but is {len(x)}")
    return shapes.merge(x[:half], x[half:], "the two halves of the input's shape")


@op("DiagPart", shape=_halved)
def diag_part(x: Array) -> Array:
    shape = x.shape[: x.ndim // 2]
    size = shapes.size(shape) or 0
    return x.reshape(size, size).diagonal().reshape(shape)


def _bounds(k: Ints) -> tuple[int, int]:
    """The lowest and the highest diagonal of a band."""
    if len(k) not in (1, 2) or k[0] > k[-1]:
        raise PbconvError(f"k must be one diagonal, or the lowest and highest, but is {list(k)}")
    return k[0], k[-1]


def _band_shape(rows: Dim, columns: Dim, k: Ints) -> Ranked:
    """The shape in which the diagonals `k` of a matrix are packed."""
    low, high = _bounds(k)
    longest = None
    if rows is not None and columns is not None:
        if any(offset and not -rows < offset < columns for offset in k):
            raise PbconvError(f"a {rows} x {columns} matrix lacks the diagonals {list(k)}")
        longest = min(rows + min(high, 0), columns - max(low, 0))
    return (longest,) if low == high else (high - low + 1, longest)


def _band_places(rows: int, columns: int, k: Ints, align: str) -> tuple[Array, Array, Array]:
    """A mask of the packed band's real elements, and the row and column of each of them."""
    offsets = np.arange(k[-1], k[0] - 1, -1)[:, None]
    first_row, first_column = np.maximum(-offsets, 0), np.maximum(offsets, 0)
    lengths = np.minimum(rows - first_row, columns - first_column)
    longest = lengths.max()
    upper_left, lower_left = (side == "LEFT" for side in align.split("_"))
    left = (upper_left & (offsets >= 0)) | (lower_left & (offsets <= 0))
    steps = np.arange(longest) - np.where(left, 0, longest - lengths)
    real = (steps >= 0) & (steps < lengths)
    mask = real[0] if k[0] == k[-1] else real
    return mask, (first_row + steps)[real], (first_column + steps)[real]


def _band_of(x: Shape, k: Ints | None = _MAIN, padding: Shape = ()) -> Shape:
    shapes.min_rank(x, 2, "the input")
    shapes.with_rank(padding, 0, "padding_value")
    return None if x is None or k is None else x[:-2] + _band_shape(x[-2], x[-1], k)


@op("BatchMatrixDiagPart", "MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", shape=_band_of)
def matrix_diag_part(
    x: Array, k: Ints = _MAIN, padding: Array | None = None, *, align: str = _LEFT
) -> Array:
    if padding is None or k[0] == k[-1]:
        return x.diagonal(k[0], -2, -1)
    shape = _band_of(x.shape, k)
    assert shapes.is_static(shape)
    result = fill(shape, padding)
    if result.size:
        real, rows, columns = _band_places(x.shape[-2], x.shape[-1], k, align)
        result[..., real] = x[..., rows, columns]
    return result


def _with_band(x: Shape, band: Shape, k: Ints | None = _MAIN) -> Shape:
    shapes.min_rank(band, 1, "the diagonal")
    merged = shapes.merge(
        band, _band_of(x, k), "the shapes of the given and the replaced diagonals"
    )
    if x is None or merged is None:
        return x
    return x if k is None else merged[: len(x) - 2] + x[-2:]


@op("BatchMatrixSetDiag", "MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", shape=_with_band)
def matrix_set_diag(x: Array, band: Array, k: Ints = _MAIN, *, align: str = _LEFT) -> Array:
    return _write_band(x.copy(), band, k, align)


def _write_band(x: Array, band: Array, k: Ints, align: str) -> Array:
    if x.size:
        real, rows, columns = _band_places(x.shape[-2], x.shape[-1], k, align)
        x[..., rows, columns] = band[..., real]
    return x


def _around_band(
    band: Shape,
    k: Ints | None = _MAIN,
    rows: int | None = -1,
    columns: int | None = -1,
    padding: Shape = (),
) -> Shape:
    shapes.min_rank(band, 1, "the diagonal")
    shapes.with_rank(padding, 0, "padding_value")
    if band is None or k is None:
        return None
    low, high = _bounds(k)
    batch, longest = band[:-1], band[-1]
    if low < high:
        shapes.min_rank(band, 2, "a band of several diagonals")
        shapes.same_dim(band[-2], high - low + 1, "the numbers of diagonals given and named by k")
        batch = band[:-2]
    if longest is None or rows is None or columns is None:
        return (*batch, *[None if dim == -1 else dim for dim in (rows, columns)])
    least_rows, least_columns = longest - min(high, 0), longest + max(low, 0)
    if rows == columns == -1:
        rows = columns = max(least_rows, least_columns)
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    if min(rows - least_rows, columns - least_columns) != 0:
        raise PbconvError(
            f"the diagonals {list(k)} of a {rows} x {columns} matrix do not have length {longest}"
        )
    return (*batch, rows, columns)


@op("BatchMatrixDiag", "MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", shape=_around_band)
def matrix_diag(
    band: Array,
    k: Ints = _MAIN,
    rows: int = -1,
    columns: int = -1,
    padding: Array | None = None,
    *,
    align: str = _LEFT,
) -> Array:
    shape = _around_band(band.shape, k, rows, columns)
    assert shapes.is_static(shape)
    result = zeros(shape, band.dtype) if padding is None else fill(shape, padding)
    return _write_band(result, band, k, align) if band.size else result


def _banded(x: Shape, lower: int | None, upper: int | None) -> Shape:
    shapes.min_rank(x, 2, "the input")
    for name, count, dim in zip(("num_lower", "num_upper"), (lower, upper), (x or ())[-2:]):
        if count is not None and dim is not None and count > dim:
            raise PbconvError(f"{name} must be negative or at most {dim}, but is {count}")
    return x


@op("BatchMatrixBandPart", "MatrixBandPart", shape=_banded)
def matrix_band_part(x: Array, lower: int, upper: int) -> Array:
    if x.size == 0:
        return x
    rows, columns = x.shape[-2:]
    inside = np.tri(rows, columns, columns if upper < 0 else upper, bool)
    if lower >= 0:
        inside &= ~np.tri(rows, columns, -lower - 1, bool)
    return np.where(inside, x, zeros((), x.dtype))
