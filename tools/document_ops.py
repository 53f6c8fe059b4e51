"""Write docs/ops.md from the registry of ops."""

from __future__ import annotations

from pathlib import Path

from pbconv.report.op_list import supported_ops

PAGE = Path(__file__).parent.parent / "docs" / "ops.md"
_HEAD = """\
# Supported ops

pbconv runs these {count} ops. `pbconv ops` prints the same list, and `pbconv inspect MODEL` names
the ops of a model that are not on it. A graph with other ops can still be inspected, checked and
converted, and `pbconv.register_op` adds a kernel. An attr value or a dtype that a kernel does not
implement raises `UnsupportedError`.

`make docs` writes this page.

| Op | Inputs | Outputs | Attrs |
|---|---|---|---|
"""


def page() -> str:
    ops = supported_ops()
    rows = [
        " | ".join([f"`{op['name']}`", *(", ".join(op[k]) for k in ("inputs", "outputs", "attrs"))])
        for op in ops
    ]
    return _HEAD.format(count=len(ops)) + "".join(f"| {row} |\n" for row in rows)


if __name__ == "__main__":
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
