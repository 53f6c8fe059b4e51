"""Random numbers, as dropout draws them even where it keeps everything.

They have TensorFlow's distribution, but not its sequence for a seed.
"""

from __future__ import annotations

from pbconv.base.dtypes import FLOAT32, FLOAT64, DType
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.graph import Node

_OPS = {"RandomUniform": "RandomUniformLike", "RandomStandardNormal": "RandomNormalLike"}


def _is_wide(*, dtype: DType) -> bool:
    """Rounding to a narrower float could give a uniform number of 1."""
    return dtype in (FLOAT32, FLOAT64)


@ONNX.lowering(*_OPS, when=_is_wide)
def random(
    out: Tape, shape: OnnxValue, *, node: Node, dtype: DType, seed: int, seed2: int
) -> OnnxValue:
    like = tensors.filled(out, [sizes.as_vector(shape)], dtype)
    attrs = {"seed": float((seed * 4099 + seed2) % 2**24)} if seed or seed2 else {}
    return out.op(_OPS[node.op], [like], attrs, shape=like.shape)
