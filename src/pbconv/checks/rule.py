"""A rule is one place: its code, what it means, an example, how it is found and how it is fixed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import cleandoc
from typing import Literal

from pbconv.base.errors import Diagnostic
from pbconv.checks.subject import Subject
from pbconv.proto.graph_pb2 import NodeDef

FLOAT_T = 'attr { key: "T" value { type: DT_FLOAT } }'
X = """\
node {
  name: "x" op: "Placeholder"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape { dim [{ size: 1 }, { size: 4 }, { size: 4 }, { size: 3 }] } } }
}
"""
"""The input that examples may read."""

Repair = Callable[[Diagnostic, NodeDef, Subject], str | None]


@dataclass(frozen=True)
class Rule:
    code: str
    severity: Literal["error", "warning"]
    summary: str
    reason: str
    """Why it matters, and what to do."""
    example: str
    """Nodes that have the problem when they follow `X`, or else a sentence."""
    find: Callable[[Subject], Iterable[Diagnostic]] | None = None
    """None where the reader, the normalizer or inference reports it, as `load` needs those too."""
    fix: Repair | None = None
    """Changes the node and says how, or else leaves it alone and gives None."""
    fixes: str = ""
    """What `--fix` does, in words."""

    def explanation(self) -> str:
        example = "\n".join(f"  {line}" for line in self.example.split("\n"))
        reads_x = '"x' in self.example
        parts = [
            f"{self.code} ({self.severity}): {self.summary}",
            cleandoc(self.reason),
            f"Example{', where x is a float32[1,4,4,3] placeholder' * reads_x}:\n{example}",
            self.fixes and f"`pbconv check --fix` {self.fixes}",
        ]
        return "\n\n".join(filter(None, parts))


def node(op: str, *lines: str, name: str = "y", inputs: tuple[str, ...] = ("x",)) -> str:
    """The text of a node, for an example."""
    head = " ".join([f'name: "{name}" op: "{op}"', *(f'input: "{edge}"' for edge in inputs)])
    return "\n".join(["node {", *(f"  {line}" for line in (head, *lines)), "}"])


def attr(name: str, value: str) -> str:
    return f'attr {{ key: "{name}" value {{ {value} }} }}'
