"""pbconv check"""

from __future__ import annotations

import glob
import os
import re
import sys

import click

from pbconv.api.check import check
from pbconv.base.errors import Diagnostic, PbconvError
from pbconv.base.phrases import counted
from pbconv.cli import options
from pbconv.cli.output import note, print_json, print_lines


@click.command("check", cls=options.Command)
@click.argument("models", type=options.PATH, nargs=-1, required=True, metavar="MODEL...")
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@options.model_options
@options.json_option
@options.limit_options
def command(
    models: tuple[str, ...],
    strict: bool,
    signature: str | None,
    tags: str | None,
    checkpoint: str | None,
    as_json: bool,
) -> None:
    """List every problem in the models, without running them.

    It exits with 1 if there is an error.

    \b
    Examples:
      pbconv check model.pbtxt
      pbconv check --strict graphs/*.pbtxt saved_model/
    """
    problems: list[Diagnostic] = []
    models = tuple(path for model in models for path in _matching(model))
    for model in models:
        try:
            found = check(model, signature=signature, tags=tags, checkpoint=checkpoint)
            lines = list(map(str, found))
        except PbconvError as error:
            found, lines = _unreadable(model, str(error).split("\n"))
        problems += found
        if not as_json:
            print_lines(lines)
    errors = sum(problem.severity == "error" for problem in problems)
    warnings = len(problems) - errors
    if as_json:
        print_json({"errors": errors, "warnings": warnings, "diagnostics": problems})
    else:
        totals = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"
        note(f"{totals if problems else 'No problems'} in {counted(len(models), 'model')}.")
    if errors or (strict and warnings):
        sys.exit(1)


def _matching(pattern: str) -> list[str]:
    """The shells of Windows leave wildcards to the program."""
    return [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern)) or [pattern]


def _unreadable(model: str, lines: list[str]) -> tuple[list[Diagnostic], list[str]]:
    """A reader's error in the form of the other problems, and the lines that show it."""
    found = Diagnostic("unreadable", lines[0], file=model)
    if placed := re.fullmatch(r"(.*?):(\d+):(\d+): (.*)", lines[0]):
        file, line, column, message = placed.groups()
        found = Diagnostic("syntax", message, file=file, line=int(line), column=int(column))
    return [found], [str(found), *lines[1:]]
