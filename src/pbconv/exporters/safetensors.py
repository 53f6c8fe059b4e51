"""Weights alone, as a .safetensors file."""

from __future__ import annotations

import json
from collections.abc import Mapping

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import UnsupportedError, printable
from pbconv.formats.files import PathLike, atomic_write

_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
_RESERVED = "__metadata__"
_ALIGNMENT = 8


def write_safetensors(path: PathLike, weights: Mapping[str, Array]) -> None:
    """The length of a JSON header, the header, and the values, little-endian and without gaps."""
    refused = [
        f"{name} ({'string' if array.dtype == object else array.dtype})"
        for name, array in weights.items()
        if array.dtype.name not in _TYPES or name == _RESERVED or not name.isprintable()
    ]
    if refused:
        message = f"safetensors cannot hold {', '.join(refused)}; export to .npz, or choose with -o"
        raise UnsupportedError(printable(message))
    # With the widest types first, every array is aligned.
    order = sorted(weights, key=lambda name: -weights[name].itemsize)
    spans, end = {}, 0
    for name in order:
        spans[name] = (end, end := end + weights[name].nbytes)
    described = {
        name: {"dtype": _TYPES[x.dtype.name], "shape": x.shape, "data_offsets": spans[name]}
        for name, x in weights.items()
    }
    header = json.dumps(described).encode()
    header = header.ljust(len(header) + -len(header) % _ALIGNMENT)
    with atomic_write(path) as stream:
        stream.write(len(header).to_bytes(8, "little") + header)
        for name in order:
            stream.write(np.ascontiguousarray(weights[name]).reshape(-1).view(np.uint8).data)
