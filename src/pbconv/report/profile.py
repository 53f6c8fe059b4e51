"""Where a run's time goes."""

from __future__ import annotations

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pbconv.analysis.costs import flops
from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.phrases import counted
from pbconv.graph import Node
from pbconv.report.text import Figure, table
from pbconv.runtime.run import Observer
from pbconv.tuned.passes.nodes import REMARKS

Record = dict[str, Any]

_MOST_NODES = 20
# The first runs prepare weights, and grow the buffers that later ones reuse.
_WARM_UPS = 3
_PROFILED_RUNS = 3


def measure(
    run: Callable[[Observer | None], object], first: float, repeat: int | None, is_profiled: bool
) -> Record:
    """Run again, for the latency, the profile or both. `first` is what the first run took."""

    def timed() -> float:
        start = time.perf_counter()
        run(None)
        return time.perf_counter() - start

    found = {}
    for _ in range(_WARM_UPS):
        run(None)
    if repeat:
        found["latency"] = _latency(first, [timed() for _ in range(repeat)])
    if is_profiled:
        profile = Profile()
        for _ in range(runs := repeat or _PROFILED_RUNS):
            run(profile)
        found["profile"] = profile.document(runs)
    return found


@dataclass(slots=True)
class _Cost:
    shape: tuple[int, ...] | None
    calls: int = 0
    seconds: float = 0.0
    flops: int = 0


class Profile:
    """An observer that adds up each node's own time, without that of the functions it calls."""

    def __init__(self) -> None:
        self._costs: dict[Node, _Cost] = {}
        self._inside: dict[int, float] = defaultdict(float)

    def __call__(
        self,
        node: Node,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        seconds: float,
        depth: int,
    ) -> None:
        start = time.perf_counter()
        given, made = ([getattr(v, "shape", None) for v in side] for side in (inputs, outputs))
        cost = self._costs.setdefault(node, _Cost(made[0] if made else None))
        cost.calls += 1
        cost.seconds += max(seconds - self._inside.pop(depth + 1, 0), 0)
        cost.flops += flops(node, given, made) or 0
        self._inside[depth] += seconds + time.perf_counter() - start

    def document(self, runs: int) -> Record:
        """The figures are those of one run."""
        total = sum(cost.seconds for cost in self._costs.values())

        def figures(costs: Sequence[_Cost]) -> Record:
            seconds, work = sum(c.seconds for c in costs), sum(c.flops for c in costs)
            return {
                "calls": round(sum(cost.calls for cost in costs) / runs),
                "seconds": seconds / runs,
                "share": seconds / total if total else 0.0,
                "gflops_per_second": work / seconds / 1e9 if work and seconds else None,
            }

        by_op, by_remark = defaultdict(list), defaultdict(list)
        for node, cost in self._costs.items():
            by_op[_op(node)].append(cost)
            for remark in node.attrs.get(REMARKS, ()):
                by_remark[_op(node), remark].append(node)
        return {
            "seconds": total / runs,
            "ops": _slowest_first({"op": op} | figures(costs) for op, costs in by_op.items()),
            "nodes": _slowest_first(
                {"name": node.name, "op": _op(node), "shape": cost.shape} | figures([cost])
                for node, cost in self._costs.items()
            ),
            "missed": _slowest_first(
                {"op": op, "reason": reason, "nodes": [node.name for node in nodes]}
                | figures([self._costs[node] for node in nodes])
                for (op, reason), nodes in by_remark.items()
            ),
        }


def _op(node: Node) -> str:
    """For a fused node, the ops that it does."""
    return getattr(node.attrs.get("kernel"), "label", node.op)


def _slowest_first(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: -record["seconds"])


def profile_lines(profile: Mapping[str, Any]) -> Iterator[str]:
    header = ("Calls", "ms", "Share", "GFLOP/s")
    total = ["Total", None, _milliseconds(profile["seconds"]), None, None]
    yield from table([*([r["op"], *_figures(r)] for r in profile["ops"]), total], ("Op", *header))
    nodes = profile["nodes"]
    rows = [
        [r["name"], r["op"], shapes.show(r["shape"]), *_figures(r)] for r in nodes[:_MOST_NODES]
    ]
    yield from ("", *table(rows, ("Node", "Op", "Output", *header)))
    if len(nodes) > _MOST_NODES:
        yield f"... and {len(nodes) - _MOST_NODES:,} quicker nodes, which --json lists"
    if missed := profile["missed"]:
        rows = [
            [r["op"], len(r["nodes"]), Figure(f"{r['share']:.1%}"), r["nodes"][0], r["reason"]]
            for r in missed
        ]
        yield from ("", *table(rows, ("Off the fast path", "Nodes", "Share", "First", "Why")))


def _figures(record: Record) -> list[object]:
    rate = record["gflops_per_second"]
    share, speed = Figure(f"{record['share']:.1%}"), Figure(f"{rate:.1f}" if rate else "")
    return [record["calls"], _milliseconds(record["seconds"]), share, speed]


def _milliseconds(seconds: float) -> Figure:
    return Figure(f"{seconds * 1000:,.3f}")


def _latency(first: float, warm: Sequence[float]) -> Record:
    """In seconds."""
    spread = {"median": statistics.median(warm), "min": min(warm), "max": max(warm)}
    return {"runs": len(warm), "first": first} | spread


def latency_line(record: Mapping[str, Any]) -> str:
    first, median, least, most = (
        _milliseconds(record[key]) for key in ("first", "median", "min", "max")
    )
    return (
        f"{counted(record['runs'], 'warm run')}: median {median} ms (min {least}, max {most}). "
        f"The first run, with planning, took {first} ms."
    )
