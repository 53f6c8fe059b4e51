"""Write tests/exporters/coverage.tsv, which pins the ops that each export target takes.

An op counts if a recorded case in which it works on fed tensors can be prepared for the target.
A "-dynamic" target gets those tensors with a dynamic first dimension.
"""

from __future__ import annotations

import importlib
from functools import cache
from pathlib import Path

from recorded_graphs import as_function, cases_with

from pbconv.base.errors import PbconvError
from pbconv.exporters.preparing import prepare
from pbconv.exporters.program import Options
from pbconv.report.op_list import supported_ops

LIST = Path(__file__).parent.parent / "tests" / "exporters" / "coverage.tsv"
TARGETS = ("onnx", "onnx-dynamic", "tflite", "tflite-dynamic", "stablehlo")
_MOST_TRIED = 8


@cache
def _needs(to):
    return importlib.import_module(f"pbconv.exporters.{to}.backend").needs(Options())


def _is_computed(op, function, feeds):
    """An op of constants alone is folded, which says nothing of the target."""
    varying = set(feeds)
    for node in function.body.nodes.values():
        if not varying.isdisjoint(node.sources()):
            varying.add(node.name)
    return any(node.op == op and node.name in varying for node in function.body.nodes.values())


def takes(target, op, case, fed):
    to, _, is_dynamic = target.partition("-")
    function, feeds = as_function(case, fed, bool(is_dynamic))
    if not _is_computed(op, function, feeds) or not any(x.ndim for x in feeds.values()):
        return False
    try:
        prepare(function, list(feeds), _needs(to))
    except PbconvError:
        return False
    return True


def attempts(op):
    cases = [case for case in cases_with(op) if case.feeds][:_MOST_TRIED]
    return [(case, fed) for case in cases for fed in ("floats", "all")]


def is_taken(target, op):
    return any(takes(target, op, *attempt) for attempt in attempts(op))


def pinned():
    rows = [line.split("\t") for line in LIST.read_text("utf-8").splitlines()]
    return {op: targets.split() for op, targets in rows}


if __name__ == "__main__":
    ops = [op["name"] for op in supported_ops()]
    taken = {op: [target for target in TARGETS if is_taken(target, op)] for op in ops}
    lines = [f"{op}\t{' '.join(targets)}\n" for op, targets in taken.items() if targets]
    LIST.write_text("".join(lines), encoding="utf-8", newline="\n")
