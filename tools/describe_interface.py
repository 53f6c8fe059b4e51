"""Write tests/interface.txt: the public names, flags and JSON keys, which must stay compatible."""

import dataclasses
import inspect
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from click.testing import CliRunner

import pbconv
from pbconv.cli import main

ROOT = Path(__file__).resolve().parent.parent
RECORD = ROOT / "tests/interface.txt"
# These map a model's own names to values.
BY_NAME = re.compile(
    r"(run\.outputs|inspect\.(ops|signatures|(unused_)?unsupported_ops)|.*\.(changes|attrs))"
)
BROKEN = 'node { name: "a" op: "Neg" input: "gone" } node { name: "b" op: "Unheard" }'


def signature(function: Any) -> str:
    """Without annotations, whose spelling is no part of the interface."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def library() -> Iterator[str]:
    for name in pbconv.__all__:
        value = getattr(pbconv, name)
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            yield f"pbconv.{name}{signature(value)}"
        elif inspect.isclass(value) and issubclass(value, Exception):
            yield f"pbconv.{name} < {value.__base__.__name__}"
        else:
            yield f"pbconv.{name}"
    for name, member in sorted(vars(pbconv.Model).items()):
        if not name.startswith("_"):
            yield f"pbconv.Model.{name}{signature(member) if callable(member) else ''}"


def flags() -> Iterator[str]:
    context = click.Context(main)
    for name in main.list_commands(context):
        params = main.get_command(context, name).params
        places = [p for p in params if isinstance(p, click.Argument)]
        yield " ".join(["pbconv", name, *(p.human_readable_name for p in places)])
        yield from sorted(
            f"pbconv {name} {'|'.join(p.opts)}{'' if p.is_flag else ' VALUE'}{'...' * p.multiple}"
            for p in params
            if isinstance(p, click.Option) and "--help" not in p.opts
        )


def keys(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield (inner := f"{path}.{'*' if BY_NAME.fullmatch(path) else key}")
            yield from keys(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")


def json_keys(folder: Path) -> Iterator[str]:
    digits, saved = ROOT / "testdata/digits", ROOT / "testdata/saved/keras_model"
    model, broken, out = digits / "model.pbtxt", folder / "broken.pbtxt", folder / "out.pb"
    broken.write_text(BROKEN)
    run = ["run", model, "--random"]
    for args in (
        ["inspect", model],
        ["inspect", saved],
        ["inspect", broken],
        ["inspect", model, "--nodes"],
        ["inspect", model, "--node", "conv1/Conv2D"],
        [*run, "--repeat", 1, "--profile"],
        [*run, "--labels", digits / "labels.txt", "--expect", digits / "digit.npz"],
        ["check", broken],
        ["diff", model, broken],
        ["freeze", saved, out],
        ["optimize", model, out],
        ["edit", model, out, "--rename", "image=pixels"],
        ["export", model, folder / "served", "--to", "saved-model"],
        ["ops", "Conv2D"],
    ):
        result = CliRunner().invoke(main, [*map(str, args), "--json"])
        assert result.stdout, result.stderr
        yield from (f"json {key}" for key in keys(json.loads(result.stdout), args[0]))


def describe() -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        return [*library(), *flags(), *sorted(set(json_keys(Path(folder))))]


if __name__ == "__main__":
    lines = dict.fromkeys([*RECORD.read_text(encoding="utf-8").splitlines(), *describe()])
    RECORD.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
