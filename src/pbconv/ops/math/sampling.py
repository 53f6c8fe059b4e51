"""Random ops. They follow TensorFlow's distributions, but not its sequence of values."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import Node
from pbconv.graph.attrs import to_bytes
from pbconv.kernel.handles import Handle
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import requested_shape, same
from pbconv.kernel.state import State

FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


class RandomStream(Handle):
    def __init__(self, entropy: Sequence[int] | None) -> None:
        self.generator = np.random.default_rng(entropy and [word % 2**64 for word in entropy])


def generator_of(state: State, node: Node, seed: int, seed2: int) -> np.random.Generator:
    """The node's own stream, which goes on from run to run."""

    def start() -> RandomStream:
        if seed or seed2:
            return RandomStream([state.seed or 0, seed, seed2])
        name = zlib.crc32(to_bytes(node.name))
        return RandomStream(None if state.seed is None else [state.seed, 0, 0, name])

    return state.resource((node.name, seed, seed2), RandomStream, start).generator


def _floats(dtype: DType) -> Any:
    return np.float64 if dtype is dtypes.FLOAT64 else np.float32


@op("RandomUniform", shape=requested_shape)
def uniform(
    shape: Vector, *, dtype: DType, seed: int, seed2: int, state: State, node: Node
) -> Array:
    # Only values that the type holds exactly, so that none is rounded up to 1.
    steps = 2 ** FRACTION_BITS[dtype.name]
    values = generator_of(state, node, seed, seed2).random(shape, _floats(dtype))
    return np.asarray(np.floor(values * steps) / steps)


def check_bounds(minval: int, maxval: int) -> None:
    if minval >= maxval:
        raise PbconvError(f"minval must be less than maxval, but they are {minval} and {maxval}")


def _within_bounds(shape: PartialInts, minval: Shape, maxval: Shape) -> Shape:
    shapes.with_rank(minval, 0, "minval")
    shapes.with_rank(maxval, 0, "maxval")
    return requested_shape(shape)


@op("RandomUniformInt", shape=_within_bounds)
def uniform_int(
    shape: Vector, minval: int, maxval: int, *, seed: int, seed2: int, state: State, node: Node
) -> Array:
    if 0 in shape:
        return np.zeros(shape, np.int64)
    check_bounds(minval, maxval)
    return generator_of(state, node, seed, seed2).integers(minval, maxval, shape)


@op("RandomStandardNormal", shape=requested_shape)
def normal(
    shape: Vector, *, dtype: DType, seed: int, seed2: int, state: State, node: Node
) -> Array:
    return np.asarray(generator_of(state, node, seed, seed2).standard_normal(shape, _floats(dtype)))


@op("TruncatedNormal", shape=requested_shape)
def truncated_normal(
    shape: Vector, *, dtype: DType, seed: int, seed2: int, state: State, node: Node
) -> Array:
    generator = generator_of(state, node, seed, seed2)
    values = np.empty(shape, _floats(dtype))
    flat = values.reshape(-1)
    missing = np.arange(flat.size)
    while missing.size:
        flat[missing] = generator.standard_normal(missing.size, _floats(dtype))
        missing = missing[np.abs(flat[missing]) >= 2]
    return values


@op("NonDeterministicInts", shape=requested_shape)
def any_integers(shape: Vector, *, dtype: DType, state: State, node: Node) -> Array:
    if not dtype.is_integer:
        raise PbconvError(f"attr dtype must be an integer type, but is {dtype}")
    return generator_of(state, node, 0, 0).integers(0, 2**64, shape, np.uint64).astype(dtype.numpy)


def _samples_of_each(shape: PartialInts, parameter: Ranked) -> Shape:
    samples = requested_shape(shape)
    return None if samples is None else samples + parameter


@op("RandomGamma", shape=_samples_of_each, widen=True)
def gamma(shape: Vector, alpha: Array, *, seed: int, seed2: int, state: State, node: Node) -> Array:
    valid = alpha >= 0
    generator = generator_of(state, node, seed, seed2)
    values = generator.standard_gamma(np.where(valid, alpha, 1), shape + alpha.shape)
    return np.where(valid, values, np.nan)


@op("RandomPoisson", "RandomPoissonV2", shape=_samples_of_each, widen=True)
def poisson(
    shape: Vector, rate: Array, *, seed: int, seed2: int, state: State, node: Node
) -> Array:
    if not ((rate >= 0) & (rate < 1e18)).all():
        raise PbconvError(f"the rates must be in [0, 1e18), but span [{rate.min()}, {rate.max()}]")
    return np.asarray(generator_of(state, node, seed, seed2).poisson(rate, shape + rate.shape))


@op("RandomShuffle", shape=same)
def shuffle(value: Array, *, seed: int, seed2: int, state: State, node: Node) -> Array:
    if value.ndim == 0:
        return value
    return value[generator_of(state, node, seed, seed2).permutation(len(value))]


def samples_per_row(logits: Shape, num_samples: int | None) -> Shape:
    batch, classes = shapes.with_rank(logits, 2, "logits")
    if classes == 0:
        raise PbconvError("logits must have at least one class")
    return shapes.non_negative((batch, num_samples), "the shape [batch, num_samples]")


@op("Multinomial", shape=samples_per_row)
def multinomial(
    logits: Array, num_samples: int, *, seed: int, seed2: int, state: State, node: Node
) -> Array:
    points = generator_of(state, node, seed, seed2).random((len(logits), num_samples))
    return classes_at(logits, points)


def classes_at(logits: Array, points: Array) -> Array:
    """The classes that uniform `points` pick, for each row of logits."""
    logits = logits.astype(np.float64)
    logits[~np.isfinite(logits)] = -np.inf
    largest = logits.max(1, keepdims=True)
    totals = np.exp(logits - np.where(np.isfinite(largest), largest, 0)).cumsum(1)
    rows = [row.searchsorted(drawn * row[-1], "right") for row, drawn in zip(totals, points)]
    return np.array(rows, np.int64).reshape(points.shape)


def _hits(true_classes: Shape, sampled_candidates: Shape, *, num_true: int) -> Shape:
    columns = shapes.with_rank(true_classes, 2, "true_classes")[1]
    shapes.same_dim(columns, num_true, "the columns of true_classes and attr num_true")
    shapes.with_rank(sampled_candidates, 1, "sampled_candidates")
    return (None,)


@op("ComputeAccidentalHits", shape=_hits, ignores=["seed", "seed2"])
def accidental_hits(true_classes: Array, sampled_candidates: Array) -> list[Array]:
    order = np.argsort(sampled_candidates, kind="stable")
    hit = np.isin(true_classes, sampled_candidates)
    last = sampled_candidates[order].searchsorted(true_classes[hit], "right") - 1
    return [hit.nonzero()[0], order[last], np.full(last.size, np.finfo(np.float32).min)]
