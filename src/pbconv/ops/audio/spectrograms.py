"""Spectrograms and mel-frequency cepstral coefficients, in float64 as TensorFlow has them."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op

LEAST_ENERGY = 1e-12


def fft_length(window_size: int) -> int:
    return 1 << (window_size - 1).bit_length()


def hann(size: int) -> Array:
    return np.asarray(0.5 - 0.5 * np.cos(2 * np.pi / size * np.arange(size)))


def _spectrogram_shape(audio: Shape, *, window_size: int, stride: int) -> Shape:
    if window_size < 2 or stride < 1:
        raise PbconvError(
            f"window_size must be at least 2 and stride at least 1, but they are {window_size} "
            f"and {stride}"
        )
    samples, channels = shapes.with_rank(audio, 2, "input")
    frames = None if samples is None else max((samples - window_size) // stride + 1, 0)
    return channels, frames, fft_length(window_size) // 2 + 1


@op("AudioSpectrogram", shape=_spectrogram_shape)
def spectrogram(audio: Array, *, window_size: int, stride: int, magnitude_squared: bool) -> Array:
    length = fft_length(window_size)
    if len(audio) < window_size:
        return np.zeros((audio.shape[1], 0, length // 2 + 1), np.float32)
    frames = sliding_window_view(audio.T, window_size, 1)[:, ::stride]
    spectrum = np.fft.rfft(frames * hann(window_size), length)
    power: Array = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    return power if magnitude_squared else np.sqrt(power)


def _mel(hertz: Array) -> Array:
    mel: Array = 1127 * np.log1p(hertz / 700)
    return mel


@lru_cache(maxsize=4)
def filterbank(bins: int, sample_rate: int, channels: int, lower: float, upper: float) -> Array:
    """The weight of each bin in each triangular channel."""
    hertz_per_bin = 0.5 * sample_rate / (bins - 1)
    first, last = int(1.5 + lower / hertz_per_bin), int(upper / hertz_per_bin)
    if last >= bins:
        raise PbconvError(
            f"upper_frequency_limit is {upper} Hz, but the spectrogram ends at {sample_rate / 2} Hz"
        )
    low, high = _mel(np.array([lower, upper]))
    places = (_mel(np.arange(bins) * hertz_per_bin) - low) / (high - low) * (channels + 1)
    weights: Array = np.maximum(1 - np.abs(places[:, None] - np.arange(1, channels + 1)), 0)
    weights[:first] = weights[last + 1 :] = 0
    return weights


def cosines(channels: int, coefficients: int) -> Array:
    """The matrix of the cosine transform."""
    angles = np.outer(np.arange(channels) + 0.5, np.arange(coefficients) * np.pi / channels)
    return np.asarray(np.sqrt(2 / channels) * np.cos(angles))


def _mfcc_shape(
    spectrogram: Shape,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Shape:
    channels, frames, bins = shapes.with_rank(spectrogram, 3, "spectrogram")
    if bins is not None and bins < 2:
        raise PbconvError(f"the spectrogram must have at least 2 bins, but has {bins}")
    if not 0 <= lower_frequency_limit < upper_frequency_limit < np.inf:
        raise PbconvError(
            "the frequency limits must be in order, finite and not negative, but are "
            f"{lower_frequency_limit} and {upper_frequency_limit}"
        )
    if not 1 <= dct_coefficient_count <= filterbank_channel_count:
        raise PbconvError(
            f"dct_coefficient_count must be from 1 to the {filterbank_channel_count} channels of "
            f"the filterbank, but is {dct_coefficient_count}"
        )
    return channels, frames, dct_coefficient_count


@op("Mfcc", shape=_mfcc_shape)
def mfcc(
    spectrogram: Array,
    sample_rate: int,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    if sample_rate <= 0:
        raise PbconvError(f"sample_rate must be positive, but is {sample_rate}")
    tracks, frames, bins = spectrogram.shape
    channels = filterbank_channel_count
    limits.check_tensor((max(bins, tracks * frames, dct_coefficient_count), channels), 8)
    bank = filterbank(bins, sample_rate, channels, lower_frequency_limit, upper_frequency_limit)
    used = np.flatnonzero(bank.any(1))
    energies = np.sqrt(spectrogram[..., used], dtype=np.float64) @ bank[used]
    transform = cosines(channels, dct_coefficient_count)
    coefficients: Array = np.log(np.maximum(energies, LEAST_ENERGY)) @ transform
    return coefficients.astype(np.float32)
