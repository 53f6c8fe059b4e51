"""Inputs that kernels and rules take as Python values. The annotation chooses the conversion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.kernel.facts import Fact

Ints = Annotated[tuple[int, ...], "Ints"]
"""A vector of integers, or a scalar standing for a vector of one."""
Vector = Annotated[tuple[int, ...], "Vector"]
"""Strictly a vector of integers."""
PartialInts = Annotated[tuple[int | None, ...] | None, "PartialInts"]
"""For rules: `Ints` with None for each unknown value, or None if even the length is unknown."""

_RANKS = {"Ints": (0, 1), "Vector": (1,), "PartialInts": (0, 1)}
HOST_VALUES = frozenset({"int", "float", "bool", "bytes", "Ints", "Vector"})


def converter(annotation: str, name: str) -> Callable[[Array], Any]:
    """From an array to what one of `HOST_VALUES` stands for."""
    ranks = _RANKS.get(annotation, (0,))

    def to_scalar(value: Array) -> Any:
        if value.ndim:
            raise _wrong_rank(name, ranks, value.shape)
        return value.item()

    def to_tuple(value: Array) -> Any:
        if value.ndim == 1:
            return tuple(value.tolist())
        if value.ndim not in ranks:
            raise _wrong_rank(name, ranks, value.shape)
        return (value.item(),)

    return to_tuple if annotation in _RANKS else to_scalar


def check_rank(annotation: str, name: str, fact: Fact) -> None:
    ranks = _RANKS.get(annotation, (0,))
    if fact.shape is not None and len(fact.shape) not in ranks:
        raise _wrong_rank(name, ranks, fact.shape)


def partial_ints(fact: Fact) -> PartialInts:
    if (value := fact.value) is not None:
        return tuple(value.reshape(-1).tolist())
    return fact.items or shapes.unknown(shapes.size(fact.shape))


def _wrong_rank(name: str, ranks: tuple[int, ...], shape: shapes.Shape) -> PbconvError:
    wanted = " or ".join(("a scalar", "a vector")[rank] for rank in ranks)
    return PbconvError(f"{name} must be {wanted}, but has shape {shapes.show(shape)}")
