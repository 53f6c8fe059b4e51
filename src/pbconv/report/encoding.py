"""Results as strict JSON."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array, DType
from pbconv.graph.attrs import to_text


def to_json(document: Any) -> str:
    """A document's own keys each get a line, as do the items under them."""
    document = plain(document)
    return _spread(document, 2 if isinstance(document, dict) else 1, "")


def _spread(value: Any, levels: int, indent: str) -> str:
    if not (levels and value and isinstance(value, dict | list)):
        return json.dumps(value, allow_nan=False)
    inner = indent + "  "
    if isinstance(value, dict):
        items = [f"{json.dumps(k)}: {_spread(v, levels - 1, inner)}" for k, v in value.items()]
        opening, closing = "{}"
    else:
        items = [_spread(item, levels - 1, inner) for item in value]
        opening, closing = "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{closing}"


def plain(value: Any) -> Any:
    """`value` in JSON's own types. NaN and the infinities become strings that `float` reads."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _listed(np.asarray(value))
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    if isinstance(value, bytes):
        return to_text(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, DType | np.dtype):
        return value.name
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return str(value)


def _listed(array: Array) -> Any:
    if array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all()):
        return array.tolist()
    return plain(array.tolist())
