"""Elementwise arithmetic."""

from __future__ import annotations

import numpy as np

from pbconv.ops.registry import Kernel, op
from pbconv.ops.rules import broadcast, same


def unary(**kernels: Kernel) -> None:
    for name, kernel in kernels.items():
        op(name, shape=same, elementwise=True)(kernel)


def binary(**kernels: Kernel) -> None:
    for name, kernel in kernels.items():
        op(name, shape=broadcast, elementwise=True)(kernel)


unary(Neg=np.negative, Exp=np.exp, Tanh=np.tanh)
binary(Add=np.add, AddV2=np.add, Sub=np.subtract, Mul=np.multiply, Less=np.less)
