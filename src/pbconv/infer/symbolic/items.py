"""Whether the items of a batch are independent, and where the batch is in each output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pbconv.graph import Function, Ref
from pbconv.infer.symbolic.dims import Dims
from pbconv.infer.symbolic.tensors import Batched, Obstacle
from pbconv.kernel.facts import Fact
from pbconv.schema.functions import Functions


class Independence(NamedTuple):
    inputs: Sequence[int | None]
    """Each argument's batch axis, or None if all items share the argument."""
    outputs: Sequence[int | None]
    """Each result's axis with one entry for each item. If proven, one with None is a constant."""
    obstacle: Obstacle | None
    dims: Dims | None = None
    """The sizes that were found on the way."""

    @property
    def proven(self) -> bool:
        """An item gets the same results in any batch, up to rounding, and no state changes.

        A node whose values reach no result, such as an Assert, may still refuse some batches.
        """
        return self.obstacle is None


def independence(
    function: Function,
    functions: Functions,
    args: Sequence[Fact],
    axes: Sequence[int | None],
) -> Independence:
    """`axes` are the arguments' batch axes. The sizes that `args` give there are disregarded."""
    unknown = [None] * len(function.results)
    if all(axis is None for axis in axes):
        return Independence(axes, unknown, Obstacle("", "", "no input has a dynamic batch axis"))
    if any(axis is not None and not 0 <= axis < len(x.shape or ()) for x, axis in zip(args, axes)):
        return Independence(axes, unknown, Obstacle("", "", "the rank of an input is not known"))
    dims = Dims(function, functions, args, batch_axes=axes)
    if not dims.is_complete:
        return Independence(axes, unknown, Obstacle("", "", "the graph cannot be followed"))
    found = [_batch_axis(dims, function, ref) for ref in function.results]
    obstacles = [x for x in (dims.walk.effect, *found) if isinstance(x, Obstacle)]
    outputs = [x if isinstance(x, int) else None for x in found]
    return Independence(axes, outputs, max(obstacles, key=lambda x: x.mixes, default=None), dims)


def batch_axes(args: Sequence[Fact], usual: Dims) -> list[int | None]:
    """The first dynamic axis 0 and all that are tied to it; for an input with no tie, its own."""
    pairs = [(x.shape or (), shape or ()) for x, shape in zip(args, usual.input_shapes)]
    lead = next((shape for declared, shape in pairs if declared[:1] == (None,)), ())
    found: list[int | None] = []
    for declared, shape in pairs:
        tied = [i for i, size in enumerate(shape) if (size,) == lead[:1] and declared[i] is None]
        is_own = declared[:1] == (None,) and shape[0] not in lead[1:]
        found.append(tied[0] if tied else 0 if is_own else None)
    return found


def _batch_axis(dims: Dims, function: Function, ref: Ref) -> int | Obstacle | None:
    node, traced = function.body.nodes[ref.node], dims.traced(ref)
    if traced is None or traced.listed or traced.array:
        return Obstacle.at(node, "gives no tensor")
    if isinstance(batch := traced.batch, Batched):
        shape, items = dims.shape(ref), dims.equations.batch
        is_plain = batch.outer == 1 and shape and items and shape[batch.axis] == items.size
        return batch.axis if is_plain else Obstacle.at(node, "has several rows for each item")
    return batch if batch is None or batch.node else batch._replace(node=node.name, op=node.op)
