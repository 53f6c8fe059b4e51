"""Made-up inputs, for trying a graph when there is no data."""

from __future__ import annotations

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError


def random_input(dtype: DType, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Values that most graphs accept.

    Floats are uniform from 0 to 1. Bytes and quantized types span their range, as pixels do. Other
    integers are 0 or 1, since they are often indices. Strings are short words.
    """
    if dtype.kind in ("handle", "bad"):
        raise UnsupportedError(f"pbconv cannot make up a value of type {dtype}")
    limits.check_tensor(shape, dtype.itemsize)
    try:
        return np.asarray(_draw(dtype, shape, rng)).astype(dtype.numpy, copy=False)
    except ValueError as error:
        raise PbconvError(f"cannot make a tensor of shape {shapes.show(shape)}: {error}") from None


def _draw(dtype: DType, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if dtype.kind == "float":
        return rng.random(shape, np.float64 if dtype.itemsize == 8 else np.float32)
    if dtype.kind == "complex":
        return rng.random(shape) + 1j * rng.random(shape)
    if dtype.kind == "string":
        letters = rng.integers(ord("a"), ord("z"), (*shape, 5), np.uint8, endpoint=True)
        return letters.view("S5").reshape(shape)
    if dtype.kind == "quantized" or dtype.name == "uint8":
        span = np.iinfo(dtype.numpy)
        return rng.integers(span.min, span.max, shape, dtype.numpy, endpoint=True)
    return rng.integers(0, 2, shape, np.uint8)
