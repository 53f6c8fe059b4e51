"""An LSTM or a GRU over a whole sequence, with as few of NumPy's calls for each step as can be.

The weights of the sigmoid gates are negated, and a gate is applied by dividing by 1 + exp of its
sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pbconv.base import limits, products, shapes, workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import gemm
from pbconv.tuned.product import Sizes

_ONE = np.array(1, np.float32)
_MOST_HOISTED_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class _Recurrence:
    from_input: Array
    """[features, gates * cells]."""
    from_state: Array
    """[cells, gates * cells]."""
    bias: Array

    def keeps_apart(self, item_size: int) -> bool:
        return False

    def flops(self, input_shapes: Sequence[Sizes], output_shapes: Sequence[Sizes]) -> int:
        return 2 * math.prod(input_shapes[0][:2]) * (self.from_input.size + self.from_state.size)

    def _outputs(self, x: Array, *states: Array) -> Array:
        """Room for them. Planning may not have known the batch's size."""
        steps, batch, _ = x.shape
        cells = len(self.from_state)
        for state in states:
            shapes.merge(state.shape, (batch, cells), "the shape of a state and the one needed")
        return workspace.empty((steps, batch, cells))

    def _input_terms(self, x: Array) -> Iterator[Array]:
        """For each step, [batch, gates * cells]. Many steps share one product."""
        (_, batch, features), width = x.shape, len(self.bias)
        count = max(_MOST_HOISTED_VALUES // max(batch * width, 1), 1)
        for start in range(0, len(x), count):
            limits.check_time()
            steps = x[start : start + count]
            terms = workspace.empty((len(steps) * batch, width))
            products.matmul(steps.reshape(len(terms), features), self.from_input, terms)
            terms += self.bias
            yield from terms.reshape(len(steps), batch, width)


@dataclass(frozen=True, eq=False)
class Lstm(_Recurrence):
    label = "Lstm"

    @classmethod
    def of(cls, w: Array, r: Array, b: Array) -> Lstm:
        """From the inputs of `_Lstm`. The gates become output, input, forget and candidate."""

        def arranged(values: Array) -> Array:
            admit, release, forget, candidate = np.split(values, 4)
            return np.concatenate([-release, -admit, -forget, candidate])

        return cls(arranged(w).T.copy(), arranged(r).T.copy(), arranged(np.add(*np.split(b, 2))))

    def __call__(self, x: Array, h: Array, c: Array) -> tuple[Array, Array, Array]:
        y, (batch, cells) = self._outputs(x, h, c), h.shape
        by_item = np.empty((batch, 4 * cells), np.float32)
        by_gate = by_item.reshape(batch, 4, cells).swapaxes(0, 1)
        # Here each gate is contiguous, and the state comes after the candidate, so that one
        # division applies a gate to each.
        held = np.empty((5, batch, cells), np.float32)
        sums, gates, both_gates, both = held[:4], held[:3], held[1:3], held[3:]
        release, candidate, state = held[0], held[3], held[4]
        state[...] = c
        product = gemm.small_multiplier(batch, self.from_state)
        add, divide, exp, tanh = np.add, np.divide, np.exp, np.tanh
        for given, out in zip(self._input_terms(x), y):
            add(product(h), given, by_item)
            sums[...] = by_gate
            exp(gates, gates)
            add(gates, _ONE, gates)
            tanh(candidate, candidate)
            divide(both, both_gates, both)
            add(state, candidate, state)
            h = divide(tanh(state, out), release, out)
        return y, h, state


@dataclass(frozen=True, eq=False)
class Gru(_Recurrence):
    inner_bias: Array | None
    """If the reset gate scales the state's product rather than the state: that product's bias."""
    label = "Gru"

    @classmethod
    def of(cls, w: Array, r: Array, b: Array, linear_before_reset: bool) -> Gru:
        """From the inputs of `_Gru`."""
        cells, (input_bias, state_bias) = r.shape[1], np.split(b, 2)
        signs = np.repeat(np.array([-1, -1, 1], np.float32), cells)
        bias, inner_bias = (input_bias + state_bias) * signs, None
        if linear_before_reset:
            bias[-cells:], inner_bias = input_bias[-cells:], state_bias[-cells:].copy()
        from_input, from_state = (np.ascontiguousarray(matrix.T * signs) for matrix in (w, r))
        return cls(from_input, from_state, bias, inner_bias)

    def __call__(self, x: Array, h: Array) -> tuple[Array, Array]:
        y, (batch, cells) = self._outputs(x, h), h.shape
        gates = np.empty((batch, 2 * cells), np.float32)
        update, reset, inner_bias = gates[:, :cells], gates[:, cells:], self.inner_bias
        of_gates, of_candidate = np.s_[:, : 2 * cells], np.s_[:, 2 * cells :]
        product = gemm.small_multiplier(batch, self._parts[0])
        later_product = gemm.small_multiplier(batch, self._parts[-1])
        add, divide, multiply = np.add, np.divide, np.multiply
        for given, out in zip(self._input_terms(x), y):
            sums = product(h)
            np.exp(add(sums[of_gates], given[of_gates], gates), gates)
            add(gates, _ONE, gates)
            if inner_bias is None:
                candidate = later_product(divide(h, reset))
            else:
                candidate = divide(add(sums[of_candidate], inner_bias), reset)
            np.tanh(add(candidate, given[of_candidate], candidate), candidate)
            divide(_ONE, update, update)
            multiply(update, h, out)
            multiply(np.subtract(_ONE, update, update), candidate, candidate)
            h = add(out, candidate, out)
        return y, h

    @cached_property
    def _parts(self) -> list[Array]:
        """The state's weights: whole, or those of the gates and those of the candidate."""
        if self.inner_bias is not None:
            return [self.from_state]
        return [part.copy() for part in np.hsplit(self.from_state, [2 * len(self.from_state)])]
