"""Roundings that TensorFlow's kernels use and NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy as np


def round_half_away(x: Any) -> Any:
    """C's `round`. Adding 0.5 first would be wrong just below a half."""
    whole = np.trunc(x)
    return whole + np.copysign(np.abs(x - whole) >= 0.5, x)


def round_half_up(x: Any) -> Any:
    whole = np.floor(x)
    return whole + (x - whole >= 0.5)
