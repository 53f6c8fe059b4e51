"""`export`: a model as a file for another runtime."""

from __future__ import annotations

import dataclasses
import importlib
import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pbconv.api import packaging
from pbconv.api.freeze import frozen_part
from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.limits import Limits, applied
from pbconv.base.listening import progress
from pbconv.data.images import Pixels
from pbconv.exporters.preparing import Needs, prepare
from pbconv.exporters.program import NO_RANGES, Options, Program, Refused
from pbconv.exporters.refusals import explained
from pbconv.formats.drafts import draft_folder
from pbconv.formats.files import PathLike
from pbconv.formats.overwriting import protecting_inputs
from pbconv.formats.targets import format_of
from pbconv.graph.order import reached_nodes
from pbconv.loading.opening import Opened, open_model
from pbconv.model.parts import Part, listed
from pbconv.passes.learned_ranges import is_fake_quantizing
from pbconv.schema.releases import Release
from pbconv.verify.first_difference import first_difference
from pbconv.verify.loaders import RUNTIME_NAMES
from pbconv.verify.runtimes import RuntimeModel
from pbconv.verify.verifier import Candidate, Disagreement, Verification, verify

if TYPE_CHECKING:
    from pbconv.api.calibration import Calibration
    from pbconv.api.quantizing import Quantized
    from pbconv.api.signatures import Signatures

# Each back end's name, and the options that it has.
BACK_ENDS = {
    "onnx": ("ONNX", ("opset", "channels_first", "weights", "int8", "int8_io")),
    "tflite": ("TensorFlow Lite", ("weights", "int8", "int8_io")),
    "stablehlo": ("StableHLO", ()),
}
WEIGHT_FILES = ("safetensors", "npz")
TARGETS = (*BACK_ENDS, "saved-model", *WEIGHT_FILES)
WEIGHT_TYPES = ("float16", "int8")
_INT8_OPSET = 13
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
    """None if every output was verified, or else the reason why not."""
    tried: list[str] = field(default_factory=list)
    """The inputs on which the file and the model agreed."""
    caveats: list[str] = field(default_factory=list)
    error: float = 0.0
    """The largest difference seen, as a share of its output's largest value."""
    initial_state: dict[str, Array] = field(default_factory=dict, repr=False)
    """With `expose_state`, the saved value for each input that stands for a variable."""
    min_runtime_version: str | None = None
    """For TensorFlow Lite, the oldest version that runs the file."""
    int8: Quantized | None = None
    """With `int8`, the ops that stay float, the scales, and what quantizing has cost."""
    is_quantization_aware: bool = False
    """Whether the model has FakeQuant or QuantizeAndDequantize nodes, which `int8` would use."""
    signatures: dict[str, Exported] = field(default_factory=dict)
    """If several were exported, the result for each. The fields above are then for the first,
    except that `unverified` and `error` cover all."""


