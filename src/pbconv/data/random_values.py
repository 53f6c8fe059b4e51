"""Random inputs, for trying a graph when there is no data."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError


@dataclass(frozen=True)
class Spread:
    """The ranges that numbers are drawn from."""

    name: str
    floats: tuple[float, float]
    ints: tuple[int, int]
    """Both ends included. They stay small, since they are often indices or sizes."""
    is_uneven: bool = False
    """Whether the items along the first axis differ in scale, offset and length."""

    def with_usual_ints(self) -> Spread:
        return replace(self, ints=USUAL.ints)


USUAL = Spread("values from 0 to 1", (0, 1), (0, 1))
SIGNED = Spread("both signs", (-2, 2), (-3, 3))
LARGE = Spread("large values of both signs", (-255, 255), (-9, 9))
NEGATIVE = Spread("negative values", (-2, -1), (-3, -1))
POSITIVE = Spread("values from 1 to 10", (1, 10), (1, 9))
ZEROS = Spread("zeros", (0, 0), (0, 0))


def random_input(
    dtype: DType, shape: tuple[int, ...], rng: np.random.Generator, spread: Spread = USUAL
) -> Array:
    """Bytes and quantized types span their range, as pixels do. Strings are short words."""
    if dtype.kind in ("handle", "bad"):
        raise UnsupportedError(f"pbconv cannot generate a value of type {dtype}")
    limits.check_tensor(shape, dtype.itemsize)
    try:
        return np.asarray(_draw(dtype, shape, rng, spread)).astype(dtype.numpy, copy=False)
    except ValueError as error:
        raise PbconvError(f"cannot make a tensor of shape {shapes.show(shape)}: {error}") from None


def _draw(dtype: DType, shape: tuple[int, ...], rng: np.random.Generator, spread: Spread) -> Array:
    low, high = spread.floats
    if dtype.kind == "float":
        unit = rng.random(shape, np.float64 if dtype.itemsize == 8 else np.float32)
        if spread.is_uneven and len(shape) > 1 and shape[0] > 1:
            unit = _in_own_ranges(unit, rng)
        return unit * (high - low) + low
    if dtype.kind == "complex":
        return rng.uniform(low, high, shape) + 1j * rng.uniform(low, high, shape)
    if dtype.kind == "string":
        letters = rng.integers(ord("a"), ord("z"), (*shape, 5), np.uint8, endpoint=True)
        return letters.view("S5").reshape(shape)
    if dtype.kind == "quantized" or dtype.name == "uint8":
        span = np.iinfo(dtype.numpy)
        return rng.integers(span.min, span.max, shape, dtype.numpy, endpoint=True)
    if dtype.numpy.kind == "b" or spread.ints == USUAL.ints:
        return rng.integers(0, 2, shape, np.uint8)
    values = rng.integers(*spread.ints, shape, np.int8, endpoint=True)
    return np.abs(values) if dtype.numpy.kind == "u" else values


def _in_own_ranges(unit: Array, rng: np.random.Generator) -> Array:
    """The first item keeps all of 0 to 1. Each other one gets a part that touches neither end."""
    each = (len(unit), *[1] * (unit.ndim - 1))
    scale = rng.uniform(0.1, 0.5, each)
    offset = rng.uniform(0.05, 0.95 - scale)
    scale[0], offset[0] = 1, 0
    return np.asarray(unit * scale + offset, unit.dtype)


def padded_unevenly(batch: Array, rng: np.random.Generator) -> Array:
    """All sequences but the first end early, in zeros, as those of a real batch do."""
    lengths = rng.integers(1, batch.shape[1], len(batch))
    lengths[0] = batch.shape[1]
    batch[np.arange(batch.shape[1]) >= lengths[:, None]] = 0
    return batch
