"""Matrix products with constant weights, in the form in which BLAS is fastest.

A general product first repacks both factors, which costs up to a third of its time. OpenBLAS has
an AVX-512 kernel that does not, for products that are small enough, on one thread. So unless more
threads would gain more, the weights are cut into panels once, and a product is many small ones.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pbconv.base import blas, workspace
from pbconv.base.dtypes import Array

Multiply = Callable[[Array, Array], object]
"""Takes [..., rows, taken], and writes the product into [..., rows, made]."""

_MOST_SMALL_WORK = 10**6
_PANEL_WIDTHS = (64, 48, 32, 80)
_MOST_UNCUT_WIDTH = 256
_KERNEL_ROWS = 6
_LEAST_BLOCK_ROWS = 12
_LEAST_REUSE = 40
_LEAST_SHARED_WORK = 2**22
_FEW_ROWS = range(2, 5)
_CACHED_SIZES = range(2**14, 2**18 + 1)


class Weights:
    """A matrix or a stack of them, [..., taken, made], made and laid out when first needed."""

    def __init__(self, make: Callable[..., Array], *args: Any) -> None:
        self._make = partial(make, *args)
        self._lock = threading.Lock()
        self._forms: dict[bool, Multiply] = {}

    def multiplier(self, rows: int, taken: int, made: int) -> Multiply:
        """For products of about that many rows."""
        cut = blas.has_small_kernel() and not _is_worth_threads(rows, taken, made)
        with self._lock:
            if cut not in self._forms:
                self._forms[cut] = (_cut if cut else _whole)(self._make())
            return self._forms[cut]


def small_multiplier(rows: int, weights: Array) -> Callable[[Array], Array]:
    """For a product whose call must cost little. It takes [rows, taken], with `taken` above 1."""
    if rows in _FEW_ROWS and weights.size in _CACHED_SIZES and not blas.has_small_kernel():
        # A product with a vector packs nothing.
        return lambda x: np.matmul(x[:, None], weights)[:, 0]
    return lambda x: x.dot(weights)


def is_finite(result: Array) -> bool:
    """In one quick pass. Values whose squares overflow count as infinite."""
    flat = result.reshape(-1)
    return math.isfinite(flat.dot(flat))


def _is_worth_threads(rows: int, taken: int, made: int) -> bool:
    """Whether the work saved outweighs moving each row's values between the cores' caches."""
    others = blas.usable_cores() - 1
    reuse = taken * made / (taken + made)
    return others * reuse >= _LEAST_REUSE and others * rows * taken * made >= _LEAST_SHARED_WORK


def _whole(weights: Array) -> Multiply:
    return lambda x, out: np.matmul(x, weights, out=out)


def _cut(weights: Array) -> Multiply:
    *stack, taken, made = weights.shape
    widths = [width for width in _PANEL_WIDTHS if made % width == 0]
    if not widths and made <= _MOST_UNCUT_WIDTH:
        widths = [made]
    for width in widths:
        most_rows = _MOST_SMALL_WORK // (taken * width) // _KERNEL_ROWS * _KERNEL_ROWS
        if most_rows >= _LEAST_BLOCK_ROWS:
            panels = weights.reshape(*stack, 1, taken, -1, width).swapaxes(-2, -3)
            return _by_panels(workspace.aligned_copy(panels), most_rows)
    return _whole(weights)


def _by_panels(panels: Array, most_rows: int) -> Multiply:
    *stack, _, count, taken, width = panels.shape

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
