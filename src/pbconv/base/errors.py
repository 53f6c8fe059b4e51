"""Expected failures, and the problems that validation finds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

_MOST_LISTED = 20
_MOST_COMPARED_LETTERS = 200
_MOST_LETTER_PAIRS = 50_000


class PbconvError(Exception):
    """Something is wrong with a model, a file or an input; the message says what."""

    _located = False
    _problems: tuple[Diagnostic, ...] = ()


class UnsupportedError(PbconvError):
    """The graph is valid, but pbconv cannot run it."""


class LimitError(PbconvError):
    """The work is past one of the `Limits`."""


class TimeUpError(LimitError):
    """It says nothing of the node at which it is noticed, so nothing may remember it as a fault."""


@dataclass(frozen=True)
class TextEdit:
    """`text` takes the place of a range. Lines and columns count from 1; the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str


@dataclass(frozen=True)
class Fix:
    """The one clear repair of a problem. Only a text file has `edits`."""

    message: str
    edits: tuple[TextEdit, ...] = ()


@dataclass(frozen=True)
class Diagnostic:
    """One problem in a graph. `line` and `column` are known for text files only."""

    code: str
    message: str
    node: str | None = None
    op: str | None = None
    attr: str | None = None
    function: str | None = None
    severity: Literal["error", "warning"] = "error"
    file: str | None = None
    line: int | None = None
    column: int | None = None
    excerpt: str | None = None
    """The line of text at fault, and under it a caret."""
    fix: Fix | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        node = self.node and f"{self.node} ({self.op})" if self.op else self.node
        function = self.function and f"function {self.function}"
        parts = (place, f"{self.severity}[{self.code}]", function, node, self.message)
        return printable(": ".join(part for part in parts if part))


def raise_errors(diagnostics: Iterable[Diagnostic]) -> None:
    """Raise all the errors among `diagnostics` as one, if there are any."""
    if not (errors := [found for found in diagnostics if found.severity == "error"]):
        return
    lines = list(map(str, errors[:_MOST_LISTED]))
    if len(errors) > len(lines):
        lines.append("... run `pbconv check` to list them all")
    if len(errors) > 1:
        lines.insert(0, f"the graph has {len(errors)} errors:")
    error = located(PbconvError("\n  ".join(lines)))
    error._problems = tuple(errors[:_MOST_LISTED])
    raise error


def located(error: PbconvError) -> PbconvError:
    """Mark an error whose message already names its node."""
    error._located = True
    return error


def at_node(name: str, op: str, error: Exception) -> PbconvError:
    """Whatever a kernel raised, as a PbconvError that names the node."""
    if isinstance(error, PbconvError) and error._located:
        return located(type(error)(*error.args))  # Raised from itself, it would be its own cause.
    kind = type(error) if isinstance(error, PbconvError) else PbconvError
    cause = f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)
    return located(kind(printable(f"node {name} ({op}): {cause or type(error).__name__}")))


def printable(text: str) -> str:
    """Escape whatever a terminal would act on or hide, line ends included."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A clause that suggests near matches for `word`, or nothing."""
    import difflib

    word, candidates = word[:_MOST_COMPARED_LETTERS], list(choices)
    # difflib takes quadratic time for each candidate, so a quicker measure picks those it sees.
    most = max(_MOST_LETTER_PAIRS // (len(word) + 1) ** 2, 4)
    if len(candidates) > most:
        candidates = _most_alike(word, candidates, most)
    near = difflib.get_close_matches(word, candidates, n=3)
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""


def _most_alike(word: str, candidates: list[str], count: int) -> list[str]:
    """Those that share most pairs of neighbouring letters with `word`, for their length."""
    pairs = set(pairwise(word))

    def likeness(candidate: str) -> float:
        shared = pairs.intersection(pairwise(candidate[:_MOST_COMPARED_LETTERS]))
        return len(shared) - abs(len(candidate) - len(word)) / 2

    return sorted(candidates, key=likeness, reverse=True)[:count]
