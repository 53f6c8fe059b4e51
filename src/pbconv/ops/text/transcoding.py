"""Changing a text's encoding, its normal form or its case, and telling its scripts."""

from __future__ import annotations

import codecs
import os
import re
import unicodedata
from functools import cache
from typing import Any, cast

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import show
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.text.strings import each, quoted
from pbconv.ops.text.unicode import check_replacement

SCRIPTS = os.path.join(os.path.dirname(__file__), "scripts.tsv")

# Python's other codecs are not encodings of text, or are unknown to ICU.
_CODECS = re.compile(
    r"utf-(8|(16|32)(-[bl]e)?)|ascii|iso8859-\d+|cp\d+|koi8-.|shift_jis|euc_(jp|kr)|gb\w+|big5"
)
_MALFORMED = "\udfff"  # No decoder gives a lone surrogate.
codecs.register_error(
    "pbconv.mark", lambda error: (_MALFORMED, cast(UnicodeDecodeError, error).end)
)
_IGNORABLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]"
)
_NORMAL_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


def _codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name if re.fullmatch(r"[\w-]{1,40}", encoding) else ""
    except LookupError:
        name = ""
    if not _CODECS.fullmatch(name):
        raise UnsupportedError(f"attr input_encoding is {show(encoding)}, which pbconv lacks")
    return name


def _decoded(text: bytes, codec: str) -> str:
    marks = ("\ufeff".encode(f"{codec}-{order}") for order in ("be", "le"))
    if codec in ("utf-16", "utf-32") and not text.startswith(tuple(marks)):
        codec += "-be"  # Python would take the machine's order.
    return text.decode(codec, "pbconv.mark")


@op("UnicodeTranscode", shape=same)
def transcode(
    x: Array,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> Array:
    check_replacement(replacement_char)
    codec = _codec(input_encoding)
    unwanted = re.compile(f"[\0-\x1f{_MALFORMED}]" if replace_control_characters else _MALFORMED)
    stand_in = "" if errors == "ignore" else chr(replacement_char)

    def transcoded(text: bytes) -> bytes:
        characters, count = unwanted.subn(lambda _: stand_in, _decoded(text, codec))
        if count and errors == "strict":
            raise PbconvError(f"the string {quoted(text)} is not valid {input_encoding}")
        return characters.encode(output_encoding, "replace")

    return each(transcoded, x)


@cache
def _scripts() -> Array:
    """Where each run of code points starts, and ICU's number for its script."""
    return np.loadtxt(SCRIPTS, np.int32, encoding="ascii").T


@op("UnicodeScript", shape=same)
def script(points: Array) -> Any:
    starts, numbers = _scripts()
    return np.where(points < 0, -1, numbers[starts.searchsorted(points, "right") - 1])


def _normalized_shape(x: Shape, *, normalization_form: str) -> Shape:
    if normalization_form.upper() not in _NORMAL_FORMS:
        raise PbconvError(
            f"attr normalization_form must be one of {', '.join(_NORMAL_FORMS)}, "
            f"but is {show(normalization_form)}"
        )
    return x


@op("NormalizeUTF8", shape=_normalized_shape)
def normalize(x: Array, *, normalization_form: str) -> Array:
    form: Any = normalization_form.upper()

    def normalized(text: bytes) -> bytes:
        characters = unicodedata.normalize(form, text.decode(errors="surrogateescape"))
        return characters.encode(errors="surrogateescape")

    return each(normalized, x)


def _folded_character(character: str) -> str:
    folded = unicodedata.normalize("NFKC", character).casefold()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", folded).casefold())


def _folded(text: bytes) -> bytes:
    if text.isascii():
        return text.lower()
    characters = _IGNORABLE.sub("", text.decode(errors="surrogateescape"))
    folded = unicodedata.normalize("NFC", "".join(map(_folded_character, characters)))
    return folded.encode(errors="surrogateescape")


@op("CaseFoldUTF8", shape=same)
def case_fold(x: Array) -> Array:
    """Unicode's NFKC_Casefold."""
    return each(_folded, x)
