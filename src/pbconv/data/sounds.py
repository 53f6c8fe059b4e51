"""A sound file's samples."""

from __future__ import annotations

import io
import re

from pbconv.base import extras, limits
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.formats.files import read_bytes

# A program that writes to a pipe cannot know the size, and puts one about this large.
_UNKNOWN_SIZE = 2**31 - 2**16


def read_sound(path: str) -> tuple[Array, int]:
    """float32[samples, channels] from -1 to 1, and the samples in a second."""
    soundfile = extras.require("soundfile", package="soundfile", extra="tables")
    try:
        with soundfile.SoundFile(io.BytesIO(read_bytes(path))) as sound:
            # Only its log tells that a WAV file ends early.
            declared = re.search(r"data : (\d+) \(should be", sound.extra_info)
            if declared and 0 < int(declared[1]) < _UNKNOWN_SIZE:
                raise PbconvError(printable(f"{path} is cut short; copy it again"))
            limits.check_tensor((sound.frames, sound.channels), 4)
            return sound.read(dtype="float32", always_2d=True), sound.samplerate
    except soundfile.LibsndfileError as error:
        message = f"cannot read {path} as a sound: {error.error_string}"
        raise PbconvError(printable(message)) from None
