"""Correcting values such as dt_float and TRUE, which keep a text from parsing."""

from __future__ import annotations

from pbconv.formats.text.edits import Edit, edited
from pbconv.formats.text.faults import SyntaxFailure
from pbconv.formats.text.reader import parse_text

_MOST_BYTES_PARSED = 2**28
"""Each correction takes one more reading of the text."""
_MOST_WORDS = 1000


def corrected(failure: SyntaxFailure) -> tuple[bytes, list[tuple[str, str]]]:
    """The text that parses, with each word as it was and as it is. Raises any other fault."""
    text, words = failure.text, []
    for _ in range(min(_MOST_BYTES_PARSED // len(text) + 1, _MOST_WORDS)):
        if not failure.word:
            break
        start, end = failure.at, failure.at + len(failure.word)
        words.append((text[start:end].decode(), failure.word.decode()))
        text = edited(text, [Edit(start, end, failure.word)])
        try:
            parse_text(text, failure.message_class, failure.name)
        except SyntaxFailure as later:
            failure = later
        else:
            return text, words
    raise failure
