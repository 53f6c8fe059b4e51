"""What `pbconv.export` calls."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.exporters.onnx import checking, layout, lowerings, polishing, running, saving  # noqa: F401
from pbconv.exporters.onnx.encoding import Encoder
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import Tape
from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import Options, Program, lower
from pbconv.kernel.facts import Fact
from pbconv.passes import pipelines

OLDEST_OPSET, DEFAULT_OPSET = 17, 20
_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_Run = Callable[[list[Array]], list[Array]]


def needs(options: Options) -> Needs:
    if options.opset is not None:
        _check_opset(options.opset)
    return Needs(ONNX, pipelines.for_onnx)


def _check_opset(opset: int) -> None:
    if opset >= OLDEST_OPSET and (opset <= DEFAULT_OPSET or running.has_opset(opset)):
        return
    newest = DEFAULT_OPSET
    while running.has_opset(newest + 1):
        newest += 1
    raise PbconvError(
        f"--opset must be from {OLDEST_OPSET} to {newest}, the newest that the installed "
        f"ONNX Runtime runs, but is {opset}"
    )


def write(program: Program, path: Path, options: Options) -> None:
    """In ONNX no two tensors share a name, so this renames an output that has an input's."""
    out = Tape(options.opset or DEFAULT_OPSET)
    args = [_input(out, *end, options) for end in zip(program.inputs, program.main.args)]
    results = lower(ONNX, out, program.main, args)
    for name, value, fact in zip(program.outputs, results, program.main.results):
        if not isinstance(value, Value):
            raise UnsupportedError(printable(f"an output must be a tensor, and {name} is not"))
        perm = _TO_NCHW if _is_turned(fact, options) else None
        out.body.outputs.append(layout.transposed(value, perm))
    polishing.polish(out)
    encoder = Encoder(out.body, program.inputs, program.outputs, out.opset)
    program.outputs = [end.name for end in encoder.model.graph.output]
    checking.finish(encoder.model, encoder.weights, options.channels_first)
    saving.save(encoder.model, encoder.weights, path)
    out.clear()


def _input(out: Tape, name: str, fact: Fact, options: Options) -> Value:
    if fact.shape is None or fact.dtype is None:
        message = f"ONNX needs the rank of each input: give --input-shape for {name}"
        raise UnsupportedError(printable(message))
    if not _is_turned(fact, options):
        return out.input(fact.dtype, fact.shape)
    image = out.input(fact.dtype, tuple(fact.shape[axis] for axis in _TO_NCHW))
    return layout.transposed(image, _TO_NHWC)


def _is_turned(fact: Fact, options: Options) -> bool:
    """Whether the file has this input or output as NCHW, where the model has it as NHWC."""
    return options.channels_first and fact.shape is not None and len(fact.shape) == 4


def runner(path: Path, program: Program, options: Options) -> _Run:
    return in_model_layout(running.Session(path).run, program, options)


def in_model_layout(run: _Run, program: Program, options: Options) -> _Run:
    """From what runs the file, to what takes inputs and gives outputs as the model does."""
    inputs, outputs = (
        [_is_turned(fact, options) for fact in facts]
        for facts in (program.main.args, program.main.results)
    )

    def turned(args: list[Array]) -> list[Array]:
        results = run([x.transpose(_TO_NCHW) if turn else x for x, turn in zip(args, inputs)])
        return [y.transpose(_TO_NHWC) if turn else y for y, turn in zip(results, outputs)]

    return turned
