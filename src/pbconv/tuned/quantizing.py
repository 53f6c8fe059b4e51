"""FakeQuant as stages. They round exactly as the plain kernel does, since ties decide a level."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.ops.nn.fake_quantization import grid_of
from pbconv.tuned import stages
from pbconv.tuned.stages import Stage, with_constant


def snapping(
    low: Array, high: Array, num_bits: int, narrow_range: bool, divides: bool
) -> list[Stage] | None:
    """None if the grid is not finite. No stage has a role, so that none is moved."""
    with np.errstate(all="ignore"):
        grid = grid_of(low, high, num_bits, narrow_range)
    if not np.isfinite(grid).all():
        return None
    if low.size == 1:
        found = [stages.clamp(grid.start.item(), grid.end.item())]
    else:
        found = [
            with_constant(np.minimum, grid.end, needs_row=True),
            with_constant(np.maximum, grid.start, needs_row=True),
        ]
    if grid.start.any():
        found.append(with_constant(np.subtract, grid.start))
    if divides:
        found.append(with_constant(np.divide, grid.step))
    else:
        found.append(with_constant(np.multiply, grid.inverse))
    if grid.zero_level.any():
        found.append(with_constant(np.subtract, grid.zero_level))
    rounding = [with_constant(np.add, 0.5), Stage(np.floor), with_constant(np.multiply, grid.step)]
    return found + rounding
