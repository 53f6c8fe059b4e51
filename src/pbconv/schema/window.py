"""The sliding window of a convolution or pool, free of the layout that its attrs are written in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pbconv.base.errors import Diagnostic, PbconvError, UnsupportedError
from pbconv.base.shapes import Dim
from pbconv.graph import Node
from pbconv.graph.attrs import show
from pbconv.schema import opdefs

Item = TypeVar("Item")
_SYNONYMS = {"ksizes": "ksize", "rates": "dilations"}
WINDOW_ATTRS = frozenset(
    {"strides", "dilations", "ksize", "padding", "explicit_paddings", "data_format", *_SYNONYMS}
)
_CHANNEL_POOLS = ("MaxPool", "MaxPoolV2", "MaxPoolWithArgmax")
_PLANE_OPS = """
    Conv2D Conv2DBackpropInput Conv2DBackpropFilter _FusedConv2D QuantizedConv2D FusedPadConv2D
    FusedResizeAndPadConv2D DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput
    DepthwiseConv2dNativeBackpropFilter _FusedDepthwiseConv2dNative Dilation2D ExtractImagePatches
    MaxPool MaxPoolV2 MaxPoolWithArgmax MaxPoolGrad MaxPoolGradV2 MaxPoolGradGrad MaxPoolGradGradV2
    AvgPool AvgPoolGrad QuantizedMaxPool QuantizedAvgPool
"""
_VOLUME_OPS = """
    Conv3D _FusedConv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2 ExtractVolumePatches
    MaxPool3D MaxPool3DGrad MaxPool3DGradGrad AvgPool3D AvgPool3DGrad Conv3DBackpropInput
    Conv3DBackpropFilter
"""
# The number of spatial dimensions of each op whose attrs make a window.
SPATIAL_RANKS = dict.fromkeys(_PLANE_OPS.split(), 2) | dict.fromkeys(_VOLUME_OPS.split(), 3)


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
    depth: int = 1
    """How many channels a pool takes together."""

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
    return _window(SPATIAL_RANKS[op], _declared(op, attrs))


def checked_window(op: str, rank: int, **attrs: Any) -> Window:
    """The window of an op that has part of it from its inputs."""
    for _, message in _faults(op, rank, attrs):
        raise PbconvError(message)
    return _window(rank, attrs)


def window_problems(node: Node, attrs: Mapping[str, Any]) -> Iterator[Diagnostic]:
    """What is wrong with the window's attrs. `attrs` holds only those of the right type."""
    if node.op in SPATIAL_RANKS and attrs.get("data_format") != "NCHW_VECT_C":
        for name, message in _faults(node.op, SPATIAL_RANKS[node.op], attrs):
            yield node.problem("window", f"attr {message}", name)


def _declared(op: str, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """TensorFlow ignores an attr that the op lacks, such as dilations on a pool."""
    return {name: attrs[name] for name in opdefs.get(op).attrs.keys() & WINDOW_ATTRS}


def _window(rank: int, given: Mapping[str, Any]) -> Window:
    attrs = {_SYNONYMS.get(name, name): value for name, value in given.items()}
    if attrs.get("data_format") == "NCHW_VECT_C":
        raise UnsupportedError("pbconv does not run the GPU layout NCHW_VECT_C")
    first = _is_channels_first(attrs)
    spatial = slice(2, None) if first else slice(1, -1)
    pads = None
    if attrs["padding"] != "SAME":
        flat = attrs.get("explicit_paddings") or (0,) * (2 * rank + 4)
        pads = tuple(zip(flat[::2], flat[1::2]))[spatial]
    dilations = attrs.get("dilations", ())[spatial] or (1,) * rank
    size = attrs.get("ksize", ())
    depth = size[1 if first else -1] if size else 1
    return Window(attrs["strides"][spatial], dilations, pads, first, size[spatial], depth)


def _faults(op: str, rank: int, attrs: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each faulty attr's name, and the message."""
    count = rank + 2
    channels = 1 if _is_channels_first(attrs) else count - 1
    sound = {}
    for name in ("strides", "dilations", "rates", "ksize", "ksizes"):
        values = attrs.get(name, (1,) * count)
        # The plain 2-D pools take no notice of a stride over single channels.
        is_free = op in _CHANNEL_POOLS or (op == "AvgPool" and name == "strides")
        fixed, which = ((0,), "") if is_free else ((0, channels), " and the channels")
        if len(values) != count or min(values) < 1 or any(values[axis] != 1 for axis in fixed):
            wanted = f"{count} positive values in data_format order, with 1 for the batch{which}"
            yield name, f"{name} is {show(values)}; it takes {wanted}"
        elif name in attrs:
            sound[name] = tuple(values)
    size, strides = sound.get("ksize"), sound.get("strides")
    if (
        size
        and strides
        and size[channels] > 1
        and (size != strides or sum(size) - size[channels] >= count)
    ):
        wanted = "pooling over channels takes equal strides, and no spatial pooling"
        yield "ksize", f"ksize is {show(size)} and strides is {show(strides)}; {wanted}"

    pads = attrs.get("explicit_paddings", ())
    pairs = list(zip(pads[::2], pads[1::2]))
    wanted = ""
    if attrs.get("padding") != "EXPLICIT":
        wanted = "it must be empty unless padding is EXPLICIT" * bool(pads and "padding" in attrs)
    elif len(pads) != 2 * count or min(pads) < 0 or any(pairs[0] + pairs[channels]):
        wanted = (
            f"EXPLICIT padding takes {2 * count} values, none negative, "
            "with zeros for the batch and the channels"
        )
    elif size and any(max(pair) >= taps for pair, taps in zip(pairs, size)):
        wanted = f"a pool's padding must be smaller than its ksize, {show(size)}"
    if wanted:
        yield "explicit_paddings", f"explicit_paddings is {show(pads)}; {wanted}"


def _is_channels_first(attrs: Mapping[str, Any]) -> bool:
    return str(attrs.get("data_format", "")).startswith(("NC", "CHANNELS_FIRST"))
