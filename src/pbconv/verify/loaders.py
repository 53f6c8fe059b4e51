"""A model file in ONNX Runtime, LiteRT or XLA, in this process. `runtimes.py` is the safe way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pbconv.base import extras
from pbconv.base.dtypes import Array


class Loaded(Protocol):
    def run(self, args: Sequence[Array]) -> list[Array]:
        """Inputs and outputs are in the file's order. Strings are object arrays of bytes."""


class _OnnxRuntime:
    def __init__(self, path: Path) -> None:
        runtime = extras.require("onnxruntime", package="onnxruntime", extra="onnx")
        settings = runtime.SessionOptions()
        settings.log_severity_level = 4
        # For a few runs, repacking weights and keeping a memory arena cost more than they save.
        settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        settings.enable_cpu_mem_arena = False
        settings.add_session_config_entry("session.disable_prepacking", "1")
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = runtime.InferenceSession(
            path, settings, providers=["CPUExecutionProvider"], enable_fallback=False
        )

    def run(self, args: Sequence[Array]) -> list[Array]:
        names = [end.name for end in self._session.get_inputs()]
        given = [_strings_as(bytes.decode, np.asarray(x, order="C")) for x in args]
        results = self._session.run(None, dict(zip(names, given, strict=True)))
        return [_strings_as(str.encode, y) for y in results]


def _strings_as(convert: Callable[[Any], Any], array: Array) -> Array:
    return np.asarray(np.vectorize(convert, [object])(array)) if array.dtype == object else array


class _LiteRT:
    def __init__(self, path: Path) -> None:
        module = "ai_edge_litert.interpreter"
        self._litert = extras.require(module, package="ai-edge-litert", extra="tflite")
        self._content = path.read_bytes()  # A mapped file could not be moved on Windows.

    def run(self, args: Sequence[Array]) -> list[Array]:
        interpreter = self._litert.Interpreter(model_content=self._content)
        indices = [found["index"] for found in interpreter.get_input_details()]
        inputs = list(zip(indices, args, strict=True))
        for index, value in inputs:
            interpreter.resize_tensor_input(index, value.shape, strict=True)
        interpreter.allocate_tensors()
        for index, value in inputs:
            interpreter.set_tensor(index, value.astype(bytes) if value.dtype == object else value)
        interpreter.invoke()
        results = [
            np.asarray(interpreter.get_tensor(found["index"]))
            if all(found["shape"])
            else np.empty(found["shape"], found["dtype"])
            for found in interpreter.get_output_details()
        ]
        return [y.astype(object) if y.dtype.kind == "S" else y for y in results]


class _Xla:
    def __init__(self, path: Path) -> None:
        self._jax = extras.require("jax", package="jax", extra="stablehlo")
        self._jax.config.update("jax_enable_x64", True)  # Or JAX narrows 64-bit inputs.
        self._cpu = cpu = self._jax.devices("cpu")[0]
        self._compiled = cpu.client.compile_and_load(path.read_text("utf-8"), [cpu])

    def run(self, args: Sequence[Array]) -> list[Array]:
        results = self._compiled.execute([self._jax.device_put(x, self._cpu) for x in args])
        return list(map(np.asarray, results))


LOADERS: Mapping[str, Callable[[Path], Loaded]] = {
    "onnx": _OnnxRuntime,
    "tflite": _LiteRT,
    "stablehlo": _Xla,
}
RUNTIME_NAMES = {"onnx": "ONNX Runtime", "tflite": "LiteRT", "stablehlo": "XLA"}
