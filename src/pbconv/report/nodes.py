"""What `pbconv inspect` tells of single nodes. The text is made from the JSON document."""

from __future__ import annotations

import fnmatch
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from pbconv.analysis.costs import READS, weights
from pbconv.analysis.dimensions import Dimensions
from pbconv.analysis.survey import Survey
from pbconv.base import shapes
from pbconv.base.dtypes import in_numpy_type
from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.base.phrases import show_type
from pbconv.graph import Node, Ref, ShapeAttr, Tensor
from pbconv.infer.bodies import InferredFunction
from pbconv.kernel.facts import Fact
from pbconv.kernel.state import State
from pbconv.report.encoding import plain
from pbconv.report.statistics import statistics_text
from pbconv.report.text import Figure, table
from pbconv.report.weights import Weights
from pbconv.schema import opdefs

Record = dict[str, Any]

_MOST_SHOWN_VALUES = 8
_MOST_SHOWN_INPUTS = 8
# The columns of the table show what these say.
_EVIDENT_ATTRS = re.compile(r"T\w*|dtype|N|shape|Index|out_type|index")


def list_nodes(survey: Survey, pattern: str) -> list[Record]:
    """The nodes whose name or op holds `pattern`, or matches it if it has wildcards."""
    glob = pattern if any(c in pattern for c in "*?[") else f"*{pattern}*"
    matches = re.compile(fnmatch.translate(glob), re.IGNORECASE).match
    nodes = survey.needed if survey.opened.signature else survey.nodes()
    found = [(body, n) for body, n in nodes if matches(n.name) or matches(n.op)]
    if not found and pattern != "*":
        hint = did_you_mean(pattern, {node.op for _, node in survey.nodes()})
        raise PbconvError(f"no node's name or op matches {pattern!r}{hint}")
    stored = Weights(survey)
    records = [_record(survey, stored, *pair, with_defaults=False) for pair in found]
    paths = _call_paths(survey)
    _add_dims(survey, records, paths)
    for record in records:
        if path := paths.get(record["function"]):
            _qualify(record, partial(survey.names.shortest, path))
    return records


def _add_dims(survey: Survey, records: list[Record], paths: Mapping[str | None, list[str]]) -> None:
    """Name the dynamic dimensions, in the graph and in the functions that it plainly calls."""
    tensors = [
        (tensor, Ref.parse("/".join([*paths[record["function"]], tensor["name"]])))
        for record in records
        if record["function"] in paths
        for tensor in (*record["inputs"], *record["outputs"])
        if not shapes.is_static(tensor["shape"])
    ]
    if tensors:
        holder = survey.holding(ref for _, ref in tensors)
        nodes = [ref.node for _, ref in tensors if ref.node in holder.graph.nodes]
        dimensions = Dimensions.of_model(holder, nodes)
        for tensor, ref in tensors:
            tensor["dims"] = dimensions.named(ref, tensor["shape"])


def _call_paths(survey: Survey) -> dict[str | None, list[str]]:
    """For each function that is plainly called, the calls through which it is first reached."""
    paths: dict[str | None, list[str]] = {None: []}
    for body, node in survey.needed:
        caller = None if body is survey.main else body.instance.function.name
        is_sound = caller in paths and node.name not in body.instance.broken
        if is_sound and (callee := survey.functions.callee(node)):
            paths.setdefault(callee.name, [*paths[caller], node.name])
    return paths


def _qualify(record: Record, usable: Callable[[str], str]) -> None:
    """Give a function's node and tensors names by which they can be fed and fetched."""
    record["name"] = usable(record["name"])
    record["controls"] = list(map(usable, record["controls"]))
    for tensor in (*record["inputs"], *record["outputs"]):
        ref = Ref.parse(tensor["name"])
        tensor["name"] = str(Ref(usable(ref.node), ref.port))


def describe_node(survey: Survey, name: str, state: State) -> list[Record]:
    """The node of the main graph with this name, or else those of the functions."""
    if ref := survey.find(name):
        survey = survey.holding([ref])
        found = [(survey.main, survey.main.instance.function.body.nodes[ref.node])]
    else:
        found = [(body, n) for body, n in survey.nodes() if n.name == Ref.parse(name).node]
    if not found:
        names = dict.fromkeys(node.name for _, node in survey.nodes())
        if inside := [other for other in names if other.startswith(f"{name.rstrip('/')}/")]:
            raise PbconvError(printable(f"{name} is a name scope, which holds {_some(inside, 5)}"))
        hint = did_you_mean(name, names)
        raise PbconvError(f"the graph has no node {name!r}{hint or '; --nodes lists them'}")
    stored = Weights(survey, state)
    records = [
        _record(survey, stored, *pair, with_defaults=True) | _details(stored, *pair)
        for pair in found
    ]
    _add_dims(survey, records, {None: []})
    return records


