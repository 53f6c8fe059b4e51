"""Discrete Fourier transforms over the last one, two or three axes, or over those given."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import Node
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op


def _halved(lengths: Vector) -> Vector:
    """The lengths of the spectrum of a real signal, less the half that mirrors the rest."""
    return (*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1)


def _real_shape(x: Ranked, fft_length: Vector | None, rank: int, inverse: bool) -> Shape:
    shapes.min_rank(x, rank, "the input")
    if fft_length is None:
        return x[:-rank] + (None,) * rank
    if len(fft_length) != rank:
        raise PbconvError(f"fft_length must have {rank} values, but is {list(fft_length)}")
    shapes.non_negative(fft_length, "fft_length")
    needed = _halved(fft_length) if inverse else fft_length
    if any(dim and dim < least for dim, least in zip(x[-rank:], needed)):
        raise PbconvError(
            f"for fft_length {list(fft_length)}, the last dimensions must be at least "
            f"{list(needed)}, but the shape is {shapes.show(x)}"
        )
    return x[:-rank] + (fft_length if inverse else _halved(fft_length))


def _register(suffix: str, rank: int) -> None:
    axes = tuple(range(-rank, 0))

    def complex_shape(x: Shape) -> Shape:
        shapes.min_rank(x, rank, "the input")
        return x

    def spectrum_shape(x: Ranked, fft_length: Vector | None) -> Shape:
        return _real_shape(x, fft_length, rank, inverse=False)

    def signal_shape(x: Ranked, fft_length: Vector | None) -> Shape:
        return _real_shape(x, fft_length, rank, inverse=True)

    @op(f"FFT{suffix}", f"BatchFFT{suffix}", shape=complex_shape)
    def forward(x: Array) -> Array:
        return np.fft.fftn(x, axes=axes) if x.size else x

    @op(f"IFFT{suffix}", f"BatchIFFT{suffix}", shape=complex_shape)
    def backward(x: Array) -> Array:
        return np.fft.ifftn(x, axes=axes) if x.size else x

    @op(f"RFFT{suffix}", shape=spectrum_shape)
    def real_forward(x: Array, fft_length: Vector) -> Array:
        if not x.size or 0 in fft_length:
            return np.zeros(x.shape[:-rank] + _halved(fft_length), x.dtype)
        return np.fft.rfftn(x, fft_length, axes)

    @op(f"IRFFT{suffix}", shape=signal_shape)
    def real_backward(x: Array, fft_length: Vector) -> Array:
        if not x.size or 0 in fft_length:
            return np.zeros(x.shape[:-rank] + fft_length, x.real.dtype)
        return np.fft.irfftn(x, fft_length, axes)


_register("", 1)
_register("2D", 2)
_register("3D", 3)


_OVER_AXES: dict[str, Any] = {
    "FFTND": np.fft.fftn,
    "IFFTND": np.fft.ifftn,
    "RFFTND": np.fft.rfftn,
    "IRFFTND": np.fft.irfftn,
}


def _transformed(x: Ranked, fft_length: Vector, axes: Vector, *, node: Node) -> Ranked:
    chosen = [shapes.axis_index(axis, len(x)) for axis in axes]
    if not chosen or not len(set(chosen)) == len(chosen) == len(fft_length):
        raise PbconvError(f"fft_length must have one value for each of the distinct axes {chosen}")
    shapes.non_negative(fft_length, "fft_length")
    sizes = dict(zip(chosen, _halved(fft_length) if node.op == "RFFTND" else fft_length))
    return tuple(sizes.get(axis, dim) for axis, dim in enumerate(x))


@op(*_OVER_AXES, shape=_transformed)
def transform_over_axes(x: Array, fft_length: Vector, axes: Vector, *, node: Node) -> Any:
    """The input is cut or padded to the lengths."""
    if not x.size or 0 in fft_length:
        return np.zeros([dim or 0 for dim in _transformed(x.shape, fft_length, axes, node=node)])
    return _OVER_AXES[node.op](x, fft_length, axes)
