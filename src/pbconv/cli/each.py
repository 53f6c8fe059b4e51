"""pbconv run --each"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import click

from pbconv.analysis.survey import Survey
from pbconv.api.run_each import run_each
from pbconv.base.phrases import abridged, counted
from pbconv.cli.output import note, print_json, print_lines
from pbconv.data.images import Pixels
from pbconv.data.values import read_feeds

_PASSED_ON = (
    *("keep", "batch", "skip_bad", "top", "labels", "softmax", "mean", "scale", "bgr", "crop"),
    *(
        "pixel_range",
        "workers",
        "scheduler",
        "input_shapes",
        "threads",
        "seed",
        "engine",
        "provider",
    ),
)


def run(survey: Survey, fetches: Sequence[str], flags: Mapping[str, Any]) -> None:
    pixels = Pixels.of(flags["mean"], flags["scale"], flags["bgr"], flags["crop"])
    fetched = [survey.ref(name, is_output=True) for name in fetches]
    done = run_each(
        survey.opened,
        flags["each"],
        flags["save"],
        outputs=fetches,
        feeds=read_feeds(flags["values"], survey, pixels, fetched, has_image=True),
        columns=dict(map(_pair, flags["columns"])),
        optimize=not flags["no_optimize"],
        **{name: flags[name] for name in _PASSED_ON},
    )
    for reason, count in done.left_out.items():
        note(f"Left out: {reason} ({count:,})")
    if done.failed:
        note(f"warning: {counted(done.failed, 'row')} failed. The first: {done.first_error}")
    if flags["as_json"]:
        print_json(dataclasses.asdict(done))
    else:
        written = f"Wrote {counted(done.rows, 'row')} to {flags['save']}"
        print_lines([f"{written}: {abridged(done.columns, 12)}"])


def _pair(text: str) -> tuple[str, str]:
    name, sign, column = text.partition("=")
    if not (name and sign):
        raise click.BadParameter(f"{text!r} is not like INPUT=COLUMN", param_hint="--column")
    return name, column
