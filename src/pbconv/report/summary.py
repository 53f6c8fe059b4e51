"""What `pbconv inspect` tells of a whole model. The text is made from the JSON document."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pbconv.analysis.consumers import Content
from pbconv.analysis.costs import weights
from pbconv.analysis.dimensions import Dimensions
from pbconv.analysis.features import features
from pbconv.analysis.needs import Needs
from pbconv.analysis.survey import Survey
from pbconv.base import dtypes, shapes
from pbconv.base.errors import PbconvError
from pbconv.base.phrases import abridged, amount, counted, show_type
from pbconv.graph import Node, Ref
from pbconv.graph.endpoints import optional_inputs
from pbconv.infer.bodies import called
from pbconv.kernel import registry
from pbconv.report.text import table
from pbconv.schema import opdefs
from pbconv.schema.functions import Instance

if TYPE_CHECKING:
    from pbconv.loading.traced import Trace

_MOST_ROWS = 20
_WIDTH = 100
_VERDICTS = {
    True: "The items are independent",
    False: "The items can affect each other",
    None: "The items are not proven independent",
}
_NO_MIXING = "each gets the same results in any batch"


def summarize(survey: Survey) -> dict[str, Any]:
    opened, graph = survey.opened, survey.graph
    nodes = [*graph.nodes.values(), *graph.duplicates]
    inner = [node for f in graph.functions.values() for node in f.body.nodes.values()]
    # The other signatures, and the saver, repeat a SavedModel's layers.
    counted_nodes = [node for _, node in survey.needed] if opened.signature else nodes + inner
    ops = Counter(node.op for node in counted_nodes if node.op != "_Arg")
    unsupported = {op for op in ops if not _is_supported(op, survey)}
    held = [weights(node) for _, node in survey.needed]
    optional = [name for name in optional_inputs(graph) if name not in survey.inputs.values()]
    if opened.signature:
        used = {node.name for body, node in survey.needed if body is survey.main}
        optional = [name for name in optional if name in used]
    try:
        variables, checkpoint_problem = opened.variables(), opened.missing_checkpoint
        names = opened.weights.names if opened.weights else {}
        averages = len(opened.weights.averages) if opened.weights else 0
    except PbconvError as error:
        if opened.document.form == "checkpoint":
            raise
        variables, names, checkpoint_problem, averages = [], {}, str(error), 0
    if opened.document.form == "checkpoint":
        counts = [(shapes.size(shape) or 0, dtype.itemsize) for _, dtype, shape in variables]
        held = [(count, count * itemsize) for count, itemsize in counts]
    types = {key: (dtype, shape) for key, dtype, shape in variables}
    dimensions = Dimensions.of_model(survey)
    return {
        "file": opened.document.name,
        "kind": opened.document.kind,
        "encoding": opened.document.encoding,
        "form": opened.document.form or None,
        "producer": opened.graph_def.versions.producer,
        "min_consumer": opened.graph_def.versions.min_consumer,
        "tensorflow_version": _tensorflow_version(survey),
        "tags": list(opened.tags),
        "signature": opened.signature.key if opened.signature else None,
        "signatures": {
            key: {"inputs": _tensors(s.inputs, survey), "outputs": _tensors(s.outputs, survey)}
            for key, s in opened.signatures.items()
        },
        "traced_functions": {name: _trace(trace) for name, trace in opened.traces.items()},
        "inputs": _with_contents(_tensors(survey.inputs, survey, dimensions), survey),
        "optional_inputs": _tensors(dict(zip(optional, optional)), survey),
        "outputs": _tensors(survey.outputs, survey, dimensions),
        "batch": _batch(dimensions, survey),
        "variables": [
            {"name": name, "key": key, "dtype": types[key][0], "shape": types[key][1]}
            for key, name in names.items()
        ],
        "moving_averages": averages,
        "checkpoint_problem": checkpoint_problem or None,
        "nodes": len(nodes),
        "functions": len(graph.functions),
        "function_nodes": sum(node.op != "_Arg" for node in inner),
        "parameters": sum(count for count, _ in held),
        "parameter_bytes": sum(size for _, size in held),
        "flops": _total_flops(survey),
        "ops": dict(sorted(ops.items(), key=lambda item: (-item[1], item[0]))),
        "unsupported_ops": (needed := sorted(unsupported & {n.op for _, n in survey.needed})),
        "unused_unsupported_ops": sorted(unsupported.difference(needed)),
        "broken_nodes": sum(
            len(body.instance.broken | set(filter(body.always_runs, body.inferred.problems)))
            for body in survey.bodies
        ),
    }


def _is_supported(op: str, survey: Survey) -> bool:
    return (op in survey.graph.functions and not opdefs.find(op)) or registry.is_supported(op)


def _tensorflow_version(survey: Survey) -> str | None:
    meta = survey.opened.meta_graph
    return (meta.meta_info_def.tensorflow_version or None) if meta else None


def _tensors(
    names: Mapping[str, str], survey: Survey, dimensions: Dimensions | None = None
) -> list[dict[str, Any]]:
    found = []
    for name, tensor in names.items():
        fact = survey.fact(ref := Ref.parse(tensor))
        node = survey.graph.nodes.get(ref.node)
        place = {"name": name, "tensor": str(ref), "op": node and node.op}
        dims = dimensions.named(ref, fact.shape) if dimensions else fact.shape
        found.append(place | {"dtype": fact.dtype, "shape": fact.shape, "dims": dims})
    return found


def _batch(dimensions: Dimensions, survey: Survey) -> dict[str, Any] | None:
    """None unless some input's first dimension is dynamic, and looks like a batch's."""
    outputs = [name for name in survey.outputs if survey.find(name, is_output=True)]
    if not outputs or not dimensions.has_names:
        return None
    if "batch" not in (symbol.name for symbol in dimensions.dims.symbols):
        return None
    inputs, axes, obstacle, _ = dimensions.independence()
    if all(axis is None for axis in inputs):
        return None
    return {
        "independent": True if obstacle is None else False if obstacle.mixes else None,
        "input_axes": dict(zip(dimensions.names, inputs)),
        "output_axes": dict(zip(outputs, axes)),
        "node": (obstacle.node or None) if obstacle else None,
        "reason": str(obstacle) if obstacle else None,
    }


def _trace(trace: Trace) -> dict[str, Any]:
    inputs = [
        {"name": name, "dtype": dtype, "shape": shape}
        for name, (dtype, shape) in trace.inputs.items()
    ]
    return {"inputs": inputs, "arguments": trace.arguments, "outputs": trace.outputs}


def _with_contents(inputs: list[dict[str, Any]], survey: Survey) -> list[dict[str, Any]]:
    """Say of a string input what it must hold, and of an Example which features."""
    names = [name for name in survey.inputs if survey.find(name)]
    needs = Needs(survey, names, [Ref.parse(tensor) for tensor in survey.outputs.values()])
    for record in inputs:
        if record["dtype"] is not dtypes.STRING or record["name"] not in names:
            continue
        try:
            found = needs.consumers.content(needs.place(record["name"]))
            if found and found[0] is Content.EXAMPLE:
                record["features"] = [
                    {"name": f.name, "dtype": f.dtype, "shape": f.shape, "required": f.is_required}
                    for f in features(needs.consumers, found[1])
                ]
        except PbconvError:
            continue
        if found:
            record["content"] = found[0].value
    return inputs


def _total_flops(survey: Survey) -> int | None:
    """None if some count is unknown, or depends on a branch or a loop."""
    by_body: dict[Instance, list[Node]] = {body.instance: [] for body in survey.bodies}
    for body, node in survey.needed:
        by_body[body.instance].append(node)
    totals: dict[Instance, int | None] = {}
    for body in reversed(survey.bodies):
        counts = []
        for node in by_body[body.instance]:
            count, is_sure = survey.flops(body, node), node.name not in body.conditional
            if count is not None and (refs := called(node, survey.functions)):
                is_sure &= survey.functions.callee(node) is not None
                try:
                    count = shapes.total(totals.get(survey.functions.instance(r)) for r in refs)
                except PbconvError:
                    count = None
            counts.append(count if is_sure or count == 0 else None)
        total = shapes.total(counts)
        totals[body.instance] = total if total is None or total < 2**100 else None
    return totals[survey.main.instance]


def summary_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary["form"] == "checkpoint":
        yield from _checkpoint_lines(summary)
        return
    yield f"{summary['file']}: {_origin(summary)}"
    yield _sizes(summary)
    for key, signature in summary["signatures"].items():
        if key != summary["signature"]:
            yield from _section(f"Signature {key}", _signature_rows(signature))
    if traced := summary["traced_functions"]:
        rows = [[name, _arguments(trace)] for name, trace in traced.items()]
        yield from _section("Traced functions, which --signature takes", rows)
    of = f" of signature {summary['signature']}" if summary["signature"] else ""
    inputs = [_row(tensor, tensor.get("content")) for tensor in summary["inputs"]]
    inputs += [_row(tensor, "optional") for tensor in summary["optional_inputs"]]
    yield from _section(f"Inputs{of}", inputs)
    for tensor in summary["inputs"]:
        if found := tensor.get("features"):
            rows = [_row(feature, "required" if feature["required"] else None) for feature in found]
            yield from _section(f"Features of {tensor['name']}", rows)
    outputs = [_row(tensor, None if of else tensor["op"]) for tensor in summary["outputs"]]
    yield from _section(f"Outputs{of}" if of else "Likely outputs", outputs)
    if batch := summary["batch"]:
        verdict = _VERDICTS[batch["independent"]]
        yield from ("", "Batch", f"  {verdict}: {batch['reason'] or _NO_MIXING}.")
    if summary["variables"]:
        yield from _section("Variables", [_row(variable) for variable in summary["variables"]])
    yield from _averages_lines(summary)
    if summary["checkpoint_problem"]:
        yield from ("", "Variables", f"  {summary['checkpoint_problem']}")
    yield from _paragraph("Ops", (f"{op}\0{count:,}" for op, count in summary["ops"].items()))
    yield from _paragraph("Unsupported ops", summary["unsupported_ops"])
    unused = summary["unused_unsupported_ops"]
    yield from _paragraph("Unsupported ops that the outputs do not need", unused)
    if broken := summary["broken_nodes"]:
        yield from ("", f"Errors in {counted(broken, 'node')}: `pbconv check` lists them.")
    if summary["run"]:
        yield from ("", "Run it", f"  {summary['run']}")


def _checkpoint_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    """The variables are all there is to show, so none is left out."""
    yield f"{summary['file']}: checkpoint without a graph"
    variables = counted(len(summary["variables"]), "variable")
    size = amount(summary["parameter_bytes"], "B")
    yield f"{variables}, {counted(summary['parameters'], 'parameter')} ({size})"
    yield from ("", "Variables")
    yield from table([_row(variable) for variable in summary["variables"]], indent="  ")
    yield from _averages_lines(summary)


def _averages_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    if count := summary["moving_averages"]:
        held = f"The checkpoint has moving averages of {counted(count, 'variable')}"
        yield from ("", f"{held}: --moving-averages restores those.")


def _arguments(trace: Mapping[str, Any]) -> str:
    tensors = [f"{x['name']}: {show_type(x['dtype'], x['shape'])}" for x in trace["inputs"]]
    values = [f"{name}={value!r:.40}" for name, value in trace["arguments"].items()]
    return f"({abridged(tensors + values, 6)})"


def _origin(summary: Mapping[str, Any]) -> str:
    parts = [summary["form"] or f"{summary['encoding']} {summary['kind']}"]
    if summary["tensorflow_version"]:
        parts.append(f"TensorFlow {summary['tensorflow_version']}")
    parts.append(f"graph version {summary['producer']}")
    if summary["min_consumer"]:
        parts[-1] += f" (readers need {summary['min_consumer']})"
    if summary["tags"]:
        parts.append(f"tags {','.join(summary['tags'])}")
    return ", ".join(parts)


def _sizes(summary: Mapping[str, Any]) -> str:
    parts = [counted(summary["nodes"], "node")]
    if functions := summary["functions"]:
        parts[0] += f" and {summary['function_nodes']:,} in {counted(functions, 'function')}"
    size = amount(summary["parameter_bytes"], "B")
    parts.append(f"{counted(summary['parameters'], 'parameter')} ({size})")
    if summary["flops"]:
        is_batched = any(i["shape"] and i["shape"][0] is None for i in summary["inputs"])
        flops = amount(summary["flops"], "FLOP")
        parts.append(f"{flops} at batch size 1" if is_batched else flops)
    return ", ".join(parts)


def _row(tensor: Mapping[str, Any], remark: str | None = None) -> list[str | None]:
    return [tensor["name"], show_type(tensor["dtype"], tensor.get("dims", tensor["shape"])), remark]


def _signature_rows(signature: Mapping[str, Any]) -> list[list[str | None]]:
    sides = (("input", signature["inputs"]), ("output", signature["outputs"]))
    return [[side, *_row(tensor)] for side, tensors in sides for tensor in tensors]


def _section(title: str, rows: list[list[str | None]]) -> Iterator[str]:
    yield from ("", title, *(table(rows[:_MOST_ROWS], indent="  ") or ["  none"]))
    if len(rows) > _MOST_ROWS:
        yield f"  ... and {len(rows) - _MOST_ROWS:,} more, which --json lists"


def _paragraph(title: str, items: Iterable[str]) -> Iterator[str]:
    """A NUL in an item is a space at which the line does not break."""
    text = ", ".join(items)
    if lines := textwrap.wrap(text, _WIDTH - 2, break_long_words=False, break_on_hyphens=False):
        yield from ("", title, *("  " + line.replace("\0", " ") for line in lines))
