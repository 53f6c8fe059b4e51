"""Spectrograms and cepstral coefficients, as products with constant matrices.

TensorFlow transforms in float64. That is tried first, and float32 is for targets without it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import limits
from pbconv.base.dtypes import FLOAT32, FLOAT64, DType
from pbconv.base.errors import PbconvError
from pbconv.decompose.driver import decomposition
from pbconv.ops.audio.spectrograms import LEAST_ENERGY, cosines, fft_length, filterbank, hann
from pbconv.rewrite.builder import Builder, Declined, Value, require

_LONGEST_WINDOW = 4096


def _spectrogram(
    b: Builder, audio: Value, size: int, stride: int, squared: bool, wide: DType
) -> Any:
    require(size <= _LONGEST_WINDOW, "its window is too long for a matrix")
    length = fft_length(size)
    angles = np.outer(np.arange(size), np.arange(length // 2 + 1)) * (2 * np.pi / length)
    count = (audio.size(0) - size) // stride + 1
    count = max(count, 0) if isinstance(count, int) else b.Maximum(count, 0)
    places = b.arange(count).expand(1) * stride + b.arange(size)
    frames = audio.transpose([1, 0]).astype(wide).take(places, 1)
    real, imag = (
        b.BatchMatMulV2(frames, b.constant(hann(size)[:, None] * wave(angles), wide))
        for wave in (np.cos, np.sin)
    )
    power = (real * real + imag * imag).astype(FLOAT32)
    return power if squared else b.Sqrt(power)


@decomposition("AudioSpectrogram")
def spectrogram(
    b: Builder, audio: Value, *, window_size: int, stride: int, magnitude_squared: bool
) -> Any:
    try:
        return _spectrogram(b, audio, window_size, stride, magnitude_squared, FLOAT64)
    except Declined:
        return _spectrogram(b, audio, window_size, stride, magnitude_squared, FLOAT32)


@decomposition("Mfcc")
def mfcc(
    b: Builder,
    spectrogram: Value,
    sample_rate: int,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Any:
    """Sums of positive terms and of logarithms, so float32 is enough."""
    channels, band = filterbank_channel_count, (lower_frequency_limit, upper_frequency_limit)
    require(sample_rate > 0, "its sample rate is not positive")
    limits.check_tensor((max(spectrogram.dim(2), dct_coefficient_count), channels), 8)
    try:
        bank = filterbank(spectrogram.dim(2), sample_rate, channels, *band)
    except PbconvError as error:
        raise Declined(str(error)) from None
    used = np.flatnonzero(bank.any(1))
    magnitudes = b.Sqrt(spectrogram.take(used.astype(np.int32), 2))
    energies = b.Maximum(b.BatchMatMulV2(magnitudes, bank[used]), LEAST_ENERGY)
    return b.BatchMatMulV2(b.Log(energies), cosines(channels, dct_coefficient_count))
