"""Images and sounds, of which a file is one item."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.listening import note
from pbconv.batch.chunks import Chunk, Field, Part
from pbconv.batch.sources import File
from pbconv.data.images import Pixels, channel_count, layout_of, read_image
from pbconv.data.sounds import read_sound
from pbconv.formats.files import read_bytes
from pbconv.kernel.facts import Fact

_MOST_TRIED = 100
_MOST_CHANNELS = 8


def has_batch_dimension(first: File, name: str, fact: Fact) -> bool:
    """Whether an input that takes the pixels or the samples of such files takes several."""
    shape = fact.shape
    if first.kind == "image":
        return "N" in layout_of(shape, name)
    if shape is not None and shape[1:] in ((1,), (2,)):
        with suppress(PbconvError):  # It is [samples, channels], unless one row holds the file.
            return read_sound(first.path)[0].shape == (shape[1], 1)
        return False
    return shape is None or len(shape) > 1


def _sample_axis(field: Field) -> int:
    """The dynamic dimension, or else the longest. One other may count the channels."""
    sizes = [math.inf if size is None else size for size in field.shape or (None,)]
    *ones, channels, longest = sorted([1, *sizes])
    if channels > _MOST_CHANNELS or set(ones) - {1}:
        what = f"an item of input {field.name} has shape {shapes.show(field.shape)}"
        hint = "give its sizes with --input-shape, or prepare the arrays as a .npy file"
        raise PbconvError(printable(f"{what}, which is not samples and channels; {hint}"))
    return sizes.index(longest)


class MediaReader:
    def __init__(
        self, field: Field, kind: str, is_batched: bool, pixels: Pixels | None, as_base64: bool
    ) -> None:
        if pixels and field.dtype is dtypes.STRING:
            hint = "--bgr, --crop, --mean and --scale do not apply"
            raise PbconvError(f"the model decodes its images itself, so {hint}")
        self._as_base64 = as_base64
        self._field = field
        self._kind = kind
        self._is_batched = is_batched
        self._pixels = pixels or Pixels()
        self._rate: int | None = None
        self._shape = (None, *field.shape) if is_batched and field.shape else field.shape
        if kind == "image" and field.dtype is not dtypes.STRING:
            channel_count(self._shape, field.name, self._pixels)
        elif field.dtype.kind not in ("string", "float") and field.dtype is not dtypes.INT16:
            message = f"input {field.name} is {field.dtype}, but sounds are floats, int16 or bytes"
            raise PbconvError(printable(message))
        elif field.dtype is not dtypes.STRING:
            self._axis = _sample_axis(field)

    def parts(self, files: Sequence[File], size: int) -> Iterator[Part]:
        self._describe(files)
        for start in range(0, len(files), size):
            some = files[start : start + size]
            yield Part(partial(self._chunk, some), len(some), (start + len(some)) / len(files))

    def _describe(self, files: Sequence[File]) -> None:
        """By the first that can be read. The others are reported with their rows."""
        for file in files[:_MOST_TRIED]:
            with suppress(PbconvError):
                note(f"{self._field.name}: {file.name}, {', '.join(self._read(file)[1])}")
                return

    def _chunk(self, files: Sequence[File]) -> Chunk:
        chunk = Chunk([file.name for file in files])
        values = []
        for index, file in enumerate(files):
            try:
                values.append(self._read(file)[0])
            except UnsupportedError:
                raise
            except PbconvError as error:
                values.append(np.zeros(()))
                chunk.faults[index] = str(error).replace(file.path, "the file")
        chunk.fields[self._field] = {"file": values}
        return chunk

    def _read(self, file: File) -> tuple[Any, list[str]]:
        field = self._field
        if self._as_base64:
            return np.array(base64.urlsafe_b64encode(read_bytes(file.path)), object), ["as base64"]
        if field.dtype is dtypes.STRING:
            return np.array(read_bytes(file.path), object), ["as its bytes"]
        if self._kind == "audio":
            return self._sound(file.path)
        fact = Fact(field.dtype, self._shape)
        values, steps = read_image(file.path, field.name, fact, self._pixels)
        return values[0] if self._is_batched else values, steps

    def _sound(self, path: str) -> tuple[Array, list[str]]:
        """From -1 to 1, unless the input is int16."""
        samples, rate = read_sound(path)
        if rate != (first := self._rate or rate):
            raise PbconvError(f"it is at {rate:,} Hz, but the first is at {first:,}; resample it")
        self._rate = rate
        others = list(self._field.shape or (None,))
        length = others.pop(self._axis)
        channels = math.prod(filter(None, others))
        steps = [f"{len(samples):,} samples at {rate:,} Hz, not resampled"]
        if channels != samples.shape[1]:
            if 1 not in (channels, samples.shape[1]):
                raise PbconvError(f"it has {samples.shape[1]} channels, but must have {channels}")
            samples = samples.mean(1, keepdims=True).repeat(channels, 1)
            steps.append("mixed to one channel" if channels == 1 else "copied to each channel")
        if length is not None and length != len(samples):
            steps.append(f"{'cut' if length < len(samples) else 'padded'} to {length:,}")
            samples = np.pad(samples[:length], ((0, max(length - len(samples), 0)), (0, 0)))
        if self._field.dtype is dtypes.INT16:
            samples = (samples * 2**15).round().clip(-(2**15), 2**15 - 1).astype(np.int16)
        samples = np.moveaxis(samples.reshape(len(samples), *filter(None, others)), 0, self._axis)
        return samples, [*steps, f"as {shapes.show(samples.shape)}"]
