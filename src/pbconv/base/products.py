"""A matrix product that uses the run's threads, where BLAS is held to one."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from pbconv.base import crew
from pbconv.base.dtypes import Array

LEAST_JOB_WORK = 2**21
"""In multiply-adds: a few times what it costs to hand a job over."""
READING_COST = 12
"""What fetching a value from beyond the cache costs, in multiply-adds."""
_COLUMN_STEP = 16


def job_count(rows: int, size: int) -> int:
    """For the product of so many rows with a matrix of that size."""
    return min(crew.hands(), (rows + READING_COST) * size // LEAST_JOB_WORK)


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """`a @ b`, for matrices or stacks of them."""
    if crew.hands() == 1 or not a.size or not b.size:
        return np.matmul(a, b, out)
    stack = a.shape[:-2]
    if stack != b.shape[:-2]:
        stack = np.broadcast_shapes(stack, b.shape[:-2])
    (rows, taken), made = a.shape[-2:], b.shape[-1]
    if (count := job_count(rows, math.prod(stack) * taken * made)) < 2:
        return np.matmul(a, b, out)
    if out is None:
        out = np.empty((*stack, rows, made), np.result_type(a, b))
    longest = max(range(len(stack)), key=stack.__getitem__, default=None)
    if longest is not None and stack[longest] >= count:
        a, b = (np.broadcast_to(x, (*stack, *x.shape[-2:])) for x in (a, b))
        indices = [(*[slice(None)] * longest, span) for span in crew.spans(stack[longest], count)]
        parts = [(a[index], b[index], out[index]) for index in indices]
    elif rows > made:
        parts = [(a[..., span, :], b, out[..., span, :]) for span in crew.spans(rows, count)]
    else:
        columns = crew.spans(made, count, _COLUMN_STEP)
        parts = [(a, b[..., span], out[..., span]) for span in columns]
    crew.share([partial(np.matmul, *part) for part in parts])
    return out
