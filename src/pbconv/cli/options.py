"""Options that several commands share."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from pbconv.base.errors import PbconvError
from pbconv.base.limits import Limits, applied, flag_for
from pbconv.base.shapes import MAX_RANK, Ranked

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(readable=False, allow_dash=True)
"""A file or folder. Whatever reads or writes it says what is wrong with it."""


class _Value(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> Any:
        return PATH.shell_complete(ctx, param, incomplete)


VALUE = _Value()
"""Any text, for which a shell offers file names."""

NamedShape = tuple[int | str | None, ...]

_SIZE = r"\d{1,18}|\?|-1|None"
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


class Command(click.Command):
    """A command whose help lists the limits apart. It exits with `failure_code` on an error."""

    def __init__(self, *args: Any, failure_code: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.failure_code = failure_code

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would keep the last value of a flag that is given twice, and say nothing."""
        if not ctx.resilient_parsing:
            given = self.make_parser(ctx).parse_args(list(args))[2]
            for param in given:
                takes_one = isinstance(param, click.Option) and not (
                    param.multiple or param.is_flag
                )
                if takes_one and given.count(param) > 1:
                    ctx.fail(f"{max(param.opts, key=len)} takes one value, but is given twice")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": [], "Limits": []}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections["Limits" if param.name in _LIMITS else "Options"].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _byte_count(text: str) -> int:
    """Read 4096, 512M or 2GiB."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?([kmgt]?)i?b?", str(text).strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a number of bytes, such as 4096, 512M or 2G")
    return round(float(match[1]) * _UNITS[match[2]])


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) < math.inf:
        raise ValueError(f"{text!r} is not a positive number of seconds")
    return seconds


_COUNT = click.IntRange(min=0)
_LIMITS: dict[str, tuple[Any, str, str]] = {
    "timeout": (_seconds, "SECONDS", "Time for loading or rewriting, and for each run."),
    "file_bytes": (_byte_count, "SIZE", "Size of a graph file, such as 512M."),
    "nesting_depth": (_COUNT, "N", "Nesting of messages in a text file."),
    "call_depth": (_COUNT, "N", "Nesting of calls, branches and loops."),
    "inlined_nodes": (_COUNT, "N", "Nodes that inlining may add."),
    "tensor_bytes": (_byte_count, "SIZE", "Size of one tensor."),
    "live_bytes": (_byte_count, "SIZE", "Total size of a run's tensors. Default: free memory."),
    "loop_steps": (_COUNT, "N", "Loop iterations and calls in one run."),
    "follow_links": (bool, "", "Follow symbolic links that leave the model's folder."),
}


def limit_options(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags for `Limits`. The command gets no argument: they are in force as it runs."""

    @functools.wraps(callback)
    def limited(**params: Any) -> Any:
        given = {name: value for name in _LIMITS if (value := params.pop(name)) is not None}
        with applied(Limits(**given)):
            return callback(**params)

    options = []
    for name, (kind, metavar, text) in _LIMITS.items():
        if default := getattr(Limits(), name):
            text += f" Default: {f'{default >> 30}G' if kind is _byte_count else f'{default:,}'}."
        how: dict[str, Any] = (
            {"is_flag": True} if kind is bool else {"type": kind, "metavar": metavar}
        )
        options.append(click.option(flag_for(name), name, help=text, **how))
    return stacked(*options)(limited)


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator that does what these do when written one above the other."""
    return lambda callback: functools.reduce(lambda f, d: d(f), reversed(decorators), callback)


def _named_shapes(_context: object, _param: object, texts: Sequence[str]) -> dict[str, NamedShape]:
    found: dict[str, NamedShape] = {}
    for text in texts:
        name, _, listed = text.rpartition("=")
        listed = listed.strip(" []()").rstrip(",")
        is_like_8x8 = re.fullmatch(rf"({_SIZE})(\s*[,x]\s*({_SIZE}))*", listed)
        dims = re.split(r"\s*[,x]\s*" if is_like_8x8 else r"\s*,\s*", listed) if listed else []
        # A lone word is more likely an input's name that lacks its shape.
        are_valid = (re.fullmatch(_SIZE, d) or (d.isidentifier() and d != text) for d in dims)
        if len(dims) > MAX_RANK or not all(are_valid):
            raise click.BadParameter(
                f"{text!r} is not like NAME=1,224,224,3, with ? or a name for a dynamic dimension"
            )
        if name in found:
            raise click.BadParameter(f"the shape of {name or 'the input'!r} is given twice")
        found[name] = tuple(
            int(dim) if dim.isdecimal() else None if re.fullmatch(_SIZE, dim) else dim
            for dim in dims
        )
    return found


def _plain_shapes(context: object, param: object, texts: Sequence[str]) -> dict[str, Ranked]:
    return {
        name: tuple(None if isinstance(dim, str) else dim for dim in shape)
        for name, shape in _named_shapes(context, param, texts).items()
    }


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

tags_option = click.option("--tags", metavar="A,B", help="The tags of a SavedModel's graph.")

model_options = stacked(
    click.option("--signature", metavar="KEY", help="The SavedModel signature to use."),
    tags_option,
    click.option("--checkpoint", type=PATH, help="The checkpoint that holds the variables."),
)
"""Gives the command `signature`, `tags` and `checkpoint`, as `load` takes them."""

averages_option = click.option(
    "--moving-averages", is_flag=True, help="Give each variable its moving average, if it has one."
)

_shape_option = functools.partial(
    click.option, "--input-shape", "input_shapes", multiple=True, metavar="[NAME=]1,224,224,3"
)
input_shape_option = _shape_option(
    callback=_plain_shapes, help="Set an input's shape, with ? for any size. Repeatable."
)
"""Gives the command `input_shapes`, by name. The name is empty where the user left it out."""

named_shape_option = _shape_option(
    callback=_named_shapes,
    help="Set an input's shape. A dimension that is ? or a name stays dynamic, and ONNX gets the "
    "name. Repeatable.",
)
"""The same, but a dimension may be a name."""


def _checked_release(_context: object, _param: object, name: str | None) -> str | None:
    from pbconv.schema.releases import Release

    try:
        Release.named(name)
    except PbconvError as error:
        raise click.BadParameter(str(error)) from None
    return name


def release_option(effect: str) -> Callable[[F], F]:
    return click.option(
        "--for-tensorflow",
        metavar="VERSION",
        callback=_checked_release,
        help=f"{effect} that TensorFlow, from 1.13 on.",
    )
