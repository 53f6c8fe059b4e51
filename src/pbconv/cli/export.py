"""pbconv export"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from pbconv.api.export import TARGETS, WEIGHT_FILES, WEIGHT_TYPES, Exported, export, target_of
from pbconv.base.phrases import abridged, counted
from pbconv.cli import run
from pbconv.cli.options import (
    PATH,
    Command,
    averages_option,
    limit_options,
    named_shape_option,
    release_option,
    tags_option,
)
from pbconv.cli.output import note, print_json, print_lines
from pbconv.cli.rewritten import (
    expose_state_option,
    rewrite_options,
    state_lines,
    verdict,
    warn_if_unverified,
)
from pbconv.data.values import read_feeds
from pbconv.loading.opening import Opened, open_model
from pbconv.report.text import table
from pbconv.verify.tally import difference_lines
from pbconv.verify.verifier import Verification

if TYPE_CHECKING:
    from pbconv.api.quantizing import Quantized


_AS_FOR_RUN = ("mean", "scale", "bgr", "crop", "batch", "columns")


def _data_options(function: Any) -> Any:
    shared = [param for param in run.command.params if param.name in _AS_FOR_RUN]
    function.__click_params__ += reversed(shared)
    return function


@click.command("export", cls=Command)
@click.argument("source", metavar="MODEL", type=PATH)
@click.argument("target", metavar="OUT", type=PATH)
@click.option("--to", type=click.Choice(TARGETS), help="The format, if OUT's suffix does not tell.")
@click.option(
    "--signature",
    multiple=True,
    metavar="KEY",
    help="The SavedModel signature to use. Repeatable for TFLite and a SavedModel.",
)
@tags_option
@click.option("--checkpoint", type=PATH, help="The checkpoint that holds the variables.")
@averages_option
@rewrite_options
@named_shape_option
@expose_state_option
@click.option("--opset", type=int, help="ONNX: the opset version.")
@click.option("--channels-first", is_flag=True, help="ONNX: make image inputs and outputs NCHW.")
@click.option(
    "--weights", type=click.Choice(WEIGHT_TYPES), help="ONNX, TFLite: store smaller weights."
)
@click.option(
    "--int8",
    is_flag=True,
    help="ONNX, TFLite: compute in int8, with the ranges that the model learned or --calibrate.",
)
@click.option(
    "--int8-io",
    is_flag=True,
    help="As --int8, with int8 inputs and outputs. It refuses to keep any float op.",
)
@click.option(
    "--calibrate",
    multiple=True,
    type=PATH,
    metavar="SOURCE",
    help="Find the ranges for --int8 on this data. It is read as by `run --each`, with the six "
    "flags below. Repeatable.",
)
@_data_options
@release_option("SavedModel: write only ops and attrs that run in")
@click.option("--no-verify", is_flag=True, help="Do not run the file before writing it.")
@limit_options
def command(
    source: str,
    target: str,
    signature: Sequence[str],
    tags: str | None,
    checkpoint: str | None,
    moving_averages: bool,
    feeds: Sequence[str],
    bind: Sequence[str],
    as_json: bool,
    no_verify: bool,
    **options: Any,
) -> None:
    """Export to ONNX, TensorFlow Lite, StableHLO, a SavedModel or a file of weights.

    pbconv runs the new model before it writes OUT, and writes nothing if the results differ from
    the original's. It uses ONNX Runtime, LiteRT or XLA. A SavedModel is run by pbconv itself, not
    by TensorFlow, and a file of weights is not run.

    \b
    Examples:
      pbconv export saved_model/ model.onnx
      pbconv export bert/ bert.onnx --input-shape tokens=batch,length
      pbconv export frozen.pb model.tflite --weights int8
      pbconv export frozen.pb model.tflite --int8 --calibrate photos/ --scale 1/255
      pbconv export frozen.pb model.mlir --input-shape 1,224,224,3
      pbconv export frozen.pb serving/1 --to saved-model
      pbconv export saved_model/ weights.safetensors
    """
    is_weights = target_of(options["to"], target) in WEIGHT_FILES
    keys: list[str | None] = [*dict.fromkeys(signature)]
    each = {
        key: open_model(
            source,
            signature=key,
            tags=tags,
            checkpoint=checkpoint,
            moving_averages=moving_averages,
            or_checkpoint=is_weights,
        )
        for key in keys or [None]
    }
    models = list(each.values())
    options |= {"bind": _values(bind, models), "feeds": _values(feeds, models)}
    options["calibrate"] = options["calibrate"] or None
    if not all(all(text.partition("=")) for text in options["columns"]):
        raise click.BadParameter("write it as INPUT=COLUMN", param_hint="--column")
    options["columns"] = dict(text.split("=", 1) for text in options["columns"])
    opened = each if len(models) > 1 else models[0]
    done = export(opened, target, signature=signature, verify=not no_verify, **options)
    found = Verification(done.unverified, done.tried, done.caveats, done.error)
    if not (no_verify or is_weights):
        warn_if_unverified(found)
    for warning in done.int8.warnings if done.int8 else ():
        note(f"warning: {warning}")
    if done.is_quantization_aware and not done.int8:
        note("note: the model is quantization-aware, and this file is float; --int8 makes it int8")
    if as_json:
        print_json(_as_json(done))
        return
    if is_weights:
        written = f"Wrote {counted(len(done.outputs), 'weight')} to {target}"
        print_lines([f"{written}: {abridged(done.outputs, 4)}"])
        return
    version, is_lossy = done.min_runtime_version, bool(options["weights"])
    needs = [f"Needs: TensorFlow Lite {version} or newer"] if version else []
    if done.signatures:
        print_lines([f"Wrote {target}", *needs, *_signature_lines(done, is_lossy)])
        return
    print_lines(
        [
            f"Wrote {target}",
            *_end_lines(done),
            *needs,
            *state_lines(done.initial_state),
            *(_int8_lines(done.int8, found) if done.int8 else verdict(found, is_lossy)),
        ]
    )


def _values(texts: Sequence[str], models: Sequence[Opened]) -> dict[str, Any]:
    """With several signatures, each value is read for the first that has its input."""
    if len(models) == 1:
        return read_feeds(texts, models[0])
    values: dict[str, Any] = {}
    for text in texts:
        takers = [model for model in models if text.partition("=")[0] in model.inputs()]
        if not takers:
            names = sorted({name for model in models for name in model.inputs()})
            raise click.UsageError(f"with several signatures, give NAME=VALUE for one of {names}")
        values |= read_feeds([text], takers[0])
    return values


def _as_json(done: Exported) -> dict[str, Any]:
    fields = {key: value for key, value in vars(done).items() if key != "initial_state"}
    return fields | {"signatures": {key: _as_json(one) for key, one in done.signatures.items()}}


def _end_lines(done: Exported) -> list[str]:
    return [f"Inputs: {', '.join(done.inputs) or 'none'}", f"Outputs: {', '.join(done.outputs)}"]


def _signature_lines(done: Exported, is_lossy: bool) -> Iterator[str]:
    for key, one in done.signatures.items():
        found = Verification(one.unverified, one.tried, one.caveats, one.error)
        yield f"Signature {key}"
        yield from (f"  {line}" for line in (*_end_lines(one), *verdict(found, is_lossy)))


def _int8_lines(done: Quantized, found: Verification) -> Iterator[str]:
    from pbconv.api.quantizing import float_op_lines

    for line in verdict(found):
        yield line.replace("Verified: it", "Verified: before quantizing, it")
    source = "learned ranges" if done.rows is None else f"ranges from {counted(done.rows, 'row')}"
    yield f"Quantized: {counted(done.int8_ops, 'op')} in int8, with {source}"
    if done.float_ops:
        yield f"Still float: {counted(len(done.float_ops), 'op')}"
        yield from float_op_lines(done.float_ops)
    for side, grids in (("Input", done.input_scales), ("Output", done.output_scales)):
        for name, grid in grids.items():
            yield f"{side} {name}: int8, scale {grid.scale:.9g}, zero point {grid.zero_point}"
    if done.outputs:
        yield f"Error on {'that data' if done.rows else 'generated inputs, or those of --feed'}:"
        yield from (f"  {line}" for line in difference_lines(done.outputs))
    if done.worst_layers:
        yield "Layers that lose most, by typical relative error:"
        rows = [(x.name, x.op, f"{x.before:.2g}", f"{x.after:.2g}") for x in done.worst_layers]
        yield from table(rows, ["layer", "op", "in", "out"], "  ")
