"""A model file in ONNX Runtime, LiteRT or XLA, in this process. `runtimes.py` is the safe way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from pbconv.base import dtypes, extras
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape

_ONNX_TYPES = {"float": "float32", "double": "float64"}


class Port(NamedTuple):
    """An input or an output, as a model declares it."""

    name: str
    dtype: str | None
    shape: Shape
    tensor: str = ""
    """Its tensor's name, where `name` is a signature's key."""
    scale: float = 0.0
    """If it is not 0, an integer q stands for scale * (q - zero_point)."""
    zero_point: int = 0


Ports = tuple[list[Port], list[Port]]


class Loaded(Protocol):
    def run(self, args: Sequence[Array]) -> list[Array]:
        """Inputs and outputs are in the file's order. Strings are object arrays of bytes."""

    def ports(self) -> Ports: ...


class _OnnxRuntime:
    def __init__(self, path: Path, optimize: bool = False) -> None:
        runtime = extras.require("onnxruntime", package="onnxruntime", extra="onnx")
        self._path = path
        settings = runtime.SessionOptions()
        settings.log_severity_level = 4
        # For a few runs, repacking weights and keeping a memory arena cost more than they save.
        if not optimize:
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

    def ports(self) -> Ports:
        sides = self._session.get_inputs(), self._session.get_outputs()
        has_bytes = any(end.type.endswith("int8)") for side in sides for end in side)
        scales = _onnx_scales(self._path) if has_bytes else {}

        def port(end: Any) -> Port:
            if not end.type.startswith("tensor("):
                raise ValueError(f"{end.name} is a {end.type}, and pbconv passes only tensors")
            dtype = _ONNX_TYPES.get(end.type[7:-1], end.type[7:-1])
            # ONNX Runtime shows an unknown rank as it does a scalar.
            shape = tuple(n if isinstance(n, int) and n >= 0 else None for n in end.shape) or None
            return Port(end.name, dtype, shape, "", *scales.get(end.name, (0.0, 0)))

        return [*map(port, sides[0])], [*map(port, sides[1])]


def _onnx_scales(path: Path) -> dict[str, tuple[float, int]]:
    """Of the tensors that a DequantizeLinear reads or a QuantizeLinear writes."""
    onnx = extras.require("onnx", package="onnx", extra="onnx")
    graph = onnx.load(path, load_external_data=False).graph
    stored = {t.name: t for t in graph.initializer if not t.external_data}
    stored |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    found = {}
    for node in graph.node:
        side = {"DequantizeLinear": node.input, "QuantizeLinear": node.output}.get(node.op_type)
        names = [name for name in node.input[1:] if name]
        if side and all(
            name in stored and max(stored[name].dims, default=1) == 1 for name in names
        ):
            scale, zero, *_ = *(onnx.numpy_helper.to_array(stored[n]).item() for n in names), 0
            found[side[0]] = scale, zero
    return found


def _strings_as(convert: Callable[[Any], Any], array: Array) -> Array:
    return np.asarray(np.vectorize(convert, [object])(array)) if array.dtype == object else array


class _LiteRT:
    """It runs the first subgraph, with the inputs and outputs in their stored order."""

    def __init__(self, path: Path) -> None:
        module = "ai_edge_litert.interpreter"
        self._litert = extras.require(module, package="ai-edge-litert", extra="tflite")
        self._content = path.read_bytes()  # A mapped file could not be moved on Windows.
        self._interpreter = self._litert.Interpreter(model_content=self._content)
        self._shapes: list[Shape] | None = None

    def ports(self) -> Ports:
        sides = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        inputs, outputs = ([_tflite_port(end["name"], end) for end in side] for side in sides)
        return inputs, outputs

    def run(self, args: Sequence[Array]) -> list[Array]:
        # Some kernels keep what they worked out for the first sizes.
        if self._shapes not in (None, shapes := [x.shape for x in args]):
            self._interpreter = self._litert.Interpreter(model_content=self._content)
        self._shapes = []
        results = self._invoke(self._interpreter, args)
        self._interpreter.reset_all_variables()  # Or a fused LSTM would go on from this state.
        self._shapes = [*shapes]
        return [y.astype(object) if y.dtype.kind == "S" else y for y in results]

    def _invoke(self, interpreter: Any, args: Sequence[Array]) -> list[Array]:
        indices = [found["index"] for found in interpreter.get_input_details()]
        inputs = list(zip(indices, args, strict=True))
        for index, value in inputs:
            interpreter.resize_tensor_input(index, value.shape, strict=True)
        interpreter.allocate_tensors()
        for index, value in inputs:
            interpreter.set_tensor(index, _for_litert(value))
        interpreter.invoke()
        return [_litert_result(interpreter, found) for found in interpreter.get_output_details()]


