"""Figures that describe a tensor's values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array, in_numpy_type


def statistics(stored: Array, count: int) -> dict[str, Any]:
    """Of `count` values: the flat `stored` ones, and then the last again and again, or zeros.

    The range, mean and deviation are those of the finite values, and of a complex one's modulus.
    """
    stored = in_numpy_type(stored) if stored.size else np.zeros(1)
    with np.errstate(all="ignore"):
        values = np.abs(stored) if stored.dtype.kind == "c" else stored
        last, repeats = float(values[-1]), count - values.size
        finite = values[np.isfinite(values)].astype(np.float64)
        counts = {"zeros": int((finite == 0).sum()) + repeats * (last == 0)}
        if not math.isfinite(last):
            last, repeats = 0.0, 0
        total = finite.size + repeats
        counts["non_finite"] = count - total
        if not total:
            return dict.fromkeys(("min", "max", "mean", "std")) | counts
        mean = (finite.sum() + repeats * last) / total
        spread = np.square(finite - mean).sum() + repeats * np.square(last - mean)
    extremes = {"min": float(finite.min()), "max": float(finite.max())}
    return extremes | {"mean": float(mean), "std": math.sqrt(spread / total)} | counts


def statistics_text(figures: Mapping[str, Any]) -> str:
    names = ("min", "max", "mean", "std") if figures["min"] is not None else ()
    parts = [f"{name} {figures[name]:.4g}" for name in names]
    if figures["zeros"]:
        parts.append(f"{figures['zeros']:,} zero")
    if figures["non_finite"]:
        parts.append(f"{figures['non_finite']:,} NaN or infinite")
    return ", ".join(parts)
