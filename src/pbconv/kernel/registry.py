"""The ops that pbconv can run."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from pbconv.kernel import costs
from pbconv.kernel.handles import Handle
from pbconv.kernel.inputs import HOST_VALUES
from pbconv.kernel.parameters import check_inputs
from pbconv.schema.internal_ops import INTERNAL_OPS

Kernel = Callable[..., Any]
ShapeRule = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=Kernel)

INDEX = os.path.join(os.path.dirname(__file__), "index.tsv")

_KERNEL_INPUTS = HOST_VALUES | {"Array"}
_RULE_INPUTS = _KERNEL_INPUTS | {"Shape", "Ranked", "PartialInts", "Fact"}

# The runtime itself carries these out: they decide what else runs.
CONTROL_FLOW = frozenset(
    {
        *("Switch", "Merge", "Enter", "Exit", "NextIteration", "_SwitchN", "ControlTrigger"),
        *("RefSwitch", "RefMerge", "RefEnter", "RefExit", "RefNextIteration"),
        *("PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf"),
        *("Case", "StatelessCase", "While", "StatelessWhile", "For"),
        *("BatchFunction", "TPUPartitionedCall"),  # The normalizer makes plain calls of these.
    }
)


@dataclass(frozen=True, eq=False)
class Op:
    """A kernel with its traits, which `op` explains."""

    name: str
    kernel: Kernel
    rule: ShapeRule
    module: str
    """The module that registered it."""
    ignores: tuple[str, ...] = ()
    widen: bool = False
    moves: tuple[int, ...] = ()
    elementwise: bool = False
    over_axes: bool = False
    pads: bool = False
    reshapes: bool = False
    images: tuple[int, ...] = ()
    per_axis: tuple[int, ...] = ()
    reads_variable: bool = False
    writes_variable: bool = False
    cost: costs.Cost = costs.free


_ops: dict[str, Op] = {}
USER_OPS: dict[str, Op | None] = {}
"""The ops whose kernel is a user's. It may do anything, so no pass touches or makes such nodes.

Each comes with the kernel that it has replaced, if any.
"""


def op(
    *names: str,
    shape: ShapeRule,
    ignores: Sequence[str] = (),
    widen: bool = False,
    moves: Sequence[int] = (),
    elementwise: bool = False,
    over_axes: bool = False,
    pads: bool = False,
    reshapes: bool = False,
    images: Sequence[int] = (),
    per_axis: Sequence[int] = (),
    reads_variable: bool = False,
    writes_variable: bool = False,
    cost: costs.Cost | None = None,
) -> Callable[[Decorated], Decorated]:
    """Register a kernel for the ops `names`. `pbconv.kernel.binding` says how it is called.

    Passes go by these traits, and leave alone an op that has none.

    shape: the rule that gives the outputs' shapes and refuses inputs that do not fit.
    ignores: attrs that make no difference to the result.
    widen: floats narrower than float32 reach the kernel as float32.
    moves: positions of the parameters whose elements are only copied about, never computed on.
    elementwise: each output element depends only on the broadcast inputs at its own position.
        This and `moves` let inference carry partly known shape vectors through the op.
    over_axes: it works along the axes that its last input names, and leaves the others apart.
    pads: its second input says how much is added before and after each axis of the first.
    reshapes: it gives its first input's elements in the same order, in another shape.
    images: positions of the inputs that `data_format` lays out, as it does the first output.
    per_axis: positions of the inputs that have an entry for each axis of those images.
    reads_variable: the op's only tie to state is that it reads the variable that it is given.
    writes_variable: the op may change a variable.
    cost: counts its floating-point operations. By default, one an element if it is elementwise.
    """
    module = _module_being_imported()

    def register(kernel: Decorated) -> Decorated:
        check_inputs(kernel, _KERNEL_INPUTS.union(Handle.classes), f"the kernel of {names[0]}")
        check_inputs(shape, _RULE_INPUTS, f"the shape rule of {names[0]}")
        for name in names:
            _ops[name] = Op(
                name,
                kernel,
                shape,
                module,
                ignores=tuple(ignores),
                widen=widen,
                moves=tuple(moves),
                elementwise=elementwise,
                over_axes=over_axes,
                pads=pads,
                reshapes=reshapes,
                images=tuple(images),
                per_axis=tuple(per_axis),
                reads_variable=reads_variable,
                writes_variable=writes_variable,
                cost=cost or (costs.per_output if elementwise else costs.free),
            )
        return kernel

    return register


def _module_being_imported() -> str:
    """Not simply the caller's, which may be a helper from another family."""
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", ""))


def find(name: str) -> Op | None:
    """Imports the op's family, and no other."""
    if name not in _ops and (family := _index().get(name)):
        importlib.import_module(f"pbconv.ops.{family}")
    return _ops.get(name)


def builtin(name: str) -> Op | None:
    """As `find`, for a kernel that is built from others: a user's does not count."""
    return USER_OPS[name] if name in USER_OPS else find(name)


def all_ops() -> dict[str, Op]:
    for name in _index():
        find(name)
    return dict(_ops)


def is_supported(name: str) -> bool:
    """Whether a user's graph may have this op."""
    if name in INTERNAL_OPS:
        return False
    return name in CONTROL_FLOW or name == "_Arg" or name in _ops or name in _index()


@cache
def _index() -> dict[str, str]:
    """Each op's family, as `make op-index` recorded it."""
    with open(INDEX, encoding="utf-8") as rows:
        return dict(map(str.split, rows))
