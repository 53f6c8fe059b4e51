"""ONNX Runtime, which verifies what was written."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pbconv.base import dtypes, extras
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.exporters.onnx.encoding import described, empty_model
from pbconv.exporters.onnx.library import compiled

_decoded, _encoded = np.vectorize(bytes.decode, [object]), np.vectorize(str.encode, [object])


class RuntimeFailure(PbconvError):
    pass


class Session:
    def __init__(self, model: Path | bytes) -> None:
        runtime = extras.require("onnxruntime", package="onnxruntime", extra="onnx")
        settings = runtime.SessionOptions()
        settings.log_severity_level = 4
        # For a few runs, repacking weights and keeping memory in store cost more than they save.
        settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        settings.enable_cpu_mem_arena = False
        settings.add_session_config_entry("session.disable_prepacking", "1")
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = runtime.InferenceSession(
                model, settings, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # Its errors have no class in common.
            raise RuntimeFailure(printable(f"ONNX Runtime cannot load the file: {error}")) from None

    def run(self, args: Sequence[Array]) -> list[Array]:
        names = [end.name for end in self._session.get_inputs()]
        try:
            given = [_decoded(x) if x.dtype == object else np.asarray(x, order="C") for x in args]
            results = self._session.run(None, dict(zip(names, given, strict=True)))
        except Exception as error:
            raise RuntimeFailure(printable(f"ONNX Runtime failed: {error}")) from None
        return [_encoded(y) if y.dtype == object else y for y in results]


def has_opset(opset: int) -> bool:
    """ONNX Runtime does not say which opsets it has, so it is given a model."""
    if opset > compiled.defs.schema_version_map()[""][1]:
        return False
    model = empty_model(opset)
    model.graph.node.add(op_type="Identity", input=["x"], output=["y"])
    model.graph.input.append(described("x", dtypes.FLOAT32, ()))
    model.graph.output.append(described("y", dtypes.FLOAT32, ()))
    try:
        Session(model.SerializeToString())
    except RuntimeFailure:
        return False
    return True
