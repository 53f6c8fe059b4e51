"""What a kernel or rule asks for, read from its signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Sequence
from functools import cache, partial
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import FuncRef, Node, ShapeAttr
from pbconv.graph.attrs import to_bytes
from pbconv.kernel.state import State
from pbconv.schema import opdefs
from pbconv.schema.window import window_of

Apply = Callable[[FuncRef, Sequence[Any], Sequence[Array]], list[Array]]
"""Applies a library function of scalars, whose results must have the given NumPy types, at each
position of arrays of one shape."""

_UNKNOWN = "an unknown type"
_kinds: dict[tuple[str, Any], tuple[str, bool]] = {}


class Parameter(NamedTuple):
    name: str
    kind: str
    """The name of the annotated type, less any `list[...]` and `| None`. Empty without one."""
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
        parameter = Parameter(name, *_kind_in(function, found.annotation))
        if found.kind is found.KEYWORD_ONLY:
            keywords.append(parameter)
        elif found.kind is found.VAR_POSITIONAL:
            rest = parameter
        elif found.kind is not found.VAR_KEYWORD:
            positional.append(parameter)
    return Parameters(tuple(positional), rest, tuple(keywords))


def check_inputs(function: Callable[..., Any], kinds: Container[str], what: str) -> None:
    """Refuse an input that is annotated with none of `kinds`: it would silently go unconverted.

    Every op of a family is checked at start-up, so this does without `inspect.signature`.
    """
    if not isinstance(function, FunctionType):
        return
    code = function.__code__
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    for name, annotation in function.__annotations__.items():
        is_input = name != "return" and name not in keywords
        if is_input and _kind_in(function, annotation)[0] not in kinds:
            raise TypeError(f"{what} cannot take its input {name} as {annotation}")


def _kind_in(function: Callable[..., Any], annotation: Any) -> tuple[str, bool]:
    """As `_kind_of`, for an annotation that may still be the text in the function's module."""
    if annotation is inspect.Parameter.empty:
        return "", False
    while isinstance(function, partial):
        function = function.func
    key = function.__module__, annotation
    if key not in _kinds:
        try:
            if isinstance(annotation, str):
                annotation = eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
            _kinds[key] = _kind_of(annotation)
        except NameError:  # Imported for the type checker alone, so no type that is converted.
            return _UNKNOWN, False
    return _kinds[key]


def _kind_of(hint: Any) -> tuple[str, bool]:
    """The name of a type, and whether None may stand for it."""
    for name, alias in (("Array", Array), ("Shape", Shape), ("Ranked", Ranked)):
        if hint == alias:
            return name, False
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return parts[1], False
    if origin is list or (origin is tuple and parts[:1] == (bytes,)):
        return _kind_of(parts[0])
    if origin in (Union, UnionType):
        others = [part for part in parts if part is not NoneType]
        return (_kind_of(others[0])[0], True) if len(others) == 1 else (_UNKNOWN, False)
    return getattr(hint, "__name__", _UNKNOWN), False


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
            values[name] = plain_attr(node.attrs[name], kind == "bytes")
    return values


def plain_attr(value: Any, as_bytes: bool = False) -> Any:
    if type(value) is tuple and (not value or isinstance(value[0], ShapeAttr | str)):
        return tuple(plain_attr(item, as_bytes) for item in value)
    if type(value) is ShapeAttr:
        return value.dims
    return to_bytes(value) if as_bytes else value
