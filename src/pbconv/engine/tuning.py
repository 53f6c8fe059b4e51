"""Faster spellings for ONNX Runtime's CPU kernels. A file for any runtime keeps the plain ones."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import FLOAT32
from pbconv.exporters.onnx.tape import OnnxValue, Step

_TO_NCHW = (0, 3, 1, 2)
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_MOST_COLORS, _LONGEST_CHAIN = 4, 8


def faster(step: Step) -> OnnxValue | None:
    if step.op == "PRelu" and step.outputs[0].dtype is FLOAT32:
        return _prelu(step.input(0), step.input(1))
    if step.op == "Transpose" and step.attrs.get("perm") == _TO_NCHW:
        return _transposed_first(step.input(0))
    return None


def _prelu(x: OnnxValue, slopes: OnnxValue) -> OnnxValue | None:
    """Its PRelu branches on each element, and no convolution takes it in."""
    if slopes.array is None:
        return None
    if slopes.array.size == 1:
        return x.tape.op("LeakyRelu", [x], {"alpha": float(slopes.array.item())}, shape=x.shape)
    # Products by channel stay in the convolutions' blocked layout, which Neg and Max would leave.
    below = x.tape.op("Relu", [x * x.tape.array(-np.ones_like(slopes.array))])
    return below * -slopes + x.tape.op("Relu", [x])


def _transposed_first(image: OnnxValue) -> OnnxValue | None:
    """Scaling an image by color is ten times as fast on planes as on pixels of three values."""
    out, colors = image.tape, image.shape and image.shape[-1]
    if not isinstance(colors, int) or colors > _MOST_COLORS:
        return None
    chain: list[Step] = []
    while (step := image.step) and step.op in _ARITHMETIC and len(chain) < _LONGEST_CHAIN:
        others = [x for x in step.inputs if x and x.shape not in ((), (colors,))]
        if len(others) != 1 or others[0].shape != image.shape:
            break
        chain.append(step)
        image = others[0]
    if not image.shape or all(x.shape != (colors,) for step in chain for x in step.reads()):
        return None
    shape = tuple(image.shape[axis] for axis in _TO_NCHW)
    planes = out.op("Transpose", [image], {"perm": _TO_NCHW}, shape=shape)

    def turned(x: OnnxValue) -> OnnxValue:
        if x.rank == 1:
            return out.op("Reshape", [x, out.ints([-1, 1, 1])], shape=(colors, 1, 1))
        return planes if x.rank else x

    for step in reversed(chain):
        planes = out.op(step.op, [turned(x) for x in step.reads()])
    return planes
