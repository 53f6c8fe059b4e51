"""TF1 control flow at run time: Switch, Merge, and a frame as a loop over a block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.graph.attrs import read_only
from pbconv.runtime.plan import DEAD, Action, Block, Slots
from pbconv.runtime.run import current_run


def switch(data: int, selector: int, writes: Sequence[int]) -> Action:
    """The last of `writes` is the Switch's control token."""
    *outputs, token = writes

    def action(slots: Slots) -> None:
        chosen: Array = slots[selector]
        if chosen.ndim:
            shape = shapes.show(chosen.shape)
            raise PbconvError(f"the predicate must be a scalar, but has shape {shape}")
        index = chosen.item()
        for slot in outputs:
            slots[slot] = DEAD
        slots[outputs[index if 0 <= index < len(outputs) else -1]] = slots[data]
        slots[token] = None

    return action


def merge(reads: Sequence[int], value: int, index: int) -> Action:
    options = [(slot, read_only(np.array(i, np.int32))) for i, slot in enumerate(reads)]

    def action(slots: Slots) -> None:
        for slot, position in options:
            if slots[slot] is not DEAD:
                slots[value], slots[index] = slots[slot], position
                return
        slots[value] = slots[index] = DEAD

    return action


def copy(source: int, target: int) -> Action:
    def action(slots: Slots) -> None:
        slots[target] = slots[source]

    return action


def leave(source: int, target: int, controls: Sequence[int]) -> Action:
    """An Exit keeps the value of the one iteration in which it is alive."""

    def action(slots: Slots) -> None:
        if slots[source] is not DEAD and all(slots[slot] is not DEAD for slot in controls):
            slots[target] = slots[source]

    return action


@dataclass
class LoopSlots:
    first_only: list[int] = field(default_factory=list)
    """Outputs of the Enter nodes that feed only the first iteration."""
    entered: list[int] = field(default_factory=list)
    carried: list[tuple[int, int]] = field(default_factory=list)
    """For each NextIteration: where it writes, and where the next iteration reads."""
    exits: list[int] = field(default_factory=list)


def loop(block: Block, edges: LoopSlots) -> Action:
    def action(slots: Slots) -> None:
        run = current_run.get()
        for slot in edges.exits:
            slots[slot] = DEAD
        for _, target in edges.carried:
            slots[target] = DEAD
        alive = True
        while alive:
            run.take_step()
            block.execute(slots, run)
            alive = False
            for source, target in edges.carried:
                slots[target] = value = slots[source]
                alive = alive or value is not DEAD
            for slot in edges.first_only:
                slots[slot] = DEAD

    return action
