"""Images and sounds, of which a file is one item."""

from __future__ import annotations

import base64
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
from pbconv.formats.files import read_bytes
from pbconv.kernel.facts import Fact

_MOST_TRIED = 100


def has_batch_dimension(kind: str, name: str, fact: Fact) -> bool:
    """Whether an input that takes the pixels or the samples of such files takes several."""
    if kind == "image":
        return "N" in layout_of(fact.shape, name)
    shape = fact.shape
    is_by_channel = shape is not None and len(shape) == 2 and shape[1] in (1, 2)
    return shape is None or (len(shape) > 1 and not is_by_channel)


class MediaReader:
    def __init__(
        self, field: Field, kind: str, is_batched: bool, pixels: Pixels, as_base64: bool
    ) -> None:
        self._as_base64 = as_base64
        self._field = field
        self._kind = kind
        self._is_batched = is_batched
        self._pixels = pixels
        self._rate: int | None = None
        self._shape = (None, *field.shape) if is_batched and field.shape else field.shape
        if kind == "image" and field.dtype is not dtypes.STRING:
            channel_count(self._shape, field.name, pixels)
        elif field.dtype.kind not in ("string", "float") and field.dtype is not dtypes.INT16:
            message = f"input {field.name} is {field.dtype}, but sounds are floats, int16 or bytes"
            raise PbconvError(printable(message))

    def parts(self, files: Sequence[File], size: int) -> Iterator[Part]:
        self._describe(files)
        for start in range(0, len(files), size):
            some = files[start : start + size]
            yield Part(partial(self._chunks, some), len(some), (start + len(some)) / len(files))

    def _describe(self, files: Sequence[File]) -> None:
        """By the first that can be read. The others are reported with their rows."""
        for file in files[:_MOST_TRIED]:
            with suppress(PbconvError):
                note(f"{self._field.name}: {file.name}, {', '.join(self._read(file)[1])}")
                return

    def _chunks(self, files: Sequence[File]) -> list[Chunk]:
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
        return [chunk]

    def _read(self, file: File) -> tuple[Any, list[str]]:
        field = self._field
        if self._as_base64:
            return np.array(base64.urlsafe_b64encode(read_bytes(file.path)), object), ["as base64"]
        if field.dtype is dtypes.STRING:
            return np.array(read_bytes(file.path), object), ["as its bytes"]
        if self._kind == "audio":
            return self._sound(read_bytes(file.path))
        fact = Fact(field.dtype, self._shape)
        values, steps = read_image(file.path, field.name, fact, self._pixels)
        return values[0] if self._is_batched else values, steps

    def _sound(self, data: bytes) -> tuple[Array, list[str]]:
        """As [samples] or [samples, channels], from -1 to 1 unless the input is int16."""
        from pbconv.ops.audio.wav import read_wav

        samples, rate = read_wav(data)
        if rate != (first := self._rate or rate):
            raise PbconvError(f"it is at {rate:,} Hz, but the first is at {first:,}; resample it")
        self._rate = rate
        length, channels, *_ = (*(self._field.shape or (None,)), 1)
        steps = [f"{len(samples):,} samples at {rate:,} Hz, not resampled"]
        if channels == 1 and samples.shape[1] > 1:
            samples = samples.mean(1, keepdims=True).round()
            steps.append("mixed to one channel")
        if length is not None and length != len(samples):
            steps.append(f"{'cut' if length < len(samples) else 'padded'} to {length:,}")
            samples = np.pad(samples[:length], ((0, max(length - len(samples), 0)), (0, 0)))
        if self._field.dtype is not dtypes.INT16:
            samples = samples.astype(np.float32) / 2**15
        if len(self._field.shape or ()) < 2:
            samples = samples[:, 0]
        return samples, [*steps, f"as {shapes.show(samples.shape)}"]
