"""Values on the command line: NAME=VALUE, where VALUE is a file or a JSON literal."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pbconv.analysis.survey import Survey
from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.listening import note
from pbconv.base.phrases import abridged, show_type
from pbconv.data.arrays import Archive, read_array
from pbconv.data.images import IMAGE_SUFFIXES, Pixels, read_image
from pbconv.formats import detect
from pbconv.formats.files import read_bytes
from pbconv.graph import Ref
from pbconv.kernel.facts import Fact
from pbconv.kernel.state import State
from pbconv.loading.opening import Opened
from pbconv.runtime.feeds import dtype_of, to_tensor

ONLY_FOR_IMAGES = (
    "--bgr, --crop, --mean and --scale apply only to images, and no input is an image file"
)
_ARCHIVE = re.compile(r"(.*?\.npz)(?:\[(.*)\])?", re.IGNORECASE | re.DOTALL)
_FORMS = "FILE.npy, FILE.npz[KEY], FILE.json, an image, or JSON such as [[1, 2]] or true"


def read_feeds(
    texts: Sequence[str],
    model: Opened | Survey,
    pixels: Pixels | None = None,
    fetched: Sequence[Ref] = (),
    *,
    has_image: bool = False,
) -> dict[str, Array]:
    """Arrays of the inputs' own dtypes, by the names as given. `Model.run` takes them.

    has_image: whether `pixels` also applies to an image from elsewhere.
    """
    survey = model if isinstance(model, Survey) else Survey(model)
    feeds: dict[str, Array] = {}
    fed: set[Ref] = set()
    for text in texts:
        for name, value_text in _assignments(text, survey, fetched):
            if (ref := survey.ref(name)) in fed:
                raise PbconvError(printable(f"input {name} is given twice"))
            fed.add(ref)
            fact = survey.fact(ref)
            if _is_image(value_text):
                from pbconv.analysis.channels import with_channels

                has_image = True
                fact = with_channels(survey.names, ref, fact, fetched)
            value = _read_value(value_text, name, fact, pixels or Pixels())
            feeds[name] = to_tensor(value, name, fact.dtype or dtype_of(value, name), fact.shape)
    if pixels and not has_image:
        raise PbconvError(ONLY_FOR_IMAGES)
    return feeds


def complete_feeds(
    feeds: Mapping[str, Array],
    fetched: Sequence[Ref],
    survey: Survey,
    seed: int | None,
    state: Callable[[], State] = State,
) -> dict[str, Array]:
    """Generate the missing inputs, or without a seed ask for them. `state` has the tables."""
    fed = [survey.ref(name) for name in feeds]
    names = survey.needed_inputs(fed, fetched)
    missing = {name: survey.fact(survey.ref(name)) for name in names}
    if not missing:
        return dict(feeds)
    if seed is None:
        listed = ", ".join(_described(name, fact) for name, fact in missing.items())
        hint = "give each with -i NAME=VALUE, or add --random"
        raise PbconvError(printable(f"these inputs need a value: {listed}; {hint}"))
    from pbconv.analysis.needs import Needs
    from pbconv.data.generated_inputs import InputGenerator

    batches = (v.shape[0] for ref, v in zip(fed, feeds.values()) if _is_batched(survey.fact(ref)))
    batch = next(batches, 1)
    sizes = {name: value.shape for name, value in feeds.items()}
    made, types, unknown = {}, {}, []
    for name, fact in missing.items():
        shape = (batch, *fact.shape[1:]) if fact.shape and _is_batched(fact) else fact.shape
        if fact.dtype is dtypes.BOOL and not shape:
            made[name] = np.array(False)  # Most likely a switch for training.
        elif fact.dtype and shapes.is_static(shape):
            types[name], sizes[name] = fact.dtype, shape
        else:
            unknown.append(_described(name, fact))
    if unknown:
        hint = (
            "give each with --input-shape NAME=1,2,3 or a value with -i; "
            "`pbconv inspect` suggests shapes"
        )
        raise PbconvError(printable(f"--random needs the shape of {', '.join(unknown)}; {hint}"))
    needs = Needs(survey, [*feeds, *missing], fetched)
    generator = InputGenerator(needs.consumers, state, np.random.default_rng(seed))
    made |= generator.inputs({name: needs.place(name) for name in types}, types, sizes)
    shown = [f"{name} {shapes.show(made[name].shape)}" for name in missing]
    note(f"Generated with seed {seed}: {abridged(shown, 10)}")
    return {**feeds, **made}


def _described(name: str, fact: Fact) -> str:
    return f"{name} ({show_type(fact.dtype, fact.shape)})"


def _is_batched(fact: Fact) -> bool:
    return fact.shape is not None and fact.shape[:1] == (None,)


def read_labels(path: str) -> list[str]:
    """A line each, some of which may be empty."""
    try:
        text = detect.decoded(read_bytes(path))
    except UnicodeDecodeError as error:
        message = f"{path} is not UTF-8 text (byte {error.start}); save it again as UTF-8"
        raise PbconvError(printable(message)) from None
    if not text.strip():
        raise PbconvError(printable(f"{path} has no labels; write one a line"))
    return [line.strip() for line in re.split(r"\r\n?|\n", text.rstrip())]


def _assignments(text: str, survey: Survey, fetched: Sequence[Ref]) -> Iterator[tuple[str, str]]:
    """Names and values may both hold `=`, so the name is the first prefix that the graph has."""
    for sign in re.finditer("=", text[:4096]):
        if survey.find(name := text[: sign.start()]):
            yield name, text[sign.end() :]
            return
    archive = _ARCHIVE.fullmatch(text)
    path = archive[1] if archive else text.removeprefix("@")
    if "=" in path and not os.path.exists(path) and not text.lstrip().startswith(("[", '"', "@")):
        survey.ref(text.partition("=")[0])
    if archive and archive[2] is None and len(survey.inputs) > 1 and text[0] != "@":
        stored = Archive(_path(path))
        if names := [name for name in survey.inputs if _key_for(name, stored)]:
            yield from ((name, text) for name in names)
            return
    yield survey.only_input(_short(text), fetched), text


def _read_value(text: str, name: str, fact: Fact, pixels: Pixels) -> Any:
    if text.startswith("@"):
        if fact.dtype not in (dtypes.STRING, None):
            message = f"@FILE gives a file's bytes as a string, but input {name} is {fact.dtype}"
            hint = f"leave out the @, and give {_FORMS}"
            raise PbconvError(printable(f"{message}; {hint}"))
        value: Any = read_bytes(_path(text[1:]))
        for _ in fact.shape or ():
            value = [value]
        return value
    if archive := _ARCHIVE.fullmatch(text):
        return _from_archive(_path(archive[1]), archive[2], name)
    if text.lower().endswith(".npy"):
        return read_array(_path(text))
    if text.lower().endswith(".json"):
        return _literal(read_bytes(_path(text)), name, fact, f"{text} is not JSON")
    if _is_image(text) and fact.dtype is not dtypes.STRING:
        array, steps = read_image(_path(text), name, fact, pixels)
        note(f"{name}: {text}, {', '.join(steps)}")
        return array
    if fact.dtype is dtypes.STRING and os.path.isfile(text):
        hint = f"to feed the file's bytes, write @{text}"
    elif fact.dtype is dtypes.STRING:
        hint = "write text as JSON, such as '\"text\"', and a file's bytes as @FILE"
    else:
        hint = f"give {_FORMS}"
    return _literal(text, name, fact, f"cannot read {_short(text)}; {hint}")


def _is_image(text: str) -> bool:
    return text.lower().endswith(IMAGE_SUFFIXES) and not text.startswith("@")


def _path(text: str) -> str:
    """Not every shell expands ~ after NAME=."""
    try:
        if b"\0" not in os.fsencode(text) and text:
            return os.path.expanduser(text)
    except ValueError:
        pass
    raise PbconvError(f"{text!r} is not a file name")


def _from_archive(path: str, key: str | None, name: str) -> Array:
    archive = Archive(path)
    if key is None:
        key = next(iter(archive)) if len(archive) == 1 else _key_for(name, archive)
    if key is None:
        message = f"{path} has the arrays {list(archive)[:20]}; choose one with '{path}[KEY]'"
        raise PbconvError(printable(message))
    return archive[key]


def _key_for(name: str, archive: Archive) -> str | None:
    ref = Ref.parse(name)
    return next((k for k in (name, str(ref), f"{ref.node}:{ref.port}") if k in archive), None)


def _literal(source: str | bytes, name: str, fact: Fact, failure: str) -> Any:
    is_integer = fact.dtype is not None and fact.dtype.numpy in (np.int64, np.uint64)
    try:
        return json.loads(source, parse_float=_whole if is_integer else _finite)
    except (ValueError, RecursionError) as error:
        is_attempt = isinstance(source, bytes) or source.lstrip().startswith(("[", '"'))
        reason = f" ({error})" if is_attempt or type(error) is ValueError else ""
        raise PbconvError(printable(f"input {name}: {failure}{reason}")) from None


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{_short(text)} is too large for any type")
    return number


def _whole(text: str) -> int | float:
    """A number such as 1e18 or 9007199254740993.0, which a float would round."""
    from decimal import Decimal

    if abs(number := _finite(text)) < 2**53:
        return number
    if (exact := Decimal(text)) != int(exact):
        raise ValueError(f"{_short(text)} is not a whole number")
    return int(exact)


def _short(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")
