"""Python objects as tensors: variables, lists and tables travel boxed in `object` arrays."""

from __future__ import annotations

from typing import ClassVar, TypeVar

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.kernel.facts import Fact


class Handle:
    """A kernel takes one by annotating a parameter with its class, and may return one as it is.

    A subclass must not look like a sequence, or NumPy would unpack it.
    """

    classes: ClassVar[dict[str, type[Handle]]] = {}

    def __init_subclass__(cls) -> None:
        Handle.classes[cls.__name__] = cls

    def content(self) -> Fact | None:
        """The `Fact.content` of this handle, by which a function's plan is chosen."""
        return None

    def dereference(self) -> Array:
        """What an op that takes no reference gets for a TF1 reference to this."""
        return box(self)


Kind = TypeVar("Kind", bound=Handle)


def box(handle: Handle) -> Array:
    return np.array(handle, object)


def unbox(value: Array, kind: type[Kind]) -> Kind:
    handle = value.item() if value.size == 1 else None
    if not isinstance(handle, kind):
        found = type(handle).__name__ if isinstance(handle, Handle) else "plain tensor"
        raise PbconvError(f"the input must be a {kind.__name__}, but is a {found}")
    return handle


def dereference(value: Array) -> Array:
    return unbox(value, Handle).dereference()
