"""The ops that pbconv can run."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

Kernel = Callable[..., Any]
Rule = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=Kernel)

INDEX = os.path.join(os.path.dirname(__file__), "index.tsv")

# The runtime itself carries these out: they decide what else runs.
CONTROL_FLOW = frozenset(
    {
        *("Switch", "Merge", "Enter", "Exit", "NextIteration", "_SwitchN", "ControlTrigger"),
        *("RefSwitch", "RefMerge", "RefEnter", "RefExit", "RefNextIteration"),
        *("PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf"),
        *("Case", "StatelessCase", "While", "StatelessWhile", "For"),
    }
)


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    kernel: Kernel
    rule: Rule
    module: str
    """The module that registered it."""
    ignores: tuple[str, ...] = ()
    widen: bool = False
    moves: tuple[int, ...] = ()
    elementwise: bool = False
    reads_variable: bool = False
    writes_variable: bool = False


_ops: dict[str, Op] = {}


def op(
    *names: str,
    shape: Rule,
    ignores: Sequence[str] = (),
    widen: bool = False,
    moves: Sequence[int] = (),
    elementwise: bool = False,
    reads_variable: bool = False,
    writes_variable: bool = False,
) -> Callable[[Decorated], Decorated]:
    """Register a kernel for the ops `names`. `pbconv.kernel.binding` says how it is called.

    shape: the rule that gives the outputs' shapes and refuses inputs that do not fit.
    ignores: attrs that make no difference to the result.
    widen: floats narrower than float32 reach the kernel as float32.
    moves: positions of the parameters whose elements are only copied about, never computed on.
    elementwise: each output element depends only on the broadcast inputs at its own position.
        This and `moves` let inference carry partly known shape vectors through the op.
    reads_variable: the op's only tie to state is that it reads the variable that it is given.
    writes_variable: the op may change a variable.
    """
    module = sys._getframe(1).f_globals["__name__"]

    def register(kernel: Decorated) -> Decorated:
        for name in names:
            _ops[name] = Op(
                name,
                kernel,
                shape,
                module,
                tuple(ignores),
                widen,
                tuple(moves),
                elementwise,
                reads_variable,
                writes_variable,
            )
        return kernel

    return register


def find(name: str) -> Op | None:
    """Imports the op's family, and no other."""
    if name not in _ops and (family := _index().get(name)):
        importlib.import_module(f"pbconv.ops.{family}")
    return _ops.get(name)


def all_ops() -> dict[str, Op]:
    for name in _index():
        find(name)
    return dict(_ops)


def is_supported(name: str) -> bool:
    return name in CONTROL_FLOW or name == "_Arg" or name in _ops or name in _index()


@cache
def _index() -> dict[str, str]:
    """Each op's family, as `make op-index` recorded it."""
    with open(INDEX, encoding="utf-8") as rows:
        return dict(map(str.split, rows))
