"""The two steps of an LSTM cell that follow its products.

Its tensors are small, so that its time goes with the number of NumPy's calls. A gate is applied by
dividing by 1 + exp(-x), which stays accurate however far the gate is shut.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.tuned.product import Sizes

_ONE = np.array(1, np.float32)
Part = tuple[Any, slice]
"""Picks one gate's values from those of all the gates."""


class _CellStep:
    def keeps_apart(self, item_size: int) -> bool:
        return False

    def flops(self, input_shapes: Sequence[Sizes], output_shapes: Sequence[Sizes]) -> int:
        return 2 * math.prod(input_shapes[0])


@dataclass(frozen=True, eq=False)
class LstmState(_CellStep):
    """sigmoid(forget + bias) * state + sigmoid(admit) * tanh(candidate)."""

    forget: Part
    admit: Part
    candidate: Part
    negated_biases: Array
    """One for each of all the gates' values."""
    label = "LstmState"

    def __call__(self, gates: Array, state: Array) -> Array:
        divisors = np.subtract(self.negated_biases, gates)
        np.exp(divisors, divisors)
        np.add(divisors, _ONE, divisors)
        result: Array = np.tanh(gates[self.candidate])
        np.divide(result, divisors[self.admit], result)
        np.add(result, np.divide(state, divisors[self.forget]), result)
        return result


@dataclass(frozen=True, eq=False)
class LstmOutput(_CellStep):
    """sigmoid(release) * tanh(state)."""

    release: Part
    label = "LstmOutput"

    def __call__(self, gates: Array, state: Array) -> Array:
        divisors = np.negative(gates[self.release])
        np.exp(divisors, divisors)
        np.add(divisors, _ONE, divisors)
        np.divide(np.tanh(state), divisors, divisors)
        return divisors
