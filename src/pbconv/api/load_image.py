"""`load_image`: an image file as the value of an input."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.data.images import Pixels, read_image
from pbconv.formats.files import PathLike
from pbconv.kernel.facts import Fact
from pbconv.model.model import Model, TensorSpec, image_input
from pbconv.runtime.feeds import to_tensor


def load_image(
    path: PathLike,
    spec: TensorSpec | Model,
    *,
    mean: float | Sequence[float] = 0,
    scale: float | Sequence[float] = 1,
    bgr: bool = False,
    crop: bool = False,
) -> Array:
    """An image file as `pbconv run` feeds it to the input `spec`: (pixel - mean) * scale.

    A model stands for its only input, with the number of channels that its graph needs.
    """
    if isinstance(spec, Model):
        spec = image_input(spec)
    if not isinstance(spec, TensorSpec):
        raise PbconvError(f"expected one of a model's inputs, but got {type(spec).__name__}")
    dtype = dtypes.FLOAT32 if spec.dtype is None else dtypes.from_numpy(spec.dtype)
    pixels = Pixels.of(mean, scale, bgr, crop) or Pixels()
    values, _ = read_image(os.fspath(path), spec.name, Fact(dtype, spec.shape), pixels)
    return to_tensor(values, spec.name, dtype, spec.shape).copy()
