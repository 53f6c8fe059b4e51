"""String literals, with the escapes of protobuf's C++ parser."""

from __future__ import annotations

import codecs
import re

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.formats.detect import skip_blank
from pbconv.formats.text.faults import Fault
from pbconv.graph.attrs import to_text

QUOTES = (b'"', b"'")

_LONG = 1000
_WINDOW = 2**20
_CHUNK = 2**16  # Small enough to stay in the cache.
_LONGEST_BACKSLASH_RUN = 32
_BACKSLASH = ord("\\")
# Repetitions are bounded, because the regex engine keeps a record for each.
_BODY = rb"[^%b\\\n]*(?:\\%b[^%b\\\n]*){0,512}"
_ORDINARY = {q: re.compile(_BODY % (q, rb"""[0-3nrt"'\\]""", q)) for q in QUOTES}
_OTHER_ESCAPE = re.compile(
    rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]{1,2})|([abfv?])"
    rb"|u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})"
    rb"|(?:u|U00(?=0|10)(?=[0-9a-fA-F]{6}))((?<=u)[0-9a-fA-F]{4}|[0-9a-fA-F]{6}))"
)
_IS_ORDINARY_LETTER = np.isin(np.arange(256), list(b"nrt\"'\\"))
_LETTERS = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"v": b"\v", b"?": b"?"}


def read_string(text: bytes, at: int) -> tuple[bytes, int]:
    """The value of the adjacent literals that start at `at`, and the offset after the last."""
    value, end = _read_literal(text, at)
    joined = None
    while text.startswith(QUOTES, at := skip_blank(text, end)):
        more, end = _read_literal(text, at)
        joined = joined or bytearray(value)
        joined += more
    return bytes(joined) if joined else value, end


def _read_literal(text: bytes, start: int) -> tuple[bytes, int]:
    quote, at = text[start : start + 1], start + 1
    value = bytearray()
    while True:
        body = _ORDINARY[quote].match(text, at)
        assert body
        is_long = at == start + 1 and body.end() - at > _LONG
        if is_long and (end := _ordinary_end(text, at, quote[0])):
            return _unescape(memoryview(text)[at:end]), end + 1
        value += _unescape(body[0])
        at = body.end()
        if text.startswith(quote, at):
            return bytes(value), at + 1
        if escape := _OTHER_ESCAPE.match(text, at):
            value += _escaped(escape)
            at = escape.end()
        elif not body[0]:
            raise _string_fault(text, start, at)


def _unescape(body: bytes | memoryview) -> bytes:
    """Python's escapes agree with protobuf's on the ordinary ones: those that printers write."""
    return codecs.escape_decode(body)[0]


def _escaped(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, letter, high, low, code = match.groups()
    if octal or hexadecimal:
        return bytes([int(octal, 8) & 255 if octal else int(hexadecimal, 16)])
    if letter:
        return _LETTERS[letter]
    if high:
        return bytes.fromhex((high + low).decode()).decode("utf-16-be").encode()
    return chr(int(code, 16)).encode(errors="surrogatepass")


def _ordinary_end(text: bytes, start: int, quote: int) -> int | None:
    """The offset of the closing quote, if every escape before it is an ordinary one."""
    codes = np.frombuffer(text, np.uint8)
    size = 16 * _LONG
    while start < len(text):
        line_end = text.find(b"\n", start, start + size)
        end = min(start + size, len(text)) if line_end < 0 else line_end
        places = _quotes_and_letter_escapes(codes, start, end, quote)
        places = places[~_IS_ORDINARY_LETTER[codes[places]] | (codes[places] == quote)]
        # A byte is escaped if an odd number of backslashes comes before it.
        escaped, in_run = np.zeros(len(places), bool), np.ones(len(places), bool)
        for back in range(1, _LONGEST_BACKSLASH_RUN):
            in_run &= codes.take(places - back, mode="clip") == _BACKSLASH
            if not in_run.any():
                break
            escaped ^= in_run
        is_quote = codes[places] == quote
        stops = np.flatnonzero((escaped != is_quote) | in_run)
        if len(stops):
            stop = stops[0]
            return int(places[stop]) if is_quote[stop] and not in_run[stop] else None
        if line_end >= 0:
            break
        start, size = end, min(8 * size, _WINDOW)
    return None


def _quotes_and_letter_escapes(codes: Array, start: int, end: int, quote: int) -> Array:
    """The offsets of the quotes, and of whatever follows a backslash except the digits 0 to 3."""
    found = [np.empty(0, np.intp)]
    for at in range(start, end, _CHUNK):
        chunk = codes[at : min(at + _CHUNK, end)]
        marks = chunk - np.uint8(ord("0")) > 3
        marks &= codes[at - 1 : at - 1 + len(chunk)] == _BACKSLASH
        marks |= chunk == quote
        found.append(marks.nonzero()[0] + at)
    return np.concatenate(found)


def _string_fault(text: bytes, start: int, at: int) -> Fault:
    if at + 1 >= len(text) and not text.endswith(b"\n"):
        return Fault(start, "the file ends within this string; it may have been cut short")
    if text.startswith((b"\n", b"\\\n", b"\\\r"), at):
        curly = re.compile(rb"\xe2\x80[\x98-\x9f]").search(text, start, at)
        hint = "a curly quote does not close it" if curly else r"write a line break as \n"
        return Fault(start, f"this string is not closed on its line; {hint}")
    escape = to_text(text[at : at + 5])[:2]
    needs = {"x": "1 or 2 hex digits", "u": "4 hex digits", "U": "8 hex digits, up to 0010FFFF"}
    if digits := needs.get(escape[1].replace("X", "x")):
        return Fault(at, f"the escape {escape} takes {digits}")
    return Fault(at, rf"there is no escape {escape}; write a backslash as \\")
