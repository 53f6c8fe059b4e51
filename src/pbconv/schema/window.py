"""The sliding window of a convolution or pool, free of the layout that its attrs are written in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pbconv.errors import Diagnostic, PbconvError, UnsupportedError
from pbconv.graph import Node
from pbconv.graph.attrs import show
from pbconv.shapes import Dim

Item = TypeVar("Item")
WINDOW_ATTRS = frozenset(
    {"strides", "dilations", "ksize", "padding", "explicit_paddings", "data_format"}
)
# The number of spatial dimensions of each op whose attrs make a window.
SPATIAL_RANKS = {"Conv2D": 2, "DepthwiseConv2dNative": 2}


@dataclass(frozen=True)
class Window:
    """Each tuple has one entry for each spatial dimension."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    explicit_pads: tuple[tuple[int, int], ...] | None
    """Cells before and after; None for SAME, where they depend on the input."""
    channels_first: bool = False
    size: tuple[int, ...] = ()
    """A pool's ksize. A convolution has its size from its filter."""

    def pads(self, sizes: Sequence[int], kernel: Sequence[int]) -> tuple[tuple[int, int], ...]:
        if self.explicit_pads is not None:
            return self.explicit_pads
        needed = [
            max((-(-size // stride) - 1) * stride + (taps - 1) * dilation + 1 - size, 0)
            for size, taps, stride, dilation in zip(sizes, kernel, self.strides, self.dilations)
        ]
        return tuple((cells // 2, cells - cells // 2) for cells in needed)

    def output_sizes(self, sizes: Sequence[Dim], kernel: Sequence[Dim]) -> tuple[Dim, ...]:
        return tuple(self._output_size(axis, *pair) for axis, pair in enumerate(zip(sizes, kernel)))

    def _output_size(self, axis: int, size: Dim, taps: Dim) -> Dim:
        stride = self.strides[axis]
        if self.explicit_pads is None:
            return None if size is None else -(-size // stride)
        if size is None or taps is None:
            return None
        span = (taps - 1) * self.dilations[axis] + 1
        padded = size + sum(self.explicit_pads[axis])
        # TensorFlow rounds toward zero, so a window that just overhangs gives an empty result.
        if padded - span + stride <= -stride:
            raise PbconvError(f"the window spans {span} cells, but the input has only {padded}")
        return max(padded - span + stride, 0) // stride

    def to_channels_last(self, dims: Sequence[Item]) -> tuple[Item, ...]:
        return (dims[0], *dims[2:], dims[1]) if self.channels_first else tuple(dims)

    def from_channels_last(self, dims: Sequence[Item]) -> tuple[Item, ...]:
        return (dims[0], dims[-1], *dims[1:-1]) if self.channels_first else tuple(dims)


def window_of(op: str, attrs: Mapping[str, Any]) -> Window:
    """The window of a node that has no `window_problems`."""
    if attrs.get("data_format") == "NCHW_VECT_C":
        raise UnsupportedError("pbconv does not run the GPU layout NCHW_VECT_C")
    rank = SPATIAL_RANKS[op]
    first = _is_channels_first(attrs)
    spatial = slice(2, None) if first else slice(1, -1)
    pads = None
    if attrs["padding"] != "SAME":
        flat = attrs.get("explicit_paddings") or (0,) * (2 * rank + 4)
        pads = tuple(zip(flat[::2], flat[1::2]))[spatial]
    dilations = attrs.get("dilations", ())[spatial] or (1,) * rank
    return Window(
        attrs["strides"][spatial], dilations, pads, first, attrs.get("ksize", ())[spatial]
    )


def window_problems(node: Node, attrs: Mapping[str, Any]) -> Iterator[Diagnostic]:
    """What is wrong with the window's attrs. `attrs` holds only those of the right type."""
    if node.op not in SPATIAL_RANKS:
        return
    count = SPATIAL_RANKS[node.op] + 2
    fixed = (0, 1) if _is_channels_first(attrs) else (0, count - 1)
    for name in ("strides", "dilations", "ksize"):
        values = attrs.get(name, (1,) * count)
        if len(values) != count or min(values) < 1 or any(values[axis] != 1 for axis in fixed):
            message = (
                f"attr {name} is {show(values)}; it takes {count} positive values in data_format "
                "order, with 1 for the batch and the channels"
            )
            yield node.problem("window", message, name)
    pads = attrs.get("explicit_paddings", ())
    if attrs.get("padding") == "EXPLICIT":
        if len(pads) != 2 * count or min(pads) < 0 or any(any(pads[2 * a :][:2]) for a in fixed):
            message = (
                f"attr explicit_paddings is {show(pads)}; EXPLICIT padding takes {2 * count} "
                "values, none negative, with zeros for the batch and the channels"
            )
            yield node.problem("window", message, "explicit_paddings")
    elif pads and "padding" in attrs:
        message = (
            f"attr explicit_paddings is {show(pads)}; it must be empty unless padding is EXPLICIT"
        )
        yield node.problem("window", message, "explicit_paddings")


def _is_channels_first(attrs: Mapping[str, Any]) -> bool:
    return str(attrs.get("data_format", "")).startswith(("NC", "CHANNELS_FIRST"))
