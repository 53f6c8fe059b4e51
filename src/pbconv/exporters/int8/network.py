"""A target's main graph as quantizing sees it: layers, and the float32 tensors between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from pbconv.base.dtypes import Array
from pbconv.exporters.int8.grids import Grid, Scaled

Tensor = Any
"""Of the back end's own class."""


class Kind(Enum):
    PRODUCT = auto()
    """Convolutions and matrix products, which int8 is for."""
    RESCALING = auto()
    """Each input, and the output, has a grid of its own."""
    MOVING = auto()
    """It moves or picks values, so all its tensors share a grid, and clipping may come first."""
    AVERAGING = auto()
    """The output has the input's grid."""
    READING = auto()
    """It takes either type, and gives no floats."""
    MARK = auto()
    """A learned range."""
    FLOAT = auto()


def _linear(scales: Sequence[float]) -> float:
    return max(scales) / 64


class Rule(NamedTuple):
    """How a target computes an op in int8."""

    kind: Kind
    grid: Grid | None = None
    """The output's, if the op or training has fixed it."""
    finest: Callable[[Sequence[float]], float] = _linear
    """From the inputs' scales, the finest that kernels take for the output."""
    is_lossy: bool = False
    """Whether it loses so much that it is int8 only in a file that can have no float op."""
    flat_beyond: float = 0.0
    """If it is not 0, the input may be clipped to this on both sides."""


FLOAT, MOVING, AVERAGING = Rule(Kind.FLOAT), Rule(Kind.MOVING), Rule(Kind.AVERAGING)
READING, LINEAR = Rule(Kind.READING), Rule(Kind.RESCALING)
MULTIPLYING = Rule(Kind.RESCALING, finest=lambda scales: scales[0] * scales[1] / 128)
PRODUCT = MULTIPLYING._replace(kind=Kind.PRODUCT)
LOSSY = Rule(Kind.RESCALING, finest=lambda _: 0, is_lossy=True)
SOFTMAX = Rule(Kind.RESCALING, Grid(1 / 256, -128))
SIGMOID = SOFTMAX._replace(flat_beyond=8.0)
TANH = Rule(Kind.RESCALING, Grid(1 / 128, 0), flat_beyond=4.0)
LOG_PROBABILITY = Rule(Kind.RESCALING, Grid(16 / 256, 127))


@dataclass(eq=False)
class Layer:
    """An op that reads or writes float32, with the bias and activation that are fused into it."""

    op: str
    name: str
    rule: Rule
    inputs: list[Tensor]
    """Constants too, but not `weights` and `bias`."""
    outputs: list[Tensor]
    weights: Array | None = None
    axis: int = 0
    """Of the weights' output channels."""
    bias: Array | None = None
    bound: float | None = None
    """If it ends in a ReLU, the largest value that this lets through."""


@dataclass
class Network:
    inputs: list[Tensor]
    outputs: list[Tensor]
    """These two have None for a tensor that is not float32."""
    layers: list[Layer] = field(default_factory=list)
    constants: dict[Tensor, Array] = field(default_factory=dict)

    def tensors(self) -> list[Tensor]:
        """All that a run is given or computes. The order is the same for each write of a file."""
        made = (x for layer in self.layers for x in layer.outputs)
        return [*filter(None, self.inputs), *made]


class Int8Layer(NamedTuple):
    inputs: list[Grid]
    """The grids in which it reads them."""
    output: Grid
    weights: Scaled | None = None
    bias: Scaled | None = None


@dataclass
class Plan:
    layers: dict[Layer, Int8Layer] = field(default_factory=dict)
    grids: dict[Tensor, Grid] = field(default_factory=dict)
    """Of the tensors that are int8 from the start."""
    reasons: dict[Layer, str] = field(default_factory=dict)
    """Why each other layer stays float."""
    has_int8_ends: bool = False
