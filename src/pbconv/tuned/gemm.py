"""Matrix products with constant weights, in the form in which BLAS is fastest.

A general product first repacks both factors, which costs up to a third of its time. OpenBLAS has
an AVX-512 kernel that does not, for products that are small enough. So a product is made of many
small ones. For many rows, the weights are copied into panels once. Where they are too deep or
too large for that, few rows read them in place, in slabs whose products are then summed. Weights
that are stored by columns go first in the transposed product, where they are quicker to repack.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pbconv.base import blas, crew, products, workspace
from pbconv.base.dtypes import Array

Multiply = Callable[[Array, Array], object]
"""Takes [..., rows, taken], and writes the product into [..., rows, made]."""

MOST_SMALL_WORK = 10**6
_PANEL_WIDTHS = (64, 48, 32, 80)
_MOST_UNCUT_WIDTH = 256
_KERNEL_ROWS = 6
_LEAST_BLOCK_ROWS = 12
_MOST_SLAB_ROWS = 80
_MOST_TURNED_ROWS = 64
_TURNED_STEP = 4
_SLAB_DEPTHS = range(192, 63, -1)
_LEAST_SLAB_WEIGHTS = 2**17
_LEAST_REUSE = 40
_LEAST_SHARED_WORK = 2**22
_FEW_ROWS = range(2, 5)
_CACHED_SIZES = range(2**14, 2**18 + 1)


class Weights:
    """A matrix or a stack of them, [..., taken, made], made and laid out when first needed."""

    def __init__(self, make: Callable[..., Array], *args: Any) -> None:
        self._make = partial(make, *args)
        self._lock = threading.Lock()
        self._forms: dict[bool, Array] = {}

    def multiplier(self, rows: int, taken: int, made: int, may_copy: bool = True) -> Multiply:
        """For products of at most that many rows."""
        if blas.has_small_kernel() and not _is_worth_blas_threads(rows, taken, made):
            if may_copy and (width := _panel_width(taken, made)):
                return _shared_panels(self._form(width), rows)
            slabs = _slab_shape(rows, taken, made)
            if slabs and (weights := self._form(None)).flags.c_contiguous:
                return _shared_out(partial(_by_slabs, *slabs), weights, rows, slabs[1])
        weights = self._form(None)
        if weights.ndim == 2 and not weights.flags.c_contiguous and rows <= _MOST_TURNED_ROWS:
            return partial(_turned, weights.T)
        return lambda x, out: products.matmul(x, weights, out)

    def _form(self, width: int | None) -> Array:
        """Whole, or as [..., 1, panels, taken, width]."""
        with self._lock:
            if bool(width) not in self._forms:
                weights = self._make()
                if width:
                    panels = weights.reshape(*weights.shape[:-2], 1, weights.shape[-2], -1, width)
                    weights = workspace.aligned_copy(panels.swapaxes(-2, -3))
                self._forms[bool(width)] = weights
            return self._forms[bool(width)]


def small_multiplier(rows: int, weights: Array) -> Callable[[Array], Array]:
    """For a product whose call must cost little. It takes [rows, taken], with `taken` above 1."""
    if products.job_count(rows, weights.size) > 1:
        return lambda x: products.matmul(x, weights)
    if rows in _FEW_ROWS and weights.size in _CACHED_SIZES and not blas.has_small_kernel():
        # A product with a vector packs nothing.
        return lambda x: np.matmul(x[:, None], weights)[:, 0]
    return lambda x: x.dot(weights)


def is_finite(result: Array) -> bool:
    """In one quick pass. Values whose squares overflow count as infinite."""
    flat = result.reshape(-1)
    return math.isfinite(flat.dot(flat))


def _is_worth_blas_threads(rows: int, taken: int, made: int) -> bool:
    others = blas.usable_cores() - 1
    is_reused = others * taken * made >= _LEAST_REUSE * (taken + made)
    return is_reused and others * rows * taken * made >= _LEAST_SHARED_WORK


def _block_rows(taken: int, width: int) -> int:
    return MOST_SMALL_WORK // (taken * width) // _KERNEL_ROWS * _KERNEL_ROWS


def _widths(made: int) -> list[int]:
    widths = [width for width in _PANEL_WIDTHS if made % width == 0]
    return [made] if not widths and made <= _MOST_UNCUT_WIDTH else widths


def _panel_width(taken: int, made: int) -> int | None:
    return next((w for w in _widths(made) if _block_rows(taken, w) >= _LEAST_BLOCK_ROWS), None)


def _slab_shape(rows: int, taken: int, made: int) -> tuple[int, int] | None:
    if rows > _MOST_SLAB_ROWS or taken * made < _LEAST_SLAB_WEIGHTS:
        return None
    shapes = (
        (depth, width)
        for width in _widths(made)
        for depth in _SLAB_DEPTHS
        if taken % depth == 0 and rows * depth * width <= MOST_SMALL_WORK
    )
    return next(shapes, None)


def _job_count(rows: int, size: int, taken: int, made: int) -> int:
    """Only one, unless the work saved outweighs moving the rows between the cores' caches."""
    is_reused = taken * made >= _LEAST_REUSE * (taken + made)
    return max(products.job_count(rows, size), 1) if is_reused else 1


