"""Rewrites of a float tape before it is quantized. In int8, the ops that they remove would take a
large share of the time, and each would round once more.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from pbconv.base import shapes
from pbconv.exporters.tflite.fusion import fuse
from pbconv.exporters.tflite.tape import ACTIVATION, LiteTensor, Op, Tape
from pbconv.schema.window import Window

_MOST_UNEVEN = 4
_LARGEST_OVERLAPPING_BLOCK = 2


def tune(tape: Tape) -> None:
    uses = Counter([*tape.outputs, *(x for op in tape.ops for x in op.inputs)])
    makers: dict[LiteTensor | None, Op] = {y: op for op in tape.ops for y in op.outputs}
    ops, tape.ops = tape.ops, []
    for op in ops:
        is_conv = op.name in ("CONV_2D", "DEPTHWISE_CONV_2D")
        while is_conv and uses[op.inputs[0]] == 1 and (maker := makers.get(op.inputs[0])):
            if not (_takes_padding(op, maker) or _takes_scaling(op, maker)):
                break
            op.inputs[0] = maker.inputs[0]
        tape.ops += (op.name == "TRANSPOSE_CONV" and _as_depth_to_space(op)) or [op]
    fuse(tape)


def _takes_padding(conv: Op, pad: Op) -> bool:
    """Keras pads before a strided convolution, often just as SAME would."""
    if pad.name != "PAD" or conv.options["padding"] != "VALID":
        return False
    (x, cells), filters = pad.inputs, conv.inputs[1]
    assert x and cells and filters
    sizes, kernel = x.shape[1:3], filters.shape[1:3]
    if cells.data is None or not (shapes.is_static(sizes) and shapes.is_static(kernel)):
        return False
    strides = tuple(conv.options[f"stride{axis}"] for axis in "HW")
    gaps = tuple(conv.options.get(f"dilation{axis}Factor", 1) for axis in "HW")
    same = Window(strides, gaps, None).pads(sizes, kernel)
    if cells.data.tolist() != [[0, 0], *map(list, same), [0, 0]]:
        return False
    conv.options["padding"] = "SAME"
    return True


def _takes_scaling(conv: Op, op: Op) -> bool:
    """Adding zeros, or factors for the input channels that are too alike to matter for a range."""
    if op.name not in ("ADD", "SUB", "MUL", "DIV") or op.options:
        return False
    (x, y), filters = op.inputs, conv.inputs[1]
    assert x and y and filters
    if y.data is None or filters.data is None or x.shape != op.outputs[0].shape:
        return False
    if y.data.size not in (1, *y.shape[-1:]) or x.shape[-1] != filters.shape[-1]:
        return False
    if op.name in ("ADD", "SUB"):
        return not y.data.any()
    sizes = np.abs(y.data)
    if not 1e-6 < sizes.max() / _MOST_UNEVEN <= sizes.min() < 1e6:
        return False
    factors = y.data.ravel() if op.name == "MUL" else 1 / y.data.ravel()
    conv.inputs[1] = LiteTensor.of(filters.data * factors)
    return True


def _as_depth_to_space(op: Op) -> list[Op] | None:
    """With a dynamic batch, XNNPACK leaves TRANSPOSE_CONV out. This is for one that enlarges an
    image by its stride: plain convolutions make each pixel of a block as channels.
    """
    sizes, filters, x, bias = (*op.inputs, None)[:4]
    assert sizes and filters and x
    block, y = op.options["strideH"], op.outputs[0]
    if sizes.data is not None or filters.data is None or (bias and bias.data is None):
        return None
    kernel, channels = filters.data.shape[1:3], len(filters.data)
    if op.options["strideW"] != block or min(kernel) < block or None in x.shape[1:]:
        return None
    if block == 1 or y.shape[1:3] != tuple(block * (size or 0) for size in x.shape[1:3]):
        return None
    if max(kernel) > block > _LARGEST_OVERLAPPING_BLOCK:
        return None
    addend = bias.data if bias and bias.data is not None else np.zeros(channels, "f4")
    options = {"padding": "VALID", "strideH": 1, "strideW": 1}
    options |= {key: value for key, value in op.options.items() if key == ACTIVATION}
    deep = LiteTensor(x.dtype, (*x.shape[:3], block * block * channels), y.name)
    last = Op("DEPTH_TO_SPACE", [deep], [y], {"blockSize": block})
    if max(kernel) == block:
        matrix = filters.data.transpose(1, 2, 0, 3).reshape(-1, 1, 1, filters.data.shape[3])
        inputs = [x, LiteTensor.of(matrix), LiteTensor.of(np.tile(addend, block * block))]
        return [Op("CONV_2D", [*inputs], [deep], options), last]

    ops, parts = [], []
    for (rows, above), (columns, beside) in product(*(_phases(taps, block) for taps in kernel)):
        source = x
        if any((*above, *beside)):
            height, width = (x.shape[1] or 0) + sum(above), (x.shape[2] or 0) + sum(beside)
            source = LiteTensor(x.dtype, (x.shape[0], height, width, x.shape[3]), x.name)
            cells = LiteTensor.of(np.array([(0, 0), above, beside, (0, 0)], np.int32))
            ops.append(Op("PAD", [x, cells], [source], {}))
        weights = LiteTensor.of(np.ascontiguousarray(filters.data[:, rows][:, :, columns]))
        parts.append(LiteTensor(x.dtype, (*x.shape[:3], channels), y.name))
        ops.append(Op("CONV_2D", [source, weights, LiteTensor.of(addend)], parts[-1:], {**options}))
    return [*ops, Op("CONCATENATION", [*parts], [deep], {"axis": 3}), last]


def _phases(taps: int, block: int) -> Iterator[tuple[list[int], tuple[int, int]]]:
    """For each place in a block, the taps that reach it under SAME, and the padding they need."""
    for place in range(block):
        own = place + (taps - block) // 2
        yield [*range(own % block, taps, block)][::-1], ((taps - 1 - own) // block, own // block)
