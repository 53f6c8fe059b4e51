"""Integers that stand for scale * (level - zero point), for a whole tensor or along one axis."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.registry import op


def attrs_of(*prefixes: str) -> list[str]:
    """Those that `Grid.of` and `check_grid` read from the node."""
    parts = ("axis", "min_val", "max_val")
    return [f"{prefix}quantization_{part}" for prefix in prefixes for part in parts]


class Grid(NamedTuple):
    """The scales and zero points are shaped to broadcast against their tensor."""

    scales: Array
    zero_points: Array
    least: int
    most: int

    @classmethod
    def of(cls, node: Node, prefix: str, rank: int, scales: Array, zero_points: Array) -> Grid:
        axis, least, most = (node.attrs[name] for name in attrs_of(prefix))
        if not (scales > 0).all():
            raise PbconvError(f"{prefix}scales must be positive, but one is {scales.min()}")
        shape = () if axis == -1 else (-1,) + (1,) * (rank - axis - 1)
        return cls(scales.reshape(shape), zero_points.astype(np.int64).reshape(shape), least, most)

    def centred(self, levels: Array) -> Array:
        return np.asarray(levels - self.zero_points, np.int64)

    def quantized(self, x: Array) -> Array:
        steps = np.floor(x * (1 / self.scales) + np.float32(0.5)).astype(np.float64)
        return np.asarray(np.clip(steps + self.zero_points, self.least, self.most), np.int64)

    def steps_of(self, steps: Array, scales: Array) -> Array:
        """Steps of another size as steps of this one, by a 31-bit multiplier and a shift."""
        fraction, exponent = np.frexp(scales.astype(np.float64) / self.scales.astype(np.float64))
        multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
        multiplier = np.where(exponent > 30, 2**31 - 1, np.where(exponent < -31, 0, multiplier))
        shift = 31 - np.clip(exponent, -31, 30).astype(np.int64)
        return np.asarray(steps * multiplier + (1 << shift - 1) >> shift)

    def levels_of(self, steps: Array) -> Array:
        return np.asarray(np.clip(steps + self.zero_points, self.least, self.most))


def check_grid(node: Node, prefix: str, x: Shape, scales: Shape, zero_points: Shape) -> None:
    axis = node.attrs[f"{prefix}quantization_axis"]
    if axis < -1:
        raise PbconvError(f"attr {prefix}quantization_axis must be -1 or an axis, but is {axis}")
    needed: Shape = ()
    if axis != -1:
        needed = (None if x is None else x[shapes.axis_index(axis, len(x))],)
    for given in (scales, zero_points):
        shapes.merge(
            given, needed, f"the shape of {prefix}scales or zero points and the one needed"
        )


def _on_grid(x: Shape, scales: Shape, zero_points: Shape, *, node: Node) -> Shape:
    check_grid(node, "", x, scales, zero_points)
    return x


@op("UniformQuantize", shape=_on_grid, ignores=attrs_of(""))
def quantize(x: Array, scales: Array, zero_points: Array, *, node: Node) -> Array:
    return Grid.of(node, "", x.ndim, scales, zero_points).quantized(x)


@op("UniformDequantize", shape=_on_grid, ignores=attrs_of(""))
def dequantize(x: Array, scales: Array, zero_points: Array, *, node: Node) -> Any:
    grid = Grid.of(node, "", x.ndim, scales, zero_points)
    return grid.centred(x).astype(np.float32) * grid.scales


def _regridded(x: Shape, *grids: Shape, node: Node) -> Shape:
    check_grid(node, "input_", x, *grids[:2])
    check_grid(node, "output_", x, *grids[2:])
    if len({node.attrs[f"{end}_quantization_axis"] for end in ("input", "output")} - {-1}) > 1:
        raise PbconvError("the input and the output must be quantized along the same axis")
    return x


@op("UniformRequantize", shape=_regridded, ignores=attrs_of("input_", "output_"))
def requantize(x: Array, *grids: Array, node: Node) -> Array:
    old = Grid.of(node, "input_", x.ndim, *grids[:2])
    new = Grid.of(node, "output_", x.ndim, *grids[2:])
    return new.levels_of(new.steps_of(old.centred(x), old.scales))


def _sum_shape(lhs: Shape, rhs: Shape, *grids: Shape, node: Node) -> Shape:
    result = shapes.broadcast(lhs, rhs)
    check_grid(node, "lhs_", lhs, *grids[:2])
    check_grid(node, "rhs_", rhs, *grids[2:4])
    check_grid(node, "output_", result, *grids[4:])
    return result


@op("UniformQuantizedAdd", shape=_sum_shape, ignores=attrs_of("lhs_", "rhs_", "output_"))
def add(lhs: Array, rhs: Array, *grids: Array, node: Node) -> Array:
    left = Grid.of(node, "lhs_", lhs.ndim, *grids[:2])
    right = Grid.of(node, "rhs_", rhs.ndim, *grids[2:4])
    out = Grid.of(node, "output_", max(lhs.ndim, rhs.ndim), *grids[4:])
    steps = [out.steps_of(grid.centred(x), grid.scales) for grid, x in ((left, lhs), (right, rhs))]
    return out.levels_of(steps[0] + steps[1])


def _clipped(x: Shape, low: Shape, high: Shape, *grid: Shape, node: Node) -> Shape:
    check_grid(node, "", x, *grid)
    check_grid(node, "", x, low, high)
    return x


@op("UniformQuantizedClipByValue", shape=_clipped, ignores=attrs_of(""))
def clip(
    x: Array, low: Array, high: Array, scales: Array, zero_points: Array, *, node: Node
) -> Any:
    shape = Grid.of(node, "", x.ndim, scales, zero_points).scales.shape
    return np.minimum(np.maximum(x, low.reshape(shape)), high.reshape(shape))
