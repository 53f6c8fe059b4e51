"""The table of the ops that ONNX takes. The modules of `lowerings` fill it."""

from __future__ import annotations

from pbconv.base import dtypes
from pbconv.base.errors import UnsupportedError
from pbconv.exporters.onnx import kernels
from pbconv.exporters.table import Table
from pbconv.kernel.facts import Fact

SINGLE = (dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32)
"""The floats that are computed in float32."""


def _holds(fact: Fact) -> str | None:
    if fact.dtype is not None and fact.dtype.kind != "handle":
        try:
            kernels.stored_type(fact.dtype)
        except UnsupportedError as error:
            return str(error)
    return None


ONNX = Table("ONNX", _holds)


def of_tensors(*, results: list[Fact]) -> bool:
    """For ops that TensorFlow also applies to lists and other handles."""
    return all(fact.dtype is not None and fact.dtype.kind != "handle" for fact in results)
