"""The two parts of the onnx package that an export needs: its messages, and its compiled checks.

The rest imports ml_dtypes, which takes longer than exporting most models. So the package is made
lazy: its own code runs when someone first asks it for anything else.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from pbconv.base import extras

_PARTS = ("onnx.onnx_ml_pb2", "onnx.onnx_cpp2py_export")


def _import_parts() -> list[Any]:
    spec = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if spec is None or spec.loader is None:
        return [extras.require(name, package="onnx", extra="onnx") for name in _PARTS]
    package = sys.modules["onnx"] = importlib.util.module_from_spec(spec)
    try:
        return list(map(importlib.import_module, _PARTS))
    finally:
        importlib.util.LazyLoader(spec.loader).exec_module(package)


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as messages

    compiled: Any
else:
    messages, compiled = _import_parts()

__all__ = ["compiled", "messages"]
