"""How much space constants take, in memory and in a file."""

from __future__ import annotations

import math
from collections.abc import Iterable

from pbconv.base import shapes
from pbconv.base.errors import PbconvError
from pbconv.graph import Tensor
from pbconv.kernel.facts import Fact


def bytes_in_memory(facts: Iterable[Fact]) -> float:
    """Infinite if a size or a type is not known."""
    return sum(
        math.prod(fact.shape) * fact.dtype.itemsize
        if fact.dtype and shapes.is_static(fact.shape)
        else math.inf
        for fact in facts
    )


def bytes_in_file(tensor: Tensor) -> int:
    """A file may give one value for a whole tensor."""
    try:
        values = tensor.stored_values()
    except PbconvError:  # The run reports it, if the node is reached.
        return 0
    if tensor.dtype.kind == "string":
        return len(values) + sum(map(len, values))
    return values.nbytes
