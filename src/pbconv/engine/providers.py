"""ONNX Runtime's execution providers, and its sessions on them."""

from __future__ import annotations

import ctypes
import json
import os
import warnings
import weakref
from collections.abc import Mapping
from typing import Any

from pbconv.base import extras
from pbconv.base.errors import PbconvError, UnsupportedError, printable

runtime = extras.require("onnxruntime", package="onnxruntime", extra="onnx")

CPU = "CPU"
_SUFFIX = "ExecutionProvider"
# With static shapes these fusions fire, and make a transformer a quarter slower.
_SLOWER = ["SkipLayerNormFusion", "MatMulAddFusion"]
# By default these compute float32 in TF32, bfloat16 or float16 where the hardware has them.
_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
_FULL_PRECISION: Mapping[str, Mapping[str, str]] = {
    "CUDA": {"use_tf32": "0"},
    "CoreML": {"ModelFormat": "MLProgram"},
    "OpenVINO": {"load_config": json.dumps({"CPU": _FLOAT32, "GPU": _FLOAT32})},
    "QNN": {"enable_htp_fp16_precision": "0"},
}


_sessions: weakref.WeakSet[Any] = weakref.WeakSet()


def _keep_sessions() -> None:
    """A forked process can run a session, but freeing it waits for threads that it lacks."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_sessions)


class EngineError(UnsupportedError):
    """A fault of the engine, for which `run --each` must not blame a row."""


def find_provider(name: str | None) -> str:
    """Its short name as ONNX Runtime spells it, from a short or a full name in any case."""
    installed = [found.removesuffix(_SUFFIX) for found in runtime.get_available_providers()]
    wanted = str(CPU if name is None else name).lower().removesuffix(_SUFFIX.lower())
    for found in installed:
        if found.lower() == wanted:
            return str(found)
    raise PbconvError(
        printable(f"provider {name!r} is not installed: this ONNX Runtime has ")
        + f"{', '.join(installed)}. Others come with packages such as onnxruntime-gpu and "
        "onnxruntime-openvino, which take the place of onnxruntime"
    )


def open_session(model: bytes, weights: Mapping[str, Any], provider: str, threads: int) -> Any:
    """`weights` are the OrtValues of the model's external tensors, and must outlive the session."""

    def opened(*entries: str) -> Any:
        settings = runtime.SessionOptions()
        settings.log_severity_level = 4
        settings.intra_op_num_threads = threads
        # Its idle threads would otherwise spin on the cores that NumPy needs next.
        for entry in ("force_spinning_stop", *entries):
            settings.add_session_config_entry(f"session.{entry}", "1")
        if weights:
            settings.add_external_initializers(list(weights), list(weights.values()))
        options = dict(_FULL_PRECISION.get(provider, {}))
        if provider != CPU:  # Some of these make ops that only the CPU has.
            settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        if provider == "OpenVINO":
            options["num_of_threads"] = str(threads)
        chosen = [(provider + _SUFFIX, options)]
        session = runtime.InferenceSession(
            model, settings, chosen, enable_fallback=False, disabled_optimizers=_SLOWER
        )
        session.disable_fallback()
        if session.get_providers()[0] != provider + _SUFFIX:
            raise RuntimeError("it did not start; check that its libraries and drivers are there")
        _sessions.add(session)
        return session

    if provider == CPU:
        return opened()
    try:
        return opened("disable_cpu_ep_fallback")
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        try:
            session = opened("record_ep_graph_assignment_info")
            parts = session.get_provider_graph_assignment_info()
        except Exception:
            raise _refusal(provider, str(error)) from None
    on_cpu = [part for part in parts if part.ep_name == CPU + _SUFFIX]
    if len(on_cpu) == len(parts):
        raise _refusal(provider, "it takes none of the ops")
    ops = sorted({node.op_type for part in on_cpu for node in part.get_nodes()})
    warnings.warn(
        f"provider {provider} leaves these ops to the CPU: {', '.join(ops)}", stacklevel=2
    )
    return session


def _refusal(provider: str, why: str) -> EngineError:
    return EngineError(printable(f"provider {provider} cannot run the model: {why.strip()}"))
