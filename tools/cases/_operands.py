"""Inputs that the families of math ops share."""

import numpy as np
from oracle import dtypes

_EDGES = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0, -3.0, np.inf, -np.inf, np.nan)


def broadcastable(draw, count=2, most_rank=3):
    """Shapes that broadcast together."""
    full = draw.shape(0, most_rank)
    tails = [full[draw.int(0, len(full)) if draw.bool(0.3) else 0 :] for _ in range(count)]
    return [[1 if draw.bool(0.2) else dim for dim in tail] for tail in tails]


def edges(dtype):
    """The values at which implementations tend to disagree."""
    storage = dtypes.BY_NAME[dtype].numpy
    if storage.kind not in "iu":
        return np.array(_EDGES).astype(storage)
    info = np.iinfo(storage)
    small = [value for value in (-7, -2, -1, 0, 1, 2, 7, 70) if value >= info.min]
    return np.array([info.min, *small, info.max], storage)


def with_edges(draw, x):
    """`x` with a few values replaced by infinities and NaN."""
    x = x.copy()
    if x.dtype.kind in "fV":
        chosen = np.asarray(draw.rng.random(x.shape) < 0.2)
        x[chosen] = draw.rng.choice([np.inf, -np.inf, np.nan], chosen.sum())
    return x
