"""What `pbconv.export` calls."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pbconv.base import extras
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import Options, Program, lower
from pbconv.kernel.facts import Fact
from pbconv.passes.canonical.real_pairs import to_real_pairs
from pbconv.passes.canonical.recurrences import recognize_recurrences

OLDEST_OPSET, DEFAULT_OPSET = 17, 20


def needs(options: Options) -> Needs:
    onnx = extras.require("onnx", package="onnx", extra="onnx")
    from pbconv.exporters.onnx import lowerings  # noqa: F401
    from pbconv.exporters.onnx.table import ONNX

    opset = options.opset
    if opset is not None and not (OLDEST_OPSET <= opset <= DEFAULT_OPSET or _runs(onnx, opset)):
        newest = DEFAULT_OPSET
        while _runs(onnx, newest + 1):
            newest += 1
        raise PbconvError(
            f"--opset must be from {OLDEST_OPSET} to {newest}, the newest that the installed "
            f"ONNX Runtime runs, but is {opset}"
        )
    return Needs(ONNX, plain_lists=False, passes=[recognize_recurrences, to_real_pairs])


def _runs(onnx: Any, opset: int) -> bool:
    """ONNX Runtime does not say which opsets it has, so it is given a model."""
    if not OLDEST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        return False
    text = f'<opset_import: ["": {opset}]> probe (float x) => (float y) {{ y = Identity(x) }}'
    model = onnx.parser.parse_model(text)
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    try:
        _session(model.SerializeToString())
    except _RuntimeFailure:
        return False
    return True


def write(program: Program, path: Path, options: Options) -> None:
    from pbconv.exporters.onnx import checking, layout, polishing, saving
    from pbconv.exporters.onnx.encoding import Encoder
    from pbconv.exporters.onnx.table import ONNX
    from pbconv.exporters.onnx.tape import Tape

    out = Tape(options.opset or DEFAULT_OPSET)
    args = []
    for name, fact in zip(program.inputs, program.main.args):
        if fact.shape is None or fact.dtype is None:
            raise UnsupportedError(
                printable(f"ONNX needs the rank of each input: give --input-shape for {name}")
            )
        if _is_turned(fact, options):
            image = out.input(fact.dtype, tuple(fact.shape[axis] for axis in (0, 3, 1, 2)))
            args.append(layout.channels_last(image, 4))
        else:
            args.append(out.input(fact.dtype, fact.shape))
    results = lower(ONNX, out, program.main, args)
    for value, fact in zip(results, program.main.results):
        out.body.outputs.append(layout.channels_first(value, 4) if _is_turned(fact, options) else value)
    polishing.polish(out.body)
    encoder = Encoder(out.body, program.inputs, program.outputs, out.opset)
    checking.finish(encoder.model, encoder.weights, options.channels_first)
    saving.save(encoder.model, encoder.weights, path)


def _is_turned(fact: Fact, options: Options) -> bool:
    """Whether the file has this input or output as NCHW, where the model has it as NHWC."""
    return options.channels_first and fact.shape is not None and len(fact.shape) == 4


class _RuntimeFailure(PbconvError):
    pass


def _session(model: str | bytes) -> Any:
    runtime = extras.require("onnxruntime", package="onnxruntime", extra="onnx")
    settings = runtime.SessionOptions()
    settings.log_severity_level = 4
    # For a few runs, repacking weights and keeping memory in store cost more than they save.
    settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.enable_cpu_mem_arena = False
    settings.add_session_config_entry("session.disable_prepacking", "1")
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return runtime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no class in common.
        raise _RuntimeFailure(printable(f"ONNX Runtime cannot load the file: {error}")) from None


def runner(path: Path, program: Program, options: Options) -> Callable[[list[Array]], list[Array]]:
    """Runs the file on inputs as the model takes them, and gives its outputs likewise."""
    session = _session(str(path))
    decoded, encoded = np.vectorize(bytes.decode, [object]), np.vectorize(str.encode, [object])

    def run(args: list[Array]) -> list[Array]:
        feeds = {}
        try:
            for end, x, fact in zip(session.get_inputs(), args, program.main.args):
                x = x.transpose(0, 3, 1, 2) if _is_turned(fact, options) else x
                feeds[end.name] = decoded(x) if x.dtype == object else np.asarray(x, order="C")
            results = session.run(None, feeds)
        except Exception as error:
            raise _RuntimeFailure(printable(f"ONNX Runtime failed: {error}")) from None
        results = [encoded(y) if y.dtype == object else y for y in results]
        return [
            y.transpose(0, 2, 3, 1) if _is_turned(fact, options) else y
            for y, fact in zip(results, program.main.results)
        ]

    return run