@protecting_inputs()
def export(
    source: Any,
    path: PathLike,
    *,
    to: str | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    input_shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    signature: str | Sequence[str] | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    moving_averages: bool = False,
    bind: Mapping[str, Any] | None = None,
    feeds: Mapping[str, Any] | None = None,
    expose_state: bool = False,
    opset: int | None = None,
    channels_first: bool = False,
    weights: str | None = None,
    int8: bool = False,
    int8_io: bool = False,
    calibrate: PathLike | Sequence[PathLike] | None = None,
    columns: Mapping[str, str] | None = None,
    batch: int | None = None,
    mean: float | Sequence[float] | None = None,
    scale: float | Sequence[float] | None = None,
    bgr: bool = False,
    crop: bool = False,
    for_tensorflow: str | None = None,
    verify: bool = True,
    limits: Limits | None = None,
) -> Exported:
    """Write a model for another runtime, after running the file there and comparing the results.

    to: "onnx", "tflite", "stablehlo" or "saved-model", or "safetensors" or "npz" for the weights
        alone. By default it follows from the name of `path`.
    inputs, outputs: the file's, in this order. Any tensors will do.
    input_shapes: sizes for dynamic dimensions. A str leaves one dynamic, and names it in ONNX.
    signature: a key. TensorFlow Lite and a SavedModel take several, which share their weights.
    tags, checkpoint, moving_averages, bind, feeds, expose_state: as for `freeze`.
    opset, channels_first: for ONNX, its version, and whether images come and go as NCHW.
    weights: for ONNX and TensorFlow Lite, "float16" or "int8" to store smaller weights.
    int8: for those two, compute in int8, with the model's learned ranges or calibrated ones.
    int8_io: make the inputs and outputs int8 too, and refuse any float op. It implies `int8`.
    calibrate: real inputs to find the ranges on, as `run_each` takes them. It implies `int8`.
    columns, batch, mean, scale, bgr, crop: how to read that data, as for `run_each`.
    for_tensorflow: for a SavedModel, the version that must load it, such as "1.15".
    """
    to = target_of(to, path)
    if for_tensorflow is not None and to != "saved-model":
        raise PbconvError(f"--for-tensorflow is for --to saved-model, not for {to}")
    release = Release.named(for_tensorflow)
    int8 = int8 or int8_io or calibrate is not None
    options = _checked(Options(opset, channels_first, weights, int8, int8_io), to)
    pixels, data = Pixels.of(mean, scale, bgr, crop), None
    if calibrate is not None:
        from pbconv.api.calibration import Calibration

        data = Calibration(calibrate, pixels, columns, batch)
    elif pixels or columns or batch:
        raise PbconvError("--mean, --scale, --bgr, --crop, --column and --batch need --calibrate")
    keys = list(dict.fromkeys(listed(signature)))
    how_to_open: dict[str, Any] = {
        "signature": keys[0] if keys else None,
        "tags": tags,
        "checkpoint": checkpoint,
        "moving_averages": moving_averages,
    }
    if len(keys) > 1:
        from pbconv.api import signatures

        signatures.check_options(
            to, input=inputs, output=outputs, expose_state=expose_state, int8=int8
        )
        with applied(limits):
            # The command has opened the model once for each key.
            sources = source if isinstance(source, dict) else dict.fromkeys(keys, source)
            each = [_opened(sources[key], **how_to_open | {"signature": key}) for key in keys]
            several = signatures.Signatures(each, bind, input_shapes, feeds)
            return _several(to, several, path, options, verify, release)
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
        return _through_back_end(to, part, path, options, feeds, verify, data)


def _result(part: Part, found: Verification | None) -> Exported:
    fed, fetched = ([end.name for end in ends] for ends in (part.inputs, part.outputs))
    verification = vars(found or Verification(_NOT_ASKED))
    return Exported(fed, fetched, **verification, initial_state=part.initial_state)


def _several(
    to: str,
    several: Signatures,
    path: PathLike,
    options: Options,
    is_verified: bool,
    release: Release | None,
) -> Exported:
    if to == "saved-model":
        found, version = several.write_saved_model(path, is_verified, release), None
    else:
        program = partial(_program, needs=_back_end(to).needs(options))
        found, version = several.write_tflite(path, options, is_verified, program)
    each = {key: _result(part, found.get(key)) for key, part in several.parts.items()}
    doubts = [f"in signature {key}, {x.unverified}" for key, x in found.items() if x.unverified]
    return dataclasses.replace(
        next(iter(each.values())),
        unverified="; ".join(doubts) or None if is_verified else _NOT_ASKED,
        error=max(done.error for done in each.values()),
        min_runtime_version=version,
        signatures=each,
    )


