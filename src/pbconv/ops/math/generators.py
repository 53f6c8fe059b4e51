"""The ops of tf.random.Generator, whose variable holds Philox's counter and key."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import requested_shape, scalar
from pbconv.kernel.state import Variable
from pbconv.ops.math import philox, rejection
from pbconv.ops.math.sampling import FRACTION_BITS
from pbconv.ops.state.variables import typed

_STATE_SIZE = 3
_FLOATS = {
    "StatefulUniform": philox.uniform_from,
    "StatefulStandardNormalV2": philox.normal_from,
    "StatefulTruncatedNormal": rejection.truncated_normal_from,
}


def _advanced(state: Variable, algorithm: int, count: int) -> tuple[philox.Start, Array]:
    """Set aside enough of the stream for `count` values. Gives its start, and the old state."""
    with state.state.lock:
        old = typed(state, dtypes.INT64).read()
        if old.ndim != 1 or len(old) < _STATE_SIZE:
            raise PbconvError(
                f"a generator's state must be 3 numbers, not {shapes.show(old.shape)}"
            )
        start = philox.from_state(old[2:3], old[:2], algorithm)
        high, low = divmod((start[1] + count * philox.BLOCKS_A_VALUE) % 2**128, 2**64)
        state.write(np.concatenate([np.array([low, high], np.uint64).view(np.int64), old[2:]]))
    return start, old[:_STATE_SIZE]


def _start(state: Variable, algorithm: int, shape: Vector) -> philox.Start:
    return _advanced(state, algorithm, math.prod(shape))[0]


@op("RngSkip", shape=scalar, writes_variable=True)
def skip(state: Variable, algorithm: int, count: int) -> None:
    _advanced(state, algorithm, count % 2**64)


def _state_shape() -> Shape:
    return (_STATE_SIZE,)


@op("RngReadAndSkip", shape=_state_shape, writes_variable=True)
def read_and_skip(state: Variable, algorithm: int, count: int) -> Array:
    return _advanced(state, algorithm, count)[1]


def _requested(state: Shape, algorithm: Shape, shape: PartialInts) -> Shape:
    return requested_shape(shape)


def _check_kind(dtype: DType, is_allowed: bool) -> None:
    if not is_allowed:
        raise PbconvError(f"this op does not make values of type {dtype}")


@op(*_FLOATS, shape=_requested, writes_variable=True)
def floats(state: Variable, algorithm: int, shape: Vector, *, dtype: DType, node: Node) -> Any:
    _check_kind(dtype, dtype.name in FRACTION_BITS)
    return _FLOATS[node.op](_start(state, algorithm, shape), shape, dtype)


@op("StatefulUniformFullInt", shape=_requested, writes_variable=True)
def full_integers(state: Variable, algorithm: int, shape: Vector, *, dtype: DType) -> Array:
    _check_kind(dtype, dtype.is_integer and dtype.itemsize >= 4)
    return philox.bits_from(_start(state, algorithm, shape), shape, dtype).astype(dtype.numpy)


@op("StatefulUniformInt", shape=_requested, writes_variable=True)
def integers(
    state: Variable, algorithm: int, shape: Vector, minval: int, maxval: int, *, dtype: DType
) -> Array:
    _check_kind(dtype, dtype.is_integer and dtype.itemsize >= 4)
    return philox.integers_from(_start(state, algorithm, shape), shape, minval, maxval, dtype)


def _binomial_shape(
    state: Shape, algorithm: Shape, shape: PartialInts, counts: Shape, chances: Shape
) -> Shape:
    return rejection.ending_in(shape, counts, chances)


@op("StatefulRandomBinomial", shape=_binomial_shape, writes_variable=True)
def binomial(
    state: Variable, algorithm: int, shape: Vector, counts: Array, chances: Array
) -> Array:
    kinds = np.broadcast(counts, chances).size
    each = math.prod(shape) // max(kinds, 1)
    start = _advanced(state, algorithm, kinds * 50 * (each + 3))[0]  # As many as TensorFlow takes.
    return rejection.binomial_from(start, shape, counts, chances)
