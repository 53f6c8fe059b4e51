"""Write docs/ops.md from the registry of ops, and from what each export target makes of them."""

from __future__ import annotations

import importlib
from pathlib import Path

from recorded_graphs import as_function, cases_with

from pbconv.api.export import BACK_ENDS
from pbconv.base.errors import PbconvError
from pbconv.exporters.preparing import prepare
from pbconv.exporters.program import Options
from pbconv.exporters.table import WIRING
from pbconv.report.op_list import supported_ops

PAGE = Path(__file__).parent.parent / "docs" / "ops.md"
MOST_TRIED = 8
_HEAD = """\
# Supported ops

pbconv runs these {count} ops. `pbconv ops` prints the same list, and `pbconv inspect MODEL` names
the ops of a model that are not on it. A graph with other ops can still be inspected, checked and
converted, and `pbconv.register_op` adds a kernel. An attr value or a dtype that a kernel does not
implement raises `UnsupportedError`.

The last column lists the targets to which the op can be [exported](export.md), directly or by
decomposing it into other ops. A target is listed if at least one of the op's test cases exports, so
some dtypes, attrs and shapes may still be refused. Any op whose inputs are all constants is
computed before the export.

`make docs` writes this page.

| Op | Inputs | Outputs | Attrs | Exports to |
|---|---|---|---|---|
"""


def is_taken(op, needs):
    if op in needs.table.lowerings or op in WIRING:
        return True
    for recording in [case for case in cases_with(op) if case.feeds][:MOST_TRIED]:
        for fed in ("floats", "all"):
            function, feeds = as_function(recording, fed)
            varying = set(feeds)
            for node in function.body.nodes.values():
                if not varying.isdisjoint(node.sources()):
                    varying.add(node.name)
            # An op of constants alone is folded, which says nothing of the target.
            uses = [node for node in function.body.nodes.values() if node.op == op and node.inputs]
            if uses and not any(node.name in varying for node in uses):
                continue
            try:
                prepare(function, list(feeds), needs)
            except PbconvError:
                continue
            return True
    return False


def targets_of(op):
    back_ends = {to: importlib.import_module(f"pbconv.exporters.{to}.backend") for to in BACK_ENDS}
    return [to for to, back_end in back_ends.items() if is_taken(op, back_end.needs(Options()))]


def page(targets=targets_of) -> str:
    ops = supported_ops()
    rows = []
    for op in ops:
        cells = [op["inputs"], op["outputs"], op["attrs"], targets(op["name"])]
        rows.append(f"| `{op['name']}` | {' | '.join(map(', '.join, cells))} |\n")
    return _HEAD.format(count=len(ops)) + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
