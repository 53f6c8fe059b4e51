"""Retired ops, those of tf.contrib, and the wrappers of a TPU computation, as standard ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.decompose.driver import decomposition, superseded
from pbconv.decompose.nn.batch_norms import widened
from pbconv.decompose.scan import scan
from pbconv.decompose.twins import restated
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require

_ONCE_PREFIXED = """
    FFT FFT2D FFT3D IFFT IFFT2D IFFT3D MatrixBandPart MatrixDiag MatrixDiagPart MatrixSetDiag
"""


@superseded(*[f"Batch{name}" for name in _ONCE_PREFIXED.split()])
def without_prefix(b: Builder, *inputs: Value, node: Node) -> Any:
    return restated(b, node.op.removeprefix("Batch"), node, *inputs)


@superseded("RandomPoisson")
def poisson(b: Builder, shape: Value, rate: Value, *, node: Node) -> Any:
    return restated(b, "RandomPoissonV2", node, shape, rate)


@superseded("AdjustContrast")
def contrast(b: Builder, images: Value, factor: Value, low: Value, high: Value) -> Any:
    return b.Maximum(b.Minimum(b.AdjustContrastv2(images.astype(factor.dtype), factor), high), low)


@superseded("SelfAdjointEig")
def stacked_eigen(b: Builder, matrix: Value) -> Value:
    values, vectors = b.SelfAdjointEigV2(matrix)
    return b.concat([values.expand(-2), vectors], -2)


@superseded("Conv3DBackpropInput")
def input_gradient(b: Builder, x: Value, filters: Value, gradient: Value, *, node: Node) -> Any:
    return restated(b, "Conv3DBackpropInputV2", node, b.Shape(x), filters, gradient)


@superseded("Conv3DBackpropFilter")
def filter_gradient(b: Builder, x: Value, filters: Value, gradient: Value, *, node: Node) -> Any:
    return restated(b, "Conv3DBackpropFilterV2", node, x, b.Shape(filters), gradient)


@decomposition("TPUReplicatedInput")
def replicated_input(b: Builder, inputs: list[Value]) -> Value:
    require(len(inputs) == 1, "it has several replicas")
    return inputs[0]


@decomposition("TPUReplicatedOutput")
def replicated_output(b: Builder, x: Value, *, num_replicas: int) -> Value:
    require(num_replicas == 1, "it has several replicas")
    return x


@decomposition("CrossReplicaSum")
def cross_replica_sum(b: Builder, x: Value, groups: Value) -> Value:
    require(groups.dims == (1, 1), "it has several replicas")
    return x


@decomposition("TPUReplicateMetadata", "ShutdownDistributedTPU")
def replicate(b: Builder, *, num_replicas: int = 1) -> None:
    require(num_replicas == 1, "it has several replicas")


@decomposition("TPUCompilationResult", "ConfigureDistributedTPU")
def empty_message(b: Builder) -> Value:
    return b.constant(np.array(b"", object))


@decomposition("TPUOrdinalSelector")
def first_core(b: Builder) -> Value:
    return b.constant([0])


@decomposition("GatherTree", "Addons>GatherTree")
def gather_tree(b: Builder, ids: Value, parents: Value, lengths: Value, end: Value) -> Value:
    def step_back(
        b: Builder, states: list[Value], items: list[Value], _: list[Value]
    ) -> tuple[Value, list[Value]]:
        (places,), (tokens, sources, live) = states, items
        earlier = b.GatherV2(sources, places, 1, batch_dims=1)
        return b.GatherV2(tokens, places, 1, batch_dims=1), [b.where(live, earlier, places)]

    steps, batch, width = ids.sizes
    live = (b.arange(steps).expand(1) < lengths).expand(2)
    sequences = [b.ReverseV2(x, [0]) for x in (ids, parents, live)]
    traced, _ = scan(b, step_back, [b.arange(width).broadcast_to([batch, width])], sequences)
    beams = b.where(live, b.ReverseV2(traced, [0]), end)
    return b.where(b.Cumsum(b.Equal(beams, end).astype(dtypes.INT32), 0) > 0, end, beams)


@decomposition("Resampler", "Addons>Resampler")
def resample(b: Builder, data: Value, warp: Value) -> Value:
    batch, height, width, channels = data.sizes
    points = widened(warp)
    x, y = points[..., 0], points[..., 1]
    inside = (x > -1) & (x < b.constant(width).astype(x.dtype))
    inside = inside & (y > -1) & (y < b.constant(height).astype(x.dtype))
    x, y = b.where(inside, x, -1), b.where(inside, y, -1)
    left, top = b.Floor(x), b.Floor(y)
    across, down = (x - left).expand(-1), (y - top).expand(-1)
    framed = b.Pad(widened(data), [[0, 0], [1, 1], [1, 1], [0, 0]])
    stride = width + 2
    pixels = framed.reshape([batch, (height + 2) * stride, channels])
    corner = (top.astype(dtypes.INT32) + 1) * stride + left.astype(dtypes.INT32) + 1

    def row_at(places: Value) -> Any:
        first, second = (b.GatherV2(pixels, at, 1, batch_dims=1) for at in (places, places + 1))
        return first * (1 - across) + second * across

    values = row_at(corner) * (1 - down) + row_at(corner + stride) * down
    return b.where(inside.expand(-1), values, 0).astype(data.dtype)
