"""A drawing, and its rendering by Graphviz."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass

from pbconv.base import limits
from pbconv.base.errors import PbconvError, printable
from pbconv.formats.files import PathLike, atomic_write
from pbconv.graph.attrs import to_text

_KINDS = {".svg": "svg", ".png": "png", ".dot": "dot", ".gv": "dot"}
# Graphviz takes minutes beyond this, for a picture that no one can read.
_MOST_RENDERED_LINES = 4000


@dataclass(frozen=True, repr=False)
class Drawing:
    """The result of `draw`. A notebook shows it as a picture."""

    dot: str
    """In Graphviz's DOT language."""
    nodes: int
    boxes: int

    def save(self, path: PathLike) -> None:
        """As .svg or .png, which need Graphviz, or as .dot."""
        if not (kind := kind_of(path)):
            raise PbconvError(printable(f"{path} must end in .svg, .png or .dot"))
        picture = self.dot.encode() if kind == "dot" else _render(self.dot.encode(), kind)
        with atomic_write(path) as stream:
            stream.write(picture)

    def __repr__(self) -> str:
        return f"<Drawing: {self.nodes:,} nodes in {self.boxes:,} boxes>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        try:
            return {"image/svg+xml": _render(self.dot.encode(), "svg").decode()}
        except PbconvError as error:
            return {"text/plain": f"{self!r}: {error}"}


def kind_of(path: PathLike) -> str | None:
    return "dot" if str(path) == "-" else _KINDS.get(os.path.splitext(path)[1].lower())


def _render(source: bytes, kind: str) -> bytes:
    program = shutil.which("dot")
    if not program:
        raise PbconvError(
            f"drawing {kind.upper()} needs Graphviz's dot program. Install it with `apt install "
            "graphviz`, `brew install graphviz` or `winget install graphviz`, or write a .dot file"
        )
    if (lines := source.count(b"\n")) > _MOST_RENDERED_LINES:
        raise PbconvError(
            f"about {lines:,} boxes and arrows are too many to lay out; "
            "draw fewer with --depth or --around, or write a .dot file"
        )
    arguments = [program, f"-T{kind}"]
    if kind == "png":
        arguments.append("-Gdpi=120")
    try:
        done = subprocess.run(
            arguments, input=source, capture_output=True, timeout=limits.current().timeout
        )
    except subprocess.TimeoutExpired:
        raise limits.current().exceeded("timeout", "Graphviz ran out of time") from None
    if done.returncode or not done.stdout:
        reason = to_text(done.stderr).strip()[:300] or f"code {done.returncode}"
        raise PbconvError(printable(f"Graphviz failed: {reason}; try another --depth"))
    return done.stdout
