"""Export to ONNX: lowerings write steps on a tape, which is polished and then saved."""

from pbconv.base import extras

extras.require("onnx", package="onnx", extra="onnx")
