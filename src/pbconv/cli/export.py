"""pbconv export"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from pbconv.api.export import TARGETS, WEIGHT_FILES, WEIGHT_TYPES, export, target_of
from pbconv.base.phrases import abridged, counted
from pbconv.cli.options import (
    PATH,
    Command,
    averages_option,
    limit_options,
    model_options,
    named_shape_option,
    release_option,
)
from pbconv.cli.output import print_json, print_lines
from pbconv.cli.rewritten import (
    expose_state_option,
    rewrite_options,
    state_lines,
    verdict,
    warn_if_unverified,
)
from pbconv.data.values import read_feeds
from pbconv.loading.opening import open_model
from pbconv.verify.verifier import Verification


@click.command("export", cls=Command)
@click.argument("source", metavar="MODEL", type=PATH)
@click.argument("target", metavar="OUT", type=PATH)
@click.option("--to", type=click.Choice(TARGETS), help="The format, if OUT's suffix does not tell.")
@model_options
@averages_option
@rewrite_options
@named_shape_option
@expose_state_option
@click.option("--opset", type=int, help="ONNX: the opset version.")
@click.option("--channels-first", is_flag=True, help="ONNX: take and give images as NCHW.")
@click.option(
    "--weights", type=click.Choice(WEIGHT_TYPES), help="TensorFlow Lite: store smaller weights."
)
@release_option("SavedModel: write only ops and attrs that run in")
@click.option("--no-verify", is_flag=True, help="Do not run the file before writing it.")
@limit_options
def command(
    source: str,
    target: str,
    signature: str | None,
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
      pbconv export frozen.pb model.mlir --input-shape 1,224,224,3
      pbconv export frozen.pb serving/1 --to saved-model
      pbconv export saved_model/ weights.safetensors
    """
    is_weights = target_of(options["to"], target) in WEIGHT_FILES
    opened = open_model(
        source,
        signature=signature,
        tags=tags,
        checkpoint=checkpoint,
        moving_averages=moving_averages,
        or_checkpoint=is_weights,
    )
    options |= {"bind": read_feeds(bind, opened), "feeds": read_feeds(feeds, opened)}
    done = export(opened, target, verify=not no_verify, **options)
    found = Verification(done.unverified, done.tried, done.caveats, done.error)
    if not (no_verify or is_weights):
        warn_if_unverified(found)
    if as_json:
        print_json({key: value for key, value in vars(done).items() if key != "initial_state"})
        return
    if is_weights:
        written = f"Wrote {counted(len(done.outputs), 'weight')} to {target}"
        print_lines([f"{written}: {abridged(done.outputs, 4)}"])
        return
    version = done.min_runtime_version
    print_lines(
        [
            f"Wrote {target}",
            f"Inputs: {', '.join(done.inputs) or 'none'}",
            f"Outputs: {', '.join(done.outputs)}",
            *([f"Needs: TensorFlow Lite {version} or newer"] if version else []),
            *state_lines(done.initial_state),
            *verdict(found, is_lossy=bool(options["weights"])),
        ]
    )
