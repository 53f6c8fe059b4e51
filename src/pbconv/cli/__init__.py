"""The `pbconv` command. Each subcommand is a module that is imported only when it is used."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn

import click

from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.base.listening import Listener, listening
from pbconv.base.version import __version__
from pbconv.cli.output import counting, note
from pbconv.formats.overwriting import protecting_inputs

_COMMANDS = (
    *("inspect", "run", "check", "fmt", "convert", "diff", "draw"),
    *("freeze", "optimize", "edit", "export", "compare", "ops"),
)
"""Each is `command` in the module of that name, in the order of the help."""
_GRAPH_TO_GRAPH = ("convert", "freeze", "optimize", "edit")
"""Their OUT may be the graph file that they read."""
_ALWAYS_IN_PLACE = ("fmt", "check")
"""They have no OUT, and write only the graph files that they are asked to rewrite."""
_INTERNAL_ERROR = 70
_SIGNALLED = 128


class _Terminated(KeyboardInterrupt):
    """Its argument is the signal's number."""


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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Click would cut a long summary short. This wraps it."""
        commands = filter(None, (self.get_command(ctx, name) for name in _COMMANDS))
        with formatter.section("Commands"):
            formatter.write_dl([(c.name or "", c.get_short_help_str(200)) for c in commands])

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
            with (
                _unwinding_on_signals(),
                listening(Listener(note, counting)),
                warnings.catch_warnings(),
            ):
                warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except _Terminated as error:
            _fail(f"stopped by {signal.Signals(error.args[0]).name}", _SIGNALLED + error.args[0])
        except KeyboardInterrupt:
            _fail("interrupted", _SIGNALLED + signal.SIGINT)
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


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP act like Ctrl-C, so that drafts and unpacked archives are removed."""
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second one must not cut the cleaning short.
            raise _Terminated(number)

    with ExitStack() as undo:
        for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
            if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has it ignored.
                with suppress(ValueError):  # This is not the main thread.
                    signal.signal(number, stop)
                    undo.callback(signal.signal, number, signal.SIG_DFL)
        yield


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
@click.pass_context
def main(ctx: click.Context) -> None:
    """TensorFlow graphs without TensorFlow: inspect, check, convert, repair, run and export them.

    \b
    Examples:
      pbconv inspect model.pb
      pbconv run model.pb -i photo.jpg --top 5
      pbconv export saved_model/ model.onnx

    Exit codes: 0 for success, 1 for a problem with a model or its data, 2 for wrong usage.

    \b
    For completion in bash: eval "$(_PBCONV_COMPLETE=bash_source pbconv)"
    """
    if ctx.invoked_subcommand not in _ALWAYS_IN_PLACE:
        ctx.with_resource(protecting_inputs(in_place=ctx.invoked_subcommand in _GRAPH_TO_GRAPH))
