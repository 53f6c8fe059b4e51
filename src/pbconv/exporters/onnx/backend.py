"""What `pbconv.export` calls."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import UnsupportedError, printable
from pbconv.exporters.onnx import checking, lowerings, opsets, polishing, saving
from pbconv.exporters.onnx.encoding import Encoder
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import Body as Prepared
from pbconv.exporters.program import Options, Program, lower
from pbconv.kernel.facts import Fact
from pbconv.passes import pipelines

_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_Run = Callable[[list[Array]], list[Array]]

for _module in pkgutil.iter_modules(lowerings.__path__, f"{lowerings.__name__}."):
    importlib.import_module(_module.name)


def needs(options: Options) -> Needs:
    if options.opset is not None:
        opsets.check_opset(options.opset)
    return Needs(ONNX, pipelines.for_onnx)


def write(program: Program, path: Path, options: Options) -> None:
    out, encoder = encode(program, options)
    turned_inputs, turned_outputs = _turned_ends(program, options)
    names = [
        [found[axis] for axis in _TO_NCHW] if found and is_turned else found
        for found, is_turned in zip(
            checking.dimension_names(program), turned_inputs + turned_outputs
        )
    ]
    checking.finish(encoder.model, encoder.weights, names)
    saving.save(encoder.model, encoder.weights, path)
    out.clear()


def encode(program: Program, options: Options) -> tuple[Tape, Encoder]:
    """In ONNX no two tensors share a name, so this renames an output that has an input's."""
    turned_inputs, turned_outputs = _turned_ends(program, options)
    main = _channels_first(program.main, turned_inputs, turned_outputs)
    out = Tape(options.opset or opsets.DEFAULT_OPSET)
    args = [_input(out, *end) for end in zip(program.inputs, main.args)]
    out.body.outputs = lower(ONNX, out, main, args)
    for name, value, fact in zip(program.outputs, out.body.outputs, main.results):
        if not isinstance(value, OnnxValue):
            raise UnsupportedError(printable(f"an output must be a tensor, and {name} is not"))
        value.shape = shapes.merge(value.shape, fact.shape)
    polishing.polish(out)
    if program.rewrite:
        program.rewrite(out)
    opsets.fit_to_opset(out)
    encoder = Encoder(out.body, program.inputs, program.outputs, out.opset)
    program.outputs = [end.name for end in encoder.model.graph.output]
    return out, encoder


def _channels_first(body: Prepared, *ends: Sequence[bool]) -> Prepared:
    """Only now, since the verifier picks tensors of the program by name, and expects NHWC."""
    callees = {name: list(map(_channels_first, found)) for name, found in body.callees.items()}
    return Prepared(*pipelines.before_writing_onnx(body.function, body.inferred, *ends), callees)


def _input(out: Tape, name: str, fact: Fact) -> OnnxValue:
    if fact.shape is None or fact.dtype is None:
        message = f"ONNX needs the rank of each input: give --input-shape for {name}"
        raise UnsupportedError(printable(message))
    return out.input(fact.dtype, fact.shape)


def _turned_ends(program: Program, options: Options) -> list[list[bool]]:
    """Which inputs, and which outputs, the file has as NCHW where the model has them as NHWC."""
    return [
        [options.channels_first and len(fact.shape or ()) == 4 for fact in facts]
        for facts in (program.main.args, program.main.results)
    ]


def in_model_layout(run: _Run, program: Program, options: Options) -> _Run:
    """From what runs the file, to what takes inputs and gives outputs as the model does."""
    inputs, outputs = _turned_ends(program, options)

    def turned(args: list[Array]) -> list[Array]:
        results = run([x.transpose(_TO_NCHW) if turn else x for x, turn in zip(args, inputs)])
        return [y.transpose(_TO_NHWC) if turn else y for y, turn in zip_longest(results, outputs)]

    return turned