class _LiteRTSignature(_LiteRT):
    """It runs a signature, and its ports have that one's keys. A file may have none."""

    def __init__(self, path: Path, signature: str) -> None:
        super().__init__(path)
        keys = list(self._interpreter.get_signature_list())
        self._key = signature or (keys[0] if len(keys) == 1 else "serving_default")
        if keys and self._key not in keys:
            raise ValueError(f"there is no signature {self._key}; give --signature, one of {keys}")
        self._has_signatures = bool(keys)

    def ports(self) -> Ports:
        if not self._has_signatures:
            return super().ports()
        runner = self._interpreter.get_signature_runner(self._key)
        sides = runner.get_input_details(), runner.get_output_details()
        inputs, outputs = ([_tflite_port(*pair) for pair in sorted(s.items())] for s in sides)
        return inputs, outputs

    def _invoke(self, interpreter: Any, args: Sequence[Array]) -> list[Array]:
        if not self._has_signatures:
            return super()._invoke(interpreter, args)
        runner = interpreter.get_signature_runner(self._key)
        given = map(_for_litert, args)
        outputs, runner._outputs = runner._outputs, ()  # It would fail to fetch an empty one.
        runner(**dict(zip(sorted(runner.get_input_details()), given, strict=True)))
        runner._outputs = outputs
        details = sorted(runner.get_output_details().items())
        return [_litert_result(interpreter, found, runner._subgraph_index) for _, found in details]


def _litert_result(interpreter: Any, details: Mapping[str, Any], subgraph: int = 0) -> Array:
    if not all(details["shape"]):
        return np.empty(details["shape"], details["dtype"])
    return np.asarray(interpreter.get_tensor(details["index"], subgraph))


def _for_litert(x: Array) -> Array:
    """Of a scalar string it takes the array's own memory, so that must be just the string."""
    if x.dtype != object or x.ndim:
        return x
    return np.ndarray((), f"S{len(x.item())}", x.item())


def _tflite_port(name: str, details: Mapping[str, Any]) -> Port:
    dtype = np.dtype(details["dtype"])
    shape = tuple(None if size < 0 else int(size) for size in details["shape_signature"])
    scale, zero_point = details["quantization"] if dtype.kind in "iu" else (0.0, 0)
    type_name = "string" if dtype.kind == "S" else dtypes.from_numpy(dtype).name
    return Port(name, type_name, shape or None, details["name"], scale, zero_point)


class _Xla:
    def __init__(self, path: Path) -> None:
        self._jax = extras.require("jax", package="jax", extra="stablehlo")
        self._jax.config.update("jax_enable_x64", True)  # Or JAX narrows 64-bit inputs.
        self._cpu = cpu = self._jax.devices("cpu")[0]
        self._compiled = cpu.client.compile_and_load(path.read_text("utf-8"), [cpu])

    def run(self, args: Sequence[Array]) -> list[Array]:
        results = self._compiled.execute([self._jax.device_put(x, self._cpu) for x in args])
        return list(map(np.asarray, results))

    def ports(self) -> Ports:
        raise ValueError("a StableHLO function does not name its inputs and outputs")


LOADERS: Mapping[str, Callable[..., Loaded]] = {
    "onnx": _OnnxRuntime,
    "tflite": lambda path, *key: _LiteRTSignature(path, *key) if key else _LiteRT(path),
    "stablehlo": _Xla,
}
RUNTIME_NAMES = {"onnx": "ONNX Runtime", "tflite": "LiteRT", "stablehlo": "XLA"}
