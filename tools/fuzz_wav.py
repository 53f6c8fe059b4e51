"""Feed damaged WAV files to DecodeWav's kernel: it must decode them or raise PbconvError."""

import io
import random
import struct
import wave

import numpy as np

from pbconv import PbconvError
from pbconv.ops.audio.wav import decode_wav

EDGES = (0, 1, 2, 16, 18, 40, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)
CHUNKS = (b"data", b"fmt ", b"JUNK", b"LIST", b"RIFF")


def valid_file(chance):
    """A file from the standard library's writer, and its samples."""
    channels, file = chance.randint(1, 4), io.BytesIO()
    data = chance.randbytes(2 * channels * chance.randint(0, 12))
    samples = np.frombuffer(data, np.int16).reshape(-1, channels)
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, 2, chance.choice((8000, 44100)), 0, "NONE", ""))
        writer.writeframes(data)
    return file.getvalue(), samples


def damaged(contents, chance):
    data = bytearray(contents)
    for _ in range(chance.randint(1, 3)):
        at = chance.choice((12, 16, 20, 22, 36, 40, len(data), chance.randint(0, len(data))))
        match chance.randrange(5):
            case 0:
                data[at : at + 1] = chance.randbytes(1)
            case 1:
                data[at : at + 4] = struct.pack("<I", chance.choice(EDGES))
            case 2:
                del data[at : at + chance.choice((1, 2, 8, 1000))]
            case 3:
                data[at:at] = chance.randbytes(chance.randint(1, 9))
            case 4:
                body = chance.randbytes(chance.randint(0, 18))
                size = chance.choice((len(body), len(body), chance.choice(EDGES)))
                data[at:at] = chance.choice(CHUNKS) + struct.pack("<I", size) + body
    return bytes(data)


def fuzz(count, seed=0):
    """The number of damaged files that were still decoded."""
    chance, decoded = random.Random(seed), 0
    for _ in range(count):
        contents, samples = valid_file(chance)
        audio, _ = decode_wav(contents, desired_channels=-1, desired_samples=-1)
        assert np.array_equal(audio * 32768, samples), contents
        contents = damaged(contents, chance)
        try:
            audio, _ = decode_wav(contents, desired_channels=-1, desired_samples=-1)
        except PbconvError:
            continue
        except Exception as error:
            raise AssertionError(f"crashed on {contents!r}") from error
        assert 2 * audio.size <= len(contents) and (np.abs(audio) <= 1).all(), contents
        decoded += 1
    return decoded
