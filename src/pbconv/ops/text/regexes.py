"""Regular expressions. RE2 has TensorFlow's syntax, and takes linear time on any pattern."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from pbconv.base import extras, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import to_bytes, to_text
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.text.character_classes import CharacterClass, as_character_class
from pbconv.ops.text.strings import check_text_size, each, quoted

_REWRITE_PART = re.compile(rb"(?s)\\([0-9])|\\(\\)|([^\\]+)|\\")
_LEAST_TEXTS = 4


def compiled(pattern: bytes) -> Any:
    re2 = extras.require("re2", package="google-re2", extra="strings")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        reason = quoted(reason) if isinstance(reason, bytes) else reason
        raise PbconvError(f"the pattern {quoted(pattern)} is invalid: {reason}") from None


def _with_scalars(x: Shape, *scalars: Shape) -> Shape:
    for shape in scalars:
        shapes.with_rank(shape, 0, "a pattern or rewrite")
    return x


@op("RegexFullMatch", shape=_with_scalars)
def full_match(x: Array, pattern: bytes) -> Array:
    match = compiled(pattern).fullmatch
    return each(lambda text: match(text) is not None, x, bool)


@op("StaticRegexFullMatch", shape=same)
def static_full_match(x: Array, *, pattern: bytes) -> Array:
    return full_match(x, pattern)


@op("RegexReplace", shape=_with_scalars)
def replace(x: Array, pattern: bytes, rewrite: bytes, *, replace_global: bool) -> Array:
    regex = compiled(pattern)
    parts: list[int | bytes] = []
    for group, backslash, literal in _REWRITE_PART.findall(rewrite):
        if not (group or backslash or literal):
            # RE2 gives up on a stray backslash, and keeps what it has if it replaces globally.
            if not replace_global:
                return x
            break
        parts.append(int(group) if group else backslash or literal)
    if any(isinstance(part, int) and part > regex.groups for part in parts):
        return x
    added = 0

    def rewritten(match: Any) -> bytes:
        nonlocal added
        pieces = [match[part] or b"" if isinstance(part, int) else part for part in parts]
        added += sum(map(len, pieces))
        check_text_size(added)
        return b"".join(pieces)

    def replaced(text: bytes) -> bytes:
        pieces, position, last_end = [], 0, None
        while position <= len(text) and (match := regex.search(text, position)):
            start, end = match.span()
            if start == end == last_end:
                # No empty match straight after another match: move on by a character.
                step = len(to_bytes(to_text(text[end : end + 4])[:1]))
                pieces.append(text[end : end + step])
                position = end + max(step, 1)
                continue
            pieces += text[position:start], rewritten(match)
            position = last_end = end
            if not replace_global:
                break
        return b"".join([*pieces, text[position:]])

    found = _character_class(pattern) if x.size >= _LEAST_TEXTS else None
    if not found or b"\\" in rewrite or len(rewrite) > 1:  # So no text grows.
        return each(replaced, x)
    members, substitute = found.members, found.pattern.sub

    def replaced_in_class(text: bytes) -> bytes:
        if not (found.is_ascii or text.isascii()):
            return replaced(text)
        if replace_global and not rewrite:
            return text.translate(None, members)
        return substitute(rewrite, text, 0 if replace_global else 1)

    return each(replaced_in_class, x)


@lru_cache(maxsize=64)
def _character_class(pattern: bytes) -> CharacterClass | None:
    return as_character_class(pattern, compiled(pattern))


@op("StaticRegexReplace", shape=same)
def static_replace(x: Array, *, pattern: bytes, rewrite: bytes, replace_global: bool) -> Array:
    return replace(x, pattern, rewrite, replace_global=replace_global)
