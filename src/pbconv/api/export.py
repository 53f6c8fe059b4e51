"""`export`: a model as a file for another runtime."""

from __future__ import annotations

import dataclasses
import importlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pbconv.api import packaging
from pbconv.api.freeze import frozen_part
from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.limits import Limits, applied
from pbconv.base.listening import progress
from pbconv.exporters.preparing import Needs, prepare
from pbconv.exporters.program import Options, Program, Refused
from pbconv.exporters.refusals import explained
from pbconv.formats.drafts import draft_folder
from pbconv.formats.files import PathLike
from pbconv.formats.overwriting import protecting_inputs
from pbconv.formats.targets import format_of
from pbconv.loading.opening import Opened, open_model
from pbconv.model.parts import Part, listed
from pbconv.schema.releases import Release
from pbconv.verify.first_difference import first_difference
from pbconv.verify.loaders import RUNTIME_NAMES
from pbconv.verify.runtimes import RuntimeModel
from pbconv.verify.verifier import Candidate, Disagreement, Verification, verify

# Each back end's name, and the options that it has.
BACK_ENDS = {
    "onnx": ("ONNX", ("opset", "channels_first")),
    "tflite": ("TensorFlow Lite", ("weights",)),
    "stablehlo": ("StableHLO", ()),
}
WEIGHT_FILES = ("safetensors", "npz")
TARGETS = (*BACK_ENDS, "saved-model", *WEIGHT_FILES)
WEIGHT_TYPES = ("float16", "int8")
_NOT_ASKED = "verifying was turned off"
_MOST_SECONDS = 600
"""For one run of a file, which a wrong loop could make endless."""

_verify = verify  # `export` has an argument of this name.


@dataclass(frozen=True)
class Exported:
    """The result of `export`."""

    inputs: list[str]
    outputs: list[str]
    """In the file's order. Of a file of weights, their names."""
    unverified: str | None
    """Why the comparison does not vouch for every output; None if it does."""
    tried: list[str] = field(default_factory=list)
    """The inputs on which the file and the model agreed."""
    caveats: list[str] = field(default_factory=list)
    error: float = 0.0
    """The largest difference seen, as a share of its output's largest value."""
    initial_state: dict[str, Array] = field(default_factory=dict, repr=False)
    """With `expose_state`, the saved value for each input that stands for a variable."""
    min_runtime_version: str | None = None
    """For TensorFlow Lite, the oldest version that runs the file."""


@protecting_inputs()
def export(
    source: Any,
    path: PathLike,
    *,
    to: str | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    input_shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    moving_averages: bool = False,
    bind: Mapping[str, Any] | None = None,
    feeds: Mapping[str, Any] | None = None,
    expose_state: bool = False,
    opset: int | None = None,
    channels_first: bool = False,
    weights: str | None = None,
    for_tensorflow: str | None = None,
    verify: bool = True,
    limits: Limits | None = None,
) -> Exported:
    """Write a model for another runtime, after running the file there and comparing the results.

    to: "onnx", "tflite", "stablehlo" or "saved-model", or "safetensors" or "npz" for the weights
        alone. By default it follows from the name of `path`.
    inputs, outputs: the file's, in this order. Any tensors will do.
    input_shapes: sizes for dynamic dimensions. A str leaves one dynamic, and names it in ONNX.
    signature, tags, checkpoint, moving_averages, bind, feeds, expose_state: as for `freeze`.
    opset, channels_first: for ONNX, its version, and whether images come and go as NCHW.
    weights: for TensorFlow Lite, "float16" or "int8" to store smaller weights.
    for_tensorflow: for a SavedModel, the version that must load it, such as "1.15".
    """
    to = target_of(to, path)
    if for_tensorflow is not None and to != "saved-model":
        raise PbconvError(f"--for-tensorflow is for --to saved-model, not for {to}")
    release = Release.named(for_tensorflow)
    options = _checked(Options(opset, channels_first, weights), to)
    how_to_open: dict[str, Any] = {
        "signature": signature,
        "tags": tags,
        "checkpoint": checkpoint,
        "moving_averages": moving_averages,
    }
    freeze = partial(
        frozen_part,
        inputs=inputs,
        outputs=outputs,
        bind=bind,
        input_shapes=input_shapes,
        expose_state=expose_state,
    )
    if to in WEIGHT_FILES:
        if inputs or bind or feeds or input_shapes or expose_state:
            raise PbconvError("a file of weights has no inputs; -o alone chooses among the weights")
        with applied(limits):
            opened = _opened(source, **how_to_open, or_checkpoint=True)
            written = packaging.write_weights(opened, path, to, listed(outputs))
        return Exported([], written, "weights alone cannot be run")
    with applied(limits):
        part = freeze(_opened(source, **how_to_open))
        if to == "saved-model":
            return _result(part, packaging.write_saved_model(part, path, feeds, verify, release))
        return _through_back_end(to, part, path, options, feeds, verify)


