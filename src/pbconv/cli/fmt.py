"""pbconv fmt"""

from __future__ import annotations

import sys

import click

from pbconv.api.fmt import before_and_after
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import counted
from pbconv.cli import options
from pbconv.cli.output import note
from pbconv.cli.wildcards import expanded
from pbconv.formats.files import atomic_write, read_stream
from pbconv.formats.reading import Document, read_document
from pbconv.formats.text.differences import differing_lines
from pbconv.graph.attrs import to_text


@click.command("fmt", cls=options.Command)
@click.argument("files", type=options.PATH, nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit with 1 if a file would change."
)
@click.option("--diff", is_flag=True, help="As --check, and print the changes.")
@click.option("--compact", is_flag=True, help="Put each attr on one line, with lists in brackets.")
@options.limit_options
def command(files: tuple[str, ...], check: bool, diff: bool, compact: bool) -> None:
    """Format text graphs in place. Comments stay, and the meaning never changes.

    `-` formats stdin to stdout. A file that does not parse is left alone.

    \b
    Examples:
      pbconv fmt graphs/*.pbtxt
      pbconv fmt --compact --diff model.pbtxt
    """
    names = expanded(files)
    changed = failed = 0
    for name in names:
        try:
            changed += _format(name, compact, writes=not (check or diff), shows=diff)
        except PbconvError as error:
            failed += 1
            for line in f"Error: {error}".split("\n"):
                note(line)
    if names != ["-"] or check or diff:
        did = "would be reformatted" if check or diff else "reformatted"
        unread = f", {failed:,} with errors" if failed else ""
        same = len(names) - changed - failed
        note(f"{counted(changed, 'file')} {did}, {same:,} already formatted{unread}.")
    if failed or (changed and (check or diff)):
        sys.exit(1)


def _format(name: str, compact: bool, writes: bool, shows: bool) -> bool:
    source = read_stream(sys.stdin.buffer, "<stdin>") if name == "-" else name
    document = _read(source)
    saved, text = before_and_after(document, source, compact)
    is_changed = text != saved.text
    if writes and (is_changed or name == "-"):
        with atomic_write(name if name == "-" else document.own_file()) as stream:
            stream.write(saved.encoded(text))
    elif is_changed and shows:
        _print_diff(document.name, saved.text, text)
    elif is_changed:
        click.echo(printable(f"Would reformat {document.name}"))
    return is_changed


def _read(source: str | bytes) -> Document:
    if isinstance(source, str):
        return read_document(source)
    try:
        document = read_document(source)
    except PbconvError as error:
        raise type(error)(str(error).replace("<bytes>", "<stdin>", 1)) from None
    document.name = "<stdin>"
    return document


def _print_diff(name: str, old: bytes, new: bytes) -> None:
    click.echo(f"--- {printable(name)}\n+++ {printable(name)}")
    for line in differing_lines(old, new):
        click.echo("\t".join(map(printable, to_text(line).split("\t"))))
