import struct

import numpy as np
from oracle import raw

ROUNDS = 2


def _chunk(name, body):
    return name + struct.pack("<I", len(body)) + body


def _wav(draw, before=b"", between=b"", after=b"", extension=b"", bits=16, encoding=1):
    channels, rate = draw.int(1, 3), draw.one(8000, 16000, 44100)
    frame = channels * bits // 8
    layout = struct.pack("<HHIIHH", encoding, channels, rate, rate * frame, frame, bits)
    samples = draw.array([draw.int(0, 9), channels], "int16", -32768, 32767)
    chunks = (
        before,
        _chunk(b"fmt ", layout + extension),
        between,
        _chunk(b"data", samples.tobytes()),
    )
    return _chunk(b"RIFF", b"WAVE" + b"".join(chunks) + after)


def _damaged(draw):
    contents = bytearray(_wav(draw))
    contents[draw.int(0, 42)] = draw.one(0, 1, 2, 18, 255)
    return bytes(contents)


def _files(draw):
    yield from (_wav(draw) for _ in range(3))
    for name in (b"LIST", b"JUNK", b"bext", b"data"):
        for place in ("before", "between", "after"):
            yield _wav(draw, **{place: _chunk(name, bytes(draw.int(0, 5)))})
    yield _wav(draw, extension=bytes(2))
    yield _wav(draw, extension=bytes(24))
    yield _wav(draw, bits=8)
    yield _wav(draw, encoding=3)
    yield _wav(draw, after=bytes(draw.int(1, 9)))
    yield _wav(draw, after=_chunk(b"LIST", bytes(9))[:-3])
    yield _wav(draw)[: -draw.int(1, 44)]
    yield from (_damaged(draw) for _ in range(8))


def cases(draw):
    for contents in _files(draw):
        wanted = {"desired_channels": draw.one(-1, 1, 4), "desired_samples": draw.one(-1, 3, 12)}
        yield raw("DecodeWav", contents, **wanted).data_dependent()
    yield raw("DecodeWav", [_wav(draw)])
    yield raw("DecodeWav", _wav(draw), desired_samples=-2)
    yield raw("EncodeWav", draw.array([draw.int(1, 9), draw.int(1, 3)], low=-1.2, high=1.2), 8000)
    yield raw("EncodeWav", draw.array([2, 1]), 0)
    yield raw("EncodeWav", draw.array([2]), 8000)
    for _ in range(5):
        audio = draw.array([draw.int(0, 60), draw.int(1, 2)], low=-1, high=1)
        attrs = {"window_size": draw.int(2, 20), "stride": draw.int(1, 24)}
        yield raw("AudioSpectrogram", audio, **attrs, magnitude_squared=draw.bool())
        channels = draw.int(1, 40)
        yield raw(
            "Mfcc",
            draw.array([draw.int(1, 2), draw.int(0, 3), draw.one(2, 17, 65, 129)], low=0),
            draw.one(8000, 16000, 22050),
            lower_frequency_limit=draw.one(0, 20, 300),
            upper_frequency_limit=draw.one(3500, 4000),
            filterbank_channel_count=channels,
            dct_coefficient_count=draw.int(1, channels),
        )
    yield raw("AudioSpectrogram", draw.array([8, 1]), window_size=1, stride=1)
    yield raw("AudioSpectrogram", draw.array([8]), window_size=4, stride=1)
    power = draw.array([1, 2, 33], low=0)
    yield raw("Mfcc", np.zeros_like(power), 16000)
    yield raw("Mfcc", power, 16000, upper_frequency_limit=8200)
    yield raw("Mfcc", power, 0)
    yield raw("Mfcc", power, 16000, dct_coefficient_count=41)
    yield raw("Mfcc", power, 16000, lower_frequency_limit=5000)
    yield raw("Mfcc", power[0], 16000)
