"""Changing the element type, and taking complex numbers apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import BFLOAT16, FLOAT32, Array, DType
from pbconv.base.errors import UnsupportedError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.kernel.rules import broadcast, same
from pbconv.ops.math.arithmetic import unary

_MANTISSA_BITS = {
    **{"complex128": 52, "float64": 52, "complex64": 23, "float32": 23},
    **{"float16": 10, "bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2},
}


@op("Cast", shape=same, elementwise=True, cost=costs.free)
def cast(x: Array, *, SrcT: DType, DstT: DType, Truncate: bool) -> Array:
    if SrcT is DstT:
        return x
    if "O" in (x.dtype.kind, DstT.numpy.kind):
        raise UnsupportedError(f"there is no cast from {SrcT} to {DstT}")
    if SrcT.kind == "complex" and DstT.kind != "complex":
        x = x.real
    if SrcT.is_narrow_float:
        x = x.astype(np.float32)
    # TensorFlow truncates to bfloat16 only from float32.
    if Truncate and (DstT is not BFLOAT16 or SrcT is FLOAT32):
        x = _truncated(x, DstT)
    if DstT.is_narrow_float:
        x = x.astype(np.float32, copy=False)
    elif SrcT.kind == "float" and DstT.numpy.kind in "iu" and DstT.itemsize <= 2:
        x = _saturated(x, np.iinfo(DstT.numpy))
    return x.astype(DstT.numpy, copy=False)


def _saturated(x: Array, bounds: np.iinfo[Any]) -> Array:
    """NaN becomes the least value, as in TensorFlow."""
    return np.asarray(np.fmin(np.fmax(x, bounds.min), bounds.max))


def _truncated(x: Array, target: DType) -> Array:
    """Clear the bits that `target` has no room for, so that nothing is left to round."""
    excess = _MANTISSA_BITS.get(x.dtype.name, 0) - _MANTISSA_BITS.get(target.name, 64)
    if excess <= 0:
        return x
    parts = np.ascontiguousarray(x).view(x.real.dtype)
    bits = parts.view(f"u{parts.itemsize}")
    cleared = (bits >> excess << excess).view(parts.dtype)
    return np.where(np.isnan(parts), parts, cleared).view(x.dtype).reshape(x.shape)


def _reinterpreted(x: Ranked, *, T: DType, type: DType) -> Shape:
    if T.itemsize == type.itemsize:
        return x
    if T.itemsize > type.itemsize:
        return (*x, T.itemsize // type.itemsize)
    shapes.min_rank(x, 1, f"to become {type}, a tensor of {T}")
    what = f"the last dimension and the number of {T} in one {type}"
    shapes.same_dim(x[-1], type.itemsize // T.itemsize, what)
    return x[:-1]


@op("Bitcast", shape=_reinterpreted)
def bitcast(x: Array, *, T: DType, type: DType) -> Array:
    flat = np.ascontiguousarray(x).reshape(-1).view(type.numpy)
    if T.itemsize > type.itemsize:
        return flat.reshape(*x.shape, T.itemsize // type.itemsize)
    return flat.reshape(x.shape if T.itemsize == type.itemsize else x.shape[:-1])


unary(ComplexAbs=np.absolute, Real=lambda z: z.real, Imag=lambda z: z.imag)
unary(Angle=lambda z: np.arctan2(z.imag, z.real))


@op("Conj", shape=same, elementwise=True)
def conjugate(z: Array) -> Array:
    if z.dtype == object:
        raise UnsupportedError("variant tensors cannot be conjugated")
    return z.conj()


@op("Complex", shape=broadcast, elementwise=True)
def make_complex(real: Array, imag: Array, *, Tout: DType) -> Array:
    # `real + 1j * imag` would turn an infinite part into NaN.
    z = np.empty(np.broadcast_shapes(real.shape, imag.shape), Tout.numpy)
    z.real, z.imag = real, imag
    return z
