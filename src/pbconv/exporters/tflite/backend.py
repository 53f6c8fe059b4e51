"""Writing a TensorFlow Lite file, and running it in LiteRT to verify it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import Options, Program, lower
from pbconv.exporters.tflite import arrays, control, elementwise, indexing, layers
from pbconv.exporters.tflite.aliasing import separate
from pbconv.exporters.tflite.flatbuffer import litert, packed, subgraphs_of
from pbconv.exporters.tflite.fusion import fuse
from pbconv.exporters.tflite.tape import LITE, Tape
from pbconv.exporters.tflite.weights import shrink
from pbconv.passes import pipelines

FAMILIES = (arrays, control, elementwise, indexing, layers)
"""Importing these fills the table."""


def needs(options: Options) -> Needs:
    litert("schema_py_generated")
    return Needs(LITE, pipelines.for_tflite)


def write(program: Program, path: Path, options: Options) -> None:
    main = Tape("main")
    main.inputs = list(map(main.new, program.main.args))
    for value, name in zip(main.inputs, program.inputs):
        value.name = name
    main.close(lower(LITE, main, program.main, main.inputs))
    for value, name in zip(main.outputs, program.outputs):
        value.name = name
    for tape in subgraphs_of(main):
        fuse(tape)
        separate(tape)
        if options.weights:
            shrink(tape, options.weights)
    path.write_bytes(packed(subgraphs_of(main), program))


def runner(path: Path, program: Program, options: Options) -> Callable[[list[Array]], list[Array]]:
    content = path.read_bytes()  # A mapped file could not be moved on Windows.

    def run(args: list[Array]) -> list[Array]:
        with _in_litert():
            interpreter = litert("interpreter").Interpreter(model_content=content)
            inputs = [found["index"] for found in interpreter.get_input_details()]
            for index, value in zip(inputs, args):
                interpreter.resize_tensor_input(index, value.shape, strict=True)
            interpreter.allocate_tensors()
            for index, value in zip(inputs, args):
                interpreter.set_tensor(index, value)
            interpreter.invoke()
            return [
                np.asarray(interpreter.get_tensor(found["index"]))
                if all(found["shape"])
                else np.empty(found["shape"], found["dtype"])
                for found in interpreter.get_output_details()
            ]

    return run


@contextmanager
def _in_litert() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise PbconvError(printable(f"LiteRT says: {str(error)[:1000]}")) from None
