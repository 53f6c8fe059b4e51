"""pbconv check"""

from __future__ import annotations

import re
import sys
from dataclasses import replace

import click

from pbconv.api.check import check
from pbconv.api.explain import explain
from pbconv.api.fix import fix
from pbconv.base.errors import Diagnostic, PbconvError
from pbconv.base.phrases import counted
from pbconv.checks.fixing import as_fixes
from pbconv.cli import options
from pbconv.cli.output import note, print_json, print_lines
from pbconv.cli.wildcards import expanded
from pbconv.formats.text.edits import Edit
from pbconv.formats.text.faults import SyntaxFailure


def _explain(context: click.Context, _param: object, code: str | None) -> None:
    if code is not None:
        try:
            print_lines(explain(code).split("\n"))
        except PbconvError as error:
            raise click.BadParameter(str(error)) from None
        context.exit()


@click.command("check", cls=options.Command)
@click.argument("models", type=options.PATH, nargs=-1, required=True, metavar="MODEL...")
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@click.option(
    "--fix", "fixes", is_flag=True, help="Fix the problems that have one clear repair, in place."
)
@click.option(
    "--explain",
    metavar="CODE",
    is_eager=True,
    expose_value=False,
    callback=_explain,
    help="Say what a code means, with an example, and exit.",
)
@options.release_option("Also list what is too new for")
@options.model_options
@options.json_option
@options.limit_options
def command(
    models: tuple[str, ...],
    strict: bool,
    fixes: bool,
    for_tensorflow: str | None,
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
      pbconv check --fix model.pbtxt
      pbconv check --explain window
    """
    if fixes and "-" in models:
        raise click.UsageError("--fix changes files in place, so it cannot take stdin")
    problems: list[Diagnostic] = []
    fixed: list[Diagnostic] = []
    paths, is_unfixed = expanded(models), False
    for model in paths:
        lines: list[str] = []
        refusal = None
        if fixes:
            try:
                fixed += (repaired := fix(model, signature=signature, tags=tags))
                lines += map(_as_fixed, repaired)
            except PbconvError as error:
                refusal = error
        try:
            found = check(
                model,
                signature=signature,
                tags=tags,
                checkpoint=checkpoint,
                for_tensorflow=for_tensorflow,
            )
        except PbconvError as error:
            # `fix` gets past the faults that it could repair, to the one that stops it.
            found = [_unreadable(model, refusal or error)]
        else:
            if refusal:
                is_unfixed = True
                note(f"Error: {refusal}")
        problems += found
        if not as_json:
            print_lines([*lines, *(line for problem in found for line in _shown(problem))])
    errors = sum(problem.severity == "error" for problem in problems)
    warnings = len(problems) - errors
    if as_json:
        print_json(
            {"errors": errors, "warnings": warnings, "diagnostics": problems, "fixed": fixed}
        )
    else:
        totals = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"
        before = f"Fixed {counted(len(fixed), 'problem')}. " if fixed else ""
        note(f"{before}{totals if problems else 'No problems'} in {counted(len(paths), 'model')}.")
        if not fixes and (fixable := sum(bool(problem.fix) for problem in problems)):
            note(f"--fix can fix {fixable:,} of them.")
    if errors or is_unfixed or (strict and warnings):
        sys.exit(1)


def _shown(problem: Diagnostic) -> list[str]:
    excerpt = problem.excerpt if problem.severity == "error" else None
    return [str(problem), *(f"  {line}" for line in (excerpt or "").splitlines())]


def _as_fixed(problem: Diagnostic) -> str:
    shown = str(replace(problem, message=problem.fix.message if problem.fix else ""))
    return shown.replace(f"{problem.severity}[", "fixed[", 1)


def _unreadable(model: str, error: PbconvError) -> Diagnostic:
    """A reader's error in the form of the other problems."""
    first, *rest = str(error).split("\n")
    excerpt = "\n".join(line.removeprefix("  ") for line in rest) or None
    found = Diagnostic("unreadable", first, file=model, excerpt=excerpt)
    if placed := re.fullmatch(r"(.*?):(\d+):(\d+): (.*)", first):
        file, line, column, message = placed.groups()
        found = replace(found, code="syntax", message=message, file=file)
        found = replace(found, line=int(line), column=int(column))
    if isinstance(error, SyntaxFailure) and error.word:
        edit = Edit(error.at, error.at + len(error.word), error.word)
        return replace(
            found, fix=as_fixes(error.text, [(f"write {error.word.decode()}", [edit])])[0]
        )
    return found