def _result(part: Part, found: Verification | None) -> Exported:
    fed, fetched = ([end.name for end in ends] for ends in (part.inputs, part.outputs))
    verification = vars(found or Verification(_NOT_ASKED))
    return Exported(fed, fetched, **verification, initial_state=part.initial_state)


def _through_back_end(
    to: str,
    part: Part,
    path: PathLike,
    options: Options,
    feeds: Mapping[str, Any] | None,
    is_verified: bool,
) -> Exported:
    """With smaller weights, the exact file is verified first, and then their error is measured."""
    back_end = _back_end(to)
    exact = dataclasses.replace(options, weights=None) if is_verified else options
    found = None
    steps = iter(progress(range(3), "Exporting"))
    with draft_folder(path) as draft:
        try:
            next(steps)
            program = _program(part, back_end.needs(options))
            next(steps)
            version = back_end.write(program, draft, exact)
        except Refused as error:
            names = {end.new: end.name for end in (*part.outputs, *part.inputs)}
            raise explained(BACK_ENDS[to][0], error.refusals, part.function, names) from None
        next(steps)
        if is_verified:
            found = _verified(to, part, program, draft, exact, feeds)
        if exact != options:
            version = back_end.write(program, draft, options)
            found = _verified(to, part, program, draft, options, feeds)
        next(steps, None)
    # A back end may have had to rename an output.
    done = _result(part, found)
    return dataclasses.replace(done, outputs=program.outputs, min_runtime_version=version)


def _back_end(to: str) -> Any:
    return importlib.import_module(f"pbconv.exporters.{to}.backend")


def _program(part: Part, needs: Needs) -> Program:
    for end in part.outputs:
        types = part.function.body.nodes[end.new.node].dtypes
        if types and (dtype := types[end.new.port]) and dtype.kind == "handle":
            message = (
                f"output {end.name} is a {dtype}, not a tensor of values; choose others with -o"
            )
            raise UnsupportedError(printable(message))
    main = prepare(part.function, [end.new.node for end in part.inputs], needs)
    program = Program(main, [end.name for end in part.inputs], [end.name for end in part.outputs])
    program.source = part.function
    program.dim_names = {end.name: end.dim_names for end in part.inputs if any(end.dim_names)}
    if signature := part.survey.opened.signature:
        program.signature = signature.key
    return program


def _opened(source: Any, **how: Any) -> Opened:
    return source if isinstance(source, Opened) else open_model(source, **how)


def target_of(to: str | None, path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike) or os.fspath(path) == "-":
        raise PbconvError("export writes to a file, so it needs a path")
    if to is None:
        to = format_of(os.fspath(path))
        to = "stablehlo" if to == "mlir" else to
        if to not in TARGETS:
            raise PbconvError(
                printable(f"cannot tell from the name {os.fspath(path)} what to export to: ")
                + f"give --to, one of {', '.join(TARGETS)}. `pbconv freeze` writes a GraphDef"
            )
    if to not in TARGETS:
        raise PbconvError(f"cannot export to {to!r}; the targets are {', '.join(TARGETS)}")
    return to


def _checked(options: Options, to: str) -> Options:
    own_title, own_options = BACK_ENDS.get(to, (to, ()))
    for name, default in vars(Options()).items():
        if getattr(options, name) != default and name not in own_options:
            owner = next(title for title, has in BACK_ENDS.values() if name in has)
            flag = name.replace("_", "-")
            raise PbconvError(f"--{flag} is for {owner}, not for {own_title}")
    if options.weights not in (None, *WEIGHT_TYPES):
        raise PbconvError(f"weights must be 'float16' or 'int8', not {options.weights!r}")
    return options


@contextmanager
def _running(to: str, path: Path, program: Program, options: Options) -> Iterator[Candidate]:
    with RuntimeModel(path, to) as model:
        run = partial(model.run, seconds=_MOST_SECONDS)
        if options.channels_first:
            run = _back_end(to).in_model_layout(run, program, options)
        yield lambda feeds: run(list(feeds.values()))


def _verified(
    to: str,
    part: Part,
    program: Program,
    draft: Path,
    options: Options,
    feeds: Mapping[str, Any] | None,
) -> Verification:
    ends = (*program.main.args, *program.main.results)
    if to != "stablehlo" and any(fact.dtype is dtypes.BFLOAT16 for fact in ends):
        return Verification(f"{RUNTIME_NAMES[to]} cannot pass bfloat16 to or from Python")
    try:
        with _running(to, draft, program, options) as candidate:
            tolerance = math.inf if options.weights else None
            return _verify(part, candidate, feeds, tolerance=tolerance, what="the exported model")
    except Disagreement as error:
        telling = error.feeds

        def run(probe: Program) -> Sequence[Array]:
            plain = dataclasses.replace(options, channels_first=False)
            path = draft.with_stem(f"{draft.stem}-probe")
            _back_end(to).write(probe, path, plain)
            with _running(to, path, probe, plain) as candidate:
                return candidate(telling)

        first = None if options.weights else first_difference(part, program, telling, run)
        where = f"\nThe first tensor that differs is {first}" if first else ""
        raise PbconvError(f"{error}{where}\nNothing was written") from None
