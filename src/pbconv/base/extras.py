"""Optional dependencies, imported when first needed."""

import importlib
import os
from typing import Any

from pbconv.base.errors import UnsupportedError


def require(module: str, *, package: str, extra: str) -> Any:
    """Import `module`, or say how to install it."""
    if module == "onnxruntime":  # Or it reports its use to Microsoft over the network.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(module)
    except ImportError:
        wanted = "onnx onnxruntime" if package == "onnx" else package  # An export needs both.
        raise UnsupportedError(
            f"this needs {package}, from pbconv's '{extra}' extra: "
            f"install it with `pip install {wanted}`"
        ) from None
