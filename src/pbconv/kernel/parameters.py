"""What a kernel or rule asks for, read from its signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.graph import FuncRef, Node, ShapeAttr
from pbconv.graph.attrs import to_bytes
from pbconv.kernel.state import State
from pbconv.schema import opdefs
from pbconv.schema.window import window_of

Apply = Callable[[FuncRef, Sequence[Any], Sequence[Array]], list[Array]]
"""Applies a library function of scalars, whose results must have the given NumPy types, at each
position of arrays of one shape."""


class Parameter(NamedTuple):
    name: str
    kind: str
    """The annotation, less any `list[...]` and `| None`."""
    optional: bool = False


class Parameters(NamedTuple):
    positional: tuple[Parameter, ...] = ()
    rest: Parameter | None = None
    keywords: tuple[Parameter, ...] = ()

    def for_inputs(self, count: int) -> tuple[Parameter, ...]:
        """The parameter of each input, as far as there are any."""
        if self.rest is None:
            return self.positional[:count]
        return (self.positional + (self.rest,) * count)[:count]


@cache
def parameters_of(function: Callable[..., Any]) -> Parameters:
    if isinstance(function, np.ufunc):
        return Parameters(rest=Parameter("x", "Array"))
    positional, rest, keywords = [], None, []
    for name, found in inspect.signature(function).parameters.items():
        text = found.annotation if isinstance(found.annotation, str) else ""
        if text.startswith("list["):
            text = text[5:-1]
        parameter = Parameter(name, text.removesuffix(" | None"), text.endswith(" | None"))
        if found.kind is found.KEYWORD_ONLY:
            keywords.append(parameter)
        elif found.kind is found.VAR_POSITIONAL:
            rest = parameter
        elif found.kind is not found.VAR_KEYWORD:
            positional.append(parameter)
    return Parameters(tuple(positional), rest, tuple(keywords))


def keyword_values(
    parameters: Parameters, node: Node, state: State | None, apply: Apply | None = None
) -> dict[str, Any]:
    """Attrs, `window`, `state`, `apply` and `node`. What the op lacks keeps its default."""
    values: dict[str, Any] = {}
    for name, kind, _ in parameters.keywords:
        if name == "window":
            values[name] = window_of(node.op, node.attrs)
        elif name == "state":
            values[name] = state
        elif name == "apply":
            values[name] = apply
        elif name == "node":
            values[name] = node
        elif name in opdefs.get(node.op).attrs:
            values[name] = plain_attr(node.attrs[name], "bytes" in kind)
    return values


def plain_attr(value: Any, as_bytes: bool = False) -> Any:
    if type(value) is tuple and value and isinstance(value[0], ShapeAttr | str):
        return tuple(plain_attr(item, as_bytes) for item in value)
    if type(value) is ShapeAttr:
        return value.dims
    return to_bytes(value) if as_bytes else value
