"""The `pbconv` command. Each subcommand is a module that is imported only when it is used."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from typing import Any, NoReturn

import click

from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.base.listening import Listener, listening
from pbconv.base.version import __version__
from pbconv.cli.output import counting, note

_COMMANDS = (
    *("inspect", "run", "check", "convert", "diff", "draw"),
    *("freeze", "optimize", "edit", "export", "ops"),
)
_INTERNAL_ERROR = 70
_INTERRUPTED = 130


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            with collector_paused():
                command: click.Command = importlib.import_module(f"pbconv.cli.{cmd_name}").command
            return command
        if not ctx.resilient_parsing:
            hint = did_you_mean(cmd_name, _COMMANDS) or f"; the commands are {', '.join(_COMMANDS)}"
            ctx.fail(f"there is no command {cmd_name!r}{hint}")
        return None

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Python's last collections would walk every object, only to free what exiting frees.
        atexit.register(gc.freeze)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            # Expanding %VAR%, $VAR and * on Windows would change JSON values and patterns.
            return super().main(*args, **{**kwargs, "windows_expand_args": False})
        except OSError as error:  # From printing the help or the version.
            _fail(_explain(error), 1)

    def invoke(self, ctx: click.Context) -> Any:
        if os.environ.get("NO_COLOR"):
            ctx.color = False
        try:
            with listening(Listener(note, counting)), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            _fail("interrupted", _INTERRUPTED)
        except (PbconvError, OSError, MemoryError) as error:
            command = self.get_command(ctx, ctx.invoked_subcommand or "")
            _fail(_explain(error), getattr(command, "failure_code", 1))
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            _fail(
                printable(f"{type(error).__name__}: {error}")
                + "\nThis is a bug in pbconv. To report it, get a traceback with PYTHONDEVMODE=1.",
                _INTERNAL_ERROR,
            )


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory: {error}" if str(error) else "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return printable(f"{error.filename or 'input or output failed'}: {error.strerror}")
    return "\n".join(map(printable, str(error).split("\n")))


def _fail(message: str, code: int) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        # Otherwise Python tries again at exit, and prints the exception.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    click.echo(f"{click.style('Error:', fg='red', bold=True)} {message}", err=True)
    sys.exit(code)


@click.group(
    "pbconv",
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="pbconv %(version)s")
def main() -> None:
    """TensorFlow graphs without TensorFlow: inspect, check, convert, repair and run them.

    \b
    Examples:
      pbconv inspect model.pb
      pbconv run model.pb -i photo.jpg --top 5

    Exit codes: 0 for success, 1 for a problem with a model or its data, 2 for wrong usage.
    For completion in bash: eval "$(_PBCONV_COMPLETE=bash_source pbconv)"
    """