def _record(
    survey: Survey, stored: Weights, body: InferredFunction, node: Node, with_defaults: bool
) -> Record:
    op_def = opdefs.find(node.op)
    defaults = op_def.defaults if op_def else {}
    held = [] if node.op in READS else stored.holders(body, node)
    return {
        "name": node.name,
        "op": node.op,
        "function": None if body is survey.main else body.instance.function.name,
        "inputs": [_tensor(ref, body.inferred[ref]) for ref in node.inputs],
        "controls": node.controls,
        "outputs": [
            _tensor(Ref(node.name, port), fact)
            for port, fact in enumerate(body.inferred.facts[node.name])
        ],
        "attrs": {
            name: _attr(value)
            for name, value in sorted(node.attrs.items())
            if with_defaults or (name[:1] != "_" and value != defaults.get(name))
        },
        "parameters": sum(weights(holder)[0] for holder in held),
        "flops": survey.flops(body, node),
    }


def _details(stored: Weights, body: InferredFunction, node: Node) -> Record:
    nodes = body.instance.function.body.nodes.values()
    problems = [p for p in body.instance.problems if p.node == node.name]
    problems += filter(None, [body.inferred.problems.get(node.name)])
    return {
        "device": node.device,
        "users": [{"name": n.name, "op": n.op} for n in nodes if node.name in n.sources()],
        "weights": list(filter(None, map(stored.describe, stored.holders(body, node)))),
        "problems": [f"{problem.severity}: {problem.message}" for problem in problems],
    }


def _tensor(ref: Ref, fact: Fact) -> Record:
    return {"name": str(ref), "dtype": fact.dtype, "shape": fact.shape, "dims": fact.shape}


def _attr(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_attr(item) for item in value]
    if isinstance(value, Tensor):
        is_small = len(value.shape) <= 4 and all(0 <= d <= _MOST_SHOWN_VALUES for d in value.shape)
        is_small = is_small and math.prod(value.shape) <= _MOST_SHOWN_VALUES
        is_shown = is_small and value.dtype.kind != "handle" and not value.fault()
        values = plain(in_numpy_type(value.array())) if is_shown else None
        return {"dtype": value.dtype, "shape": value.shape, "values": values}
    if isinstance(value, ShapeAttr):
        return {"shape": value.dims}
    return value if isinstance(value, str | int | float) else repr(value)


def node_table(records: Sequence[Record]) -> Iterator[str]:
    header = ("Name", "Op", "Output", "Params", "FLOPs", "Inputs and attrs")
    for function, group in groupby(records, lambda record: record["function"]):
        if function is not None:
            yield from ("", f"Function {function}")
        yield from table(map(_row, group), header)


def _row(record: Record) -> list[object]:
    inputs = [tensor["name"] for tensor in record["inputs"]]
    inputs += [f"^{name}" for name in record["controls"]]
    attrs = [
        f"{name}={_show(value)}"
        for name, value in record["attrs"].items()
        if not _EVIDENT_ATTRS.fullmatch(name) and not _is_large_tensor(value)
    ]
    outputs = _some([_type(tensor) for tensor in record["outputs"]], 2)
    count = Figure("?") if record["flops"] is None else record["flops"] or None
    rest = "  ".join(filter(None, [_some(inputs, _MOST_SHOWN_INPUTS), " ".join(attrs)]))
    return [record["name"], record["op"], outputs, record["parameters"] or None, count, rest]


def node_lines(record: Record) -> Iterator[str]:
    place = "" if record["function"] is None else f" in function {record['function']}"
    device = f" on {record['device']}" if record["device"] else ""
    yield f"{record['name']} ({record['op']}){place}{device}"
    costs = [[f"{record['parameters']:,} parameters"]] if record["parameters"] else []
    costs += [[f"{record['flops']:,} FLOPs"]] if record["flops"] else []
    sections: dict[str, list[list[str]]] = {
        "Inputs": [[tensor["name"], _type(tensor)] for tensor in record["inputs"]]
        + [[f"^{name}", "control"] for name in record["controls"]],
        "Outputs": [[tensor["name"], _type(tensor)] for tensor in record["outputs"]],
        "Attrs": [[name, _show(value)] for name, value in record["attrs"].items()],
        "Users": [[user["name"], user["op"]] for user in record["users"]],
        "Weights": [[w["name"], _type(w), statistics_text(w)] for w in record["weights"]],
        "Cost": costs,
        "Problems": [[problem] for problem in record["problems"]],
    }
    for title, rows in sections.items():
        if rows:
            yield from (title, *table(rows, indent="  "))


def _type(tensor: Mapping[str, Any]) -> str:
    return show_type(tensor["dtype"], tensor.get("dims", tensor["shape"]))


def _some(items: Sequence[str], most: int) -> str:
    shown = list(items[:most])
    if len(items) > most:
        shown.append(f"and {len(items) - most:,} more")
    return ", ".join(shown)


def _is_large_tensor(value: Any) -> bool:
    return isinstance(value, dict) and value.get("values", ()) is None


def _show(value: Any) -> str:
    if isinstance(value, dict) and "values" in value:
        text = _type(value) if _is_large_tensor(value) else _show(value["values"])
    elif isinstance(value, dict):
        text = shapes.show(value["shape"])
    elif isinstance(value, list):
        text = f"[{','.join(map(_show, value[:60]))}]"
    elif isinstance(value, bool):
        text = str(value).lower()
    else:
        text = f"{value:.7g}" if isinstance(value, float) else printable(str(value)[:200]) or '""'
    return text if len(text) <= 120 else text[:117] + "..."
