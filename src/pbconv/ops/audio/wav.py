"""Reading and writing 16-bit PCM WAV files.

The standard library's `wave` is not used: it accepts and refuses other files than TensorFlow does.
"""

from __future__ import annotations

import struct

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.math.rounding import round_half_away

_RIFF = struct.Struct("<4sI4s")
_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1
_FULL_SCALE = 32768
_SKIPPED_CHUNKS = frozenset(
    {b"JUNK", b"bext", b"iXML", b"qlty", b"mext", b"levl", b"link", b"axml"}
)


def _invalid(problem: str) -> PbconvError:
    return PbconvError(f"contents must be a 16-bit PCM WAV file, but {problem}")


def _chunk(contents: bytes, offset: int) -> tuple[bytes, int, int]:
    """The name of the chunk at `offset`, and where its body starts and ends."""
    start = offset + _CHUNK.size
    if start > len(contents):
        raise _invalid(f"it ends at byte {len(contents)}, in the header of a chunk")
    name, size = _CHUNK.unpack_from(contents, offset)
    return name, start, start + size


def _read_format(contents: bytes) -> tuple[int, int, int]:
    """The channels, the sample rate, and the offset of the next chunk."""
    if contents[:4] != b"RIFF" or contents[8:12] != b"WAVE":
        raise _invalid(f"it starts with {contents[:12]!r}")
    name, start, end = _chunk(contents, _RIFF.size)
    while name in _SKIPPED_CHUNKS:
        name, start, end = _chunk(contents, end)
    if name != b"fmt ":
        raise _invalid(f"it has a chunk {name!r} before its format")
    if end - start not in (16, 18) or end > len(contents):
        raise _invalid(f"its format chunk, of {end - start} bytes, is cut short or not plain PCM")
    encoding, channels, rate, byte_rate, frame_bytes, bits = _FORMAT.unpack_from(contents, start)
    if encoding != _PCM or bits != 16:
        raise _invalid(f"it has {bits}-bit samples in encoding {encoding}; convert it first")
    if not channels or frame_bytes != 2 * channels or byte_rate != frame_bytes * rate % 2**32:
        raise _invalid(
            f"{channels} channels at {rate} Hz do not agree with its {frame_bytes} bytes a frame "
            f"and {byte_rate} bytes a second"
        )
    return channels, rate, end


def read_wav(contents: bytes) -> tuple[Array, int]:
    """The samples, with a column for each channel, and the sample rate."""
    channels, rate, offset = _read_format(contents)
    samples = None
    while offset < len(contents):
        name, start, offset = _chunk(contents, offset)
        if offset - start >= 2**31:
            raise _invalid(f"its chunk {name!r} claims {offset - start} bytes")
        if name == b"data":
            if samples is not None:
                raise _invalid("it has more than one data chunk")
            frames = (offset - start) // (2 * channels)
            offset = start + frames * 2 * channels
            if offset > len(contents):
                raise _invalid(f"its samples run to byte {offset} of only {len(contents)}")
            samples = np.frombuffer(contents[start:offset], "<i2").reshape(frames, channels)
    if samples is None:
        raise _invalid("it has no data chunk")
    return samples, rate


def _decoded(contents: Shape, *, desired_channels: int, desired_samples: int) -> list[Shape]:
    shapes.with_rank(contents, 0, "contents")
    wanted = tuple(None if dim == -1 else dim for dim in (desired_samples, desired_channels))
    return [shapes.non_negative(wanted, "[desired_samples,desired_channels]"), ()]


@op("DecodeWav", shape=_decoded)
def decode_wav(
    contents: bytes, *, desired_channels: int, desired_samples: int
) -> tuple[Array, Array]:
    samples, rate = read_wav(contents)
    frames = len(samples) if desired_samples == -1 else desired_samples
    channels = samples.shape[1] if desired_channels == -1 else desired_channels
    limits.check_tensor((frames, channels), 4)
    audio = np.zeros((frames, channels), np.float32)
    if audio.size:
        # Missing channels repeat the last one, and missing frames are silent.
        audio[: len(samples)] = samples[:frames].take(np.arange(channels), 1, mode="clip")
    audio /= _FULL_SCALE
    return audio, np.array(rate, np.uint32).view(np.int32)


def _encoded(audio: Shape) -> Shape:
    shapes.with_rank(audio, 2, "audio")
    return ()


@op("EncodeWav", shape=_encoded)
def encode_wav(audio: Array, sample_rate: int) -> bytes:
    channels = audio.shape[1]
    byte_rate = 2 * channels * sample_rate
    if not (0 < channels < 2**15 and 0 < byte_rate < 2**32 and audio.size < 2**31 - 22):
        raise PbconvError(
            f"a WAV file cannot hold audio of shape {shapes.show(audio.shape)} at {sample_rate} Hz"
        )
    levels = round_half_away((audio * np.float32(_FULL_SCALE)).clip(-_FULL_SCALE, _FULL_SCALE - 1))
    layout = _FORMAT.pack(_PCM, channels, sample_rate, byte_rate, 2 * channels, 16)
    chunks = [(b"fmt ", layout), (b"data", levels.astype("<i2").tobytes())]
    body = b"".join(_CHUNK.pack(name, len(data)) + data for name, data in chunks)
    return _RIFF.pack(b"RIFF", 4 + len(body), b"WAVE") + body
