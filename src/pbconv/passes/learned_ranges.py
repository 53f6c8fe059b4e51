"""The ranges that quantization-aware training has left in a graph."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import FLOAT32
from pbconv.graph import Node
from pbconv.rewrite.editor import Editor, as_identity, rule
from pbconv.rewrite.passes import Rewriter, graph_pass

LEARNED_GRID = "_learned_grid"
"""An attr of an Identity: the scale and the zero point with which its input is to be int8."""
_FAKE_QUANT = ("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars")
_ROUND_TRIP = "QuantizeAndDequantizeV2"
_ALL_FAKE_QUANT = (
    *(*_FAKE_QUANT, "FakeQuantWithMinMaxVarsPerChannel"),
    *("QuantizeAndDequantize", _ROUND_TRIP, "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4"),
)


def is_fake_quantizing(node: Node) -> bool:
    return node.op in _ALL_FAKE_QUANT


@graph_pass
def mark_learned_ranges(rewriter: Rewriter) -> None:
    """Replace the fake quantizing of activations by Identity nodes that no later pass drops.

    For a canonical graph, in which that of weights is folded. Any number of bits becomes 8.
    A node with a range for each channel, or with one that the run computes, stays as it is.
    """
    kept = rewriter.keep = set(rewriter.keep)

    @rule(*_FAKE_QUANT, _ROUND_TRIP)
    def mark(node: Node, editor: Editor) -> Node | None:
        if editor.fact(node.inputs[0]).dtype is not FLOAT32 or node.attrs.get("axis", -1) != -1:
            return None
        copy = as_identity(node, node.inputs[:1])
        if not node.attrs.get("range_given", True):  # Calibration finds its range.
            return copy if node.attrs["num_bits"] >= 8 else None
        bounds = [editor.constant(ref) for ref in node.inputs[1:]]
        values = [x.item() for x in bounds if x is not None and x.size == 1]
        if len(values) < len(bounds):
            return None
        low, high = values or (node.attrs["min"], node.attrs["max"])
        if not (grid := _grid(node, low, high)):
            return None
        kept.add(node.name)
        return copy.replace(attrs={**copy.attrs, LEARNED_GRID: grid})

    rewriter.sweep([mark])


def _grid(node: Node, low: float, high: float) -> tuple[float, float] | None:
    from pbconv.ops.nn.fake_quantization import grid_of

    bits, is_narrow = node.attrs["num_bits"], node.attrs["narrow_range"]
    if not (np.isfinite([low, high]).all() and low < high):
        return None
    if node.op in _FAKE_QUANT:
        found = grid_of(np.array(low, "f4"), np.array(high, "f4"), bits, is_narrow)
        step, first = float(found.step), -float(found.zero_level)
        last = first + 2**bits - 1 - is_narrow
    else:
        is_signed = node.attrs["signed_input"]
        last = 2 ** (bits - is_signed) - 1
        first = is_narrow - last - 1 if is_signed else 0
        step = max(low / first if first else 0, high / last if last else 0)
    finer = (255 - (is_narrow and bits == 8 and last - first < 255)) / (last - first or 1)
    highest = round(last * finer)
    return (step / finer, 127.0 - highest) if step > 1e-30 else None
