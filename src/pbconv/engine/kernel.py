"""A segment as one kernel, which runs in ONNX Runtime every input that is safe to run there."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Container, Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, memory, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.phrases import counted
from pbconv.engine import tuning
from pbconv.engine.partition import Segment
from pbconv.engine.providers import CPU, EngineError, open_session, runtime
from pbconv.exporters.onnx import backend
from pbconv.exporters.onnx.encoding import tensor_header
from pbconv.exporters.onnx.guards import guard_outputs
from pbconv.exporters.onnx.pruning import drop_unread
from pbconv.exporters.onnx.tape import Tape
from pbconv.exporters.preparing import prepare
from pbconv.exporters.program import Options, Program
from pbconv.graph import Node, ShapeAttr
from pbconv.graph.attrs import read_only
from pbconv.infer.forward import Inference
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.kernel.rules import is_decided
from pbconv.kernel.state import State
from pbconv.runtime.actions import check_sizes
from pbconv.runtime.cache import ShapeCache
from pbconv.runtime.planner import Planner
from pbconv.runtime.run import current_run
from pbconv.schema.functions import Functions, Instance

_TOLERANCE, _FLOAT16_TOLERANCE = 1e-3, 2e-2
"""As a share of a result's largest value."""
_NOISE, _FAINT = 1e-6, 1e-25
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOST_REMEMBERED = 4096


class SegmentKernel:
    """Making one exports the segment, and raises UnsupportedError if that cannot be done."""

    def __init__(self, segment: Segment, sizes: Container[str], provider: str, threads: int):
        self._segment, self._provider = segment, provider
        self._sizes = [name for name in segment.members if name in sizes]
        self._size_args = [i for i, ref in enumerate(segment.inputs) if ref.node in sizes]
        self._float_args = [i for i, fact in enumerate(segment.facts) if _is_float(fact.dtype)]
        self._names = [f"input_{index}" for index in range(len(segment.inputs))]
        model, self._weights = _exported(segment, self._names, provider)
        try:
            self._session = open_session(model, self._weights, provider, threads)
        except PbconvError:
            raise
        except Exception as error:  # Such as a kernel that this release lacks.
            raise UnsupportedError(str(error)) from None
        self._read = {end.name for end in self._session.get_inputs()}
        self._peaks: dict[Hashable, int | None] = {}
        self._reference: Callable[[Sequence[Array]], list[Array]] | None = None
        self._uniform: list[int] | None = None
        """The arguments that held one repeated value in every comparison. None before the first."""
        self._difference = ""
        self.label = ""
        """For a profile: where it last ran."""
        self._title = f"ONNX Runtime on {provider}, {counted(len(segment.members), 'node')}"

    def __call__(self, *args: Array) -> Any:
        peak = self._peak_bytes(args)
        # ONNX Runtime's pools and fused activations may drop a NaN.
        if peak is None or not all(np.isfinite(args[i]).all() for i in self._float_args):
            self.label, results = "NumPy, for this input", self._in_numpy(args)
        else:
            memory.announce(peak)
            self.label, results = self._title, self._compared(args)
        return results[0] if len(results) == 1 else results

    def _peak_bytes(self, args: Sequence[Array]) -> int | None:
        key = (*[x.shape for x in args], *[args[i].tobytes() for i in self._size_args])
        try:
            return self._peaks[key]
        except KeyError:
            if len(self._peaks) >= _MOST_REMEMBERED:
                self._peaks.clear()
            peak = self._peaks[key] = self._inferred_peak(args)
            return peak

    def _inferred_peak(self, args: Sequence[Array]) -> int | None:
        """The most bytes that one node reads and writes. None if NumPy must take these inputs:
        a node may refuse them, or gets an empty tensor, or may pass a limit.
        """
        function, peak = self._segment.function, 0
        given = {
            name: Fact.of(x.copy()) if i in self._size_args else Fact(fact.dtype, x.shape)
            for i, (name, fact, x) in enumerate(zip(function.args, self._segment.facts, args))
        }
        inferred = Inference(Functions({})).graph(function.body, given)
        if not all(fact.constant for name in self._sizes for fact in inferred.facts[name]):
            return None
        for name in self._segment.members:
            node = function.body.nodes[name]
            op, inputs, outputs = (
                registry.find(node.op),
                inferred.inputs_of(node),
                inferred.facts[name],
            )
            if not op or name in inferred.problems or not is_decided(op, node, inputs):
                return None
            tensors = [fact for fact in (*inputs, outputs[0]) if not fact.constant]
            if not all(shapes.is_static(x.shape) and 0 not in x.shape for x in tensors):
                return None
            try:
                peak = max(peak, check_sizes([*tensors, *outputs[1:]]))
            except PbconvError:
                return None
        return peak if peak <= (limits.current().live_bytes or peak) else None

    def _compared(self, args: Sequence[Array]) -> list[Array]:
        """The first input is also run in NumPy. So is one where an argument first has real data."""
        if self._difference:
            raise EngineError(self._difference)
        before = self._uniform
        watched = range(len(args)) if before is None else before
        uniform = [i for i in watched if args[i].size > 1 and (args[i] == args[i].flat[0]).all()]
        if uniform == before:
            return self._in_onnx_runtime(args)
        expected, results = self._in_numpy(args), self._in_onnx_runtime(args)
        function = self._segment.function
        has_halves = any(dtypes.FLOAT16 in (x.dtypes or ()) for x in function.body.nodes.values())
        for ref, found, wanted in zip(function.results, results, expected):
            if how := _difference(found, wanted, _FLOAT16_TOLERANCE if has_halves else _TOLERANCE):
                what = f"ONNX Runtime on {self._provider} differs from NumPy: {ref} {how}"
                self._difference = printable(f"{what}. Run this model without --engine")
                raise EngineError(self._difference)
        self._uniform = uniform
        self._reference = None  # This frees NumPy's packed weights.
        return results

    def _in_onnx_runtime(self, args: Sequence[Array]) -> list[Array]:
        feeds = {
            name: np.asarray(x, order="C")
            for name, x in zip(self._names, args)
            if name in self._read
        }
        seconds, settings, timer = limits.seconds_left(), None, None
        if seconds is not None and seconds < threading.TIMEOUT_MAX:
            settings = runtime.RunOptions()
            timer = threading.Timer(seconds, setattr, (settings, "terminate", True))
            timer.daemon = True
            timer.start()
        try:
            results: list[Array] = self._session.run(None, feeds, settings)
        except Exception as error:
            limits.check_time()
            raise PbconvError(
                printable(f"ONNX Runtime on {self._provider} failed: {str(error).strip()}. ")
                + "Run this input without --engine"
            ) from None
        finally:
            if timer:
                timer.cancel()
        return results

    def _in_numpy(self, args: Sequence[Array]) -> list[Array]:
        reference = self._reference = self._reference or _numpy_runner(self._segment)
        return reference(args)


