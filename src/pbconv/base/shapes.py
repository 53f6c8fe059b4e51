"""Partly known shapes, and arithmetic on them. None stands for an unknown size or rank."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeGuard

from pbconv.base.errors import PbconvError

Dim = int | None
Ranked = tuple[Dim, ...]
Shape = Ranked | None
NamedShape = tuple[int | str | None, ...] | None
"""With a name or a formula for a dynamic dimension, where one is known."""

MAX_RANK = 254


def show(shape: Sequence[Dim | str] | None) -> str:
    if shape is None:
        return "[*]"
    separator = ", " if any(isinstance(dim, str) for dim in shape) else ","
    return f"[{separator.join('?' if dim is None else str(dim) for dim in shape)}]"


def is_static(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and None not in shape


def unknown(rank: Dim) -> Shape:
    return None if rank is None or rank > MAX_RANK else (None,) * rank


def size(shape: Iterable[Dim] | None) -> Dim:
    """The product of the dimensions."""
    if shape is None:
        return None
    product: Dim = 1
    for dim in shape:
        if dim == 0:
            return 0
        product = None if dim is None or product is None else product * dim
    return product


def total(dims: Iterable[Dim]) -> Dim:
    """The sum of the dimensions."""
    result = 0
    for dim in dims:
        if dim is None:
            return None
        result += dim
    return result


def divide(dim: Dim, divisor: Dim, what: str) -> Dim:
    """`dim / divisor`, which must come out even."""
    if dim is None or divisor is None:
        return None
    if divisor <= 0 or dim % divisor:
        raise PbconvError(f"{what} must be a multiple of {divisor}, but is {dim}")
    return dim // divisor


def non_negative(dims: Shape, what: str) -> Shape:
    if dims is not None and any(dim is not None and dim < 0 for dim in dims):
        raise PbconvError(f"{what} must not be negative, but is {show(dims)}")
    return dims


def with_rank(shape: Shape, rank: int, what: str) -> Ranked:
    if shape is None:
        return (None,) * rank
    if len(shape) != rank:
        raise PbconvError(f"{what} must have rank {rank}, but has shape {show(shape)}")
    return shape


def min_rank(shape: Shape, rank: int, what: str) -> None:
    if shape is not None and len(shape) < rank:
        raise PbconvError(f"{what} must have rank {rank} or more, but has shape {show(shape)}")


def axis_index(axis: int, rank: int, what: str = "axis") -> int:
    """Check an axis that may count from the end, and count it from the start."""
    if not -rank <= axis < rank:
        raise PbconvError(f"{what} must be in [{-rank}, {rank}), but is {axis}")
    return axis % rank


def same_dim(a: Dim, b: Dim, what: str) -> Dim:
    """What is known of a dimension that must equal both `a` and `b`."""
    if a is not None and b is not None and a != b:
        raise PbconvError(f"{what} must be equal, but are {a} and {b}")
    return b if a is None else a


def compatible(a: Shape, b: Shape) -> bool:
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b))


def merge(a: Shape, b: Shape, what: str = "the shapes") -> Shape:
    """What is known of a shape that must equal both `a` and `b`."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if not compatible(a, b):
        raise PbconvError(f"{what} must be equal, but are {show(a)} and {show(b)}")
    return tuple(y if x is None else x for x, y in zip(a, b))


def either(a: Shape, b: Shape) -> Shape:
    """What is known of a shape that is `a` or `b`."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    if not b or (a == b):
        return a
    rank = max(len(a), len(b))
    result = []
    for x, y in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b):
        if x == y or y == 1 or (y is None and x != 1):
            result.append(x)
        elif x == 1 or x is None:
            result.append(y)
        else:
            raise PbconvError(f"shapes {show(a)} and {show(b)} do not broadcast")
    return tuple(result)
