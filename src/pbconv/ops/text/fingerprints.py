"""FarmHash's Fingerprint64, for many strings at once.

The arithmetic is written once, on `Word`s: Python integers for one string, or uint64 arrays for
a group of strings that take the same steps. Arrays wrap by themselves and integers do not, so a
word is masked before its high bits can matter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array

Word = Any
Read = Callable[[Word], Word]
"""The eight little-endian bytes at an offset. Those past the string's end are arbitrary."""

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MASK = 2**64 - 1
_BLOCK = 64
_LEAST_GROUP = 16  # Fewer strings are hashed sooner one by one.
_LONGEST_OF_GROUP = (0, 3, 7, 16, 32, 64)


def fingerprints(texts: Sequence[bytes]) -> Array:
    if len(texts) < _LEAST_GROUP:
        return np.array([_of_one(text) for text in texts], np.uint64)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    starts = (lengths.cumsum() - lengths).astype(np.uint64)
    joined = b"".join([*texts, bytes(8)])
    words: Array = np.ndarray((len(joined) - 7,), "<u8", joined, strides=(1,))
    groups = np.searchsorted(_LONGEST_OF_GROUP, lengths) + np.maximum(lengths - 1, 0) // _BLOCK
    result = np.empty(len(texts), np.uint64)
    for group in np.flatnonzero(np.bincount(groups)):
        members = np.flatnonzero(groups == group)
        if len(members) < _LEAST_GROUP:
            result[members] = fingerprints([texts[index] for index in members.tolist()])
        else:
            result[members] = _of_group(words, starts[members], lengths[members])
    return result


def _of_one(text: bytes) -> Word:
    return _hash(lambda at: int.from_bytes(text[at : at + 8], "little"), len(text), len(text))


def _of_group(words: Array, starts: Array, lengths: Array) -> Word:
    def read(offset: Word) -> Word:
        return words[(starts + offset).view(np.int64)]

    return _hash(read, lengths.astype(np.uint64), int(lengths[0]))


def _hash(read: Read, length: Word, any_length: int) -> Word:
    if any_length == 0:
        return _K2
    if any_length < 4:
        y = (read(0) & 0xFF) + ((read(length >> 1) & 0xFF) << 8)
        z = length + ((read(length - 1) & 0xFF) << 2)
        return _mix(y * _K2 ^ z * _K0) * _K2 & _MASK
    if any_length > _BLOCK:
        return _hash_blocks(read, length, (any_length - 1) // _BLOCK)
    scale = _K2 + 2 * length
    if any_length < 8:
        first, last = read(0) & 0xFFFFFFFF, read(length - 4) & 0xFFFFFFFF
        return _join(length + (first << 3), last, scale)
    if any_length <= 16:
        a, b = read(0) + _K2, read(length - 8)
        return _join(_rotate(b, 37) * scale + a, (_rotate(a, 25) + b) * scale, scale)
    a = read(0) * (_K1 if any_length <= 32 else _K2)
    b, c, d = read(8), read(length - 8) * scale, read(length - 16) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _join(y, a + _rotate(b + _K2, 18) + c, scale)
    if any_length <= 32:
        return z
    e, f = read(16) * scale, read(24)
    g, h = (y + read(length - 32)) * scale, (z + read(length - 24)) * scale
    return _join(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, scale)


def _hash_blocks(read: Read, length: Word, leading_blocks: int) -> Word:
    """The last block ends where the string does, so it may overlap the one before it."""
    v0 = v1 = w0 = w1 = zero = length * 0
    x = (zero + 81) * _K2 + read(0)
    y = (zero + 81) * _K1 + 113
    z = _mix(y * _K2 + 113) * _K2
    scale, weight = _K1, 1
    for block in range(leading_blocks + 1):
        at = block * _BLOCK
        if block == leading_blocks:
            at, scale, weight = length - _BLOCK, _K1 + ((z & 0xFF) << 1), 9
            w0 = w0 + ((length - 1) & 63)
            v0 = v0 + w0
            w0 = w0 + v0
        x = _rotate(x + y + v0 + read(at + 8), 37) * scale ^ w1 * weight
        y = _rotate(y + v1 + read(at + 48), 42) * scale + v0 * weight + read(at + 40)
        z = _rotate(z + w0, 33) * scale
        v0, v1 = _absorb(read, at, v1 * scale, x + w0)
        w0, w1 = _absorb(read, at + 32, z + w1, y + read(at + 16))
        x, z = z, x
    return _join(_join(v0, w0, scale) + _mix(y) * _K0 + z, _join(v1, w1, scale) + x, scale)


def _absorb(read: Read, at: Word, a: Word, b: Word) -> tuple[Word, Word]:
    """Take 32 bytes into a pair of words."""
    first, last = a + read(at), read(at + 24)
    a = first + read(at + 8) + read(at + 16)
    return a + last & _MASK, _rotate(b + first + last, 21) + _rotate(a, 44) + first & _MASK


def _join(u: Word, v: Word, scale: Word) -> Word:
    return _mix((v ^ _mix((u ^ v) * scale)) * scale) * scale & _MASK


def _mix(word: Word) -> Word:
    word = word & _MASK
    return word ^ word >> 47


def _rotate(word: Word, bits: int) -> Word:
    word = word & _MASK
    return word >> bits | word << 64 - bits
