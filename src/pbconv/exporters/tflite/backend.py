"""Writing a TensorFlow Lite file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import Options, Program, lower
from pbconv.exporters.tflite import (
    arrays,
    control,
    detection,
    elementwise,
    indexing,
    layers,
    tables,
)
from pbconv.exporters.tflite.aliasing import separate
from pbconv.exporters.tflite.flatbuffer import litert, packed, subgraphs_of
from pbconv.exporters.tflite.fusion import fuse
from pbconv.exporters.tflite.short_inputs import guard_short_inputs
from pbconv.exporters.tflite.tape import LITE, Tape
from pbconv.exporters.tflite.versions import min_runtime_version
from pbconv.exporters.tflite.weights import shrink
from pbconv.passes import pipelines

FAMILIES = (arrays, control, detection, elementwise, indexing, layers, tables)
"""Importing these fills the table."""


def needs(options: Options) -> Needs:
    litert("schema_py_generated")
    return Needs(LITE, pipelines.for_tflite)


def write(program: Program, path: Path, options: Options) -> str:
    """Gives the oldest version of TensorFlow Lite that runs the file."""
    return write_signatures([program], path, options)


def write_signatures(programs: Sequence[Program], path: Path, options: Options) -> str:
    """As `write`. Equal weights are stored once."""
    mains = [
        _main_subgraph(program, options, program.signature if len(programs) > 1 else "main")
        for program in programs
    ]
    tables.declare_tables(mains, subgraphs_of(*mains))
    tapes = subgraphs_of(*mains)
    oldest = min_runtime_version(op for tape in tapes for op in tape.ops)
    path.write_bytes(packed(tapes, programs, oldest))
    return oldest


def _main_subgraph(program: Program, options: Options, title: str) -> Tape:
    main = Tape(title)
    main.inputs = list(map(main.new, program.main.args))
    for value, name in zip(main.inputs, program.inputs):
        value.name = name
    main.close(lower(LITE, main, program.main, main.inputs))
    for value, name in zip(main.outputs, program.outputs):
        value.name = name
    for tape in subgraphs_of(main):
        fuse(tape)
        guard_short_inputs(tape)
        if program.rewrite and tape is main:
            program.rewrite(main)
        separate(tape)
        if options.weights:
            shrink(tape, options.weights)
    return main