def _in_jobs(parts: list[tuple[Any, Multiply, Any]]) -> Multiply:
    """Each part has its index into the input, its product, and its index into the result."""
    if len(parts) == 1:
        return parts[0][1]
    return lambda x, out: crew.share([partial(part, x[a], out[b]) for a, part, b in parts])


def _shared_out(
    make: Callable[[Array], Multiply], weights: Array, rows: int, width: int
) -> Multiply:
    count = _job_count(rows, weights.size, *weights.shape[-2:])
    if weights.ndim > 2:
        return _in_jobs([(at, make(weights[at]), at) for at in crew.spans(len(weights), count)])
    columns = crew.spans(weights.shape[1], count, width)
    return _in_jobs([(..., make(weights[:, at]), np.s_[:, at]) for at in columns])


def _shared_panels(panels: Array, rows: int) -> Multiply:
    *_, across, taken, width = panels.shape
    count = _job_count(rows, panels.size, taken, across * width)
    if panels.ndim > 4:
        return _in_jobs([(at, _by_panels(panels[at]), at) for at in crew.spans(len(panels), count)])
    return _in_jobs(
        [
            (..., _by_panels(panels[:, at]), np.s_[:, at.start * width : at.stop * width])
            for at in crew.spans(panels.shape[1], count)
        ]
    )


def _by_panels(panels: Array) -> Multiply:
    *stack, _, count, taken, width = panels.shape
    most_rows = _block_rows(taken, width)

    def in_blocks(x: Array, out: Array, rows: int) -> None:
        blocks = out.reshape(*stack, -1, rows, count, width).swapaxes(-2, -3)
        np.matmul(x.reshape(*stack, -1, 1, rows, taken), panels, out=blocks)

    def multiply(x: Array, out: Array) -> None:
        rest = x.shape[-2] % most_rows
        if whole := x.shape[-2] - rest:
            in_blocks(x[..., :whole, :], out[..., :whole, :], most_rows)
        if rest:
            in_blocks(x[..., whole:, :], out[..., whole:, :], rest)

    return multiply


def _turned(columns: Array, x: Array, out: Array) -> None:
    rows, taken = x.shape
    padded = workspace.empty((-(-rows // _TURNED_STEP) * _TURNED_STEP, taken))
    padded[:rows], padded[rows:] = x, 0
    result = products.matmul(columns, padded.T, workspace.empty((len(columns), len(padded))))
    out[...] = result.T[:rows]


def _by_slabs(depth: int, width: int, weights: Array) -> Multiply:
    *stack, taken, made = weights.shape
    count = taken // depth
    slabs = weights.reshape(*stack, count, depth, -1, width).swapaxes(-2, -3)

    def multiply(x: Array, out: Array) -> None:
        rows = x.shape[-2]
        columns = x.reshape(*stack, rows, count, depth).swapaxes(-2, -3)[..., None, :, :]
        terms = workspace.empty((*stack, count, rows, made))
        np.matmul(columns, slabs, out=terms.reshape(*terms.shape[:-1], -1, width).swapaxes(-2, -3))
        np.add.reduce(terms, -3, out=out)

    return multiply