def _numpy_runner(segment: Segment) -> Callable[[Sequence[Array]], list[Array]]:
    function = segment.function
    planner = Planner(Functions(function.body.functions), State(), True, writes_variables=False)
    # What only a control edge waits for may refuse its inputs too.
    read = {name for node in function.body.nodes.values() for name in node.sources()}
    ends = tuple(name for name in segment.members if name not in read)
    instance = Instance(dataclasses.replace(function, control_results=ends), [], set())
    plans = ShapeCache(segment.facts, lambda facts: planner.plan_main(instance, facts))

    def in_numpy(args: Sequence[Array]) -> list[Array]:
        run = current_run.get()
        run.depth += 1  # So that a profile does not count these nodes twice.
        try:
            # A tuned kernel may write over its input, and reuses its own buffers.
            return [np.array(x) for x in plans.get(args)(list(map(read_only, args)), run)]
        finally:
            run.depth -= 1

    return in_numpy


def _exported(segment: Segment, names: list[str], provider: str) -> tuple[bytes, dict[str, Any]]:
    """The model, and its large constants, which ONNX Runtime takes straight from memory."""
    function = segment.function
    placeholders = {
        name: Node(name, "Placeholder", (), {"dtype": x.dtype, "shape": ShapeAttr(x.shape)})
        for name, x in zip(function.args, segment.facts)
    }
    body = function.body.with_nodes(function.body.nodes | placeholders)
    main = prepare(
        dataclasses.replace(function, body=body), function.args, backend.needs(Options())
    )
    outputs = [f"output_{index}" for index in range(len(function.results))]

    def finish(tape: Tape) -> None:
        # The exporter guards an inexact op only for readers that it sees, and those are in NumPy.
        guard_outputs(tape, "Sigmoid", tape.body.outputs)
        for op in ("Tanh", "Resize"):
            guard_outputs(tape, op, compress(tape.body.outputs, segment.computed_on))
        if provider == CPU:
            tape.rewrite(tuning.faster)
        drop_unread(tape.body)

    tape, encoder = backend.encode(Program(main, names, outputs, rewrite=finish), Options())
    factors = {x for step in tape.body.steps if step.op in _PRODUCTS for x in step.inputs[:2]}
    weights = {}
    for name, value in encoder.weights.items():
        tensor = tensor_header(name, value)
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value="memory")
        encoder.model.graph.initializer.append(tensor)
        array = np.ascontiguousarray(value.array)
        array = _without_faint(array) if value in factors else array
        weights[name] = runtime.OrtValue.ortvalue_from_numpy(array)
    tape.clear()
    return encoder.model.SerializeToString(), weights


def _without_faint(weights: Array) -> Array:
    """Weight decay leaves dead channels near 1e-35. Their products are denormal, which TensorFlow
    flushes to 0, and which ONNX Runtime takes many times as long over.
    """
    if weights.dtype != np.float32:
        return weights
    sizes = np.abs(weights)
    is_faint = sizes < _FAINT
    if not sizes[is_faint].any() or sizes.max() < _NOISE:
        return weights
    return np.where(is_faint, np.float32(0), weights)


def _is_float(dtype: DType | None) -> bool:
    return dtype is not None and dtype.kind == "float"


def _difference(found: Array, expected: Array, tolerance: float) -> str | None:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        new, old = (f"{x.dtype}{shapes.show(x.shape)}" for x in (found, expected))
        return f"is {new}, not {old}"
    if expected.dtype.kind != "f":
        is_close = found == expected
    else:
        largest = float(abs(expected[np.isfinite(expected)]).max(initial=0))
        is_close = np.isclose(found, expected, 0, tolerance * largest + _NOISE, equal_nan=True)
    if is_close.all():
        return None
    at = np.argmin(is_close)
    return f"holds {found.flat[at]}, where NumPy gives {expected.flat[at]}"