def _through_back_end(
    to: str,
    part: Part,
    path: PathLike,
    options: Options,
    feeds: Mapping[str, Any] | None,
    is_verified: bool,
    data: Calibration | None,
) -> Exported:
    """Before a lossy file is written, the exact one is verified. Then the loss is measured."""
    back_end = _back_end(to)
    exact = Options(options.opset, options.channels_first)
    nodes = reached_nodes(part.function.body, part.end_nodes)
    is_aware = any(is_fake_quantizing(node) for _, node in nodes)
    if options.int8 and not (data or is_aware):
        raise PbconvError(NO_RANGES)
    found = quantized = None
    steps = iter(progress(range(3), "Exporting"))
    with draft_folder(path) as draft, _explaining(to, part):
        needs = back_end.needs(options)
        next(steps)
        program = _program(part, needs)
        next(steps)
        if is_verified or exact == options:
            version = back_end.write(program, draft, exact)
        next(steps)
        if is_verified and options.int8:
            found = _verified_for_int8(to, part, program, draft, exact, feeds, data, is_aware)
        elif is_verified:
            found = _verified(to, part, program, draft, exact, feeds)
        next(steps, None)
        if options.int8:
            from pbconv.api import quantizing

            if is_aware:
                program = _program(part, quantizing.keeping_learned_ranges(needs))
            running = partial(_running, to, program=program)
            files = quantizing.Files(to, partial(_write, to), running)
            quantizer = quantizing.Quantizer(part, program, options, files, data, feeds)
            version, quantized = quantizer.write(draft, is_verified)
        elif exact != options:
            version = _write(to, program, draft, options)
            found = _verified(to, part, program, draft, options, feeds) if is_verified else None
    return dataclasses.replace(
        _result(part, found),
        outputs=program.outputs,  # A back end may have had to rename one.
        min_runtime_version=version,
        int8=quantized,
        is_quantization_aware=is_aware and "int8" in BACK_ENDS[to][1],
    )


@contextmanager
def _explaining(to: str, part: Part) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        names = {end.new: end.name for end in (*part.outputs, *part.inputs)}
        raise explained(BACK_ENDS[to][0], error.refusals, part.function, names) from None


def _write(to: str, program: Program, path: Path, options: Options) -> Any:
    if to != "onnx" or not options.weights:
        return _back_end(to).write(program, path, options)
    from pbconv.exporters.int8.onnx import shrink

    def rewrite(tape: Any) -> None:
        if program.rewrite:
            program.rewrite(tape)
        shrink(tape, options.weights or "")

    shrunk = dataclasses.replace(program, rewrite=rewrite)
    _back_end(to).write(shrunk, path, options)
    program.outputs = shrunk.outputs
    return None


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
            owner = " and ".join(title for title, has in BACK_ENDS.values() if name in has)
            flag = name.replace("_", "-")
            raise PbconvError(f"--{flag} is for {owner}, not for {own_title}")
    if options.weights not in (None, *WEIGHT_TYPES):
        raise PbconvError(f"weights must be 'float16' or 'int8', not {options.weights!r}")
    if (options.int8 or options.weights == "int8") and (options.opset or _INT8_OPSET) < _INT8_OPSET:
        raise PbconvError(f"a scale for each channel of int8 weights needs --opset {_INT8_OPSET}")
    return options


@contextmanager
def _running(to: str, path: Path, program: Program, options: Options) -> Iterator[Candidate]:
    with RuntimeModel(path, to, optimize=options.int8) as model:
        run = partial(model.run, seconds=_MOST_SECONDS)
        if options.channels_first:
            run = _back_end(to).in_model_layout(run, program, options)
        yield lambda feeds: run(list(feeds.values()))


def _verified_for_int8(
    to: str,
    part: Part,
    program: Program,
    draft: Path,
    options: Options,
    feeds: Mapping[str, Any] | None,
    data: Calibration | None,
    is_aware: bool,
) -> Verification:
    """The float file, also on real data if generated inputs show nothing."""
    from pbconv.api.quantizing import without_rounding

    with tempfile.TemporaryDirectory(dir=draft.parent) as folder:
        if is_aware:
            part, draft = without_rounding(part), Path(folder, draft.name)
            program = _program(part, _back_end(to).needs(options))
            _back_end(to).write(program, draft, options)
        found = _verified(to, part, program, draft, options, feeds)
        if data and found.unverified:
            first = next(data.batches(part, feeds)).feeds
            return _verified(to, part, program, draft, options, first)
    return found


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
