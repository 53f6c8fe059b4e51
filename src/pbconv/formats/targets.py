"""The format that the name of an output file asks for."""

from __future__ import annotations

from pathlib import Path

from pbconv.formats.files import PathLike
from pbconv.formats.writing import names_text

EXPORTED = frozenset({"onnx", "tflite", "stablehlo", "saved-model", "safetensors", "npz"})
"""The formats that only `export` writes."""

_BY_SUFFIX = {
    ".pb": "pb",
    ".binpb": "pb",
    ".graphdef": "pb",
    ".meta": "pb",
    ".mlir": "mlir",
    ".onnx": "onnx",
    ".tflite": "tflite",
    ".stablehlo": "stablehlo",
    ".safetensors": "safetensors",
    ".npz": "npz",
}


def format_of(path: PathLike) -> str | None:
    """One of `EXPORTED`, "pb", "pbtxt" or "mlir"; None for a name that says nothing."""
    if Path(path).name.lower() == "saved_model.pb":
        return "saved-model"
    if names_text(path):
        return "pbtxt"
    return _BY_SUFFIX.get(Path(path).suffix.lower())
