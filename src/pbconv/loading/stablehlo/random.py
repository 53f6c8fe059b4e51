"""Random numbers. rng_bit_generator gives XLA's very bits."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pbconv.base.dtypes import UINT32, UINT64
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.table import Op, dtype_of, translation
from pbconv.rewrite.builder import Value, require

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_THREEFRY_PARITY = 0x1BD11BDA
_PHILOX_FACTORS = 0xD2511F53, 0xCD9E8D57
_PHILOX_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(b: Draft, x: Value) -> list[Value]:
    return [x.astype(UINT32), b.RightShift(x, 32).astype(UINT32)]


def _whole(b: Draft, low: Value, high: Value) -> Value:
    return b.BitwiseOr(low.astype(UINT64), b.LeftShift(high.astype(UINT64), 32))


def _threefry(b: Draft, key: Sequence[Value], x: Value, y: Value) -> list[Value]:
    keys = [*key, b.BitwiseXor(b.BitwiseXor(*key), _THREEFRY_PARITY)]
    x, y = x + keys[0], y + keys[1]
    for round_ in range(1, 6):
        for turn in _ROTATIONS[1 - round_ % 2]:
            x = x + y
            y = b.BitwiseXor(x, b.BitwiseOr(b.LeftShift(y, turn), b.RightShift(y, 32 - turn)))
        x, y = x + keys[round_ % 3], y + keys[(round_ + 1) % 3] + round_
    return [x, y]


def _philox(b: Draft, key: Sequence[Value], words: Sequence[Value]) -> Sequence[Value]:
    for _ in range(10):
        first, second = (
            _halves(b, x.astype(UINT64) * n) for x, n in zip(words[::2], _PHILOX_FACTORS)
        )
        words = [
            b.BitwiseXor(b.BitwiseXor(second[1], words[1]), key[0]),
            second[0],
            b.BitwiseXor(b.BitwiseXor(first[1], words[3]), key[1]),
            first[0],
        ]
        key = [part + step for part, step in zip(key, _PHILOX_STEPS)]
    return words


def _counters(b: Draft, start: Value, count: int) -> Value:
    return b.Range(0, count, 1).astype(UINT64) + start


def _threefry_bits(b: Draft, state: Value, shape: Sequence[int], is_wide: bool) -> list[Value]:
    """Pairs of 32 bits lie side by side along the first even axis, or else the longest."""
    halved = list(shape) or [1]
    axis = next((at for at, size in enumerate(halved) if size % 2 == 0), halved.index(max(halved)))
    length = halved[axis]
    halved[axis] = length if is_wide else (length + 1) // 2
    count = math.prod(halved)
    pair = _threefry(b, _halves(b, state[0]), *_halves(b, _counters(b, state[1], count)))
    after = b.concat([state[:1], state[1:2] + count, state[2:]], 0)
    if is_wide:
        return [after, _whole(b, *pair).reshape(shape)]
    paired = b.Pack([x.reshape(halved) for x in pair], axis=axis + 1)
    halved[axis] *= 2
    return [after, paired.reshape(halved).along(axis, slice(length)).reshape(shape)]


def _philox_bits(b: Draft, state: Value, shape: Sequence[int], is_wide: bool) -> list[Value]:
    """The counter has 128 bits. A state of two words has the key as their upper half."""
    total = math.prod(shape)
    count = -(-total // (2 if is_wide else 4))
    low, high = state[1], state[2 % state.dim(0)]
    counters = _counters(b, low, count + 1)
    uppers = high + (counters < low).astype(UINT64)
    words = _philox(b, _halves(b, state[0]), [*_halves(b, counters), *_halves(b, uppers)])
    if is_wide:
        words = [_whole(b, *words[:2]), _whole(b, *words[2:])]
    after = b.Pack([state[0], counters[count], uppers[count]][: state.dim(0)])
    return [after, b.Pack(words, axis=1).reshape([-1])[:total].reshape(shape)]


@translation("rng_bit_generator")
def random_bits(b: Draft, op: Op, state: Operand) -> list[Value]:
    """The default algorithm is Philox, as on XLA's CPU."""
    dtype, shape = dtype_of(op.results[1]), [size or 0 for size in op.results[1].shape or ()]
    require(dtype.is_integer, f"it gives {dtype}")
    require(state.value.dtype is UINT64 and state.shape in ((2,), (3,)), "its state is unusual")
    generate = _threefry_bits if op.attrs["rng_algorithm"] == "THREE_FRY" else _philox_bits
    after, bits = generate(b, state.dense(), shape, dtype.itemsize == 8)
    return [after, bits.astype(dtype)]


@translation("rng")
def random_values(b: Draft, op: Op, first: Operand, second: Operand, shape: Operand) -> Value:
    """The operands are the bounds of a uniform distribution, or a mean and a deviation."""
    x, y, sizes = first.dense(), second.dense(), shape.dense()
    if op.attrs["rng_distribution"] == "NORMAL":
        return b.RandomStandardNormal(sizes, dtype=op.dtype) * y + x
    if op.dtype.kind == "float":
        return b.RandomUniform(sizes, dtype=op.dtype) * (y - x) + x
    require(op.dtype.name in ("int32", "int64"), f"it gives {op.dtype}")
    return b.RandomUniformInt(sizes, x, y)
