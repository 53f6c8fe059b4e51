"""Parts of a JSON document, checked for their types."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pbconv.base.errors import PbconvError

_NAMES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "an integer",
    float: "a number",
}


def field(parent: Mapping[str, Any], key: str, kind: type, default: Any = None) -> Any:
    """Without a default, the field must be there."""
    value = parent.get(key)
    if value is not None:
        return _checked(value, kind, key)
    if default is None:
        raise PbconvError(f"{key} is missing")
    return default


def items(parent: Mapping[str, Any], key: str, kind: type) -> list[Any]:
    """An array that may be left out if it is empty."""
    return [_checked(item, kind, f"an item of {key}") for item in field(parent, key, list, [])]


def _checked(value: Any, kind: type, what: str) -> Any:
    if kind is float and type(value) is int and abs(value) < 2**1000:
        return float(value)
    if type(value) is not kind:
        raise PbconvError(f"{what} must be {_NAMES[kind]}")
    if isinstance(value, str) and any("\ud800" <= char <= "\udfff" for char in value):
        raise PbconvError(f"{what} is not valid Unicode")
    return value
